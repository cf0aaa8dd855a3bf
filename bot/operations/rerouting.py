"""Finds another way to people for bad news that its own channel will not take."""

from collections.abc import Iterable
from contextlib import suppress

from bot.config.resolved import Service
from bot.domain.people import SYSTEM, LookupFailed
from bot.domain.place import Place
from bot.domain.replies import Reply, channel, note, say, text
from bot.operations.audit_channel import publish
from bot.operations.card import approvers
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import audit, lookups, outbox
from bot.store.database import Transaction
from bot.store.tables import Message, Operation

MOST_PEOPLE = 10
_DIRECT = ":direct:"
_BAD_TONES = ("bad", "alarm", "unsure", "waiting")


def is_news(message: Message) -> bool:
    """A post that people must get: all that is urgent or bad, and that has not been rerouted already."""
    if message.kind != "post" or message.ts or _DIRECT in message.key:
        return False
    if message.key.startswith("op:") and message.key.count(":") == 1:
        return False  # a copy of a card would never be edited, and its verdict follows
    urgent = message.priority <= outbox.Priority.URGENT
    return urgent or Reply.model_validate_json(message.body).tone in _BAD_TONES


async def last_resort(runtime: Runtime, message: Message) -> list[str]:
    """The approvers of the services whose news goes to that channel. Slack is asked, so call it first."""
    everything = runtime.config.services.values()
    own = [
        each for each in everything if (runtime.fleet.news_channel(each) or outbox.NOWHERE) == message.channel
    ]
    return await _approvers_of(runtime, own or everything)


async def reroute(
    runtime: Runtime, tx: Transaction, message: Message, cause: str, otherwise: list[str]
) -> None:
    """To the audit channel and to whoever asked. If there is neither, to the people in `otherwise`."""
    news, operation = Reply.model_validate_json(message.body), await operation_of(tx, message)
    if operation and operation.state == "cancelled" and not operation.approved_at:
        return  # a preview that was withdrawn, or that its requester was told could not be posted
    shown = [part for part in news.parts if part.kind != "logs"][:1]
    where = text(" in ", channel(message.channel)) if message.channel[:1] in ("C", "G", "#") else ()
    why = text("I could not post this", where, f" ({cause}).")
    people, in_audit_channel = list[str](), False
    if not message.key.startswith(outbox.AUDIT):
        detail = {"summary": f"Slack would not take this ({cause}): {say(news.title)}"}
        noted = await (
            record(tx, operation, "undelivered", SYSTEM, detail)
            if operation
            else audit.append(tx, "undelivered", SYSTEM, detail)
        )
        words = text(news.title, *(text("\n", part.text) for part in shown), "\n", why)
        await publish(runtime, tx, noted, words, outbox.Priority.URGENT)
        in_audit_channel = runtime.config.file.slack.audit_channel is not None
    if operation:
        asker = (await tx.get(Operation, operation.parent) if operation.parent else None) or operation
        people = [asker.requester.user] if asker.requester.user else await approvers(tx, operation)
    copy = news.model_copy(update={"parts": (*shown, note(why))})
    for user in people or ([] if in_audit_channel else otherwise):
        await outbox.post(
            tx, f"{message.key}{_DIRECT}{user}", Place(channel=user), copy, outbox.Priority.URGENT
        )


async def operation_of(tx: Transaction, message: Message) -> Operation | None:
    """The one that its key names, or the first on the card whose thread it is in."""
    for key in (message.key, message.thread or ""):
        kind, _, rest = key.partition(":")
        if kind in ("op", "errand") and (card := await lookups.card_of(tx, name := rest.partition(":")[0])):
            return await tx.get(Operation, name) or (await lookups.on_card(tx, card))[0]
    return None


async def _approvers_of(runtime: Runtime, services: Iterable[Service]) -> list[str]:
    people: dict[str, None] = {}
    for name in dict.fromkeys(who for each in services for who in each.rules.approvers):
        with suppress(LookupFailed):
            people |= dict.fromkeys(
                sorted(await runtime.directory.members(name)) if name[0] == "S" else [name]
            )
    return list(people)[:MOST_PEOPLE]
