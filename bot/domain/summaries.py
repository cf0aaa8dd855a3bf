"""A service's state in one line, for overviews, status and alerts."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal, get_args

from backends.contract import Cohort, Instance, Observation, Run, Schedule, Trouble, Value, Version
from bot.domain.history import Period
from bot.domain.quantities import counted, percent, span
from bot.domain.readings import ErrorsNow

ERRORS_WINDOW = timedelta(minutes=5)
# Worst first.
State = Literal[
    "down", "failing", "degraded", "unknown", "rolling out", "stopping", "healthy", "scheduled", "stopped"
]
STATES: tuple[State, ...] = get_args(State)
UNWELL_STATES = STATES[: STATES.index("rolling out")]


class ServiceSummary(Value):
    service: str
    environment: str
    state: State
    revision: str = ""
    ready: int = 0
    desired: int = 0
    detail: str = ""
    taken_at: datetime | None = None
    older_ready: int = 0  # instances from before the live rollout, which `ready` does not count

    @property
    def readiness(self) -> str:
        older = f", and {self.older_ready} old still serving" if self.older_ready else ""
        return f"{self.ready} of {self.desired} {'new ' if older else ''}ready{older}"


def summarize(
    service: str, environment: str, seen: Observation, period: Period | None, errors: ErrorsNow | None = None
) -> ServiceSummary:
    """The one reading of a service's health, for `status`, the overview, App Home, alerts and agents."""
    live = seen.live
    troubles = [t for t in (seen.trouble, *(instance.trouble for instance in live.instances)) if t]
    detail = trouble_in(live, seen.noun) or (seen.trouble.message if seen.trouble else "")
    state: State
    if seen.schedule:
        state, detail = _of_runs(seen.schedule, live.version.revision)
    elif seen.is_down:
        state, detail = "down", detail or f"No {seen.noun} is ready."
    elif any(trouble.hopeless and trouble.kind != "paused" for trouble in troubles):
        state = "failing"
    elif live.desired == 0:
        state = "degraded" if seen.serving else "stopping" if seen.stopping else "stopped"
        detail = f"It is scaled to zero. {_serving(seen.serving, seen.noun)}" if seen.serving else detail
    elif period and period.health == "failed":
        state, detail = "failing", detail or period.failure or ""
    elif not seen.settled and (seen.previous or (period and period.health == "unproven")):
        state = "rolling out"
    else:
        state = "healthy" if len(live.ready) >= live.desired else "degraded"
    if errors and errors.too_high and state == "healthy":
        state = "degraded"
        detail = (
            f"Its error rate over the last {span(ERRORS_WINDOW)} is above the limit of "
            f"{percent(errors.limit)}."
        )
    elif errors and errors.problem and state == "healthy":
        detail = "That is by readiness alone, since its error rate is unknown."
    return ServiceSummary(
        service=service,
        environment=environment,
        state=state,
        revision=running_version(seen, period).revision,
        ready=len(live.ready),
        desired=live.desired,
        detail=f"{detail} {still_stopping(seen)}".strip(),
        taken_at=seen.taken_at,
        older_ready=sum(len(each.ready) for each in seen.previous),
    )


def _of_runs(schedule: Schedule, revision: str) -> tuple[State, str]:
    last, suspended = schedule.last_result, "It is suspended. " if schedule.suspended else ""
    if (stuck := schedule.stuck) and (stuck.current or not schedule.overlaps):
        return "failing", suspended + stuck_run(stuck, schedule)
    if last and last.state == "failed":
        return "failing", suspended + failed_run(last)
    aside = failed_run(run) if (run := schedule.failed_aside(revision)) else ""
    if last:
        return "stopped" if suspended else "healthy", (suspended + aside).strip()
    unseen = (
        f"{aside} No run with the schedule's settings has been seen to end."
        if aside
        else f"No run of {revision} has been seen to end."
    )
    return "stopped" if suspended else "scheduled", suspended + unseen


def stuck_run(run: Run, schedule: Schedule) -> str:
    blocks = "" if schedule.overlaps else " It blocks every later run until it is cleared."
    return f"Its run {run.name} cannot start: {run.stuck}.{blocks}"


def failed_run(run: Run) -> str:
    which = (
        f"run {run.name}"
        if run.current
        else f"manual run {run.name}, with other settings than the schedule's,"
    )
    return sentence(f"Its {which} failed" + (f": {run.cause}" if run.cause else ""))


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


def recurring(instance: Instance, now: datetime) -> Trouble | None:
    """Why an instance that is ready for the moment keeps dying."""
    lately = instance.ready_since is not None and now - instance.ready_since < timedelta(minutes=5)
    return instance.last_exit if lately and instance.restarts >= 2 else None


def still_serving(seen: Observation) -> str:
    return (
        f"The service is down: no {seen.noun} is ready."
        if seen.is_down
        else _serving(seen.previous, seen.noun)
    )


def _serving(cohorts: Sequence[Cohort], noun: str) -> str:
    groups = [
        f"{counted(len(each.ready), noun)} of {each.version.revision}" for each in cohorts if each.ready
    ]
    one = sum(len(each.ready) for each in cohorts) == 1
    return f"{' and '.join(groups)} {'is' if one else 'are'} still serving." if groups else ""


def still_stopping(seen: Observation) -> str:
    count = seen.stopping
    return f"{counted(count, seen.noun)} {'is' if count == 1 else 'are'} still stopping." if count else ""


def main_stays(seen: Observation) -> str:
    return f"The main workload stays on {seen.live.version.revision}."


def sentence(words: str) -> str:
    return words if words.endswith((".", "?", "!")) else f"{words}."
