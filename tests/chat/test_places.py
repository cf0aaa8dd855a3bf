"""An answer appears where the people who need it will see it."""

import pytest

from bot.sandbox.workspace import Channel
from tests.alerts.webhooks import alert, alerting, send


async def test_a_card_asked_for_in_a_dm_goes_to_the_services_channel_with_a_link(world):
    await world.start()
    await world.slack.dm("alice", "deploy checkout v2 to production")
    card = await world.slack.wait_for(button="approve", channel="#incident")
    told = await world.slack.wait_for("the card is in #incident", channel="alice")
    assert f"/archives/C0INCIDENT/p{card.ts.replace('.', '')}" in str(told.blocks)
    assert "succeeded" in (await world.approve(card)).text


@pytest.mark.parametrize(
    ("words", "remark"), [("restart checkout in staging", False), ("restart payments", True)]
)
async def test_it_stays_in_the_dm_if_its_asker_can_approve_it_or_there_is_no_channel(world, words, remark):
    await world.start()
    await world.slack.dm("alice", words)
    card = await world.slack.wait_for(button="approve", channel="alice")
    assert ("Approvers see this only in their App Home" in card.text) == remark


async def test_a_refused_press_on_a_card_with_replies_is_answered_in_the_channel(world):
    await world.start()
    await world.slack.command("alice", "#ops", "restart checkout")
    card = await world.slack.wait_for(button="approve")
    await world.slack.say("bob", "#ops", "looking", card)
    refusal = await world.press("dave", card, "approve")
    assert refusal.visible_to and not refusal.thread


async def test_a_typed_approval_from_app_home_takes_the_card_off_it(world):
    await world.start()
    await world.card("scale checkout to 0")
    home = await world.slack.open_home("bob")
    await world.slack.click("bob", home, "approve")
    await world.slack.submit("bob", await world.slack.wait_for_modal("bob"), {"confirm": "checkout"})
    await world.quiet()
    assert "approve" not in home.action_ids and world.platform.writes


async def test_a_me_message_and_a_reply_in_a_group_dm_are_heard(world):
    world.slack.workspace.channels["G0GROUP000"] = Channel("G0GROUP000", "three", private=True, group_dm=True)
    await world.start()
    asked = await world.slack.say("alice", "#ops", "/me @Handrail status checkout")
    assert "is healthy" in (await world.answer_to(asked)).text
    question = await world.ask("restart", channel="G0GROUP000")
    await world.slack.say("alice", "G0GROUP000", "checkout", question)
    await world.slack.wait_for(button="approve", channel="G0GROUP000")


@pytest.mark.parametrize(
    ("url", "linked"), [("https://wiki.example/a?b=1", True), ("javascript:alert(1)", False)]
)
async def test_an_alerts_runbook_is_linked(world, url, linked):
    await alerting(world)
    await send(world, alert(service="checkout") | {"annotations": {"runbook_url": url}})
    blocks = str((await world.slack.wait_for("is firing")).blocks)
    assert (f"<{url}|" in blocks, url in blocks) == (linked, linked)


async def test_the_audit_trail_says_who_did_what_to_which_service(world):
    await world.start()
    await world.ask("what a night")
    await world.press("bob", await world.card("restart payments"), "deny")
    trail = (await world.ask("audit")).text
    assert "Handrail found nothing to do in @alice's" in trail and "@alice declined" not in trail
    assert "payments-api in production: The restart ended as denied by @bob" in trail
