"""An Argo CD project's sync windows. No I/O."""

from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from backends.contract import Json, Refused
from backends.cron import Cron, Unreadable, duration
from backends.kubernetes.objects import dig, name_of


@dataclass(frozen=True)
class Closed:
    words: str  # a sentence
    allows_manual: bool


def closed(project: Json, application: Json, now: datetime) -> Closed | None:
    """An open `deny` window stops a sync, and so does having `allow` windows with none open."""
    windows = [each for each in dig(project, "spec", "syncWindows") or () if _applies(each, application)]
    spans = [(each, *_span(each, now)) for each in windows]
    denied = [(each, end) for each, start, end in spans if each.get("kind") == "deny" and start <= now]
    allowing = [(each, start) for each, start, _ in spans if each.get("kind") == "allow"]
    if not denied and (not allowing or any(start <= now for _, start in allowing)):
        return None
    until = max(end for _, end in denied) if denied else min(start for _, start in allowing)
    return Closed(
        f"A sync window of project {name_of(project)} holds back syncs until "
        f"{until.astimezone(UTC):%Y-%m-%d %H:%M} UTC.",
        allows_manual=all(each.get("manualSync") for each, _ in denied or allowing),
    )


def _applies(window: Json, application: Json) -> bool:
    destination = dig(application, "spec", "destination") or {}
    names: Json = {
        "applications": [name_of(application)],
        "namespaces": [destination.get("namespace")],
        "clusters": [destination.get("server"), destination.get("name")],
    }
    matches = [
        any(fnmatchcase(name, pattern) for pattern in window[key] for name in values if name)
        for key, values in names.items()
        if window.get(key)
    ]
    return bool(matches) and (all(matches) if window.get("andOperator") else any(matches))


def _span(window: Json, now: datetime) -> tuple[datetime, datetime]:
    """The start and end of the one that is open, or else of the next."""
    try:
        length = duration(str(window.get("duration")))
        start = next(Cron.read(str(window.get("schedule")), window.get("timeZone")).after(now - length))
    except (Unreadable, StopIteration):
        raise Refused(f"The sync window `{window.get('schedule')}` cannot be read.") from None
    return start, start.astimezone(UTC) + length
