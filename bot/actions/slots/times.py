"""For how long, and when."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Annotated, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field

from bot.actions.slots.base import Command, Slot
from bot.domain import measures
from bot.domain.plans import LONGEST_TIMED
from bot.domain.quantities import counted, span
from bot.domain.replies import Refusal


def _in_days(duration: timedelta) -> str:
    return span(duration) if duration.seconds else counted(duration.days, "day")


def _compact(seconds: int) -> str:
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
        return super().spell(_compact(value) if isinstance(value, int) else value)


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

    pattern = r"(tomorrow )?([01]?\d|2[0-3]):[0-5]\d( UTC| [A-Z][A-Za-z_]+(/[A-Za-z0-9_+-]+){1,2})?"

    def parse(self, command: Command, keyword: str) -> str | None:
        before = command.take_if("at" if keyword == "tomorrow" else "tomorrow")
        clock = measures.time_of_day([command.take().lower()])
        tomorrow = command.take_if("tomorrow") or before or keyword == "tomorrow"
        return ("tomorrow " if tomorrow else "") + clock[0] if clock else None

    def spell(self, value: object) -> str:
        return f"at {value}"

    @staticmethod
    def next(at: str, now: datetime, timezone: str) -> datetime:
        clock, _, named = at.removeprefix("tomorrow ").partition(" ")
        try:
            zone = ZoneInfo(named or timezone)
        except (ZoneInfoNotFoundError, OSError):
            raise Refusal(f"I don't know the time zone {named}. Write it like Europe/Berlin.") from None
        hour, minute = map(int, clock.split(":"))
        moment = datetime.combine(now.astimezone(zone).date(), time(hour, minute), zone)
        if at.startswith("tomorrow") or moment <= now:
            moment += timedelta(days=1)
        return moment.astimezone(UTC)
