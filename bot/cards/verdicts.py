"""How an ending is told: the outcome, the evidence, the next step."""

from collections.abc import Sequence
from datetime import datetime

from backends.contract import Evidence
from bot.actions.status import steering_buttons
from bot.cards.previews import TONES
from bot.domain.calls import Located, Options, call_on
from bot.domain.meanings import ShowChart
from bot.domain.progress import Outcome
from bot.domain.quantities import span
from bot.domain.replies import (
    Button,
    Part,
    Reply,
    block,
    bold,
    call_button,
    code,
    line,
    link,
    logs,
    note,
    text,
    warning,
)  # fmt: skip
from bot.store.audit import Entry
from bot.store.tables import Operation

# With these, the cause, the evidence and the buttons fit on one screen of a phone.
TAIL_LINES, TAIL_CHARACTERS = 12, 360
EVENTS, EVENT_CHARACTERS = 3, 220


def verdict(operation: Operation, outcome: Outcome, now: datetime, *, charted: bool = False) -> Reply:
    took = span(now - (operation.started_at or now))
    word = {"unverified": "is unverified", "superseded": "was superseded"}.get(
        outcome.verdict, outcome.verdict
    )
    parts = [line(outcome.summary, *((" ", link("Details", outcome.link)) if outcome.link else ()))]
    parts += [line("\n".join(outcome.members))] if outcome.members else []
    if (cause := outcome.likely) and cause.summary:
        parts.append(line(bold("Likeliest cause:"), " ", cause.summary))
    parts += evidence_parts(outcome.evidence)
    if rolls_back(operation, outcome):
        parts.append(line("Rolling back now, as approved."))
    parts += barrier_warning(outcome.barriers)
    return Reply(
        title=text(
            bold(f"{operation.plan.traits.noun} of {operation.service} in {operation.environment} {word}"),
            f" after {took}: ",
            code(operation.plan.prepared.after),
        ),
        tone=TONES.get(outcome.verdict, "ended"),
        parts=tuple(parts),
        buttons=(
            *_next_steps(operation, outcome),
            *([chart_button(operation)] if charted and outcome.verdict == "failed" else []),
        ),
    )


def rolls_back(operation: Operation, outcome: Outcome) -> bool:
    covered = operation.plan.on_failure is not None and not outcome.barriers
    return outcome.verdict == "failed" and outcome.written and covered


def barred(barriers: Sequence[str]) -> str:
    return f"It would cross a rollback barrier ({', '.join(barriers)}), which a person must confirm."


def barrier_warning(barriers: Sequence[str]) -> list[Part]:
    return [warning(f"I did not roll back. {barred(barriers)}")] if barriers else []


def receipt(operation: Operation, noted: Entry) -> Part:
    return note(f"Audit entry {noted.seq}, hash ", code(noted.hash[:16]), f", operation {operation.id}")


def chart_button(subject: Located) -> Button:
    meaning = ShowChart(service=subject.service, environment=subject.environment)
    return Button(action="chart", label="Chart", meaning=meaning)


def evidence_parts(evidence: Evidence) -> list[Part]:
    tail = _last(evidence.log_tail.strip("\n").split("\n")[-TAIL_LINES:], TAIL_CHARACTERS)
    events = _last(evidence.events[-EVENTS:], EVENT_CHARACTERS)
    return ([logs(tail)] if tail.strip() else []) + ([block(events)] if events else [])


def _last(lines: Sequence[str], room: int) -> str:
    """As many whole lines from the end as fit, or else the start of the last."""
    kept = list(lines)
    while len(kept) > 1 and len("\n".join(kept)) > room:
        del kept[0]
    words = "\n".join(kept)
    return words if len(words) <= room else words[:room] + "…"


def canary_buttons(operation: Operation, *, promote: bool) -> list[Button]:
    version = operation.plan.prepared.version
    remove = call_button(
        "rollback", "Roll back", call_on(operation, "rollback", Options(reading="canary")), "danger"
    )
    if not promote or not version:
        return [remove]
    onward = call_on(operation, "deploy", Options(reading="promote"), revision=version.revision)
    return [call_button("promote", "Promote", onward, "primary"), remove]


def resume_button(operation: Operation) -> Button:
    return Button(action="resume", label="Resume sync", value=operation.id)


def _next_steps(operation: Operation, outcome: Outcome) -> list[Button]:
    traits, buttons = operation.plan.traits, []
    if not outcome.written:
        return []
    if outcome.verdict == "superseded" or rolls_back(operation, outcome):
        pass
    elif outcome.steerable:
        buttons += steering_buttons(operation)
    elif traits.role == "canary":
        buttons += canary_buttons(operation, promote=outcome.verdict != "failed")
    elif traits.verify == "rollout" and outcome.verdict != "succeeded":
        buttons.append(call_button("rollback", "Roll back", call_on(operation, "rollback"), "danger"))
    if outcome.likely and not rolls_back(operation, outcome):
        buttons += [each.button() for each in outcome.likely.fixes if each.action != "rollback"]
    if traits.goes_back and traits.in_history and outcome.verdict in ("succeeded", "unverified"):
        buttons.append(Button(action="lock", label=f"Lock {operation.service}", value=operation.id))
    return buttons + ([resume_button(operation)] if operation.plan.prepared.resume else [])
