"""StatefulSets, whose pods are numbered and replaced one at a time."""

from backends.contract import Json
from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.kinds.revisions import REVISION_LABEL, ControllerRevisions
from backends.kubernetes.objects import dig, is_observed, labels_of, name_of
from backends.kubernetes.rbac import READ, Rule


class StatefulSet(WorkloadKind):
    name = "StatefulSet"
    short_name = "sts"
    api_version = "apps/v1"
    revisions = ControllerRevisions()
    keeps_stuck_pods = True  # it waits for a broken pod to become ready before it replaces it
    rules = (
        Rule("apps", "statefulsets", (*READ, "patch"), "follow and change StatefulSets"),
        Rule("", "pods", ("delete",), "replace a StatefulSet's stuck pod"),
        revisions.rule,
    )

    def pod_pattern(self, name: str) -> str:
        return f"{name}-[0-9]+"

    def is_current(self, workload: Json, revision: Json) -> bool:
        # A ControllerRevision stored by an older Kubernetes lacks the defaults that were added since.
        return is_observed(workload) and name_of(revision) == dig(workload, "status", "updateRevision")

    def suggested_bounds(self, replicas: int) -> tuple[int, int]:
        return replicas, max(2 * replicas, replicas + 2)  # fewer members could cost it its quorum

    def updates_on_delete(self, workload: Json) -> bool:
        return bool(dig(workload, "spec", "updateStrategy", "type") == "OnDelete")

    def why_all_stop(self, workload: Json) -> str | None:
        alone = self.replicas(workload) == 1 and not self.updates_on_delete(workload)
        return "stops its only pod before it starts the new one" if alone else None

    def claim_names(self, workload: Json) -> list[str]:
        return list(map(name_of, dig(workload, "spec", "volumeClaimTemplates") or ()))

    def claims_of(self, workload: Json, pods: range) -> dict[str, Json]:
        start = int(dig(workload, "spec", "ordinals", "start") or 0)
        return {
            f"{name_of(each)}-{name_of(workload)}-{start + at}": each.get("spec", {})
            for at in pods
            for each in dig(workload, "spec", "volumeClaimTemplates") or ()
        }

    def claims_deleted(self, workload: Json, before: int, after: int) -> list[str]:
        if dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") != "Delete":
            return []
        return list(self.claims_of(workload, range(after, before)))

    def starts_pods_in_order(self, workload: Json) -> bool:
        return bool(dig(workload, "spec", "podManagementPolicy") == "OrderedReady")

    def partition(self, workload: Json) -> int:
        return int(dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)

    def is_below_partition(self, workload: Json, pod: Json) -> bool:
        partition, start = self.partition(workload), int(dig(workload, "spec", "ordinals", "start") or 0)
        return partition > 0 and int(name_of(pod).rpartition("-")[2]) - start < partition

    def is_outdated(self, workload: Json, pod: Json) -> bool:
        return bool(labels_of(pod).get(REVISION_LABEL) != dig(workload, "status", "updateRevision"))
