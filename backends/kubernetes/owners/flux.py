"""Flux. A Kustomization is paused for one object, and a HelmRelease as a whole."""

import posixpath
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from backends.contract import Json
from backends.kubernetes.objects import Path, Ref, condition, dig, labels_of, moment
from backends.kubernetes.owners.base import LONG_SYNC, Lookup, Origin, Owner, SyncSwitch
from backends.kubernetes.rbac import Rule

_KUSTOMIZE = "kustomize.toolkit.fluxcd.io"
_HELM = "helm.toolkit.fluxcd.io"
_SOURCE = "source.toolkit.fluxcd.io"
_IMAGE = "image.toolkit.fluxcd.io"
_RECONCILE: Path = ("metadata", "annotations", f"{_KUSTOMIZE}/reconcile")
_SUSPEND: Path = ("spec", "suspend")


@dataclass(frozen=True)
class Flux(Owner):
    kind: str
    namespace: str

    tool = "flux"
    marks = (("metadata", "labels", f"{_KUSTOMIZE}/name"), ("metadata", "labels", f"{_HELM}/name"))
    api_versions = {
        "HelmRelease": f"{_HELM}/v2",
        "Kustomization": f"{_KUSTOMIZE}/v1",
        "GitRepository": f"{_SOURCE}/v1",
        "ImageUpdateAutomation": f"{_IMAGE}/v1",
    }
    rules = (
        Rule(_HELM, "helmreleases", ("get", "patch"), "read, reconcile and suspend a HelmRelease"),
        Rule(_KUSTOMIZE, "kustomizations", ("get", "patch"), "read and reconcile a Kustomization"),
        Rule(_SOURCE, "gitrepositories", ("get", "patch"), "have Flux fetch a commit at once"),
        Rule(_IMAGE, "imageupdateautomations", ("list",), "name the image automation"),
    )

    @classmethod
    def of(cls, ref: Ref, group: str, item: Json) -> Self | None:
        labels = labels_of(item)
        for kind, prefix in (("HelmRelease", _HELM), ("Kustomization", _KUSTOMIZE)):
            if name := labels.get(f"{prefix}/name"):
                return cls(name, kind, labels.get(f"{prefix}/namespace", ref.namespace))
        return None

    def __str__(self) -> str:
        return f"Flux {self.kind} {self.name}"

    def home(self, argocd_namespace: str) -> str:
        return self.namespace

    def holder(self, argocd_namespace: str) -> Ref | None:
        # A HelmRelease's per-object switch counts only inside the chart.
        return Ref(self.kind, self.namespace, self.name) if self.kind == "HelmRelease" else None

    def reporter(self, argocd_namespace: str) -> Ref:
        return Ref(self.kind, self.namespace, self.name)

    def why_stuck(self, item: Json, now: datetime) -> tuple[str, str] | None:
        ready = condition(item, "Ready")
        if ready.get("status") == "False" and ready.get("reason") not in (
            "Progressing",
            "DependencyNotReady",
        ):
            return f"cannot reconcile ({ready.get('reason')})", ready.get("message", "")
        if (
            ready.get("status") != "True"
            and now - (moment(ready.get("lastTransitionTime")) or now) > LONG_SYNC
        ):
            return f"has not been ready since {ready['lastTransitionTime']}", ready.get("message", "")
        return None

    async def origin(self, ref: Ref, lookup: Lookup) -> Origin | None:
        own = self.reporter(lookup.argocd_namespace)
        item = await lookup.get(own)
        if self.kind == "HelmRelease" and (parent := Flux.of(own, _HELM, item)) and parent.kind != self.kind:
            found = await parent.origin(own, lookup)  # its values are in the file that holds it
            if not found:
                return None
            path = posixpath.join(posixpath.dirname(found.path), f"{self.name}.yaml")
            return replace(found, path=path, doubt="the file's name is a guess", format="helm")
        chart = dig(item, "spec", "chart", "spec") or {}
        source = chart.get("sourceRef") or dig(item, "spec", "sourceRef") or {}
        if source.get("kind") != "GitRepository":
            return None
        repository = await lookup.get(
            Ref("GitRepository", source.get("namespace") or self.namespace, source["name"])
        )
        followed = dig(repository, "spec", "ref") or {}
        pin = followed.get("commit") or followed.get("semver") or followed.get("tag")
        doubt = f"it is pinned to {pin}, and a commit needs a branch" if pin else ""
        # Flux's own default is master.
        branch = followed.get("name", "").removeprefix("refs/heads/") or followed.get("branch") or "master"
        if chart:
            path = (chart.get("valuesFiles") or [posixpath.join(chart["chart"], "values.yaml")])[-1]
        else:
            path = posixpath.join(dig(item, "spec", "path") or "", "kustomization.yaml")
        return Origin(repository["spec"]["url"], branch, path, doubt, "helm" if chart else None)

    async def switch(self, ref: Ref, item: Json, lookup: Lookup) -> SyncSwitch:
        if holder := self.holder(lookup.argocd_namespace):
            release = await lookup.get(holder)
            return SyncSwitch(holder, release, _SUSPEND, True, is_paused=bool(dig(release, *_SUSPEND)))
        paused = self.skips(item) or labels_of(item).get(_RECONCILE[-1]) == "disabled"
        return SyncSwitch(ref, item, _RECONCILE, "disabled", is_paused=paused)

    def skips(self, item: Json) -> bool:
        return bool(dig(item, *_RECONCILE) == "disabled")
