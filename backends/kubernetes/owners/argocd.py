"""Argo CD. An Application is paused as a whole, unless whatever made it would turn it back on."""

import posixpath
import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from backends.contract import Json, Refused
from backends.kubernetes.objects import Path, Ref, annotations_of, controller_of, dig, labels_of, moment
from backends.kubernetes.owners.base import LONG_SYNC, Lookup, Origin, Owner, SyncSwitch
from backends.kubernetes.rbac import Rule

_TRACKING = "argocd.argoproj.io/tracking-id"
_LABEL = "argocd.argoproj.io/instance"
_OLD_LABEL = "app.kubernetes.io/instance"  # Argo CD's before 3.0, and many charts' too
_MANAGERS = ("argocd-controller", "argocd-application-controller")
_AUTOMATED: Path = ("spec", "syncPolicy", "automated")
_POINTERS = {"/spec/syncPolicy", "/spec/syncPolicy/automated"}
_EXPRESSIONS = {".spec.syncPolicy", ".spec.syncPolicy.automated"}


@dataclass(frozen=True)
class ArgoCD(Owner):
    namespace: str | None = None  # None is Argo CD's own

    tool = "argocd"
    marks = (("metadata", "annotations", _TRACKING), ("metadata", "labels", _LABEL))
    api_versions = dict.fromkeys(("Application", "ApplicationSet", "AppProject"), "argoproj.io/v1alpha1")
    rules = (
        Rule("argoproj.io", "applications", ("get", "list", "patch"), "read, refresh and pause applications"),
        Rule("argoproj.io", "appprojects", ("get",), "read sync windows"),
        Rule("argoproj.io", "applicationsets", ("get",), "see whether a pause would last"),
    )

    @classmethod
    def of(cls, ref: Ref, group: str, item: Json) -> Self | None:
        application, _, tracked = annotations_of(item).get(_TRACKING, "").partition(":")
        # The annotation gets copied between objects, and counts only on the one that it names.
        if tracked != f"{group}/{ref.kind}:{ref.namespace}/{ref.name}":
            labels, writers = labels_of(item), dig(item, "metadata", "managedFields") or ()
            wrote = any(entry.get("manager") in _MANAGERS for entry in writers)
            application = "" if tracked else labels.get(_LABEL, labels.get(_OLD_LABEL, "") if wrote else "")
        namespace, _, name = application.rpartition("_")
        return cls(name, namespace or None) if application else None

    def __str__(self) -> str:
        return f"Argo CD application {self.name}"

    def home(self, argocd_namespace: str) -> str:
        return self.namespace or argocd_namespace

    def holder(self, argocd_namespace: str) -> Ref:
        return Ref("Application", self.home(argocd_namespace), self.name)

    def why_stuck(self, item: Json, now: datetime) -> tuple[str, str] | None:
        state = dig(item, "status", "operationState") or {}
        for each in dig(item, "status", "conditions") or ():
            if each["type"] in ("ComparisonError", "InvalidSpecError"):
                return "cannot build what is in Git", each.get("message", "")
        if state.get("phase") in ("Failed", "Error") and dig(item, "status", "sync", "status") != "Synced":
            return "failed its last sync", state.get("message", "")
        if running_sync(item) and state.get("retryCount"):
            return "keeps failing its sync", state.get("message", "")
        if running_sync(item) and now - (moment(state.get("startedAt")) or now) > LONG_SYNC:
            return f"has been syncing since {state['startedAt']}", state.get("message", "")
        return None

    async def origin(self, ref: Ref, lookup: Lookup) -> Origin | None:
        application = await lookup.get(self.holder(lookup.argocd_namespace))
        sources = dig(application, "spec", "sources") or [dig(application, "spec", "source") or {}]
        status = application.get("status") or {}
        kinds = status.get("sourceTypes") or [status.get("sourceType")] * len(sources)
        refs = {f"${each['ref']}": each for each in sources if each.get("ref")}
        found = [_origin(ref, source, kind, refs) for source, kind in zip(sources, kinds, strict=False)]
        if not (known := [each for each in found if each]):
            return None
        return replace(known[0], doubt="the application has several sources") if known[1:] else known[0]

    async def switch(self, ref: Ref, item: Json, lookup: Lookup) -> SyncSwitch:
        holder = self.holder(lookup.argocd_namespace)
        application = await lookup.get(holder)
        # Removed, since Argo CD before 3.1 does not know `enabled: false`.
        return SyncSwitch(
            holder,
            application,
            _AUTOMATED,
            None,
            is_paused=not is_automated(application),
            can_end_sync=True,
            is_syncing=running_sync(application) is not None,
        )

    async def check_pause(self, switch: SyncSwitch, lookup: Lookup) -> tuple[str, ...]:
        return await _check_parents(switch.ref, switch.item, lookup)


def running_sync(application: Json) -> Json | None:
    """Its state, which is empty for one that is asked for and has not begun."""
    state: Json = dig(application, "status", "operationState") or {}
    if state.get("phase") in ("Running", "Terminating"):
        return state
    return {} if application.get("operation") else None


async def _check_parents(ref: Ref, application: Json, lookup: Lookup) -> tuple[str, ...]:
    """Raises Refused if a parent would end the pause by itself, and warns of one that may."""
    generator = controller_of(application)
    if generator.get("kind") == "ApplicationSet":
        parent_set = await lookup.find(ref.beside("ApplicationSet", generator["name"]))
        if not _ignores_sync_policy(dig(parent_set, "spec", "ignoreApplicationDifferences"), ref):
            raise Refused(
                f"ApplicationSet {generator['name']} would turn it back on, unless its "
                "`ignoreApplicationDifferences` lists /spec/syncPolicy."
            )
        return ()
    owner = lookup.sync_owner_of(ref, application)
    instance = labels_of(application).get(_OLD_LABEL)
    if owner is None and instance is None:
        return ()
    if owner is not None and not isinstance(owner, ArgoCD):
        if not owner.skips(application):
            raise Refused(f"{owner} would turn it back on.")
        return ()
    # That label proves nothing alone, but an Application of that name makes it Argo CD's older tracking.
    parent_ref = (owner or ArgoCD(str(instance))).holder(lookup.argocd_namespace)
    parent = await lookup.find(parent_ref)
    if parent is None:
        if owner:
            raise Refused(f"Its parent, {owner}, may turn it back on, and is not in this cluster.")
        return ()
    ignored = dig(parent, "spec", "ignoreDifferences") or ()
    rules = [rule for rule in ignored if rule.get("kind") in ("Application", "*")]
    respected = "RespectIgnoreDifferences=true" in (dig(parent, "spec", "syncPolicy", "syncOptions") or ())
    if respected and _ignores_sync_policy(rules, ref):
        return ()
    if is_automated(parent):
        raise Refused(f"Its parent application {parent_ref.name} would turn it back on.")
    return (f"A manual sync of the parent application {parent_ref.name} ends the pause.",)


def is_automated(application: Json) -> bool:
    automated = dig(application, *_AUTOMATED)
    return automated is not None and automated.get("enabled") is not False


def _ignores_sync_policy(rules: list[Json] | None, application: Ref) -> bool:
    return any(
        rule.get("name", application.name) == application.name
        and rule.get("namespace", application.namespace) == application.namespace
        and (
            _POINTERS & set(rule.get("jsonPointers", ()))
            or _EXPRESSIONS & set(rule.get("jqPathExpressions", ()))
        )
        for rule in rules or ()
    )


def _origin(ref: Ref, source: Json, kind: str | None, refs: Json) -> Origin | None:
    folder, files, doubt = source.get("path"), dig(source, "helm", "valueFiles") or (), ""
    named, _, rest = (files[-1] if files else "").partition("/")  # the last one wins
    if named in refs:
        source, path = refs[named], rest
    elif folder is None:  # a chart from a registry, or a source that only lends its files
        return None
    elif kind == "Helm" or "helm" in source:
        path = posixpath.join(folder, files[-1] if files else "values.yaml")
    elif kind == "Kustomize" or "kustomize" in source:
        path = posixpath.join(folder, "kustomization.yaml")
    else:
        path, doubt = posixpath.join(folder, f"{ref.name}.yaml"), "the file's name is a guess"
    revision = source.get("targetRevision") or "HEAD"
    if re.fullmatch(r"[0-9a-f]{40}|v?\d+\.[\d.x*]+|refs/tags/.+", revision):
        doubt, revision = f"it is pinned to {revision}, and a commit needs a branch", "HEAD"
    form = "helm" if files or kind == "Helm" else None
    return Origin(source.get("repoURL", ""), None if revision == "HEAD" else revision, path, doubt, form)


def out_of_sync(application: Json) -> dict[Ref, bool]:
    """What differs from Git, and whether Git lacks it. Argo CD compares also while automatic sync is off."""
    return {
        Ref(each.get("kind", ""), each.get("namespace", ""), each.get("name", "")): bool(
            each.get("requiresPruning")
        )
        for each in dig(application, "status", "resources") or ()
        if each.get("status") == "OutOfSync"
    }
