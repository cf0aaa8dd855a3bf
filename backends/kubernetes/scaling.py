"""Plans that change a count, by whichever object decides it, and the plan that puts values back."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal

from backends.contract import Difference, Json, Prepared, Refused, Scale, Stale, Undo
from backends.kubernetes.api import Forbidden, NotFound
from backends.kubernetes.objects import Path, Ref, counted, dig, labels_of, name_of, uid_of
from backends.kubernetes.owners import OWNER_MARKS, keda_object, scaler_of
from backends.kubernetes.plans import REPLICAS, Edit, Goal, Guard, UndoRecord, Write, patch_of
from backends.kubernetes.rollouts import PlanBuilder

MINIMUM: Path = ("spec", "minReplicas")
MAXIMUM: Path = ("spec", "maxReplicas")
HELD: Path = ("metadata", "annotations", "autoscaling.keda.sh/paused-replicas")


async def scale(builder: PlanBuilder, change: Scale) -> Prepared:
    main, draft, count = builder.state.main, builder.draft, change.replicas
    if why := main.kind.why_unscalable:
        raise Refused(f"{main.ref} {why}, so it cannot be scaled.")
    if count < 0:
        raise Refused(f"{count} is not a number of replicas. Ask for 0 or more.")
    hpa, keda = await _autoscalers(builder)
    draft.relies_on(Guard.of(main.ref, main.workload, main.kind.template_path))
    before, after = counted(main.replicas, "replica"), counted(count, "replica")
    direct = Edit.of(main.ref, main.workload, REPLICAS, count)
    bound: Literal["at least", "at most"] | None = None
    if keda:
        ref = main.ref.beside("ScaledObject", name_of(keda))
        edits = [Edit.of(ref, keda, HELD, str(count))]
        await _set(builder, keda, edits, f"Hold {ref} at {after}")
        draft.notes.append(f"KEDA holds the count at {count} and stops autoscaling until this is undone.")
        was = f"held at {edits[0].before}" if edits[0].before else "autoscaled by KEDA"
        record = UndoRecord(edits=tuple(edits), before=was, after=f"held at {count}")
    elif hpa and count:
        ref = main.ref.beside("HorizontalPodAutoscaler", name_of(hpa))
        low, high = hpa["spec"].get("minReplicas", 1), hpa["spec"]["maxReplicas"]
        bound = "at least" if count >= main.replicas else "at most"
        new = (count, max(high, count)) if bound == "at least" else (min(low, count), count)
        edits = [Edit.of(ref, hpa, MINIMUM, new[0]), Edit.of(ref, hpa, MAXIMUM, new[1])]
        await _set(builder, hpa, edits, f"Set HPA {ref.name} to {new[0]} to {new[1]} replicas")
        if count != main.replicas:  # an HPA acts only every 15 s, and never from zero
            await _set(builder, main.workload, [direct], f"Scale {main.ref} to {after}", bound=bound)
        draft.notes.append(
            f"HPA {ref.name} decides the count, so its range goes from {low}–{high} to {new[0]}–{new[1]}."
        )
        was = f"{low} to {high} replicas"
        record = UndoRecord(edits=tuple(edits), before=was, after=f"{new[0]} to {new[1]} replicas")
        if not main.replicas:  # the HPA was off, so putting things back means zero again
            record = UndoRecord(edits=(*edits, direct), before=before, after=after)
    else:
        edits = [direct]
        # With an autoscaler at work, the count that it leaves behind is no reason to ask again.
        await _set(
            builder, main.workload, edits, f"Scale {main.ref} to {after}", bound="at most" if hpa else None
        )
        if hpa:
            draft.warnings.append(
                f"At zero, HPA {name_of(hpa)} stays off until someone scales this up again."
            )
        record = UndoRecord(edits=(direct,), before=before, after=after)
    return draft.finish(
        Goal(kind="edits", uid=uid_of(main.workload), edits=tuple(edits), count=count, bound=bound),
        before=before,
        after=after,
        verify="count",
        differences=_differences(edits),
        replaces_instances=False,
        undo=record.model_dump(mode="json"),
    )


async def undo(builder: PlanBuilder, change: Undo) -> Prepared:
    main, record = builder.state.main, UndoRecord.model_validate(change.record)
    back = record.reversed()
    refs = list(dict.fromkeys(edit.ref for edit in record.edits))
    items = dict(zip(refs, await asyncio.gather(*map(builder.api.find, refs)), strict=True))
    autoscaled = any(edit.path == MINIMUM for edit in record.edits)
    for edit in record.edits:
        if not edit.stands(items[edit.ref]) and not (autoscaled and edit.path == REPLICAS):
            raise Stale(f"Someone has changed {edit.ref} since Handrail set it, so it is left as it is.")
    for ref, item in items.items():
        if item is None:
            raise Stale(f"{ref} was deleted, so there is nothing to put back.")
        edits = [edit for edit in back.edits if edit.ref == ref]
        to_zero = autoscaled and ref == main.ref and not edits[0].after
        description = f"Put {ref} back: {back.after}"
        await _set(builder, item, edits, description, bound="at most" if to_zero else None, check_owner=False)
    count = next((edit.after for edit in back.edits if edit.path == REPLICAS), None)
    resumes = any(edit.path not in (REPLICAS, MINIMUM, MAXIMUM, HELD) for edit in back.edits)
    if resumes:
        builder.draft.warnings.append("The next sync undoes any change that Git does not have.")
    return builder.draft.finish(
        # Once resumed, Flux is free to rewrite the annotation, and the pause is over all the same.
        Goal(kind="edits", uid=uid_of(main.workload), edits=() if resumes else back.edits, count=count),
        before=back.before,
        after=back.after,
        verify="write" if count is None else "count",
        differences=_differences(back.edits),
        replaces_instances=None if resumes else False,
        undo=None if resumes else back.model_dump(mode="json"),
    )


async def _autoscalers(builder: PlanBuilder) -> tuple[Json | None, Json | None]:
    """The HPA and the ScaledObject. KEDA deletes its HPA while it holds a count, so both are listed."""
    api, main = builder.api, builder.state.main
    hpa = scaler_of(main.ref, await api.items(main.ref.beside("HorizontalPodAutoscaler")))
    named = (hpa and keda_object(hpa)) or labels_of(main.workload).get("scaledobject.keda.sh/name")
    try:
        return hpa, scaler_of(main.ref, await api.items(main.ref.beside("ScaledObject")))
    except NotFound:  # KEDA is not installed
        return hpa, None
    except Forbidden:
        if named:
            raise
        return hpa, None


async def _set(
    builder: PlanBuilder,
    item: Json,
    edits: Sequence[Edit],
    description: str,
    *,
    bound: Literal["at least", "at most"] | None = None,
    check_owner: bool = True,
) -> None:
    ref: Ref = edits[0].ref
    if all(dig(item, *edit.path) == edit.after for edit in edits):
        builder.draft.relies_on(Guard.of(ref, item, *(() if bound else (edit.path for edit in edits))))
        return
    if check_owner:
        await builder.gitops.check_owner(builder.draft, ref, item)
    write = Write(verb="patch", ref=ref, body=patch_of(edits), bound=bound)
    builder.draft.warnings += (await builder.api.dry_run("PATCH", ref, write.body))[1]
    paths = [*OWNER_MARKS, *(() if bound else (edit.path for edit in edits))]
    builder.draft.add(description, write, Guard.of(ref, item, *paths))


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
