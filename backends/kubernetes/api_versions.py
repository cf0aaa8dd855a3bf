"""The API version of every kind of object that the backend reads or writes."""

from backends.kubernetes.autoscalers import AUTOSCALERS
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.owners import OWNERS
from backends.kubernetes.releasers import RELEASERS

API_VERSIONS = {
    "Pod": "v1",
    "Event": "v1",
    "Service": "v1",
    "ConfigMap": "v1",
    "Secret": "v1",
    "ServiceAccount": "v1",
    "Node": "v1",
    "LimitRange": "v1",
    "ResourceQuota": "v1",
    "PersistentVolumeClaim": "v1",
    "Ingress": "networking.k8s.io/v1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
    "VerticalPodAutoscaler": "autoscaling.k8s.io/v1",
    "AnalysisRun": "argoproj.io/v1alpha1",
    "SelfSubjectAccessReview": "authorization.k8s.io/v1",
    **{kind.name: kind.api_version for kind in WORKLOAD_KINDS.values()},
    **{kind.revisions.kind: kind.revisions.api_version for kind in WORKLOAD_KINDS.values()},
    **{autoscaler.kind: autoscaler.api_version for autoscaler in AUTOSCALERS},
    **{kind: releaser.api_version for kind, releaser in RELEASERS.items()},
    **{kind: version for owner in OWNERS for kind, version in owner.api_versions.items()},
}
