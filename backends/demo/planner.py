"""Turns a change into steps for a simulated workload. Writes nothing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from backends.contract import (
    AlsoMoved,
    Change,
    ConfigEdit,
    Deploy,
    Difference,
    FieldPath,
    Json,
    Owned,
    Prepared,
    PromoteCanary,
    Refused,
    RemoveCanary,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    SetFields,
    Stale,
    StartCanary,
    Step,
    Undo,
)
from backends.demo.fields import PAUSED, TEMPLATE, as_stored
from backends.demo.simulation import Simulation
from backends.demo.workload import Template, Workload
from backends.fields import (
    FieldEdit,
    before_and_after,
    check_paths,
    field_differences,
)

Plan = Callable[["DemoPlanner", Any], Prepared]


def state_of(workload: Workload) -> Json:
    """What a step may be bound to."""
    return {
        "identity": workload.identity,
        "rollout": workload.live.template.rollout,
        "canary": workload.canary and workload.canary.template.rollout,
        "size": list(workload.autoscaler) if workload.autoscaler else workload.replicas,
        "suspended": workload.schedule and workload.schedule.suspended,
        "owner": None if workload.paused else workload.owner,
    }


def step_on(workload: Workload, description: str, bound: Sequence[str], **payload: Any) -> Step:
    state = state_of(workload)
    precondition = {key: state[key] for key in ("identity", "owner", *bound)}
    return Step(description=description, precondition=precondition, payload=payload)


def _replicas(count: int) -> str:
    return f"{count} replica" + ("" if count == 1 else "s")


class DemoPlanner:
    def __init__(self, simulation: Simulation, workload: Workload) -> None:
        self._simulation, self.workload = simulation, workload
        self._service, self._live = workload.service, workload.live.template

    def prepare(self, plan: Plan, change: Change, pause_sync: bool) -> Prepared:
        """The plan, after a pause of the owner's sync if that would revert it."""
        workload = self.workload
        exempt = isinstance(change, Restart | RestartInstance | RunNow) or (
            isinstance(change, Undo) and "resume" in change.record
        )
        owned = workload.owner and not workload.paused and not exempt
        if owned and not (pause_sync and workload.can_pause):
            raise Owned(
                f"{self._service} belongs to {workload.owner}, which would revert this. Change it in Git.",
                can_pause=workload.can_pause,
            )
        prepared = plan(self, change)
        if not owned or not prepared.steps:
            return prepared
        [step] = prepared.steps
        pause = Step(
            description=f"Pause the sync of {workload.owner}",
            precondition=step.precondition,
            payload={"kind": "pause"},
        )
        then = step.model_copy(update={"precondition": {**step.precondition, "owner": None}})
        return prepared.model_copy(update={"steps": (pause, then), "resume": {"resume": workload.owner}})

    def deploy(self, change: Deploy) -> Prepared:
        return self.rollout(self._template_for(change), "deploy")

    def restore(self, change: Restore) -> Prepared:
        old, live = Template(**change.version.snapshot), self._live
        if change.keep_edits_since:
            since = Template(**change.keep_edits_since.snapshot)
            base, then, now = since.env, dict(since.fields), dict(live.fields)
            old = old.with_fields(
                {path: now.get(path) for path in then | now if then.get(path) != now.get(path)}
            )
            edited = {name for name in {*base, *live.env} if base.get(name) != live.env.get(name)}
            env = {name: value for name, value in old.env.items() if name not in edited}
            env |= {name: value for name, value in live.env.items() if name in edited}
            resized = old.resized if since.resized == live.resized else live.resized
            old = old.model_copy(update={"env": env, "resized": resized})
        if change.only:
            kept = {
                "env": ("env",),
                "resources": ("fields", "resized"),
                "edits": ("env", "fields", "resized"),
            }[change.only]
            old = live.model_copy(update={name: getattr(old, name) for name in kept})
        return self.with_config(old, change.config)

    def with_config(self, template: Template, edits: Sequence[ConfigEdit]) -> Prepared:
        workload, config = self.workload, dict[str, dict[str, str | None]]()
        if unread := [each.source for each in edits if each.source not in workload.reads]:
            raise Refused(f"{self._service} no longer reads {unread[0]}. Change it yourself.")
        due = [each for each in edits if workload.reads[each.source].values.get(each.key) != each.before]
        for each in due:
            if workload.reads[each.source].values.get(each.key) != each.after:
                raise Refused(
                    f"{each.key} of {each.source} changed again since. Undo the later change first."
                )
            config.setdefault(each.source, {})[each.key] = each.before
        if not due:
            return self.rollout(template, "restore")
        stamp = f"{self._simulation.clock.now().isoformat()} {workload.generation}"
        plan = self.rollout(template.model_copy(update={"restarted": stamp}), "restore")
        readers = [
            AlsoMoved(
                name=other.service,
                addresses=(f"demo|{other.environment}/{other.service}",),
                change=Prepared(steps=(), before="", after="", verify="write"),
                certain=False,
                reads=name,
            )
            for name in config
            for other in self._simulation.readers(workload.environment, name)
            if other is not workload
        ]
        # Another operation of the same card may have written the new value already.
        keys = {"config": [[each.source, each.key, each.after, each.before] for each in due]}
        [first] = plan.steps
        step = first.model_copy(
            update={"payload": first.payload | {"config": config}, "precondition": first.precondition | keys}
        )
        shown = (*plan.differences, *(each.reversed().shown() for each in due))
        return plan.model_copy(update={"steps": (step,), "differences": shown, "also": tuple(readers)})

    def restart(self, change: Restart) -> Prepared:
        stamp = f"{self._simulation.clock.now().isoformat()} {self.workload.generation}"
        return self.rollout(self._live.model_copy(update={"restarted": stamp}), "restart")

    def scale(self, change: Scale) -> Prepared:
        bounds, count = self.workload.autoscaler, change.replicas
        if bounds:
            bounds = (count, max(count, bounds[1]) if count >= self.workload.replicas else count)
        return self._scale(count, bounds)

    def set_fields(self, change: SetFields) -> Prepared:
        check_paths(change.fields, TEMPLATE)
        return self._fields(
            {path: as_stored(self._service, path, value) for path, value in change.fields.items()}
        )

    def undo(self, change: Undo) -> Prepared:
        workload, record, earliest = self.workload, change.record, change.back_to or change.record
        if "resume" in record:
            step = step_on(workload, f"Resume the sync of {workload.owner}", (), kind="resume")
            steps = (step,) if workload.paused else ()
            return Prepared(steps=steps, before="sync paused", after="sync on", verify="write")
        if "fields" in record:
            if record["identity"] != workload.identity or workload.first_moved(record["expect"]):
                raise Stale(f"{self._service} was changed by someone else since, so it is left as it is.")
            return self._fields(
                {tuple(path): value for path, value in (*record["fields"], *earliest["fields"])}
            )
        if record["expect"] != {key: state_of(workload)[key] for key in ("identity", "size")}:
            raise Stale(f"{self._service} was scaled by someone else since, so it is left as it is.")
        bounds = earliest["autoscaler"]
        return self._scale(earliest["replicas"], bounds and tuple(bounds))

    def start_canary(self, change: StartCanary) -> Prepared:
        return self._canary(self._template_for(change), change.count)

    def remove_canary(self, change: RemoveCanary) -> Prepared:
        workload, canary = self.workload, self.workload.canary
        step = step_on(workload, "Remove the canary", ["canary"], kind="remove-canary")
        return Prepared(
            steps=(step,) if canary else (),
            before=f"canary {canary.template.revision}" if canary else "no canary",
            after="no canary",
            verify="write",
            goal={"identity": workload.identity, "canary": None},
            replaces_instances=False,
        )

    def promote_canary(self, change: PromoteCanary) -> Prepared:
        if not (canary := self.workload.canary):
            raise Refused(f"{self._service} has no canary. Deploy one with `canary 1`.")
        image = {"revision": canary.template.revision, "digest": canary.template.digest, "barrier": None}
        return self.rollout(self._live.model_copy(update=image), "promote")

    def _template_for(self, change: Deploy | StartCanary) -> Template:
        digest = change.release or self._simulation.digest(self._service, change.revision)
        barrier = self._live.barrier if digest == self._live.digest else None
        return self._live.model_copy(
            update={"revision": change.revision, "digest": digest, "barrier": barrier}
        )

    def _fields(self, fields: Mapping[FieldPath, Any]) -> Prepared:
        workload, new = self.workload, self._live.with_fields(fields)
        edits = [FieldEdit(path, workload.value_at(path), value) for path, value in fields.items()]
        changed = [edit for edit in edits if edit.before != edit.after]
        before, after = before_and_after(edits, TEMPLATE)
        old, ours = [[list(e.path), e.before] for e in changed], [[list(e.path), e.after] for e in changed]
        description = f"Set {after} on {self._service}"
        if new.rollout != self._live.rollout:
            plan = self.rollout(new, "fields", fields=fields)
            [step] = plan.steps
        else:
            resumes = FieldEdit(PAUSED, True, None) in changed
            plan = Prepared(
                steps=(),
                before=before,
                after=after,
                verify="write",
                replaces_instances=None if resumes else False,
            )
            step = step_on(workload, description, (), kind="fields")
        step = Step(
            description=description,
            precondition=step.precondition | {"fields": [[list(e.path), e.before] for e in edits]},
            payload=step.payload | {"fields": ours},
        )
        goal = {"identity": workload.identity, "fields": [[list(e.path), e.after] for e in edits]}
        return plan.model_copy(
            update={
                "steps": (step,) if changed else (),
                "before": before,
                "after": after,
                "goal": plan.goal | goal,
                "differences": field_differences(edits, TEMPLATE),
                "undo": {"identity": workload.identity, "fields": old, "expect": ours} if changed else None,
            }
        )

    def rollout(self, new: Template, kind: str, fields: Mapping[FieldPath, Any] | None = None) -> Prepared:
        workload, live = self.workload, self._live
        if (fields or {}).get(PAUSED, workload.value_at(PAUSED)) and new.rollout != live.rollout:
            raise Refused(f"{self._service} is paused, so a change would not roll out. Resume it first.")
        bound = ["rollout", "canary"] if kind == "promote" else ["rollout"]
        description = f"{kind.capitalize()} {self._service} {new.revision}"
        step = step_on(workload, description, bound, kind=kind, template=new.model_dump())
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

    def _canary(self, new: Template, count: int) -> Prepared:
        workload = self.workload
        live, canary = workload.live.template, workload.canary
        description = f"Run {count} canary of {self._service} {new.revision}"
        step = step_on(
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
            after=f"{new.revision} on {count} canary pod" + ("" if count == 1 else "s"),
            verify="canary",
            goal={"identity": workload.identity, "canary": new.rollout},
            version=new.version(self._service),
            differences=live.differences(new),
            replaces_instances=False,
        )

    def _scale(self, count: int, bounds: tuple[int, int] | None) -> Prepared:
        workload = self.workload
        description = f"Scale {self._service} to {count}"
        size, was = bounds and list(bounds), workload.autoscaler and list(workload.autoscaler)
        step = step_on(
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


PLANS: Mapping[type[Change], Plan] = {
    Deploy: DemoPlanner.deploy,
    Restore: DemoPlanner.restore,
    Restart: DemoPlanner.restart,
    Scale: DemoPlanner.scale,
    SetFields: DemoPlanner.set_fields,
    StartCanary: DemoPlanner.start_canary,
    RemoveCanary: DemoPlanner.remove_canary,
    PromoteCanary: DemoPlanner.promote_canary,
}
