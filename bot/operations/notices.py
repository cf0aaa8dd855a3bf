"""What the audit channel and an incident's channel are told about a card."""

from collections.abc import Sequence

from bot.cards import previews
from bot.domain.place import Place
from bot.domain.replies import Reply, Text, bold, channel, line, listed, member, note, say, text
from bot.operations.audit_channel import publish
from bot.operations.card import approvers
from bot.runtime import Runtime
from bot.store import incidents, outbox
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Card, Operation


async def ended(runtime: Runtime, tx: Transaction, operation: Operation, noted: Entry) -> None:
    given = await approvers(tx, operation)
    approved = text(", approved by ", listed(map(member, given), "and")) if given else ()
    state = bold(operation.state.capitalize())
    words = text(state, ": ", _headline(operation), approved, f". Operation {operation.id}.")
    await publish(runtime, tx, noted, words)


async def dropped(
    runtime: Runtime, tx: Transaction, card: Card, operations: Sequence[Operation], noted: Entry
) -> None:
    """One line for all the operations of a card that will not start."""
    if card.is_single:
        return await ended(runtime, tx, operations[0], noted)
    state, count = bold(operations[-1].state.capitalize()), len(operations)
    words = text(state, f": {card.plan.title}, {count} not started. ", card.progress.halted)
    return await publish(runtime, tx, noted, words)


async def glass_broken(
    runtime: Runtime, tx: Transaction, card: Card, operations: Sequence[Operation], user: str, noted: Entry
) -> None:
    rules = (runtime.fleet.rules(each.service, each.environment) for each in operations)
    told = dict.fromkeys(approver for each in rules for approver in each.approvers)
    what = (
        _headline(operations[0])
        if card.is_single
        else text(f"{card.plan.title}, asked by ", card.requester.shown)
    )
    reason = f". Reason: {operations[0].break_glass}"
    words = text(bold("Break glass:"), " ", member(user), " alone approved ", what, reason)
    loud = Reply(title=words, tone="alarm")
    loud = loud.plus(note("For the attention of ", listed(map(member, told), "and"))) if told else loud
    await outbox.post(tx, f"{card.key}:break-glass", Place(channel=card.place.channel), loud, Priority.URGENT)
    await publish(runtime, tx, noted, words, Priority.URGENT)


async def to_incidents(tx: Transaction, operation: Operation, summary: str = "") -> None:
    state = operation.state
    where = () if operation.place.direct else text(" in ", channel(operation.place.channel))
    tone = previews.TONES.get(state, "ended")
    reply = say(bold(state.capitalize()), ": ", _headline(operation), where, ".", tone=tone)
    await incidents.mirror(
        tx,
        operation.service,
        operation.environment,
        f"{operation.key}:{state}",
        reply.plus(line(summary)) if summary else reply,
        said_in=operation.place.channel,
    )


def _headline(operation: Operation) -> Text:
    return text(
        f"{previews.subject(operation)}, ",
        previews.movement(operation.plan),
        ", asked by ",
        operation.requester.shown,
    )
