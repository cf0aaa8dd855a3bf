"""App Home: what waits for me, what is running, locks, and unhealthy services."""

from contextlib import suppress

from bot.actions.status import overview, row
from bot.cards import batches, previews
from bot.chat import listings
from bot.chat.turn import Turn
from bot.domain.replies import Part, Refusal, Reply, bold, code, heading, joined, line, note, text, when
from bot.operations import approvals
from bot.operations.batch_decisions import BatchDecisions
from bot.operations.lifecycle import approvers, batch_approvers
from bot.operations.members import moved_by
from bot.operations.policy import Policy
from bot.operations.reads import Reads
from bot.operations.restrictions import lock_text
from bot.runtime import Runtime
from bot.store import lookups, outbox
from bot.store.tables import Batch, Lock, Operation

MOST_CARDS = 4
MOST_ROWS = 10


def publish(turn: Turn, reply: Reply) -> None:
    turn.effects.append(lambda tx: outbox.publish_home(tx, turn.user, reply))


async def show(runtime: Runtime, reads: Reads, turn: Turn) -> None:
    operations = await listings.open_operations(runtime, turn)
    async with runtime.store.read(long=True) as tx:
        locks = [lock for lock in await tx.all(Lock, order="until") if lock.until > tx.now]
    mine = [part for each in operations if (part := await _for_approval(runtime, turn, each))]
    going = [await listings.operation_line(runtime, each) for each in operations if each.state != "previewed"]
    going += await listings.put_back_lines(runtime, turn)
    unwell = [
        each
        for each in overview(await reads.summaries(turn.actor)).services
        if each.state not in ("healthy", "scheduled", "stopping", "stopped")
    ]
    locked = [lock_text(lock) for lock in await listings.visible(runtime, turn, locks)]

    parts = [
        *([p for card in mine[:MOST_CARDS] for p in card] or [note("Nothing.")]),
    ]
    parts += _more(len(mine) - MOST_CARDS, "pending")
    parts += [
        heading("Running and scheduled"),
        *(going[:MOST_ROWS] or [note("Nothing.")]),
        *_more(len(going) - MOST_ROWS, "pending"),
    ]
    parts += [heading("Locks"), line(joined(locked[:MOST_ROWS])) if locked else note("None.")]
    parts += [note(f"And {len(locked) - MOST_ROWS} more.")] if len(locked) > MOST_ROWS else []
    parts += [
        heading("Unhealthy services"),
        line(joined(map(row, unwell[:MOST_ROWS]))) if unwell else note("None."),
    ]
    parts += [
        *_more(len(unwell) - MOST_ROWS, "status"),
        note("As of ", when(tx.now), ". Open this tab again to refresh it."),
    ]
    publish(turn, Reply(title=text(bold("Waiting for your approval")), parts=tuple(parts)))


async def _for_approval(runtime: Runtime, turn: Turn, operation: Operation) -> list[Part]:
    """The whole card, since what runs must be what was shown."""
    if operation.state != "previewed":
        return []
    with suppress(Refusal):
        if operation.batch:
            return await _batch_for_approval(runtime, turn, operation)
        service = runtime.fleet.service(operation.service, operation.environment)
        moved = moved_by(runtime.fleet, service, operation.plan)
        await approvals.counts_for(Policy(runtime), moved, operation, turn.user)
        async with runtime.store.read(long=True) as tx:
            given = await approvers(tx, operation)
        if turn.user not in given:
            card = previews.card(operation, given, runtime.fleet.rules)
            parts = [
                await listings.operation_line(runtime, operation),
                *(p for p in card.parts if p.kind != "logs"),
            ]
            parts[0] = parts[0].model_copy(update={"buttons": ()})
            decide = tuple(button for button in card.buttons if button.action in ("approve", "deny"))
            return [*parts[:-1], parts[-1].model_copy(update={"buttons": decide})]
    return []


async def _batch_for_approval(runtime: Runtime, turn: Turn, operation: Operation) -> list[Part]:
    """Once, at its first operation."""
    async with runtime.store.read(long=True) as tx:
        batch = await tx.one(Batch, operation.batch)
        if operation.id != batch.plan.waves[0][0]:
            return []
        operations = await lookups.in_batch(tx, batch)
        given = await batch_approvers(tx, operations)
    if turn.user in given or len(await listings.visible(runtime, turn, operations)) < len(operations):
        return []
    await BatchDecisions(runtime, batch, operations).counts_for(turn.user)
    card = batches.card(batch, operations, given, runtime.fleet.rules)
    decide = [button for button in card.buttons if button.action in ("approve", "deny")]
    return [line(card.title), *card.parts, line("Asked by ", batch.requester.shown, ".", buttons=decide)]


def _more(count: int, command: str) -> list[Part]:
    return [note(f"And {count} more. See ", code(command), ".")] if count > 0 else []
