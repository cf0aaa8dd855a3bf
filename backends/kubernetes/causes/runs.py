"""What only the pods of a CronJob's runs show."""

from collections.abc import Iterator

from backends.contract import Cause, Facts, Fix
from backends.kubernetes.causes.base import objects
from backends.kubernetes.diagnosis import diagnose, has_ended, statuses_of, why_no_start
from backends.kubernetes.objects import controller_of, dig


def pods_of_runs(facts: Facts) -> Iterator[Cause]:
    runs = facts.seen.schedule.runs if facts.seen.schedule else ()
    run = next((each for each in runs if each.current), None)
    if not run or run.state == "succeeded" or run.stuck:  # The core names a run that is stuck.
        return
    for pod in (each for each in objects(facts, "Pod") if controller_of(each).get("name") == run.name):
        for status, spec, _ in statuses_of(pod):
            if "OOMKilled" in (
                dig(status, state, "terminated", "reason") for state in ("state", "lastState")
            ):
                more = Fix(label="Resize", action="resize", arguments={"memory": "x2"})
                yield Cause(
                    kind="oom",
                    summary=f"Its run {run.name} ran out of memory (limit "
                    f"{dig(spec, 'resources', 'limits', 'memory') or 'none'}).",
                    weight=88,
                    fixes=(more,) if spec["name"] == facts.platform.container else (),
                    fields={"limits.memory": "down"},
                    from_code=True,
                )
                return
        trouble = None if has_ended(pod) else diagnose(pod, (), facts.now).trouble
        if trouble and trouble.kind in ("image", "config", "unschedulable"):
            yield Cause(
                kind="scheduling" if trouble.kind == "unschedulable" else trouble.kind,
                summary=f"Its run {run.name} cannot start: {why_no_start(trouble)}.",
                weight=90,
                fields={"image": "any"} if trouble.kind == "image" else {},
            )
            return
