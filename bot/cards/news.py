"""What watching found, outside any running operation."""

from datetime import datetime

from backends.contract import Evidence, Observation
from bot.actions.history import entry
from bot.cards.verdicts import canary_buttons, evidence_parts
from bot.config.resolved import Service
from bot.domain.calls import call_on
from bot.domain.history import History, Period
from bot.domain.progress import Outcome
from bot.domain.quantities import counted, span
from bot.domain.replies import Reply, bold, call_button, code, line, note, say, text, when
from bot.domain.summaries import main_stays, still_serving, summarize
from bot.store.tables import Operation


def gone_wrong(
    service: Service,
    period: Period,
    seen: Observation,
    evidence: Evidence,
    *,
    regressed: bool,
    automatic: bool,
    now: datetime,
) -> Reply:
    lost = " It no longer counts as stable." if regressed else ""
    parts = [line(f"{period.failure} {still_serving(seen)}".strip(), lost), *evidence_parts(evidence)]
    parts.append(note(entry(period, History([period], now)).happening, f", {span(now - period.began)} ago."))
    return Reply(
        title=text(
            bold(
                f"{service.name} {period.version.revision} "
                f"{'regressed' if regressed else 'is failing'} in {service.environment}"
            )
        ),
        tone="bad",
        parts=(*parts, line("Rolling back now, as approved.")) if automatic else tuple(parts),
        buttons=()
        if automatic
        else (call_button("rollback", "Roll back", call_on(service.target, "rollback"), "danger"),),
    )


def canary_gone_wrong(
    operation: Operation, seen: Observation, cause: str, evidence: Evidence, *, automatic: bool
) -> Reply:
    revision = operation.plan.prepared.version.revision if operation.plan.prepared.version else ""
    parts = [line(f"{cause} {main_stays(seen)}"), *evidence_parts(evidence)]
    return Reply(
        title=text(
            bold(f"The canary of {operation.service} {revision} regressed in {operation.environment}")
        ),
        tone="bad",
        parts=(*parts, line("Removing it now, as approved.")) if automatic else tuple(parts),
        buttons=() if automatic else tuple(canary_buttons(operation, promote=False)),
    )


def down(service: Service, seen: Observation, since: datetime) -> Reply:
    cause = summarize(service.name, service.environment, seen, None).detail
    return Reply(
        title=text(bold(f"{service} is down")),
        tone="alarm",
        parts=(
            line(cause),
            note(
                "Nothing has served since ", when(since), ". It runs ", code(seen.live.version.revision), "."
            ),
        ),
        buttons=(
            call_button("status", "Status", call_on(service.target, "status")),
            call_button("logs", "Logs", call_on(service.target, "logs")),
        ),
    )


def back(service: Service, seen: Observation) -> Reply:
    ready = counted(sum(len(cohort.ready) for cohort in seen.serving), seen.noun)
    return say(bold(f"{service} is serving again"), f", with {ready} ready.", tone="good")


def arrived(operation: Operation, now: datetime, *, restarts: bool) -> Reply:
    """`restarts` says whether its plan had a restart still to come."""
    told = say(
        bold(f"{operation.plan.traits.noun} of {operation.service} in {operation.environment} has arrived"),
        f", {span(now - (operation.ended_at or now))} after its verdict: ",
        code(operation.plan.prepared.after),
        tone="unsure" if restarts and not operation.puts_back else "good",
    )
    if not restarts:
        return told
    if operation.puts_back:
        return told.plus(line("Its restart comes next."))
    return told.plus(
        line("What started before that keeps the old value until it is restarted."),
        buttons=[call_button("restart", "Restart", call_on(operation, "restart"))],
    )


def corrected(operation: Operation, outcome: Outcome, now: datetime) -> Reply:
    well = outcome.verdict == "succeeded"
    if operation.state == "failed":
        news = "has recovered" if well else "is failing again"
    else:
        news = "is now confirmed" if well else "turns out to be failing"
    return say(
        bold(f"{operation.plan.traits.noun} of {operation.service} in {operation.environment} {news}"),
        f", {span(now - (operation.ended_at or now))} after its verdict: ",
        code(operation.plan.prepared.after),
        tone="good" if well else "bad",
    ).plus(
        line(outcome.summary),
        buttons=[] if well else [call_button("status", "Status", call_on(operation, "status"))],
    )
