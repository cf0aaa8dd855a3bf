"""What suspending a schedule misses, and what resuming it starts. No I/O."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice, takewhile

from backends.contract import Schedule
from backends.cron import Cron, Unreadable
from bot.domain.quantities import counted, span

MOST_COUNTED = 1000
NEEDS_A_YEAR = timedelta(days=334)  # eleven months


def _cron(schedule: Schedule) -> Cron:
    return Cron.read(schedule.when.removesuffix(schedule.zone or ""), schedule.zone)


def _times(schedule: Schedule, start: datetime) -> Iterator[datetime]:
    return _cron(schedule).after(start, schedule.last_due)


def _shown(moment: datetime, now: datetime) -> str:
    year = f" {moment.year}" if abs(moment - now) > NEEDS_A_YEAR else ""
    return f"{moment:%a %d %b}{year} {moment:%H:%M %Z}"


def effects(schedule: Schedule, now: datetime, *, resume: bool, lasts: timedelta | None) -> list[str]:
    try:
        return _of_resuming(schedule, now) if resume else _of_suspending(schedule, now, lasts)
    except Unreadable:
        return [f"I cannot read the schedule {schedule.when}, so I cannot say which runs this affects."]


def _of_suspending(schedule: Schedule, now: datetime, lasts: timedelta | None) -> list[str]:
    going = [f"Its run {run.name} goes on." for run in schedule.runs if run.state == "running"]
    if lasts is None:
        coming = ", ".join(_shown(each, now) for each in islice(_times(schedule, now), 3))
        if not coming:
            return ["No run is ever due, so none is missed, and none starts on resuming.", *going]
        late = (
            "" if schedule.latest_start is None else f", if it is at most {span(schedule.latest_start)} late"
        )
        return [
            f"It misses every run until it is resumed: {coming} and so on.",
            f"On resuming, the last run that it missed starts at once{late}.",
            *going,
        ]
    missed = _between(schedule, now, now + lasts)
    if not missed:
        return ["No run is due in that time, so none is missed, and none starts on resuming.", *going]
    return [
        f"It misses {_listed(missed, now)}.",
        _on_resuming(schedule, now + lasts, now, blocked=False),
        *going,
    ]


def _of_resuming(schedule: Schedule, now: datetime) -> list[str]:
    missed = _between(schedule, schedule.last_due or now, now)
    coming = [f"The next is due {_shown(each, now)}." for each in islice(_times(schedule, now), 1)]
    if not missed:
        return ["No run was missed, so none starts on resuming.", *coming]
    blocked = not schedule.overlaps and any(run.state == "running" for run in schedule.runs)
    return [
        f"It has missed {_listed(missed, now)}.",
        _on_resuming(schedule, now, now, blocked=blocked),
        *coming,
    ]


def _between(schedule: Schedule, start: datetime, end: datetime) -> list[datetime]:
    return list(islice(takewhile(lambda each: each <= end, _times(schedule, start)), MOST_COUNTED))


def _listed(missed: list[datetime], now: datetime) -> str:
    if len(missed) <= 3:
        return f"{counted(len(missed), 'run')}: {', '.join(_shown(each, now) for each in missed)}"
    if len(missed) == MOST_COUNTED:
        return f"{MOST_COUNTED:,} runs or more, from {_shown(missed[0], now)}"
    return f"{len(missed)} runs, from {_shown(missed[0], now)} to {_shown(missed[-1], now)}"


def _on_resuming(schedule: Schedule, at: datetime, now: datetime, *, blocked: bool) -> str:
    last = _cron(schedule).latest(at, schedule.last_due) or at
    if schedule.latest_start is not None and at - last > schedule.latest_start:
        return f"None starts on resuming, since a run may be at most {span(schedule.latest_start)} late."
    return (
        f"One run starts {'once the present one ends' if blocked else 'at once on resuming'}, for "
        f"{_shown(last, now)}."
    )
