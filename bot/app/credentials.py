"""The one redaction function of a process, which also knows the process's own secrets."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from backends.contract import Clock
from backends.limits import read_file
from backends.redaction import Redactor
from bot.config.resolved import Config
from bot.store.database import Store

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY)$")
SHORTEST = 8  # a shorter value, such as "true" or a service's name, would blank ordinary words
MOST_LEARNED = 100  # tokens are refreshed for as long as we run
SHORT = 300  # characters


class Secrets:
    def __init__(self) -> None:
        self._patterns: Sequence[str] = ()
        self._own: list[str] = []
        self._learned: list[str] = []
        self._rebuild()

    def __call__(self, text: str) -> str:
        return self._redact_short(text) if len(text) <= SHORT else self._redactor(text)

    def configure(self, config: Config, environ: Mapping[str, str]) -> None:
        named = set(re.findall(r'_env":"([^"]+)"', config.file.model_dump_json()))
        own = [value.strip() for name, value in environ.items() if name in named or _SECRET_NAME.search(name)]
        with suppress(ValueError):
            own.append(unquote(urlsplit(database_url(config, environ)).password or ""))
        self._patterns, self._own = (
            config.file.redaction.patterns,
            [value for value in own if len(value) >= SHORTEST],
        )
        self._rebuild()

    def learn(self, secret: str) -> None:
        if len(secret) >= SHORTEST and secret not in self._learned:
            self._learned = [*self._learned[1 - MOST_LEARNED :], secret]
            self._rebuild()

    def _rebuild(self) -> None:
        self._redactor = Redactor(self._patterns, [*self._own, *self._learned])
        # Replies and audit entries are many short texts, which mostly repeat.
        self._redact_short = lru_cache(maxsize=2048)(self._redactor)


def with_files(environ: Mapping[str, str]) -> dict[str, str]:
    """`SLACK_BOT_TOKEN_FILE=/run/secrets/token` stands for `SLACK_BOT_TOKEN`, and so on. Raises OSError."""
    files = {
        name.removesuffix("_FILE"): path
        for name, path in environ.items()
        if re.fullmatch(r"(SLACK|HANDRAIL)_\w+_FILE", name)
    }
    secrets = {name: read_file(Path(path)).decode("utf-8-sig").strip() for name, path in files.items()}
    return secrets | dict(environ)


def database_url(config: Config, environ: Mapping[str, str]) -> str:
    return environ.get("HANDRAIL_DATABASE_URL") or config.file.database


def open_store(
    config: Config, environ: Mapping[str, str], clock: Clock, redact: Secrets | None = None
) -> Store:
    """A relative path in the config starts at the config; one in the environment starts here."""
    folder = Path.cwd() if environ.get("HANDRAIL_DATABASE_URL") else config.folder
    return Store(
        database_url(config, environ),
        folder,
        clock,
        redact,
        environ.get("HANDRAIL_AUDIT_KEY", "").strip() or None,
    )
