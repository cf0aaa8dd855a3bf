"""The stacks of timed values on fields, and their timers."""

from collections.abc import Sequence
from datetime import datetime

from backends.contract import Address
from bot.domain.calls import Located
from bot.store import queues
from bot.store.database import Transaction
from bot.store.tables import ConfigReader, FollowUp, Operation, Override

TIMERS = ("revert", "revert-warning", "revert-check")


async def readers(tx: Transaction, subject: Located, address: Address) -> Sequence[ConfigReader]:
    """Of the ConfigMap that has the field, if it is a key of one."""
    key = subject.service, subject.environment, address.source
    own = await tx.get(ConfigReader, key) if address.source else None
    return await tx.all(ConfigReader, order="service", object=own.object) if own else ()


async def stack(tx: Transaction, subject: Located, address: Address) -> list[Override]:
    """Oldest first. A ConfigMap's key has one stack, whichever of its readers laid an override on it."""
    sharing = {(each.service, each.environment) for each in (subject, *await readers(tx, subject, address))}
    rows = await tx.all(Override, order="id", service=tuple(name for name, _ in sharing))
    return [each for each in rows if each.address == address and (each.service, each.environment) in sharing]


async def above(tx: Transaction, rows: Sequence[Override], operation: str | None) -> Sequence[Override]:
    """Those of a stack that lie on an operation's override. If it has none there, that is all of them.

    The operations of one card give a shared key one value, so none of their overrides lies on another.
    """
    if not operation or operation not in {each.operation for each in rows}:
        return rows
    cards = {each.operation: (await tx.one(Operation, each.operation)).card for each in rows}
    return rows[max(at for at, each in enumerate(rows, 1) if cards[each.operation] == cards[operation]) :]


async def ends(tx: Transaction, row: Override) -> datetime | None:
    """None while its operation runs, and once its put-back has begun."""
    timer = await tx.get(FollowUp, f"{row.operation}:revert")
    return timer.due_at if timer else None


async def going_back_to(tx: Transaction, rows: Sequence[Override], ending: Override, moment: datetime) -> int:
    """Where in a stack the override is whose old value the field gets, if `ending` ends at that moment."""
    at = rows.index(ending)
    while at and (rows[at - 1].lapsed or ((due := await ends(tx, rows[at - 1])) and due <= moment)):
        at -= 1
    return at


async def remove(tx: Transaction, rows: Sequence[Override]) -> None:
    """An operation that overrides nothing any more loses its timers."""
    for each in rows:
        await tx.delete(each)
    for name in dict.fromkeys(each.operation for each in rows):
        if not await tx.count(Override, operation=name, lapsed=False):
            await stop_timers(tx, name)


async def stop_timers(tx: Transaction, operation: str) -> None:
    for timer in await tx.all(FollowUp, id=tuple(f"{operation}:{kind}" for kind in TIMERS)):
        queues.release(tx, timer)


async def check_soon(tx: Transaction, subject: Located) -> None:
    """Something has written to a service, so its backend is asked whether our overrides still stand."""
    rows = await tx.all(Override, service=subject.service, environment=subject.environment, lapsed=False)
    for name in dict.fromkeys(each.operation for each in rows):
        await queues.follow_up(tx, name, "revert-check", tx.now)
