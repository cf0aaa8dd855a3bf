"""Every change of a batch's state. Its operations keep their own states and audit entries."""

from collections.abc import Mapping, Sequence

from backends.contract import Json
from bot.cards import batches
from bot.domain.plans import EarlyEnd
from bot.domain.replies import Button, Piece, bold, flat, say, text
from bot.operations.audit_channel import publish
from bot.operations.lifecycle import Lifecycle, draw_batch, record, record_shown
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues, threads
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Batch, Operation

UNSTARTED = ("previewed", "approved")


async def preview(
    runtime: Runtime,
    tx: Transaction,
    batch: Batch,
    operations: Sequence[Operation],
    asked: Json,
    response_url: str | None,
) -> None:
    batch.expires_at = min(each.expires_at for each in operations)
    tx.schedule(batch, tx.now + (batch.expires_at - tx.now) / 2)
    for operation in operations:
        operation.expires_at = batch.expires_at
        await record(tx, tx.add(operation), "requested", batch.requester, asked)
    shown = await draw_batch(runtime, tx, batch, response_url=response_url)
    for operation in operations:
        await record_shown(tx, operation, shown)
    catalogue, names = runtime.config.catalogue, batch.call.arguments
    places = {each.environment for each in operations}
    await threads.remember(
        tx,
        batch.thread,
        service=None if batch.call.also else catalogue.service(names.get("service") or ""),
        environment=places.pop() if len(places) == 1 else None,
        previous=batch.call,
        operation=batch.id,
    )


async def approved(runtime: Runtime, tx: Transaction, batch: Batch, operations: Sequence[Operation]) -> None:
    start = max(operations[0].plan.run_at or tx.now, tx.now)
    lasts = min(runtime.fleet.rules(each.service, each.environment).approval_expiry for each in operations)
    batch.state, batch.expires_at = "approved", start + lasts
    for operation in operations:
        operation.state, operation.approved_at = "approved", tx.now
    queues.release(tx, batch, start)
    waited = (tx.now - batch.created_at).total_seconds()
    tx.after_commit.append(lambda: runtime.telemetry.approval_wait.observe(waited))


async def halt(
    runtime: Runtime, tx: Transaction, batch: Batch, state: EarlyEnd, *why: Piece, by: str | None = None
) -> None:
    """No more of it starts. What is running goes on to its verdict, and then the worker ends the batch."""
    if not batch.progress.halted:
        batch.progress = batch.progress.model_copy(update={"halted": text(*why), "asked_at": None})
    operations = await lookups.in_batch(tx, batch)
    writing = {each.id for each in operations if each.state == "started"}
    # One that shares a write which has begun moves with it.
    dropped = [each for each in operations if each.state in UNSTARTED and each.plan.written_by not in writing]
    entries = [await Lifecycle(runtime).drop(tx, each, state, flat(text(*why)), by) for each in dropped]
    if entries:
        words = text(bold(state.capitalize()), f": {batch.plan.title}, {len(dropped)} not started. ", *why)
        await publish(runtime, tx, entries[-1], words)
    queues.release(tx, batch, tx.now)
    await draw_batch(runtime, tx, batch)


async def end_unchanged(
    runtime: Runtime, tx: Transaction, batch: Batch, state: EarlyEnd, *why: Piece, by: str | None = None
) -> None:
    batch.state, batch.ended_at = state, tx.now
    await halt(runtime, tx, batch, state, *why, by=by)
    told = say(bold(f"{batch.plan.title}: {state}."), " ", *why, " Nothing was changed.", tone="ended")
    told = told.plus(batches.receipt(batch))
    await outbox.post(tx, f"{batch.card}:verdict", batch.thread, told, Priority.URGENT)
    queues.release(tx, batch, tx.now if batch.progress.preview_again or batch.call.then else None)


async def end(
    runtime: Runtime, tx: Transaction, batch: Batch, live: Mapping[str, str], offers: Sequence[Button]
) -> None:
    operations = await lookups.in_batch(tx, batch)
    states = {each.state for each in operations}
    whole = "succeeded" if states == {"succeeded"} else "unverified"
    batch.state = (
        whole if states <= {"succeeded", "unverified"} else "failed" if "failed" in states else "stopped"
    )
    batch.ended_at = tx.now
    queues.release(tx, batch, tx.now if batch.call.then else None)
    told = batches.ending(batch, operations, live).plus(buttons=offers)
    await outbox.post(tx, f"{batch.card}:verdict", batch.thread, told, Priority.URGENT)
    await draw_batch(runtime, tx, batch)
