"""Values, settings and time."""

import asyncio
from datetime import UTC, datetime
from typing import Any, Protocol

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


class SystemClock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
