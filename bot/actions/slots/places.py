"""Which service, and where."""

from dataclasses import dataclass

from bot.actions.slots.base import Command, Slot, Unfinished
from bot.domain.calls import Catalogue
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
        return not (self.unless and call.has(self.unless))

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


def _besides_the_source(call: Unfinished) -> list[str]:
    others = [name for name in call.catalogue.environments if name != call.value(Source)]
    return [name for name in others if name not in call.catalogue.pipelines]
