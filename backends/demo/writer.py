"""Observes a simulated workload and applies changes to it, with the same fencing as a real platform."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from backends.contract import (
    Attempt,
    BackendError,
    Change,
    ChangeStatus,
    Difference,
    Evidence,
    Instance,
    Json,
    Observation,
    Planner,
    Prepared,
    Refused,
    Stale,
    Step,
    Unclear,
    Unreachable,
    Version,
)
from backends.demo import fixes
from backends.demo.planner import PLANS, DemoPlanner, Plan, state_of
from backends.demo.simulation import Simulation
from backends.demo.telemetry import pod_lines
from backends.demo.workload import Template, Workload, Write, fingerprint
from backends.fields import (
    changed_since,
)

_MOVED = {
    "identity": "was deleted and made again",
    "rollout": "has another template",
    "canary": "has another canary",
    "size": "has another replica count",
    "owner": "has another owner",
    "suspended": "was suspended or resumed",
    "config": "reads another value in a key to be set",
    "fields": "has another value in a field to be set",
}


def _has_moved(workload: Workload, state: Json, name: str, wanted: Any) -> bool:
    if name == "config":
        return any(workload.reads[source].values.get(key) not in values for source, key, *values in wanted)
    return bool(workload.first_moved(wanted) if name == "fields" else state[name] != wanted)


class DemoService:
    """The writer and the observer of one target."""

    def __init__(self, simulation: Simulation, service: str, environment: str) -> None:
        self._simulation = simulation
        self._service = service
        self._environment = environment

    def find(self) -> Workload:
        if self._simulation.unreachable:
            raise Unreachable("The simulated platform does not answer. Try again in a moment.")
        return self._simulation.workload(self._service, self._environment)

    async def observe(self) -> Observation:
        return self.find().observe(self._simulation.clock.now())

    async def explain(self, instance: Instance | None) -> Evidence:
        now = self._simulation.clock.now()
        try:
            pods = self.find().running(now)
        except BackendError:
            return Evidence()
        for pod in pods:
            if instance is None or pod.name == instance.name:
                trouble = pod.instance(now).trouble
                events = [f"Started: {pod.name} with {pod.revision}"]
                if trouble:
                    events.append(
                        f"{'BackOff' if pod.crashes else 'Unhealthy'}: {pod.name} {trouble.message}"
                    )
                lines = [line for at, line in pod_lines(pod, now - timedelta(minutes=2), now) if at <= now]
                return Evidence(events=tuple(events), log_tail="\n".join(lines[-20:]))
        return Evidence()

    def compare(self, before: Version, after: Version) -> tuple[Difference, ...]:
        return Template(**before.snapshot).differences(Template(**after.snapshot))

    @property
    def changes(self) -> Mapping[type[Change], Planner]:
        unhandled = self._simulation.unhandled
        return {
            kind: partial(self._prepare, plan)
            for kind, plan in {**PLANS, **fixes.PLANS}.items()
            if kind not in unhandled
        }

    async def _prepare(self, plan: Plan, change: Change, pause_sync: bool) -> Prepared:
        workload = self.find()
        workload.advance(self._simulation.clock.now())
        return DemoPlanner(self._simulation, workload).prepare(plan, change, pause_sync)

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        simulation, key = self._simulation, fingerprint(attempt.operation, step.payload)
        while True:
            workload = self.find()
            state, fence = state_of(workload), workload.fence
            for name, wanted in step.precondition.items():
                if _has_moved(workload, state, name, wanted):
                    raise Stale(f"{self._service} {_MOVED[name]} since the preview.")
            await attempt.record({"fence": fence})
            await asyncio.sleep(0)  # the write is in flight
            if self.find() is workload and workload.fence == fence:
                break
        fault = simulation.write_faults.popleft() if simulation.write_faults else None
        if fault and fault.refusal:
            raise Refused(fault.refusal)
        if not fault or fault.landed:
            simulation.enact(workload, step.payload | {"operation": attempt.operation}, "handrail")
            workload.receipts[key] = {"generation": workload.generation}
            what = (step.payload["kind"], step.description, step.payload, simulation.clock.now())
            simulation.writes.append(Write(attempt.operation, self._service, self._environment, *what))
        if fault:
            if not fault.knowable:
                simulation.unknowable.add(key)
            raise Unclear("The simulated platform's answer was lost. Check whether the write landed.")
        return workload.receipts[key]

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        workload, key = self.find(), fingerprint(operation, step.payload)
        workload.fence += 1
        if key in self._simulation.unknowable or workload.identity != step.precondition["identity"]:
            return "unknown"
        return workload.receipts.get(key, "no")

    async def change_status(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> ChangeStatus:
        if goal.get("identity", seen.identity) != seen.identity:
            return ChangeStatus(state="superseded", detail=f"{self._service} was deleted and made again.")
        if any(seen.generation < receipt["generation"] for receipt in receipts):
            return ChangeStatus(state="pending", detail="The platform has not shown the change yet.")
        if "run" in goal and seen.schedule:
            run = next(each for each in seen.schedule.runs if each.name == goal["run"])
            return ChangeStatus(
                state="live", failure=f"Its run {run.name} failed." if run.state == "failed" else None
            )
        version = seen.live.version
        if goal.get("rollout", version.rollout) != version.rollout:
            detail = f"{version.tool} changed {self._service} meanwhile. It is now on {version.revision}."
        elif goal.get("replicas", seen.live.desired) != seen.live.desired:
            detail = f"Someone else scaled {self._service} to {seen.live.desired} meanwhile."
        elif "canary" in goal and goal["canary"] != (seen.canary and seen.canary.version.rollout):
            detail = f"Someone else changed the canary of {self._service} meanwhile."
        elif "fields" in goal and (path := self.find().first_moved(goal["fields"])):
            detail = changed_since(self._service, path)
        else:
            return ChangeStatus(state="live")
        return ChangeStatus(state="superseded", detail=detail)
