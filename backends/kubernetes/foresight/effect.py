"""What a finished plan does to the pods. No I/O."""

from backends.contract import Json, Prepared, Value
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.objects import created
from backends.kubernetes.observation import WorkloadObjects
from backends.kubernetes.plans import Edit, Goal
from backends.kubernetes.rollouts import PlanBuilder


class Effect(Value):
    template: Json  # that new pods are made from
    revision: str
    count: int  # how many pods will run that template
    starts_pods: bool = True
    rolls_out: bool = False  # the pods that run now are replaced
    scales: bool = False
    edits: tuple[Edit, ...] = ()  # that are written first, such as a ConfigMap's keys


def effect_of(builder: PlanBuilder, plan: Prepared) -> Effect | None:
    """None for a plan that starts and stops no pod."""
    state, goal, revision = builder.state, Goal.model_validate(plan.goal), builder.live.revision
    serving = state.serving
    if goal.kind == "edits" and goal.count is not None:
        template, grows = _scaled_template(serving), goal.count > serving.replicas
        return Effect(template=template, revision=revision, count=goal.count, starts_pods=grows, scales=True)
    if goal.kind == "evicted":
        return Effect(template=_scaled_template(serving), revision=revision, count=serving.replicas)
    if goal.kind == "job":
        template = next(
            filter(None, (each.payload["body"].get("spec", {}).get("template") for each in plan.steps))
        )
        return Effect(template=template, revision=revision, count=1)
    if not plan.version or goal.kind not in ("rollout", "canary"):
        return None
    template, revision = plan.version.snapshot["template"], plan.version.revision
    if goal.kind == "canary":
        return Effect(template=template, revision=revision, count=goal.count or 1)
    kept = sum(map(is_ready, state.running(template)))
    # Going back to pods that still serve in full starts none, and a workload at zero starts none either.
    starts = serving.kind.scheduled or bool(plan.replaces_instances) or kept < serving.replicas
    rolls_out = bool(plan.replaces_instances) and not kept
    return Effect(
        template=template,
        revision=revision,
        count=serving.replicas,
        starts_pods=starts,
        rolls_out=rolls_out,
        edits=goal.edits,
    )


def _scaled_template(serving: WorkloadObjects) -> Json:
    """A paused Deployment makes its pods from the revision that runs, and not from its pending template."""
    running = [each for each in serving.revisions if serving.pods_of(each)]
    if running and serving.kind.is_paused(serving.workload):
        return serving.kind.revision_template(max(running, key=created))
    return serving.template
