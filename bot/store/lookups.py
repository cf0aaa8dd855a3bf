"""What is in force for one service: its locks, its open incidents and its running operations."""

from collections.abc import Sequence

from bot.store.database import Transaction
from bot.store.tables import FollowUp, Incident, Lock, Operation


async def locks_on(tx: Transaction, service: str, environment: str) -> list[Lock]:
    found = await tx.all(Lock, order="service", environment=environment, service=("", service))
    return [lock for lock in found if lock.until > tx.now]


async def open_incidents(tx: Transaction, service: str, environment: str) -> Sequence[Incident]:
    return await tx.all(Incident, ended_at=None, service=service, environment=environment)


async def running(tx: Transaction, service: str, environment: str) -> Sequence[Operation]:
    return await tx.all(Operation, state="started", service=service, environment=environment)


async def latest(tx: Transaction, service: str, environment: str) -> Sequence[Operation]:
    """The last few that ran, newest first."""
    ran = ("started", "succeeded", "failed", "unverified", "superseded")
    return await tx.all(
        Operation, order="-created_at", limit=20, service=service, environment=environment, state=ran
    )


async def pausing(tx: Transaction, service: str, environment: str) -> Operation | None:
    """The operation whose pause of automatic sync is still being watched."""
    watched = [each.operation for each in await tx.all(FollowUp, kind="pause-watch") if each.due_at]
    return await tx.first(
        Operation, order="-created_at", id=tuple(watched), service=service, environment=environment
    )
