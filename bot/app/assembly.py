"""Puts a running bot together, and takes it apart in an order that loses nothing."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from functools import partial
from typing import Any, Self

import uvicorn

from backends.contract import Clock, Host, SystemClock, Variables
from bot.alerts.messages import AlertMessages
from bot.app.credentials import Secrets, open_store
from bot.app.platforms import Platforms
from bot.app.probes import Probes
from bot.app.registry import Registry
from bot.app.routes import Routes
from bot.chat.router import Router
from bot.config.installed import BadPlugin
from bot.config.resolved import Config
from bot.domain.plugin_faults import PluginFault
from bot.domain.replies import text
from bot.language import Connections, Interpreter
from bot.operations import audit_channel, open_cards, renames, restores
from bot.operations.execution.runner import Runner
from bot.operations.follow_ups.worker import FollowUps
from bot.operations.policy_record import record_policy
from bot.operations.waves import Waves
from bot.releases import config_changes
from bot.releases.tracker import Tracker
from bot.runtime import Fleet, Runtime
from bot.slack import connection
from bot.slack.api import SlackApi, SlackFailure
from bot.slack.delivery import Delivery
from bot.slack.directory import SlackDirectory
from bot.slack.listeners import Listeners, build_app
from bot.store import retention
from bot.store.database import StoreError
from bot.store.queues import Claim
from bot.store.tables import AlertGroup, Card, FollowUp, Operation, Request
from bot.store.workers import RENEW_EVERY, Worker

log = logging.getLogger(__name__)
Work = Callable[[Claim[Any]], Awaitable[None]]


class CannotStart(Exception):
    """The message names the cause and the next step."""


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the command handles signals, so that workers drain before the server stops


class Handrail:
    """`async with Handrail(config, environ) as bot:` runs it."""

    runtime: Runtime
    tracker: Tracker
    _router: Router

    def __init__(
        self,
        config: Config,
        registry: Registry,
        environ: Mapping[str, str],
        *,
        clock: Clock | None = None,
        secrets: Secrets | None = None,
        show_progress: bool = False,
        drain_seconds: float = 10,
    ) -> None:
        self._config, self._environ, self._clock = config, environ, clock or SystemClock()
        self._secrets, self._show_progress, self._drain = secrets or Secrets(), show_progress, drain_seconds
        self._registry = registry
        self._platforms = Platforms(
            Host(self._clock, environ, config.folder, self._secrets.learn), self._earlier_config
        )
        self._background: list[asyncio.Task[None]] = []
        self._models: Connections = {}  # outlast a reload, since a request may be using one
        self._socket: connection.Socket | None = None
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        try:
            await self._start()
        except BaseException as error:
            await self._stack.aclose()
            if isinstance(error, StoreError | connection.BadToken | BadPlugin | PluginFault):
                raise CannotStart(str(error)) from None
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def every(
        self, seconds: float, sweep: Callable[[], Awaitable[object]], *, first: float | None = None
    ) -> None:
        async def repeat() -> None:
            await self._clock.sleep(seconds if first is None else first)
            while True:
                try:
                    await sweep()
                except Exception as error:
                    log.warning("%s", error, exc_info=not isinstance(error, StoreError))
                await self._clock.sleep(seconds)

        self._background.append(asyncio.create_task(repeat()))

    async def reconfigure(
        self, config: Config, summary: str = "The config was reloaded.", sha256: str | None = None
    ) -> None:
        """Raises StoreError, and keeps the old config, if the new one cannot be put on record."""
        fleet = self._platforms.fleet(config, self._registry, self.runtime.fleet)
        self._secrets.configure(config, self._environ)
        await self._record_policy(config, summary, sha256)
        await renames.follow(self.runtime.store, fleet)
        self.runtime.use(fleet)
        self._config = fleet.config
        self._router.messages.interpreter = self._interpreter(fleet)
        await self.tracker.follow()
        self._cards_wait = await open_cards.review(self.runtime)

    async def _review_waiting_cards(self) -> None:
        fleet = self.runtime.fleet
        if self._cards_wait and not await open_cards.review(self.runtime) and fleet is self.runtime.fleet:
            self._cards_wait = False

    async def _record_policy(self, config: Config, summary: str, sha256: str | None = None) -> None:
        async with self.runtime.store.write() as tx:
            noted = await record_policy(tx, config.file, summary, sha256)
            if noted and (sha256 or noted.details.get("changed")):
                await audit_channel.publish(self.runtime, tx, noted, text(noted.details["summary"]))

    async def _check_audit_log(self) -> None:
        if await self._audit_watch.tick():  # the policy's own entry may be among those that were lost
            await self._record_policy(self.runtime.config, "This config is in force.")

    def _unless_restored(self, work: Work) -> Work:
        """A row from a backup is held, which ends its worker's lease, before that worker can act on it."""

        async def run(claim: Claim[Any]) -> None:
            # A rollout that has nothing left to write is watched even while Slack cannot be asked.
            only_watches = isinstance(claim.row, Operation) and claim.row.is_written
            if not (only_watches or await self._audit_watch.vouches_for(claim.row.created_at)):
                return await open_cards.look_again(self.runtime, claim)
            if await self._audit_watch.in_doubt():
                await self._check_audit_log()
            return await work(claim)

        return run

    async def _start(self) -> None:
        config, environ, later = self._config, self._environ, self._stack.push_async_callback
        app_token, signing_secret = (
            environ.get(name, "").strip() for name in ("SLACK_APP_TOKEN", "SLACK_SIGNING_SECRET")
        )
        if not environ.get("SLACK_BOT_TOKEN") or not (app_token or signing_secret):
            raise CannotStart(
                "Set SLACK_BOT_TOKEN, and SLACK_APP_TOKEN for Socket Mode or SLACK_SIGNING_SECRET for HTTP. "
                "To try Handrail without Slack, run `handrail sandbox` or `handrail demo`."
            )
        self._secrets.configure(config, environ)
        store = open_store(config, environ, self._clock, self._secrets)
        later(store.close)
        await store.open()
        listener = self._stack.enter_context(_listen(config.file.listen))
        self.url = f"http://{config.file.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
        self._api = api = SlackApi(environ)
        later(api.close)
        await connection.check_tokens(api, app_token)
        later(self._platforms.close)

        directory = SlackDirectory(api)
        later(directory.close)
        self.runtime = runtime = Runtime(
            self._platforms.fleet(config, self._registry), store, directory, self._clock
        )
        await audit_channel.note_new_key(runtime)
        await self._record_policy(config, "Handrail started.")
        await renames.follow(store, runtime.fleet)
        self._cards_wait = await open_cards.review(runtime)
        self._audit_watch = audit_channel.AuditWatch(runtime, partial(restores.hold_everything, runtime))
        later(self._close_models)
        self.tracker = tracker = Tracker(runtime)
        later(tracker.stop)
        await tracker.follow()
        self._router = Router(runtime, tracker, self._interpreter(runtime.fleet))
        probes = Probes(store, self._start_workers(Delivery(runtime, api)), self._slack_problem)
        later(probes.close)

        listeners = Listeners(api, store, directory)
        later(listeners.close)
        app = build_app(api, listeners, signing_secret)
        routes = Routes(
            runtime,
            tracker,
            environ,
            probes,
            connection.http_endpoint(app) if signing_secret else None,
        )
        later(routes.mcp.close)
        server = _Server(
            uvicorn.Config(
                routes.app,
                log_config=None,
                access_log=False,
                lifespan="off",
                ws="none",
                timeout_graceful_shutdown=2,
            )
        )
        serving = asyncio.create_task(server.serve([listener]))
        later(_stop_serving, server, serving)
        if app_token:
            self._socket = connection.Socket(app, api, app_token)
            self._socket.start()
            later(self._socket.stop)

    def _start_workers(self, delivery: Delivery) -> list[Worker[Any]]:
        runtime, tracker, store = self.runtime, self.tracker, self.runtime.store
        checked = self._unless_restored
        # They stop in reverse, so the outbox is last and sends what the others said on their way out.
        workers: list[tuple[Worker[Any], float]] = [
            (delivery.worker, self._drain / 2),
            # A rollout can take minutes, and the next process carries on with it.
            (Worker(store, Operation, checked(Runner(runtime, tracker).run), at_once=500), self._drain / 5),
            (Worker(store, Card, checked(Waves(runtime, tracker).run), at_once=50), self._drain / 5),
            (Worker(store, FollowUp, checked(FollowUps(runtime, tracker).run), at_once=8), self._drain / 5),
            (Worker(store, AlertGroup, AlertMessages(runtime, tracker).announce, at_once=2), self._drain / 5),
            (Worker(store, Request, self._router.handle, at_once=64), self._drain),
        ]
        # Soon after the start too, or a process that never lives for an hour would never prune.
        self.every(3600, lambda: retention.prune(store, runtime.config.file.retention), first=60)
        self.every(3600, lambda: audit_channel.publish_head(runtime))
        self.every(audit_channel.TICK, self._check_audit_log, first=0)
        self.every(open_cards.PACE.total_seconds(), self._review_waiting_cards)
        # Before the tracker, which a reload in progress would start again.
        self._stack.push_async_callback(store.interrupts.stop, self._background)
        for worker, patience in workers:
            worker.start()
            self.every(RENEW_EVERY, worker.renew)
            self._stack.push_async_callback(worker.stop, patience)
            if worker is delivery.worker:
                self._stack.push_async_callback(delivery.flush, patience)
        return [worker for worker, _ in workers]

    def _interpreter(self, fleet: Fleet) -> Interpreter:
        interpreter = Interpreter(fleet.config, fleet.actions, self._environ, self._clock, self._models)
        # An ended task is dropped, or it would keep its whole config in memory.
        self._background[:] = [task for task in self._background if not task.done()]
        self._background.append(asyncio.create_task(interpreter.warm(self._show_progress)))
        return interpreter

    async def _earlier_config(self, service: str, environment: str) -> Variables:
        return await config_changes.earlier_values(self.runtime.store, service, environment)

    async def _close_models(self) -> None:
        for llm in self._models.values():
            await llm.close()

    async def _slack_problem(self) -> str | None:
        if self._socket:
            return None if await self._socket.connected() else "the socket is not connected"
        try:
            await self._api.identity()
        except SlackFailure as error:
            return str(error)
        return None


def _listen(address: str) -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=1024)
    except OSError as error:
        raise CannotStart(
            f"Cannot listen on {address}: {error.strerror}. Change `listen` in the config."
        ) from None


async def _stop_serving(server: _Server, serving: asyncio.Task[None]) -> None:
    server.should_exit = True
    await serving
