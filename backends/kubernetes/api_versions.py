"""The API version of every kind of object that the backend reads or writes."""

from backends.kubernetes.kinds import WORKLOAD_KINDS

API_VERSIONS = {
    "Pod": "v1",
    "Event": "v1",
    "Service": "v1",
    "ConfigMap": "v1",
    "SelfSubjectAccessReview": "authorization.k8s.io/v1",
    **{kind.name: kind.api_version for kind in WORKLOAD_KINDS.values()},
    **{kind.revisions.kind: kind.revisions.api_version for kind in WORKLOAD_KINDS.values()},
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "ScaledObject": "keda.sh/v1alpha1",
    "Application": "argoproj.io/v1alpha1",
    "ApplicationSet": "argoproj.io/v1alpha1",
    "HelmRelease": "helm.toolkit.fluxcd.io/v2",
}
