"""What a card says of several operations, a row each, and the message that sums them up."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby

from bot.cards import previews
from bot.cards.previews import RulesOf, some_of
from bot.domain.history import describe
from bot.domain.quantities import span
from bot.domain.replies import (
    Button,
    Part,
    Reply,
    Text,
    block,
    bold,
    code,
    flat,
    heading,
    joined,
    line,
    link,
    note,
    text,
    warning,
)  # fmt: skip
from bot.store.audit import Entry
from bot.store.tables import Card, Operation

ROWS_IN_A_PART = 6
PLAIN_FROM = 12  # rows; beyond it, marked-up ones would not fit in a message
MOST_WARNINGS, MOST_NOTES, MOST_DIFFERENCES = 6, 6, 20
_MARKS = {
    "started": "⏳",
    "succeeded": "✅",
    "failed": "❌",
    "unverified": "❔",
    "previewed": "•",
    "approved": "•",
}


def particulars(card: Card, operations: Sequence[Operation], rules_of: RulesOf) -> list[Part]:
    parts = [*_confirmations(card, operations), *_rows(card, operations), *left_out(card)]
    parts += _warnings_and_notes(card, operations)
    if card.state == "previewed":
        lasts = min(rules_of(each.service, each.environment).approval_expiry for each in operations)
        parts.append(note(_order(card, operations, span(lasts))))
    return parts


def left_out(card: Card) -> list[Part]:
    said = card.plan.left_out
    return [warning(_bullets("Not on this card:", said, MOST_WARNINGS))] if said else []


def ending(
    card: Card,
    state: str,
    operations: Sequence[Operation],
    live: Mapping[str, str],
    regressed: Mapping[str, str],
    now: datetime,
) -> Reply:
    """`live` is the revision that each operation's service was last seen on."""
    states = {each.id: "failed" if each.id in regressed else each.state for each in operations}
    done, word = list(states.values()).count("succeeded"), "is unverified" if state == "unverified" else state
    began = min(filter(None, (each.started_at for each in operations)), default=card.created_at)
    rows = [
        f"{_MARKS.get(states[each.id], '⚪')} {_name(each, operations)}: {_result(each, live, regressed)}"
        for each in operations
    ]
    parts = [line(card.progress.halted)] if card.progress.halted else []
    parts += [line("\n".join(rows[at : at + ROWS_IN_A_PART])) for at in range(0, len(rows), ROWS_IN_A_PART)]
    return Reply(
        title=text(
            bold(f"{card.plan.title} {word}"),
            f" after {span(now - began)}: {done} of {len(operations)} done",
        ),
        tone=previews.TONES.get(state, "ended"),
        parts=(*parts, receipt(card)),
    )


def receipt(card: Card, noted: Entry | None = None) -> Part:
    if noted:
        return note(f"Audit entry {noted.seq}, hash ", code(noted.hash[:16]), f", batch {card.id}")
    return note(f"Each change has its own audit entries, which name the batch {card.id}")


def steering(card: Card) -> list[Button]:
    onward = Button(action="continue", label="Continue", value=card.id, style="primary")
    return [
        *([onward] if card.progress.asked_at else []),
        Button(action="stop", label="Stop", value=card.id, style="danger"),
    ]


def _result(operation: Operation, live: Mapping[str, str], regressed: Mapping[str, str]) -> str:
    prepared, now = operation.plan.prepared, live.get(operation.id)
    if not (operation.outcome and (operation.outcome.written or operation.plan.keeps)):
        what = "failed, and was not changed" if operation.outcome else "not started"
        return f"{what}, {f'on {now}' if now else f'it had {prepared.before}'}"
    state = "failed after its verdict" if operation.id in regressed else operation.state
    is_a_value = state == "succeeded" and (operation.plan.settings or operation.plan.sizes)
    return f"{state}, {f'on {now}' if now and not is_a_value else f'set to {prepared.after}'}"


def _name(operation: Operation, operations: Sequence[Operation]) -> str:
    several = len({each.environment for each in operations}) > 1
    return f"{operation.service} in {operation.environment}" if several else operation.service


def _rows(card: Card, operations: Sequence[Operation]) -> Iterator[Part]:
    waves = {name: number for number, wave in enumerate(card.plan.waves, 1) for name in wave}
    for number, group in groupby(operations, lambda each: waves[each.id]):
        wave = list(group)
        if len(card.plan.waves) > 1:
            yield heading(f"Wave {number}: {some_of([each.environment for each in wave])}")
        rows = [_row(each, wave if len(card.plan.waves) > 1 else operations) for each in wave]
        for at in range(0, len(rows), ROWS_IN_A_PART):
            some = joined(rows[at : at + ROWS_IN_A_PART])
            yield line(flat(some) if len(operations) >= PLAIN_FROM else some)


def _row(operation: Operation, beside: Sequence[Operation]) -> Text:
    plan, state = operation.plan, operation.state
    lasts = f" for {span(plan.revert_after)}" if plan.revert_after else ""
    held = state == "denied" and operation.approved_at  # by a lock or a rule, and not by a person
    word = "running" if state == "started" else "not started" if held else state
    told = "" if state in ("previewed", "approved") else f" ({word})"
    commits = text(" ", link("commits", plan.prepared.commits)) if plan.prepared.commits else ()
    return text(
        f"{_MARKS.get(state, '⚪')} ", bold(_name(operation, beside)), ": ", previews.movement(plan),
        lasts, told, commits if len(beside) < PLAIN_FROM else (),
    )  # fmt: skip


def _grouped(operations: Sequence[Operation], said: Sequence[Sequence[str]]) -> list[str]:
    """Each sentence once, after the services that it is said of."""
    found: dict[str, list[str]] = {}
    for operation, sentences in zip(operations, said, strict=True):
        for sentence in sentences:
            found.setdefault(sentence, []).append(_name(operation, operations))
    everyone = len(operations) > 1 and len(operations)
    return [
        f"{'All' if len(names) == everyone else some_of(names)}: {words}" for words, names in found.items()
    ]


def _bullets(opening: str, sentences: Sequence[str], most: int) -> str:
    shown = [each if len(each) <= 320 else each[:319] + "…" for each in sentences[:most]]
    more = [f"And {len(sentences) - most} more, under Details."] if sentences[most:] else []
    return "\n".join(filter(None, (opening, *shown, *more)))


def _confirmations(card: Card, operations: Sequence[Operation]) -> list[Part]:
    risks = _grouped(operations, [list(filter(None, [each.plan.confirm])) for each in operations])
    typed = f'\nThe approver types "{card.plan.name}".' if card.state == "previewed" else ""
    return [warning(_bullets("", risks, MOST_WARNINGS), typed)] if risks else []


def _warnings_and_notes(card: Card, operations: Sequence[Operation]) -> list[Part]:
    plans = [each.plan for each in operations]
    parts = list({flat(part.text): part for plan in plans for part in previews.also_moved(plan)}.values())
    if warnings := _grouped(operations, [(*plan.warnings, *plan.prepared.warnings) for plan in plans]):
        parts.append(warning(_bullets("", warnings, MOST_WARNINGS)))
    # The rows give the images and the counts.
    others = [
        [describe(each) for each in plan.prepared.differences if each.field not in ("image", "replicas")]
        for plan in plans
    ]
    if differences := _grouped(operations, others):
        parts.append(block(previews.DIGEST.sub(r"\1…", _bullets("", differences, MOST_DIFFERENCES))))
    covered = _grouped(operations, [previews.covered(plan) for plan in plans])
    notes = _grouped(operations, [(*plan.notes, *plan.prepared.notes) for plan in plans])
    if said := [*card.plan.notes, *covered, *notes]:
        parts.append(note(_bullets("", said, MOST_NOTES)))
    return parts


def _order(card: Card, operations: Sequence[Operation], lasts: str) -> str:
    said = "They go in this order, each after a success. A failure stops the rest."
    if len(card.plan.waves) > 1:
        said = (
            "A wave starts when the one before has succeeded, and its environments go side by side. "
            f"A failure stops the rest. No wave starts later than {lasts} after the approval."
        )
    if shared := [_name(each, operations) for each in operations if each.plan.written_by]:
        leads = [
            _name(each, operations) for each in operations if any(m.operation for m in each.plan.members)
        ]
        if len(leads) == 1 and len(shared) == len(operations) - 1:
            return "They share a commit, and so move at once."
        said += f" These share a commit, and so move at once: {some_of([*leads, *shared])}."
    return said


def standing(card: Card, operations: Sequence[Operation]) -> Part:
    """How far an approved or ended card has come."""
    if card.ended_at:
        untouched = (
            "" if any(each.outcome for each in operations) else f" {previews.unchanged(card.progress)}"
        )
        return line(bold(f"{card.state.capitalize()}."), " ", card.progress.halted, untouched)
    if card.progress.halted:
        return line(bold("Stopping."), " ", card.progress.halted)
    if card.progress.asked_at:
        return line(bold("Waiting for a person."), " A change is unverified.")
    words = [
        text(code(e.service), ": ", e.progress.words)
        for e in operations
        if e.progress.words and not e.ended_at
    ]
    idle = operations[0].plan.run_at and card.state == "approved"
    return line(bold("Scheduled." if idle else "Running."), " ", joined(words[:3]))
