"""A typed request for one action, and the names that it may use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, Protocol

from backends.contract import Value


class Options(Value):
    """Readings of a request that only a button can choose, never a model."""

    reading: Literal["drop-edits", "main", "canary", "promote"] | None = None
    pause_sync: bool = False


class Call(Value):
    action: str
    arguments: dict[str, Any]  # valid for the action's `Arguments`, with canonical names
    options: Options = Options()
    then: tuple["Call", ...] = ()  # each is previewed once the one before it has succeeded


class Located(Protocol):
    @property
    def service(self) -> str: ...

    @property
    def environment(self) -> str: ...


def call_on(subject: Located, action: str, options: Options | None = None, **arguments: object) -> Call:
    names = {"service": subject.service, "environment": subject.environment}
    return Call(action=action, arguments=names | arguments, options=options or Options())


@dataclass(frozen=True)
class Catalogue:
    """All that a model is told about the team's systems."""

    services: Mapping[str, tuple[str, ...]]  # name to aliases
    environments: Mapping[str, tuple[str, ...]]
    default_environment: str | None = None

    def service(self, word: str) -> str | None:
        return _canonical(word, self.services)

    def environment(self, word: str) -> str | None:
        return _canonical(word, self.environments)


def _canonical(word: str, names: Mapping[str, tuple[str, ...]]) -> str | None:
    if word in names:
        return word
    wanted = word.casefold()
    for name, aliases in names.items():
        if any(wanted == spelling.casefold() for spelling in (name, *aliases)):
            return name
    return None


def nearest(word: str, names: Iterable[str], most: int = 3) -> list[str]:
    """The closest names, or any few when none is close, so that a refusal always shows a way on."""
    spelled = {name.casefold(): name for name in names}
    word = word.casefold()[:100]
    close = get_close_matches(word, spelled, most, 0.6) or get_close_matches(word, spelled, most, 0)
    return [spelled[name] for name in close]
