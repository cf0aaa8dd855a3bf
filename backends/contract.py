"""What the bot needs from a platform, in words that fit every platform.

A service binds, per environment, a writer, an observer, and optionally logs and metrics. Backends
report facts and carry out steps. Approval, locking, judging and audit happen above them.

Every model here may be stored as JSON, so a new field needs a default.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Protocol

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_serializer, field_validator

Json = dict[str, Any]
FieldPath = tuple[str, ...]  # the keys that lead to a field: ("spec", "paused")


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Settings(BaseModel):
    """A block of the config file. Unknown keys are errors, and `name: 42` is a name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


# Time


class Clock(Protocol):
    def now(self) -> datetime: ...

    async def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


# Errors. Each message is a full sentence for a person: the cause, then the next step.


class BackendError(Exception):
    """Anything that a platform call is expected to raise."""


class Unreachable(BackendError):
    """Temporary, and nothing was written."""


class Unclear(BackendError):
    """A write was sent and its answer was lost. Ask `landed` before sending it again."""


class Stale(BackendError):
    """Something that the step was planned against has moved, so nothing was written."""


class Refused(BackendError):
    """Permanent, and nothing was written: no permission, no such workload, an admission rule."""


class UnknownRevision(Refused):
    def __init__(self, message: str, known: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.known = tuple(known)


class Owned(Refused):
    """A GitOps controller would revert the write."""

    def __init__(self, message: str, *, can_pause: bool = False) -> None:
        super().__init__(message)
        self.can_pause = can_pause  # the same change with `pause_sync` may be prepared


# Observations


class Version(Value):
    """Exactly what a set of instances runs."""

    revision: str  # what people call it: a tag or a short commit
    artifact: str  # as the platform spells it: an image reference or a commit
    release: str | None = None  # digest or commit; None until the platform has resolved the artifact
    config: str = ""  # fingerprint of everything but the artifact and restart stamps
    rollout: str = ""  # changes whenever instances are replaced, restarts included
    snapshot: Json = {}  # what restoring it takes; unredacted, and read only by its backend
    barrier: str | None = None  # why going back past this release is unsafe, such as a migration
    tool: str | None = None  # what last wrote it, such as "kubectl" or "helm"
    since: datetime | None = None  # when it went out, if the platform knows
    # An artifact can pair a name with a release that it does not stand for. The release is what runs.
    misnamed: str | None = None  # that name, where `revision` has been corrected
    unconfirmed: bool = False  # nothing confirmed that `revision` is what people call this release


TroubleKind = Literal[
    "crash", "oom", "image", "config", "probe", "init", "unschedulable", "evicted", "quota", "admission",
    "paused", "build", "other",
]  # fmt: skip


class Trouble(Value):
    kind: TroubleKind
    message: str  # follows "1 of 3 new pods": "exited with code 1". A full sentence for a whole workload.
    hopeless: bool  # False while waiting may still cure it


class Instance(Value):
    """A pod, or whatever the platform runs. Ones that are shutting down are left out."""

    name: str
    ready: bool
    ready_since: datetime | None = None
    restarts: int = 0
    trouble: Trouble | None = None
    last_exit: Trouble | None = None  # why it last restarted, even if it is ready again


class Cohort(Value):
    version: Version
    desired: int
    instances: tuple[Instance, ...] = ()

    @property
    def ready(self) -> tuple[Instance, ...]:
        return tuple(instance for instance in self.instances if instance.ready)


class Stage(Value):
    """How far a controller that runs releases in steps of its own has got."""

    controller: str  # "Argo Rollouts"
    state: Literal["idle", "running", "waiting", "aborted"]  # it is `waiting` for a person
    detail: str = ""  # a full sentence: "Argo Rollouts is at step 2 of 5."
    steerable: bool = False  # it takes Promote and Abort


class Observation(Value):
    identity: str  # changes when the workload is deleted and made again
    generation: int  # never falls for one identity, so that a late observation can be told apart
    live: Cohort  # the version that the platform is running or moving to
    settled: bool  # the platform has finished: all wanted instances run `live` and no old ones remain
    previous: tuple[Cohort, ...] = ()  # older versions that still have instances, oldest first
    canary: Cohort | None = None
    trouble: Trouble | None = None  # of the whole workload: quota, paused, a failed build
    autoscaler: str | None = None  # "HPA checkout (2 to 10)"
    owner: str | None = None  # "Argo CD application shop"
    stage: Stage | None = None
    noun: str = "pod"
    stopping: int = 0  # instances that are shutting down: in no cohort, but running still
    taken_at: datetime | None = None  # the core sets it; a backend that answers from a cache must itself

    @property
    def serving(self) -> tuple[Cohort, ...]:
        return tuple(each for each in (self.live, *self.previous, self.canary) if each and each.ready)

    @property
    def is_down(self) -> bool:
        return self.live.desired > 0 and not self.serving


# An instance's environment, by name and value. The core hides those that look secret, and stores none.
Variables = tuple[tuple[str, str], ...]


class Evidence(Value):
    events: tuple[str, ...] = ()
    log_tail: str = ""  # unredacted; whole lines only
    variables: Variables = Field(default=(), repr=False)


@dataclass(frozen=True)
class LogStream:
    instance: str
    lines: Sequence[str]  # unredacted; whole lines only
    times: Sequence[str]  # one a line, in UTC and of one width, so that they sort as text
    previous: bool = False  # the last run of a container that has crashed since
    cut: bool = False  # older lines were left out to stay within the limit
    variables: Variables = field(default=(), repr=False)
    begins: datetime | None = None  # set where the log has nothing as old as was asked for


@dataclass(frozen=True)
class LogSnapshot:
    streams: Sequence[LogStream]
    notes: Sequence[str] = ()  # what could not be read, or was left out


class Traffic(Value):
    requests: float
    errors: float

    @property
    def rate(self) -> float:
        return self.errors / self.requests if self.requests else 0.0


class Coverage(Value):
    """What the samples behind a reading cover."""

    until: datetime | None  # every instance that has samples has them up to here; None if that cannot be told
    missing: tuple[str, ...] = ()  # instances with none
    # Errors that a counter already had at its first sample, which no increase shows:
    early_errors: float = 0  # at least this many in all, from counters that began within the window
    unread_errors: float = 0  # in counters that have only that one sample so far


class Finding(Value):
    """One line of `handrail doctor`."""

    subject: str
    ok: bool
    detail: str = ""
    fix: str = ""


# Changes


class Change(Value):
    """Something to ask of a platform. A plug-in may add its own, for a backend that lists it."""


class Deploy(Change):
    revision: str
    release: str | None = None  # use this very digest or commit instead of resolving the revision


class StartCanary(Change):
    """Run a revision on a few instances beside the main ones. `revision` and `release` are as in Deploy."""

    revision: str
    release: str | None = None
    count: int


class Restore(Change):
    version: Version
    keep_edits_since: Version | None = None  # carry over what was edited between this and now


class Scale(Change):
    replicas: int


class Restart(Change):
    pass


class RemoveCanary(Change):
    pass


class PromoteCanary(Change):
    pass


class Promote(Change):
    """Let the controller of a staged release go on to its next step."""


class Abort(Change):
    """Have the controller of a staged release go back to the stable instances."""


class SetFields(Change):
    """Set fields of the workload's own definition, by the platform's own paths. None removes one.

    A map or a list replaces the old one whole. Fields that have a change of their own, such as the
    count and the containers, are refused, as are identity, status and Handrail's own labels.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    fields: Mapping[FieldPath, JsonValue]

    @field_serializer("fields", when_used="json")
    def _as_pairs(self, fields: Mapping[FieldPath, JsonValue]) -> list[tuple[FieldPath, JsonValue]]:
        return list(fields.items())  # a key in JSON can only be text

    @field_validator("fields", mode="before")
    @classmethod
    def _from_pairs(cls, fields: Any) -> Any:
        return {tuple(path): value for path, value in fields} if isinstance(fields, list) else fields


class Undo(Change):
    """Put back what `Prepared.undo` or `Prepared.resume` recorded. Stale if our value is no longer live."""

    record: Json


class Difference(Value):
    """Safe to show: values that may be secret, such as literal env values, are already hidden."""

    field: str
    before: str | None
    after: str | None


class Step(Value):
    """One write. The first step's precondition covers the whole plan."""

    description: str
    precondition: Json
    payload: Json


class Prepared(Value):
    steps: tuple[Step, ...]  # empty when the platform is already as asked
    before: str  # for the card: "v1.4.2", "3 replicas"
    after: str
    # What to verify afterwards: the main instances through `hold`, the canary's, only that the count
    # is ready, or only that the write stands.
    verify: Literal["rollout", "canary", "count", "write"]
    goal: Json = {}  # for `Writer.change_status`
    version: Version | None = None  # what will be live; `config` is "" when it cannot be foreseen
    differences: tuple[Difference, ...] = ()
    diff: str = ""  # a file's unified diff, where the change is a commit
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    replaces_instances: bool | None = None
    undo: Json | None = None  # every scale has one, and a SetFields that has steps
    can_pause: bool = False  # automatic sync will undo this, and `pause_sync` would prevent that
    resume: Json | None = None  # set when the plan pauses automatic sync
    also: tuple["AlsoMoved", ...] = ()


class AlsoMoved(Value):
    """Another workload that the same write moves, such as one that shares a tag."""

    name: str  # "Deployment worker in shop"
    addresses: tuple[str, ...]  # it is each configured service whose binding has one of these
    change: Prepared  # with no steps; that service's own writer reads the goal
    certain: bool = True  # False where it only may move
    anonymous: bool = False  # it is the plan's own workload, unless another service has its address


class ChangeStatus(Value):
    """Whether the platform has taken up a written change."""

    state: Literal["pending", "live", "superseded", "failed"]
    detail: str = ""  # a full sentence: "Committed as 3f9c2ab, but nothing synced it."
    link: str | None = None  # a pull request or a deploy's page
    # Of a change that is live, in full sentences:
    unfinished: str | None = None  # what is still to come, such as a hook; nothing succeeds till then
    failure: str | None = None  # how it has failed, whatever the instances say
    result: str = ""  # what the verdict should add
    evidence: Evidence | None = None  # of the failure, or of a `failed` state


@dataclass(frozen=True)
class Attempt:
    """One try at one step."""

    operation: str  # 12 lower-case letters and digits
    requester: str
    approvers: Sequence[str]
    record: "Recorder"


class Recorder(Protocol):
    async def __call__(self, intent: Json, /) -> None:
        """Commit the intent under the worker's lease. Let whatever it raises pass."""


# Takes a change of the type that it is listed under, and whether to pause automatic sync. Plans it against
# what is live, by dry run where there is one, and writes nothing.
Planner = Callable[[Any, bool], Awaitable[Prepared]]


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
        """Events and log tail of an instance, or of the workload. Gives what it can; never raises."""

    def compare(self, before: Version, after: Version) -> tuple[Difference, ...]: ...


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
