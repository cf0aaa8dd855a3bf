"""Moves all that is stored about a service to another name."""

from sqlalchemy import select, update
from sqlmodel import col

from bot.store.database import Transaction
from bot.store.tables import ConfigReader, Incident, Lock, Operation, Override, PeriodRow, Workload, WriteRow

Key = tuple[str, str]


async def addresses(tx: Transaction) -> dict[Key, tuple[str, ...]]:
    """Of every workload on record."""
    rows = await tx.execute(select(col(Workload.service), col(Workload.environment), col(Workload.addresses)))
    return {(service, environment): known or () for service, environment, known in rows}


async def set_addresses(tx: Transaction, key: Key, known: tuple[str, ...]) -> None:
    named = col(Workload.service) == key[0], col(Workload.environment) == key[1]
    await tx.execute(update(Workload).where(*named).values(addresses=known))


async def move(tx: Transaction, old: Key, new: Key) -> None:
    """The audit log keeps the old name, since its entries never change."""
    if lock := await tx.get(Lock, new[::-1]):  # one that ran out long ago may hold the key
        await tx.delete(lock)
    for table in (Workload, PeriodRow, WriteRow, ConfigReader, Override, Operation, Incident, Lock):
        named = col(table.service) == old[0], col(table.environment) == old[1]
        await tx.execute(update(table).where(*named).values(service=new[0], environment=new[1]))
