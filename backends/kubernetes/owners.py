"""Who else writes an object: GitOps controllers, Helm and autoscalers. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from backends.contract import Json
from backends.kubernetes.api_versions import API_VERSIONS
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.objects import Ref, annotations_of, controller_of, dig, labels_of, name_of

ARGO_TRACKING = "argocd.argoproj.io/tracking-id"
ARGO_LABEL = "argocd.argoproj.io/instance"
FLUX_KUSTOMIZATION = "kustomize.toolkit.fluxcd.io"
FLUX_HELM = "helm.toolkit.fluxcd.io"
OWNER_MARKS = (
    ("metadata", "annotations", ARGO_TRACKING),
    ("metadata", "labels", ARGO_LABEL),
    ("metadata", "labels", f"{FLUX_KUSTOMIZATION}/name"),
    ("metadata", "labels", f"{FLUX_HELM}/name"),
)


@dataclass(frozen=True)
class Owner:
    kind: Literal["Application", "Kustomization", "HelmRelease"]
    name: str
    namespace: str | None = None  # None is Argo CD's own

    def __str__(self) -> str:
        return f"{'Argo CD application' if self.kind == 'Application' else f'Flux {self.kind}'} {self.name}"


def owner_of(ref: Ref, item: Json) -> Owner | None:
    labels = labels_of(item)
    application, _, tracked = annotations_of(item).get(ARGO_TRACKING, "").partition(":")
    group = API_VERSIONS[ref.kind].rpartition("/")[0]
    # The annotation gets copied between objects, and counts only on the one that it names.
    if tracked != f"{group}/{ref.kind}:{ref.namespace}/{ref.name}":
        application = "" if tracked else labels.get(ARGO_LABEL, "")
    if application:
        namespace, _, name = application.rpartition("_")
        return Owner("Application", name, namespace or None)
    if name := labels.get(f"{FLUX_HELM}/name", ""):
        return Owner("HelmRelease", name, labels.get(f"{FLUX_HELM}/namespace", ref.namespace))
    if name := labels.get(f"{FLUX_KUSTOMIZATION}/name", ""):
        return Owner("Kustomization", name, labels.get(f"{FLUX_KUSTOMIZATION}/namespace", ref.namespace))
    return None


def helm_release(item: Json) -> str | None:
    managed = labels_of(item).get("app.kubernetes.io/managed-by") == "Helm"
    return annotations_of(item).get("meta.helm.sh/release-name") if managed else None


def scaled_by(scaler: Json) -> tuple[str, str]:
    """The kind and name of what an HPA or a ScaledObject scales."""
    target = dig(scaler, "spec", "scaleTargetRef") or {}
    return target.get("kind", DEFAULT_KIND.name), target.get("name", "")


def scaler_of(workload: Ref, scalers: Iterable[Json]) -> Json | None:
    return next((each for each in scalers if scaled_by(each) == (workload.kind, workload.name)), None)


def keda_object(hpa: Json) -> str | None:
    parent = controller_of(hpa)
    return parent["name"] if parent.get("kind") == "ScaledObject" else None


def describe_autoscaler(hpa: Json) -> str:
    name = f"KEDA {keda_object(hpa)}" if keda_object(hpa) else f"HPA {name_of(hpa)}"
    return f"{name} ({hpa['spec'].get('minReplicas', 1)} to {hpa['spec']['maxReplicas']})"
