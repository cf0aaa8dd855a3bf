"""Whether the running pods have the size or the value that a card promised."""

from backends.contract import ChangeStatus, Json, Observation, Prepared, Value
from backends.kubernetes.objects import counted, name_of, uid_of
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.pod_sizes import Sizes, differing
from backends.kubernetes.reader import Reader
from backends.kubernetes.templates import app_container, containers

PROMISED = "promised"  # its key in a goal, whether the plan is a patch or a commit
_WHO = "An autoscaler or an admission webhook alters the pods, so change it there."


class Promise(Value):
    sizes: Sizes = {}
    variable: str | None = None
    doubt: str = ""  # why the pods may lack it, although nothing that can be read says so

    def on(self, plan: Prepared, state: ServiceState) -> Prepared:
        template = plan.version.snapshot["template"] if plan.version else state.main.template
        doubts = filter(None, (self.doubt, self.left_out(state, template)))
        warnings = [f"{each} So this can end as unverified at best." for each in doubts]
        goal = plan.goal | {PROMISED: self.model_dump()}
        return plan.model_copy(update={"goal": goal, "warnings": (*plan.warnings, *warnings)})

    def left_out(self, state: ServiceState, template: Json) -> str:
        """A canary is a workload of its own, so a change to the main one does not replace its pods."""
        if not (canary := state.canary):
            return ""
        app = app_container(canary.template, state.location, strict=False)
        pods = [pod for pod in canary.active if differing(self.sizes, [pod], app)]
        if name := self.variable:
            wanted = _source(template, state.container, name)
            literal = wanted is not None and not wanted[1]
            pods = [pod for pod in canary.active if not literal or _source(pod, app, name) != wanted]
        if not pods:
            return ""
        what = f"value of {self.variable}" if self.variable else "size"
        count = counted(len(pods), "pod")
        return f"The canary, {canary.ref}, is not changed, and keeps its old {what} on {count}."


async def checked(reader: Reader, goal: Json, seen: Observation, status: ChangeStatus) -> ChangeStatus:
    """`status`, with how the pods fall short."""
    if status.state != "live" or not goal.get(PROMISED):
        return status
    promise = Promise.model_validate(goal[PROMISED])
    if seen.schedule or not seen.settled:
        return status.model_copy(update={"doubt": promise.doubt or None})
    state = await reader.state()
    template, app = state.main.template, state.container
    new = set(map(uid_of, state.running(template)))
    pods = [pod for pod in state.serving.active if uid_of(pod) in new]
    lacks = differing(promise.sizes, pods, app)
    if name := promise.variable:
        odd = next((pod for pod in pods if _source(pod, app, name) != _source(template, app, name)), None)
        lacks = f"Pod {name_of(odd)} sets {name} differently from its pod template" if odd else None
    held = sum(map(state.serving.is_below_partition, state.serving.active))
    partition = f"The partition leaves {counted(held, 'pod')} without it." if held else ""
    doubt = " ".join(filter(None, (promise.doubt, partition, promise.left_out(state, template)))) or None
    return status.model_copy(update={"shortfall": f"{lacks}. {_WHO}" if lacks else None, "doubt": doubt})


def _source(pod: Json, container: str, name: str) -> tuple[str | None, list[str]] | None:
    """The literal, or the kind of reference. Its name does not count, since Flagger changes that."""
    app: Json = next((each for each in containers(pod) if each["name"] == container), {})
    entry = next((each for each in reversed(app.get("env", ())) if each["name"] == name), None)
    return (entry.get("value"), list(entry.get("valueFrom", ()))) if entry else None
