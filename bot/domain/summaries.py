"""A service's state in one line, for overviews, status and alerts."""

from collections import Counter
from typing import Literal, get_args

from backends.contract import Cohort, Observation, Value, Version
from bot.domain.history import Period
from bot.domain.quantities import counted

# Worst first.
State = Literal["failing", "degraded", "unknown", "rolling out", "healthy", "stopped"]
STATES: tuple[State, ...] = get_args(State)


class ServiceSummary(Value):
    service: str
    environment: str
    state: State
    revision: str = ""
    ready: int = 0
    desired: int = 0
    detail: str = ""


def summarize(service: str, environment: str, seen: Observation, period: Period | None) -> ServiceSummary:
    live = seen.live
    troubles = [t for t in (seen.trouble, *(instance.trouble for instance in live.instances)) if t]
    detail = trouble_in(live, seen.noun) or (seen.trouble.message if seen.trouble else "")
    state: State
    if any(trouble.hopeless and trouble.kind != "paused" for trouble in troubles):
        state = "failing"
    elif live.desired == 0:
        state = "stopped"
    elif period and period.health == "failed":
        state, detail = "failing", detail or period.failure or ""
    elif not seen.settled and (seen.previous or (period and period.health == "unproven")):
        state = "rolling out"
    else:
        state = "healthy" if len(live.ready) >= live.desired else "degraded"
    return ServiceSummary(
        service=service,
        environment=environment,
        state=state,
        revision=running_version(seen, period).revision,
        ready=len(live.ready),
        desired=live.desired,
        detail=detail,
    )


def running_version(seen: Observation, period: Period | None) -> Version:
    """The record may know the name of a release that the platform cannot confirm."""
    live = seen.live.version
    return (
        period.version if period and live.unconfirmed and period.version.artifact == live.artifact else live
    )


def trouble_in(cohort: Cohort, noun: str) -> str:
    """The worst and commonest trouble: "2 of 3 pods exited with code 1."."""
    troubles = Counter((t.hopeless, t.message) for instance in cohort.instances if (t := instance.trouble))
    if not troubles:
        return ""
    (_, message), count = max(troubles.items(), key=lambda item: (item[0][0], item[1]))
    return sentence(f"{count} of {len(cohort.instances)} {noun}s {message}")


def still_serving(seen: Observation) -> str:
    groups = [
        f"{counted(len(cohort.ready), seen.noun)} of {cohort.version.revision}"
        for cohort in seen.previous
        if cohort.ready
    ]
    if not groups:
        return ""
    one = sum(len(cohort.ready) for cohort in seen.previous) == 1
    return f"{' and '.join(groups)} {'is' if one else 'are'} still serving."


def main_stays(seen: Observation) -> str:
    return f"The main workload stays on {seen.live.version.revision}."


def sentence(words: str) -> str:
    return words if words.endswith((".", "?", "!")) else f"{words}."
