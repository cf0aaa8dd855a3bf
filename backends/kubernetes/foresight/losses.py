"""What the platform deletes or stops as a result of a plan. No I/O."""

from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.observation import ServiceState

MOST_NAMED = 6


def of_change(state: ServiceState, effect: Effect) -> tuple[str, ...]:
    serving = state.serving
    if effect.scales:
        return _claims(state, serving.replicas, effect.count, "Kubernetes deletes")
    why = _outage(state) if effect.rolls_out and any(map(is_ready, serving.active)) else None
    return (f"{why}, so nothing serves until a new pod is ready.",) if why else ()


def of_put_back(state: ServiceState, effect: Effect) -> tuple[str, ...]:
    """At the end of a timed change nobody is asked again, so its card must name these too."""
    if effect.scales:
        return _claims(
            state, effect.count, state.serving.replicas, "When this is put back, Kubernetes deletes"
        )
    why = _outage(state) if effect.rolls_out else None
    return (f"Putting it back later stops every pod of {state.serving.ref} for a moment.",) if why else ()


def _outage(state: ServiceState) -> str | None:
    serving = state.serving
    why = serving.kind.why_all_stop(serving.workload)
    return f"{serving.ref} {why}" if why else None


def _claims(state: ServiceState, before: int, after: int, opening: str) -> tuple[str, ...]:
    serving = state.serving
    if not (names := serving.kind.claims_deleted(serving.workload, before, after)):
        return ()
    listed = ", ".join(names[:MOST_NAMED]) + (
        f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else ""
    )
    claims = (
        f"the volume claim {listed} and its" if len(names) == 1 else f"the volume claims {listed} and their"
    )
    return (f"{opening} {claims} data, because {serving.ref} has `whenScaled: Delete`.",)
