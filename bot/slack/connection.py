"""How Slack reaches the app: over Socket Mode, or by signed HTTP."""

import asyncio
import json
import logging
import random
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp import ClientWebSocketResponse, WSMsgType
from slack_bolt.adapter.starlette.async_handler import AsyncSlackRequestHandler
from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from starlette.requests import Request
from starlette.responses import Response

from backends.contract import Json
from bot.slack.api import Rejected, SlackApi, SlackFailure

log = logging.getLogger(__name__)
FIRST_PAUSE, LONGEST_PAUSE = 1.0, 10.0
CONNECT_PATIENCE = 10.0
ACK_WITHIN = 3.0
PING_EVERY = 3.0
SILENCE = 12.0  # A socket on which nothing has arrived for this long, not even a pong, is given up.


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
            await api.socket_url(app_token)
    except Rejected as error:
        raise BadToken(f"Slack rejected {name} ({error}). Set it to {where}.") from None
    except SlackFailure as error:
        log.warning("%s. Starting anyway, and trying again.", error)


def http_endpoint(app: AsyncApp) -> Callable[[Request], Awaitable[Response]]:
    return AsyncSlackRequestHandler(app).handle


class Socket:
    """Keeps one connection open, and hands what arrives to Bolt.

    The SDK's client is not used. Its reconnects can hang for good, they run beside ours whatever
    Retry-After said, and it drops a socket whose pong takes more than half of the time between pings.
    """

    def __init__(self, app: AsyncApp, api: SlackApi, app_token: str) -> None:
        self._app, self._api, self._token = app, api, app_token
        self._current: ClientWebSocketResponse | None = None
        self._closing = False
        self._sockets: set[asyncio.Task[None]] = set()
        self._unacked: set[asyncio.Task[None]] = set()

    def start(self) -> None:
        _start(self._keep_open(), self._sockets)

    async def connected(self) -> bool:
        return self._current is not None and not self._current.closed

    async def stop(self) -> None:
        self._closing = True
        if self._unacked:
            await asyncio.wait(self._unacked, timeout=ACK_WITHIN)
        tasks = [*self._sockets, *self._unacked]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_open(self) -> None:
        loop, pause = asyncio.get_running_loop(), 0.0
        while True:
            await asyncio.sleep(self._api.socket_not_before - loop.time())
            began = loop.time()
            try:
                async with asyncio.timeout(CONNECT_PATIENCE):
                    socket = await self._api.open_socket(await self._api.socket_url(self._token))
            except Exception as error:  # Whatever it is, this loop must go on.
                log.warning("No connection to Slack: %s", str(error) or "timed out")
            else:
                self._current, over = socket, asyncio.Event()
                _start(self._serve(socket, over), self._sockets)
                await over.wait()
                if loop.time() - began > LONGEST_PAUSE:
                    pause = 0
            # The first try is at once. A socket that keeps closing is not reopened in a tight loop.
            await asyncio.sleep(pause * random.uniform(0.75, 1))
            pause = min(max(pause * 1.5, FIRST_PAUSE), LONGEST_PAUSE)

    async def _serve(self, socket: ClientWebSocketResponse, over: asyncio.Event) -> None:
        """Sets `over` when another socket is needed. Slack warns of that, so what is in flight is acked."""
        pings = asyncio.create_task(_ping(socket))
        try:
            async with asyncio.timeout(SILENCE) as limit:
                async for frame in socket:
                    if not over.is_set():
                        limit.reschedule(asyncio.get_running_loop().time() + SILENCE)
                    if frame.type is WSMsgType.PING:
                        await socket.pong(frame.data)
                    elif frame.type is WSMsgType.TEXT and self._take(socket, frame.data) == "disconnect":
                        over.set()
                        limit.reschedule(asyncio.get_running_loop().time() + ACK_WITHIN)
        except (TimeoutError, aiohttp.ClientError, OSError) as error:
            if not over.is_set():
                log.warning("The connection to Slack was lost: %s", str(error) or "it went silent")
        finally:
            over.set()
            pings.cancel()
            if self._current is socket:
                self._current = None
            with suppress(TimeoutError):
                async with asyncio.timeout(1):
                    await socket.close()

    def _take(self, socket: ClientWebSocketResponse, text: str) -> str | None:
        """Gives the frame's type."""
        with suppress(ValueError):
            if isinstance(frame := json.loads(text), dict):
                # While closing it is neither stored nor acked, so Slack resends it or tells the person.
                if "envelope_id" in frame and "payload" in frame and not self._closing:
                    _start(self._handle(socket, frame), self._unacked)
                return frame.get("type")
        return None

    async def _handle(self, socket: ClientWebSocketResponse, envelope: Json) -> None:
        try:
            answer = await self._app.async_dispatch(
                AsyncBoltRequest(mode="socket_mode", body=envelope["payload"])
            )
            if answer.status != 200:
                return
            ack = {"envelope_id": envelope["envelope_id"]}
            if answer.body:
                is_json = answer.headers.get("content-type", [""])[0].startswith("application/json")
                ack["payload"] = json.loads(answer.body) if is_json else {"text": answer.body}
            await socket.send_json(ack)
        except ConnectionError:
            log.warning("The socket closed before an ack. If Slack sends it again, it still counts once.")
        except Exception:
            log.exception("Could not handle what Slack sent")


async def _ping(socket: ClientWebSocketResponse) -> None:
    with suppress(ConnectionError):
        while True:
            await asyncio.sleep(PING_EVERY)
            await socket.ping()


def _start(work: Coroutine[Any, Any, None], running: set[asyncio.Task[None]]) -> None:
    running.add(task := asyncio.create_task(work))
    task.add_done_callback(running.discard)
