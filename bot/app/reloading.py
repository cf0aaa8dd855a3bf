"""Picks up a changed config. A bad one is reported, and the old one stays."""

import asyncio
import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

from bot.app.assembly import Handrail
from bot.app.registry import Registry
from bot.config.installed import BadPlugin
from bot.config.loading import ConfigError, load
from bot.config.settings import Config
from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.plugin_faults import PluginFault
from bot.domain.replies import block, say, text
from bot.operations.lifecycle import Lifecycle
from bot.store import audit, outbox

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
        self._started, self._before_use = started.file, before_use
        self._handled = self._last_seen = self._fingerprint()

    async def look(self) -> None:
        seen, self._last_seen = self._last_seen, self._fingerprint()
        # The same on two looks, so that a half-written file is not taken for the new config.
        if self._last_seen == self._handled or self._last_seen != seen:
            return None
        config: Config | ConfigError
        try:
            config = await asyncio.to_thread(load, self._path, self._registry)
        except ConfigError as error:
            config = error
        if self._fingerprint() != seen:  # written to while it was read
            return None
        self._handled = seen
        if isinstance(config, ConfigError):
            return await self._report_bad(str(config))
        runtime = self._bot.runtime
        fixed = [key for key in NEEDS_A_RESTART if getattr(config.file, key) != getattr(self._started, key)]
        self._before_use(config)
        try:
            await self._bot.reconfigure(config)
        except (BadPlugin, PluginFault) as error:
            return await self._report_bad(str(error))
        words = "The config was reloaded." + (
            f" The new {' and '.join(fixed)} will apply after a restart." if fixed else ""
        )
        log.info("%s", words)
        async with runtime.store.write() as tx:
            noted = await audit.append(tx, "configured", SYSTEM, {"sha256": seen, "summary": words})
            await Lifecycle(runtime).publish(tx, noted, text(words))
        return None

    async def _report_bad(self, problem: str) -> None:
        words, runtime = "The changed config is not valid, so I am keeping the old one.", self._bot.runtime
        log.error("%s\n%s", words, problem)
        if channel := runtime.config.file.slack.audit_channel:
            async with runtime.store.write() as tx:  # keyed so that replicas say it once between them
                key = f"config:{self._handled}:{tx.now:%Y%m%d%H}"
                await outbox.post(
                    tx, key, Place(channel=channel), say(words, tone="bad").plus(block(problem))
                )

    def _fingerprint(self) -> str:
        try:
            return hashlib.sha256(self._path.read_bytes()).hexdigest()
        except OSError:
            return "unreadable"
