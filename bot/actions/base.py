"""What an action is.

An action turns arguments into a plan or a report. It never writes: approval, locking, staleness,
verification and audit happen in `bot.operations`, so an action cannot forget them.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from backends.contract import Change, Value
from bot.actions.slots import Environment, Excluding, Flag, Service, Slot
from bot.actions.view import CardView, CoreView, EstateView
from bot.config import resolved
from bot.config.resolved import Config
from bot.domain.calls import EXCLUDING, Call
from bot.domain.ledger import Kind
from bot.domain.plans import Plan
from bot.domain.replies import Reply

S = TypeVar("S", bound=Slot)


class Arguments(BaseModel):
    """Every field is annotated with a slot. Their order is that of the usage line."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class ServiceArguments(Arguments):
    service: Annotated[str, Service()]
    environment: Annotated[str, Environment()]


class Report(Value):
    """A read's typed answer. Agents get its fields, and people its reply."""

    def reply(self) -> Reply:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    summary: str  # for models and agents
    arguments: type[Arguments] = ServiceArguments
    # How people ask for it. The embedded model learns from all of them, and LLMs see the first two.
    examples: tuple[str, ...] = ()
    embedded: bool = True  # whether the embedded reader may pick it; an LLM is offered every action
    needs: type[Change] | Literal["logs"] | None = None  # it is refused on a platform that lacks this
    # Whether the config gives it any use. A small model does better without the rest.
    is_set_up: Callable[[Config], bool] = lambda _: True
    set_up_with: str = ""  # the key that it cannot work without

    @property
    def changes(self) -> bool:
        return isinstance(self, ChangeAction)

    @cached_property
    def inputs(self) -> type[Arguments]:
        """What a request may give: its own arguments, and if it can cover several, those to leave out."""
        if not (self.changes or (isinstance(self, ReadAction) and self.survey)):
            return self.arguments
        if EXCLUDING in self.arguments.model_fields:
            raise ValueError(f"the argument {EXCLUDING} of {self.name} has a name that Handrail uses")
        more: dict[str, Any] = {EXCLUDING: (Annotated[str | None, Excluding()], None)}
        return create_model(self.arguments.__name__, __base__=self.arguments, **more)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(
            slot.bound(name, given.is_required())
            for name, given in self.inputs.model_fields.items()
            for slot in given.metadata
            if isinstance(slot, Slot)
        )

    def slot(self, kind: type[S]) -> S | None:
        return next((slot for slot in self.slots if isinstance(slot, kind)), None)

    def misfit(self, error: ValidationError) -> str:
        """What is wrong with its arguments, in the units that people use: "that count: …"."""
        first = error.errors()[0]
        slot = next((each for each in self.slots if first["loc"][:1] == (each.name,)), None)
        bounds = {
            "le": "the most is {}",
            "ge": "the least is {}",
            "max_length": "the longest is {} characters",
        }
        bound = next(
            (bounds[key].format(n) for key, n in first.get("ctx", {}).items() if key in bounds), None
        )
        cause = (
            (slot and slot.out_of_range(first["input"]))
            or bound
            or first["msg"].removeprefix("Value error, ")
        )
        return f"that {slot.label if slot else 'request'}: {cause[:1].lower()}{cause[1:].rstrip('.')}"

    @cached_property
    def environment_last(self) -> tuple[Slot, ...]:
        return tuple(sorted(self.slots, key=lambda slot: isinstance(slot, Environment)))

    def described(self, arguments: Mapping[str, Any]) -> str:
        """Such as "scale checkout to 8 in staging"."""
        given = [(slot, arguments.get(slot.name)) for slot in self.environment_last]
        parts = [slot.summary(value) for slot, value in given if value is not None]
        flag = self.slot(Flag)
        return " ".join(filter(None, (flag.verb if flag and arguments.get(flag.name) else self.name, *parts)))

    @cached_property
    def usage(self) -> str:
        """The exact command."""
        return " ".join(filter(None, (self.name, *(slot.usage for slot in self.slots))))


@dataclass
class Spread:
    """The operations that a request comes to."""

    calls: list[tuple[resolved.Service, Call]] = field(default_factory=list)  # in order
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    subject: str | None = None  # for the title, in place of the services: "the changes since 14:00"


@dataclass(frozen=True, kw_only=True)
class ChangeAction(Action):
    plan: Callable[[Any, CoreView], Awaitable[Plan]]
    verb: str = ""  # in a card's title, if that is not its name
    # Given a call for each service that a request names, it gives the calls that the card is to have.
    expand: Callable[[Sequence[tuple[resolved.Service, Call]], CardView], Awaitable[Spread]] | None = None
    # A button for it does nothing once a later change of one of these kinds has overtaken the button.
    yields_to: tuple[Kind, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ReadAction(Action):
    read: Callable[[Any, CoreView], Awaitable[Report]] | None = None  # of one service
    reports: tuple[type[Report], ...]
    survey: Callable[[Any, EstateView], Awaitable[Report]] | None = None  # of several, or with none named
    surveys: Callable[[Mapping[str, Any]], bool] = lambda _: False  # even one service, with these arguments


Actions = Mapping[str, Action]  # by name, as the registry hands them down
