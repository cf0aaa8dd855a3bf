"""Times when changes are held: one-off (`2026-12-24 18:00`) or weekly (`Fri 16:00`), in a time zone."""

import re
from datetime import UTC, datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import ConfigDict, Field, field_validator, model_validator

from backends.contract import Settings

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_RECURRING = re.compile(r"(?:([a-z]{3,9})\s+)?(\d{1,2}):(\d\d)")


class Freeze(Settings):
    model_config = ConfigDict(validate_by_name=True)

    start: str = Field(alias="from")
    end: str = Field(alias="to")
    timezone: str
    reason: str = ""

    @field_validator("start", "end", mode="before")
    @classmethod
    def _readable(cls, value: object) -> str:
        _parse(str(value))
        return str(value)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            ZoneInfo(value)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'"{value}" is not a time zone. Use a name such as Europe/Berlin') from None
        return value

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        start, end = _parse(self.start), _parse(self.end)
        if isinstance(start, datetime) and isinstance(end, datetime):
            if self._zoned(end) <= self._zoned(start):
                raise ValueError("ends before it starts. Put the later time in `to`")
        elif isinstance(start, datetime) or isinstance(end, datetime) or start[0] != end[0]:
            raise ValueError("mixes forms. Write `from` and `to` both as dates, as weekdays or as times")
        return self

    def lifts_at(self, now: datetime) -> datetime | None:
        """When the freeze ends, if it is on at `now`."""
        start, end = _parse(self.start), _parse(self.end)
        if isinstance(start, datetime) and isinstance(end, datetime):
            return self._zoned(end) if self._zoned(start) <= now < self._zoned(end) else None
        assert isinstance(start, tuple) and isinstance(end, tuple)
        # Wall-clock arithmetic, so that "Mon 08:00" stays 08:00 across a change to summer time.
        local, elapsed = self._into(start, now)
        length = (end[1] - start[1]) % start[0]
        return self._zoned(local - elapsed + length) if elapsed < length else None

    def begins_after(self, now: datetime) -> datetime | None:
        if isinstance(start := _parse(self.start), datetime):
            return self._zoned(start) if self._zoned(start) > now else None
        local, elapsed = self._into(start, now)
        return self._zoned(local - elapsed + start[0])

    def _into(self, start: tuple[timedelta, timedelta], now: datetime) -> tuple[datetime, timedelta]:
        """The local time, and how long ago it last began."""
        local = now.astimezone(ZoneInfo(self.timezone)).replace(tzinfo=None)
        monday = datetime.combine(local.date() - timedelta(days=local.weekday()), time())
        return local, (local - monday - start[1]) % start[0]

    def _zoned(self, moment: datetime) -> datetime:
        return moment.replace(tzinfo=moment.tzinfo or ZoneInfo(self.timezone)).astimezone(UTC)


def _parse(text: str) -> datetime | tuple[timedelta, timedelta]:
    """A moment, or a period with an offset into it."""
    found = _RECURRING.fullmatch(text.strip().lower())
    if found and int(found[2]) <= 24 and int(found[3]) < 60:
        offset = timedelta(hours=int(found[2]), minutes=int(found[3]))
        if not found[1]:
            return timedelta(days=1), offset
        for number, day in enumerate(_DAYS):
            if day.startswith(found[1]):
                return timedelta(days=7), offset + timedelta(days=number)
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        raise ValueError(f'"{text}" is not a time. Write 2026-12-24 18:00, Fri 16:00 or 18:00') from None
