"""Connections and transactions.

Writing transactions run one at a time: by `BEGIN IMMEDIATE` on SQLite, and by an advisory lock on
PostgreSQL. The audit chain needs that anyway, and it makes "read, decide, write" safe across
replicas. It stays cheap because no transaction spans a network call.
"""

import asyncio
import fcntl
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from sqlalchemy import bindparam, exc, func, text, update
from sqlmodel import select
from sqlmodel.ext.asyncio.session import AsyncSession
from sqlmodel.sql.expression import SelectOfScalar

from backends.contract import Clock
from bot.domain.heads import Head
from bot.domain.redaction import Redactor
from bot.store import schema
from bot.store.engines import StoreError, async_url, make_engine
from bot.store.interrupts import Interrupts
from bot.store.silence import TRANSACTION, SilenceLimit
from bot.store.tables import Probe, Queued, Row

R = TypeVar("R", bound=Row)
WRITE_LOCK = 0x48414E44
LONGEST_QUEUE = 30.0  # seconds that a writer waits for its turn
LONGEST_MIGRATION = 300.0
# Small writes can go on working on a full disk, so one that was refused counts for this many seconds.
REFUSAL_LASTS = 10.0
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "53100", "25006")
__all__ = ["Store", "StoreError", "Transaction"]


class Transaction:
    def __init__(self, store: "Store", session: AsyncSession, now: datetime) -> None:
        self.store, self.session, self.now = store, session, now
        self.after_commit: list[Callable[[], object]] = []
        self.audit_head: tuple[int, str] | None = None

    async def get(self, table: type[R], key: object) -> R | None:
        return await self.session.get(table, key)

    async def one(self, table: type[R], key: object) -> R:
        """A row that is never deleted."""
        return await self.session.get_one(table, key)

    async def all(
        self, table: type[R], *where: Any, order: str = "", limit: int | None = None, **equal: object
    ) -> Sequence[R]:
        """A tuple means "any of", and `order="-id"` is descending."""
        query = _rows_query(table, _tests(equal), order, limit)
        return (await self.session.exec(query.where(*where) if where else query, params=equal)).all()

    async def first(self, table: type[R], *, order: str = "", **equal: object) -> R | None:
        return next(iter(await self.all(table, order=order, limit=1, **equal)), None)

    async def count(self, table: type[R], **equal: object) -> int:
        return (await self.session.exec(_count_query(table, _tests(equal)), params=equal)).one()

    def add(self, row: R) -> R:
        self.session.add(row)
        if isinstance(row, Queued) and row.due_at:
            self.wake(type(row))
        return row

    async def insert(self, row: Row) -> None:
        """Like `add`, for when the row's id is needed at once."""
        self.add(row)
        await self.session.flush()

    async def put(self, row: Row) -> None:
        """Add it, or overwrite the row that has its key."""
        await self.session.merge(row)

    async def delete(self, row: Row) -> None:
        await self.session.delete(row)

    def schedule(self, row: Queued, at: datetime | None) -> None:
        row.due_at = at
        self.add(row)

    def wake(self, table: type[Queued]) -> None:
        self.after_commit.append(self.store.wakeups[table].set)


# Building a statement costs about as much as running it, so each shape is built once.
_Tests = tuple[tuple[str, Literal["in", "null", "equal"]], ...]


def _tests(equal: dict[str, object]) -> _Tests:
    return tuple(
        (name, "in" if isinstance(value, tuple) else "null" if value is None else "equal")
        for name, value in equal.items()
    )


@lru_cache(maxsize=256)
def _rows_query(table: type[R], tests: _Tests, order: str, limit: int | None) -> SelectOfScalar[R]:
    query = select(table).where(*_conditions(table, tests)).limit(limit)
    if not order:
        return query
    column = getattr(table, order.lstrip("-"))
    return query.order_by(column.desc() if order[0] == "-" else column)


@lru_cache(maxsize=256)
def _count_query(table: type[Row], tests: _Tests) -> SelectOfScalar[int]:
    return select(func.count()).select_from(table).where(*_conditions(table, tests))


def _conditions(table: type[Row], tests: _Tests) -> Iterator[Any]:
    for name, test in tests:
        column = getattr(table, name)
        value: Any = bindparam(name, expanding=test == "in")
        yield column.in_(value) if test == "in" else column.is_(None) if test == "null" else column == value


class Store:
    def __init__(
        self,
        url: str,
        folder: Path,
        clock: Clock,
        redact: Callable[[str], str] | None = None,
        audit_key: str | None = None,
    ) -> None:
        self.url = async_url(url, folder)
        self.shared = self.url.get_backend_name() == "postgresql"  # other replicas may be writing
        self.clock, self.audit_key = clock, audit_key
        self.redact = redact or Redactor()
        self.wakeups: dict[type[Queued], asyncio.Event] = defaultdict(asyncio.Event)
        self.interrupts = Interrupts()
        # Writers have connections of their own, so that an ack never waits for readers to finish.
        self._silence = SilenceLimit()
        self.readers = make_engine(self.url, 5, self._silence)
        self.writers = make_engine(self.url, 3 if self.shared else 1, self._silence)
        self.audit_head: Head | None = None  # the last that this process wrote or checked
        self.lost_heads: list[Head] = []  # those that the log turned out not to hold any more
        self._refused: tuple[float, str] | None = None
        self._turn, self._writing = asyncio.Lock(), asyncio.Lock()
        self._file_lock: int | None = None

    async def open(self) -> None:
        """Take the database for a running bot, and bring its schema up to date."""
        if not self.shared:
            self._lock_file()
        self._silence.seconds = LONGEST_MIGRATION
        try:
            async with self.write(intake=True) as tx:
                connection = await tx.session.connection()
                if self.shared:  # this replica's migration, or another's, can outlast the usual limits
                    await connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = '60s'"))
                    await connection.execute(text("SET LOCAL lock_timeout = 0"))
                    await connection.execute(text(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})"))
                await connection.run_sync(schema.upgrade, not self.shared)
        except schema.TooNew as error:
            raise StoreError(str(error)) from None
        finally:
            self._silence.seconds = TRANSACTION

    async def close(self) -> None:
        await self.readers.dispose()
        await self.writers.dispose()
        if self._file_lock is not None:
            os.close(self._file_lock)
            self._file_lock = None

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Transaction]:
        if not self.shared and not os.path.exists(self.url.database or ""):  # noqa: ASYNC240
            raise StoreError(f"There is no database at {self.url.database}. Check `database` in the config.")
        with self._errors():
            async with (
                self.interrupts.deferred(),
                AsyncSession(self.readers, expire_on_commit=False) as session,
            ):
                yield Transaction(self, session, self.clock.now())

    @asynccontextmanager
    async def write(self, *, intake: bool = False) -> AsyncIterator[Transaction]:
        """`intake` goes ahead of every other writer. It is for writes that cannot wait and decide
        nothing: the insert that an ack waits on, and the renewal of leases.
        """
        async with AsyncExitStack() as stack:
            try:
                async with asyncio.timeout(LONGEST_QUEUE):
                    if not intake:
                        await stack.enter_async_context(self._turn)
                    if not self.shared:
                        await stack.enter_async_context(self._writing)
            except TimeoutError:
                raise StoreError(f"The database took no write for {LONGEST_QUEUE:g} s.") from None
            await stack.enter_async_context(self.interrupts.deferred())
            with self._errors():
                async with AsyncSession(self.writers, expire_on_commit=False) as session:
                    tx = Transaction(self, session, await self._begin(session, intake))
                    yield tx
                    await session.commit()
            for callback in tx.after_commit:
                callback()

    async def ping(self) -> None:
        async with self.read() as tx:
            await tx.session.exec(select(1))

    async def check_writable(self) -> None:
        async with self.write(intake=True) as tx:
            await tx.session.exec(update(Probe).values(at=tx.now))
        if self._refused and asyncio.get_running_loop().time() < self._refused[0] + REFUSAL_LASTS:
            raise StoreError(self._refused[1])

    async def _begin(self, session: AsyncSession, intake: bool) -> datetime:
        connection = await session.connection()
        if not self.shared:
            await connection.exec_driver_sql("BEGIN IMMEDIATE")
            return self.clock.now()
        # Leases are judged by the database's clock, the only one that replicas share.
        lock = "" if intake else f" FROM pg_advisory_xact_lock({WRITE_LOCK})"
        now: datetime = (await connection.exec_driver_sql(f"SELECT clock_timestamp(){lock}")).scalar_one()
        return now

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError) as error:
            origin: Any = getattr(error, "orig", error)
            words = "The database cannot be used: " + str(origin).strip().partition("\n")[0]
            code = getattr(origin, "sqlite_errorname", None) or getattr(origin, "sqlstate", None) or ""
            if code.startswith(_NO_ROOM):
                self._refused = asyncio.get_running_loop().time(), words
            raise StoreError(words) from error

    def _lock_file(self) -> None:
        path = self.url.database or ""
        try:
            # Private from the start: stored templates hold literal env values.
            if not os.path.exists(path):
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            self._file_lock = os.open(f"{os.path.realpath(path)}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(self._file_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"Another Handrail process is using {path}. SQLite serves one process: "
                "stop the other one, or use PostgreSQL to run replicas."
            ) from None
        except OSError as error:
            raise StoreError(
                f"Cannot open {path}: {error.strerror}. Check `database` in the config."
            ) from None
