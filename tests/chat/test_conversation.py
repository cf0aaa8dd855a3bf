"""Replies that act on a card, steps in order, and the bot's own commands in sentences."""

from datetime import UTC, timedelta
from zoneinfo import ZoneInfo

import pytest

from bot.store.tables import Lock, Operation, Request


@pytest.fixture
async def world(make_world):
    world = await (await make_world()).start(models={"embedded": {"enabled": True}})
    await world.recorded("v1")
    return world


async def rows(world, table, **equal):
    await world.quiet()
    async with world.bot.runtime.store.read() as tx:
        return await tx.all(table, **equal)


async def waiting(world):
    return [each.call.arguments for each in await rows(world, Operation, state="previewed")]


async def reply(world, card, text, user="alice"):
    """With no mention."""
    return await world.answer_to(await world.slack.say(user, "#ops", text, card))


async def test_make_that_2_under_a_canary_is_a_canary_of_2(world):
    card = await world.card("deploy checkout v2 to production canary 1")
    await world.ask("make that 2", thread=card)
    assert [(each["revision"], each["canary"]) for each in await waiting(world)] == [("v2", 2)]


async def test_a_correction_goes_to_the_waiting_card_and_not_to_the_last_read(world):
    card = await world.card("scale payments to 8")
    await world.ask("status checkout", thread=card)
    await reply(world, card, "make that 12")
    assert [(each["service"], each["replicas"]) for each in await waiting(world)] == [("payments-api", 12)]


@pytest.mark.parametrize("text", ["cancel that", "never mind", "oops, cancel"])
async def test_a_card_is_withdrawn_in_words(text, world):
    card = await world.card("scale checkout to 8")
    assert "cancelled" in (await reply(world, card, text)).text
    assert not await waiting(world)


async def test_other_peoples_talk_withdraws_nothing(world):
    card = await world.card("scale checkout to 8")
    for user, text in (
        ("bob", "never mind"),
        ("alice", "make that graph bigger"),
        ("alice", "I would cancel it"),
    ):
        await world.slack.say(user, "#ops", text, card)
    await world.slack.delivered()
    assert "may cancel this" in (await reply(world, card, "cancel that", "dave")).text
    assert len(await waiting(world)) == 1 and len(await rows(world, Request)) == 4
    assert [each.user for each in world.slack.replies(card.thread)].count(card.user) == 1


@pytest.mark.parametrize(("text", "left"), [("cancel that", [8]), ("make that 10", [8, 10])])
async def test_with_two_cards_waiting_it_asks_which(text, left, world):
    card = await world.card("scale checkout to 8")
    await world.card("scale payments to 6", thread=card)
    await world.quiet()
    question = await world.ask(text, thread=card)
    assert "Which card" in question.text and len(await waiting(world)) == 2
    await world.press(
        "alice", question, next(each.label for each in question.buttons if "payments" in each.label)
    )
    assert sorted(each["replicas"] for each in await waiting(world)) == left


@pytest.mark.parametrize(
    ("first", "title"),
    [
        ("deploy checkout v2 to production canary 1", "Promote the canary of checkout in production"),
        ("deploy checkout v2 to staging", "Deploy checkout in production"),
    ],
)
async def test_promote_it(first, title, world):
    card = await world.card(first)
    await world.approve(card)
    if "staging" in first:
        world.skip(hours=1)
        await world.recorded("v2", "stable", environment="staging")
    await world.quiet()
    assert title in (await reply(world, card, "promote it")).text


async def test_two_services_share_a_card(world):
    assert "2 changes" in (await world.card("restart checkout and payments together")).text
    assert {each["service"] for each in await waiting(world)} == {"checkout", "payments-api"}


async def test_the_second_step_gets_its_card_when_the_first_has_succeeded(world):
    card = await world.card("restart checkout and payments in staging first, then deploy checkout v2 to prod")
    assert "deploy checkout v2 to production" in card.text
    assert [each["environment"] for each in await waiting(world)] == ["staging"] * 2
    assert "succeeded" in (await world.approve(card)).text
    second = await world.slack.wait_for(
        "This follows Restart checkout and payments-api in staging", button="approve"
    )
    assert "succeeded" in (await world.approve(second)).text and world.live().version.revision == "v2"


@pytest.mark.parametrize(("revision", "button"), [("v2", "deny"), ("crash2", "approve")])
async def test_without_a_success_the_second_step_is_named_as_not_done(revision, button, world):
    card = await world.card(f"deploy checkout tag {revision} to staging and then restart payments")
    await world.slack.click("bob", card, button)
    told = await world.slack.wait_for("not done: restart payments-api in staging")
    assert not await waiting(world) and [each.label for each in told.buttons] == ["Preview it anyway"]


async def test_a_refused_first_step_takes_the_rest_with_it(world):
    await world.ask("scale checkout to 400, then restart payments")
    await world.slack.wait_for("has no card either: restart payments-api in production")
    assert not await waiting(world)


async def test_a_time_is_in_the_zone_that_was_typed(world):
    await world.card("scale checkout to 10 at 18:00 UTC")
    await world.card("scale payments to 10 at 18:00 Asia/Tokyo")
    first, second = [each.plan.run_at for each in await rows(world, Operation, order="created_at")]
    assert (first.astimezone(UTC).hour, second.astimezone(ZoneInfo("Asia/Tokyo")).hour) == (18, 18)


async def locks(world):
    now = world.clock.now()
    minutes = timedelta(minutes=1)
    return {
        (each.service, each.environment, round((each.until - now) / minutes), each.reason)
        for each in await rows(world, Lock)
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("lock checkout on staging", {("checkout", "staging", 240, "")}),
        ("lock checkout 30m", {("checkout", "production", 30, "")}),
        (
            "lock checkout for an hour, payments is migrating",
            {("checkout", "production", 60, "payments is migrating")},
        ),
        (
            "lock checkout db migration in staging for 2 days",
            {("checkout", "staging", 2880, "db migration in staging")},
        ),
        ("lock checkout for the migration", {("checkout", "production", 240, "for the migration")}),
        ("lock staging for 90 minutes", {("", "staging", 90, "")}),
        (
            "lock checkout and payments",
            {("checkout", "production", 240, ""), ("payments-api", "production", 240, "")},
        ),
        (
            "lock checkout in staging and prod 1h",
            {("checkout", "staging", 60, ""), ("checkout", "production", 60, "")},
        ),
        ("lock checkout payments migration", {("checkout", "production", 240, "payments migration")}),
        ("lock checkout for the weekend", set()),
        ("lock checkout until monday", set()),
        ("lock checkout indefinitely", set()),
        ("lock production until further notice", set()),
        ("lock checkout for good", set()),
        ("lock checkout and inventory", set()),
        ("lock checkout on qa", set()),
    ],
)
async def test_a_lock_is_as_typed_or_refused(text, expected, world):
    await world.ask(text)
    assert await locks(world) == expected


async def test_a_lock_is_never_offered_with_no_limit(world):
    asked = await world.ask("freeze production until monday")
    assert [each.label for each in asked.buttons] == ["1h", "4h", "Cancel"]
    await world.ask("no limit", thread=asked.thread)
    assert not any("run" in each.action_ids for each in world.slack.messages())


async def test_a_lock_until_a_time_and_an_unlock_in_one_place(world):
    await world.ask("lock checkout in staging and production until 6pm UTC")
    await world.ask("unlock checkout on staging")
    [lock] = await rows(world, Lock)
    assert (lock.environment, (lock.until + timedelta(seconds=5)).astimezone(UTC).strftime("%H:%M")) == (
        "production",
        "18:00",
    )


async def test_a_lock_in_a_sentence_is_one_tap_away(world):
    offer = await world.ask("can you lock checkout for 1h")
    assert not await locks(world)
    await world.press("alice", offer, "lock checkout for 1h in production")
    assert await locks(world) == {("checkout", "production", 60, "")}


async def test_an_incident_starts_from_a_sentence_and_does_not_end_on_a_condition(world):
    offer = await world.ask("start an incident for checkout")
    await world.press("alice", offer, "incident start checkout in production")
    assert "I did nothing" in (await world.ask("incident end when the graphs are flat, not yet")).text
    assert "already has an incident" in (await world.ask("incident start payments")).text


async def test_help_can_be_asked_for_in_words(world):
    assert "Say it in your own words" in (await world.ask("what can you do?")).text
