"""Who else sets the sizes that a plan changes. Owners and autoscalers of the count are found elsewhere."""

import contextlib

from backends.contract import BackendError, Json
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.objects import dig, name_of
from backends.kubernetes.pod_sizes import altered, sides_of
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import RESOURCES, containers

VPA = "VerticalPodAutoscaler"


async def of_sizes(builder: PlanBuilder, effect: Effect) -> list[str]:
    state = builder.state
    app, live = state.container, state.main.template
    if effect.scales or all(each["name"] != app for each in containers(effect.template)):
        return []
    old, new = sides_of(live, app), sides_of(effect.template, app)
    if not (changed := [name for name in RESOURCES if old[name] != new[name]]):
        return []
    with contextlib.suppress(BackendError):  # Most clusters have no VPA.
        for item in await builder.api.items(state.main.ref.beside(VPA)):
            target = dig(item, "spec", "targetRef") or {}
            ours = (target.get("kind"), target.get("name")) == (
                state.serving.ref.kind,
                state.serving.ref.name,
            )
            if ours and (words := _overrides(item, app, changed)):
                return [f"{VPA} {name_of(item)} sets the {words} of each new pod, and may override this."]
    if differs := altered(live, state.running(live), app):
        return [f"{differs}. An autoscaler or an admission webhook sets its sizes, and may override this."]
    return []


def _overrides(vpa: Json, container: str, changed: list[str]) -> str | None:
    policies = {
        e.get("containerName"): e for e in dig(vpa, "spec", "resourcePolicy", "containerPolicies") or ()
    }
    policy = policies.get(container) or policies.get("*") or {}
    if "Off" in (dig(vpa, "spec", "updatePolicy", "updateMode"), policy.get("mode")):
        return None
    names = [name for name in changed if name in policy.get("controlledResources", RESOURCES)]
    sides = "request" if policy.get("controlledValues") == "RequestsOnly" else "request and limit"
    return f"{' and '.join(names)} {sides}" if names else None
