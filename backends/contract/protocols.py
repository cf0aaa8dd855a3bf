"""What a backend implements."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

from backends.contract.base import Clock, Json, Settings
from backends.contract.changes import Attempt, Change, ChangeStatus, Planner, Prepared, Step
from backends.contract.diagnosis import Inspection
from backends.contract.errors import BackendError, Refused
from backends.contract.observations import (
    ConfigSource,
    Coverage,
    Difference,
    Evidence,
    Finding,
    Instance,
    LogSnapshot,
    Observation,
    Silenced,
    Traffic,
    Variables,
    Version,
)


class Writer(Protocol):
    @property
    def changes(self) -> Mapping[type[Change], Planner]:
        """All that it can do for this service. No I/O. A subclass of a listed change is not handled."""

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        """Read, check the precondition, `await attempt.record(intent)`, write, and return a receipt.

        A retry repeats all of these. Where the platform allows, the write is conditional on what
        the intent recorded, so that a worker that wakes after losing its lease cannot land it.
        """

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        """Fence off any write still in flight, then give its receipt if it landed.

        "no" promises that it never will, so the step is safe to apply again.
        """

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        """Whether `seen` shows our change. Called about once a second while verifying."""


class Observer(Protocol):
    async def observe(self) -> Observation:
        """A fresh reading."""

    async def explain(self, instance: Instance | None) -> Evidence:
        """Events and log tail of an instance or a run, or of the workload. Never raises."""

    def compare(self, before: Version, after: Version) -> tuple[Difference, ...]: ...


class Snapshots(Protocol):
    """Reads and combines versions field by field, by the paths of `Observer.compare`. No I/O."""

    def values(self, version: Version) -> Mapping[str, str]:
        """Unredacted."""

    def blend(self, version: Version, fields: Mapping[str, Version]) -> Version:
        """`version`, with each of these fields as it is in the version beside it. It is fit for `Restore`."""


class Logs(Protocol):
    async def read(self, since: timedelta, limit_bytes: int) -> LogSnapshot:
        """The newest lines of every instance, `limit_bytes` in all."""


class Metrics(Protocol):
    """`instances` narrows a reading to those; None means the whole service. No data is None, never 0."""

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> Traffic | None: ...

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None: ...

    async def coverage(self, query: str | None, instances: Sequence[str], window: timedelta) -> Coverage:
        """Of `value` with that query, or of `traffic` with None."""

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        """Whether the count of errors had any series. None where there is no query to get wrong."""

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        """The service's error rate over time, for a chart."""


class Silences(Protocol):
    async def active(self) -> Sequence[Silenced]: ...

    async def check(self) -> Finding: ...


PULL_REQUEST = "pull_request"  # in the receipt of a step that opened one, its number


class PullRequests(Protocol):
    async def is_open(self, number: int) -> bool: ...

    async def close(self, number: int, why: str) -> bool:
        """False if it was merged first."""


@dataclass(frozen=True)
class Target:
    """A service in an environment."""

    service: str
    environment: str
    placement: Settings  # of the type that its backend's kind declares


@dataclass(frozen=True)
class Binding:
    writer: Writer
    observer: Observer
    logs: Logs | None = None
    metrics: Metrics | None = None  # the platform's own; a configured Prometheus comes first
    # What queries and alerts know it by: `namespace`, and `pods`, a pattern for all its instances.
    labels: Mapping[str, str] = field(default_factory=dict)
    # Why the writer lacks a change, where there is more to say than that it does.
    refusals: Mapping[type[Change], str] = field(default_factory=dict)
    addresses: frozenset[str] = frozenset()  # see AlsoMoved
    # Whether its owner's automatic sync is off now. Set wherever a plan can pause one.
    sync_is_off: Callable[[], Awaitable[bool]] | None = None
    config: Callable[[], Awaitable[Sequence[ConfigSource]]] | None = None  # a fresh reading
    # Given this service's plan and a joint one with the same `shared` place, it gives the joint one with
    # this service's part in it. Doing that twice changes nothing.
    join: Callable[[Prepared, Prepared], Awaitable[Prepared]] | None = None
    # For a diagnosis. Unless told to be thorough, it reads only what can be wrong beside healthy instances.
    inspect: Callable[[Observation, bool], Awaitable[Inspection]] | None = None
    # A cheaper `observe`, from the watch where that is proven current. No change is ever planned from it.
    glance: Callable[[], Awaitable[Observation]] | None = None
    # Without these, a `Restore` says what to keep by `keep_edits_since` alone.
    snapshots: Snapshots | None = None
    pull_requests: PullRequests | None = None
    # The literal values in a recorded version, so that its secrets are hidden in alerts too. No I/O.
    variables: Callable[[Version], Variables] | None = None

    def handles(self, kind: type[Change]) -> bool:
        return kind in self.writer.changes

    async def prepare(self, change: Change, *, pause_sync: bool = False) -> Prepared:
        kind = type(change)
        if (planner := self.writer.changes.get(kind)) is None:
            lacking = f"This service's platform has no {kind.__name__} change. Use the platform's own tools."
            raise Refused(self.refusals.get(kind, lacking))
        return await planner(change, pause_sync)


@dataclass(frozen=True)
class WatchEvent:
    target: Target
    seen: Observation | BackendError


class Backend(Protocol):
    def bind(self, target: Target) -> Binding:
        """No I/O: a platform that is down must not stop the bot from starting."""

    def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        """Each target at first, then whenever it changes. Never ends; failures are yielded."""

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]: ...

    async def close(self) -> None: ...


@runtime_checkable
class Finder(Protocol):
    """A backend that can look for what the config lacks."""

    async def find(self, name: str, targets: Sequence[Target]) -> Sequence[Json]:
        """The placement keys of each thing with that name that is none of `targets`."""


@dataclass(frozen=True)
class Host:
    """What the process lends to a backend."""

    clock: Clock
    environ: Mapping[str, str]
    folder: Path  # relative paths in the config start here
    secret: Callable[[str], None]  # call with every credential, so that it is redacted from then on


@dataclass(frozen=True)
class BackendKind:
    settings: type[Settings]  # a block under `backends:`, without its `kind`
    placement: type[Settings]  # its keys on an environment or a service, such as `namespace`
    open: Callable[[Any, Host], Backend]  # takes an instance of `settings`; no network I/O
