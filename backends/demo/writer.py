"""Plans and applies changes to a simulated workload, with the same fencing as a real platform."""

import asyncio
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal

from backends.contract import (
    Attempt,
    BackendError,
    Change,
    Deploy,
    Difference,
    Evidence,
    Instance,
    Json,
    Observation,
    Owned,
    Prepared,
    PromoteCanary,
    Refused,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    Stale,
    Standing,
    Step,
    Unclear,
    Undo,
    Unreachable,
    Version,
)
from backends.demo.simulation import Simulation
from backends.demo.telemetry import pod_lines
from backends.demo.workload import Template, Workload, Write, fingerprint

_MOVED = {
    "identity": "was deleted and made again",
    "rollout": "has another template",
    "canary": "has another canary",
    "size": "has another replica count",
    "owner": "has another owner",
}


def _state(workload: Workload) -> Json:
    return {
        "identity": workload.identity,
        "rollout": workload.live.template.rollout,
        "canary": workload.canary and workload.canary.template.rollout,
        "size": list(workload.autoscaler) if workload.autoscaler else workload.replicas,
        "owner": None if workload.paused else workload.owner,
    }


def _step(workload: Workload, description: str, bound: Sequence[str], **payload: Any) -> Step:
    state = _state(workload)
    precondition = {key: state[key] for key in ("identity", "owner", *bound)}
    return Step(description=description, precondition=precondition, payload=payload)


def _replicas(count: int) -> str:
    return f"{count} replica" + ("" if count == 1 else "s")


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

    async def prepare(self, change: Change, *, pause_sync: bool = False) -> Prepared:
        workload = self.find()
        workload.advance(self._simulation.clock.now())
        if isinstance(change, Undo) and "resume" in change.record:
            step = _step(workload, f"Resume the sync of {workload.owner}", (), kind="resume")
            steps = (step,) if workload.paused else ()
            return Prepared(steps=steps, before="sync paused", after="sync on", verify="write")
        owned = workload.owner and not workload.paused and not isinstance(change, Restart)
        if owned and not (pause_sync and workload.can_pause):
            raise Owned(
                f"{self._service} belongs to {workload.owner}, which would revert this. Change it in Git.",
                can_pause=workload.can_pause,
            )
        plan = self._plan(workload, change)
        if not owned or not plan.steps:
            return plan
        [step] = plan.steps
        pause = Step(
            description=f"Pause the sync of {workload.owner}",
            precondition=step.precondition,
            payload={"kind": "pause"},
        )
        then = step.model_copy(update={"precondition": {**step.precondition, "owner": None}})
        return plan.model_copy(update={"steps": (pause, then), "resume": {"resume": workload.owner}})

    def _plan(self, workload: Workload, change: Change) -> Prepared:
        live, canary = workload.live.template, workload.canary
        match change:
            case Deploy():
                digest = change.release or self._simulation.digest(self._service, change.revision)
                barrier = live.barrier if digest == live.digest else None
                new = live.model_copy(
                    update={"revision": change.revision, "digest": digest, "barrier": barrier}
                )
                if change.canary:
                    return self._canary(workload, new, change.canary)
                return self._rollout(workload, new, "deploy")
            case Restore():
                old = Template(**change.version.snapshot)
                if change.keep_edits_since:
                    base = Template(**change.keep_edits_since.snapshot).env
                    edited = {name for name in {*base, *live.env} if base.get(name) != live.env.get(name)}
                    env = {name: value for name, value in old.env.items() if name not in edited}
                    env |= {name: value for name, value in live.env.items() if name in edited}
                    old = old.model_copy(update={"env": env})
                return self._rollout(workload, old, "restore")
            case Restart():
                stamp = f"{self._simulation.clock.now().isoformat()} {workload.generation}"
                return self._rollout(workload, live.model_copy(update={"restarted": stamp}), "restart")
            case Scale():
                bounds, count = workload.autoscaler, change.replicas
                if bounds:
                    bounds = (count, max(count, bounds[1]) if count >= workload.replicas else count)
                return self._scale(workload, count, bounds)
            case Undo():
                if change.record["expect"] != {key: _state(workload)[key] for key in ("identity", "size")}:
                    raise Stale(f"{self._service} was scaled by someone else since, so it is left as it is.")
                bounds = change.record["autoscaler"]
                return self._scale(workload, change.record["replicas"], bounds and tuple(bounds))
            case RemoveCanary():
                step = _step(workload, "Remove the canary", ["canary"], kind="remove-canary")
                return Prepared(
                    steps=(step,) if canary else (),
                    before=f"canary {canary.template.revision}" if canary else "no canary",
                    after="no canary",
                    verify="write",
                    goal={"identity": workload.identity, "canary": None},
                    replaces_instances=False,
                )
            case PromoteCanary():
                if not canary:
                    raise Refused(f"{self._service} has no canary. Deploy one with `canary 1`.")
                image = {
                    "revision": canary.template.revision,
                    "digest": canary.template.digest,
                    "barrier": None,
                }
                return self._rollout(workload, live.model_copy(update=image), "promote")

    def _rollout(self, workload: Workload, new: Template, kind: str) -> Prepared:
        live = workload.live.template
        bound = ["rollout", "canary"] if kind == "promote" else ["rollout"]
        description = f"{kind.capitalize()} {self._service} {new.revision}"
        step = _step(workload, description, bound, kind=kind, template=new.model_dump())
        return Prepared(
            steps=(step,) if new.rollout != live.rollout or kind == "promote" else (),
            before=live.revision,
            after=new.revision,
            verify="rollout",
            goal={"identity": workload.identity, "rollout": new.rollout},
            version=new.version(self._service),
            differences=live.differences(new),
            replaces_instances=all(
                g.template.rollout != new.rollout for g in (workload.live, *workload.previous)
            ),
        )

    def _canary(self, workload: Workload, new: Template, count: int) -> Prepared:
        live, canary = workload.live.template, workload.canary
        description = f"Run {count} canary of {self._service} {new.revision}"
        step = _step(
            workload,
            description,
            ["rollout", "canary"],
            kind="canary",
            template=new.model_dump(),
            count=count,
        )
        same = canary and canary.template.rollout == new.rollout and len(canary.pods) == count
        return Prepared(
            steps=() if same else (step,),
            before=live.revision,
            after=new.revision,
            verify="canary",
            goal={"identity": workload.identity, "canary": new.rollout},
            version=new.version(self._service),
            differences=live.differences(new),
            replaces_instances=False,
        )

    def _scale(self, workload: Workload, count: int, bounds: tuple[int, int] | None) -> Prepared:
        description = f"Scale {self._service} to {count}"
        size, was = bounds and list(bounds), workload.autoscaler and list(workload.autoscaler)
        step = _step(
            workload, description, ["rollout", "size"], kind="scale", replicas=count, autoscaler=size
        )
        before, after = _replicas(workload.replicas), _replicas(count)
        return Prepared(
            steps=(step,) if (count, bounds) != (workload.replicas, workload.autoscaler) else (),
            before=before,
            after=after,
            verify="count",
            goal={"identity": workload.identity, **({} if bounds else {"replicas": count})},
            differences=(Difference(field="replicas", before=str(workload.replicas), after=str(count)),),
            notes=(f"Sets HPA {self._service} to {bounds[0]} to {bounds[1]} replicas.",) if bounds else (),
            replaces_instances=False,
            undo={
                "replicas": workload.replicas,
                "autoscaler": was,
                "expect": {"identity": workload.identity, "size": size or count},
            },
        )

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        simulation, key = self._simulation, fingerprint(attempt.operation, step.payload)
        while True:
            workload = self.find()
            state, fence = _state(workload), workload.fence
            for name, wanted in step.precondition.items():
                if state[name] != wanted:
                    raise Stale(f"{self._service} {_MOVED[name]} since the preview. Ask again.")
            await attempt.record({"fence": fence})
            await asyncio.sleep(0)  # the write is in flight
            if self.find() is workload and workload.fence == fence:
                break
        fault = simulation.write_faults.popleft() if simulation.write_faults else None
        if fault and fault.refusal:
            raise Refused(fault.refusal)
        if not fault or fault.landed:
            simulation.enact(workload, step.payload, "handrail")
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

    async def standing(self, goal: Json, receipts: Sequence[Json], seen: Observation) -> Standing:
        if goal.get("identity", seen.identity) != seen.identity:
            return Standing(state="superseded", detail=f"{self._service} was deleted and made again.")
        if any(seen.generation < receipt["generation"] for receipt in receipts):
            return Standing(state="pending", detail="The platform has not shown the change yet.")
        version = seen.live.version
        if goal.get("rollout", version.rollout) != version.rollout:
            detail = f"{version.tool} changed {self._service} meanwhile. It is now on {version.revision}."
        elif goal.get("replicas", seen.live.desired) != seen.live.desired:
            detail = f"Someone else scaled {self._service} to {seen.live.desired} meanwhile."
        elif "canary" in goal and goal["canary"] != (seen.canary and seen.canary.version.rollout):
            detail = f"Someone else changed the canary of {self._service} meanwhile."
        else:
            return Standing(state="live")
        return Standing(state="superseded", detail=detail)
