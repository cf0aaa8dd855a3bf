"""What will serve once a rollback, an abort or a scale-down is done. No I/O."""

from collections.abc import Iterable

from backends.contract import Cohort, Observation
from bot.domain.plans import Plan
from bot.domain.quantities import counted

JUMP = 5
Share = tuple[int, str]  # how many instances, and of what


def of_restore(plan: Plan, seen: Observation) -> Plan:
    if seen.schedule or plan.prepared.verify == "write":
        return plan
    version = plan.prepared.version
    revision = version.revision if version else plan.prepared.after
    return _with(plan, seen, [(seen.live.desired, revision), *_canary(seen)], "it is scaled to zero")


def of_canary_removal(plan: Plan, seen: Observation) -> Plan:
    why = (
        f"the main workload has no {seen.noun} ready" if seen.live.desired else "the main workload is at zero"
    )
    return _with(plan, seen, _ready((seen.live, *seen.previous)), why)


def of_abort(plan: Plan, seen: Observation) -> Plan:
    return _with(plan, seen, _ready(seen.previous), f"no stable {seen.noun} is ready, until new ones start")


def of_scale_down(plan: Plan, seen: Observation, count: int) -> Plan:
    """Platforms stop instances that are not ready first."""
    ready = _ready((seen.live, *seen.previous))
    kept = min(count, sum(number for number, _ in ready))
    why = f"no {seen.noun} is ready" if count else ""  # a scale to zero says so itself
    main = (kept, " or ".join(revision for _, revision in ready))
    return _with(plan, seen, [main, *_canary(seen)], why)


def with_losses(plan: Plan) -> Plan:
    """Whatever the platform will delete or stop needs the service's name typed, whichever action asked."""
    prepared = plan.prepared
    risks = (plan.confirm, *prepared.losses, *(prepared.undo_losses if plan.revert_after else ()))
    return plan.model_copy(update={"confirm": " ".join(filter(None, risks)) or None})


def risk_of_scale(current: int, wanted: int, *, canary: bool) -> str | None:
    if wanted == 0:
        return "This stops every instance but the canary's." if canary else "This stops every instance."
    if wanted >= JUMP * max(current, 1) or wanted * JUMP <= current:
        return f"{current} to {wanted} is a jump of {JUMP}× or more."
    return None


def _ready(cohorts: Iterable[Cohort]) -> list[Share]:
    return [(len(each.ready), each.version.revision) for each in cohorts if each.ready]


def _canary(seen: Observation) -> list[Share]:
    return [(len(seen.canary.ready), f"the canary {seen.canary.version.revision}")] if seen.canary else []


def _with(plan: Plan, seen: Observation, shares: Iterable[Share], why_none: str) -> Plan:
    if serving := [f"{counted(count, seen.noun)} of {what}" for count, what in shares if count]:
        return plan.model_copy(update={"afterwards": f"{' and '.join(serving)} will serve"})
    risk = f"Nothing will serve afterwards: {why_none}." if seen.serving and why_none else None
    return plan.model_copy(
        update={
            "afterwards": "Nothing will serve",
            "confirm": " ".join(filter(None, (plan.confirm, risk))) or None,
            "prepared": plan.prepared.model_copy(update={"replaces_instances": None}),
        }
    )
