"""A PostgreSQL database, which replicas share. No state outlives a transaction, so PgBouncer may pool it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import URL, event
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from bot.store.errors import in_turn
from bot.store.silence import TRANSACTION, SilenceLimit
from bot.store.transaction import Run, StoreState, Transaction

WRITE_LOCK = 0x48414E44
LONGEST_MIGRATION = 300.0
# A frozen replica must not hold the write lock for longer than its leases last.
# Each transaction sets these for itself, since a pooler refuses start-up options and shares sessions.
_LIMITS = (
    "SELECT set_config('idle_in_transaction_session_timeout', '4s', true),"
    " set_config('tcp_user_timeout', '4s', true), set_config('lock_timeout', '9s', true)"
)


class Postgresql:
    def __init__(self, url: URL, state: StoreState) -> None:
        self._state, self._turn = state, asyncio.Lock()
        self._silence = SilenceLimit()
        # Writers have connections of their own, so that an ack never waits for readers to finish.
        self.readers, self.writers = self._engine(url, 5), self._engine(url, 3)

    async def close(self) -> None:
        await self.readers.dispose()
        await self.writers.dispose()

    @asynccontextmanager
    async def read(self, long: bool) -> AsyncIterator[tuple[Session, Run]]:
        async with AsyncSession(self.readers, expire_on_commit=False) as session:
            yield session.sync_session, session.run_sync

    @asynccontextmanager
    async def write(self, intake: bool, long: bool) -> AsyncIterator[Transaction]:
        async with in_turn(*() if intake else [self._turn]), self._state.interrupts.deferred():
            async with AsyncSession(self.writers, expire_on_commit=False) as session:
                # Leases are judged by the database's clock, the only one that replicas share.
                lock = "" if intake else f" FROM pg_advisory_xact_lock({WRITE_LOCK})"
                now = await (await session.connection()).exec_driver_sql(f"SELECT clock_timestamp(){lock}")
                yield (
                    tx := Transaction(self._state, session.sync_session, session.run_sync, now.scalar_one())
                )
                await tx.hand_on(may_claim=not intake)  # a claim needs the write lock
                await session.commit()
            for callback in tx.after_commit:
                callback()

    async def idle(self) -> None:
        async with self._turn:
            pass

    @asynccontextmanager
    async def migration(self) -> AsyncIterator[Run]:
        """This replica's, or another's that it waits for, can outlast the usual limits."""
        self._silence.seconds = LONGEST_MIGRATION
        try:
            async with AsyncSession(self.writers) as session:
                connection = await session.connection()
                await connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '60s'")
                await connection.exec_driver_sql("SET LOCAL lock_timeout = 0")
                await connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITE_LOCK})")
                yield session.run_sync
                await session.commit()
        finally:
            self._silence.seconds = TRANSACTION

    def _engine(self, url: URL, connections: int) -> AsyncEngine:
        # Behind a pooler the next transaction may get another session, which lacks our prepared statements.
        arguments = {"connect_timeout": 3, "tcp_user_timeout": 10_000, "prepare_threshold": None}
        engine = create_async_engine(
            url, connect_args=arguments, pool_size=connections, max_overflow=0, hide_parameters=True
        )
        self._silence.guard(engine.sync_engine)
        engine.dialect.supports_sane_multi_rowcount = False
        event.listen(engine.sync_engine, "begin", lambda connection: connection.exec_driver_sql(_LIMITS))
        event.listen(engine.sync_engine, "do_executemany", _one_by_one)
        return engine


def _one_by_one(cursor: Any, statement: str, rows: Sequence[Any], _: object) -> bool:
    """psycopg would use a pipeline, and PostgreSQL never times out a client that freezes inside one."""
    for row in rows:
        cursor.execute(statement, row)
    return True
