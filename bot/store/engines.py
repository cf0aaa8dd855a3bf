"""The database's URL, and how each kind of database is connected to."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import URL, event, exc, make_url
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from bot.store.silence import SilenceLimit

# A frozen replica must not hold the write lock for longer than its leases last.
_POSTGRES_OPTIONS = (
    "-c idle_in_transaction_session_timeout=4000 -c tcp_user_timeout=4000 -c lock_timeout=9000"
)


class StoreError(Exception):
    """The database cannot be used. The message names the cause."""


def async_url(spelled: str, folder: Path) -> URL:
    remedy = "Use sqlite:///handrail.db or postgresql://user@host/name."
    try:
        url = make_url(spelled)
    except (exc.ArgumentError, ValueError):
        raise StoreError(f"The database URL cannot be read. {remedy}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise StoreError(f"The database must be a SQLite file or PostgreSQL. {remedy}")
    return url.set(drivername="sqlite+aiosqlite", database=str(folder / str(url.database)))


def _one_by_one(cursor: Any, statement: str, rows: Sequence[Any], _: object) -> bool:
    """psycopg would use a pipeline, and PostgreSQL never times out a client that freezes inside one."""
    for row in rows:
        cursor.execute(statement, row)
    return True


def _set_up_sqlite(connection: Any, _: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA journal_mode = WAL")
    cursor.execute("PRAGMA synchronous = FULL")  # a recorded intent must survive a power cut
    cursor.close()


def make_engine(url: URL, connections: int, silence: SilenceLimit) -> AsyncEngine:
    pool: dict[str, Any] = {"pool_size": connections, "max_overflow": 0, "hide_parameters": True}
    if url.get_backend_name() == "sqlite":
        engine = create_async_engine(url, connect_args={"timeout": 2, "isolation_level": None}, **pool)
        event.listen(engine.sync_engine, "connect", _set_up_sqlite)
        return engine
    options = f"{url.query.get('options', '')} {_POSTGRES_OPTIONS}"
    arguments = {"connect_timeout": 3, "options": options, "tcp_user_timeout": 10_000}
    engine = create_async_engine(url, connect_args=arguments, **pool)
    silence.guard(engine.sync_engine)
    engine.dialect.supports_sane_multi_rowcount = False
    event.listen(engine.sync_engine, "do_executemany", _one_by_one)
    return engine
