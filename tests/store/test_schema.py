from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, event, exc, select, text
from sqlmodel import SQLModel

from backends.contract import SystemClock, Version
from bot.domain.history import Period
from bot.domain.meanings import ShowLogPage
from bot.domain.progress import Watch
from bot.domain.replies import say
from bot.store import audit, outbox, schema, tables
from bot.store.database import Store, StoreError
from bot.store.inbox import Inbox
from tests.store.rows import OPS, mention, operation


async def run(store, work, *arguments):
    async with store.write() as tx:
        return await tx.run(lambda session: work(session.connection(), *arguments))


def differences(connection):
    return compare_metadata(MigrationContext.configure(connection), SQLModel.metadata)


def contents(connection):
    (found := MetaData()).reflect(connection)
    kept = {name: table for name, table in found.tables.items() if name != "alembic_version"}
    return {
        name: [row._asdict() for row in connection.execute(select(table))] for name, table in kept.items()
    }


async def test_the_migrations_make_exactly_the_tables(store):
    assert await run(store, differences) == []
    newest = max(each.name[:4] for each in Path(schema.__file__).parent.glob("migrations/versions/0*.py"))
    assert await run(store, schema.version) == schema.HEAD == newest


async def test_a_populated_database_of_the_first_schema_migrates_whole(connect):
    old, names = connect(audit_key="key"), {"service": "checkout", "environment": "production"}
    await run(old, schema.upgrade, False, "0001")
    async with old.write() as tx:
        version, second = (Version(revision=tag, artifact=f"app:{tag}") for tag in ("v1", "v2"))
        # These columns differ only so that today's classes can write.
        later, earlier = (
            (("operations", "card"), *(("workloads", each) for each in ("state", "autoscaler", "addresses"))),
            {"remarks": "[]", "reminded": False},
        )
        for table, column in later:
            await tx.execute(text(f"ALTER TABLE {table} ADD COLUMN {column} VARCHAR"))
        for column in earlier:
            await tx.execute(text(f"ALTER TABLE operations DROP COLUMN {column}"))
        for row in (
            waiting := operation("waiting", tx.now, due_at=tx.now),
            tables.Approval(operation="waiting", approver="U0BOB00000", at=tx.now),
            tables.StoredMeaning(id="offer", meaning=ShowLogPage(snapshot="logs", page=2), created_at=tx.now),
            tables.Thread(id="thread", updated_at=tx.now, **names),
            tables.Workload(identity="uid", generation=3, replicas=2, watch=Watch(began=tx.now), **names),
            tables.PeriodRow(
                period=Period(kind="release", release="sha256:1", version=version, began=tx.now), **names
            ),
            tables.PeriodRow(
                period=Period(kind="release", release="sha256:2", version=second, began=tx.now), **names
            ),
            tables.Snapshot(id="logs", report={}, content=b"\0\xff", created_at=tx.now),
            tables.Lock(owner="U0BOB00000", reason="größer 🚧", place=OPS, until=tx.now, **names),
        ):
            tx.add(row)
        errand = "('revert', 'revert', 'waiting', 0, 0, CURRENT_TIMESTAMP)"
        await tx.execute(
            text(f"INSERT INTO errands (id, kind, operation, priority, failures, created_at) VALUES {errand}")
        )
        await outbox.post(tx, waiting.key, OPS, say("A card"))
        head = await audit.append(tx, "requested", "U0ALICE000", {"text": "größer 🚧"})
        for table, column in later:
            await tx.execute(text(f"ALTER TABLE {table} DROP COLUMN {column}"))
        for column in ("remarks TEXT NOT NULL DEFAULT '[]'", "reminded BOOLEAN NOT NULL DEFAULT FALSE"):
            await tx.execute(text(f"ALTER TABLE operations ADD COLUMN {column}"))
    await Inbox(old).put("request", mention())
    before = await run(old, contents)
    assert all(before.values()) and "incidents" not in before

    await (new := connect(audit_key="key")).open()

    after = await run(new, contents)
    assert after["errands"][0].pop("waiting") is None
    assert [after[table][0].pop(column) for table, column in later] == ["waiting", None, None, None]
    [card], [was] = after["cards"], before["operations"]
    assert (card["id"], card["due_at"], card["state"]) == ("waiting", was["due_at"], "previewed")
    assert {name: was.pop(name) for name in earlier} == earlier
    was["due_at"] = None
    assert {name: after[name] for name in before} == before
    assert await run(new, differences) == []
    async with new.write() as tx:
        assert (await tx.one(tables.Operation, "waiting")).plan == waiting.plan
        [change] = [row.write for row in await tx.all(tables.WriteRow)]
        assert (change.kind, change.left.artifact, change.after) == ("image", version.artifact, "v2")
        await audit.append(tx, "approved", "U0BOB00000", {})
    check = await audit.verify(new, head.hash)
    assert (check.entries, check.problem) == (2, None)


async def test_a_migration_that_fails_leaves_the_database_as_it_was(connect):
    old = connect()
    await run(old, schema.upgrade, False, "0004")
    damaged = "INSERT INTO config_states (service, environment, sources) VALUES ('a', 'b', '[{')"
    await run(old, lambda each: each.execute(text(damaged)))
    before = await run(old, contents)
    with pytest.raises(StoreError, match=r"from schema 0004.*The database is as it was"):
        await connect().open()
    assert (await run(old, contents), await run(old, schema.version)) == (before, "0004")


async def test_a_newer_schema_is_refused_and_left_alone(store, connect):
    await run(store, lambda each: each.execute(text("UPDATE alembic_version SET version_num = '0099'")))
    await store.close()
    older, said = connect(), []
    writers = getattr(older.database.writers, "sync_engine", older.database.writers)
    event.listen(writers, "before_cursor_execute", lambda *given: said.append(given[2].split()[0]))
    with pytest.raises(StoreError, match=r"has schema 0099.*Upgrade Handrail"):
        await older.open()
    assert set(said) <= {"BEGIN", "SET", "SELECT", "PRAGMA"}
    assert await run(older, schema.version) == "0099"


@pytest.mark.parametrize("statement", ["UPDATE audit SET actor = 'someone'", "DELETE FROM audit"])
async def test_the_database_itself_refuses_to_change_an_audit_entry(store, statement):
    async with store.write() as tx:
        await audit.append(tx, "read", "U0ALICE000", {})
    with pytest.raises((StoreError, exc.IntegrityError), match="append-only"):
        await run(store, lambda each: each.execute(text(statement)))
    assert (await audit.verify(store)).entries == 1


@pytest.mark.parametrize("url", ["", "mysql://host/name", "sqlite://", "sqlite:///:memory:"])
def test_a_url_that_cannot_serve_is_refused_with_the_forms_that_can(url, tmp_path):
    with pytest.raises(StoreError, match="postgresql://user@host/name"):
        Store(url, tmp_path, SystemClock())
