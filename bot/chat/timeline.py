"""Tells audit entries as sentences: for `audit`, an incident's timeline and its postmortem draft."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta

from bot.domain.quantities import span
from bot.domain.replies import Text, flat, member, text
from bot.store import audit
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.tables import Incident

LEAD_UP = timedelta(hours=3)  # what happened just before an incident is usually its cause
MOST = 2000
VERDICTS = ("succeeded", "failed", "unverified", "superseded")
TOLD = (
    "previewed", "approved", "break-glass", "denied", "expired", "stale", "cancelled", *VERDICTS, "observed",
    "regressed", "unhealthy", "locked", "unlocked", "alert", "incident", "note",
)  # fmt: skip


async def incident_entries(tx: Transaction, incident: Incident) -> list[Entry]:
    names = {"service": incident.service, "environment": incident.environment}
    start = incident.began_at - LEAD_UP
    entries = await audit.latest(tx, MOST, since=start, event=TOLD, **names)
    own = [
        each
        for each in entries
        if each.event not in ("incident", "note") or each.details.get("incident") == incident.id
    ]
    return sorted((each for each in own if happened_at(each) >= start), key=happened_at)


def happened_at(entry: Entry) -> datetime:
    """An outside deploy or a quoted message is recorded after it happened."""
    return datetime.fromisoformat(entry.details.get("began") or entry.time)


def entry_text(entry: Entry) -> Text:
    detail, what = entry.details, f"the {entry.action}"
    who = (
        member(entry.actor)
        if entry.actor[0] in "UW"
        else "Handrail"
        if entry.actor == "system"
        else entry.actor
    )
    said = detail.get("summary") or detail.get("reason") or ""
    if entry.event in VERDICTS:
        return text(
            f"The {entry.action} "
            f"{entry.event if entry.event in VERDICTS[:2] else f'ended as {entry.event}'}. {said}"
        )
    quoted = text(" quoted ", member(detail["author"])) if detail.get("author") else text(" noted")
    sentences = {
        "requested": text(
            who,
            f' asked: "{detail["text"][:200]}"' if detail.get("text") else f" asked for a {entry.action}.",
        ),
        "previewed": text(
            who,
            f" previewed: {detail.get('title')} in {entry.environment}, {detail.get('from')} → "
            f"{detail.get('to')}.",
        ),
        "approved": text(who, f" approved {what}."),
        "break-glass": text(who, f" broke glass: {said}"),
        "refused": text(who, f" was refused: {said[:200]}"),
        "observed": text(f"Outside Handrail: {said}."),
        "regressed": text(f"{detail.get('revision')} regressed. {said}"),
        "unhealthy": text(f"{detail.get('revision')} is failing. {said}"),
        "alert": text(f"Alert {detail.get('name')} {detail.get('status')}. {said}".strip()),
        "incident": text(who, f" {said}."),
        "note": text(who, quoted, f": {detail.get('text')}"),
    }
    if entry.event in ("denied", "expired", "stale", "cancelled"):
        return text(
            f"The {entry.action} ended as {entry.event}",
            *((" by ", who) if entry.actor != "system" else (f". {said}",)),
        )
    return sentences.get(entry.event) or text(who, f" {entry.event}", f": {said}" if said else ".")


def postmortem(incident: Incident, entries: Sequence[Entry], names: Mapping[str, str]) -> str:
    """Recorded facts only. The thinking is left to people."""

    def row(entry: Entry) -> str:
        named = tuple(
            s.model_copy(update={"kind": "text", "text": names.get(s.text, s.text)})
            if s.kind == "member"
            else s
            for s in entry_text(entry)
        )
        return f"- {_time(happened_at(entry))}: {_inert(flat(named))}"

    def section(title: str, *events: str) -> list[str]:
        rows = [row(entry) for entry in entries if not events or entry.event in events]
        return ["", f"## {title}", "", *(rows or ["None recorded."])]

    ended = incident.ended_at or incident.began_at
    lines = [
        f"# Postmortem draft: {_inert(incident.title)}",
        "",
        f"- Service: {_inert(incident.service)} in {_inert(incident.environment)}",
        f"- Started: {_time(incident.began_at)}, by {_inert(names.get(incident.owner, incident.owner))}",
        f"- Ended: {_time(ended)}, after {span(ended - incident.began_at)}",
        f"- Time to mitigate: {time_to_mitigate(incident, entries)}",
        *section("Alerts", "alert"),
        *section("Changes and verdicts", "observed", "previewed", "regressed", "unhealthy", *VERDICTS),
        *section("Approvals", "approved", "break-glass", "denied"),
        *section("Notes", "note"),
        *section("Timeline"),
    ]
    for title in ("Impact", "Root cause", "Follow-up actions"):
        lines += ["", f"## {title}", "", "To be written by the team."]
    return "\n".join(lines) + "\n"


def time_to_mitigate(incident: Incident, entries: Sequence[Entry]) -> str:
    firing: dict[str, datetime] = {}
    for entry in entries:  # an alert that was over before the incident began is not its start
        if entry.event == "alert" and entry.details.get("status") == "firing":
            firing.setdefault(entry.details.get("name", ""), happened_at(entry))
        elif entry.event == "alert" and entry.moment < incident.began_at:
            firing.pop(entry.details.get("name", ""), None)
    start = min([incident.began_at, *firing.values()])
    since = "the first alert" if start < incident.began_at else "the incident's start"
    fixes = [entry for entry in entries if entry.event == "succeeded" and entry.moment >= start]
    resolved = [
        e
        for e in entries
        if e.event == "alert" and e.details.get("status") == "resolved" and e.moment >= start
    ]
    if resolved:  # what was changed after the alerts cleared was not the mitigation
        fixes = [entry for entry in fixes if entry.moment <= resolved[-1].moment] or fixes[:1]
    if fixes:
        return f"{span(fixes[-1].moment - start)}, from {since} to the verified {fixes[-1].action}"
    if resolved:
        return f"{span(resolved[-1].moment - start)}, from {since} until the alerts resolved"
    return "unknown, since no verified change and no resolved alert is recorded"


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def _inert(words: str) -> str:
    """On one line, and with nothing that Markdown would make a link, an image or emphasis."""
    return re.sub(r"[\\`*\[\]<>|~]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", " ".join(words.split()))
