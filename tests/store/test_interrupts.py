import asyncio

from bot.store import audit, interrupts


async def test_a_task_is_stopped_only_once_its_transaction_has_committed(store):
    inside, reached = asyncio.Event(), []

    async def work():
        while True:
            async with store.write() as tx:
                inside.set()
                await asyncio.sleep(0.1)
                await audit.append(tx, "note", "system", {})
            reached.append("the next round")

    task = asyncio.create_task(work())
    await inside.wait()
    await store.interrupts.stop([task])
    assert task.cancelled() and not reached
    assert (await audit.verify(store)).entries == 1


async def test_one_that_never_leaves_its_transaction_is_stopped_all_the_same(store, monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE", 0.05)
    inside = asyncio.Event()

    async def work():
        async with store.write() as tx:
            await audit.append(tx, "note", "system", {})
            inside.set()
            await asyncio.Event().wait()

    task = asyncio.create_task(work())
    await inside.wait()
    await store.interrupts.stop([task])
    assert task.cancelled() and (await audit.verify(store)).entries == 0
