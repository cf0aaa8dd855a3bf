"""Sends the outbox to Slack: each message once, and edits merged into the latest."""

import asyncio
import hashlib
import logging
from contextlib import suppress
from datetime import timedelta

from backends.contract import Json
from bot.domain.people import LookupFailed
from bot.domain.replies import OWN_MESSAGE, Form, Reply, Upload, link, note, say
from bot.runtime import Runtime
from bot.slack import blocks, pictures
from bot.slack.api import NoAnswer, Offline, Rejected, SlackApi, SlackFailure, Throttled, sorted_out
from bot.slack.pacing import Pacing
from bot.slack.rejections import CANNOT_POST, Rejections
from bot.store import outbox, queues
from bot.store.database import StoreError
from bot.store.queues import Claim, LeaseLost
from bot.store.tables import Message
from bot.store.workers import Worker, backoff

log = logging.getLogger(__name__)
TOKEN_TROUBLE = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive")
GONE = ("message_not_found", "cant_update_message", "edit_window_closed", "is_inactive", "missing_scope")
# Only these mean that the same message may be taken in a simpler form.
BAD_BLOCKS = (
    *("invalid_blocks", "invalid_blocks_format", "block_mismatch", "msg_blocks_too_long", "msg_too_long"),
    *("invalid_attachments", "too_many_attachments", "attachment_payload_limit_exceeded", "no_text"),
)
UNKNOWN_CODE_TRIES = 8
DOWN_AFTER = 4  # calls in a row with no answer
WITHHELD = note(
    "Logs are withheld, because people outside the organisation may be able to read this channel."
)

Sent = tuple[str, str | None, int]  # the channel's id, the message's `ts`, and the revision that Slack shows


class _NotYet(Exception):
    """The message that this one depends on has not been posted."""


class Delivery:
    def __init__(self, runtime: Runtime, api: SlackApi) -> None:
        self._runtime, self._api, self._client = runtime, api, api.client
        self._pacing = Pacing(runtime.store.wakeups[Message].set)
        self._rejections = Rejections(runtime, api)
        self._unanswered, self._probing = 0, asyncio.Lock()
        self.worker = Worker(runtime.store, Message, self._deliver, at_once=8, held=self._pacing.held)

    async def flush(self, patience: float) -> None:
        """Wait for the outbox to empty. What is left is sent by the next process."""
        store = self._runtime.store

        async def emptied() -> None:
            with suppress(StoreError):
                while True:
                    async with store.read() as tx:
                        if not await queues.depth(tx, Message):
                            return
                    await asyncio.sleep(0.05)

        _, waiting = await asyncio.wait([asyncio.create_task(emptied())], timeout=patience)
        await store.interrupts.stop(waiting)

    async def _deliver(self, claim: Claim[Message]) -> None:
        message, unsure = claim.row, claim.taken_over or claim.row.failures > 0
        self._pacing.begin(message)
        sent = None
        try:
            await self._wait_out_outage(claim)
            if sent := await self._try(claim, unsure=unsure):
                self._pacing.end(message)  # first, so that the same write can claim the channel's next
                await self._note_sent(claim, *sent)
        except (LeaseLost, StoreError):
            await self._repair(claim)
            raise
        finally:
            if not sent:
                self._pacing.end(message)
                self.worker.wake()

    async def _wait_out_outage(self, claim: Claim[Message]) -> None:
        """Each post tried during an outage would have to be looked for afterwards, at 50 a minute."""
        while self._unanswered >= DOWN_AFTER:
            claim.touch()
            async with self._probing:
                try:
                    if self._unanswered >= DOWN_AFTER:
                        await sorted_out(self._client.auth_test())
                except (Offline, NoAnswer):
                    await asyncio.sleep(1)
                    continue
                except SlackFailure:
                    pass
                self._unanswered = 0

    async def _repair(self, claim: Claim[Message]) -> None:
        # A replica that was frozen inside a transaction finds its connection closed, hence a second try.
        for _ in range(2):
            with suppress(StoreError):
                async with self._runtime.store.write() as tx:
                    try:
                        await claim.current(tx)
                    except LeaseLost:
                        await outbox.repair(tx, claim.row)
                return

    async def _try(self, claim: Claim[Message], *, unsure: bool) -> Sent | None:
        message = claim.row
        try:
            if message.channel == outbox.NOWHERE:
                raise Rejected("the config names no channel for it")
            sent = await self._send(message, unsure=unsure)
        except _NotYet:
            await self._later(claim, timedelta(seconds=0.5), unsure=unsure)
        except Throttled as error:
            self._pacing.throttled(message, error.seconds)
            await self._later(claim, timedelta(seconds=error.seconds), unsure=unsure)
        except (SlackFailure, LookupFailed) as error:
            self._unanswered = self._unanswered + 1 if isinstance(error, Offline | NoAnswer) else 0
            if _is_final(error, message):
                await self._rejections.give_up(claim, str(error))
                return None
            log.warning("Will send a message again: %s", error)
            wait = timedelta(seconds=2) if isinstance(error, Offline) else backoff(min(message.failures, 4))
            await self._later(claim, wait, unsure=unsure or not isinstance(error, Offline))
        else:
            self._unanswered = 0
            return sent
        return None

    async def _note_sent(self, claim: Claim[Message], channel: str, ts: str | None, revision: int) -> None:
        claim.row.revision = revision
        emptied = {"body": ""} if claim.row.kind == "upload" else {}
        async with self._runtime.store.write() as tx:
            if _to_a_person(claim.row.channel) and ts and (claim.taken_over or claim.row.failures):
                # Without `im:write`, only this answer has told us which DM to search for an earlier copy.
                await outbox.repair(tx, claim.row)
            await claim.finish(
                tx, unless_changed="revision", channel=channel, ts=ts, failures=0, error=None, **emptied
            )

    async def _later(self, claim: Claim[Message], wait: timedelta, *, unsure: bool) -> None:
        async with self._runtime.store.write() as tx:
            row = await claim.current(tx)
            row.failures += unsure  # any failure makes the next try look for the post first
            queues.release(tx, row, tx.now + wait)

    async def _send(self, message: Message, *, unsure: bool) -> Sent:
        channel, ts = message.channel, None
        if message.kind == "form":
            view = blocks.modal(Form.model_validate_json(message.body))
            try:
                await sorted_out(self._client.views_open(trigger_id=message.trigger or "", view=view))
            except Rejected as error:
                if not (unsure and str(error) == "exchanged_trigger_id"):  # else the last try opened it
                    raise
        elif message.kind == "copies":
            await self._delete_copies(message.body)
        elif message.kind == "home":
            view = blocks.home(Reply.model_validate_json(message.body))
            await sorted_out(self._client.views_publish(user_id=channel, view=view))
        else:
            channel, thread = await self._destination(message)
            if _to_a_person(channel) and (unsure or message.kind == "upload"):
                channel = await self._dm_with(channel)
            if message.kind == "private":
                await self._whisper(message, channel, thread)
            elif message.kind == "upload":
                await self._upload(Upload.model_validate_json(message.body), channel, thread)
            elif unsure and not message.ts and (found := await self._find(message, channel, thread)):
                return channel, found[0], 1
            else:
                channel, ts = await self._post(message, channel, thread)
        return channel, ts, message.revision

    async def _destination(self, message: Message, *, even_if_posted: bool = False) -> tuple[str, str | None]:
        if message.thread and ":" in message.thread and (even_if_posted or not message.ts):
            async with self._runtime.store.read() as tx:
                parent = await tx.first(Message, key=message.thread)
            if parent and parent.ts:
                return parent.channel, parent.ts
            if parent and parent.due_at:
                raise _NotYet
            return await self._runtime.directory.channel_id(message.channel), None
        return await self._runtime.directory.channel_id(message.channel), message.thread

    async def _dm_with(self, user: str) -> str:
        """Only posting takes a user's id for a channel. Gives that id back if Slack will not name the DM."""
        try:
            return str((await sorted_out(self._client.conversations_open(users=user)))["channel"]["id"])
        except Rejected:
            return user

    async def _post(self, message: Message, channel: str, thread: str | None) -> tuple[str, str]:
        async def send(content: Json) -> tuple[str, str]:
            if message.ts:
                await sorted_out(self._client.chat_update(channel=channel, ts=message.ts, **content))
                return channel, message.ts
            label = {"event_type": "handrail_message", "event_payload": {"key": _label(message)}}
            posted = await sorted_out(
                self._client.chat_postMessage(
                    channel=channel,
                    thread_ts=thread,
                    metadata=label,
                    unfurl_links=False,
                    unfurl_media=False,
                    **content,
                )
            )
            return posted.get("channel") or channel, posted["ts"]

        reply = await self._linked(await self._fit_for(message, channel))
        try:
            return await send(blocks.message(reply))
        except Rejected as error:
            if str(error) not in BAD_BLOCKS:
                raise
            rejection = error
        # Better plain text than a lost verdict, or a decided card that keeps its buttons.
        log.error("Slack rejected the blocks of %s: %s", message.key, rejection)
        for content in blocks.simpler(reply):
            try:
                posted = await send(content)
            except Rejected as error:
                if str(error) not in BAD_BLOCKS:
                    raise
            else:
                await self._rejections.note_plain(message, str(rejection))
                return posted
        raise rejection

    async def _linked(self, reply: Reply) -> Reply:
        """With the address of each of our own messages that its title links to."""
        spans = list(reply.title)
        for number, span in enumerate(spans):
            if span.url and span.url.startswith(OWN_MESSAGE):
                async with self._runtime.store.read() as tx:
                    target = await tx.first(Message, key=span.url.removeprefix(OWN_MESSAGE))
                if target and target.ts:
                    spans[number] = link(
                        span.text, self._runtime.directory.link(target.channel, target.ts, None)
                    )
                elif target and target.due_at:
                    raise _NotYet
                else:
                    return say(
                        "I could not post the card where approvers can see it, so nothing was done. "
                        "Ask in a channel that I am in."
                    )
        return reply.model_copy(update={"title": tuple(spans)})

    async def _fit_for(self, message: Message, channel: str) -> Reply:
        reply = Reply.model_validate_json(message.body)
        if message.logs_allowed or all(part.kind != "logs" for part in reply.parts):
            return reply
        with suppress(LookupFailed):
            if not await self._runtime.directory.is_shared(channel):
                return reply
        return reply.model_copy(
            update={"parts": tuple(WITHHELD if p.kind == "logs" else p for p in reply.parts)}
        )

    async def _delete_copies(self, key: str) -> None:
        async with self._runtime.store.read() as tx:
            kept = await tx.first(Message, key=key)
        if kept and not kept.ts and kept.due_at:
            raise _NotYet
        if kept and kept.ts:
            channel, thread = await self._destination(kept, even_if_posted=True)
            for ts in await self._find(kept, channel, thread):
                if ts != kept.ts:
                    await sorted_out(self._client.chat_delete(channel=channel, ts=ts))

    async def _find(self, message: Message, channel: str, thread: str | None) -> list[str]:
        """Posts have no idempotency key, so after an unclear failure we look for ours by its label."""
        if _to_a_person(channel):
            return []
        query: Json = {"channel": channel, "include_all_metadata": True, "limit": 200}
        query["oldest"] = f"{message.created_at.timestamp() - 60:.6f}"
        found: list[str] = []
        while True:
            try:
                listing = (
                    self._client.conversations_replies(ts=thread, **query)
                    if thread
                    else self._client.conversations_history(**query)
                )
                page = await sorted_out(listing)
            except Rejected as error:
                if str(error) in TOKEN_TROUBLE:
                    raise
                return found  # no way to know, and twice is better than never
            for each in page.get("messages") or []:
                if (each.get("metadata") or {}).get("event_payload", {}).get("key") == _label(message):
                    found.append(each["ts"])
            if not (cursor := (page.get("response_metadata") or {}).get("next_cursor")):
                return found
            query["cursor"] = cursor

    async def _whisper(self, message: Message, channel: str, thread: str | None) -> None:
        content = blocks.message(Reply.model_validate_json(message.body))
        try:
            await sorted_out(
                self._client.chat_postEphemeral(
                    channel=channel, user=message.user or "", thread_ts=thread, **content
                )
            )
        except Rejected:
            if not message.response_url:
                raise
            await self._api.respond(message.response_url, content)

    async def _upload(self, file: Upload, channel: str, thread: str | None) -> None:
        content = (
            await asyncio.to_thread(pictures.draw, file.chart, file.title)
            if file.chart
            else file.content.encode()
        )
        described: Json = {"alt_txt": file.title} if file.chart else {}
        await sorted_out(
            self._client.files_upload_v2(
                channel=channel,
                thread_ts=thread,
                filename=file.name,
                title=file.title[:200],
                content=content,
                **described,
            )
        )


def _is_final(error: SlackFailure | LookupFailed, message: Message) -> bool:
    if isinstance(error, LookupFailed):
        return not error.temporary
    if not isinstance(error, Rejected) or str(error) in TOKEN_TROUBLE:
        return False
    # Slack adds codes without notice, so a post that gets one which we do not know is tried a few more times.
    known = str(error).startswith((*CANNOT_POST, *GONE, *BAD_BLOCKS))
    return known or message.kind != "post" or message.failures + 1 >= UNKNOWN_CODE_TRIES


def _to_a_person(channel: str) -> bool:
    return channel.startswith(("U", "W"))


def _label(message: Message) -> str:
    return hashlib.sha256(f"{message.key}/{message.created_at.isoformat()}".encode()).hexdigest()[:20]
