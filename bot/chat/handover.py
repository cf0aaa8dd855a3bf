"""`locks` and `handover`: all that is still in force or waiting, cut to what the asker may see."""

import re
from collections.abc import Sequence
from datetime import timedelta

from backends.contract import BackendError, Observation, Silenced
from bot.actions import status
from bot.cards.verdicts import resume_button
from bot.chat import listings
from bot.chat.turn import Turn
from bot.config.freezes import Freeze
from bot.config.resolved import Service
from bot.domain.calls import Options, call_on
from bot.domain.meanings import RunCommand
from bot.domain.quantities import counted
from bot.domain.replies import (
    Button,
    Part,
    Piece,
    Reply,
    bold,
    call_button,
    channel,
    code,
    heading,
    line,
    member,
    note,
    text,
    warning,
    when,
)
from bot.domain.summaries import UNWELL_STATES
from bot.operations.follow_ups.pauses import before_resuming, has_ended
from bot.operations.reads import Reads
from bot.operations.restrictions import lock_text
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import audit, lookups
from bot.store.tables import FollowUp, Incident, Lock, Operation

ROWS_IN_A_MESSAGE = 14  # each may take two of Slack's 50 blocks, beside the headings
MOST_ROWS = 40  # of one kind
Sections = dict[str, list[Part]]


async def locks(runtime: Runtime, tracker: Tracker, turn: Turn) -> None:
    services = await Reads(runtime, tracker).readable(turn.actor, runtime.config.services.values())
    sections = {"Locks": await _locks(runtime, turn), "Freezes": _freezes(runtime, services, every=True)}
    _tell(turn, "locks", "Locks and freezes", "Nothing is locked, and no freeze is set.", sections)


async def handover(runtime: Runtime, tracker: Tracker, turn: Turn) -> None:
    reads = Reads(runtime, tracker)
    services = await reads.readable(turn.actor, runtime.config.services.values())
    summaries = status.overview(await reads.summaries(turn.actor)).services
    operations = await listings.open_operations(runtime, turn)
    seen = [(each, found) for each in services if isinstance(found := tracker.latest.seen(each), Observation)]
    sections = {
        "Incidents": await _incidents(runtime, turn),
        "Unhealthy services": [
            line(
                status.row(each),
                f" It is {each.state}.",
                buttons=[call_button("diagnose", "Diagnose", call_on(each, "diagnose"))],
            )
            for each in summaries
            if each.state in UNWELL_STATES
        ],
        "Open cards": [await listings.operation_line(runtime, each) for each in operations[: MOST_ROWS + 1]],
        "Timed changes": await listings.put_back_lines(runtime, turn),
        "Put-backs not seen to arrive": await _unarrived(runtime, services),
        "Silences": await _silences(runtime, turn),
        "Canaries and staged releases": [part for pair in seen for part in _releases(*pair)],
        "Paused syncs": await _pauses(runtime, turn),
        "Suspended jobs": [
            line(
                bold(str(each)),
                buttons=[call_button("suspend", "Resume", call_on(each.target, "suspend", resume=True))],
            )
            for each, found in seen
            if found.schedule and found.schedule.suspended
        ],
        "Locks": await _locks(runtime, turn),
        "Freezes": _freezes(runtime, services, every=False),
    }
    _tell(
        turn, "handover", "Handover", "Nothing is in force or waiting, and no service is unhealthy.", sections
    )


async def _unarrived(runtime: Runtime, services: Sequence[Service]) -> list[Part]:
    """A put-back's commit may wait for a sync, while the timed value goes on running."""
    async with runtime.store.read() as tx:
        awaited = await lookups.awaited(tx, {(each.name, each.environment) for each in services})
        looks = await tx.all(FollowUp, id=tuple(f"{each.id}:second-look" for each in awaited))
    watched = {each.operation for each in looks if each.due_at}
    return [
        line(
            bold(f"{each.service} in {each.environment}"),
            ": going back to ", code(each.plan.prepared.after), " was written, but it may still have ",
            code(each.plan.prepared.before), ".",
        )
        for each in awaited
        if each.puts_back and each.id in watched and each.progress.corrected != "succeeded"
    ]  # fmt: skip


def _tell(turn: Turn, action: str, title: str, otherwise: str, sections: Sections) -> None:
    rows = [(name, row) for name, some in sections.items() for row in _some(some)]
    for start in range(0, len(rows) or 1, ROWS_IN_A_MESSAGE):
        parts, last = list[Part](), None
        for name, row in rows[start : start + ROWS_IN_A_MESSAGE]:
            parts, last = [*parts, *([heading(name)] if name != last else []), row], name
        turn.answer(
            Reply(
                title=text(bold(title + ", continued" * bool(start)) if rows else otherwise),
                parts=tuple(parts),
            )
        )
    turn.effects.append(
        lambda tx: audit.append(tx, "read", turn.user, {"channel": turn.place.channel}, action=action)
    )


def _some(rows: list[Part]) -> list[Part]:
    return [
        *rows[:MOST_ROWS],
        *([note(f"There are more than these {MOST_ROWS}.")] if rows[MOST_ROWS:] else []),
    ]


async def _locks(runtime: Runtime, turn: Turn) -> list[Part]:
    async with runtime.store.read(long=True) as tx:
        found = [lock for lock in await tx.all(Lock, order="until") if lock.until > tx.now]

    def unlock(lock: Lock) -> Button:
        command = (
            f"unlock {lock.service} in {lock.environment}" if lock.service else f"unlock {lock.environment}"
        )
        return Button(action="unlock", label="Unlock", meaning=RunCommand(text=command))

    return [
        line(lock_text(each), buttons=[unlock(each)]) for each in await listings.visible(runtime, turn, found)
    ]


def _freezes(runtime: Runtime, services: Sequence[Service], *, every: bool) -> list[Part]:
    now, covered = runtime.clock.now(), dict[tuple[Freeze, str], list[str]]()
    for service in services:
        for freeze in service.rules.freezes:
            covered.setdefault((freeze, service.environment), []).append(service.name)
    rows = []
    for (freeze, place), names in covered.items():
        lifts = freeze.lifts_at(now)
        begins = None if lifts else freeze.begins_after(now)
        if lifts or (begins and (every or begins - now < timedelta(days=1))):
            scope = ", ".join(names) if len(names) < 4 else counted(len(names), "service")
            times = text("until ", when(lifts)) if lifts else text("from ", when(begins or now))
            rows.append(
                line(
                    bold(f"{scope} in {place}"),
                    ": frozen ",
                    times,
                    f" ({freeze.reason})." if freeze.reason else ".",
                )
            )
    return rows


async def _incidents(runtime: Runtime, turn: Turn) -> list[Part]:
    async with runtime.store.read(long=True) as tx:
        found = await tx.all(Incident, order="began_at", ended_at=None)
    return [
        line(
            bold(f"{each.service} in {each.environment}"), f": {each.title} in " if each.title else " in ",
            channel(each.channel), ", led by ", member(each.owner), " since ", when(each.began_at),
            text(". ", member(each.held_by), " holds its deploys.") if each.held_by else ".",
            buttons=[call_button("status", "Status", call_on(each, "status"))],
        )
        for each in await listings.visible(runtime, turn, found)
    ]  # fmt: skip


async def _silences(runtime: Runtime, turn: Turn) -> list[Part]:
    try:
        found = await runtime.fleet.silences.active() if runtime.fleet.silences else []
    except BackendError as error:
        return [warning(f"They could not be read. {error}")]
    return [
        line(
            bold(f"{each.service} in {each.environment}"), f": {each.alert or 'its alerts'}, until ",
            when(each.until), ", by ", _author(each), ".", buttons=[_lift(each)],
        )
        for each in await listings.visible(runtime, turn, found)
    ]  # fmt: skip


def _author(silence: Silenced) -> Piece:
    ours = re.fullmatch(r"Handrail for ([UW][A-Z0-9]+)", silence.by)
    return member(ours[1]) if ours else silence.by[:80]


def _lift(silence: Silenced) -> Button:
    return call_button(
        "silence", "Lift", call_on(silence, "silence", Options(lift=silence.id), duration_seconds=1)
    )


def _releases(service: Service, seen: Observation) -> list[Part]:
    subject, rows = service.target, []
    if canary := seen.canary:
        revision = canary.version.revision
        buttons = [
            call_button(
                "promote",
                "Promote",
                call_on(subject, "deploy", Options(reading="promote"), revision=revision),
            ),
            call_button("rollback", "Remove", call_on(subject, "rollback", Options(reading="canary"))),
        ]
        ready = f", {len(canary.ready)} of {canary.desired} ready."
        rows.append(line(bold(str(service)), ": a canary of ", code(revision), ready, buttons=buttons))
    if (stage := seen.stage) and stage.state in ("running", "waiting"):
        buttons = status.steering_buttons(subject) if stage.steerable else []
        rows.append(line(bold(str(service)), f": {stage.detail}", buttons=buttons))
    return rows


async def _pauses(runtime: Runtime, turn: Turn) -> list[Part]:
    """Ours. One is watched for as long as it lasts."""
    async with runtime.store.read(long=True) as tx:
        watched = [each.operation for each in await tx.all(FollowUp, kind="pause-watch") if each.due_at]
        found = await tx.all(Operation, order="created_at", id=tuple(watched))
        found = [each for each in found if not await has_ended(tx, each)]
        advice = {each.id: await before_resuming(tx, each) for each in found}
    return [
        line(
            bold(f"{each.service} in {each.environment}"), ": paused since ",
            when(each.started_at or each.created_at),
            f". {advice[each.id]}",
            buttons=[resume_button(each)],
        )
        for each in await listings.visible(runtime, turn, found)
    ]  # fmt: skip
