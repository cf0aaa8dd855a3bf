"""Brings the cards that still wait in line with the config in force.

Half of a file that is being written can be a valid config, so a card outlasts a reload for a while.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from bot.domain.plans import UNSTARTED, EarlyEnd
from bot.operations.card import asked, draw
from bot.operations.lifecycle import Lifecycle
from bot.runtime import Runtime
from bot.store import lookups, queues
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.queues import Claim
from bot.store.tables import Card, Operation

WAIT_FOR_SERVICE = timedelta(minutes=15)  # for one that has left the config
SETTLES = timedelta(seconds=10)
PACE = timedelta(seconds=2)


@dataclass(frozen=True)
class Void:
    """The config no longer means the workload that an operation was planned for."""

    why: str
    state: EarlyEnd  # how it ends, unless the config changes back
    waits: bool


def is_settling(runtime: Runtime) -> bool:
    """Whether the config is so new that a workload or a freeze may only seem to be gone from it."""
    return runtime.clock.now() - runtime.configured_at < SETTLES


def void(runtime: Runtime, operations: Iterable[Operation], *, written: bool = False) -> Void | None:
    fleet, age = runtime.fleet, runtime.clock.now() - runtime.configured_at
    for each in operations:
        if why := fleet.why_unbound(each, each.plan, written=written):
            if (each.service, each.environment) in fleet.config.services:
                return Void(why, "stale", is_settling(runtime))
            return Void(why, "cancelled", age < WAIT_FOR_SERVICE)
    return None


async def look_again(runtime: Runtime, claim: Claim[Any]) -> None:
    """Hands a worker's row back for a moment, since it cannot be acted on yet."""
    async with runtime.store.write() as tx:
        queues.release(tx, await claim.current(tx), tx.now + PACE)


async def end_if_void(runtime: Runtime, tx: Transaction, card: Card) -> Void | None:
    found = void(runtime, (e for e in asked(await lookups.on_card(tx, card)) if e.state in UNSTARTED))
    if found and not found.waits:
        await Lifecycle(runtime).halt(tx, card, found.state, found.why)
    return found


async def review(runtime: Runtime) -> bool:
    """End the cards that are void, and have the rest show who may approve now. True if some still wait."""
    async with runtime.store.read() as tx:
        names = dict.fromkeys(each.card for each in await tx.all(Operation, state=UNSTARTED))
    waiting = False
    for name in names:
        async with runtime.store.write() as tx:
            card = await tx.one(Card, name)
            if found := await end_if_void(runtime, tx, card):
                waiting |= found.waits
            elif card.state == "previewed":
                await draw(runtime, tx, card, Priority.BACKGROUND)
    return waiting
