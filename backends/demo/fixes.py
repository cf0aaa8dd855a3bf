"""The plans of the fixes, for a simulated workload. Each is a rollout or one small step."""

from collections.abc import Mapping
from contextlib import suppress

from backends.contract import (
    Change,
    ConfigEdit,
    Difference,
    Prepared,
    Refused,
    Resize,
    RestartInstance,
    RunNow,
    SetValue,
    Stale,
    Suspend,
    Undo,
    amount,
)
from backends.demo.planner import DemoPlanner, Plan, step_on
from backends.demo.workload import SIZES, fingerprint


def resize(planner: DemoPlanner, change: Resize) -> Prepared:
    live, asked = planner.workload.live.template, change.model_dump(exclude_none=True)
    sizes = live.sizes | {
        name: size for name, size in asked.items() if amount(size) != amount(live.sizes[name])
    }
    resized = {name: size for name, size in sizes.items() if size != SIZES[name]}
    before, after = ({name: each[name] for name in asked} for each in (live.sizes, sizes))
    words = {
        key: ", ".join(map(" ".join, each.items())) for key, each in (("before", before), ("after", after))
    }
    plan = planner.rollout(live.model_copy(update={"resized": resized}), "resize")
    return plan.model_copy(update=words | {"undo": {"fix": "sizes", "before": before, "after": after}})


def _source(planner: DemoPlanner, name: str) -> tuple[str | None, str]:
    workload = planner.workload
    if name in workload.live.template.env:
        return None, workload.live.template.env[name]
    for source in workload.reads.values():
        if name in source.values:
            return source.name, source.values[name]
    raise Refused(
        f"{workload.service} reads no {name}, so setting it would do nothing. Add it to the workload first."
    )


def set_value(planner: DemoPlanner, change: SetValue) -> Prepared:
    live, name, (source, was) = planner.workload.live.template, change.name, _source(planner, change.name)
    if source:
        plan = planner.with_config(
            live, [ConfigEdit(source=source, key=name, before=change.value, after=was)]
        )
    else:
        plan = planner.rollout(live.model_copy(update={"env": live.env | {name: change.value}}), "set")
    before, after = change.allowed.shown(was), change.allowed.shown(change.value)
    return plan.model_copy(
        update={
            "before": f"{name}={before}",
            "after": f"{name}={after}",
            "differences": (Difference(field=f"{source or 'env'} {name}", before=before, after=after),),
            "undo": {"fix": "value", "before": was, "change": change.model_dump(mode="json")},
        }
    )


def restart_instance(planner: DemoPlanner, change: RestartInstance) -> Prepared:
    workload = planner.workload
    if all(pod.name != change.name for pod in workload.live.pods):
        raise Refused(
            f"{change.name} is not of the live release, and the demo evicts no other. Roll back instead."
        )
    step = step_on(workload, f"Evict {change.name}", ["rollout"], kind="evict", pod=change.name)
    return Prepared(
        steps=(step,),
        before=change.name,
        after="a new pod",
        verify="rollout",
        goal={"identity": workload.identity, "rollout": workload.live.template.rollout},
    )


def run(planner: DemoPlanner, change: RunNow) -> Prepared:
    workload = planner.workload
    name = f"{workload.service}-manual-{fingerprint(workload.generation)[:6]}"
    step = step_on(
        workload, f"Start {name}", ["rollout"], kind="run", run=name, parameters=dict(change.parameters)
    )
    after = f"one run of {workload.live.template.revision}"
    return Prepared(steps=(step,), before="no manual run", after=after, verify="write", goal={"run": name})


def suspend(planner: DemoPlanner, change: Suspend) -> Prepared:
    before, after = ("on schedule", "suspended")[:: 1 if change.suspended else -1]
    step = step_on(
        planner.workload, f"Set it {after}", ["suspended"], kind="suspend", suspended=change.suspended
    )
    undo = {"fix": "suspended", "after": change.suspended}
    schedule = planner.workload.schedule
    steps = () if schedule and schedule.suspended == change.suspended else (step,)
    return Prepared(steps=steps, before=before, after=after, verify="write", undo=undo)


def undo(planner: DemoPlanner, change: Undo) -> Prepared:
    workload, record, earliest = planner.workload, change.record, change.back_to or change.record
    if "fix" not in record:
        return planner.undo(change)
    if record["fix"] == "sizes":
        names = [
            each for each in record["after"] if not change.only or f"resources.limits.{each}" in change.only
        ]
        if all(workload.live.template.sizes[each] == record["after"][each] for each in names):
            return resize(planner, Resize(**{each: earliest["before"][each] for each in names}))
    with suppress(Refused):  # it no longer reads that name
        if (
            record["fix"] == "value"
            and _source(planner, record["change"]["name"])[1] == record["change"]["value"]
        ):
            return set_value(planner, SetValue(**record["change"] | {"value": earliest["before"]}))
    if record["fix"] == "suspended" and workload.schedule and workload.schedule.suspended == record["after"]:
        return suspend(planner, Suspend(suspended=not record["after"]))
    raise Stale(f"{workload.service} was changed by someone else since, so it is left as it is.")


PLANS: Mapping[type[Change], Plan] = {
    Resize: resize,
    SetValue: set_value,
    RestartInstance: restart_instance,
    RunNow: run,
    Suspend: suspend,
    Undo: undo,
}
