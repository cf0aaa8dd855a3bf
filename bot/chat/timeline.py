"""Tells audit entries as sentences: for `audit`, an incident's timeline and its postmortem draft."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from backends.contract import Json
from bot.domain.people import LookupFailed
from bot.domain.quantities import span
from bot.domain.replies import Span, Text, flat, link, member, text
from bot.runtime import Runtime
from bot.store import audit
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.tables import Incident

LEAD_UP = timedelta(hours=3)  # what happened just before an incident is usually its cause
MOST = 2000
MOST_NAMES = 80  # Slack allows 100 look-ups a minute
_USER = "[UW][A-Z0-9]{6,20}"
_URL = re.compile(r"(https?://[^\s<>|\"`]*[^\s<>|\"`.,;:!?)'])")
VERDICTS = ("succeeded", "failed", "unverified", "superseded")
TOLD = (
    "previewed", "approved", "break-glass", "denied", "expired", "stale", "cancelled", *VERDICTS, "observed",
    "regressed", "unhealthy", "locked", "unlocked", "alert", "incident", "note", "down", "recovered",
    "corrected", "reverted",
)  # fmt: skip


async def incident_entries(tx: Transaction, incident: Incident) -> list[Entry]:
    names = {"service": incident.service, "environment": incident.environment}
    start = incident.began_at - LEAD_UP
    entries = await audit.latest(tx, MOST, since=start, until=incident.ended_at, event=TOLD, **names)
    own: dict[object, Entry] = {}
    for each in entries:
        if each.event not in ("incident", "note") or each.details.get("incident") == incident.id:
            own.setdefault(
                quoted_message(each.details)
                if each.event == "note" and "began" in each.details
                else each.seq,
                each,
            )
    return sorted((each for each in own.values() if happened_at(each) >= start), key=happened_at)


def quoted_message(detail: Json) -> tuple[object, object]:
    return detail.get("author"), detail.get("began")


async def names_in(runtime: Runtime, entries: Sequence[Entry]) -> dict[str, str]:
    """Of everyone who acted, was quoted or was mentioned."""
    users = {
        who for entry in entries for who in (entry.actor, *re.findall(rf'[@"]({_USER})\b', entry.detail))
    }
    names = {}
    for user in sorted(each for each in users if re.fullmatch(_USER, each))[:MOST_NAMES]:
        with suppress(LookupFailed):
            names[user] = (await runtime.directory.person(user)).name
    return names


def happened_at(entry: Entry) -> datetime:
    """An outside deploy or a quoted message is recorded after it happened."""
    return datetime.fromisoformat(entry.details.get("began") or entry.time)


def entry_text(entry: Entry, names: Mapping[str, str]) -> Text:
    """Within people's own words a mention becomes a name, which pings nobody, and a URL a link to itself."""

    def readable(span: Span) -> Text:
        words = re.sub(rf"@({_USER})\b", lambda found: f"@{names.get(found[1], found[1])}", span.text)
        return text(
            *(link(each, each) if number % 2 else each for number, each in enumerate(_URL.split(words)))
        )

    return text(*(readable(span) if span.kind == "text" else span for span in _sentence(entry)))


def _sentence(entry: Entry) -> Text:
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
            f" previewed: {detail.get('title')} in {entry.environment}, ",
            " → ".join(dict.fromkeys(map(str, (detail.get("from"), detail.get("to"))))),
            ".",
        ),
        "declined": text("Handrail found nothing to do in ", who, f'\'s "{detail.get("text", "")[:200]}"'),
        "asked": text("Handrail asked ", who, f' a question about "{detail.get("text", "")[:200]}"'),
        "locked": text(who, " locked it", f": {said}" if said else "."),
        "unlocked": text(who, " unlocked it."),
        "extended": text(who, f" extended {what}."),
        "kept": text(who, f" dropped the put-back of {what}."),
        "waiting": text(f"The {'put-back' if detail.get('follow_up') else entry.action} had to wait. {said}"),
        "corrected": text(
            f"A later look found {what} {'well' if detail.get('to') == 'succeeded' else 'failing'}. {said}"
        ),
        "reverted": text(f"The {entry.action} was set back to {detail.get('to')}, outside Handrail."),
        **dict.fromkeys(
            ("down", "recovered", "skipped", "overtaken", "arrived", "configured", "keyed", "undelivered"),
            text(said),
        ),
        audit.BROKEN: text(f"The audit log is broken. {said}"),
        "approved": text(who, f" approved {what}."),
        "break-glass": text(who, f" broke glass: {said}"),
        "refused": text(who, f" was refused: {said[:200]}"),
        "observed": text(f"Outside Handrail: {said}."),
        "regressed": text(f"{detail.get('revision')} regressed. {said}"),
        "unhealthy": text(f"{detail.get('revision')} is failing. {said}"),
        "alert": text(f"Alert {detail.get('name')} {detail.get('status')}. {said}".strip()),
        **dict.fromkeys(("incident", "proposed", "confirmed"), text(who, f" {said}.")),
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
        def spelled(span: Span) -> str:
            if span.url:
                return f"<{span.url}>"
            return _inert(names.get(span.text, span.text) if span.kind == "member" else flat((span,)))

        return f"- {_time(happened_at(entry))}: {''.join(map(spelled, entry_text(entry, names))).strip()}"

    def section(title: str, *events: str) -> list[str]:
        rows = [row(entry) for entry in entries if not events or entry.event in events]
        return ["", f"## {title}", "", *(rows or ["None recorded."])]

    starter = next((entry.actor for entry in entries if entry.event == "incident"), incident.owner)
    ended = incident.ended_at or incident.began_at
    lines = [
        f"# Postmortem draft: {_inert(incident.title)}",
        "",
        f"- Service: {_inert(incident.service)} in {_inert(incident.environment)}",
        f"- Started: {_time(incident.began_at)}, by {_inert(names.get(starter, starter))}",
        f"- Ended: {_time(ended)}, after {span(ended - incident.began_at)}",
        f"- Time to mitigate: {time_to_mitigate(incident, entries)}",
        *section("Alerts", "alert"),
        *section(
            "Changes and verdicts",
            "observed",
            "previewed",
            "regressed",
            "unhealthy",
            "corrected",
            "reverted",
            *VERDICTS,
        ),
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
    return re.sub(r"[\\`*\[\]<>|~]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", re.sub(r"\s+", " ", words))
