import asyncio
from datetime import timedelta

import pytest
from sqlalchemy import event

from bot.store import audit, queues
from bot.store.database import StoreError
from bot.store.inbox import Inbox
from bot.store.queues import LeaseLost
from bot.store.tables import AuditEntry, FollowUp, Request
from bot.store.workers import Worker
from tests.lab.cluster import eventually
from tests.postgres import PGBOUNCER, POSTGRESQL
from tests.store.rows import mention

only_postgresql = pytest.mark.parametrize("database_url", [POSTGRESQL, PGBOUNCER], indirect=True)


async def add(store, *names, due_in=0):
    async with store.write() as tx:
        for name in names:
            due = tx.now + timedelta(seconds=due_in)
            tx.add(FollowUp(id=name, kind="chart", operation="x", created_at=tx.now, due_at=due))


async def claim(store, table=FollowUp, most=100):
    async with store.write() as tx:
        return await queues.claim(tx, table, most)


async def lapse(store, held):
    async with store.write() as tx:
        await queues.renew(tx, type(held.row), [held.token], timedelta(seconds=-1))


async def test_only_due_and_free_rows_are_claimed(store):
    await add(store, "now")
    await add(store, "later", due_in=60)
    [held] = await claim(store)
    assert (held.row.id, held.taken_over) == ("now", False)
    assert not await claim(store)


async def test_a_lapsed_lease_is_taken_over_and_its_old_holder_can_neither_write_nor_renew(store):
    await add(store, "a")
    [old] = await claim(store)
    await lapse(store, old)
    [new] = await claim(store)
    assert new.taken_over
    with pytest.raises(LeaseLost):
        async with store.write() as tx:
            await audit.append(tx, "started", "system", {})
            await old.current(tx)
    await lapse(store, old)
    assert not await claim(store)
    async with store.read() as tx:
        assert await new.current(tx) and not await tx.count(AuditEntry)


async def test_a_renewed_lease_is_kept(store):
    await add(store, "a")
    [held] = await claim(store)
    await lapse(store, held)
    async with store.write(intake=True) as tx:
        await queues.renew(tx, FollowUp, [held.token])
    assert not await claim(store)


async def test_rivals_claim_each_row_once_and_keep_the_audit_chain_whole(store, connect):
    rivals = [connect() if store.shared else store for _ in range(3)]
    await add(store, *map(str, range(30)))

    async def grab(rival):
        async with rival.write() as tx:
            await audit.append(tx, "read", "system", {})
            return [each.row.id for each in await queues.claim(tx, FollowUp, 3)]

    taken = [name for names in await asyncio.gather(*map(grab, rivals * 4)) for name in names]
    assert sorted(map(int, taken)) == list(range(30))
    check = await audit.verify(store)
    assert (check.entries, check.problem) == (12, None)


async def test_copies_of_a_request_are_stored_once_and_a_thread_is_answered_in_order(store):
    inbox = Inbox(store)
    await asyncio.gather(*(inbox.put("first", mention()) for _ in range(3)))
    await inbox.put("second", mention())
    await inbox.put("elsewhere", mention(thread="9.0"))
    first, elsewhere = await claim(store, Request)
    assert (first.row.key, elsewhere.row.key) == ("first", "elsewhere")
    async with store.write() as tx:
        queues.release(tx, await first.current(tx))
    await inbox.put("first", mention())
    assert [each.row.key for each in await claim(store, Request)] == ["second"]


async def test_a_worker_retries_what_raised_and_hands_back_what_it_cannot_finish(store):
    tries = []

    async def handle(held):
        tries.append(held.row.failures)
        if len(tries) == 1:
            raise StoreError("expected by the test")
        await asyncio.Event().wait()

    await add(store, "a")
    worker = Worker(store, FollowUp, handle, at_once=1)
    worker.start()
    await eventually(lambda: tries == [0, 1], every=0.02)
    await worker.stop(0)
    [held] = await claim(store)
    assert held.taken_over


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_sqlite_serves_one_process_and_the_next_need_not_wait_for_its_leases(store, connect):
    await add(store, "a")
    await claim(store)
    with pytest.raises(StoreError, match="Another Handrail process"):
        await connect().open()
    await store.close()
    await (successor := connect()).open()
    [held] = await claim(successor)
    assert held.taken_over


@only_postgresql
async def test_a_replica_frozen_in_a_transaction_loses_the_lock_and_costs_nobody_a_lease(store, connect):
    other = connect()
    await add(store, "a")
    [held] = await claim(other)
    await lapse(other, held)
    with pytest.raises(StoreError):
        async with store.write() as frozen:
            await audit.append(frozen, "never", "system", {})
            async with other.write(intake=True) as tx:
                await queues.renew(tx, FollowUp, [held.token])
            await frozen.run(
                lambda session: session.flush()
            )  # it still had the lock while the lease was renewed
            async with other.write() as tx:
                await audit.append(tx, "after", "system", {})
                assert (await held.current(tx)).lease_until > held.row.lease_until
    async with store.read() as tx:
        assert [each.event for each in await audit.latest(tx, 5)] == ["after"]


@only_postgresql
async def test_no_write_uses_a_pipeline_in_which_a_frozen_replica_would_keep_the_lock(store, monkeypatch):
    batches = []
    monkeypatch.delattr("psycopg.AsyncCursor.executemany")
    event.listen(
        store.database.writers.sync_engine, "before_cursor_execute", lambda *given: batches.append(given[-1])
    )
    await add(store, "a", "b")
    assert len(await claim(store)) == 2 and not await claim(store)
    assert any(batches)
