"""DaemonSets, whose count follows from the nodes."""

from backends.contract import Json
from backends.kubernetes.kinds.base import GENERATED, LONGEST_STEM, WorkloadKind
from backends.kubernetes.kinds.revisions import ControllerRevisions
from backends.kubernetes.objects import annotations_of, dig
from backends.kubernetes.rbac import READ, Rule

_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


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
