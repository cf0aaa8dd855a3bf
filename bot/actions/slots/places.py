"""Which service, where, and what is left out."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.actions.slots.base import Command, Slot, Unfinished
from bot.actions.slots.texts import WHICH_POD
from bot.domain.calls import EXCLUDING, Catalogue
from bot.domain.doubts import MOST_CHOICES, Doubt, choice, unknown
from bot.domain.replies import Input

LONGEST_LIST = 2000  # characters


@dataclass(frozen=True, kw_only=True)
class Service(Slot):
    description: str = "A service from the catalogue"
    bare: bool = True
    sample: str | None = "checkout"
    unless: type[Slot] | None = None  # it is asked for, and taken from the thread, unless the call has this

    typed_as_is = False

    longest = LONGEST_LIST

    @property
    def needed(self) -> bool:
        return self.required or self.unless is not None

    def borrows(self, call: Unfinished) -> bool:
        return not (self.unless and call.has(self.unless)) or call.value(self.unless) == WHICH_POD

    def summary(self, value: object) -> str:
        return str(value)

    def ask(self, call: Unfinished) -> Doubt | None:
        if not (self.needed and self.borrows(call)):
            return None
        names = call.catalogue.services
        verb = f"should I {call.action}" if call.changes else f"do you want the {call.action} of"
        hint = " Tap one, or type its name." if len(names) > MOST_CHOICES else ""
        return choice(self.name, f"Which service {verb}?{hint}", names)

    def form_field(self, catalogue: Catalogue) -> Input:
        return Input(id=self.name, label="Service", options=tuple(sorted(catalogue.services)), optional=True)


@dataclass(frozen=True, kw_only=True)
class _NamesAnEnvironment(Slot):
    sample: str | None = None

    typed_as_is = False

    def parse(self, command: Command, keyword: str) -> str | Doubt | None:
        word, catalogue = command.take(), command.catalogue
        if name := catalogue.environment(word):
            return name
        likely = command.could_be_name(word) and not catalogue.service(word)
        return unknown(self.name, word, catalogue) if likely else None


@dataclass(frozen=True, kw_only=True)
class Source(_NamesAnEnvironment):
    """The environment to take a revision from. With `verb`, the command must name one."""

    keywords: tuple[str, ...] = ("from",)
    verb: str = "promote"


@dataclass(frozen=True, kw_only=True)
class Environment(_NamesAnEnvironment):
    description: str = "An environment from the catalogue"
    keywords: tuple[str, ...] = ("in", "on")
    assumed: bool = True  # whether the default one stands in when nobody names one
    overall: bool = False  # with no service, it covers every environment

    longest = LONGEST_LIST

    def parse(self, command: Command, keyword: str) -> str | Doubt | None:
        found = super().parse(command, keyword)
        return command.take_list(found, command.catalogue.environment) if isinstance(found, str) else found

    @property
    def needed(self) -> bool:
        return not self.assumed

    def summary(self, value: object) -> str:
        return self.spell(value)

    def assume(self, call: Unfinished) -> str | None:
        if self.overall and not call.value(Service):
            return None
        if self.assumed and call.catalogue.default_environment:
            return call.catalogue.default_environment
        others = _besides_the_source(call)
        return others[0] if call.value(Source) and len(others) == 1 else None

    def ask(self, call: Unfinished) -> Doubt | None:
        if not (self.required or call.value(Service)):  # an overview covers them all
            return None
        return choice(self.name, "In which environment?", _besides_the_source(call))

    def form_field(self, catalogue: Catalogue) -> Input:
        return Input(id=self.name, label="Environment", options=tuple(catalogue.environments), optional=True)

    def from_form(self, answer: str) -> str:
        return f"in {answer}"


@dataclass(frozen=True, kw_only=True)
class Excluding(Slot):
    """Every change and every read of several services has this. No action sees what it leaves out."""

    description: str = "Names to leave out: a and b"
    keywords: tuple[str, ...] = ("except", EXCLUDING)
    sample: str | None = "NAME"

    longest = LONGEST_LIST
    typed_as_is = False

    def read(self, word: str) -> None:
        return None

    def parse(self, command: Command, keyword: str) -> str | None:
        def find(word: str) -> str | None:
            """An unknown name is kept, and is refused later with the nearest known ones."""
            known = command.catalogue.service(word) or command.catalogue.environment(word)
            return known or (word if command.could_be_name(word) else None)

        command.take_if("for", "in")
        listed = (first := find(command.take())) and command.take_list(first, find)
        return listed if listed and " then " not in listed else None

    def form_field(self, catalogue: Catalogue) -> Input:
        hint = "Services, groups or environments to skip, with commas between them."
        return Input(id=self.name, label="Leave out", optional=True, hint=hint)


@dataclass(frozen=True)
class Covered:
    """The services and environments that one call comes to."""

    catalogue: Catalogue
    service: str | None
    environment: str | None
    every_service: bool = False

    def _members(self, name: str | None) -> list[str]:
        waves = self.catalogue.pipelines.get(name or "", ())
        places = [place for wave in waves for place in wave]
        return list(self.catalogue.groups.get(name or "", ())) or places or ([name] if name else [])

    @property
    def _sides(self) -> tuple[list[str], list[str]]:
        every = [name for name in self.catalogue.services if name not in self.catalogue.groups]
        return every if self.every_service else self._members(self.service), self._members(self.environment)

    @property
    def parts(self) -> list[str]:
        """Those that could be left out with something still to do."""
        return [name for side in self._sides if len(side) > 1 for name in side]

    def has_part(self, name: str) -> bool:
        """Whether the name stands for some of it, and not for all."""
        members = set(self._members(name))
        return any(members & set(side) and set(side) - members for side in self._sides)

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.has_part(name) or name in (self.service, self.environment)]


def _besides_the_source(call: Unfinished) -> list[str]:
    others = [name for name in call.catalogue.environments if name != call.value(Source)]
    return [name for name in others if name not in call.catalogue.pipelines]
