"""A SQLite file, which serves one process.

Statements run on the event loop, since each takes less time than handing it to a thread and back would.
What can take long goes to a thread: a commit, which waits for the disk, and the statements of a `long`
transaction. Writers that come together share one commit, each inside a savepoint, and none goes on before it.
"""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import Context
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc
from sqlalchemy.orm import Session

from backends.contract import Clock
from bot.store.errors import StoreError, in_turn
from bot.store.transaction import Run, StoreState, Transaction

T = TypeVar("T")
LOCKED_FOR = 2.0  # seconds that another program may hold the file, as a backup does
MOST_SHARING = 12  # so that an ack waits for few others
_THREADS = ThreadPoolExecutor(thread_name_prefix="sqlite")  # a commit never queues behind other work


class Sqlite:
    def __init__(self, url: URL, state: StoreState, clock: Clock) -> None:
        self._path, self._clock = url.database or "", clock
        self.readers, self.writers = _engine(url, LOCKED_FOR), _engine(url, 0)
        self._file_lock: int | None = None
        self._state, self._turn, self._writing = state, asyncio.Lock(), asyncio.Lock()
        self._open: _Shared | None = None
        self._queued = 0
        self._commits: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def migration(self) -> AsyncIterator[Run]:
        self._lock_file()
        async with self.write(True, False) as tx:
            yield tx.run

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
        await self.idle()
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
    async def write(self, intake: bool, long: bool) -> AsyncIterator[Transaction]:
        async with AsyncExitStack() as whole:
            async with self._in_line(intake):
                await whole.enter_async_context(self._state.interrupts.deferred())
                shared = self._open or await self._begin()
                try:
                    with shared.session() as session:
                        yield (
                            tx := Transaction(self._state, session, _runner(session, long), self._clock.now())
                        )
                        session.commit()
                    shared.done.append(tx)
                finally:
                    if not shared.driver.in_transaction:  # a full disk undoes the others' work too
                        self._open = None
                        shared.connection.close()
            await asyncio.shield(shared.commit)

    @asynccontextmanager
    async def _in_line(self, intake: bool) -> AsyncIterator[None]:
        self._queued += 1
        try:
            async with in_turn(*() if intake else [self._turn], self._writing):
                yield
        finally:
            self._queued -= 1

    async def idle(self) -> None:
        if self._commits:
            await asyncio.wait(self._commits)

    async def _begin(self) -> "_Shared":
        with ExitStack() as unless_begun:
            connection = unless_begun.enter_context(self.writers.connect())
            await _lock(connection)
            unless_begun.pop_all()
        shared = self._open = _Shared(connection)
        shared.commit = asyncio.create_task(self._commit(shared), context=Context())
        self._commits.add(shared.commit)
        shared.commit.add_done_callback(self._committed)
        return shared

    def _committed(self, commit: asyncio.Task[None]) -> None:
        self._commits.discard(commit)
        if not commit.cancelled():
            commit.exception()  # its writers report it, unless they were cancelled

    async def _commit(self, shared: "_Shared") -> None:
        for _ in range(MOST_SHARING):
            if not self._queued:
                break
            await asyncio.sleep(0)
        async with self._writing:
            if self._open is not shared:
                raise StoreError("The database cannot be used: a write failed, and undid others with it.")
            self._open = None
            with shared.connection:
                with Session(shared.connection, expire_on_commit=False) as session:
                    last = Transaction(self._state, session, _runner(session, False), self._clock.now())
                    last.woken = {table: None for tx in shared.done for table in tx.woken}
                    await last.hand_on(may_claim=True)
                    session.flush()
                await _in_thread(shared.driver.commit)
            for tx in (*shared.done, last):
                for callback in tx.after_commit:
                    callback()


class _Shared:
    """One open transaction, and the writers that have done their part of it."""

    commit: asyncio.Task[None]

    def __init__(self, connection: Connection) -> None:
        self.connection, self.done = connection, list[Transaction]()
        self.driver: Any = connection.connection.driver_connection

    @contextmanager
    def session(self) -> Iterator[Session]:
        """The first has nobody's work to spare, so it needs no savepoint."""
        mode: Any = "create_savepoint" if self.done else "rollback_only"
        with Session(self.connection, expire_on_commit=False, join_transaction_mode=mode) as session:
            try:
                yield session
            except BaseException:
                if not self.done:
                    self.connection.rollback()
                raise


async def _lock(connection: Connection) -> None:
    """The driver's own wait for the lock would stop the event loop."""
    loop = asyncio.get_running_loop()
    until = loop.time() + LOCKED_FOR
    while True:
        try:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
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
