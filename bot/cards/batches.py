"""The one card of several changes, which later shows their progress, and the message that ends it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from bot.cards import previews
from bot.cards.previews import RulesOf, some_of
from bot.domain.history import describe
from bot.domain.quantities import counted, span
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
    listed,
    member,
    note,
    text,
    warning,
    when,
)  # fmt: skip
from bot.store.tables import Batch, Operation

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


def card(batch: Batch, operations: Sequence[Operation], approvers: Sequence[str], rules_of: RulesOf) -> Reply:
    waiting, first = batch.state == "previewed", operations[0]
    rules = [rules_of(each.service, each.environment) for each in operations]
    writable = not any(each.read_only for each in rules)
    facts = [("Asked by", batch.requester.shown)]
    facts += [("Reason", text(reason))] if (reason := first.call.arguments.get("reason")) else []
    facts += [("Runs", text(when(first.plan.run_at)))] if first.plan.run_at else []
    facts += [("Approved by", listed(map(member, approvers), "and"))] if approvers else []
    if waiting and writable:
        facts += [
            *previews.who_may_approve(operations, approvers, rules_of),
            ("Expires", text(when(batch.expires_at))),
        ]
    parts = [*_confirmations(batch, operations), *_rows(batch, operations)]
    if batch.plan.left_out:
        parts.append(warning(_bullets("Not on this card:", batch.plan.left_out, MOST_WARNINGS)))
    parts += _particulars(batch, operations)
    if waiting:
        lasts = span(min(each.approval_expiry for each in rules))
        parts.append(note(_order(batch, operations, lasts)))
    buttons = _buttons(batch, writable=writable, glass=all(each.break_glass for each in rules))
    return Reply(
        title=text(bold(f"{batch.plan.title}: {counted(len(operations), 'change')}")),
        tone="unsure"
        if batch.progress.asked_at and not batch.ended_at
        else previews.TONES.get(batch.state, "ended"),
        facts=tuple(facts),
        parts=(*parts, *_state(batch, operations, writable=writable)),
        buttons=(*buttons, Button(action="details", label="Details", value=batch.id)),
    )


def details(operations: Sequence[Operation], rules_of: RulesOf) -> str:
    """All that each would have shown on a card of its own."""
    cards = (previews.card(each, (), rules_of) for each in operations)
    return "\n\n".join(str(each.model_copy(update={"facts": each.facts[:1]})) for each in cards) + "\n"


def ending(batch: Batch, operations: Sequence[Operation], live: Mapping[str, str]) -> Reply:
    """`live` is the revision that each operation's service was last seen on."""
    done = sum(each.state == "succeeded" for each in operations)
    word = "is unverified" if batch.state == "unverified" else batch.state
    began = min(filter(None, (each.started_at for each in operations)), default=batch.created_at)
    rows = [
        f"{_MARKS.get(each.state, '⚪')} {_name(each, operations)}: {_standing(each, live)}"
        for each in operations
    ]
    parts = [line(batch.progress.halted)] if batch.progress.halted else []
    parts += [line("\n".join(rows[at : at + ROWS_IN_A_PART])) for at in range(0, len(rows), ROWS_IN_A_PART)]
    return Reply(
        title=text(
            bold(f"{batch.plan.title} {word}"),
            f" after {span((batch.ended_at or began) - began)}: {done} of {len(operations)} done",
        ),
        tone=previews.TONES.get(batch.state, "ended"),
        parts=(*parts, receipt(batch)),
    )


def receipt(batch: Batch) -> Part:
    return note(f"Each change has its own audit entries, which name the batch {batch.id}")


def steering(batch: Batch) -> list[Button]:
    onward = Button(action="continue", label="Continue", value=batch.id, style="primary")
    return [
        *([onward] if batch.progress.asked_at else []),
        Button(action="stop", label="Stop", value=batch.id, style="danger"),
    ]


def _standing(operation: Operation, live: Mapping[str, str]) -> str:
    prepared, now = operation.plan.prepared, live.get(operation.id)
    if not (operation.outcome and operation.outcome.written):
        what = "failed, and was not changed" if operation.outcome else "not started"
        return f"{what}, {f'on {now}' if now else f'it had {prepared.before}'}"
    return f"{operation.state}, {f'on {now}' if now else f'set to {prepared.after}'}"


def _name(operation: Operation, operations: Sequence[Operation]) -> str:
    several = len({each.environment for each in operations}) > 1
    return f"{operation.service} in {operation.environment}" if several else operation.service


def _rows(batch: Batch, operations: Sequence[Operation]) -> Iterator[Part]:
    waves = {name: number for number, wave in enumerate(batch.plan.waves, 1) for name in wave}
    for number, group in groupby(operations, lambda each: waves[each.id]):
        wave = list(group)
        if len(batch.plan.waves) > 1:
            yield heading(f"Wave {number}: {some_of([each.environment for each in wave])}")
        rows = [_row(each, wave if len(batch.plan.waves) > 1 else operations) for each in wave]
        for at in range(0, len(rows), ROWS_IN_A_PART):
            some = joined(rows[at : at + ROWS_IN_A_PART])
            yield line(flat(some) if len(operations) >= PLAIN_FROM else some)


def _row(operation: Operation, beside: Sequence[Operation]) -> Text:
    plan, state = operation.plan, operation.state
    lasts = f" for {span(plan.revert_after)}" if plan.revert_after else ""
    told = "" if state in ("previewed", "approved") else f" ({'running' if state == 'started' else state})"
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


def _confirmations(batch: Batch, operations: Sequence[Operation]) -> list[Part]:
    risks = _grouped(operations, [list(filter(None, [each.plan.confirm])) for each in operations])
    typed = f'\nThe approver types "{batch.plan.name}".' if batch.state == "previewed" else ""
    return [warning(_bullets("", risks, MOST_WARNINGS), typed)] if risks else []


def _particulars(batch: Batch, operations: Sequence[Operation]) -> list[Part]:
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
    if said := [*batch.plan.notes, *covered, *notes]:
        parts.append(note(_bullets("", said, MOST_NOTES)))
    return parts


def _order(batch: Batch, operations: Sequence[Operation], lasts: str) -> str:
    said = "They go in this order, each after a success. A failure stops the rest."
    if len(batch.plan.waves) > 1:
        said = (
            "A wave starts when the one before has succeeded, and its environments go side by side. "
            f"A failure stops the rest. No wave starts later than {lasts} after the approval."
        )
    if shared := [_name(each, operations) for each in operations if each.plan.written_by]:
        leads = [
            _name(each, operations) for each in operations if any(m.operation for m in each.plan.members)
        ]
        said += f" These share a commit, and so move at once: {some_of([*leads, *shared])}."
    return said


def _state(batch: Batch, operations: Sequence[Operation], *, writable: bool) -> list[Part]:
    parts = [warning("Break glass: ", why)] if (why := operations[0].break_glass) else []
    if batch.state == "previewed":
        return [] if writable else [warning("Read-only mode: this is only a preview and cannot be applied.")]
    if batch.ended_at:
        untouched = "" if any(each.outcome for each in operations) else " Nothing was changed."
        return [*parts, line(bold(f"{batch.state.capitalize()}."), " ", batch.progress.halted, untouched)]
    if batch.progress.halted:
        return [*parts, line(bold("Stopping."), " ", batch.progress.halted)]
    if batch.progress.asked_at:
        return [*parts, line(bold("Waiting for a person."), " A change is unverified.")]
    words = [
        text(code(e.service), ": ", e.progress.words)
        for e in operations
        if e.progress.words and not e.ended_at
    ]
    idle = operations[0].plan.run_at and batch.state == "approved"
    return [*parts, line(bold("Scheduled." if idle else "Running."), " ", joined(words[:3]))]


def _buttons(batch: Batch, *, writable: bool, glass: bool) -> list[Button]:
    if batch.state != "previewed":
        return [] if batch.ended_at or batch.progress.halted else steering(batch)
    return previews.deciding(batch.id, typed=batch.plan.typed, glass=glass) if writable else []
