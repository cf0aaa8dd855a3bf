"""What an action is, and what it is given.

An action turns arguments into a plan or a report. It never writes: approval, locking, staleness,
verification and audit happen in the workflow, so an action cannot forget them.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from backends.contract import Binding, Change, Observation, Prepared, Value
from bot.config.settings import Service
from bot.domain.calls import Options
from bot.domain.history import History
from bot.domain.plans import Plan
from bot.domain.readings import ErrorsNow
from bot.domain.replies import Reply
from bot.domain.summaries import ServiceSummary


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ServiceArguments(Arguments):
    service: str = Field(max_length=100, description="A service from the catalogue")
    environment: str = Field(max_length=100, description="An environment from the catalogue")


@dataclass(frozen=True)
class ServiceView:
    service: Service
    binding: Binding
    now: datetime
    # Each is fetched when first awaited, so an action pays only for what it reads.
    observe: Callable[[], Awaitable[Observation]]
    history: Callable[[], Awaitable[History]]  # up to date with `observe`
    records: Callable[[], Awaitable[History]]  # as stored, which works when the platform is down
    elsewhere: Callable[[str], Awaitable[History]]  # the same service in another environment
    # Of these instances, over this long. None when no error rate is configured.
    errors: Callable[[Sequence[str], timedelta], Awaitable[ErrorsNow | None]]
    redact: Callable[[str], str]
    options: Options
    timezone: str = "UTC"  # the requester's

    async def prepare(self, change: Change) -> Prepared:
        return await self.binding.prepare(change, pause_sync=self.options.pause_sync)


class Report(Value):
    """A read's typed answer."""

    def reply(self) -> Reply:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    summary: str  # for models, agents and `help`
    usage: str  # the exact command
    arguments: type[Arguments]
    # How people ask for it. The embedded model learns from all of them, and LLMs see the first four.
    examples: tuple[str, ...]
    needs: type[Change] | Literal["logs"] | None = None
    default_environment: bool = True  # whether an environment that nobody named may be assumed

    @property
    def changes(self) -> bool:
        return isinstance(self, ChangeAction)


@dataclass(frozen=True, kw_only=True)
class ChangeAction(Action):
    plan: Callable[[Any, ServiceView], Awaitable[Plan]]


@dataclass(frozen=True, kw_only=True)
class ReadAction(Action):
    read: Callable[[Any, ServiceView], Awaitable[Report]]
    reports: tuple[type[Report], ...]
    overview: Callable[[Sequence[ServiceSummary]], Report] | None = None  # when no service is named
