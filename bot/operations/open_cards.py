"""Brings the cards that still wait in line with the config in force."""

from bot.domain.plans import EarlyEnd
from bot.operations.lifecycle import Lifecycle
from bot.runtime import Fleet, Runtime
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Operation

WAITING = ("previewed", "approved")


def why_void(fleet: Fleet, operation: Operation) -> tuple[EarlyEnd, str] | None:
    """Of an operation that has written nothing."""
    if not (why := fleet.why_unbound(operation, operation.plan)):
        return None
    return "stale" if (
        operation.service,
        operation.environment,
    ) in fleet.config.services else "cancelled", why


async def end_if_void(runtime: Runtime, tx: Transaction, operation: Operation) -> bool:
    if operation.state not in WAITING or not (void := why_void(runtime.fleet, operation)):
        return False
    await Lifecycle(runtime).end_unchanged(tx, operation, *void)
    return True


async def review(runtime: Runtime) -> None:
    """Ends those whose workload is gone or another, and has the rest show who may approve now."""
    async with runtime.store.read() as tx:
        names = [each.id for each in await tx.all(Operation, state=WAITING)]
    for name in names:
        async with runtime.store.write() as tx:
            operation = await tx.one(Operation, name)
            if not await end_if_void(runtime, tx, operation) and operation.state == "previewed":
                await Lifecycle(runtime).draw(tx, operation, priority=Priority.BACKGROUND)
