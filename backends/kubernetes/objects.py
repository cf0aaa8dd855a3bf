"""Addresses of API objects, and small readers of their raw JSON."""

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from backends.contract import Json, Target
from backends.kubernetes.settings import Placement

API_VERSIONS = {
    "Pod": "v1",
    "Event": "v1",
    "Service": "v1",
    "ConfigMap": "v1",
    "Deployment": "apps/v1",
    "StatefulSet": "apps/v1",
    "DaemonSet": "apps/v1",
    "ReplicaSet": "apps/v1",
    "ControllerRevision": "apps/v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "ScaledObject": "keda.sh/v1alpha1",
    "Application": "argoproj.io/v1alpha1",
    "ApplicationSet": "argoproj.io/v1alpha1",
    "HelmRelease": "helm.toolkit.fluxcd.io/v2",
    "SelfSubjectAccessReview": "authorization.k8s.io/v1",
}
WORKLOAD_KINDS = {"deployment": "Deployment", "statefulset": "StatefulSet", "daemonset": "DaemonSet"}
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of generated names


class Ref(NamedTuple):
    """An object, or with no name its whole collection. Stored in plans as a list."""

    kind: str
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.name else f"{self.kind}s"

    @property
    def path(self) -> str:
        scope = f"namespaces/{quote(self.namespace, safe='')}/" if self.namespace else ""
        return f"{scope}{self.kind.lower()}s" + (f"/{quote(self.name, safe='')}" if self.name else "")

    @property
    def history(self) -> "Ref":
        """Where a workload's controller keeps its templates."""
        return Ref("ReplicaSet" if self.kind == "Deployment" else "ControllerRevision", self.namespace)

    def beside(self, kind: str, name: str = "") -> "Ref":
        return Ref(kind, self.namespace, name)


@dataclass(frozen=True)
class Location:
    """A target's placement, with its defaults filled in."""

    service: str
    placement: Placement
    workload: Ref
    canary: Ref | None

    @classmethod
    def of(cls, target: Target) -> Self:
        placement = target.placement
        if not isinstance(placement, Placement):
            raise TypeError(f"{target.service} is not placed on Kubernetes")
        kind, _, name = (placement.workload or f"deployment/{target.service}").partition("/")
        workload = Ref(WORKLOAD_KINDS[kind], placement.namespace, name)
        canary = None
        if placement.canary:
            canary = workload.beside("Deployment", placement.canary.partition("/")[2])
        elif kind == "deployment":
            short = name if len(name) <= 47 else f"{name[:38].rstrip('.')}-{fingerprint(name)[:8]}"
            canary = workload.beside("Deployment", f"{short}-handrail-canary")  # fits in a label
        return cls(target.service, placement, workload, canary)

    @property
    def pod_pattern(self) -> str:
        """Matches this service's pods, and not those of `checkout-worker` beside `checkout`."""
        return "|".join(_pod_pattern(ref) for ref in (self.workload, self.canary) if ref)


def _pod_pattern(ref: Ref) -> str:
    stem = f"{ref.name}-"
    if ref.kind == "StatefulSet":
        rest = "[0-9]+"
    elif ref.kind == "DaemonSet":
        stem, rest = stem[:58], f"{_GENERATED}{{5}}"
    elif len(stem) + 11 <= 58:
        rest = f"{_GENERATED}{{1,10}}-{_GENERATED}{{5}}"
    else:  # a generated name's stem is cut to 58 characters
        stem, rest = stem[:58], f"{_GENERATED}{{0,10}}-?{_GENERATED}{{5}}"
    return stem.replace(".", "[.]") + rest


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def uid_of(item: Json) -> str:
    return str(item["metadata"]["uid"])


def labels_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "annotations") or {}


def controller_of(item: Json) -> Json:
    return next((ref for ref in item["metadata"].get("ownerReferences", ()) if ref.get("controller")), {})


def condition(item: Json, kind: str) -> Json:
    return next((each for each in dig(item, "status", "conditions") or () if each["type"] == kind), {})


def is_leaving(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def created(item: Json) -> datetime:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"])


def last_seen(event: Json) -> datetime:
    text = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return moment(text) or created(event)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def selector_of(workload: Json) -> str:
    selector = workload["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        key, values = term["key"], ",".join(term.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
