"""The methods by which a test or the demo changes the simulation from outside the bot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from backends.contract import (
    BackendKind,
    ConfigSource,
    FieldPath,
    Schedule,
    Trouble,
)
from backends.demo.backend import DemoBackend, DemoPlacement, DemoSettings
from backends.demo.fields import as_stored
from backends.demo.simulation import PRODUCTION, WriteFault
from backends.demo.workload import Behaviour


class DemoPlatform(DemoBackend):
    """A revision that these methods name and `revisions` lacks is added as healthy."""

    @property
    def kind(self) -> BackendKind:
        """A kind that opens this very platform, so that it outlives a restart of the bot."""
        return BackendKind(DemoSettings, DemoPlacement, lambda settings, host: self)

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
        template = template.model_copy(update={"resized": workload.live.template.resized})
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

    def add_config(
        self, *services: str, environment: str = PRODUCTION, name: str, values: Mapping[str, str]
    ) -> None:
        """A ConfigMap that these services read when their pods start."""
        source = ConfigSource(name=f"ConfigMap {name}", order=0, values=dict(values))
        for service in services:
            self.workload(service, environment).reads[source.name] = source
            self._wake([(service, environment)])

    def edit_config(
        self,
        name: str,
        environment: str = PRODUCTION,
        *,
        values: Mapping[str, str | None],
        tool: str = "kubectl",
        behaviour: Behaviour | None = None,
    ) -> None:
        """As in `edit_env`, but no pod is replaced."""
        if behaviour:
            self._bad_env |= {(key, value): behaviour for key, value in values.items() if value is not None}
        self.write_config(environment, f"ConfigMap {name}", values, tool, None)

    def restart(self, service: str, environment: str = PRODUCTION) -> None:
        workload = self.workload(service, environment)
        template = workload.live.template.model_dump() | {"restarted": f"by hand {workload.generation}"}
        self.enact(workload, {"kind": "restart", "template": template}, "kubectl")

    def schedule(self, service: str, environment: str = PRODUCTION, *, when: str = "0 3 * * *") -> None:
        """Make it a CronJob, which runs only when `run` says so."""
        self.scale(service, environment, replicas=0)
        self.workload(service, environment).schedule = Schedule(when=when, last_due=self.clock.now())

    def run(self, service: str, environment: str = PRODUCTION) -> None:
        workload = self.workload(service, environment)
        assert workload.schedule
        self.start_run(workload, f"{service}-{len(workload.schedule.runs) + 1}")
        self._touch(workload)

    def scale(self, service: str, environment: str = PRODUCTION, *, replicas: int) -> None:
        """As kubectl, or as the autoscaler if there is one."""
        workload = self.workload(service, environment)
        self.enact(
            workload, {"kind": "scale", "replicas": replicas, "autoscaler": workload.autoscaler}, "kubectl"
        )

    def set_fields(
        self, service: str, environment: str = PRODUCTION, *, fields: Mapping[FieldPath, Any]
    ) -> None:
        """As `kubectl patch`. None removes a field."""
        workload = self.workload(service, environment)
        stored = {path: as_stored(service, path, value) for path, value in fields.items()}
        template = workload.live.template.with_fields(stored).model_dump()
        self.enact(workload, {"kind": "fields", "fields": stored.items(), "template": template}, "kubectl")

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

    def misbehave(
        self, service: str, environment: str = PRODUCTION, *, behaviour: Behaviour, pods: int | None = None
    ) -> None:
        """Change what the live pods, or the first few, do from now on, with no rollout."""
        workload, now = self.workload(service, environment), self.clock.now()
        workload.advance(now)
        for pod in workload.live.pods[:pods]:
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

    def lose_next_answer(self, *, landed: bool, knowable: bool = True) -> None:
        """The next write raises `Unclear`. Unless `knowable`, `landed` then answers "unknown"."""
        self.write_faults.append(WriteFault(landed=landed, knowable=knowable))

    def refuse_next_write(self, message: str = "An admission rule refused the write. Ask its owner.") -> None:
        self.write_faults.append(WriteFault(refusal=message))


KIND = BackendKind(
    DemoSettings, DemoPlacement, lambda settings, host: DemoPlatform(host.clock, startup=settings.startup)
)
