"""Deployments, which keep one ReplicaSet for each template."""

from backends.contract import Json
from backends.kubernetes.kinds.base import WorkloadKind, replica_set_pods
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
