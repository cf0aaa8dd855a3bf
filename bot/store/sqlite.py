"""A SQLite file, which serves one process.

Statements run on the event loop, since each takes less time than handing it to a thread and back would.
What can take long goes to a thread: a commit, which waits for the disk, and the statements of a `long`
transaction.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import datetime
from typing import Any, TypeVar

from sqlalchemy import URL, Engine, create_engine, event, exc
from sqlalchemy.orm import Session

from backends.contract import Clock
from bot.store.errors import StoreError
from bot.store.transaction import Run

T = TypeVar("T")
LOCKED_FOR = 2.0  # seconds that another program may hold the file, as a backup does
_THREADS = ThreadPoolExecutor(thread_name_prefix="sqlite")  # a commit never queues behind other work


class Sqlite:
    def __init__(self, url: URL, clock: Clock) -> None:
        self._path, self._clock = url.database or "", clock
        self.readers, self.writers = _engine(url, LOCKED_FOR), _engine(url, 0)
        self._file_lock: int | None = None

    @asynccontextmanager
    async def migration(self) -> AsyncIterator[Run]:
        self._lock_file()
        async with self.write(True, False) as (_, run, _):
            yield run

    def _lock_file(self) -> None:
        path = self._path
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
                f"Cannot open {path}: {error.strerror}. Check `database` in the config. In a container, "
                "mount a volume there that Handrail's user may write to."
            ) from None

    async def close(self) -> None:
        self.readers.dispose()
        self.writers.dispose()
        if self._file_lock is not None:
            os.close(self._file_lock)
            self._file_lock = None

    @asynccontextmanager
    async def read(self, long: bool) -> AsyncIterator[tuple[Session, Run]]:
        if not os.path.exists(self._path):  # noqa: ASYNC240
            raise StoreError(f"There is no database at {self._path}. Check `database` in the config.")
        with Session(self.readers, expire_on_commit=False) as session:
            yield session, _runner(session, long)

    @asynccontextmanager
    async def write(self, intake: bool, long: bool) -> AsyncIterator[tuple[Session, Run, datetime]]:
        with Session(self.writers, expire_on_commit=False) as session:
            await _begin(session)
            yield session, _runner(session, long), self._clock.now()
            session.flush()
            await _in_thread(session.commit)


async def _begin(session: Session) -> None:
    """The driver's own wait for the lock would stop the event loop."""
    loop = asyncio.get_running_loop()
    until = loop.time() + LOCKED_FOR
    while True:
        try:
            session.connection().exec_driver_sql("BEGIN IMMEDIATE")
            return
        except exc.OperationalError as error:
            if (
                not getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
                or loop.time() > until
            ):
                raise
        await asyncio.sleep(0.02)


def _runner(session: Session, long: bool) -> Run:
    async def run(work: Callable[[Session], T]) -> T:
        return await _in_thread(lambda: work(session)) if long else work(session)

    return run


async def _in_thread(work: Callable[[], T]) -> T:
    """If cancelled, it still waits: the session must not be closed under the thread."""
    working = asyncio.get_running_loop().run_in_executor(_THREADS, work)
    try:
        return await asyncio.shield(working)
    except asyncio.CancelledError:
        with suppress(Exception):
            await asyncio.shield(working)
        raise


def _engine(url: URL, patience: float) -> Engine:
    arguments = {"timeout": patience, "isolation_level": None}
    # No limit, since waiting for a free connection would stop the event loop.
    engine = create_engine(url, connect_args=arguments, max_overflow=-1, hide_parameters=True)
    event.listen(engine, "connect", _set_up)
    return engine


def _set_up(connection: Any, _: object) -> None:
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # a recorded intent must survive a power cut
