"""SQLite's writers share commits, and none of them can tell."""

import asyncio
import secrets
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, exc, text

from bot.store import audit
from bot.store.database import StoreError
from bot.store.tables import Thread


@pytest.fixture
def database_url():
    return "sqlite:///handrail.db"


def on_disk(store):
    with closing(sqlite3.connect(store.url.database)) as other:
        return {name for (name,) in other.execute("SELECT id FROM threads")}


async def write(store, name, then=None):
    async with store.write() as tx:
        await tx.insert(Thread(id=name, updated_at=tx.now))
        await audit.append(tx, "read", name, {})
        if then:
            await then(tx)
    assert name in on_disk(store)


async def refuse(tx):
    raise LookupError


async def repeat_a_key(tx):
    await tx.execute(text("INSERT INTO threads SELECT * FROM threads"))


@pytest.mark.parametrize("at", [0, 1, 7, 19])
@pytest.mark.parametrize(("fault", "raised"), [(refuse, LookupError), (repeat_a_key, exc.IntegrityError)])
async def test_one_that_fails_undoes_only_its_own_part(store, at, fault, raised):
    said = []
    event.listen(store.database.writers, "before_cursor_execute", lambda *given: said.append(given[2]))
    writes = (write(store, str(n), fault if n == at else None) for n in range(20))
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(results.pop(at), raised) and not any(results)
    assert on_disk(store) == {str(n) for n in range(20) if n != at}
    check = await audit.verify(store)
    assert (check.entries, check.problem, store.lost_heads) == (19, None, [])
    assert said.count("BEGIN IMMEDIATE") <= 6


async def test_on_a_full_disk_nobody_is_told_of_a_write_that_was_undone(store):
    async def fill(tx):
        await tx.execute(text("PRAGMA max_page_count = 1"))
        await tx.execute(text(f"UPDATE threads SET asked = '{secrets.token_hex(50_000)}'"))

    writes = (write(store, str(n), fill if n == 3 else None) for n in range(8))
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert isinstance(results[3], StoreError) and all(isinstance(each, StoreError | None) for each in results)
    assert on_disk(store) == {str(n) for n, error in enumerate(results) if not error}


async def test_a_file_that_another_program_holds_stops_nothing_else(store):
    with closing(sqlite3.connect(store.url.database, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match="locked"):
            await write(store, "refused")
        waiting = asyncio.create_task(write(store, "patient"))
        await asyncio.sleep(1)
        await store.ping()
    await waiting
    assert on_disk(store) == {"patient"}
