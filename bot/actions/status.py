"""How a service is doing, or the whole fleet, worst first."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from backends.cancellation import gather
from backends.contract import BackendError, Cohort, Refused, Schedule
from bot.actions import base, slots
from bot.actions.base import ReadAction, Report
from bot.actions.view import CoreView, EstateView
from bot.domain.calls import Located, call_on
from bot.domain.diagnosis import Found, cause_parts, fix_buttons
from bot.domain.history import Health
from bot.domain.quantities import counted, percent, span
from bot.domain.readings import ErrorsNow
from bot.domain.replies import (
    Button,
    Part,
    Reply,
    Text,
    Tone,
    bold,
    call_button,
    code,
    heading,
    joined,
    line,
    note,
    text,
    warning,
    when,
)  # fmt: skip
from bot.domain.summaries import (
    ERRORS_WINDOW,
    STATES,
    ServiceSummary,
    State,
    running_version,
    summarize,
    trouble_in,
)

MOST_LISTED = 25
TONES: dict[State, Tone] = {
    "down": "alarm",
    "failing": "bad",
    "stopping": "working",
    "degraded": "unsure",
    "unknown": "unsure",
    "rolling out": "working",
}


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(description="Leave out for an overview")] = None
    environment: Annotated[str | None, slots.Environment(sample="staging")] = None


class Group(Report):
    revision: str
    ready: int
    instances: int
    trouble: str


class Status(ServiceSummary, Report):
    release: str | None
    health: Health
    since: datetime | None
    restarts: int
    error_rate: float | None
    error_rate_detail: str | None  # None when no error rate is configured
    older: tuple[Group, ...]
    canary: Group | None
    autoscaler: str | None
    owner: str | None
    noun: str
    misnamed: str | None = None  # the tag that its image gives, where a digest makes another release run
    released_by: str | None = None  # a controller that runs its releases in steps
    steerable: bool = False  # such a release is under way, and can be promoted or aborted
    sync: str | None = None  # set while its owner's automatic sync is off, or cannot be read
    paused_by: str | None = None  # the operation that turned it off
    schedule: Schedule | None = None
    causes: tuple[Found, ...] = ()  # as `diagnose` gives them

    def reply(self) -> Reply:
        restarts = f", {counted(self.restarts, 'restart')}" if self.restarts else ""
        noun = f"new {self.noun}" if self.older_ready else self.noun
        facts: list[tuple[str, Text]] = [
            ("Revision", text(code(self.revision), "" if self.health == "unproven" else f" ({self.health})")),
            ("Schedule", text(code(self.schedule.when)))
            if self.schedule
            else ("Ready", text(f"{self.ready} of {counted(self.desired, noun)}{restarts}")),
        ]
        if self.error_rate_detail:
            facts.append(("Error rate", text(self.error_rate_detail)))
        if self.since:
            facts.append(("Live since", text(when(self.since))))
        facts += [
            (label, text(v))
            for label, v in (
                ("Scaled by", self.autoscaler),
                ("Owned by", self.owner),
                ("Released by", self.released_by),
            )
            if v
        ]
        cause = self.causes[0] if self.causes else None
        detail = "" if cause and cause.summary == self.detail else self.detail
        parts = [warning(each) for each in (detail, self.sync) if each]
        parts += (
            cause_parts(cause, "But" if self.state in ("healthy", "scheduled") else "Likeliest cause")
            if cause
            else []
        )
        if self.misnamed:
            parts.append(
                warning(
                    "Its image is written as ",
                    code(self.misnamed),
                    ", but pins the digest of ",
                    code(self.revision),
                    ". The digest decides what runs.",
                )
            )
        parts += [
            line(f"Still serving: {counted(g.ready, self.noun)} of ", code(g.revision), ".")
            for g in self.older
        ]
        if self.schedule and (runs := self.schedule.runs):
            rows = (
                text(when(run.began), ": ", code(run.revision), " stuck" if run.stuck else f" {run.state}")
                for run in runs
            )
            parts.append(line(joined(["Latest runs:", *rows])))
        if canary := self.canary:
            parts.append(
                line(
                    "Canary ",
                    code(canary.revision),
                    f": {canary.ready} of {canary.instances} ready. {canary.trouble}",
                )
            )
        buttons = [
            call_button("logs", "Logs", call_on(self, "logs")),
            *fix_buttons(cause.fixes if cause else ()),
        ]
        if self.state in ("down", "failing") and len(buttons) == 1:
            buttons.append(call_button("rollback", "Preview rollback", call_on(self, "rollback")))
        if self.causes[1:]:
            buttons.append(call_button("diagnose", "Other causes", call_on(self, "diagnose")))
        if self.steerable:
            buttons += steering_buttons(self)
        if self.paused_by:
            buttons.append(Button(action="resume", label="Resume sync", value=self.paused_by))
        return Reply(
            title=text(bold(f"{self.service} in {self.environment} is {self.state}")),
            tone=TONES.get(self.state, "unsure" if cause else "good" if self.state == "healthy" else "ended"),
            facts=tuple(facts),
            parts=tuple(parts),
            buttons=tuple(buttons),
        )


def steering_buttons(subject: Located) -> list[Button]:
    return [
        call_button("promote", "Promote", call_on(subject, "promote"), "primary"),
        call_button("abort", "Abort", call_on(subject, "abort"), "danger"),
    ]


class Overview(Report):
    services: tuple[ServiceSummary, ...]  # worst first

    def reply(self) -> Reply:
        counts = Counter(each.state for each in self.services)
        parts: list[Part] = []
        shown = self.services[:MOST_LISTED]
        for state in STATES:
            if rows := [row(each) for each in shown if each.state == state]:
                parts += [heading(state.capitalize()), line(joined(rows))]
        if rest := self.services[MOST_LISTED:]:
            worst = (
                "all fine"
                if rest[0].state in ("healthy", "scheduled", "stopped")
                else f"the worst of them {rest[0].state}"
            )
            parts.append(
                note(f"{len(rest)} more, {worst}. Ask for one by name: ", code(f"status {rest[0].service}"))
            )
        summary = ", ".join(f"{counts[state]} {state}" for state in STATES if counts[state])
        return Reply(
            title=text(bold(summary or "No services")),
            tone=TONES.get(self.services[0].state, "good") if self.services else "plain",
            parts=tuple(parts),
        )


def row(each: ServiceSummary) -> Text:
    ready = f" {each.readiness}." if each.desired or each.state == "stopped" else "."
    running = text(" ", code(each.revision), ready) if each.revision else "."
    detail = each.detail if len(each.detail) <= 120 else each.detail[:119] + "…"
    return text(bold(each.service), f" in {each.environment}", running, f" {detail}" if detail else "")


def overview(summaries: Sequence[ServiceSummary]) -> Overview:
    return Overview(services=tuple(sorted(summaries, key=lambda g: (STATES.index(g.state), g.service))))


async def survey(arguments: Arguments, view: EstateView) -> Overview:
    return overview(await view.summaries())


async def read(arguments: Arguments, view: CoreView) -> Status:
    service = view.service
    history, errors, (sync, paused_by) = await gather(view.history(), view.service_errors(), _sync(view))
    seen = await view.observe()
    summary = summarize(service.name, service.environment, seen, history.live, errors)
    return Status(
        **summary.model_dump(),
        release=seen.live.version.release,
        health=history.releases[0].health if history.live else "unproven",
        since=history.run[0].began if history.live else None,
        restarts=sum(instance.restarts for instance in seen.live.instances),
        error_rate=errors.traffic.rate if errors and errors.traffic and errors.traffic.requests else None,
        error_rate_detail=_described(errors) if errors else None,
        older=tuple(_group(cohort, seen.noun) for cohort in seen.previous if cohort.ready),
        canary=_group(seen.canary, seen.noun) if seen.canary else None,
        autoscaler=seen.autoscaler,
        owner=seen.owner,
        noun=seen.noun,
        misnamed=running_version(seen, history.live).misnamed,
        released_by=seen.stage.controller if seen.stage else None,
        steerable=bool(seen.stage and seen.stage.steerable and seen.stage.state in ("running", "waiting")),
        sync=sync,
        paused_by=paused_by,
        schedule=seen.schedule,
        causes=(await view.diagnose(history, errors, False)).causes,
    )


async def _sync(view: CoreView) -> tuple[str | None, str | None]:
    """What to say of its owner's sync, and the operation that paused it."""
    if not (owner := (await view.observe()).owner):
        return None, None
    try:
        pause = await view.sync_pause()
    except Refused:  # its owner may run in another cluster, or be closed to us
        return None, None
    except BackendError as error:
        return f"I could not read whether {owner} is syncing. {error}", None
    if not pause:
        return None, None
    if not pause.since:
        return f"Automatic sync of {owner} is off, so commits wait for someone to sync them.", None
    lasted = span(view.now - pause.since)
    return (
        f"Automatic sync of {owner} has been paused for {lasted}, by operation {pause.operation}. "
        "Resuming it undoes every change since then that Git does not have.",
        pause.operation,
    )


def _group(cohort: Cohort, noun: str) -> Group:
    return Group(
        revision=cohort.version.revision,
        ready=len(cohort.ready),
        instances=max(cohort.desired, len(cohort.instances)),
        trouble=trouble_in(cohort, noun),
    )


def _described(errors: ErrorsNow) -> str:
    if errors.problem:
        return f"unknown: {errors.problem}"
    if not (traffic := errors.traffic) or not traffic.requests:
        return f"no traffic in the last {span(ERRORS_WINDOW)}"
    return f"{percent(traffic.rate)} of {traffic.requests:,.0f} requests in {span(ERRORS_WINDOW)}"


EXAMPLES = (
    "is cart healthy?",
    "which version of the api is live in staging?",
    "did the mailer rollout finish?",
    "how many checkout pods are up?",
    "how is the api doing?",
    "what's up with cart?",
    "check on mailer",
    "is checkout down?",
    "api ok?",
    "what's running in production?",
    "is everything fine?",
    "anything broken right now?",
    "give me an overview",
    "what's the error rate of checkout?",
    "are the cart pods ready?",
    "is v1.2.0 of the api deployed yet?",
    "has mailer scaled up?",
    "did the rollback work?",
    "is checkout still crashing?",
    "how many replicas does cart have?",
    "health of the api",
    "how's it looking?",
    "is the deploy done?",
    "cart seems down",
    "checkout is throwing 500s",
    "is it back up?",
    "what is deployed on staging for the api?",
    "how are things?",
    "is mailer restarting?",
    "where is the cart rollout at?",
    "take a look at checkout",
    "is the api alive?",
    "what's the current version of mailer?",
    "how is the canary doing?",
    "has it recovered?",
    "any problems with cart?",
    "which services are unhealthy?",
    "what commit is checkout on?",
    "how does staging look?",
    "did the api come back after the restart?",
    "update on cart?",
)

ACTION = ReadAction(
    name="status",
    summary="Show revision, readiness, error rate and rollout state, or an overview of all services",
    arguments=Arguments,
    examples=EXAMPLES,
    read=read,
    reports=(Status, Overview),
    survey=survey,
)
