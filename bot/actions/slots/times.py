"""For how long, and when."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field

from bot.actions.slots.base import Command, Slot
from bot.domain import measures
from bot.domain.doubts import Doubt, choice
from bot.domain.plans import LONGEST_TIMED
from bot.domain.quantities import counted, span
from bot.domain.replies import Refusal

_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d( UTC| [A-Z][A-Za-z_]+(/[A-Za-z0-9_+-]+){1,2})?"
_INSTANT = r"\d{4}-\d\d-\d\dT\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d:\d\d)"
FURTHEST_BACK = timedelta(days=30)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise Refusal(f"I don't know the time zone {name}. Write it like Europe/Berlin.") from None


def _in_days(duration: timedelta) -> str:
    return span(duration) if duration.seconds else counted(duration.days, "day")


def compact(seconds: int) -> str:
    unit, size = next(
        each for each in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)) if not seconds % each[1]
    )
    return f"{seconds // size}{unit}"


@dataclass(frozen=True, kw_only=True)
class Duration(Slot):
    """How long something lasts, in whole seconds."""

    keywords: tuple[str, ...] = ("for",)
    sample: str | None = "2h"
    question: str = "For how long?"
    most: timedelta = LONGEST_TIMED
    endless: bool = True  # whether leaving it out means no limit

    typed_as_is = False

    def constrained(self, annotation: Any) -> Any:
        return Annotated[annotation, Field(ge=1, le=int(self.most.total_seconds()))]

    def read(self, word: str) -> int | None:
        return measures.seconds(word)

    def parse(self, command: Command, keyword: str) -> int | None:
        word = command.take()
        return self.read(word + command.take() if re.fullmatch(r"[0-9.]+", word) else word)

    def out_of_range(self, value: object) -> str | None:
        if isinstance(value, int) and value > self.most.total_seconds():
            return (
                f"{_in_days(timedelta(seconds=min(value, 10**12)))} is too long, and the most is "
                f"{_in_days(self.most)}"
            )
        return None

    def spell(self, value: object) -> str:
        return super().spell(compact(value) if isinstance(value, int) else value)

    def from_form(self, answer: str) -> str:
        return self.spell(answer) if answer[0].isdigit() else answer


@dataclass(frozen=True, kw_only=True)
class Lookback(Duration):
    """How far back to read, in whole seconds."""

    keywords: tuple[str, ...] = ("since",)
    sample: str | None = "15m"
    question: str = "How far back?"


@dataclass(frozen=True, kw_only=True)
class Time(Slot):
    """A time of day, today's next or tomorrow's, in the requester's zone unless it names one."""

    description: str = (
        'Run later, in the requester\'s time zone unless one follows: "08:00", "tomorrow 08:00", "18:00 UTC"'
    )
    keywords: tuple[str, ...] = ("at", "tomorrow")
    sample: str | None = "08:00"
    question: str = "When? Give a time, such as `08:00` or `tomorrow 08:00`."

    typed_as_is = False

    pattern = rf"(tomorrow )?{_CLOCK}"

    def parse(self, command: Command, keyword: str) -> str | None:
        before = command.take_if("at" if keyword == "tomorrow" else "tomorrow")
        clock = measures.time_of_day(command.peek()) if command.peek() else None
        for _ in range(clock[1] if clock else 1):
            command.take()
        tomorrow = command.take_if("tomorrow") or before or keyword == "tomorrow"
        return ("tomorrow " if tomorrow else "") + clock[0] if clock else None

    def spell(self, value: object) -> str:
        return f"at {value}"

    @staticmethod
    def next(at: str, now: datetime, timezone: str) -> datetime:
        clock, _, named = at.removeprefix("tomorrow ").partition(" ")
        zone = _zone(named or timezone)
        hour, minute = map(int, clock.split(":"))
        moment = datetime.combine(now.astimezone(zone).date(), time(hour, minute), zone)
        if at.startswith("tomorrow") or moment <= now:
            moment += timedelta(days=1)
        return moment.astimezone(UTC)


@dataclass(frozen=True, kw_only=True)
class Since(Slot):
    """A moment that has passed: a time of day, so long ago, or an instant with its offset."""

    description: str = 'A past time, such as "14:00", or how long ago, such as "2h"'
    keywords: tuple[str, ...] = ("since",)
    sample: str | None = "14:00"
    question: str = "Since when? Give a time such as `14:00`, or how long ago, such as `2h`."

    typed_as_is = False

    pattern = rf"((yesterday )?{_CLOCK}|\d{{1,7}}[smhd]|{_INSTANT})"

    def parse(self, command: Command, keyword: str) -> str | Doubt | None:
        if command.peek() and re.fullmatch(_INSTANT, command.peek()[0].upper()):
            return command.take().upper()
        yesterday, words = command.take_if("yesterday"), command.peek()
        found = self.typed(words) if words else None
        if not found:
            return choice(self.name, self.question) if yesterday and not words else None
        for _ in range(found[1]):
            command.take()
        command.take_if("ago", "today")
        day = "yesterday " if command.take_if("yesterday") or yesterday else ""
        return day + found[0] if self.read(day + found[0]) else None

    @staticmethod
    def typed(words: list[str]) -> tuple[str, int] | None:
        """An hour of one digit keeps it, since "2:30" may be in the afternoon."""
        if clock := measures.time_of_day(words):
            plain = re.fullmatch(r"[1-9]:\d\d", words[0]) and not {"am", "pm"} & set(words[1:2])
            return clock[0].removeprefix("0") if plain else clock[0], clock[1]
        if lasted := measures.duration(words, "since"):
            return compact(lasted[0]), lasted[1]
        return (f"{words[0]}:00", 1) if re.fullmatch(r"1?[0-9]|2[0-3]", words[0]) else None

    @staticmethod
    def moments(since: str, now: datetime, timezone: str) -> list[datetime]:
        """All that it may mean. Several, or a time of day that today has not reached, call for a question."""
        if seconds := re.fullmatch(r"\d+[smhd]", since) and measures.seconds(since):
            return [now - min(timedelta(seconds=seconds), 2 * FURTHEST_BACK)]
        if re.fullmatch(rf"(yesterday )?{_CLOCK}", since) is None:
            try:
                return [datetime.fromisoformat(since)]
            except ValueError:
                raise Refusal(f"I can't read the time {since}. Write it like 14:00 or 2h.") from None
        clock, _, named = since.removeprefix("yesterday ").partition(" ")
        zone, (hour, minute) = _zone(named or timezone), map(int, clock.split(":"))
        day = now.astimezone(zone).date() - timedelta(days=since.startswith("yesterday"))
        hours = (hour, hour + 12) if clock[1] == ":" else (hour,)
        # The hour in which clocks go back comes twice.
        local = (datetime.combine(day, time(h, minute, fold=f), zone) for h in hours for f in (0, 1))
        found = sorted({each.astimezone(UTC) for each in local})
        return [each for each in found if each <= now] or found
