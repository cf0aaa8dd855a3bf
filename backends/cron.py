"""Reads a schedule as robfig/cron does, which is the library of Kubernetes' CronJobs and Argo CD's windows.

It differs from classic cron. A day field with a step, such as `*/2`, is no wildcard, so either day field may
then match. A time that daylight saving skips is not made up for, and one that it repeats is due twice.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import count
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

HORIZON = 6 * 366  # days without a match, after which the library gives up too
_DESCRIPTORS = {
    "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}  # fmt: skip
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_BOUNDS = ((0, 59, ()), (0, 23, ()), (1, 31, ()), (1, 12, _MONTHS), (0, 6, _WEEKDAYS))
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
_TERM = r"(\d+(?:\.\d*)?|\.\d+)(ms|us|µs|ns|h|m|s)"


class Unreadable(ValueError):
    """Kubernetes could not read it either, or its time zone is unknown here."""


@dataclass(frozen=True)
class _Field:
    values: frozenset[int]
    is_wildcard: bool


@dataclass(frozen=True)
class Cron:
    zone: ZoneInfo
    fields: tuple[_Field, ...] = ()
    every: timedelta | None = None  # in place of the fields

    @classmethod
    def read(cls, text: str, zone: str | None = None) -> "Cron":
        """A zone in the text itself wins. With none, the controller's counts, which is nearly always UTC."""
        if named := re.match(r"(?:CRON_)?TZ=(\S+) (.*)", text.strip()):
            zone, text = named.groups()
        try:
            place, text = ZoneInfo(zone or "UTC"), text.strip()
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise Unreadable(text) from None
        if text.startswith("@every "):
            seconds = int(duration(text.removeprefix("@every ")).total_seconds())
            return cls(place, every=timedelta(seconds=max(seconds, 1)))
        parts = _DESCRIPTORS.get(text, text).split()
        if len(parts) != len(_BOUNDS):
            raise Unreadable(text)
        return cls(place, tuple(_field(part, *bounds) for part, bounds in zip(parts, _BOUNDS, strict=True)))

    def after(self, moment: datetime, last: datetime | None = None) -> Iterator[datetime]:
        """The times after this one, earliest first. An `@every` counts from `last`, when it was last due."""
        return (each.astimezone(self.zone) for each in self._walk(moment, last, 1) if each > moment)

    def latest(self, moment: datetime, last: datetime | None = None) -> datetime | None:
        """The last time that is not after this one."""
        return next(
            (each.astimezone(self.zone) for each in self._walk(moment, last, -1) if each <= moment), None
        )

    def _walk(self, moment: datetime, last: datetime | None, way: int) -> Iterator[datetime]:
        """In UTC, because Python takes the two passes through a repeated hour of one zone for equal."""
        if self.every:
            start = (last or moment).astimezone(UTC).replace(microsecond=0)
            yield from (start + self.every * n for n in count((moment - start) // self.every, way))
        day, empty = moment.astimezone(self.zone).date(), 0
        while empty < HORIZON:
            times = self._on(day)
            yield from times[::way]
            day, empty = day + timedelta(days=way), 0 if times else empty + 1

    def _on(self, day: date) -> list[datetime]:
        minutes, hours, days, months, weekdays = self.fields
        matches = day.day in days.values, day.isoweekday() % 7 in weekdays.values
        both = days.is_wildcard or weekdays.is_wildcard
        if day.month not in months.values or not (all if both else any)(matches):
            return []
        clocks = (time(h, m, fold=fold) for h in hours.values for m in minutes.values for fold in (0, 1))
        found = ((each, datetime.combine(day, each, self.zone).astimezone(UTC)) for each in clocks)
        return sorted({moment for each, moment in found if moment.astimezone(self.zone).time() == each})


def duration(text: str) -> timedelta:
    """As Go writes one, such as 1h30m."""
    if not re.fullmatch(f"(?:{_TERM})+", text) or len(text) > 40:
        raise Unreadable(text)
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, text))
    if seconds > 2**63 / 1e9:
        raise Unreadable(text)
    return timedelta(seconds=seconds)


def _field(text: str, least: int, most: int, names: Sequence[str]) -> _Field:
    def number(word: str) -> int:
        if word in names:
            return least + names.index(word)
        if not re.fullmatch(r"\+?[0-9]{1,18}", word):
            raise Unreadable(text)
        return int(word)

    values, is_wildcard = set[int](), False
    for term in filter(None, text.lower().split(",")):
        span, slash, by = term.partition("/")
        first, dash, last = span.partition("-")
        step, whole = number(by) if slash else 1, first in ("*", "?")
        start = least if whole else number(first)
        end = number(last) if dash and not whole else most if whole or slash else start
        if not (least <= start <= end <= most and step):
            raise Unreadable(text)
        values.update(range(start, end + 1, step))
        is_wildcard |= whole and step == 1
    return _Field(frozenset(values), is_wildcard)
