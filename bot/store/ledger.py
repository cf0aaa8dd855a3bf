"""Reads the ledger. No read grows with its size."""

from collections.abc import Collection, Sequence
from datetime import datetime

from sqlmodel import col, select

from backends.contract import Address
from bot.domain.ledger import Write
from bot.store.database import Transaction
from bot.store.tables import Override, WriteRow

KEPT_IN_MIND = 200  # writes of one service
FEW = 30  # services, each of which gets a query of its own
Key = tuple[str, str]


async def of(tx: Transaction, service: str, environment: str, most: int = KEPT_IN_MIND) -> list[Write]:
    """Newest first."""
    rows = await tx.all(WriteRow, order="-id", limit=most, service=service, environment=environment)
    return await _read(tx, rows)


async def by(tx: Transaction, operations: Collection[str]) -> list[Write]:
    return await _read(tx, await tx.all(WriteRow, order="-id", operation=tuple(operations)))


async def latest(tx: Transaction, most: int) -> list[Write]:
    return [row.write for row in await tx.all(WriteRow, order="-id", limit=most)]


async def since(tx: Transaction, services: Collection[Key], moment: datetime, most: int) -> list[Write]:
    """Newest first."""
    newest = select(WriteRow).where(col(WriteRow.at) >= moment)
    newest = newest.order_by(col(WriteRow.at).desc(), col(WriteRow.id).desc())
    names = col(WriteRow.service), col(WriteRow.environment)
    found: list[tuple[datetime, int]] = []
    # Only keys are read at first, since most of the rows will not make the cut.
    keys = newest.with_only_columns(col(WriteRow.at), col(WriteRow.id), *names)
    if len(services) <= FEW:
        for service, environment in services:
            own = keys.where(names[0] == service, names[1] == environment).limit(most)
            found += [(row[0], row[1]) for row in await tx.execute(own)]
    else:
        page = keys
        while len(found) < most and (rows := (await tx.execute(page.limit(2 * most))).all()):
            found += [(row[0], row[1]) for row in rows if (row[2], row[3]) in services]
            at, number = rows[-1][:2]
            page = keys.where(
                col(WriteRow.at) <= at, ~((col(WriteRow.at) == at) & (col(WriteRow.id) >= number))
            )
    chosen = await tx.all(WriteRow, id=tuple(number for _, number in sorted(found, reverse=True)[:most]))
    return sorted(await _read(tx, chosen), key=lambda each: (each.at, each.id), reverse=True)


async def join(tx: Transaction, writes: Collection[Write], change_set: str) -> None:
    for row in await tx.all(WriteRow, id=tuple(each.id for each in writes)):
        row.change_set = change_set


async def make_lasting(tx: Transaction, operation: str, user: str | None) -> None:
    for row in await tx.all(WriteRow, operation=operation):
        row.life, row.change = None, row.change.model_copy(update={"kept_by": user})


async def _read(tx: Transaction, rows: Sequence[WriteRow]) -> list[Write]:
    timed = tuple({row.operation for row in rows if row.life == "timed"})
    in_force: dict[str | None, set[Address]] = {}
    for each in await tx.all(Override, operation=timed, lapsed=False) if timed else ():
        in_force.setdefault(each.operation, set()).add(each.address)
    writes = [row.write for row in rows]
    return [
        each.model_copy(update={"in_force": frozenset(in_force[each.operation] & set(each.addresses))})
        if each.operation in in_force
        else each
        for each in writes
    ]
