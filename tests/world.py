"""The whole bot in this process: the real Bolt app, the sandbox as Slack, and a platform."""

import asyncio
import json
import logging
import re
import tempfile
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import cache
from pathlib import Path

import httpx
import pytest
from sqlalchemy import create_engine

from backends.demo import DemoPlatform
from bot.app.assembly import Handrail
from bot.app.registry import built_in
from bot.config.loading import parse
from bot.releases import records
from bot.sandbox import Sandbox
from bot.store import audit, queues, schema
from bot.store.tables import Message, Request
from tests.event_loop import LoopClock
from tests.lab.cluster import eventually

CONFIG = {
    "listen": "127.0.0.1:0",
    "slack": {"audit_channel": "C0AUDIT000"},
    "models": {"embedded": {"enabled": False}},
    "backends": {"main": {"kind": "demo"}},
    "environments": {
        "production": {"aliases": ["prod"], "default": True, "approvers": ["S0ONCALL00"]},
        "staging": {"approvers": ["S0ENGINEER"], "self_approval": True},
    },
    "defaults": {"replicas": {"min": 0, "max": 40}, "verify": {"hold": "200ms", "timeout": "20s"}},
    "services": {"checkout": {"channel": "C0INCIDENT"}, "payments-api": {"aliases": ["payments"]}},
}
VERDICT = re.compile(
    r"(succeeded|failed|is unverified|was superseded|stopped) after|: (denied|expired|stale|cancelled)\."
)


def merged(base, changes):
    both = {
        name: merged(base[name], value)
        if isinstance(value, dict) and isinstance(base.get(name), dict)
        else value
        for name, value in changes.items()
    }
    return base | both


class World:
    interim = ()  # notices that are no answer

    def __init__(self, folder, *, http=False, rate_limits=False, migrated=False):
        self._migrated = migrated
        self.folder, self.over_http, self.clock = folder, http, LoopClock()
        self.platform = DemoPlatform(self.clock, startup=0.05)
        self.slack = Sandbox(rate_limits=rate_limits, clock=lambda: self.clock.now().timestamp())
        self.registry = built_in().with_backends(demo=self.platform.kind)
        self.settings, self.environ, self.bot = CONFIG, {}, None

    def config(self, **changes):
        """`production=` and `verify=` are short for those blocks."""
        if "production" in changes:
            changes = merged(changes, {"environments": {"production": changes.pop("production")}})
        if "verify" in changes:
            changes = merged(changes, {"defaults": {"verify": changes.pop("verify")}})
        changes.pop("production", None), changes.pop("verify", None)
        self.settings = merged(self.settings, changes)
        return parse(json.dumps(self.settings), self.registry, folder=self.folder)

    async def start(self, **changes):
        if self._migrated and not (database := self.folder / "handrail.db").exists():
            database.write_bytes(empty_database())
        environ = (self.slack.http_environment if self.over_http else self.slack.environment) | self.environ
        bot = Handrail(self.config(**changes), self.registry, environ, clock=self.clock, drain_seconds=0.2)
        self.bot = await bot.__aenter__()
        self.http = httpx.AsyncClient(base_url=bot.url, trust_env=False, verify=False)  # plain HTTP
        if self.over_http:
            self.slack.deliver_to(f"{bot.url}/slack/events")
        else:
            await self.slack.connected()
        return self

    async def stop(self):
        if bot := self.bot:
            self.bot = None
            await self.http.aclose()
            await bot.__aexit__()
            await self.slack.until(lambda: not self.slack.connections)

    async def reconfigure(self, **changes):
        await self.bot.reconfigure(self.config(**changes))

    def skip(self, **duration):
        self.clock.ahead += timedelta(**duration)
        if self.bot:
            for wakeup in self.bot.runtime.store.wakeups.values():
                wakeup.set()
            for key in self.bot.runtime.config.services:
                self.bot.tracker.nudge(*key)

    async def ask(self, text, user="alice", channel="#ops", thread=None):
        """Mention the bot, and return its first answer."""
        asked = await self.slack.say(user, channel, f"@Handrail {text}", thread)
        return await self.answer_to(asked)

    async def answer_to(self, asked, timeout=15):
        def answers(message):
            here = message.visible_to or message.thread == (asked.thread or asked.ts)
            return here and message.posted_at > asked.posted_at and message.text not in self.interim

        return await self.slack.wait_for(answers, channel=asked.channel, timeout=timeout)

    async def card(self, text, user="alice", channel="#ops", thread=None):
        card = await self.ask(text, user, channel, thread)
        assert "approve" in card.action_ids, card.text
        return card

    async def press(self, user, message, action, **options):
        """Press a button, and return the next thing that the bot posts in that channel."""
        known = set(self.slack.messages(ephemeral=None))
        await self.slack.click(user, message, action, **options)
        return await self.slack.wait_for(
            lambda each: each not in known and each.text not in self.interim,
            channel=message.channel,
            timeout=15,
        )

    async def verdict(self, card, timeout=15):
        operation = next(
            b.value for version in (*card.earlier, card) for b in version.buttons if b.action_id == "approve"
        )
        return await self.slack.wait_for(
            lambda m: VERDICT.search(m.text) and m.text.endswith(operation),
            channel=card.channel,
            timeout=timeout,
        )

    async def approve(self, card, user="bob", timeout=15):
        await self.slack.click(user, card, "approve")
        return await self.verdict(card, timeout)

    async def change(self, text, timeout=15):
        """Alice asks and Bob approves. Returns the verdict."""
        return await self.approve(await self.card(text), timeout=timeout)

    async def quiet(self):
        """Wait until every request so far is answered, and every answer delivered."""
        await self.slack.delivered()

        async def idle():
            async with self.bot.runtime.store.read() as tx:
                return not (await queues.depth(tx, Request) or await queues.depth(tx, Message))

        await asyncio.sleep(0.02)  # on virtual time this returns once all is idle, so one look will do
        await eventually(idle, 20, every=0.02)

    async def audit(self, **equal):
        return [entry async for batch in audit.entries(self.bot.runtime.store, **equal) for entry in batch]

    async def events(self, **equal):
        unasked = ("observed", "configured")
        return [entry.event for entry in await self.audit(**equal) if entry.event not in unasked]

    async def recorded(self, revision, *health, service="checkout", environment="production", timeout=15):
        """Wait until the release record has `revision` live, with one of these healths."""

        async def look():
            async with self.bot.runtime.store.read() as tx:
                history = await records.history(tx, self.bot.runtime.config.services[service, environment])
            live = history.live
            return (
                live
                and live.version.revision == revision
                and live.health in (health or ("healthy", "stable"))
                and history
            )

        return await eventually(look, timeout, every=0.15)

    def live(self, service="checkout", environment="production"):
        return self.platform.observe(service, environment).live


@cache
def empty_database():
    """Migrated once in each process. tests/store and the real processes start from no file."""
    with tempfile.TemporaryDirectory() as folder:
        engine = create_engine(f"sqlite:///{folder}/handrail.db")
        with engine.begin() as connection:
            schema.upgrade(connection, alone=True)
        engine.dispose()
        return Path(folder, "handrail.db").read_bytes()


_shared = {}


@pytest.fixture
def quick_sqlite(monkeypatch):
    """SQLAlchemy compiles each statement once for each dialect object, so these engines share one."""

    def engine(url, **options):
        made = create_engine(url, **options)
        made.dialect = _shared.setdefault("dialect", made.dialect)
        made.update_execution_options(compiled_cache=_shared.setdefault("cache", {}))
        return made

    monkeypatch.setattr("bot.store.sqlite.create_engine", engine)


@pytest.fixture
async def make_world(tmp_path, caplog, virtual_time, quick_sqlite):
    """Every test also checks that Slack's limits held and that nothing was raised unexpectedly."""
    worlds = []
    async with AsyncExitStack() as stack:

        async def make(**options):
            worlds.append(world := World(tmp_path, migrated=True, **options))
            await stack.enter_async_context(world.slack)
            stack.push_async_callback(world.stop)
            return world

        yield make
    assert not [violation for world in worlds for violation in world.slack.violations]
    raised = [
        each for each in caplog.get_records("call") if each.exc_info and each.levelno >= logging.WARNING
    ]
    # A socket that closes before an ack is Slack's to resend.
    expected = ("expected by the test", "closing transport")
    assert not [
        each.exc_info for each in raised if not any(words in str(each.exc_info[1]) for words in expected)
    ]


@pytest.fixture
async def world(make_world):
    """Not yet started, so that a test can first give the platform a past."""
    return await make_world()
