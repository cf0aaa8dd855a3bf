"""Records what a workload's readings show to have changed, and those of our operations that none shows."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from backends.contract import REPLICAS, SUSPENDED, Observation
from bot.config.resolved import Service
from bot.domain.history import Period
from bot.domain.ledger import IMAGE, Write
from bot.releases.ledger.recording import add, author_of, write
from bot.releases.tracking import Compare, Record
from bot.runtime import Runtime
from bot.store import ledger, lookups, overrides
from bot.store.database import Transaction
from bot.store.tables import Operation, Workload

SCALE_SHOWS_WITHIN = timedelta(seconds=30)  # in the watch of its autoscaler


async def note(
    tx: Transaction,
    service: Service,
    before: Record | None,
    record: Record,
    seen: Observation,
    running: Sequence[Operation],
    compare: Compare,
) -> None:
    """`record` is `before`, one observation later."""
    subject, first = service.target, len(before.periods) if before else 1
    reading = partial(write, tx, subject, before.state if before else None, bundle=seen.bundle)
    for left, period in zip(record.periods[first - 1 :], record.periods[first:], strict=False):
        made = _of_template(reading, left, period, compare)
        ours = next((each for each in running if each.id == period.operation), None)
        await add(tx, [made], ours or await _late_author(tx, made))
    if not before:
        return
    if before.replicas != record.replicas and not seen.autoscaler:
        counts = {"before": str(before.replicas), "after": str(record.replicas)}
        scales = (
            each for each in await _awaited(tx, service) if each.plan.replicas in (None, record.replicas)
        )
        ours = await author_of(tx, subject, REPLICAS, scales)
        await add(tx, [reading(kind="replicas", tool=seen.scale_tool, **counts)], ours)
    if seen.schedule and before.watch.suspended not in (None, record.watch.suspended):
        after = "suspended" if record.watch.suspended else "resumed"
        made = reading(kind="schedule", tool=seen.scale_tool, after=after)
        await add(tx, [made], await author_of(tx, subject, SUSPENDED, await _awaited(tx, service)))
    if len(record.periods) == first and before.watch.rollout != record.watch.rollout:
        ours = next((each for each in running if each.plan.prepared.verify == "rollout"), None)
        again = ours and any(each.kind == "restart" for each in await ledger.by(tx, [ours.id]))
        made = reading(kind="restart", tool=seen.live.version.tool)
        await add(tx, [made], None if again else ours)


async def note_unseen(tx: Transaction, operation: Operation, state: str | None, *, went_live: bool) -> None:
    """Record an operation whose change no reading has shown, such as a run or the eviction of one pod."""
    plan, prepared = operation.plan, operation.plan.prepared
    kind = plan.traits.noted_as
    if not (kind or went_live) or await _is_recorded(tx, operation):
        return
    what: dict[str, object] = {
        "kind": "other",
        "after": f"{plan.title}, {prepared.before} → {prepared.after}",
    }
    if kind == "restart":
        one = operation.call.arguments.get("instance")
        what = {"kind": kind, "after": f"{prepared.before} restarted" if one else ""}
    elif kind:
        undo = operation.progress.receipts[-1] if kind == "silence" and not plan.traits.goes_back else None
        lasts = operation.call.arguments.get("duration_seconds") if undo else None
        until = tx.now + timedelta(seconds=lasts) if lasts else None
        what = {"kind": kind, "after": prepared.after, "undo": undo, "until": until}
    elif plan.traits.is_scale:
        counts = {"before": prepared.before, "after": prepared.after, "undo": prepared.undo}
        what = {"kind": "replicas", "autoscaled": True, **counts}
    await add(tx, [write(tx, operation, state, at=operation.started_at or tx.now, **what)], operation)


async def note_autoscaler(
    runtime: Runtime, service: Service, seen: Observation, moved_at: datetime | None
) -> None:
    """Its range counts only as a watch gives it, since a direct reading of it may come from a cache.

    A scale moves it once, so one that had started when it last moved, at `moved_at`, explains nothing more.
    """
    key, autoscaler = (service.name, service.environment), seen.autoscaler
    async with runtime.store.write() as tx:
        if not (row := await tx.get(Workload, key)) or (before := row.autoscaler) == autoscaler:
            return
        row.autoscaler = autoscaler
        await overrides.check_soon(tx, service.target)
        ours = any(
            each.plan.traits.is_scale and tx.now - (each.started_at or tx.now) < SCALE_SHOWS_WITHIN
            for each in (await lookups.latest(tx, *key))[:2]
            if not each.ended_at or tx.now - each.ended_at < timedelta(seconds=1)
            if not (moved_at and each.started_at and each.started_at < moved_at)
        )
        if before and autoscaler and not ours:
            ranges = {"before": before, "after": autoscaler, "autoscaled": True}
            by = {"tool": seen.autoscaler_tool, "bundle": seen.bundle}
            await add(tx, [write(tx, service.target, row.state, kind="replicas", **ranges, **by)], None)


def _of_template(reading: Callable[..., Write], left: Period, period: Period, compare: Compare) -> Write:
    differences, version = compare(left.version, period.version), period.version
    if period.kind == "edit":  # its image can differ only in spelling, as when it loses its pin
        differences = tuple(each for each in differences if each.address != IMAGE)
    common = {"at": period.began, "tool": version.tool, "differences": differences, "left": left.key}
    if period.kind == "edit" and differences and all(each.is_stamp for each in differences):
        return reading(kind="restart", **common)
    return reading(
        kind="edit" if period.kind == "edit" else "image", revert=period.revert,
        before=left.version.revision, after=version.revision, **common,
    )  # fmt: skip


async def _late_author(tx: Transaction, made: Write) -> Operation | None:
    """A commit can reach the cluster after its operation has ended as unverified."""
    fields = {each for each in made.addresses if each.kind != "stamp"}
    late = [
        each
        for each in await lookups.awaited(tx, {(made.service, made.environment)})
        if each.ended_at and (version := each.plan.prepared.version) and version.revision == made.after
        if made.kind == "image" or fields <= set(each.plan.addresses)
    ]
    return await author_of(tx, made, made.addresses[0], late) if fields else None


async def _awaited(tx: Transaction, service: Service) -> list[Operation]:
    return await lookups.awaited(tx, {(service.name, service.environment)})


async def _is_recorded(tx: Transaction, operation: Operation) -> bool:
    """Another operation of its card may have made the write that the two had in common."""
    own = set(operation.plan.addresses)
    return any(
        each.operation == operation.id or (each.change_set == operation.card and own & set(each.addresses))
        for each in await ledger.of(tx, operation.service, operation.environment, 20)
    )
