"""Claiming rows by lease. Requests, operations, follow-ups and the outbox all use this one mechanism."""

import asyncio
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Generic, TypeVar

from sqlalchemy import Executable, Select, bindparam, case, exists, func, or_, update
from sqlalchemy.orm import aliased, class_mapper
from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from bot.store import outbox
from bot.store.columns import Moment
from bot.store.database import Transaction
from bot.store.tables import FollowUp, Message, Queued, Request

LEASE = timedelta(seconds=8)
Q = TypeVar("Q", bound=Queued)


class LeaseLost(Exception):
    """Another worker has the row now, or it was ended from outside. Stop without writing."""


def loop_time() -> float:
    return asyncio.get_running_loop().time()


@dataclass
class Claim(Generic[Q]):
    row: Q  # a copy, as it was when claimed; change the one from `current`
    token: str
    taken_over: bool  # from a worker that never finished
    alive_at: float = field(default_factory=loop_time)

    def touch(self) -> None:
        """A sign of life, for the liveness probe."""
        self.alive_at = loop_time()

    async def current(self, tx: Transaction) -> Q:
        """The current row, if it is still ours. Every write of a worker starts with this."""
        self.touch()
        row: Any = self.row
        current = await tx.get(type(self.row), row.id)
        if not current or current.lease != self.token:
            raise LeaseLost
        return current

    async def finish(self, tx: Transaction, *, unless_changed: str | None = None, **values: Any) -> None:
        """`current` and `release` in one statement. The row stays due if that column has changed."""
        self.touch()
        row: Any = self.row
        given = {"row": row.id, "token": self.token} | values
        given |= {"before": getattr(row, unless_changed), "now": tx.now} if unless_changed else {}
        if not (await tx.execute(_finishing(type(self.row), unless_changed), given)).rowcount:
            raise LeaseLost
        tx.wake(type(self.row))


def release(tx: Transaction, row: Queued, due_at: datetime | None = None) -> None:
    """End the lease, whoever holds it."""
    row.lease = row.lease_until = None
    tx.schedule(row, due_at)
    if has_lanes(type(row)):
        tx.wake(type(row))


async def follow_up(tx: Transaction, operation: str, kind: str, at: datetime) -> None:
    name = f"{operation}:{kind}"
    row = await tx.get(FollowUp, name) or FollowUp(id=name, kind=kind, operation=operation, created_at=tx.now)
    release(tx, row, at)


def has_lanes(table: type[Queued]) -> bool:
    """Then the end of one row can make the next one due."""
    return table in _IN_TURN


async def claim(tx: Transaction, table: type[Q], most: int) -> list[Claim[Q]]:
    return await take_in_turn(tx, await due(tx, table, most))


async def due(tx: Transaction, table: type[Q], most: int, held: outbox.Held | None = None) -> Sequence[Q]:
    """Copies, which the session does not know of."""
    given = {"now": tx.now, "overdue": tx.now - outbox.OVERDUE, **(held or {})}
    found = await tx.execute(_due(table, most, frozenset(held or ())), given)
    return [table(**values) for values in found.mappings()]


async def take_in_turn(tx: Transaction, rows: Sequence[Q]) -> list[Claim[Q]]:
    # Each message uses up some of an allowance, which decides whether the next may follow it.
    turns: dict[object, Q] = {}
    for row in rows:
        turns.setdefault(outbox.allowance(row) if isinstance(row, Message) else id(row), row)
    return [await take(tx, row) for row in turns.values()]


async def take(tx: Transaction, row: Q) -> Claim[Q]:
    taken_over = row.lease is not None
    row.lease, row.lease_until = secrets.token_hex(8), tx.now + LEASE
    given = {"row": getattr(row, "id"), "lease": row.lease, "lease_until": row.lease_until}  # noqa: B009
    await tx.execute(_leasing(type(row)), given)
    return Claim(row, row.lease, taken_over)


async def next_due(tx: Transaction, table: type[Queued], held: outbox.Held | None = None) -> datetime | None:
    return (await tx.scalars(_earliest(table, frozenset(held or ())), {"now": tx.now, **(held or {})}))[0]


async def renew(tx: Transaction, table: type[Queued], tokens: Collection[str], by: timedelta = LEASE) -> None:
    held = col(table.due_at).is_not(None), col(table.lease).in_(list(tokens))
    key: Any = getattr(table, "id")  # noqa: B009
    # This runs outside the write lock, so it must never wait for a row that a writer has.
    ours = select(key).where(*held).with_for_update(skip_locked=True)
    await tx.execute(update(table).where(key.in_(ours)).values(lease_until=tx.now + by))


async def depth(tx: Transaction, table: type[Queued]) -> int:
    query = select(func.count()).select_from(table).where(col(table.due_at).is_not(None))
    return (await tx.scalars(query))[0]


@cache
def _due(table: type[Queued], most: int, held: frozenset[str]) -> Executable:
    columns = (column.label(name) for name, column in class_mapper(table).columns.items())
    ready = *_free(table), *outbox.sendable(held), col(table.due_at) <= bindparam("now")
    return Select(*columns).where(*ready).order_by(*_order(table)).limit(most)


@cache
def _leasing(table: type[Queued]) -> Executable:
    rows: Any = class_mapper(table).local_table
    return update(rows).where(rows.c.id == bindparam("row"))


@cache
def _earliest(table: type[Queued], held: frozenset[str]) -> SelectOfScalar[datetime | None]:
    return select(func.min(table.due_at)).where(
        *_free(table), *outbox.sendable(held), col(table.due_at).is_not(None)
    )


@cache
def _finishing(table: type[Queued], unless_changed: str | None) -> Executable:
    rows: Any = class_mapper(table).local_table
    again = None
    if unless_changed:
        again = case((rows.c[unless_changed] != bindparam("before"), bindparam("now", type_=Moment)))
    ours = rows.c.id == bindparam("row"), rows.c.lease == bindparam("token")
    return update(rows).where(*ours).values(lease=None, lease_until=None, due_at=again)


def _order(table: type[Queued]) -> Sequence[Any]:
    if table is Message:
        return outbox.order(bindparam("overdue"))
    return [table.priority, Request.id if table is Request else table.due_at]


def _free(table: type[Queued]) -> Sequence[Any]:
    until = col(table.lease_until)
    return [or_(until.is_(None), until < bindparam("now")), *_IN_TURN.get(table, ())]


def _nothing_ahead(table: Any, *, unsent_only: bool) -> Any:
    earlier = aliased(table)
    ahead = [earlier.lane == table.lane, earlier.id < table.id, earlier.due_at.is_not(None)]
    if unsent_only:  # edits neither wait nor hold anything up
        return or_(table.ts.is_not(None), ~exists().where(*ahead, earlier.ts.is_(None)))
    return ~exists().where(*ahead)


_IN_TURN: dict[type[Queued], list[Any]] = {
    Request: [_nothing_ahead(Request, unsent_only=False)],
    Message: [_nothing_ahead(Message, unsent_only=True)],
}
