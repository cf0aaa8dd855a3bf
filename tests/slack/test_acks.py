"""Slack gets its ack in three seconds, whatever the database is doing."""

import asyncio
from contextlib import AsyncExitStack

from bot.domain.requests import Incoming
from bot.slack.listeners import DATABASE_SLOW, PATIENCE
from bot.store.database import StoreError
from bot.store.inbox import Inbox
from bot.store.tables import Message, Request


async def test_readers_that_take_every_connection_delay_no_ack(world):
    await world.start()
    card = await world.card("restart checkout")
    await world.quiet()
    store = world.bot.runtime.store
    async with AsyncExitStack() as stack:
        for _ in range(store.database.readers.pool.size()):
            await (await stack.enter_async_context(store.read())).count(Message)
        await world.slack.click("bob", card, "approve")
        assert world.slack.acks[-1].seconds < 0.1
        # Whether a reply with no mention is for the bot takes a read to tell.
        await world.slack.say("carol", "#ops", "looks right to me", card.thread)
        await world.slack.delivered()
        assert all(ack.seconds < PATIENCE + 0.1 for ack in world.slack.acks)
    assert "succeeded" in (await world.verdict(card)).text
    assert DATABASE_SLOW not in world.slack.transcript()


async def test_a_click_behind_a_stuck_write_is_acked_explained_and_still_counts(world):
    await world.start()
    card = await world.card("restart checkout")
    async with world.bot.runtime.store.write():
        await world.slack.click("bob", card, "approve")
        assert world.slack.acks[-1].seconds < PATIENCE + 0.1
        await world.slack.wait_for(DATABASE_SLOW)
    assert "succeeded" in (await world.verdict(card)).text


async def test_waiting_for_a_post_in_flight_keeps_no_connection_from_others(world):
    await world.start()
    card = await world.card("restart checkout")
    await world.quiet()
    store = world.bot.runtime.store
    async with store.write() as tx:  # as if it were being sent
        names = {"key": "unsent", "kind": "post", "channel": card.channel, "lane": "unsent", "body": ""}
        tx.add(Message(**names, lease="taken", created_at=tx.now))
    for number in range(20):
        await world.slack.say("carol", "#ops", f"chatter {number}", card.thread)
    await asyncio.sleep(0.01)
    assert store.database.readers.pool.checkedout() == 0
    await world.slack.delivered()
    assert max(world.slack.ack_latencies) < 1


async def test_copies_of_a_request_share_one_write_unless_it_fails(world, monkeypatch):
    await world.start()
    store, writes = world.bot.runtime.store, []
    inbox, write = Inbox(store), store.write

    def fails_once(**how):
        if how.get("intake"):
            writes.append(how)
            if len(writes) == 1:
                raise StoreError("The disk is full.")
        return write(**how)

    monkeypatch.setattr(store, "write", fails_once)
    request = Incoming(kind="home", user="U0ALICE000")
    copies = await asyncio.gather(*(inbox.put("key", request) for _ in range(2)), return_exceptions=True)
    assert [type(each) for each in copies] == [StoreError, StoreError]
    for _ in range(3):
        await inbox.put("key", request)
    assert len(writes) == 2
    async with store.read() as tx:
        assert await tx.count(Request, key="key") == 1
