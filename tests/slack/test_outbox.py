"""The outbox, through the real delivery worker and the sandbox."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest

from benchmarks.chaos.checker import verdict_in
from bot.domain.place import Place
from bot.domain.replies import say
from bot.slack.delivery import DOWN_AFTER, Delivery
from bot.slack.pacing import BACKGROUND_EDITS, Pacing
from bot.store import outbox, queues
from bot.store.outbox import Priority
from bot.store.queues import LeaseLost
from bot.store.tables import Message
from tests.lab.cluster import eventually

OPS = Place(channel="C0OPS00000")
THREAD = OPS.under("key:root")


async def post(world, *messages):
    """Each is a key, its words, and optionally its place and priority. All in one transaction."""
    async with world.bot.runtime.store.write() as tx:
        for key, words, *more in messages:
            place, priority = (*more, *(OPS, Priority.ANSWER)[len(more) :])
            await outbox.post(tx, f"key:{key}", place, say(words), priority)


def said(world, channel="#ops"):
    return [each.text for each in world.slack.messages(channel)]


async def test_a_thread_keeps_its_order_through_failures_and_whatever_the_priorities(world, database_url):
    await world.start(database=database_url)
    for fault in ("500", "drop-after", "429"):
        world.slack.faults.next("chat.postMessage", fault)
    replies = [(n, str(n), THREAD, Priority.URGENT if n % 2 else Priority.ANSWER) for n in range(6)]
    await post(world, ("root", "root"), *replies)
    await world.quiet()
    root, *others = world.slack.messages("#ops")
    assert said(world) == ["root", *"012345"] and {each.thread for each in others} == {root.ts}


async def test_waiting_edits_merge_and_a_429_is_waited_out(world):
    await world.start()
    await post(world, ("root", "0"))
    await world.quiet()
    world.slack.faults.next("chat.update", "429", retry_after=2)
    await post(world, ("root", "1"))
    await world.slack.until(lambda: world.slack.calls("chat.update"))
    await post(world, *(("root", str(number)) for number in range(2, 10)))
    await world.quiet()
    refused, merged = world.slack.calls("chat.update")
    assert merged.at - refused.at >= 2 and said(world) == ["9"]


async def test_a_429_holds_only_its_channel_and_cards_go_first_after_it(world):
    await world.start()
    world.slack.faults.next("chat.postMessage", "429", retry_after=2)
    await post(world, ("news", "news", OPS, Priority.BACKGROUND))
    await world.slack.until(lambda: world.slack.calls("chat.postMessage"))
    elsewhere = Place(channel="C0INCIDENT")
    await post(
        world, ("answer", "answer"), ("card", "card", OPS, Priority.URGENT), ("other", "other", elsewhere)
    )
    await world.quiet()
    assert said(world, None) == ["other", "card", "answer", "news"]


@pytest.mark.parametrize("fault", ["drop", "drop-after", "500-after"])
async def test_a_lost_answer_makes_no_duplicate_and_later_edits_find_the_message(world, fault):
    await world.start()
    for key, place in (("root", OPS), ("reply", THREAD)):
        world.slack.faults.next("chat.postMessage", fault)
        await post(world, (key, "first", place))
        await world.slack.until(lambda: world.slack.calls("chat.postMessage")[-1:])
        await post(world, (key, key, place))
        await world.quiet()
    assert said(world) == ["root", "reply"]


async def test_an_outage_is_probed_instead_of_trying_every_message(world):
    await world.start()
    await world.slack.go_down()
    await post(world, *((number, str(number)) for number in range(20)))
    await world.slack.until(lambda: any(call.outcome == "down" for call in world.slack.calls("auth.test")))
    await world.slack.come_back()
    await world.quiet()
    assert sorted(map(int, said(world))) == list(range(20))
    looks = [each for each in world.slack.calls("conversations.history") if "oldest" in each.arguments]
    assert len(looks) <= DOWN_AFTER


@pytest.mark.parametrize("late", ["post", "reply", "edit"])
async def test_what_a_replica_sends_after_losing_its_lease_is_undone(world, late):
    await world.start()
    store, place = world.bot.runtime.store, THREAD if late == "reply" else OPS
    await post(world, ("root", "root"), *([("card", "first")] if late == "edit" else []))
    await world.quiet()
    async with store.write() as tx:
        await outbox.post(tx, "key:card", place, say("old"))
        frozen = await queues.take(tx, await tx.first(Message, key="key:card"))
    async with store.write() as tx:
        await outbox.post(tx, "key:card", place, say("new"))
        await queues.renew(tx, Message, [frozen.token], timedelta(seconds=-1))
    await world.quiet()
    kept = world.slack.messages("#ops")

    with pytest.raises(LeaseLost):
        await Delivery(world.bot.runtime, world.bot._api)._deliver(frozen)
    await world.quiet()
    assert world.slack.messages("#ops") == kept and said(world) == ["root", "new"]


async def test_rejected_blocks_fall_back_to_words_that_are_not_parsed(world):
    await world.start()
    world.slack.faults.next("chat.postMessage", "error", error="invalid_blocks")
    await post(world, ("root", "*a* https://example.org"))
    [block] = (await world.slack.wait_for("*a* https://example.org")).blocks
    assert block["text"]["type"] == "plain_text"


async def test_in_a_channel_that_the_bot_is_not_in_reads_are_private_and_nothing_runs(world):
    await world.start()
    await world.slack.command("alice", "#random", "status checkout")
    assert "v1" in (await world.slack.wait_for("Only you can see this", to="alice")).text
    await world.slack.command("alice", "#random", "restart checkout")
    assert not (await world.slack.wait_for("so nothing was done", to="alice")).buttons
    await world.quiet()
    assert await world.events(action="restart") == ["requested", "previewed", "cancelled"]
    assert not said(world, "#random") and not world.platform.writes


async def test_background_edits_leave_part_of_each_minute_to_cards(virtual_time):
    held = []
    pacing, edits = Pacing(lambda: None), 0
    for _ in range(590):
        held.append(pacing.held())
        if "background edit" not in held[-1]:
            pacing.begin(Message(kind="post", ts="1.0"))
            edits += 1
        await asyncio.sleep(0.1)
    assert edits == BACKGROUND_EDITS < 50 and not any("edit" in kinds for kinds in held)


async def test_50_rollouts_at_once_all_deliver_their_verdicts_within_slacks_limits(make_world):
    world, names = await make_world(rate_limits=True), [f"app{number}" for number in range(50)]
    slack, channels = world.slack, ["#ops", "#incident", "#audit", "#partners"]
    slack.workspace.channel("#partners").shared = False
    await world.start(
        services={name: {} for name in names}, slack={"audit_channel": None}, verify={"timeout": "3m"}
    )
    asked = [
        await slack.say("alice", channels[number % 4], f"@Handrail deploy {name} v2 to production")
        for number, name in enumerate(names)
    ]
    cards = [await slack.wait_for(button="approve", thread=each, timeout=90) for each in asked]
    await asyncio.gather(*(slack.click("bob", card, "approve") for card in cards))

    def verdicts():
        return list(filter(None, (verdict_in(each.text) for each in slack.messages(by=slack.bot_user))))

    await eventually(lambda: len(verdicts()) >= 50, 120, every=0.5)
    assert Counter(ending for _, ending in verdicts()) == {"succeeded": 50}
    assert len(world.platform.writes) == len(dict(verdicts())) == 50
    refused = Counter(call.method for call in slack.calls() if call.outcome == "ratelimited")
    print(f"{len(slack.calls())} calls, 429s: {dict(refused)}")
    assert refused.total() <= 15, refused


async def test_a_stream_of_cards_cannot_starve_an_answer_and_channels_are_served_side_by_side(world):
    await world.start()
    async with world.bot.runtime.store.write() as tx:
        for key in ("overdue", "recent"):
            await outbox.post(tx, key, OPS, say(key))
        await outbox.post(tx, "card", OPS, say("card"), Priority.URGENT)
        await outbox.post(tx, "elsewhere", Place(channel="C0INCIDENT"), say("elsewhere"))
        (await tx.first(Message, key="overdue")).due_at -= outbox.OVERDUE * 2
        rounds = [await queues.claim(tx, Message, 8) for _ in range(3)]
        for claim in (claim for claims in rounds for claim in claims):
            await claim.finish(tx)
    keys = [[claim.row.key for claim in claims] for claims in rounds]
    assert keys == [["overdue", "elsewhere"], ["card"], ["recent"]]
