"""How Slack reaches the app: over Socket Mode, or by signed HTTP."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.adapter.starlette.async_handler import AsyncSlackRequestHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from starlette.requests import Request
from starlette.responses import Response

from bot.slack.api import Rejected, SlackApi, SlackFailure, sorted_out

log = logging.getLogger(__name__)
CHECK_EVERY = 1.0
CONNECT_PATIENCE = 10.0
LONGEST_PAUSE = 10.0
ACK_WITHIN = 3.0
PING_EVERY = 3.0  # seconds; the SDK gives a socket up once four have gone unanswered


class BadToken(Exception):
    pass


async def check_tokens(api: SlackApi, app_token: str | None) -> None:
    """A token that Slack rejects stops start-up. Slack being down does not: rollouts still need watching."""
    name, where = (
        "SLACK_BOT_TOKEN",
        "the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions page",
    )
    try:
        await api.identity()
        if app_token:
            name, where = (
                "SLACK_APP_TOKEN",
                "an app-level token (xapp-…) with connections:write from its Basic Information page",
            )
            await sorted_out(api.client.apps_connections_open(app_token=app_token))
    except Rejected as error:
        raise BadToken(f"Slack rejected {name} ({error}). Set it to {where}.") from None
    except SlackFailure as error:
        log.warning("%s. Starting anyway, and trying again.", error)


def http_endpoint(app: AsyncApp) -> Callable[[Request], Awaitable[Response]]:
    return AsyncSlackRequestHandler(app).handle


class _Handler(AsyncSocketModeHandler):
    """Knows what it still has to ack."""

    closing = False
    unacked = 0

    async def handle(self, client: SocketModeClient, req: SocketModeRequest) -> None:  # type: ignore[override]
        if self.closing:  # neither stored nor acked, so Slack resends it or tells the person
            return
        self.unacked += 1
        try:
            await super().handle(client, req)
        except ConnectionError:
            log.warning("The socket closed before an ack. If Slack sends it again, it still counts once.")
        finally:
            self.unacked -= 1

    async def finish(self) -> None:
        self.closing = True
        with suppress(TimeoutError):
            async with asyncio.timeout(ACK_WITHIN):
                while self.unacked:  # noqa: ASYNC110
                    await asyncio.sleep(0.01)


class Socket:
    """Keeps one connection open. The SDK's own reconnects can hang for good, so a lost one is made afresh."""

    def __init__(self, app: AsyncApp, api: SlackApi, app_token: str) -> None:
        self._app, self._api, self._token = app, api, app_token
        self._handler: _Handler | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._task = asyncio.create_task(self._keep_open())

    async def connected(self) -> bool:
        return self._handler is not None and await self._handler.client.is_connected()

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
        if self._handler:
            await self._handler.finish()
        await self._close()

    async def _keep_open(self) -> None:
        pause = CHECK_EVERY
        while True:
            try:
                await self._close()
                async with asyncio.timeout(CONNECT_PATIENCE):
                    opened = await sorted_out(self._api.client.apps_connections_open(app_token=self._token))
                    self._handler = _Handler(
                        self._app, self._token, web_client=self._api.client, ping_interval=PING_EVERY
                    )
                    self._handler.client.wss_uri = opened["url"]
                    await self._handler.connect_async()  # type: ignore[no-untyped-call]
            except Exception as error:  # whatever it is, this loop must go on
                log.warning("No connection to Slack: %s", str(error) or "timed out")
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, LONGEST_PAUSE)
                continue
            pause, misses = CHECK_EVERY, 0
            while misses < 2:  # one miss may be the SDK following a `disconnect` frame
                await asyncio.sleep(CHECK_EVERY)
                misses = 0 if await self.connected() else misses + 1

    async def _close(self) -> None:
        handler, self._handler = self._handler, None
        if handler:
            with suppress(Exception):
                async with asyncio.timeout(2):
                    await handler.close_async()  # type: ignore[no-untyped-call]
