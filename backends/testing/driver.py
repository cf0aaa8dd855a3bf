"""Does with one binding what the bot does: applies plans and waits for them."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from backends.contract import Attempt, Binding, Change, ChangeStatus, Json, Observation, Prepared

PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.1
_Reading = TypeVar("_Reading")


class Journal:
    """Keeps the intents of one operation. `then` gets their number after each, before its write is sent."""

    def __init__(self, then: Callable[[int], Awaitable[None]] | None = None) -> None:
        self.operation, self._then = secrets.token_hex(6), then
        self.intents: list[Json] = []
        self.attempt = Attempt(self.operation, "alice (U0ALICE000)", ["bob (U0BOB00000)"], self._record)

    async def _record(self, intent: Json) -> None:
        self.intents.append(intent)
        if self._then:
            await self._then(len(self.intents))


async def wait_for(read: Callable[[], Awaitable[_Reading]], until: Callable[[_Reading], object]) -> _Reading:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not until(reading := await read()):
        assert time.monotonic() < deadline, f"still {reading!r} after {PATIENCE_SECONDS} s"
        await asyncio.sleep(_POLL_SECONDS)
    return reading


async def apply(binding: Binding, plan: Prepared, journal: Journal | None = None) -> list[Json]:
    journal = journal or Journal()
    return [await binding.writer.apply(step, journal.attempt) for step in plan.steps]


async def follow(
    binding: Binding,
    plan: Prepared,
    receipts: Sequence[Json],
    until: Callable[[ChangeStatus, Observation], object],
) -> tuple[ChangeStatus, Observation]:
    """The first status and observation of which `until` is true."""

    async def read() -> tuple[ChangeStatus, Observation]:
        seen = await binding.observer.observe()
        return await binding.writer.change_status(plan.goal, receipts, seen), seen

    return await wait_for(read, lambda reading: until(*reading))


async def carry_out(
    binding: Binding, change: Change, *, pause_sync: bool = False
) -> tuple[Prepared, Observation]:
    """Prepare, apply, and wait until it is live and settled. Returns the plan and what is seen then."""
    plan = await binding.prepare(change, pause_sync=pause_sync)
    receipts = await apply(binding, plan)
    status, seen = await follow(
        binding,
        plan,
        receipts,
        lambda now, seen: now.state != "pending" and (now.state != "live" or seen.settled),
    )
    assert status.state == "live", status
    return plan, seen
