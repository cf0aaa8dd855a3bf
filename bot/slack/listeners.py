"""The Bolt app. Listeners only store and ack; workers do the rest."""

import asyncio
import logging
import os
import re
import secrets
from collections import deque
from collections.abc import Coroutine

from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_bolt.error import BoltUnhandledRequestError
from slack_bolt.response import BoltResponse

from backends.contract import Json
from bot.domain.requests import Incoming
from bot.language import may_be_for_a_card
from bot.slack import incoming
from bot.slack.api import Rejected, SlackApi, SlackFailure, Throttled, sorted_out
from bot.slack.directory import SlackDirectory
from bot.store import threads
from bot.store.database import Store, StoreError
from bot.store.inbox import Inbox

log = logging.getLogger(__name__)
ANY = re.compile(".*")
PATIENCE = 1.5  # seconds; the rest of Slack's three are for the network and for a busy machine
MOST_APOLOGIES = 5  # A response URL takes no more.
DATABASE_DOWN = (
    "My database is not answering, so I could not take that and nothing was changed. Try again in a minute."
)
DATABASE_SLOW = (
    "My database is slow to answer, so I may not have taken that. If I don't reply in a minute, try again."
)


def build_app(api: SlackApi, listeners: "Listeners", signing_secret: str | None) -> AsyncApp:
    async def authorize() -> AuthorizeResult:
        us = await api.identity()
        return AuthorizeResult(
            enterprise_id=us.enterprise,
            team_id=us.team,
            bot_user_id=us.user,
            bot_id=us.bot,
            bot_token=api.client.token,
        )

    os.environ.pop("SLACK_CLIENT_ID", None)  # it would switch Bolt to OAuth mode
    app = AsyncApp(
        client=api.client,
        authorize=authorize,
        # Bolt would accept requests signed with an empty secret.
        signing_secret=signing_secret or secrets.token_hex(),
        # Otherwise Bolt acks an event before the listener has stored it.
        process_before_response=True,
        raise_error_for_unhandled_request=True,
        logger=logging.getLogger("slack_bolt"),
    )
    app.event("app_mention")(listeners.message)
    app.event("message")(listeners.message)
    app.event("app_home_opened")(listeners.home)
    app.command(ANY)(listeners.command)
    app.action(ANY)(listeners.click)
    app.view("form")(listeners.form)
    app.message_shortcut("add_to_timeline")(listeners.shortcut)
    app.error(_on_error)
    return app


async def _on_error(error: Exception) -> BoltResponse:
    if isinstance(error, BoltUnhandledRequestError):  # unacked, it would be resent
        return BoltResponse(status=200)
    log.error("A listener failed", exc_info=error)
    return BoltResponse(status=500)


class Listeners:
    def __init__(self, api: SlackApi, store: Store, directory: SlackDirectory) -> None:
        self._api, self._store, self._directory = api, store, directory
        self._inbox = Inbox(store)
        self._tasks: set[asyncio.Task[None]] = set()  # which may outlast their ack
        self._apologised: deque[str] = deque(maxlen=1000)

    async def close(self) -> None:
        if self._tasks:
            _, stuck = await asyncio.wait(self._tasks, timeout=PATIENCE)
            await self._store.interrupts.stop(stuck)
        await self._inbox.close()

    async def message(self, body: Json, event: Json) -> None:
        if "is_ext_shared_channel" in body and event.get("channel"):
            self._directory.hear(event["channel"], shared=bool(body["is_ext_shared_channel"]))
        request = incoming.from_event(event, await self._api.identity(), self._store.redact)
        if request:
            # A mention arrives as two events, and so does each edit of it.
            await self._keep("/".join(filter(None, (request.channel, request.ts, request.edit))), request)

    async def home(self, body: Json, event: Json) -> None:
        if event.get("tab") == "home":
            await self._keep(body["event_id"], Incoming(kind="home", user=event["user"]))

    async def command(self, ack: AsyncAck, command: Json) -> None:
        request = incoming.from_command(command, self._store.redact)
        await self._keep(request.trigger or secrets.token_hex(), request)
        await ack()

    async def click(self, ack: AsyncAck, body: Json) -> None:
        request = incoming.from_click(body, await self._api.identity())
        await self._keep(f"{request.trigger}/{request.user}/{body['actions'][0].get('action_ts')}", request)
        await ack()

    async def shortcut(self, ack: AsyncAck, body: Json) -> None:
        request = incoming.from_shortcut(body, await self._api.identity(), self._store.redact)
        await self._keep(request.trigger or secrets.token_hex(), request)
        await ack()

    async def form(self, ack: AsyncAck, body: Json) -> None:
        request, errors = incoming.from_form(body, await self._api.identity(), self._store.redact)
        # A wrong answer is stored too, so that it is audited.
        await self._keep(f"{body['view']['id']}/{request.trigger or secrets.token_hex()}", request)
        await (ack(response_action="errors", errors=errors) if errors else ack())

    async def _keep(self, key: str, request: Incoming) -> None:
        """Returns in time for the ack, whatever the database does. A slow one may still store it."""
        storing = self._start(self._store_request(key, request))
        await asyncio.wait([storing], timeout=PATIENCE)
        if storing.done():
            storing.result()
        else:
            self._not_stored(key, request, "the database is too slow", DATABASE_SLOW)

    async def _store_request(self, key: str, request: Incoming) -> None:
        try:
            # People's talk among themselves is not even stored.
            if request.addressed or await threads.awaits(
                self._store,
                request.place,
                request.user,
                request.text,
                about_a_card=may_be_for_a_card(request.text),
            ):
                await self._inbox.put(key, request)
        except StoreError as error:
            self._not_stored(key, request, str(error), DATABASE_DOWN)

    def _not_stored(self, key: str, request: Incoming, cause: str, words: str) -> None:
        log.error("Could not store a request: %s", cause)
        if request.addressed and request.kind not in ("post", "home") and key not in self._apologised:
            self._apologised.append(key)
            self._start(self._apologise(request, words))

    def _start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _apologise(self, request: Incoming, words: str) -> None:
        """The one message that cannot go through the outbox. Twice is better than never, so it is resent."""
        for tries in range(MOST_APOLOGIES):
            try:
                return await self._say(request, words)
            except Rejected:
                break
            except SlackFailure as failure:
                await asyncio.sleep(failure.seconds if isinstance(failure, Throttled) else 2**tries)
        return None

    async def _say(self, request: Incoming, words: str) -> None:
        if request.response_url:
            await self._api.respond(request.response_url, {"text": words})
        else:
            channel, thread = request.channel or request.user, request.place.thread
            await sorted_out(self._api.client.chat_postMessage(channel=channel, thread_ts=thread, text=words))
