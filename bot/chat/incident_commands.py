"""`incident …`: binds a channel to a service, keeps its timeline, and drafts its postmortem."""

from datetime import UTC, datetime

from backends.contract import Json
from bot.chat import timeline
from bot.chat.subjects import read_subject
from bot.chat.turn import Turn
from bot.config.resolved import Service
from bot.domain.calls import call_on
from bot.domain.meanings import RunIncidentCommand
from bot.domain.place import Place
from bot.domain.quantities import span
from bot.domain.replies import (
    Button,
    Refusal,
    Reply,
    Text,
    Upload,
    bold,
    call_button,
    code,
    heading,
    joined,
    line,
    member,
    note,
    say,
    text,
    when,
)
from bot.language import Context
from bot.operations.policy import Policy
from bot.releases import recent
from bot.runtime import Runtime
from bot.store import audit, outbox
from bot.store.database import Transaction
from bot.store.tables import Incident, Message

VERBS = ("start", "note", "timeline", "hold", "release", "end")
TAKE_NO_WORDS = ("hold", "release", "end")
MOST_ROWS = 30


async def run(runtime: Runtime, turn: Turn, words: str, known: Context | None) -> None:
    first, *others = words.split(maxsplit=1) or ["timeline"]
    verb, rest = first.lower(), "".join(others)
    if verb == "start":
        return await _start(runtime, turn, rest, known or Context())
    incident, service = await _current(runtime, turn, even_ended=verb == "timeline")
    if verb == "timeline":
        return await _show(runtime, turn, incident, service)
    if verb == "note":
        if not rest:
            raise Refusal(
                "What should I note? Write it like ", code("incident note database failover began"), "."
            )
        return await _note(runtime, turn, incident, service, {"text": _with_links(rest, turn)})
    if verb == "hold":
        await Policy(runtime).may_lead([service], turn.user)
        return _hold(turn, incident, service)
    approver = await Policy(runtime).may_lift_for_others([service], turn.user)
    if verb == "end":
        return await _end(runtime, turn, incident, approver=approver)
    return _release(turn, incident, service, approver=approver)


async def add_message(runtime: Runtime, turn: Turn) -> None:
    """The message shortcut."""
    incident, service = await _current(runtime, turn)
    incoming = turn.incoming
    began = datetime.fromtimestamp(float(incoming.ts or 0), UTC).isoformat()
    detail = {"text": _with_links(incoming.text, turn), "author": incoming.author, "began": began}
    async with runtime.store.read() as tx:
        entries = await timeline.incident_entries(tx, incident)
    if any(timeline.quoted_message(each.details) == timeline.quoted_message(detail) for each in entries):
        raise Refusal("That message is in the timeline already.", private=True)
    await _note(runtime, turn, incident, service, detail)


async def press(runtime: Runtime, turn: Turn, verb: str) -> None:
    """A button on the message that opened an incident, which may not be the channel's present one."""
    async with runtime.store.read() as tx:
        card = await tx.first(Message, channel=turn.incoming.channel, ts=turn.incoming.ts or "")
        incident = await tx.first(Incident, channel=turn.place.channel, ended_at=None)
    if not (card and incident) or card.created_at < incident.began_at:
        raise Refusal("That incident has ended, so I did nothing.", private=True)
    await run(runtime, turn, verb, None)


def _with_links(words: str, turn: Turn) -> str:
    """A link that had words of its own gets its address back."""
    for label, url in turn.incoming.links:
        words = words.replace(label, f"{label} ({url})", 1)
    return words


async def _start(runtime: Runtime, turn: Turn, words: str, known: Context) -> None:
    if turn.incoming.direct:
        raise Refusal("An incident belongs in a channel, where others can see it. Start it there.")
    subject = read_subject(runtime.fleet, words.split())
    if not (name := subject.service or known.service):
        raise Refusal(
            "Which service? Write it like ",
            code("incident start checkout in production 500s on payment"),
            ".",
        )
    service = runtime.fleet.service(name, subject.environment or known.environment)
    await Policy(runtime).may_lead([service], turn.user)
    title, key = " ".join(subject.rest).strip(' "')[:200] or f"{service}", turn.next_key()

    async def start(tx: Transaction) -> None:
        if other := await tx.first(Incident, channel=turn.place.channel, ended_at=None):
            raise Refusal(
                f"This channel already has an incident, for {other.service}. End it first with ",
                code("incident end"),
                ".",
            )
        incident = Incident(
            channel=turn.place.channel,
            service=service.name,
            environment=service.environment,
            title=title,
            owner=turn.user,
            began_at=tx.now,
        )
        await tx.insert(incident)
        await _record(tx, turn, incident, "incident", {"summary": f"started the incident: {title}"})
        changes = await recent.changes(tx, service)
        reply = Reply(
            title=text(bold(f"Incident: {title}")),
            tone="alarm",
            parts=(
                line(
                    member(turn.user),
                    f" bound this channel to {service}, so ",
                    code("roll it back"),
                    " and ",
                    code("logs"),
                    " need no names here.",
                ),
                heading("What changed"),
                line(recent.told(changes)),
                note(
                    code("incident note …"),
                    " adds to the timeline. ",
                    code("incident end"),
                    " drafts the postmortem.",
                ),
            ),
            buttons=(
                call_button("status", "Status", call_on(service.target, "status")),
                call_button("logs", "Logs", call_on(service.target, "logs")),
                Button(
                    action="incident_hold",
                    label="Hold others' deploys",
                    meaning=RunIncidentCommand(incident="hold"),
                ),
            ),
        )
        await outbox.post(
            tx, key, Place(channel=incident.channel), reply, response_url=turn.incoming.response_url
        )

    turn.effects.append(start)


def _hold(turn: Turn, incident: Incident, service: Service) -> None:
    async def hold(tx: Transaction) -> None:
        row = await tx.one(Incident, incident.id)
        if row.held_by not in (None, turn.user):
            raise Refusal(_held(row), " Ask them, or have an approver release it first.")
        row.held_by = turn.user
        await _record(tx, turn, row, "incident", {"summary": "held others' deploys"})

    turn.effects.append(hold)
    until = text(
        " may deploy it until ",
        code("incident release"),
        " or ",
        code("incident end"),
        ". Rollbacks still work.",
    )
    turn.answer(say(f"Deploys of {service} are held. Only ", member(turn.user), until, tone="locked"))


def _release(turn: Turn, incident: Incident, service: Service, *, approver: bool) -> None:
    async def release(tx: Transaction) -> None:
        row = await tx.one(Incident, incident.id)
        if not row.held_by:
            raise Refusal(f"Deploys of {service} are not held.")
        _check_hold(row, turn.user, approver=approver)
        row.held_by = None
        await _record(tx, turn, row, "incident", {"summary": "released the hold on deploys"})

    turn.effects.append(release)
    turn.answer(say(f"Deploys of {service} are no longer held."))


def _held(incident: Incident) -> Text:
    subject = f"{incident.service} in {incident.environment}"
    return text(f"Deploys of {subject} are held by ", member(incident.held_by or ""), ".")


def _check_hold(incident: Incident, user: str, *, approver: bool) -> None:
    if incident.held_by not in (None, user) and not approver:
        raise Refusal(_held(incident), " Only they or an approver may end that hold.", private=True)


async def _note(runtime: Runtime, turn: Turn, incident: Incident, service: Service, detail: Json) -> None:
    await Policy(runtime).may_read(service, turn.actor)
    turn.effects.append(lambda tx: _record(tx, turn, incident, "note", detail))
    turn.tell(say("Added to the timeline."))


async def _show(runtime: Runtime, turn: Turn, incident: Incident, service: Service) -> None:
    await Policy(runtime).may_read(service, turn.actor)
    async with runtime.store.read(long=True) as tx:
        entries = await timeline.incident_entries(tx, incident)
    names = await timeline.names_in(runtime, entries[-MOST_ROWS:])
    rows = [
        text("• ", when(timeline.happened_at(entry)), ": ", timeline.entry_text(entry, names))
        for entry in entries[-MOST_ROWS:]
    ]
    parts = [line(joined(rows[start : start + 5])) for start in range(0, len(rows), 5)]
    if len(entries) > MOST_ROWS:
        parts.insert(
            0,
            note(
                f"{len(entries) - MOST_ROWS} earlier entries are not shown. The postmortem draft has "
                "them all."
            ),
        )
    turn.answer(Reply(title=text(bold(f"Timeline: {incident.title}")), parts=tuple(parts)))


async def _end(runtime: Runtime, turn: Turn, incident: Incident, *, approver: bool) -> None:
    if incident.owner != turn.user and not approver:
        raise Refusal(
            member(incident.owner), " leads this incident. Only they or an approver may end it.", private=True
        )
    async with runtime.store.read(long=True) as tx:
        entries = await timeline.incident_entries(tx, incident)
    names = await timeline.names_in(runtime, entries)
    names[turn.user] = (await Policy(runtime).admit(turn.user)).name
    key, place = turn.next_key(), Place(channel=incident.channel)

    async def end(tx: Transaction) -> None:
        row = await tx.one(Incident, incident.id)
        if row.ended_at:
            raise Refusal("That incident has ended already.", private=True)
        _check_hold(row, turn.user, approver=approver)
        row.ended_at = tx.now
        await _record(tx, turn, row, "incident", {"summary": "ended the incident"})
        entries = await timeline.incident_entries(tx, row)
        reply = say(bold(f"Incident ended after {span(tx.now - row.began_at)}: {row.title}"), tone="good")
        reply = reply.plus(
            line(
                f"Time to mitigate: {timeline.time_to_mitigate(row, entries)}. The postmortem draft follows."
            )
        )
        await outbox.post(tx, key, place, reply)
        draft = timeline.postmortem(row, entries, names)
        file = Upload(
            name=f"postmortem-{row.service}-{row.began_at:%Y-%m-%d}.md",
            title=f"Postmortem draft: {row.title}",
            content=draft,
        )
        await outbox.upload(tx, f"{key}:draft", place, file)

    turn.effects.append(end)


async def _current(runtime: Runtime, turn: Turn, *, even_ended: bool = False) -> tuple[Incident, Service]:
    async with runtime.store.read(long=True) as tx:
        incident = await tx.first(Incident, order="-id", channel=turn.place.channel)
    if not incident or (incident.ended_at and not even_ended):
        raise Refusal(
            "This channel has no open incident. Start one with ", code("incident start SERVICE"), "."
        )
    return incident, runtime.fleet.service(incident.service, incident.environment)


async def _record(tx: Transaction, turn: Turn, incident: Incident, event: str, detail: Json) -> None:
    detail = detail | {"incident": incident.id, "channel": incident.channel}
    await audit.append(
        tx, event, turn.user, detail, service=incident.service, environment=incident.environment
    )
