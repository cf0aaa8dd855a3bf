"""The simulation as the bot sees it: a backend that binds, watches and checks."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from datetime import datetime

from pydantic import Field

from backends.contract import (
    BackendError,
    Binding,
    ConfigSource,
    Finding,
    Inspection,
    Observation,
    Settings,
    Target,
    WatchEvent,
)
from backends.demo.simulation import Simulation
from backends.demo.snapshots import Templates
from backends.demo.telemetry import Telemetry
from backends.demo.writer import DemoService


class DemoSettings(Settings):
    startup: float = Field(2, ge=0, le=3600)  # seconds until a new pod is ready


class DemoPlacement(Settings):
    # As on Kubernetes, so that a real config can be tried by changing only its `kind`.
    namespace: str = "demo"
    workload: str | None = None
    container: str | None = None


class DemoBackend(Simulation):
    def bind(self, target: Target) -> Binding:
        service = DemoService(self, target.service, target.environment)
        telemetry = Telemetry(service.find, self.clock, self._metered)
        labels = {"namespace": getattr(target.placement, "namespace", "demo"), "pods": f"{target.service}-.*"}

        async def sync_is_off() -> bool:
            return service.find().paused

        async def config() -> list[ConfigSource]:
            return list(service.find().reads.values())

        async def inspect(seen: Observation, thorough: bool) -> Inspection:
            return Inspection(sizes=service.find().live.template.sizes)

        logs = telemetry if self.has_logs else None
        address = f"demo|{target.environment}/{target.service}"
        addresses = frozenset({address, f"{address}|{target.placement!r}"})
        return Binding(
            service,
            service,
            logs,
            telemetry,
            labels,
            {},
            addresses,
            sync_is_off=sync_is_off,
            config=config,
            inspect=inspect,
            snapshots=Templates(),
            variables=lambda version: tuple(version.snapshot.get("env", {}).items()),
        )

    async def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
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
                        yield WatchEvent(named[key], seen)
                await self._wait(woken, min(due.values(), default=None))
        finally:
            self._watchers = [other for other in self._watchers if other is not watcher]

    async def _wait(self, woken: asyncio.Event, until: datetime | None) -> None:
        async def alarm(moment: datetime) -> None:
            await self.clock.sleep(max(0.001, (moment - self.clock.now()).total_seconds()))
            woken.set()

        async with asyncio.TaskGroup() as group:  # waits for the cancelled timer, so it outlives no watch
            timer = group.create_task(alarm(until)) if until else None
            await woken.wait()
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
