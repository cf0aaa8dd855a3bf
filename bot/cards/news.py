"""What watching found, outside any running operation."""

from datetime import datetime

from backends.contract import Evidence, Observation
from bot.actions.history import entry
from bot.cards.verdicts import canary_buttons, evidence_parts
from bot.config.settings import Service
from bot.domain.calls import call_on
from bot.domain.history import History, Period
from bot.domain.quantities import span
from bot.domain.replies import Reply, bold, call_button, line, note, text
from bot.domain.summaries import main_stays, still_serving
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
