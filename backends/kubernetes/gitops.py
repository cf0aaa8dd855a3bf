"""Never writing behind an owner's back: refuse, or pause its sync as part of the plan."""

from dataclasses import dataclass

from backends.contract import Json, Owned, Refused
from backends.kubernetes.api import Api, NotFound
from backends.kubernetes.objects import Path, Ref, annotations_of, controller_of, dig, labels_of
from backends.kubernetes.owners import FLUX_KUSTOMIZATION, Owner, helm_release, owner_of
from backends.kubernetes.plans import Draft, Edit, Guard, UndoRecord, Write, patch_of

AUTOMATED: Path = ("spec", "syncPolicy", "automated")
RECONCILE: Path = ("metadata", "annotations", f"{FLUX_KUSTOMIZATION}/reconcile")
SUSPEND: Path = ("spec", "suspend")
_POINTERS = {"/spec/syncPolicy", "/spec/syncPolicy/automated"}
_EXPRESSIONS = {".spec.syncPolicy", ".spec.syncPolicy.automated"}


@dataclass(frozen=True)
class GitOps:
    api: Api
    argocd_namespace: str
    may_pause: bool

    async def check_owner(self, draft: Draft, ref: Ref, item: Json) -> None:
        """Call before drafting a write to this object. Raises Owned unless the write would last."""
        owner = owner_of(ref, item)
        if owner is None:
            if release := helm_release(item):
                draft.warnings.append(
                    f"Helm release {release} manages {ref}, so its next upgrade may undo this. "
                    "Change its values too."
                )
            return
        refusal = f"{owner} manages {ref} and would undo a direct change."
        in_git = "Change it in Git, or give this service a `git:` source so that Handrail commits the change"
        if not self.may_pause:
            raise Owned(f"{refusal} {in_git}. `emergency_pause: true` would let a plan pause the sync first.")
        try:
            switch = await self._switch(draft, owner, ref, item)
        except Refused as error:
            raise Owned(f"{refusal} Its sync cannot be paused. {error} {in_git}.") from error
        if switch is None:
            draft.warnings.append(
                f"{owner} is not syncing {ref} now. Its next sync undoes this, unless Git has it."
            )
            return
        if not draft.pause_sync:
            raise Owned(f"{refusal} {in_git}. In an emergency, pause its sync.", can_pause=True)
        edit, guard = switch
        earlier = draft.resume.edits if draft.resume else ()
        if edit not in earlier:
            write = Write(verb="patch", ref=edit.ref, body=patch_of([edit]))
            draft.warnings += (await self.api.dry_run("PATCH", edit.ref, write.body))[1]
            draft.add(f"Pause the sync of {owner}" + (f" for {ref}" if edit.ref == ref else ""), write, guard)
            draft.resume = UndoRecord(
                edits=(*earlier, edit), before=f"{owner} syncing", after=f"{owner} paused"
            )
            scope = ref if edit.ref == ref else "anything"
            draft.warnings.append(
                f"{owner} will not sync {scope} until someone resumes it. "
                "Resuming undoes this change, unless Git has it by then."
            )

    async def _switch(self, draft: Draft, owner: Owner, ref: Ref, item: Json) -> tuple[Edit, Guard] | None:
        """The edit that pauses the owner, or None if it is paused already."""
        value: str | bool | None
        if owner.kind == "Kustomization":
            path, value = RECONCILE, "disabled"
            paused = value in (dig(item, *path), labels_of(item).get(path[-1]))
        else:
            ref = self._ref(owner)
            try:
                item = await self.api.get(ref)
            except NotFound:
                raise Refused(f"This cluster has no {ref} in namespace {ref.namespace}.") from None
            if owner.kind == "HelmRelease":  # its per-object switch counts only inside the chart
                path, value, paused = SUSPEND, True, bool(dig(item, *SUSPEND))
            else:  # removed, since Argo CD before 3.1 does not know `enabled: false`
                path, value, paused = AUTOMATED, None, not _is_automated(item)
                if not paused:
                    await self._check_parents(draft, ref, item)
                if "operation" in item:
                    draft.warnings.append(f"{owner} has a sync under way, which a pause does not stop.")
        return None if paused else (Edit.of(ref, item, path, value), Guard.of(ref, item, path))

    def _ref(self, owner: Owner) -> Ref:
        return Ref(owner.kind, owner.namespace or self.argocd_namespace, owner.name)

    async def _check_parents(self, draft: Draft, ref: Ref, application: Json) -> None:
        generator = controller_of(application)
        if generator.get("kind") == "ApplicationSet":
            parent_set = await self.api.find(ref.beside("ApplicationSet", generator["name"]))
            if not _ignores_sync_policy(dig(parent_set, "spec", "ignoreApplicationDifferences"), ref):
                raise Refused(
                    f"ApplicationSet {generator['name']} would turn it back on, unless its "
                    "`ignoreApplicationDifferences` lists /spec/syncPolicy."
                )
            return
        owner = owner_of(ref, application)
        instance = labels_of(application).get("app.kubernetes.io/instance")
        if owner is None and instance is None:
            return
        if owner and owner.kind != "Application":
            if annotations_of(application).get(RECONCILE[-1]) != "disabled":
                raise Refused(f"{owner} would turn it back on.")
            return
        # That label proves nothing alone, but an Application of that name makes it Argo CD's older tracking.
        parent_ref = self._ref(owner or Owner("Application", str(instance)))
        parent = await self.api.find(parent_ref)
        if parent is None:
            if owner:
                raise Refused(f"Its parent, {owner}, may turn it back on, and is not in this cluster.")
            return
        rules = [
            rule
            for rule in dig(parent, "spec", "ignoreDifferences") or ()
            if rule.get("kind") in ("Application", "*")
        ]
        respected = "RespectIgnoreDifferences=true" in (
            dig(parent, "spec", "syncPolicy", "syncOptions") or ()
        )
        if respected and _ignores_sync_policy(rules, ref):
            return
        if _is_automated(parent):
            raise Refused(f"Its parent application {parent_ref.name} would turn it back on.")
        draft.warnings.append(f"A manual sync of the parent application {parent_ref.name} ends the pause.")


def _is_automated(application: Json) -> bool:
    automated = dig(application, *AUTOMATED)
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
