"""`pending` and `audit`: lists of what waits and of what happened, cut to what the asker may see."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

from bot.actions.slots import Excluding
from bot.cards.previews import movement, subject
from bot.chat.subjects import read_subject
from bot.chat.timeline import entry_text, names_in
from bot.chat.turn import Turn
from bot.domain.plans import OPEN_STATES
from bot.domain.replies import (
    Button,
    Part,
    Refusal,
    Reply,
    Text,
    bold,
    channel,
    code,
    heading,
    joined,
    line,
    link,
    note,
    text,
    when,
)  # fmt: skip
from bot.operations import overriding
from bot.operations.policy import Policy
from bot.runtime import Runtime
from bot.store import audit, lookups
from bot.store.tables import FollowUp, Message, Operation

MOST_OPERATIONS = 15
MOST_PUT_BACKS = 6
MOST_ENTRIES = 20
HEADINGS = {"previewed": "Waiting for approval", "approved": "Scheduled", "started": "Running"}


class About(Protocol):
    @property
    def service(self) -> str | None: ...

    @property
    def environment(self) -> str | None: ...


A = TypeVar("A", bound=About)


async def visible(runtime: Runtime, turn: Turn, things: Iterable[A]) -> list[A]:
    """What is about no one service needs the right to read every service that it could be about."""
    policy, services = Policy(runtime), runtime.config.services
    allowed: dict[object, bool] = {}
    kept = []
    for thing in things:
        if (key := (thing.service or None, thing.environment)) not in allowed:
            exact = services.get((thing.service or "", thing.environment or ""))
            scope = (
                [exact]
                if exact
                else [s for s in services.values() if thing.environment in (None, s.environment)]
            )
            allowed[key] = await policy.reads_all(scope, turn.actor)
        kept += [thing] if allowed[key] else []
    return kept


async def open_operations(runtime: Runtime, turn: Turn) -> list[Operation]:
    async with runtime.store.read(long=True) as tx:
        found = await tx.all(Operation, order="created_at", state=OPEN_STATES)
    return await visible(runtime, turn, (each for each in found if each.is_asked or each.started_at))


async def operation_line(runtime: Runtime, operation: Operation) -> Part:
    async with runtime.store.read(long=True) as tx:
        card = await tx.first(Message, key=operation.shown_on)
    name: Text = text(bold(subject(operation)))
    if card and card.ts:
        thread = card.thread if card.thread and ":" not in card.thread else None
        name = text(link(subject(operation), runtime.directory.link(card.channel, card.ts, thread)))
    where = text(" in ", channel(operation.place.channel)) if operation.place.channel[0] in "CG#" else ()
    timing = (
        text(" Runs ", when(operation.plan.run_at), ".")
        if operation.plan.run_at and operation.state != "started"
        else ()
    )
    if operation.state == "approved" and operation.progress.words:
        timing = text(" Due, and waiting. ", operation.progress.words)
    if operation.state == "approved" and operation.has_company and not timing:
        timing = text(" It waits for its turn.")
    timing += text(" Expires ", when(operation.expires_at), ".") if operation.state == "previewed" else ()
    cancel = (
        [
            Button(
                action="cancel",
                label="Cancel all on its card" if operation.has_company else "Cancel",
                value=operation.id,
            )
        ]
        if operation.state != "started" and not operation.parent
        else []
    )
    return line(
        name,
        ": ",
        movement(operation.plan),
        "\nAsked by ",
        operation.requester.shown,
        where,
        ".",
        timing,
        buttons=cancel,
    )


async def put_back_lines(runtime: Runtime, turn: Turn) -> list[Part]:
    async with runtime.store.read(long=True) as tx:
        owed = await lookups.put_backs(tx)
        back = {
            each.id: text(", which a later timed change outlasts, so nothing will be written")
            if await overriding.ends_unseen(tx, each)
            else text(" → ", code(await overriding.goes_back_to(tx, each)))
            for _, each in owed
        }
    seen = {each.id for each in await visible(runtime, turn, (operation for _, operation in owed))}
    return [
        line(
            bold(f"Put back {each.service} in {each.environment}"),
            ": ", code(each.plan.prepared.after), back[each.id], "\n",
            text("Due, and waiting. ", row.waiting)
            if row.waiting else text(
                "Runs ", when(row.due_at or tx.now), ", if confirmed." if each.progress.unconfirmed else "."
            ),
            buttons=[*overriding.timer_buttons(each), *_extend(row, each)],
        )
        for row, each in owed
        if each.id in seen
    ]  # fmt: skip


def _extend(timer: FollowUp, timed: Operation) -> list[Button]:
    """A put-back that waits is past its time, so there is nothing left to extend."""
    return [overriding.extend_button(timed, timer.due_at)] if timer.due_at and not timer.waiting else []


async def pending(runtime: Runtime, turn: Turn, *, only_scheduled: bool, footer: Part | None = None) -> None:
    operations = [
        each for each in await open_operations(runtime, turn) if each.plan.run_at or not only_scheduled
    ]
    parts: list[Part] = []
    for state, title in HEADINGS.items():
        if some := [each for each in operations[:MOST_OPERATIONS] if each.state == state]:
            parts += [heading(title), *[await operation_line(runtime, each) for each in some]]
    put_backs = await put_back_lines(runtime, turn)
    parts += [heading("To be put back"), *put_backs[:MOST_PUT_BACKS]] if put_backs else []
    if hidden := len(operations[MOST_OPERATIONS:]) + len(put_backs[MOST_PUT_BACKS:]):
        parts.append(note(f"{hidden} newer ones are not shown."))
    parts += [footer] if footer else []
    count = len(operations) + len(put_backs)
    nothing = "scheduled, or due to be put back" if only_scheduled else "waiting, scheduled or running"
    headline = bold(f"{count} pending") if count else f"Nothing is {nothing}."
    turn.tell(Reply(title=text(headline), parts=tuple(parts)))


def _about(entry: audit.Entry) -> Text:
    where = " in ".join(filter(None, (entry.service, entry.environment)))
    return text(", ", bold(where)) if where else ()


async def audit_trail(runtime: Runtime, turn: Turn, words: Sequence[str]) -> None:
    if {word.lower() for word in words} & set(Excluding().keywords):
        raise Refusal("The audit log cannot leave anything out. Name one service or one environment.")
    asked = read_subject(runtime.fleet, words)
    async with runtime.store.read(long=True) as tx:
        entries = await audit.latest(
            tx, 10 * MOST_ENTRIES, service=asked.service, environment=asked.environment
        )
    shown = [
        entry for entry in await visible(runtime, turn, entries) if entry.event not in ("read", "started")
    ]
    if entries and not shown and asked.service:
        await Policy(runtime).may_read(runtime.fleet.service(asked.service, asked.environment), turn.actor)
    names = await names_in(runtime, shown := shown[-MOST_ENTRIES:])
    rows = [
        text(code(str(entry.seq)), " ", when(entry.moment), _about(entry), ": ", entry_text(entry, names))
        for entry in shown
    ]
    scope = " in ".join(filter(None, (asked.service, asked.environment))) or "everything"
    parts = [line(joined(rows[start : start + 5])) for start in range(0, len(rows), 5)] or [
        line("Nothing is recorded yet.")
    ]
    footer = note("The latest entries, without reads. All of them: ", code("handrail audit export"))
    turn.answer(Reply(title=text(bold(f"Audit log of {scope}")), parts=(*parts, footer)))
    about = {"action": "audit", "service": asked.service, "environment": asked.environment}
    turn.effects.append(
        lambda tx: audit.append(tx, "read", turn.user, {"channel": turn.place.channel}, **about)
    )
