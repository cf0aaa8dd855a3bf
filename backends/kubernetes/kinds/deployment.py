"""Deployments, which keep one ReplicaSet for each template."""

from backends.contract import Json
from backends.kubernetes.kinds.base import WorkloadKind, pods_in, replica_set_pods
from backends.kubernetes.kinds.revisions import ReplicaSets
from backends.kubernetes.objects import dig
from backends.kubernetes.rbac import READ, Rule

_ANNOTATIONS = "deployment.kubernetes.io/"


class Deployment(WorkloadKind):
    name = "Deployment"
    short_name = "deploy"
    api_version = "apps/v1"
    revisions = ReplicaSets(_ANNOTATIONS)
    annotation_prefixes = (_ANNOTATIONS,)
    rules = (
        Rule("apps", "deployments", (*READ, "patch"), "follow and change Deployments"),
        Rule("apps", "deployments", ("create", "delete"), "run canaries"),
        revisions.rule,
        Rule("", "services", ("list",), "put a canary behind the Service"),
    )

    def pod_pattern(self, name: str) -> str:
        return replica_set_pods(name)

    def is_paused(self, workload: Json) -> bool:
        return bool(dig(workload, "spec", "paused"))

    def surges(self, workload: Json) -> bool:
        return not self._may_stop(workload)

    def why_all_stop(self, workload: Json) -> str | None:
        if dig(workload, "spec", "strategy", "type") == "Recreate":
            return "has the strategy Recreate"
        if self._may_stop(workload) >= max(self.replicas(workload), 1):
            return "has a `maxUnavailable` that lets all its pods stop at once"
        return None

    def _may_stop(self, workload: Json) -> int:
        """How many old pods a rollout may stop before a new one is ready."""
        count, rolling = self.replicas(workload), dig(workload, "spec", "strategy", "rollingUpdate")
        if not rolling:
            return count
        unavailable = pods_in(rolling.get("maxUnavailable", 0), count)
        # With neither to spare, the controller allows one.
        return unavailable or int(not pods_in(rolling.get("maxSurge", 0), count, round_up=True))
