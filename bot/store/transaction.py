"""One transaction: rows by key or by equal columns, and any other statement."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache, lru_cache
from typing import Any, Literal, Protocol, TypeVar

from sqlalchemy import CursorResult, Executable, Select, bindparam, func, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session, class_mapper

from bot.domain.heads import Head
from bot.store.interrupts import Interrupts
from bot.store.tables import Queued, Row

R = TypeVar("R", bound=Row)
T = TypeVar("T")
Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]] | None


class Run(Protocol):
    """Does some work with the session, in the way that its database needs."""

    def __call__(self, work: Callable[[Session], T], /) -> Awaitable[T]: ...


class StoreState:
    """What one process's transactions share."""

    def __init__(self, shared: bool, redact: Callable[[str], str], audit_key: str | None) -> None:
        self.shared = shared  # other replicas may be writing
        self.redact, self.audit_key = redact, audit_key
        self.wakeups: dict[type[Queued], asyncio.Event] = defaultdict(asyncio.Event)
        # Each claims due rows of its table inside the transaction that made one due, which saves another.
        self.takers: dict[type[Queued], Callable[[Transaction], Awaitable[object]]] = {}
        self.interrupts = Interrupts()
        self.audit_head: Head | None = None  # the last that this process wrote or checked
        self.lost_heads: list[Head] = []  # those that the log turned out not to hold any more


class Transaction:
    def __init__(self, store: StoreState, session: Session, run: Run, now: datetime) -> None:
        self.store, self._session, self.run, self.now = store, session, run, now
        self.after_commit: list[Callable[[], object]] = []
        self.audit_head: tuple[int, str] | None = None
        self.woken: dict[type[Queued], None] = {}  # tables that may have a row to claim now

    async def get(self, table: type[R], key: object) -> R | None:
        # `Session.get` would build its statement anew each time.
        known = self._session.identity_map.get(self._session.identity_key(table, key))
        if isinstance(known, table) and known not in self._session.deleted:
            return known
        equal = dict(zip(_key_of(table), key if isinstance(key, tuple) else (key,), strict=True))
        return next(iter(await self.all(table, **equal)), None)

    async def one(self, table: type[R], key: object) -> R:
        """A row that is never deleted."""
        return await self.get(table, key) or await self.run(lambda session: session.get_one(table, key))

    def holds(self, table: type[Row], key: object) -> bool:
        """Whether that row is loaded, and so must be changed as an object."""
        return self._session.identity_key(table, key) in self._session.identity_map

    async def all(
        self, table: type[R], *where: Any, order: str = "", limit: int | None = None, **equal: object
    ) -> Sequence[R]:
        """A tuple means "any of", and `order="-id"` is descending."""
        query = _rows_query(table, _tests(equal), order, limit)
        return await self.scalars(query.where(*where) if where else query, equal)

    async def first(self, table: type[R], *, order: str = "", **equal: object) -> R | None:
        return next(iter(await self.all(table, order=order, limit=1, **equal)), None)

    async def count(self, table: type[R], **equal: object) -> int:
        return (await self.scalars(_count_query(table, _tests(equal)), equal))[0]

    async def upsert(self, table: type[Row], values: Mapping[str, Any], *changed: str) -> bool:
        """One statement, past the session. Where a key is taken, only the `changed` columns are written.

        False if that left nothing to write.
        """
        statement = _upsert(table, self.store.shared, changed)
        return (await self.execute(statement, values)).first() is not None

    async def scalars(self, query: Select[T], given: Parameters = None) -> Sequence[T]:
        return await self.run(lambda session: session.scalars(query, given).all())

    async def execute(
        self, statement: Executable, given: Parameters = None
    ) -> CursorResult[*tuple[Any, ...]]:
        """Past the session, at a third of the cost. Rows that are already loaded do not follow a change."""

        def work(session: Session) -> CursorResult[*tuple[Any, ...]]:
            session.flush()
            return session.connection().execute(statement, given)

        return await self.run(work)

    def add(self, row: R) -> R:
        self._session.add(row)
        if isinstance(row, Queued) and row.due_at:
            if row.due_at <= self.now:
                self.wake(type(row))
            else:
                self.after_commit.append(self.store.wakeups[type(row)].set)
        return row

    async def insert(self, row: Row) -> None:
        """Like `add`, for when the row's id is needed at once."""
        self.add(row)
        await self.run(Session.flush)

    async def put(self, row: Row) -> None:
        """Add it, or overwrite the row that has its key."""
        await self.run(lambda session: session.merge(row))

    async def delete(self, row: Row) -> None:
        await self.run(lambda session: session.delete(row))

    def schedule(self, row: Queued, at: datetime | None) -> None:
        row.due_at = at
        self.add(row)

    def wake(self, table: type[Queued]) -> None:
        self.woken[table] = None

    async def hand_on(self, may_claim: bool) -> None:
        """The last step of a write."""
        for table in list(self.woken):
            if may_claim and (take := self.store.takers.get(table)):
                await take(self)
            else:
                self.after_commit.append(self.store.wakeups[table].set)


# Building a statement costs about as much as running it, so each shape is built once.
_Tests = tuple[tuple[str, Literal["in", "null", "equal"]], ...]


def _tests(equal: dict[str, object]) -> _Tests:
    return tuple(
        (name, "in" if isinstance(value, tuple) else "null" if value is None else "equal")
        for name, value in equal.items()
    )


@cache
def _key_of(table: type[Row]) -> list[str]:
    return [column.name for column in class_mapper(table).primary_key]


@lru_cache(maxsize=256)
def _rows_query(table: type[R], tests: _Tests, order: str, limit: int | None) -> Select[R]:
    query = select(table).where(*_conditions(table, tests)).limit(limit)
    if not order:
        return query
    column = getattr(table, order.lstrip("-"))
    return query.order_by(column.desc() if order[0] == "-" else column)


@lru_cache(maxsize=256)
def _count_query(table: type[Row], tests: _Tests) -> Select[int]:
    return select(func.count()).select_from(table).where(*_conditions(table, tests))


@cache
def _upsert(table: type[Row], shared: bool, changed: tuple[str, ...]) -> Executable:
    dialect: Any = postgresql if shared else sqlite
    insert = dialect.insert(columns := class_mapper(table).local_table)
    if changed:
        insert = insert.on_conflict_do_update(
            index_elements=_key_of(table), set_={name: insert.excluded[name] for name in changed}
        )
    statement: Executable = (insert if changed else insert.on_conflict_do_nothing()).returning(
        *columns.primary_key
    )
    return statement


def _conditions(table: type[Row], tests: _Tests) -> Iterator[Any]:
    for name, test in tests:
        column = getattr(table, name)
        value: Any = bindparam(name, expanding=test == "in")
        yield column.in_(value) if test == "in" else column.is_(None) if test == "null" else column == value
