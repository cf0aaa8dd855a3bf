"""Plans that change a count, by whichever object decides it, and the plan that puts values back."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from backends.cancellation import gather
from backends.contract import Difference, Prepared, Refused, Scale, Stale, Undo
from backends.kubernetes.api import Api, Forbidden, NotFound
from backends.kubernetes.autoscalers import AUTOSCALER_PATHS, AUTOSCALERS, describe_autoscaler
from backends.kubernetes.autoscalers.base import ScalePlan, ScaleRequest, scaler_of
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.next_sync import with_next_sync
from backends.kubernetes.objects import dig, name_of, uid_of
from backends.kubernetes.owners import OWNER_MARKS
from backends.kubernetes.plans import (
    CLAIM_RETENTION,
    REPLICAS,
    Edit,
    Goal,
    Guard,
    Patch,
    UndoRecord,
    Write,
    patch_of,
)
from backends.kubernetes.rollouts import PlanBuilder


async def scale(builder: PlanBuilder, change: Scale) -> Prepared:
    main, draft, count = builder.state.main, builder.draft, change.replicas
    if count < 0:
        raise Refused(f"{count} is not a number of replicas. Ask for 0 or more.")
    serving, released = builder.state.serving, builder.state.released
    request = ScaleRequest(serving.ref, serving.workload, serving.replicas, count)
    if released and released.releaser.resets_count:
        draft.warnings.append(f"{released.releaser.controller} may set the count again at the next release.")
    plan = await _plan(builder.api, request)
    draft.relies_on(Guard.of(main.ref, main.workload, main.kind.template_path, CLAIM_RETENTION))
    for patch in plan.patches:
        await _set(builder, patch)
    draft.notes += plan.notes
    draft.warnings += plan.warnings
    edits = plan.patches[0].edits
    return draft.finish(
        Goal(kind="edits", uid=uid_of(main.workload), edits=edits, count=count, bound=plan.bound),
        before=request.before,
        after=request.after,
        verify="count",
        differences=_differences(edits),
        replaces_instances=False,
        undo=plan.undo.model_dump(mode="json"),
        undone=plan.undo.before,
    )


async def undo(builder: PlanBuilder, change: Undo) -> Prepared:
    main, record = builder.state.main, UndoRecord.model_validate(change.record).back_to(change.back_to)
    back = record.reversed()
    refs = list(dict.fromkeys(edit.ref for edit in record.edits))
    items = dict(zip(refs, await gather(*map(builder.api.find, refs)), strict=True))
    autoscaled = any(edit.path in AUTOSCALER_PATHS for edit in record.edits)
    for edit in record.edits:
        if not edit.stands(items[edit.ref]) and not (autoscaled and edit.path == REPLICAS):
            stays = " ".join(
                f"{each.path[-1]} stays at {each.after}; it was {each.before}."
                for each in record.edits
                if each.path in AUTOSCALER_PATHS
                and each.before != each.after
                and each.stands(items[each.ref])
            )
            why = f"Someone has changed {edit.ref} since Handrail set it, so it is left as it is."
            raise Stale(f"{why} {stays}".strip(), stays=stays)
        # At zero an autoscaler is off, so a count to or from zero is still ours to set.
        if (
            (hpa := builder.state.hpa)
            and edit.path == REPLICAS
            and not autoscaled
            and edit.before
            and edit.after
        ):
            raise Stale(f"{describe_autoscaler(hpa)} has decided the count since, so it is left as it is.")
    for ref, item in items.items():
        if item is None:
            raise Stale(f"{ref} was deleted, so there is nothing to put back.")
        edits = tuple(edit for edit in back.edits if edit.ref == ref)
        to_zero = autoscaled and ref == builder.state.serving.ref and not edits[0].after
        patch = Patch(item, edits, f"Put {ref} back: {back.after}", "at most" if to_zero else None)
        await _set(builder, patch, check_owner=False)
    count = next((edit.after for edit in back.edits if edit.path == REPLICAS), None)
    resumes = any(edit.path not in (REPLICAS, *AUTOSCALER_PATHS) for edit in back.edits)
    plan = builder.draft.finish(
        # Once resumed, Flux is free to rewrite the annotation, and the pause is over all the same.
        Goal(
            kind="edits",
            uid=uid_of(main.workload),
            edits=() if resumes else back.edits,
            count=count,
            resumes=resumes,
        ),
        before=back.before,
        after=back.after,
        verify="write" if count is None else "count",
        differences=_differences(back.edits),
        replaces_instances=None if resumes else False,
        undo=None if resumes else back.model_dump(mode="json"),
    )
    return with_next_sync(plan, builder.state, back.edits, items) if resumes else plan


async def _plan(api: Api, request: ScaleRequest) -> ScalePlan:
    """By the last autoscaler of the table that has an object for the workload."""
    plan, hpa = request.direct(), None
    for autoscaler in AUTOSCALERS:
        collection = request.ref.beside(autoscaler.kind)
        try:
            item = scaler_of(request.ref, await api.items(collection))
        except NotFound:  # it is not installed
            continue
        except Forbidden:
            if autoscaler.is_expected(request.workload, hpa):
                raise
            continue
        if item:
            ref = collection._replace(name=name_of(item))
            plan = autoscaler.plan(ref, item, request)
            paths = [path for path in autoscaler.paths if all(e.path != path for e in plan.undo.edits)]
            untouched = tuple(Edit.of(ref, item, path, dig(item, *path)) for path in paths)
            plan = replace(plan, undo=plan.undo.model_copy(update={"untouched": untouched}))
            hpa = item if autoscaler.kind == HPA else hpa
    return plan


async def _set(builder: PlanBuilder, patch: Patch, *, check_owner: bool = True) -> None:
    item, edits, bound, ref = patch.item, patch.edits, patch.bound, patch.edits[0].ref
    if all(dig(item, *edit.path) == edit.after for edit in edits):
        builder.draft.relies_on(Guard.of(ref, item, *(() if bound else (edit.path for edit in edits))))
        return
    if check_owner:
        await builder.gitops.check_owner(builder.draft, ref, item)
    write = Write(verb="patch", ref=ref, body=patch_of(edits), bound=bound)
    await builder.dry_run(ref, item, write.body)
    paths = [*OWNER_MARKS, *(() if bound else (edit.path for edit in edits))]
    builder.draft.add(patch.description, write, Guard.of(ref, item, *paths))


def _differences(edits: Sequence[Edit]) -> tuple[Difference, ...]:
    def shown(value: Any) -> str | None:
        return None if value is None else "on" if isinstance(value, dict) else str(value).lower()

    return tuple(
        Difference(
            field="replicas" if edit.path == REPLICAS else f"{edit.ref} {edit.path[-1]}",
            before=shown(edit.before),
            after=shown(edit.after),
        )
        for edit in edits
        if edit.before != edit.after
    )
