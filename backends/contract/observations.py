"""What a platform reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from pydantic import Field

from backends.contract.addresses import Address
from backends.contract.base import Json, Value


class Difference(Value):
    """Safe to show: values that may be secret, such as literal env values, are already hidden."""

    field: str
    before: str | None
    after: str | None
    address: Address = Field(default_factory=lambda given: Address.named(given.get("field", "")))

    def beside(self, value: str | None) -> str:
        """A hidden value gets no colon, since the redactor would hide whatever follows "PASSWORD:"."""
        return f"{self.field}{'' if value and value.startswith('(hidden') else ':'} {value}"

    @property
    def is_stamp(self) -> bool:
        return self.address.kind == "stamp"


class Version(Value):
    """Exactly what a set of instances runs."""

    revision: str  # what people call it: a tag or a short commit
    artifact: str  # as the platform spells it: an image reference or a commit
    release: str | None = None  # digest or commit; None until the platform has resolved the artifact
    # What the instances call the build, if not by its `release`. It tells builds apart while that is unknown.
    build: str | None = None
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
    container: str | None = None  # that exited
    lasted: timedelta | None = None  # until it ran out of memory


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
    standby: str = ""  # a full sentence on the instances that it keeps without traffic; they are in no cohort
    pods: str = ""  # a pattern for the names of the instances that it serves from, if those are its own


class Run(Value):
    name: str
    revision: str
    state: Literal["running", "suspended", "succeeded", "failed"]
    began: datetime
    current: bool  # it was made from what is live
    manual: bool = False  # someone started it, and not the schedule
    cause: str = ""  # of a failure
    stuck: str = ""  # why it cannot start, though it counts as running: "its pod could not pull …"


class Schedule(Value):
    """Of a workload that runs to completion at set times. Its `live` cohort has no instances."""

    when: str  # "0 3 * * *", and then its time zone if it names one
    suspended: bool = False
    runs: tuple[Run, ...] = ()  # newest first
    zone: str | None = None
    last_due: datetime | None = None  # the last time that it started a run for, or else when it was made
    latest_start: timedelta | None = None  # a missed run still starts this long after its time; None is ever
    overlaps: bool = True  # a run that is due starts although another is going

    @property
    def last_result(self) -> Run | None:
        """The latest run of what is live that has ended."""
        return next((run for run in self.runs if run.current and run.state in ("succeeded", "failed")), None)

    def failed_aside(self, revision: str) -> Run | None:
        """The latest run to end, if it was a manual one of that revision with other settings, and failed."""
        last = next((run for run in self.runs if run.state in ("succeeded", "failed")), None)
        aside = last and last.manual and not last.current and last.revision == revision
        return last if last and aside and last.state == "failed" else None

    @property
    def stuck(self) -> Run | None:
        """The latest run that cannot start. Unless runs may overlap, no other starts until it is gone."""
        return next((run for run in self.runs if run.stuck), None)


class Observation(Value):
    identity: str  # changes when the workload is deleted and made again
    generation: int  # never falls for one identity, so that a late observation can be told apart
    live: Cohort  # the version that the platform is running or moving to
    settled: bool  # the platform has finished: all wanted instances run `live` and no old ones remain
    previous: tuple[Cohort, ...] = ()  # older versions that still have instances, oldest first
    canary: Cohort | None = None
    trouble: Trouble | None = None  # of the whole workload: quota, paused, a failed build
    paused: bool = False  # someone has paused its rollouts, whether or not one is under way
    autoscaler: str | None = None  # "HPA checkout (2 to 10)"
    owner: str | None = None  # "Argo CD application shop"
    bundle: str | None = None  # "Helm release shop": the workloads of one bundle are upgraded together
    autoscaler_tool: str | None = None  # what last set its range
    scale_tool: str | None = None  # what last set the count, or a job's suspension, such as "helm"
    stage: Stage | None = None
    schedule: Schedule | None = None
    config_mark: str = ""  # from a watch: it changes whenever `Binding.config` may answer differently
    noun: str = "pod"
    stopping: int = 0  # instances that are shutting down: in no cohort, but running still
    overlaps: bool = True  # an old instance still runs once a rollout has begun
    taken_at: datetime | None = None  # the core sets it; a backend that answers from a cache must itself

    @property
    def serving(self) -> tuple[Cohort, ...]:
        return tuple(each for each in (self.live, *self.previous, self.canary) if each and each.ready)

    @property
    def instances(self) -> tuple[Instance, ...]:
        return tuple(
            each for cohort in (self.live, *self.previous, self.canary) if cohort for each in cohort.instances
        )

    @property
    def is_down(self) -> bool:
        return self.live.desired > 0 and not self.serving


class ConfigSource(Value):
    """Something that a workload reads by key, such as a ConfigMap."""

    name: str  # "ConfigMap checkout"
    order: int | None  # higher for a later state; None if it does not exist
    secret: bool = False  # then nothing but `order` is known
    keys: tuple[str, ...] | None = None  # those that the workload reads; None for all
    values: dict[str, str] = Field({}, repr=False)  # unredacted
    unkept: dict[str, str] = {}  # a fingerprint of each value that is binary or too large
    tools: dict[str, str] = {}  # what last wrote each key, and under "" any key
    operation: str | None = None  # the last of ours that wrote to it
    identity: str = ""  # the same for all its readers; by default, its name within the environment


class ConfigEdit(Value):
    source: str
    key: str
    before: str | None = Field(repr=False)  # unredacted; None where there was no such key
    after: str | None = Field(repr=False)

    @property
    def address(self) -> Address:
        return Address(kind="config", source=self.source, path=self.key)

    def shown(self) -> Difference:
        """As env values are: hidden."""
        was = None if self.before is None else "(hidden)"
        now = None if self.after is None else "(hidden, changed)" if was else "(hidden)"
        return Difference(field=f"{self.source} {self.key}", before=was, after=now, address=self.address)

    def reversed(self) -> "ConfigEdit":
        return self.model_copy(update={"before": self.after, "after": self.before})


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
    fallback: bool = False  # the query, or a part of it, matched nothing, and its `or vector(…)` stood in
    unknown_metrics: tuple[str, ...] = ()  # of such a part, those that have had no series at all for a week
    slip: str | None = None  # why such a part, or the count of errors, looks misspelt and could never match


class Silenced(Value):
    """A silence of one service's alerts, whoever made it."""

    id: str
    service: str
    environment: str
    until: datetime
    by: str
    alert: str | None = None  # a name, or other words for the alerts that it covers; None for all


class Finding(Value):
    """One line of `handrail doctor`."""

    subject: str
    ok: bool
    detail: str = ""
    fix: str = ""
