"""Takes events, commands and clicks to the bot, over Socket Mode or signed HTTP, and waits for its acks."""

import asyncio
import contextlib
import hashlib
import hmac
import json
import secrets
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from bot.sandbox.elapsed import loop_time
from bot.sandbox.records import Json
from bot.sandbox.state import State
from bot.sandbox.workspace import APP, BOT_USER, TEAM

MOST_CONNECTIONS = 10


class NotAcknowledged(Exception):
    """The bot did not ack in time. Slack would show the person an error."""


@dataclass(frozen=True)
class Ack:
    """One attempt at delivery. `seconds` is None if it was not acknowledged."""

    kind: str
    seconds: float | None
    attempt: int = 0


class Delivery:
    def __init__(
        self, state: State, signing_secret: str, ack_timeout: float, resend_after: Sequence[float]
    ) -> None:
        self.request_urls: list[str] = []
        self.down = False
        self.pong_delay = 0.0
        self.acks: list[Ack] = []
        self.sockets: list[web.WebSocketResponse] = []
        self.in_flight: set[asyncio.Task[None]] = set()
        self._state = state
        self._secret = signing_secret
        self._ack_timeout = ack_timeout
        self._resend_after = resend_after
        self._tickets: set[str] = set()
        self._waiting: dict[str, asyncio.Future[Json]] = {}
        self._turn = 0
        self._lines: dict[web.WebSocketResponse, asyncio.Transport | None] = {}
        self._http: aiohttp.ClientSession | None = None

    @property
    def reachable(self) -> bool:
        return not self.down and bool(self.sockets or self.request_urls)

    def socket_url(self) -> str:
        self._tickets.add(ticket := secrets.token_hex(12))
        return f"{self._state.origin.replace('http', 'ws', 1)}/link/{ticket}"

    async def accept(self, request: web.Request) -> web.StreamResponse:
        if self.down:
            raise web.HTTPServiceUnavailable
        if request.match_info["ticket"] not in self._tickets:
            raise web.HTTPUnauthorized(text="Get this address from apps.connections.open.")
        socket = web.WebSocketResponse(timeout=0.5, autoping=False)
        await socket.prepare(request)
        if len(self.sockets) >= MOST_CONNECTIONS:
            await socket.send_json({"type": "disconnect", "reason": "too_many_websockets"})
            await socket.close()
            return socket
        self.sockets.append(socket)
        self._lines[socket] = request.transport
        pongs: set[asyncio.Task[None]] = set()
        try:
            hello = {
                "type": "hello",
                "num_connections": len(self.sockets),
                "connection_info": {"app_id": APP},
            }
            await socket.send_json(hello)
            self._state.touch()
            async for frame in socket:
                if frame.type is aiohttp.WSMsgType.TEXT:
                    self._take_ack(frame.data)
                elif frame.type is aiohttp.WSMsgType.PING:
                    pongs.add(pong := asyncio.create_task(self._pong(socket, frame.data)))
                    pong.add_done_callback(pongs.discard)
        except ConnectionError:
            pass
        finally:
            for pong in pongs:
                pong.cancel()
            del self._lines[socket]
            if socket in self.sockets:
                self.sockets.remove(socket)
            self._state.touch()
        return socket

    async def _pong(self, socket: web.WebSocketResponse, data: bytes) -> None:
        await asyncio.sleep(self.pong_delay)
        with contextlib.suppress(ConnectionError):
            await socket.pong(data)

    def _take_ack(self, frame: str) -> None:
        try:
            ack = json.loads(frame)
            waiting = self._waiting.get(ack["envelope_id"])
        except (ValueError, KeyError, TypeError):
            self._state.violations.append(f"Socket Mode: not an ack: {frame[:80]!r}")
            return
        if waiting and not waiting.done():
            waiting.set_result(ack.get("payload") or {})

    async def disconnect(self, reason: str) -> None:
        """Ask the bot to reconnect. Nothing more is sent on the old sockets, but their acks still count."""
        sockets, self.sockets = self.sockets, []
        for socket in sockets:
            with contextlib.suppress(ConnectionError):
                await socket.send_json({"type": "disconnect", "reason": reason})

    async def drop_sockets(self) -> None:
        sockets, self.sockets = self.sockets, []
        await asyncio.gather(*(socket.close() for socket in sockets))

    def silence_sockets(self) -> None:
        sockets, self.sockets = self.sockets, []
        for line in filter(None, map(self._lines.get, sockets)):
            line.pause_reading()

    async def close(self) -> None:
        self.down = True
        for socket, line in list(self._lines.items()):
            if line and socket not in self.sockets:
                line.abort()
        for task in self.in_flight:
            task.cancel()
        await asyncio.gather(*self.in_flight, return_exceptions=True)
        await self.drop_sockets()
        if self._http:
            await self._http.close()

    def wrap(self, event: Json) -> Json:
        channel = self._state.workspace.channels.get(event.get("channel", ""))
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": APP,
            "event": event,
            "event_id": self._state.new_id("Ev"),
            "event_time": int(float(event["event_ts"])),
            "authorizations": [
                {"team_id": TEAM, "user_id": BOT_USER, "is_bot": True, "is_enterprise_install": False}
            ],
            "is_ext_shared_channel": bool(channel and channel.shared),
        }

    def publish(self, payload: Json, *, first_attempt: int = 0, resend: bool = True) -> None:
        """Deliver an event in the background. It waits for a bot that is away, and is resent until acked."""
        task = asyncio.create_task(self._publish(payload, first_attempt, resend))
        self.in_flight.add(task)
        task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self.in_flight.discard(task)
        self._state.touch()

    async def _publish(self, payload: Json, first_attempt: int, resend: bool) -> None:
        for attempt, pause in enumerate([0, *self._resend_after] if resend else [0], first_attempt):
            await asyncio.sleep(pause)
            await self._state.until(lambda: self.reachable, None)
            with contextlib.suppress(NotAcknowledged):
                await self.send("events_api", payload, attempt)
                return

    async def send(self, envelope: str, payload: Json, attempt: int = 0) -> Json:
        """Deliver once, to one connection or address, and return the body of the ack."""
        kind = payload.get("event", payload).get("type", "command")
        started = loop_time()
        try:
            async with asyncio.timeout(self._ack_timeout):
                await self._state.until(lambda: self.reachable, None)
                self._turn += 1
                send = self._over_http if self.request_urls else self._over_socket
                body = await send(envelope, payload, attempt)
        except (TimeoutError, aiohttp.ClientError, ConnectionError) as error:
            self.acks.append(Ack(kind, None, attempt))
            cause = str(error) or ("it did not answer" if self.reachable else "it is not connected")
            raise NotAcknowledged(
                f"The bot did not acknowledge the {kind} within {self._ack_timeout:g} s: {cause}."
            ) from error
        self.acks.append(Ack(kind, loop_time() - started, attempt))
        return body

    async def _over_socket(self, envelope: str, payload: Json, attempt: int) -> Json:
        identifier = str(uuid.uuid4())
        frame = {
            "envelope_id": identifier,
            "type": envelope,
            "payload": payload,
            "accepts_response_payload": envelope != "events_api",
        }
        if envelope == "events_api":
            frame |= {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
        self._waiting[identifier] = asyncio.get_running_loop().create_future()
        try:
            await self.sockets[self._turn % len(self.sockets)].send_json(frame)
            return await self._waiting[identifier]
        finally:
            del self._waiting[identifier]

    async def _over_http(self, envelope: str, payload: Json, attempt: int) -> Json:
        if envelope == "events_api":
            body, content_type = json.dumps(payload), "application/json"
        else:
            form = payload if envelope == "slash_commands" else {"payload": json.dumps(payload)}
            body, content_type = urlencode(form), "application/x-www-form-urlencoded"
        now = str(int(time.time()))
        signature = hmac.new(self._secret.encode(), f"v0:{now}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": content_type,
            "X-Slack-Request-Timestamp": now,
            "X-Slack-Signature": f"v0={signature}",
        }
        if attempt:
            headers |= {"X-Slack-Retry-Num": str(attempt), "X-Slack-Retry-Reason": "http_timeout"}
        self._http = self._http or aiohttp.ClientSession()
        url = self.request_urls[self._turn % len(self.request_urls)]
        async with self._http.post(url, data=body, headers=headers, allow_redirects=False) as response:
            text = await response.text()
        if not 200 <= response.status < 300:
            raise ConnectionError(f"it answered HTTP {response.status}")
        if response.content_type == "application/json" and text:
            return dict(json.loads(text))
        return {"text": text} if text else {}
