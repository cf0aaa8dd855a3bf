"""Tells a change's thread when something outside Handrail has undone it after its verdict."""

from backends.contract import Observation
from bot.config.resolved import Service
from bot.domain.calls import call_on
from bot.domain.history import Period, same_build
from bot.domain.people import SYSTEM
from bot.domain.quantities import counted, span
from bot.domain.replies import bold, call_button, code, line, say, text
from bot.releases.tracking import Record
from bot.store import audit, lookups, outbox
from bot.store.database import Transaction
from bot.store.tables import Operation, Override


async def report(
    tx: Transaction, service: Service, before: Record, record: Record, seen: Observation
) -> None:
    """`record` is `before`, one observation later."""
    if len(record.periods) > len(before.periods) >= 2:
        earlier, ours, live = record.periods[-3:]
        if ours.operation and not live.operation and _is_return(earlier, ours, live):
            await _tell(
                tx, await tx.get(Operation, ours.operation), live.version.revision, live.version.tool, seen
            )
    if before.replicas != record.replicas and not seen.autoscaler:
        scales = (
            each
            for each in await lookups.latest(tx, service.name, service.environment)
            if each.plan.traits.verify == "count"
        )
        scale, now = next(scales, None), counted(record.replicas, "replica")
        was = counted(before.replicas, "replica")
        if scale and (scale.plan.prepared.before, scale.plan.prepared.after) == (now, was):
            await _tell(tx, scale, now, seen.scale_tool, seen)


def _is_return(earlier: Period, ours: Period, live: Period) -> bool:
    if earlier.release == ours.release:  # ours was an edit
        return (live.release, live.version.config) == (earlier.release, earlier.version.config)
    return live.release == earlier.release or same_build(earlier.version, live.version)


async def _tell(
    tx: Transaction, operation: Operation | None, now: str, tool: str | None, seen: Observation
) -> None:
    if not operation or not operation.ended_at or operation.state == "superseded":
        return  # its verdict says it
    if not seen.owner and await tx.count(Override, operation=operation.id, lapsed=False):
        return  # the thread is about to be told that its timed change has ended
    detail = {"to": now, "tool": tool}
    noted = await audit.append(
        tx,
        "reverted",
        SYSTEM,
        detail,
        operation=operation.id,
        action=operation.call.action,
        service=operation.service,
        environment=operation.environment,
    )
    subject = f"{operation.plan.traits.noun} of {operation.service} in {operation.environment}"
    by = f" by {tool}" if tool else ""
    advice = f" {seen.owner} applies what is in Git, so put the change there." if seen.owner else ""
    resumed = await _resume_since(tx, operation)
    how = (
        text(" after ", resumed.requester.shown, " resumed the sync")
        if resumed
        else f"{by}, outside Handrail"
    )
    reply = say(
        bold(f"{subject} was reverted"),
        f" {span(tx.now - operation.ended_at)} after its verdict",
        tone="ended" if resumed else "alarm",
    ).plus(
        line(operation.requester.shown, ": it was set back to ", code(now), how, f".{advice}"),
        buttons=[call_button("status", "Status", call_on(operation, "status"))],
    )
    await outbox.post(tx, f"reverted:{noted.key}", operation.thread, reply, outbox.Priority.URGENT)


async def _resume_since(tx: Transaction, change: Operation) -> Operation | None:
    """Our own resuming of a sync that was paused while this change was made."""
    for entry in await audit.latest(tx, 5, since=change.ended_at, event="started", action="resume"):
        if resume := await tx.get(Operation, entry.operation or ""):
            moved = [(each.service, each.environment) for each in resume.plan.members]
            if (change.service, change.environment) in ((resume.service, resume.environment), *moved):
                return resume
    return None
