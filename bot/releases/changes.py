"""Writes and reads the record of what happened to each service."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from backends.contract import Json, Observation
from bot.config.resolved import Service
from bot.domain.changes import Noted
from bot.releases.tracking import Compare, Record
from bot.store import lookups
from bot.store.database import Transaction
from bot.store.tables import ChangeRow, Operation

KEPT_IN_MIND = 100  # of one service
_NAMES_IN_A_QUERY = 200


def add(
    tx: Transaction, service: Service, operation: Operation | None, state: str | None, **what: object
) -> Noted:
    names: Json = {"service": service.name, "environment": service.environment}
    ours = operation and {"operation": operation.id, "user": operation.requester.user, "tool": "Handrail"}
    change = Noted.model_validate(
        names | {"at": tx.now, "state_before": state or "unknown"} | what | (ours or {})
    )
    tx.add(ChangeRow(**names, at=change.at, operation=change.operation, change=change))
    return change


def add_between(
    tx: Transaction,
    service: Service,
    before: Record | None,
    record: Record,
    seen: Observation,
    running: Sequence[Operation],
    compare: Compare,
) -> None:
    """`record` is `before`, one observation later."""
    state, first = before.state if before else None, len(before.periods) if before else 1
    for left, period in zip(record.periods[first - 1 :], record.periods[first:], strict=False):
        differences = compare(left.version, period.version)
        if period.kind == "edit" and differences and all(each.is_stamp for each in differences):
            add(tx, service, None, state, kind="restart", tool=period.version.tool)
            continue
        add(
            tx, service, next((each for each in running if each.id == period.operation), None), state,
            at=period.began, kind="edit" if period.kind == "edit" else "image", revert=period.revert,
            before=left.version.revision, after=period.version.revision, tool=period.version.tool,
            differences=differences, left=left, entered=period.version,
        )  # fmt: skip
    if not before:
        return
    scale = next((each for each in running if each.plan.traits.verify == "count"), None)
    if before.replicas != record.replicas and (scale or not seen.autoscaler):
        counts = {"before": str(before.replicas), "after": str(record.replicas)}
        undo = scale.plan.prepared.undo if scale and seen.autoscaler else None
        add(tx, service, scale, state, kind="replicas", undo=undo, **counts)
    if seen.schedule and before.watch.suspended not in (None, record.watch.suspended):
        ours = next((each for each in running if not each.plan.traits.noted_as), None)
        add(
            tx,
            service,
            ours,
            state,
            kind="schedule",
            after="suspended" if record.watch.suspended else "resumed",
        )
    if len(record.periods) == first and before.watch.rollout != record.watch.rollout:
        ours = next((each for each in running if each.plan.traits.verify == "rollout"), None)
        add(tx, service, ours, state, kind="restart", tool=seen.live.version.tool)


def add_unseen(tx: Transaction, service: Service, operation: Operation, state: str | None) -> None:
    """Of ours that leaves the workload as it was."""
    prepared, receipt = operation.plan.prepared, operation.progress.receipts[-1]
    kind, lifted = operation.plan.traits.noted_as, operation.plan.traits.goes_back
    undo = receipt if kind == "silence" and not lifted else None
    lasts = operation.call.arguments.get("duration_seconds") if undo else None
    until = tx.now + timedelta(seconds=lasts) if lasts else None
    add(tx, service, operation, state, kind=kind, after=prepared.after, revert=lifted, undo=undo, until=until)


async def of(tx: Transaction, service: Service) -> list[Noted]:
    """Newest first."""
    rows = await tx.all(
        ChangeRow, order="-id", limit=KEPT_IN_MIND, service=service.name, environment=service.environment
    )
    return [row.noted for row in rows]


async def since(tx: Transaction, services: Collection[Service], moment: datetime, most: int) -> list[Noted]:
    """Newest first."""
    keys, found = {(each.name, each.environment) for each in services}, list[Noted]()
    names = {name for name, _ in keys}
    few = names if len(names) <= _NAMES_IN_A_QUERY else None
    rows: Sequence[ChangeRow] = ()
    while len(found) < most:
        if not (rows := await lookups.changes(tx, moment, few, rows[-1].id if rows else None, most)):
            break
        found += [row.noted for row in rows if (row.service, row.environment) in keys]
    return sorted(found[:most], key=lambda each: (each.at, each.id), reverse=True)


def with_outcomes(changes: Sequence[Noted], states: dict[tuple[str, str], str]) -> list[Noted]:
    """Of changes newest first, and each service's state now. A restart only brings out what came before."""
    states, found = dict(states), {}
    for change in sorted(changes, key=lambda each: -each.id):
        key = change.service, change.environment
        found[change.id] = change.model_copy(update={"state_after": states.get(key, "unknown")})
        if change.kind != "restart":
            states[key] = change.state_before
    return [found[change.id] for change in changes]
