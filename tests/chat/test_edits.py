"""A card follows the words that asked for it."""

import pytest

from tests.operations.test_schedule import scheduled


@pytest.fixture
async def asked(world):
    await world.start()
    asked = await world.slack.say("alice", "#ops", "@Handrail scale checkout to 4")
    await world.answer_to(asked)
    return asked


def open_cards(world):
    return [each for each in world.slack.messages() if "approve" in each.action_ids]


async def edit(world, message, text):
    await world.slack.edit(message, text)
    await world.quiet()


async def test_each_edit_replaces_the_card(world, asked):
    [first] = open_cards(world)
    for count in (2, 7):
        await edit(world, asked, f"@Handrail scale checkout to {count}")
        await world.slack.resend(asked)
        await world.quiet()
        [card] = open_cards(world)
        assert f"3 replicas → {count} replicas" in card.text
    assert "@alice edited the request" in (await world.verdict(first)).text
    assert "succeeded" in (await world.approve(card)).text and world.live().desired == 7


async def test_an_edit_that_changes_no_word_keeps_the_card(world, asked):
    before = open_cards(world)
    await edit(world, asked, "@Handrail scale checkout to 4")
    assert open_cards(world) == before and len(world.slack.replies(asked)) == 1


@pytest.mark.parametrize("words", ["never mind", "@Handrail status checkout"])
async def test_a_request_that_is_edited_away_loses_its_card(world, asked, words):
    await edit(world, asked, words)
    assert not open_cards(world)


async def test_an_edit_after_the_approval_changes_nothing_and_says_so(world, asked):
    await world.approve(open_cards(world)[0])
    await edit(world, asked, "@Handrail scale checkout to 2")
    assert "the edit changes nothing" in world.slack.replies(asked)[-1].text
    assert not open_cards(world) and world.live().desired == 4


@pytest.mark.parametrize(("typed", "locked"), [("checkout", "checkout"), ("chekout", "payments-api")])
async def test_an_edit_replaces_a_lock_only_if_that_was_refused(world, typed, locked):
    await world.start()
    asked = await world.slack.say("alice", "#ops", f"@Handrail lock {typed}")
    await world.quiet()
    await edit(world, asked, "@Handrail lock payments")
    assert [each.service for each in await world.audit(event="locked")] == [locked]
    assert ("the edit changes nothing" in world.slack.replies(asked)[-1].text) == (typed == locked)


async def test_tidying_an_old_message_asks_for_nothing(world, asked):
    world.skip(hours=1)
    await world.verdict(open_cards(world)[0])
    await world.quiet()
    before = len(world.slack.replies(asked))
    await edit(world, asked, "@Handrail scale checkout to 5")
    assert len(world.slack.replies(asked)) == before


async def test_a_scheduled_change_that_is_edited_away_is_cancelled(world):
    await world.start()
    card, _ = await scheduled(world, "America/New_York")
    await edit(world, next(each for each in world.slack.messages("#ops") if not each.from_bot), "never mind")
    assert "cancelled" in (await world.verdict(card)).text


async def test_an_edit_replaces_a_change_that_is_scheduled(world):
    await world.start()
    card, _ = await scheduled(world)
    asked = next(each for each in world.slack.messages("#ops") if not each.from_bot)
    await edit(world, asked, asked.text.replace("to 8", "to 9"))
    assert "cancelled" in (await world.verdict(card)).text
    assert "9 replicas" in open_cards(world)[0].text
