"""Brings the cards that still wait in line with the config in force."""

from bot.domain.plans import UNSTARTED, EarlyEnd
from bot.operations.card import asked, draw
from bot.operations.lifecycle import Lifecycle
from bot.runtime import Fleet, Runtime
from bot.store import lookups
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Card, Operation


def why_void(fleet: Fleet, operation: Operation) -> tuple[EarlyEnd, str] | None:
    """Why the config no longer lets an operation start, and how it ends then."""
    if not (why := fleet.why_unbound(operation, operation.plan)):
        return None
    configured = (operation.service, operation.environment) in fleet.config.services
    return "stale" if configured else "cancelled", why


async def end_if_void(runtime: Runtime, tx: Transaction, card: Card) -> bool:
    for operation in asked(await lookups.on_card(tx, card)):
        if operation.state in UNSTARTED and (void := why_void(runtime.fleet, operation)):
            await Lifecycle(runtime).halt(tx, card, *void)
            return True
    return False


async def review(runtime: Runtime) -> None:
    """End the cards whose workload is gone or another, and have the rest show who may approve now."""
    async with runtime.store.read() as tx:
        names = dict.fromkeys(each.card for each in await tx.all(Operation, state=UNSTARTED))
    for name in names:
        async with runtime.store.write() as tx:
            card = await tx.one(Card, name)
            if not await end_if_void(runtime, tx, card) and card.state == "previewed":
                await draw(runtime, tx, card, Priority.BACKGROUND)
