"""What is done about a message that Slack will not take."""

import logging
from contextlib import suppress

from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.replies import OWN_MESSAGE, Reply, code, line, say, text
from bot.operations import rerouting
from bot.operations.lifecycle import Lifecycle
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.slack import blocks
from bot.slack.api import SlackApi, SlackFailure
from bot.store import lookups, outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import Card, Message

log = logging.getLogger(__name__)
# Starts of error codes. The last has a whole family, such as `restricted_action_read_only_channel`.
CANNOT_POST = ("not_in_channel", "channel_not_found", "is_archived", "no_permission", "restricted_action")


class Rejections:
    def __init__(self, runtime: Runtime, api: SlackApi) -> None:
        self._runtime, self._api = runtime, api

    async def note_plain(self, message: Message, cause: str) -> None:
        if message.key.endswith(":verdict") and not message.ts:
            async with self._runtime.store.write() as tx:
                if operation := await rerouting.operation_of(tx, message):
                    summary = f"Slack rejected its verdict ({cause}), so that went out as plain text."
                    await record(tx, operation, "undelivered", SYSTEM, {"summary": summary})

    async def give_up(self, claim: Claim[Message], cause: str) -> None:
        message = claim.row
        log.error("Cannot send a %s to %s: %s", message.kind, message.channel, cause)
        unposted = message.kind == "post" and not message.ts
        # A slash command works in a DM of two people, which a bot can neither join nor post in.
        move = (
            unposted
            and message.channel.startswith("D")
            and cause.startswith(CANNOT_POST)
            and _is_card(message)
        )
        if unposted and message.response_url and cause.startswith(CANNOT_POST):
            answer = (
                say("I cannot post here, so the preview is in my DM with you.")
                if move
                else _instead(message, cause)
            )
            with suppress(SlackFailure):
                await self._api.respond(message.response_url, blocks.message(answer))
        is_news = rerouting.is_news(message)
        otherwise = await rerouting.last_resort(self._runtime, message) if is_news else []
        async with self._runtime.store.write() as tx:
            row = await claim.current(tx)
            card = await tx.get(Card, row.key.removeprefix("op:")) if unposted and _is_card(row) else None
            if card and move and (user := card.requester.user):
                card.place, row.channel, row.lane = Place(channel=user), user, f"{user}/{row.key}"
                for each in await lookups.on_card(tx, card):
                    each.place = card.place
                return queues.release(tx, row, tx.now)
            row.error = cause
            queues.release(tx, row)
            if card and card.state == "previewed":  # nobody can see it
                why = f"Its card could not be posted ({cause})."
                await Lifecycle(self._runtime).halt(tx, card, "cancelled", why)
            elif is_news:
                await rerouting.reroute(self._runtime, tx, row, cause, otherwise)
            elif row.kind in ("form", "upload"):
                await _say_it_failed(tx, row, cause)
        return None


def _is_card(message: Message) -> bool:
    return message.key.startswith("op:") and message.key.count(":") == 1


async def _say_it_failed(tx: Transaction, row: Message, cause: str) -> None:
    place = Place(channel=row.channel, thread=row.thread)
    if row.user:
        told = say(f"The form did not open ({cause}). Try again.")
        await outbox.whisper(tx, f"{row.key}:failed", place, row.user, told)
    elif not cause.startswith(CANNOT_POST):
        told = say(
            f"I could not upload a file ({cause}). ", code("handrail doctor"), " shows how to fix that."
        )
        await outbox.post(tx, f"{row.key}:failed", place, told)


def _instead(message: Message, cause: str) -> Reply:
    """For the asker alone, by `response_url`."""
    invitable = cause in ("not_in_channel", "channel_not_found") and not message.channel.startswith("D")
    invite = code("/invite @Handrail")
    if _is_card(message):
        way = (
            text("Type ", invite, " and ask again, or ask")
            if invitable
            else text("Ask in another channel, or")
        )
        return say("I cannot post in this channel, so nothing was done. ", way, " in a DM.")
    way = text("in this channel. To change that, type ", invite, ".") if invitable else text("here.")
    reply = Reply.model_validate_json(message.body)
    title = text(*(span.text if (span.url or "").startswith(OWN_MESSAGE) else span for span in reply.title))
    reply = reply.model_copy(update={"title": title, "buttons": ()})
    return reply.plus(line("Only you can see this, because I cannot post ", way))
