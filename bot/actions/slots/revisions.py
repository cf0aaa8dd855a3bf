"""Which version to run, or to go back to."""

import re
from dataclasses import dataclass

from bot.actions.slots.base import Command, Misfit, Slot, Unfinished
from bot.actions.slots.places import Source
from bot.actions.slots.times import Since
from bot.domain.doubts import Doubt, choice

LAST_STABLE, LAST_CHANGE = "last-stable", "last-change"
LAST_OF_KIND = {f"last-{kind}-change": kind for kind in ("image", "env", "resources", "replicas", "config")}
FLOATING = frozenset({"latest", "newest"})


@dataclass(frozen=True, kw_only=True)
class RevisionSlot(Slot):
    hint: str = "a revision to deploy or roll back to"

    longest = 300
    typed_as_is = False

    def doubt(self, value: object) -> Doubt | None:
        if str(value).casefold() not in FLOATING:
            return None
        return choice(self.name, f"`{value}` can change under you. Which version, tag or commit do you mean?")


@dataclass(frozen=True, kw_only=True)
class Revision(RevisionSlot):
    """A tag, digest or commit. It is asked for unless the call has a Source."""

    description: str = "A tag, digest or commit; never `latest`"
    bare: bool = True
    sample: str | None = "v1.4.2"

    @property
    def needed(self) -> bool:
        return True

    def parse_bare(self, command: Command, word: str) -> str | None:
        if not (command.has_service or re.match(r"v?[0-9]", word.lower())):
            return None
        if not command.could_be_revision(word):
            raise Misfit
        return word

    def ask(self, call: Unfinished) -> Doubt | None:
        if call.value(Source):
            return None
        return choice(self.name, f"Which version, tag or commit should I {call.action}?")


@dataclass(frozen=True, kw_only=True)
class Target(RevisionSlot):
    description: str = (
        f"`{LAST_STABLE}`, or a revision seen healthy. `{LAST_CHANGE}` only to undo a change of env, config, "
        "resources or replicas"
    )
    keywords: tuple[str, ...] = ("to",)
    sample: str | None = "v1.4.1"

    def parse(self, command: Command, keyword: str) -> str | None:
        word = command.take()
        if word.lower() in (LAST_STABLE, LAST_CHANGE, *LAST_OF_KIND):
            return word.lower()
        return word if command.could_be_target(word) else None

    def summary(self, value: object) -> str:
        return "" if value == LAST_STABLE else self.spell(value)

    def assume(self, call: Unfinished) -> str | None:
        return None if call.has(Since) else LAST_STABLE
