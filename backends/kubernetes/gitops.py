"""Never writing behind an owner's back: refuse, or pause its sync as part of the plan."""

from dataclasses import dataclass

from backends.contract import Json, Owned, Refused
from backends.kubernetes.api import Api
from backends.kubernetes.objects import Ref, controller_of
from backends.kubernetes.owners.base import Lookup, Owner, SyncSwitch
from backends.kubernetes.ownership import owner_of, sync_owner_of
from backends.kubernetes.plans import Draft, Edit, Guard, UndoRecord, Write, patch_of
from backends.kubernetes.releasers import RELEASERS


@dataclass(frozen=True)
class GitOps:
    api: Api
    argocd_namespace: str
    may_pause: bool

    @property
    def _lookup(self) -> Lookup:
        return Lookup(self.api.find, sync_owner_of, self.argocd_namespace)

    async def sync_is_off(self, ref: Ref) -> bool:
        item = await self.api.get(ref)
        owner = sync_owner_of(ref, item)
        return owner is not None and (await owner.switch(ref, item, self._lookup)).is_paused

    async def check_owner(self, draft: Draft, ref: Ref, item: Json) -> None:
        """Call before drafting a write to this object. Raises Owned unless the write would last."""
        owner, parent = owner_of(ref, item), controller_of(item)
        if parent and parent.get("kind") not in RELEASERS:  # A plan has its own words for a releaser.
            draft.warnings.append(
                f"{parent.get('kind')} {parent.get('name')} controls {ref}, and its operator may undo this. "
                "To make it last, change it there."
            )
        if owner is None or draft.rehearsal:
            return
        if not owner.syncs:
            draft.warnings.append(owner.warning(ref))
            return
        refusal = f"{owner} manages {ref} and would undo a direct change."
        in_git = "Change it in Git, or give this service a `git:` source so that Handrail commits the change"
        if not self.may_pause:
            raise Owned(f"{refusal} {in_git}. `emergency_pause: true` would let a plan pause the sync first.")
        try:
            switch = await owner.switch(ref, item, self._lookup)
            draft.warnings += () if switch.is_paused else await owner.check_pause(switch, self._lookup)
        except Refused as error:
            raise Owned(f"{refusal} Its sync cannot be paused. {error} {in_git}.") from error
        if switch.is_paused:
            draft.warnings.append(
                f"{owner} is not syncing {ref} now. Its next sync undoes this, unless Git has it."
            )
            if switch.is_syncing:
                _end_sync(draft, owner, switch)
            return
        if not draft.pause_sync:
            raise Owned(f"{refusal} {in_git}. In an emergency, pause its sync.", can_pause=True)
        edit = Edit.of(switch.ref, switch.item, switch.path, switch.value)
        guard = Guard.of(switch.ref, switch.item, switch.path)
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
            if switch.can_end_sync:  # one may start between the preview and the pause
                _end_sync(draft, owner, switch)


def _end_sync(draft: Draft, owner: Owner, switch: SyncSwitch) -> None:
    write = Write(verb="end-sync", ref=switch.ref)
    draft.add(f"End any running sync of {owner}", write, Guard.of(switch.ref, switch.item))
    if switch.is_syncing:
        draft.warnings.append(f"{owner} has a sync under way, which would undo this. It is ended first.")
