"""The plan that sets fields of the workload itself, and the one that puts them back."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from backends.contract import Json, Prepared, Refused, SetFields, Stale, Undo
from backends.fields import (
    FieldEdit,
    before_and_after,
    check_paths,
    dotted,
    field_differences,
    ignored,
    is_within,
)
from backends.kubernetes.objects import Path, dig, uid_of
from backends.kubernetes.observation import WorkloadObjects
from backends.kubernetes.owners import OWNER_MARKS
from backends.kubernetes.plans import Edit, Goal, Guard, UndoRecord, Write, patch_of
from backends.kubernetes.rollouts import PlanBuilder, check_unpaused
from backends.kubernetes.templates import merge_patch

UNDO_KEY = "fields"  # tells this undo record from that of a scale or a pause
_UNKNOWN_FIELD = re.compile(r'unknown field "([^"]+)"')


async def set_fields(builder: PlanBuilder, change: SetFields) -> Prepared:
    main = builder.state.main
    check_paths(change.fields, main.kind.template_path)
    for path in change.fields:
        if path in OWNER_MARKS:
            raise Refused(f"{path[-1]} says which tool manages {main.ref}. Change it with that tool.")
    return await plan(builder, change.fields, check_owner=True)


async def put_back(builder: PlanBuilder, undo: Undo) -> Prepared:
    main, earlier = builder.state.main, (undo.back_to or {}).get(UNDO_KEY)
    record = UndoRecord.model_validate(undo.record[UNDO_KEY]).back_to(earlier)
    if not (builder.draft.rehearsal or all(edit.stands(main.workload) for edit in record.edits)):
        raise Stale(f"Someone has changed {main.ref} since Handrail set it, so it is left as it is.")
    # As with a scale: going back to what the owner had put there needs no pause.
    back = await plan(builder, {edit.path: edit.before for edit in record.edits}, check_owner=False)
    return back.model_copy(update={"before": record.after, "after": record.before})


async def plan(builder: PlanBuilder, fields: Mapping[Path, Any], *, check_owner: bool) -> Prepared:
    main, draft, template = builder.state.main, builder.draft, builder.state.main.kind.template_path
    asked = [Edit.of(main.ref, main.workload, path, value) for path, value in fields.items()]
    result, warnings = await _dry_run(builder, asked)
    # The server drops false and empty values and fills in defaults, so what it stores is what counts.
    edits = [Edit.of(main.ref, main.workload, path, dig(result, *path)) for path in fields]
    changed = tuple(edit for edit in edits if edit.before != edit.after)
    shown = [FieldEdit(edit.path, edit.before, edit.after) for edit in edits]
    before, after = before_and_after(shown, template)
    rolls = any(is_within(edit.path, template) for edit in changed)
    if changed:
        if check_owner:
            await builder.gitops.check_owner(draft, main.ref, main.workload)
        draft.warnings += warnings
        patch, description = _patch(changed), f"Set {after} on {main.ref}"
        if rolls:
            check_unpaused(main, result)
            builder.add_template_patch(main, patch, result, description, *fields)
            builder.plan_for_pods(result)
        else:
            guard = Guard.of(main.ref, main.workload, *OWNER_MARKS, *fields)
            draft.add(description, Write(verb="patch", ref=main.ref, body=patch), guard)
    if rolls:
        prepared = builder.finish_rollout(result, builder.live.release, edits=tuple(edits))
    else:
        resumes = main.kind.is_paused(main.workload) and not main.kind.is_paused(result)
        goal = Goal(kind="edits", uid=uid_of(main.workload), edits=tuple(edits))
        prepared = draft.finish(
            goal, before=before, after=after, verify="write", replaces_instances=None if resumes else False
        )
    kept = tuple(edits) if draft.rehearsal else changed  # Git may lack a value that the cluster has.
    record = UndoRecord(edits=kept, before=before, after=after).model_dump(mode="json")
    return prepared.model_copy(
        update={
            "before": before,
            "after": after,
            "differences": field_differences(shown, template),
            "undo": {UNDO_KEY: record} if kept else None,
        }
    )


async def _dry_run(builder: PlanBuilder, asked: Sequence[Edit]) -> tuple[Json, list[str]]:
    """The workload as it would be stored, and admission's warnings. Refuses a field that is ignored."""
    main = builder.state.main
    for edit in asked:
        _check_reachable(main, edit.path)
    if not (patch := _patch([edit for edit in asked if edit.before != edit.after])):
        return main.workload, []
    result, warnings = await builder.api.dry_run("PATCH", main.ref, patch)
    # Only this warning tells a misspelt false from one that is dropped as the default.
    if unknown := _UNKNOWN_FIELD.search(" ".join(warnings)):
        raise ignored(str(main.ref), unknown[1])
    for edit in asked:
        stored = dig(result, *edit.path)
        if stored == edit.before and not _is_kept(edit.after, stored):
            raise ignored(str(main.ref), dotted(edit.path))
    return result, warnings


def _check_reachable(main: WorkloadObjects, path: Path) -> None:
    for outer in (path[:length] for length in range(1, len(path))):
        if not isinstance(dig(main.workload, *outer), dict | None):
            raise Refused(f"{dotted(outer)} of {main.ref} has no named fields. Set it whole.")


def _is_kept(wanted: Any, stored: Any) -> bool:
    """Allows for defaults that were added, and for empty values that were dropped."""
    if isinstance(wanted, dict):
        return all(_is_kept(value, dig(stored, key)) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(stored, list):
        return len(wanted) == len(stored) and all(map(_is_kept, wanted, stored))
    return wanted is None or wanted == stored or (stored is None and not wanted)


def _patch(edits: Sequence[Edit]) -> Json:
    """A merge patch would mix a map with the old one, so the keys that go are named."""
    return patch_of(
        [
            edit.model_copy(update={"after": merge_patch(edit.before, edit.after)})
            if isinstance(edit.before, dict) and isinstance(edit.after, dict)
            else edit
            for edit in edits
        ]
    )
