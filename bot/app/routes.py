"""The HTTP routes on `listen`."""

import asyncio
import hmac
import importlib
import re
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from bot.alerts import intake
from bot.alerts.webhook import Malformed
from bot.app import bodies
from bot.app.probes import Probes
from bot.domain.people import SYSTEM
from bot.domain.replies import Refusal, flat
from bot.operations import restrictions
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import queues
from bot.store.database import StoreError
from bot.store.tables import Message

SLACK_LIMIT_BYTES = 1_000_000
MCP_LIMIT_BYTES = 100_000
_LOOPBACK = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
Endpoint = Callable[[Request], Awaitable[Response]]


class Routes:
    def __init__(
        self,
        runtime: Runtime,
        tracker: Tracker,
        environ: Mapping[str, str],
        probes: Probes,
        slack_events: Endpoint | None,
    ) -> None:
        self._runtime, self._environ = runtime, environ
        self._slack_events = slack_events
        self._intake = intake.Intake(runtime)
        self.mcp = _Mcp(runtime, tracker, environ)
        routes = [
            Route("/healthz", probes.healthz),
            Route("/readyz", probes.readyz),
            Route("/metrics", self._metrics),
            Route("/alerts", self._alerts, methods=["POST"]),
            Route("/locks/{service}", self._locks),
            Route("/mcp", self.mcp),
            *([Route("/slack/events", self._events, methods=["POST"])] if slack_events else []),
        ]
        self.app = Starlette(
            routes=routes, exception_handlers={HTTPException: _explain, StoreError: _explain}
        )

    async def _metrics(self, request: Request) -> Response:
        telemetry = self._runtime.telemetry
        try:
            async with self._runtime.store.read() as tx:
                telemetry.outbox_depth.set(await queues.depth(tx, Message))
        except StoreError:
            telemetry.outbox_depth.set(float("nan"))
        return Response(generate_latest(telemetry.registry), media_type=CONTENT_TYPE_LATEST)

    async def _events(self, request: Request) -> Response:
        assert self._slack_events
        body = await bodies.read(request, SLACK_LIMIT_BYTES, "Slack sends nothing like it.", may_be_form=True)
        try:
            return await self._slack_events(Request(request.scope, bodies.replay(body, request.receive)))
        except (
            ValueError,
            AttributeError,
            TypeError,
            LookupError,
            RecursionError,
        ):  # Bolt parses before it checks the signature
            raise HTTPException(400, "That is not a request from Slack.") from None

    async def _alerts(self, request: Request) -> Response:
        if not (settings := self._runtime.config.file.alerts):
            raise HTTPException(404, "Alerts are off. Set `alerts.channel` in the config.")
        self._authenticate(request, "HANDRAIL_ALERTS_TOKEN")
        try:
            advice = "Send less at once, as with Alertmanager's `max_alerts`."
            await self._intake.take(await bodies.read(request, intake.LIMIT_BYTES, advice), settings)
        except Malformed as error:
            raise HTTPException(400, str(error)) from None
        return JSONResponse({"ok": True})

    async def _locks(self, request: Request) -> Response:
        """423 when held, so that `curl --fail` stops a pipeline."""
        self._authenticate(request, "HANDRAIL_CI_TOKEN")
        try:
            service = self._runtime.fleet.service(
                request.path_params["service"], request.query_params.get("environment")
            )
        except Refusal as refusal:
            raise HTTPException(404, str(refusal)) from None
        async with self._runtime.store.read() as tx:
            why = await restrictions.lock_or_freeze(tx, service, tx.now)
            why = why or await restrictions.incident_hold(tx, service, SYSTEM)
        answer = {"service": service.name, "environment": service.environment, "locked": bool(why)}
        return JSONResponse(answer | {"reason": flat(why) if why else None}, 423 if why else 200)

    def _authenticate(self, request: Request, variable: str) -> None:
        if not self._environ.get(variable, "").strip():
            raise HTTPException(403, f"This route is off until {variable} is set for Handrail.")
        if not _bears(request, self._environ[variable]):
            raise HTTPException(
                401,
                f"Send `Authorization: Bearer` with the value of {variable}.",
                {"WWW-Authenticate": "Bearer"},
            )


class _Mcp:
    """Loads the SDK at the first authenticated request, since it is large and most teams have no agents."""

    def __init__(self, runtime: Runtime, tracker: Tracker, environ: Mapping[str, str]) -> None:
        self._runtime, self._tracker, self._environ = runtime, tracker, environ
        self._serving: tuple[asyncio.Task[None], asyncio.Future[Any]] | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not (settings := self._runtime.config.file.mcp):
            raise HTTPException(404, "MCP is off. Set `mcp` in the config.")
        request = Request(scope, receive)
        _check_origin(request, settings.origins)
        known = [
            name
            for name, client in settings.clients.items()
            if _bears(request, self._environ.get(client.token_env, ""))
        ]
        if len(known) != 1:
            raise HTTPException(
                401,
                "Send `Authorization: Bearer` with one client's own token.",
                {"WWW-Authenticate": "Bearer"},
            )
        body = await bodies.read(request, MCP_LIMIT_BYTES, "Send one call with short arguments.")
        if not self._serving:
            ready = asyncio.get_running_loop().create_future()
            self._serving = asyncio.create_task(self._serve(ready)), ready
        manager = await asyncio.shield(self._serving[1])
        await manager.handle_request(
            {**scope, "handrail.client": known[0]}, bodies.replay(body, receive), send
        )

    async def _serve(self, ready: asyncio.Future[Any]) -> None:
        server = await asyncio.to_thread(importlib.import_module, "bot.mcp.server")
        manager = server.session_manager(self._runtime, self._tracker)
        async with manager.run():
            ready.set_result(manager)
            await asyncio.Event().wait()

    async def close(self) -> None:
        if self._serving:
            self._serving[0].cancel()
            await asyncio.gather(self._serving[0], return_exceptions=True)


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return (
        bool(token.strip())
        and scheme.lower() == "bearer"
        and hmac.compare_digest(given.strip().encode(), token.strip().encode())
    )


def _check_origin(request: Request, allowed: Collection[str]) -> None:
    """Only browsers send one. A page that made its own name point here would pass a check against Host."""
    origin = request.headers.get("origin", "").lower()
    if (
        origin
        and not _LOOPBACK.fullmatch(origin)
        and origin not in (each.lower().rstrip("/") for each in allowed)
    ):
        raise HTTPException(403, "Pages of that origin may not call this. List it in `mcp.origins`.")


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    return JSONResponse({"error": "The database is not answering, so nothing was stored. Try again."}, 503)
