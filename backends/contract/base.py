"""Values, settings and time."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any, Protocol, runtime_checkable

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]
FieldPath = tuple[str, ...]  # the keys that lead to a field: ("spec", "paused")


class Value(BaseModel):
    model_config = ConfigDict(frozen=True)


class Settings(BaseModel):
    """A block of the config file. Unknown keys are errors, and `name: 42` is a name."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class Clock(Protocol):
    def now(self) -> datetime: ...

    async def sleep(self, seconds: float) -> None: ...


@runtime_checkable
class SettableClock(Protocol):
    """A clock that can be set, as by NTP, and so also counts the seconds that really pass."""

    def monotonic(self) -> float: ...


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
