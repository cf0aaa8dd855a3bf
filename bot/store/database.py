"""Connections and transactions.

Writing transactions run one at a time: by `BEGIN IMMEDIATE` on SQLite, and by an advisory lock on
PostgreSQL. The audit chain needs that anyway, and it makes "read, decide, write" safe across
replicas. It stays cheap because no transaction spans a network call.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, exc, make_url, select, update

from backends.contract import Clock
from backends.redaction import Redactor
from bot.store import schema
from bot.store.errors import StoreError
from bot.store.interrupts import PATIENCE
from bot.store.postgresql import Postgresql
from bot.store.sqlite import Sqlite
from bot.store.tables import Probe
from bot.store.transaction import StoreState, Transaction

# Small writes can go on working on a full disk, so one that was refused counts for this many seconds.
REFUSAL_LASTS = 10.0
_NO_ROOM = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "53100", "25006")
__all__ = ["Store", "StoreError", "Transaction", "read_url"]


class Store(StoreState):
    def __init__(
        self,
        url: str,
        folder: Path,
        clock: Clock,
        redact: Callable[[str], str] | None = None,
        audit_key: str | None = None,
    ) -> None:
        self.url = read_url(url, folder)
        super().__init__(self.url.get_backend_name() == "postgresql", redact or Redactor(), audit_key)
        self.database = Postgresql(self.url, self) if self.shared else Sqlite(self.url, self, clock)
        self.clock = clock
        self._refused: tuple[float, str] | None = None

    async def open(self) -> None:
        """Take the database for a running bot, and bring its schema up to date."""
        with self._errors():
            async with self.database.migration() as run:
                await run(lambda session: schema.upgrade(session.connection(), not self.shared))

    async def close(self) -> None:
        await self.database.close()

    @asynccontextmanager
    async def read(self, *, long: bool = False) -> AsyncIterator[Transaction]:
        """`long` is for statements whose cost grows with a table."""
        with self._errors():
            async with self.interrupts.deferred(), self.database.read(long) as (session, run):
                yield Transaction(self, session, run, self.clock.now())

    @asynccontextmanager
    async def write(self, *, intake: bool = False, long: bool = False) -> AsyncIterator[Transaction]:
        """`intake` goes ahead of every other writer. It is for writes that cannot wait and decide
        nothing: the insert that an ack waits on, and the renewal of leases.
        """
        with self._errors():
            async with self.database.write(intake, long) as tx:
                yield tx

    async def wait_for_writers(self) -> None:
        """Until the writes that are under way have ended, or for as long as one may take."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await self.database.idle()

    async def ping(self) -> None:
        async with self.read() as tx:
            await tx.execute(select(1))

    async def check_writable(self) -> None:
        async with self.write(intake=True) as tx:
            await tx.execute(update(Probe).values(at=tx.now))
        if self._refused and asyncio.get_running_loop().time() < self._refused[0] + REFUSAL_LASTS:
            raise StoreError(self._refused[1])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (exc.IntegrityError, exc.DataError):
            raise
        except (exc.DBAPIError, exc.TimeoutError, sqlite3.Error) as error:
            origin: Any = getattr(error, "orig", error)
            words = "The database cannot be used: " + str(origin).strip().partition("\n")[0]
            code = getattr(origin, "sqlite_errorname", None) or getattr(origin, "sqlstate", None) or ""
            if code.startswith(_NO_ROOM):
                self._refused = asyncio.get_running_loop().time(), words
            raise StoreError(words) from error


def read_url(spelled: str, folder: Path) -> URL:
    remedy = "Use sqlite:///handrail.db or postgresql://user@host/name."
    try:
        url = make_url(spelled)
    except (exc.ArgumentError, ValueError):
        raise StoreError(f"The database URL cannot be read. {remedy}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreError(f"The database must be a SQLite file or PostgreSQL. {remedy}")
    return url.set(drivername="sqlite", database=str(folder / str(url.database)))
