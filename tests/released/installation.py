"""Restores what the release left behind: its database, its platform and its Slack workspace."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import psycopg

from bot.sandbox.records import Message
from tests.postgres import unpooled
from tests.released import folder_of
from tests.released.clock import set_time, shadow_database_clock

# Stands for the sandbox's address in the fixtures, so that no stored URL leads to someone else's port.
ORIGIN = "http://sandbox.invalid"
FINGERPRINT_LENGTHS = (16, 20)
ENVIRON = {
    "HANDRAIL_AUDIT_KEY": "audit-key-for-tests",
    "HANDRAIL_ALERTS_TOKEN": "alerts-token-for-tests",
    "HANDRAIL_CI_TOKEN": "ci-token-for-tests",
}


def connect(url):
    if url.startswith("sqlite"):
        return closing(sqlite3.connect(url.removeprefix("sqlite:///")))
    return psycopg.connect(url)


def fixture_path(release, url, suffix, prefix=""):
    database = "sqlite" if url.startswith("sqlite") else "postgresql"
    return folder_of(release) / "fixtures" / f"{prefix}{database}.{suffix}"


class Installation:
    """`messages` and `forms` hold the ones that the history named, and `time` is when the release stopped.

    Ports, uids and the like differ from run to run. The fixture lists them by name under `local`, and each
    is replaced by the value of that name in this `local`. It lists under `hashed` the texts whose
    fingerprints it holds, so that those follow without any help from today's code.
    """

    def __init__(self, world, url, release, prefix="", local=None):
        self.world, self.url, self._sqlite = world, url, url.startswith("sqlite")
        self._path = fixture_path(release, url, "json", prefix)
        then = json.loads(self._path.read_text("utf-8"))
        self._renamed = {then["local"][name]: value for name, value in (local or {}).items()}
        self._renamed[ORIGIN] = world.slack.state.origin
        for text in then.get("hashed", ()):
            old, new = (hashlib.sha256(each.encode()).hexdigest() for each in (text, self._localised(text)))
            self._renamed |= {old[:length]: new[:length] for length in FINGERPRINT_LENGTHS}
        stored = self.stored = json.loads(self._read("json"))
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

    async def says(self, words, *, timeout=60, **where):
        """The first message with these words that today's code posts."""
        return await self.world.slack.wait_for(
            lambda message: message not in self._restored and words in message.text, timeout=timeout, **where
        )

    def posted(self, **where):
        """The messages that today's code has posted."""
        return [each for each in self.world.slack.messages(**where) if each not in self._restored]

    def plans(self):
        """Each operation's plan, as the text that is stored."""
        with connect(self.url) as connection:
            return dict(connection.execute("SELECT id, plan FROM operations").fetchall())

    def _read(self, suffix):
        return self._localised(self._path.with_suffix(f".{suffix}").read_text("utf-8"))

    def _localised(self, text):
        any_old = "|".join(map(re.escape, sorted(self._renamed, key=len, reverse=True)))
        return re.sub(any_old, lambda found: self._renamed[found[0]], text)

    def _restore_database(self):
        with connect(unpooled(self.url)) as connection:
            (connection.executescript if self._sqlite else connection.execute)(self._read("sql"))
        if not self._sqlite:
            shadow_database_clock(unpooled(self.url))

    def _replay_platform(self, steps):
        world, platform = self.world, self.world.platform
        for step in steps:
            world.skip(seconds=(datetime.fromisoformat(step["at"]) - world.clock.now()).total_seconds())
            if "write" in step:
                workload = platform.workload(step["service"], step.get("environment", "production"))
                platform.enact(workload, step["write"], "handrail")
            elif "startup" in step:
                platform.startup = step["startup"]
            else:
                getattr(platform, step["method"])(step["service"], **step["arguments"])

    def _restore_slack(self, stored):
        state = self.world.slack.state
        self._restored = {Message(state.workspace, **fields) for fields in stored["messages"]}
        for message in sorted(self._restored, key=lambda message: message.ts):
            state.messages[message.channel, message.ts] = message
        self.messages = {name: state.messages[tuple(key)] for name, key in stored["names"].items()}
        self.forms = {name: state.open_modal(*form) for name, form in stored["forms"].items()}
