"""Plays the workflow's part against one binding: applies plans and waits for them."""

import secrets

from backends.contract import Attempt
from tests.lab.cluster import eventually


class Journal:
    """Keeps the intents of one operation. `then` runs after each, before its write is sent."""

    def __init__(self, then=None):
        self.operation, self.intents, self._then = secrets.token_hex(6), [], then
        self.attempt = Attempt(self.operation, "alice (U0ALICE000)", ["bob (U0BOB00000)"], self._record)

    async def _record(self, intent):
        self.intents.append(intent)
        if self._then:
            await self._then(len(self.intents))


async def apply(binding, plan, journal=None):
    journal = journal or Journal()
    return [await binding.writer.apply(step, journal.attempt) for step in plan.steps]


async def follow(binding, plan, receipts, until):
    """The first standing and observation of which `until` is true."""
    last = []

    async def probe():
        seen = await binding.observer.observe()
        last[:] = await binding.writer.standing(plan.goal, receipts, seen), seen
        return until(*last)

    try:
        await eventually(probe, every=0.1)
    except AssertionError as error:
        raise AssertionError(last) from error
    return tuple(last)


async def carry_out(binding, change, **options):
    """Prepare, apply, and wait until it is live and settled. Returns the plan and what is seen then."""
    plan = await binding.prepare(change, **options)
    receipts = await apply(binding, plan)
    standing, seen = await follow(
        binding,
        plan,
        receipts,
        lambda now, seen: now.state != "pending" and (now.state != "live" or seen.settled),
    )
    assert standing.state == "live", standing
    return plan, seen
