"""Picks up a changed config. A bad one is reported, and the old one stays."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from backends.limits import read_file
from bot.app.assembly import Handrail
from bot.app.registry import Registry
from bot.config.installed import BadPlugin
from bot.config.loading import LARGEST, ConfigError, load
from bot.config.resolved import Config
from bot.domain.place import Place
from bot.domain.plugin_faults import PluginFault
from bot.domain.replies import block, say
from bot.store import outbox
from bot.store.database import StoreError, read_url

log = logging.getLogger(__name__)
EVERY = 1.0
NEEDS_A_RESTART = ("database", "listen")


class Reloader:
    """Make it before the bot starts, so that a change during start-up is not missed."""

    def __init__(
        self,
        bot: Handrail,
        path: Path,
        registry: Registry,
        started: Config,
        before_use: Callable[[Config], None] = lambda _: None,
    ) -> None:
        self._bot, self._path, self._registry = bot, path, registry
        self._started = {key: getattr(started.file, key) for key in NEEDS_A_RESTART}
        self._before_use = before_use
        self._handled = self._last_seen = self._fingerprint()

    async def look(self) -> None:
        seen, self._last_seen = self._last_seen, self._fingerprint()
        # The same on two looks, so that a half-written file is not taken for the new config.
        if self._last_seen == self._handled or self._last_seen != seen:
            return
        await self._bot.runtime.store.ping()  # a large file is not parsed over and over during an outage
        config: Config | ConfigError | StoreError
        try:
            config = await asyncio.to_thread(load, self._path, self._registry)
            if config.file.database != self._started["database"]:
                read_url(config.file.database, config.folder)  # The next start would fail on it.
        except (ConfigError, StoreError) as error:
            config = error
        if self._fingerprint() != seen:  # written to while it was read
            return
        if isinstance(config, Exception):
            await self._report_bad(seen, str(config))
        else:
            await self._use(seen, config)
        self._handled = seen  # not if the database was away: the next look tries again

    async def _use(self, seen: str, config: Config) -> None:
        fixed = [key for key, value in self._started.items() if getattr(config.file, key) != value]
        words = "The config was reloaded." + (
            f" The new {' and '.join(fixed)} will apply after a restart." if fixed else ""
        )
        self._before_use(config)
        try:
            await self._bot.reconfigure(config, words, seen)
        except (BadPlugin, PluginFault) as error:
            await self._report_bad(seen, str(error))
        else:
            log.info("%s", words)

    async def _report_bad(self, seen: str, problem: str) -> None:
        words, runtime = "The changed config is not valid, so I am keeping the old one.", self._bot.runtime
        log.error("%s\n%s", words, problem)
        if channel := runtime.config.file.slack.audit_channel:
            async with runtime.store.write() as tx:  # keyed so that replicas say it once between them
                key = f"config:{seen}:{tx.now:%Y%m%d%H}"
                await outbox.post(
                    tx, key, Place(channel=channel), say(words, tone="bad").plus(block(problem))
                )

    def _fingerprint(self) -> str:
        try:
            return hashlib.sha256(read_file(self._path, LARGEST)).hexdigest()
        except OSError as error:
            return f"unreadable {error.errno}"
