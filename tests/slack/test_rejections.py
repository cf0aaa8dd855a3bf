"""What Slack refuses still reaches people."""

import pytest

from bot.sandbox.workspace import Channel


@pytest.mark.parametrize("times", [1, 2, 3])
async def test_a_verdict_whose_blocks_are_rejected_goes_as_plain_text_and_is_audited(world, times):
    await world.start()
    card = await world.card("deploy checkout crash to production")
    world.slack.faults.next("chat.postMessage", "error", times, error="a_code_of_next_year")
    await world.reconfigure(slack={"audit_channel": None})
    assert "exited with code 1" in (await world.approve(card)).text
    await world.quiet()
    [entry] = await world.audit(event="undelivered")
    assert "plain text" in entry.details["summary"] and entry.operation


async def test_a_verdict_that_its_channel_will_not_take_goes_to_the_requester_and_the_audit_channel(world):
    await world.start()
    card = await world.card("restart checkout")
    world.slack.workspace.channel("#ops").archived = True
    await world.slack.click("bob", card, "approve")
    for channel in ("alice", "#audit"):
        told = await world.slack.wait_for("would not take its verdict (is_archived)", channel=channel)
        assert "Restart of checkout in production succeeded" in told.text


async def test_rate_limited_with_a_200_is_tried_again(world):
    await world.start()
    world.slack.faults.next("chat.postMessage", "error", error="rate_limited")
    assert "succeeded" in (await world.change("restart checkout")).text


async def test_a_read_only_channel_is_answered_privately(world):
    await world.start()
    world.slack.faults.next("chat.postMessage", "error", error="restricted_action_read_only_channel")
    await world.slack.command("alice", "#ops", "status checkout")
    answer = (await world.slack.wait_for("Only you can see this", to="alice")).text
    assert "is healthy" in answer and "/invite" not in answer


@pytest.mark.parametrize("times", [1, 2, 3])
async def test_an_edit_that_mismatches_still_takes_the_buttons_away(world, times):
    await world.start()
    card = await world.card("restart checkout")
    world.slack.faults.next("chat.update", "error", times, error="block_mismatch")
    await world.press("bob", card, "deny")
    await world.quiet()
    assert not card.buttons and "Denied" in card.text


async def test_a_command_in_a_dm_of_two_people_is_answered(world):
    world.slack.workspace.channels["D0TWO00000"] = Channel("D0TWO00000", "two", is_member=False, private=True)
    await world.start()
    await world.slack.command("alice", "D0TWO00000", "status checkout")
    assert "/invite" not in (await world.slack.wait_for("is healthy", to="alice")).text
    await world.slack.command("alice", "D0TWO00000", "restart checkout in staging")
    await world.slack.wait_for("in my DM with you", to="alice")
    card = await world.slack.wait_for(button="approve", channel="alice")
    assert "succeeded" in (await world.approve(card, "alice")).text
    await world.slack.command("alice", "D0TWO00000", "restart checkout in production")
    await world.slack.wait_for("so the card is in #incident", to="alice")
