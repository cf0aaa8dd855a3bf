"""The state of the simulated platform: its workloads, its registry, and what is set to go wrong."""

import asyncio
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from backends.contract import (
    Change,
    Clock,
    ConfigSource,
    Json,
    Observation,
    Refused,
    Run,
    SystemClock,
    UnknownRevision,
    Unreachable,
    amount,
)
from backends.demo.fields import TEMPLATE
from backends.demo.workload import Behaviour, PodGroup, Template, Workload, Write, fingerprint
from backends.fields import (
    is_within,
)

PRODUCTION = "production"
REVISIONS = {
    **dict.fromkeys(("v1", "v2", "v3", "v4"), Behaviour()),
    **dict.fromkeys(("crash", "crash2"), Behaviour(fault="crash")),
    "latecrash": Behaviour(fault="crash", after=10),
    "errors": Behaviour(error_rate=0.2),
    "lateerrors": Behaviour(error_rate=0.2, after=10),
    "oom": Behaviour(fault="oom"),
    "unready": Behaviour(fault="unready"),
    "idle": Behaviour(requests_per_second=0),
}


@dataclass(frozen=True)
class WriteFault:
    """What goes wrong with one write: it is refused, or its answer is lost."""

    refusal: str | None = None
    landed: bool = False
    knowable: bool = True


class Simulation:
    """A workload that nobody seeded has run 3 pods of `v1` for a day."""

    def __init__(self, clock: Clock | None = None, *, startup: float = 2) -> None:
        self.clock = clock or SystemClock()
        self.startup = startup
        # By revision, or by "service:revision". Any other is unknown. Read when a rollout starts.
        self.revisions: dict[str, Behaviour] = dict(REVISIONS)
        self.unhandled: set[type[Change]] = set()  # to play a platform that lacks these changes
        self.has_logs = True
        self.metrics_down = False
        self.writes: list[Write] = []
        self.write_faults: deque[WriteFault] = deque()
        self.unknowable: set[str] = set()
        self._unreachable = False
        self._workloads: dict[tuple[str, str], Workload | None] = {}
        self._bad_env: dict[tuple[str, str], Behaviour] = {}
        self._pushes: Counter[str] = Counter()
        self._made = 0
        self._watched: set[tuple[str, str]] = set()
        self._watchers: list[tuple[asyncio.Event, set[tuple[str, str]]]] = []

    def workload(self, service: str, environment: str = PRODUCTION) -> Workload:
        if (service, environment) not in self._workloads:
            self.seed(service, environment)
        if workload := self._workloads[service, environment]:
            return workload
        raise Refused(f"There is no workload {service} in {environment}. Check its name in the config.")

    def observe(self, service: str, environment: str = PRODUCTION) -> Observation:
        """The truth, even while the platform is unreachable."""
        return self.workload(service, environment).observe(self.clock.now())

    def digest(self, service: str, revision: str) -> str:
        known = [name.removeprefix(f"{service}:") for name in self.revisions]
        known = [name for name in known if ":" not in name]
        if revision not in known:
            raise UnknownRevision(f"{service} has no revision {revision}. Check the tag.", known)
        return "sha256:" + fingerprint(service, revision, self._pushes[revision])

    def enact(self, workload: Workload, payload: Json, tool: str, at: datetime | None = None) -> None:
        now, kind = at or self.clock.now(), payload["kind"]
        workload.advance(now)
        if workload.canary and kind in ("canary", "remove-canary", "promote"):
            workload.resize(workload.canary, 0, now, 0)
            workload.canary = None
        for path, value in payload.get("fields", ()):
            if not is_within(tuple(path), TEMPLATE):
                workload.fields[tuple(path)] = value
        for name, values in payload.get("config", {}).items():
            self.write_config(workload.environment, name, values, tool, payload.get("operation"))
        if kind in ("scale", "suspend"):
            workload.scale_tool = None if tool == "handrail" else tool
        if kind in ("pause", "resume"):
            workload.paused = kind == "pause"
        elif kind == "scale":
            workload.replicas, bounds = payload["replicas"], payload["autoscaler"]
            workload.autoscaler = (bounds[0], bounds[1]) if bounds else None
            workload.resize(workload.live, workload.replicas, now, self.startup)
        elif kind == "evict":
            pods = workload.live.pods
            pods.sort(key=lambda pod: pod.name == payload["pod"])
            for count in (len(pods) - 1, len(pods)):
                workload.resize(workload.live, count, now, self.startup)
        elif kind == "run":
            self.start_run(workload, payload["run"])
        elif kind == "suspend" and workload.schedule:
            workload.schedule = workload.schedule.model_copy(update={"suspended": payload["suspended"]})
        elif "template" in payload:
            group = self._group(workload.service, Template(**payload["template"]), tool, now)
            read = (pair for source in workload.reads.values() for pair in source.values.items())
            group.behaviour = next(filter(None, map(self._bad_env.get, read)), group.behaviour)
            if kind == "canary":
                workload.canary = group
                workload.resize(group, payload["count"], now, self.startup)
            else:
                workload.roll(group, self.startup)
        self._touch(workload)

    def start_run(self, workload: Workload, name: str) -> None:
        """It ends at once."""
        assert workload.schedule
        run = Run(
            name=name,
            revision=workload.live.template.revision,
            state="failed" if workload.live.behaviour.fault else "succeeded",
            began=self.clock.now(),
            current=True,
        )
        workload.schedule = workload.schedule.model_copy(update={"runs": (run, *workload.schedule.runs)})

    def readers(self, environment: str, name: str) -> list[Workload]:
        return [w for w in self._workloads.values() if w and w.environment == environment and name in w.reads]

    def write_config(
        self, environment: str, name: str, values: Mapping[str, str | None], tool: str, operation: str | None
    ) -> None:
        self._made += 1
        for workload in self.readers(environment, name):
            merged = {key: value for key, value in {**workload.reads[name].values, **values}.items() if value}
            workload.reads[name] = ConfigSource(
                name=name, order=self._made, values=merged, tools={"": tool}, operation=operation
            )
            self._wake([(workload.service, environment)])

    def _group(self, service: str, template: Template, tool: str, since: datetime) -> PodGroup:
        behaviour = self.revisions.get(f"{service}:{template.revision}") or self.revisions.get(
            template.revision
        )
        behaviour = next(
            (self._bad_env[pair] for pair in template.env.items() if pair in self._bad_env), behaviour
        )
        if behaviour and behaviour.fault == "oom":
            enough = (amount(template.sizes["memory"]) or 0) >= (amount(behaviour.needs_memory) or 0)
            behaviour = replace(behaviour, fault=None) if enough else behaviour
        return PodGroup(template, behaviour or Behaviour(), tool, since)

    def _touch(self, workload: Workload) -> None:
        workload.generation += 1
        workload.fence += 1
        self._wake([(workload.service, workload.environment)])

    def _wake(self, keys: Sequence[tuple[str, str]]) -> None:
        for woken, touched in self._watchers:
            touched.update(keys)
            woken.set()

    def _metered(self) -> None:
        if self.metrics_down:
            raise Unreachable("The simulated metrics do not answer. Try again in a moment.")

    def _template(self, service: str, revision: str, env: Mapping[str, str], barrier: str | None) -> Template:
        if f"{service}:{revision}" not in self.revisions and revision not in self.revisions:
            self.revisions[f"{service}:{revision}"] = Behaviour()
        return Template(
            revision=revision, digest=self.digest(service, revision), env=dict(env), barrier=barrier
        )

    def seed(
        self,
        service: str,
        environment: str = PRODUCTION,
        *,
        revision: str = "v1",
        replicas: int = 3,
        since: datetime | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Make the workload afresh, with pods that started at `since` (a day ago unless given)."""
        since = since or self.clock.now() - timedelta(days=1)
        group = self._group(service, self._template(service, revision, env or {}, None), "kubectl", since)
        self._made += 1
        workload = Workload(
            service, environment, fingerprint(service, environment, self._made)[:12], group, replicas
        )
        workload.resize(group, replicas, since, 0)
        self._workloads[service, environment] = workload
        self._wake([(service, environment)])

    @property
    def unreachable(self) -> bool:
        return self._unreachable

    @unreachable.setter
    def unreachable(self, value: bool) -> None:
        self._unreachable = value
        self._wake([*self._workloads, *self._watched])
