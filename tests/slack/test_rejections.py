"""What Slack refuses still reaches people."""

import asyncio

import pytest

from backends.demo.workload import Behaviour
from bot.domain.place import Place
from bot.sandbox.workspace import BOB, Channel
from tests.slack.test_outbox import post, said


@pytest.mark.parametrize("times", [1, 2, 3])
async def test_a_verdict_whose_blocks_are_rejected_goes_as_plain_text_and_is_audited(world, times):
    await world.start()
    card = await world.card("deploy checkout crash to production")
    world.slack.faults.next("chat.postMessage", "error", times, error="invalid_blocks")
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
        told = await world.slack.wait_for("could not post this in #ops (is_archived)", channel=channel)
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


@pytest.mark.parametrize("method", ["chat.postMessage", "chat.update"])
@pytest.mark.parametrize(
    "code", ["update_failed", "external_channel_migrating", "org_login_required", "a_code_of_next_year"]
)
async def test_a_code_that_does_not_blame_the_blocks_leaves_a_card_its_buttons(world, method, code):
    await world.start(defaults={"approvers": ["U0BOB00000", "U0CAROL000"], "approvals": 2})
    world.slack.faults.next(method, "error", 2, error=code)
    card = await world.card("restart checkout")
    await world.slack.click("bob", card, "approve")
    await asyncio.sleep(5)
    await world.quiet()
    assert [call.outcome for call in world.slack.calls(method)][:3] == ["error", "error", "ok"]
    assert all(call.arguments["blocks"] for call in world.slack.calls(method))
    assert "approve" in card.action_ids


async def test_an_unknown_code_that_lasts_is_given_up_on(world):
    await world.start()
    world.slack.faults.next("chat.postMessage", "error", 8, error="a_code_of_next_year")
    await post(world, ("lost", "lost"))
    await asyncio.sleep(40)
    await world.quiet()
    assert len(world.slack.calls("chat.postMessage")) == 8 and said(world) == []


@pytest.mark.parametrize(("may_open", "posts"), [(True, 1), (False, 2)])
async def test_a_dm_whose_answer_is_lost_is_there_once(world, may_open, posts):
    await world.start()
    if not may_open:
        world.slack.faults.next("conversations.open", "error", error="missing_scope")
    world.slack.faults.next("chat.postMessage", "drop-after")
    await post(world, ("dm", "Hello", Place(channel=BOB)))
    await world.quiet()
    assert said(world, "bob") == ["Hello"] and len(world.slack.calls("chat.postMessage")) == posts


async def test_a_groups_summary_and_a_waiting_put_back_are_rerouted_too(world):
    await world.start()
    await world.change("scale checkout to 6 for 5m")
    card = await world.card("restart checkout and payments")
    world.slack.workspace.channel("#ops").archived = True
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("2 of 2", channel="alice")
    await world.ask("lock checkout", "carol", "#incident")
    world.skip(minutes=6)
    waiting = await world.slack.wait_for("and that waits", channel="alice", button="keep")
    assert "locked by @carol" in waiting.text


@pytest.mark.parametrize(
    ("archived", "slack", "service", "told_in"),
    [
        (["#incident"], {}, {}, ["#audit"]),
        (["#incident", "#audit"], {}, {}, ["bob", "carol"]),
        ([], {"audit_channel": None}, {"channel": None}, ["bob", "carol"]),
    ],
)
async def test_an_outage_reaches_somebody(world, archived, slack, service, told_in):
    await world.start(slack=slack, services={"checkout": service})
    await world.recorded("v1")
    for name in archived:
        world.slack.workspace.channel(name).archived = True
    world.platform.misbehave("checkout", behaviour=Behaviour(fault="crash"))
    for channel in told_in:
        told = await world.slack.wait_for("checkout in production is down", channel=channel, timeout=200)
        assert "I could not post this" in told.text
