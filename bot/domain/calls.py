"""A typed request for one action, and the names that it may use."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from difflib import get_close_matches
from itertools import islice
from operator import not_
from typing import Any, Literal, Protocol

from pydantic import Field

from backends.contract import Value

MOST_MEMBERS = 30  # changes on one card
EXCLUDING = "excluding"  # the argument that lists the names to leave out
_LIST = re.compile(r", ?(?:and )?| and ")
_THEN = re.compile(r",?(?: and)? then ")
Reading = Literal["drop-edits", "keep-config", "main", "canary", "promote"]


class Options(Value):
    """Readings of a request that only a button can choose, never a model."""

    reading: Reading | None = None
    changes: tuple[int, ...] = ()  # the ledger's writes that a rollback undoes, each with its change set
    # And only this much of those change sets.
    aspect: Literal["replicas", "schedule", "silence", "state"] | None = Field(None, exclude_if=not_)
    # Change sets whose config goes back, since another service's rollback on the same card takes them back.
    sets: tuple[str, ...] = Field((), exclude_if=not_)
    # When its button was shown. Whatever has been decided since then stands.
    as_of: datetime | None = Field(None, exclude_if=not_)
    # Operations of a card that was stopped. They vouch for this one as an earlier wave does.
    follows: tuple[str, ...] = Field((), exclude_if=not_)
    skip: int = 0  # entries of a feed that earlier pages showed
    pause_sync: bool = False
    lift: str | None = None  # the silence to end


class Call(Value):
    action: str
    arguments: dict[str, Any]  # valid for the action's `Arguments`, with canonical names
    options: Options = Options()
    then: tuple["Call", ...] = ()  # each is previewed once the one before it has succeeded
    also: tuple["Call", ...] = ()  # on the same card
    wave: int = 0  # it starts once those with a lower number have succeeded

    def with_arguments(self, **arguments: object) -> "Call":
        return self.model_copy(update={"arguments": self.arguments | arguments})

    def without_exception(self) -> "Call":
        """As an action sees it, once the names after `except` have been left out."""
        arguments = {name: value for name, value in self.arguments.items() if name != EXCLUDING}
        return self.model_copy(update={"arguments": arguments})

    def with_options(self, **options: object) -> "Call":
        """On all that its card covers."""
        also = tuple(each.with_options(**options) for each in self.also)
        return self.model_copy(update={"options": self.options.model_copy(update=options), "also": also})

    @property
    def excluded(self) -> list[str]:
        return list(dict.fromkeys(filter(None, _LIST.split(self.arguments.get(EXCLUDING) or ""))))

    @property
    def parts(self) -> list["Call"]:
        """One call for each name in "checkout and auth" and "staging then eu and us", and for `also`."""
        services = dict.fromkeys(_LIST.split(self.arguments.get("service") or ""))
        waves = _THEN.split(self.arguments.get("environment") or "")
        own = (
            self.model_copy(update={"also": (), "wave": self.wave + number}).with_arguments(
                **{key: name for key, name in (("service", service), ("environment", place)) if name}
            )
            for number, wave in enumerate(waves)
            for place in dict.fromkeys(_LIST.split(wave))
            for service in services
        )
        # One more than a card holds is enough to refuse it.
        return [*islice(own, MOST_MEMBERS + 1)] + [part for other in self.also for part in other.parts]


def together(calls: Sequence[Call]) -> Call:
    """For one card. Where only the names differ, it lists them, so that a reply can correct them all."""
    if len(calls) == 1:
        return calls[0]
    waves: dict[int, dict[str, None]] = {}
    for call in calls:
        waves.setdefault(call.wave, {})[call.arguments.get("environment") or ""] = None
    services = dict.fromkeys(call.arguments.get("service") or "" for call in calls)
    places = " then ".join(" and ".join(wave) for wave in waves.values())
    listed = calls[0].with_arguments(service=" and ".join(services), environment=places)
    same = len(listed.parts) == len(calls) and all(part in calls for part in listed.parts)
    return listed if same else calls[0].model_copy(update={"also": tuple(calls[1:])})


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

    services: Mapping[str, tuple[str, ...]]  # name to aliases, with the groups
    environments: Mapping[str, tuple[str, ...]]  # with the pipelines
    default_environment: str | None = None
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # name to services, in deploy order
    pipelines: Mapping[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)  # name to waves
    settings: frozenset[str] = frozenset()  # the names that some service allows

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
