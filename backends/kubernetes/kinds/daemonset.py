"""DaemonSets, whose count follows from the nodes."""

from backends.contract import Json
from backends.kubernetes.kinds.base import GENERATED, LONGEST_STEM, WorkloadKind, pods_in
from backends.kubernetes.kinds.revisions import ControllerRevisions
from backends.kubernetes.objects import annotations_of, dig
from backends.kubernetes.rbac import READ, Rule

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
_RESTING = "flagger.app/scale-to-zero"


class DaemonSet(WorkloadKind):
    name = "DaemonSet"
    short_name = "ds"
    api_version = "apps/v1"
    revisions = ControllerRevisions()
    annotation_prefixes = (_TEMPLATE_GENERATION,)
    why_unscalable = "runs one pod on each node"
    rules = (Rule("apps", "daemonsets", (*READ, "patch"), "follow and change DaemonSets"), revisions.rule)

    def pod_pattern(self, name: str) -> str:
        return f"{name}-"[:LONGEST_STEM] + f"{GENERATED}{{5}}"

    def _cleaned(self, stored: Json) -> Json:
        """Flagger rests a DaemonSet by a selector that no node matches, and leaves that out of its hash."""
        template = super()._cleaned(stored)
        selector = dig(template, "spec", "nodeSelector") or {}
        if selector.pop(_RESTING, None) and not selector:
            del template["spec"]["nodeSelector"]
        return template

    def is_current(self, workload: Json, revision: Json) -> bool:
        # A ControllerRevision stored by an older Kubernetes lacks the defaults that were added since.
        generation = annotations_of(workload).get(_TEMPLATE_GENERATION)
        return generation is not None and annotations_of(revision).get(_TEMPLATE_GENERATION) == generation

    def replicas(self, workload: Json) -> int:
        return int(dig(workload, "status", "desiredNumberScheduled") or 0)

    def available(self, workload: Json) -> int:
        return int(dig(workload, "status", "numberAvailable") or 0)

    def updates_on_delete(self, workload: Json) -> bool:
        return bool(dig(workload, "spec", "updateStrategy", "type") == "OnDelete")

    def why_all_stop(self, workload: Json) -> str | None:
        """In any rollout one node at a time goes without its pod. That is an outage if it is the only one."""
        count = self.replicas(workload)
        share = dig(workload, "spec", "updateStrategy", "rollingUpdate", "maxUnavailable") or 0
        if self.updates_on_delete(workload) or not 0 < count <= pods_in(share, count, round_up=True):
            return None
        if count == 1:
            return "stops its only pod before it starts the new one"
        return "has a `maxUnavailable` that lets all its pods stop at once"
