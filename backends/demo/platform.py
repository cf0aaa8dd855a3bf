"""The simulated platform, and the methods by which a test or the demo changes it from outside."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import get_args

from pydantic import Field

from backends.contract import (
    BackendError,
    BackendKind,
    Binding,
    Capability,
    Clock,
    Finding,
    Json,
    Observation,
    Refused,
    Settings,
    Sighting,
    SystemClock,
    Target,
    Trouble,
    UnknownRevision,
    Unreachable,
)
from backends.demo.telemetry import Telemetry
from backends.demo.workload import Behaviour, PodGroup, Template, Workload, Write, fingerprint
from backends.demo.writer import DemoService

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


class DemoSettings(Settings):
    startup: float = Field(2, ge=0, le=3600)  # seconds until a new pod is ready


class DemoPlacement(Settings):
    # As on Kubernetes, so that a real config can be tried by changing only its `kind`.
    namespace: str = "demo"
    workload: str | None = None
    container: str | None = None


@dataclass(frozen=True)
class WriteFault:
    refusal: str | None = None
    landed: bool = False
    knowable: bool = True


class DemoPlatform:
    """A workload that nobody seeded has run 3 pods of `v1` for a day."""

    def __init__(self, clock: Clock | None = None, *, startup: float = 2) -> None:
        self.clock = clock or SystemClock()
        self.startup = startup
        # By revision, or by "service:revision". Any other is unknown. Read when a rollout starts.
        self.revisions: dict[str, Behaviour] = dict(REVISIONS)
        self.capabilities: frozenset[Capability] = frozenset(get_args(Capability))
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

    @property
    def kind(self) -> BackendKind:
        """A kind that opens this very platform, so that it outlives a restart of the bot."""
        return BackendKind(DemoSettings, DemoPlacement, lambda settings, host: self)

    # The backend

    def bind(self, target: Target) -> Binding:
        service = DemoService(self, target.service, target.environment)
        telemetry = Telemetry(service.find, self.clock, self._metered)
        labels = {"namespace": getattr(target.placement, "namespace", "demo"), "pods": f"{target.service}-.*"}
        return Binding(service, service, self.capabilities, telemetry, telemetry, labels)

    async def watch(self, targets: Sequence[Target]) -> AsyncIterator[Sighting]:
        named = {(target.service, target.environment): target for target in targets}
        last: dict[tuple[str, str], Observation | str] = {}
        due: dict[tuple[str, str], datetime] = {}
        woken, touched = watcher = asyncio.Event(), set(named)
        self._watchers.append(watcher)
        self._watched.update(named)
        try:
            while True:
                woken.clear()
                now = self.clock.now()
                keys = [key for key in named if key in touched or (key in due and due[key] <= now)]
                touched.clear()
                for key in keys:
                    due.pop(key, None)
                    seen: Observation | BackendError
                    try:
                        workload, now = DemoService(self, *key).find(), self.clock.now()
                        seen = workload.observe(now)
                        if moment := workload.next_change(now):
                            due[key] = moment
                    except BackendError as error:
                        seen = error
                    if last.get(key) != (mark := seen if isinstance(seen, Observation) else str(seen)):
                        last[key] = mark
                        yield Sighting(named[key], seen)
                await self._wait(woken, min(due.values(), default=None))
        finally:
            self._watchers = [other for other in self._watchers if other is not watcher]

    async def _wait(self, woken: asyncio.Event, until: datetime | None) -> None:
        async def alarm(moment: datetime) -> None:
            await self.clock.sleep(max(0.001, (moment - self.clock.now()).total_seconds()))
            woken.set()

        timer = asyncio.create_task(alarm(until)) if until else None
        try:
            await woken.wait()
        finally:
            if timer:
                timer.cancel()

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        findings = []
        for target in targets:
            subject = f"{target.service} in {target.environment}"
            try:
                revision = DemoService(self, target.service, target.environment).find().live.template.revision
                findings.append(Finding(subject=subject, ok=True, detail=f"simulated, on {revision}"))
            except BackendError as error:
                findings.append(
                    Finding(subject=subject, ok=False, detail=str(error), fix="Restart the demo.")
                )
        return findings

    async def close(self) -> None:
        """Nothing is held open."""

    # Its state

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
        if kind in ("pause", "resume"):
            workload.paused = kind == "pause"
        elif kind == "scale":
            workload.replicas, bounds = payload["replicas"], payload["autoscaler"]
            workload.autoscaler = (bounds[0], bounds[1]) if bounds else None
            workload.resize(workload.live, workload.replicas, now, self.startup)
        elif "template" in payload:
            group = self._group(workload.service, Template(**payload["template"]), tool, now)
            if kind == "canary":
                workload.canary = group
                workload.resize(group, payload["count"], now, self.startup)
            else:
                workload.roll(group, self.startup)
        self._touch(workload)

    def _group(self, service: str, template: Template, tool: str, since: datetime) -> PodGroup:
        behaviour = self.revisions.get(f"{service}:{template.revision}") or self.revisions.get(
            template.revision
        )
        behaviour = next(
            (self._bad_env[pair] for pair in template.env.items() if pair in self._bad_env), behaviour
        )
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

    # Changes from outside the bot. A revision that they name and the table lacks is added as healthy.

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

    def deploy(
        self,
        service: str,
        environment: str = PRODUCTION,
        *,
        revision: str,
        tool: str = "kubectl",
        barrier: str | None = None,
        at: datetime | None = None,
    ) -> None:
        """`at` back-dates it, to give a seeded workload a past."""
        workload = self.workload(service, environment)
        template = self._template(service, revision, workload.live.template.env, barrier)
        self.enact(workload, {"kind": "deploy", "template": template.model_dump()}, tool, at)

    def edit_env(
        self,
        service: str,
        environment: str = PRODUCTION,
        *,
        env: Mapping[str, str | None],
        tool: str = "kubectl",
        behaviour: Behaviour | None = None,
        at: datetime | None = None,
    ) -> None:
        """None removes a variable. With `behaviour`, any pod that has one of these values behaves so."""
        workload = self.workload(service, environment)
        if behaviour:
            self._bad_env |= {(name, value): behaviour for name, value in env.items() if value is not None}
        template = workload.live.template.model_dump()
        template["env"] = {
            name: value for name, value in {**template["env"], **env}.items() if value is not None
        }
        self.enact(workload, {"kind": "edit", "template": template}, tool, at)

    def scale(self, service: str, environment: str = PRODUCTION, *, replicas: int) -> None:
        """As kubectl, or as the autoscaler if there is one."""
        workload = self.workload(service, environment)
        self.enact(
            workload, {"kind": "scale", "replicas": replicas, "autoscaler": workload.autoscaler}, "kubectl"
        )

    def recreate(self, service: str, environment: str = PRODUCTION) -> None:
        old = self.workload(service, environment)
        template, now = old.live.template, self.clock.now()
        self.seed(
            service,
            environment,
            revision=template.revision,
            replicas=old.replicas,
            since=now,
            env=template.env,
        )

    def delete(self, service: str, environment: str = PRODUCTION) -> None:
        self._workloads[service, environment] = None
        self._wake([(service, environment)])

    def misbehave(self, service: str, environment: str = PRODUCTION, *, behaviour: Behaviour) -> None:
        """Change what the live pods do from now on, with no rollout."""
        workload, now = self.workload(service, environment), self.clock.now()
        workload.advance(now)
        for pod in workload.live.pods:
            served = max(0.0, (now - pod.started).total_seconds())
            pod.behaviour = replace(behaviour, after=served + behaviour.after)
        self._wake([(service, environment)])

    def move_tag(self, revision: str) -> None:
        """Push other content under the same tag."""
        self._pushes[revision] += 1

    def set_barrier(self, service: str, environment: str = PRODUCTION, *, reason: str | None) -> None:
        workload = self.workload(service, environment)
        workload.live.template = workload.live.template.model_copy(update={"barrier": reason})
        self._touch(workload)

    def set_owner(
        self, service: str, environment: str = PRODUCTION, *, owner: str | None, can_pause: bool = False
    ) -> None:
        workload = self.workload(service, environment)
        workload.owner, workload.can_pause, workload.paused = owner, can_pause, False
        self._touch(workload)

    def set_autoscaler(
        self, service: str, environment: str = PRODUCTION, *, bounds: tuple[int, int] | None
    ) -> None:
        workload = self.workload(service, environment)
        workload.autoscaler = bounds
        self._touch(workload)

    def set_trouble(self, service: str, environment: str = PRODUCTION, *, trouble: Trouble | None) -> None:
        workload = self.workload(service, environment)
        workload.trouble = trouble
        self._touch(workload)

    def say(self, service: str, environment: str = PRODUCTION, *, lines: Sequence[str]) -> None:
        """Add lines to the log of the first pod."""
        self.workload(service, environment).extra_log += [(self.clock.now(), line) for line in lines]

    @property
    def unreachable(self) -> bool:
        return self._unreachable

    @unreachable.setter
    def unreachable(self, value: bool) -> None:
        self._unreachable = value
        self._wake([*self._workloads, *self._watched])

    def lose_next_answer(self, *, landed: bool, knowable: bool = True) -> None:
        """The next write raises `Unclear`. Unless `knowable`, `landed` then answers "unknown"."""
        self.write_faults.append(WriteFault(landed=landed, knowable=knowable))

    def refuse_next_write(self, message: str = "An admission rule refused the write. Ask its owner.") -> None:
        self.write_faults.append(WriteFault(refusal=message))


KIND = BackendKind(
    DemoSettings, DemoPlacement, lambda settings, host: DemoPlatform(host.clock, startup=settings.startup)
)
