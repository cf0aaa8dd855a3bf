"""One simulated workload. Its pods' states follow from the time, so nothing runs in the background."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import Field

from backends.contract import (
    Cohort,
    ConfigSource,
    Difference,
    FieldPath,
    Instance,
    Json,
    Observation,
    Schedule,
    Trouble,
    Value,
    Version,
)
from backends.demo.fields import TEMPLATE
from backends.fields import (
    FieldEdit,
    field_differences,
    is_within,
)

SIZES = {"memory": "256Mi", "cpu": "1"}
_BACKOFF = (0, 0, 10, 30, 70, 150, 310)  # seconds from the first crash to each restart


@dataclass(frozen=True)
class Behaviour:
    """What the pods of a revision do. The default is healthy."""

    fault: Literal["crash", "oom", "unready"] | None = None
    error_rate: float = 0.001
    after: float = 0  # seconds of good service before the crash, the OOM kill or the errors begin
    requests_per_second: float = 200  # for each ready pod; 0 gives no data
    sampled_for: float | None = None  # seconds after which its metrics stop
    needs_memory: str = "400Mi"  # an `oom` is healthy with this much
    stops_in: float = 0  # seconds that a pod takes to shut down
    values: Mapping[str, float] = field(default_factory=dict)  # answers to gate queries


@dataclass(frozen=True)
class Write:
    """A write of the bot's that landed."""

    operation: str
    service: str
    environment: str
    kind: str  # deploy, restore, scale, restart, canary, fields, pause, resume and so on
    description: str
    payload: Json
    at: datetime


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


class Template(Value):
    revision: str
    digest: str
    env: dict[str, str]
    restarted: str = ""
    barrier: str | None = None
    # Set by SetFields. Left out when empty, so that older records keep their fingerprints.
    fields: tuple[tuple[FieldPath, Any], ...] = Field((), exclude_if=lambda fields: not fields)

    resized: dict[str, str] = Field({}, exclude_if=lambda sizes: not sizes)  # likewise

    @property
    def sizes(self) -> dict[str, str]:
        return SIZES | self.resized

    @property
    def rollout(self) -> str:
        return fingerprint(
            self.revision, self.digest, self.env, self.restarted, *self.fields, *sorted(self.resized.items())
        )[:10]

    def version(self, service: str, tool: str | None = None, since: datetime | None = None) -> Version:
        return Version(
            revision=self.revision,
            artifact=f"registry.example/{service}:{self.revision}",
            release=self.digest,
            config=fingerprint(self.env, *self.fields, *sorted(self.resized.items()))[:16],
            rollout=self.rollout,
            snapshot=self.model_dump(),
            barrier=self.barrier,
            tool=tool,
            since=since,
        )

    def differences(self, after: "Template") -> tuple[Difference, ...]:
        found = []
        if (self.revision, self.digest) != (after.revision, after.digest):
            old, new = (f"{each.revision}@{each.digest[:19]}" for each in (self, after))
            found.append(Difference(field="image", before=old, after=new))
        for name in sorted(self.env.keys() | after.env.keys()):
            if self.env.get(name) != after.env.get(name):
                was = "(hidden)" if name in self.env else None
                now = ("(changed)" if was else "(hidden)") if name in after.env else None
                found.append(Difference(field=f"env {name}", before=was, after=now))
        found += [
            Difference(field=f"resources.limits.{name}", before=size, after=after.sizes[name])
            for name, size in self.sizes.items()
            if size != after.sizes[name]
        ]
        ours, theirs = dict(self.fields), dict(after.fields)
        edits = [FieldEdit(path, ours.get(path), theirs.get(path)) for path in sorted(ours | theirs)]
        return (*found, *field_differences(edits, TEMPLATE))

    def with_fields(self, fields: Mapping[FieldPath, Any]) -> "Template":
        """Takes only those that are part of a template. None removes one."""
        merged = sorted((dict(self.fields) | dict(fields)).items())
        kept = tuple(
            (path, value) for path, value in merged if value is not None and is_within(path, TEMPLATE)
        )
        return self.model_copy(update={"fields": kept})


@dataclass
class Pod:
    name: str
    behaviour: Behaviour
    revision: str
    created: datetime
    started: datetime
    ended: datetime | None = None
    memory: str = SIZES["memory"]

    @property
    def fails_at(self) -> datetime:
        return self.started + timedelta(seconds=self.behaviour.after)

    @property
    def crashes(self) -> bool:
        return self.behaviour.fault in ("crash", "oom")

    @property
    def gets_ready(self) -> bool:
        return self.behaviour.fault is None or (self.crashes and self.behaviour.after > 0)

    def sampled_until(self, now: datetime) -> datetime:
        lasts = self.behaviour.sampled_for
        return now if lasts is None else min(now, self.started + timedelta(seconds=lasts))

    @property
    def gone_at(self) -> datetime | None:
        return self.ended and self.ended + timedelta(seconds=self.behaviour.stops_in)

    def moments(self) -> Iterator[datetime]:
        yield self.started
        if self.crashes:
            yield from (self.fails_at + timedelta(seconds=wait) for wait in _BACKOFF)

    def instance(self, now: datetime) -> Instance:
        if now < self.started:
            return Instance(name=self.name, ready=False)
        if self.behaviour.fault == "unready":
            probe = Trouble(kind="probe", message="failed the readiness probe with HTTP 503", hopeless=False)
            return Instance(name=self.name, ready=False, trouble=probe)
        if not self.crashes or now < self.fails_at:
            return Instance(name=self.name, ready=True, ready_since=self.started)
        if self.behaviour.fault == "oom":
            trouble = Trouble(kind="oom", message=f"ran out of memory (limit {self.memory})", hopeless=True)
        else:
            trouble = Trouble(kind="crash", message="exited with code 1", hopeless=True)
        restarts = sum(wait <= (now - self.fails_at).total_seconds() for wait in _BACKOFF)
        return Instance(name=self.name, ready=False, restarts=restarts, trouble=trouble, last_exit=trouble)


@dataclass
class PodGroup:
    """The pods of one template."""

    template: Template
    behaviour: Behaviour
    tool: str
    since: datetime
    pods: list[Pod] = field(default_factory=list)


@dataclass
class Workload:
    service: str
    environment: str
    identity: str
    live: PodGroup
    replicas: int
    previous: list[PodGroup] = field(default_factory=list)
    canary: PodGroup | None = None
    generation: int = 1
    fence: int = 0  # a write lands only while this is what its intent recorded
    owner: str | None = None
    bundle: str | None = None
    scale_tool: str | None = None
    can_pause: bool = False
    paused: bool = False  # its owner's sync
    fields: dict[FieldPath, Any] = field(default_factory=dict)  # those outside its template
    autoscaler: tuple[int, int] | None = None
    trouble: Trouble | None = None
    schedule: Schedule | None = None
    reads: dict[str, ConfigSource] = field(default_factory=dict)  # by name
    pods: list[Pod] = field(default_factory=list)  # with those that have ended, for past metrics
    extra_log: list[tuple[datetime, str]] = field(default_factory=list)
    receipts: dict[str, Json] = field(default_factory=dict)

    def value_at(self, path: FieldPath) -> Any:
        return (self.fields | dict(self.live.template.fields)).get(path)

    def first_moved(self, values: Iterable[Sequence[Any]]) -> FieldPath | None:
        """Of stored pairs of a path and a value, the first path that now has another value."""
        return next((tuple(path) for path, value in values if self.value_at(tuple(path)) != value), None)

    def resize(self, group: PodGroup, count: int, now: datetime, startup: float) -> None:
        for pod in group.pods[count:]:
            pod.ended = now
        del group.pods[count:]
        while len(group.pods) < count:
            middle = "canary" if group is self.canary else group.template.rollout
            name = f"{self.service}-{middle}-{fingerprint(self.identity, len(self.pods))[:5]}"
            pod = Pod(name, group.behaviour, group.template.revision, now, now + timedelta(seconds=startup))
            pod.memory = group.template.sizes["memory"]
            group.pods.append(pod)
            self.pods.append(pod)

    def roll(self, group: PodGroup, startup: float) -> None:
        """Like a Deployment: pods of the very same template are kept, and old ones serve meanwhile."""
        now = group.since
        self.advance(now)
        if group.template.rollout == self.live.template.rollout:
            self.live.template = group.template
            return
        groups, self.previous = [*self.previous, self.live], []
        for old in groups:
            if old.template.rollout == group.template.rollout:
                group.pods = old.pods
            elif any(pod.instance(now).ready for pod in old.pods):
                self.previous.append(old)
            else:
                self.resize(old, 0, now, 0)
        self.live = group
        self.resize(group, self.replicas, now, startup)

    def advance(self, now: datetime) -> None:
        if self.previous and all(pod.gets_ready and pod.started <= now for pod in self.live.pods):
            done = max([self.live.since, *(pod.started for pod in self.live.pods)])
            for old in self.previous:
                self.resize(old, 0, done, 0)
            self.previous = []

    def running(self, now: datetime) -> list[Pod]:
        self.advance(now)
        return [pod for group in (self.live, self.canary, *self.previous) if group for pod in group.pods]

    def next_change(self, now: datetime) -> datetime | None:
        moments = (at for pod in self.running(now) for at in pod.moments() if at > now)
        return min((*moments, *self._stopping(now)), default=None)

    def _stopping(self, now: datetime) -> list[datetime]:
        return [at for pod in self.pods if pod.behaviour.stops_in and (at := pod.gone_at) and at > now]

    def observe(self, now: datetime) -> Observation:
        self.advance(now)

        def cohort(group: PodGroup) -> Cohort:
            return Cohort(
                version=group.template.version(self.service, group.tool, group.since),
                desired=len(group.pods),
                instances=tuple(pod.instance(now) for pod in group.pods),
            )

        live, bounds = cohort(self.live), self.autoscaler
        runs = (
            run.model_copy(update={"current": run.revision == live.version.revision})
            for run in (self.schedule.runs if self.schedule else ())
        )
        return Observation(
            identity=self.identity,
            generation=self.generation,
            live=live,
            settled=not self.previous and len(live.ready) == live.desired,
            previous=tuple(map(cohort, self.previous)),
            canary=cohort(self.canary) if self.canary else None,
            trouble=self.trouble,
            autoscaler=f"HPA {self.service} ({bounds[0]} to {bounds[1]})" if bounds else None,
            owner=self.owner,
            bundle=self.bundle,
            scale_tool=self.scale_tool,
            schedule=self.schedule and self.schedule.model_copy(update={"runs": tuple(runs)}),
            config_mark=" ".join(str(each.order) for each in self.reads.values()),
            stopping=len(self._stopping(now)),
        )
