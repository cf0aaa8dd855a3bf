"""Restores what the release left behind: its database, its platform and its Slack workspace."""

import json
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import psycopg

from bot.sandbox.records import Message
from tests.released.clock import set_time, shadow_database_clock

FIXTURES = Path(__file__).with_name("fixtures")
# Stands for the sandbox's address in the fixtures, so that no stored URL leads to someone else's port.
ORIGIN = "http://sandbox.invalid"
ENVIRON = {
    "HANDRAIL_AUDIT_KEY": "audit-key-for-tests",
    "HANDRAIL_ALERTS_TOKEN": "alerts-token-for-tests",
    "HANDRAIL_CI_TOKEN": "ci-token-for-tests",
}


class Installation:
    """`messages` and `forms` hold the ones that make.py named, and `time` is when the release stopped."""

    def __init__(self, world, url):
        self.world, self.url, self._sqlite = world, url, url.startswith("sqlite")
        stored = json.loads(self._read("json"))
        self.time, self.audit_head = datetime.fromisoformat(stored["time"]), stored["audit_head"]
        self.config = stored["config"] | {"database": url}
        self._restore_database()
        self._replay_platform(stored["platform"])
        set_time(world, url, self.time)
        self._restore_slack(stored)
        world.environ |= ENVIRON

    async def start(self):
        await self.world.start(**self.config)

    async def start_later(self, **after_the_release_stopped):
        set_time(self.world, self.url, self.time + timedelta(**after_the_release_stopped))
        await self.start()

    async def says(self, words, **where):
        """The first message with these words that today's code posts."""
        return await self.world.slack.wait_for(
            lambda message: message not in self._restored and words in message.text, **where
        )

    def plans(self):
        """Each operation's plan, as the text that is stored."""
        with self._connect() as connection:
            return dict(connection.execute("SELECT id, plan FROM operations").fetchall())

    def _read(self, suffix):
        text = (FIXTURES / f"{'sqlite' if self._sqlite else 'postgresql'}.{suffix}").read_text("utf-8")
        return text.replace(ORIGIN, self.world.slack.state.origin)

    def _connect(self):
        if self._sqlite:
            return closing(sqlite3.connect(self.url.removeprefix("sqlite:///")))
        return psycopg.connect(self.url)

    def _restore_database(self):
        with self._connect() as connection:
            (connection.executescript if self._sqlite else connection.execute)(self._read("sql"))
        if not self._sqlite:
            shadow_database_clock(self.url)

    def _replay_platform(self, steps):
        world, platform = self.world, self.world.platform
        for step in steps:
            world.skip(seconds=(datetime.fromisoformat(step["at"]) - world.clock.now()).total_seconds())
            if "write" in step:
                platform.enact(platform.workload(step["service"]), step["write"], "handrail")
            else:
                getattr(platform, step["method"])(step["service"], **step["arguments"])

    def _restore_slack(self, stored):
        state = self.world.slack.state
        self._restored = {Message(state.workspace, **fields) for fields in stored["messages"]}
        for message in sorted(self._restored, key=lambda message: message.ts):
            state.messages[message.channel, message.ts] = message
        self.messages = {name: state.messages[tuple(key)] for name, key in stored["names"].items()}
        self.forms = {name: state.open_modal(*form) for name, form in stored["forms"].items()}
