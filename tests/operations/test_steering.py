"""Lengthening, dropping or hastening an approved change needs what that change needed."""

import asyncio

import pytest

from bot.sandbox.workspace import ALICE, BOB, CAROL, DAVE, ONCALL


@pytest.fixture
async def listed(world):
    """`scheduled`, after two people have approved a timed scale."""
    await world.start(production={"approvals": 2, "approvers": [ALICE, BOB, CAROL]})
    card = await world.card("scale checkout to 6 for 1h")
    await world.slack.click("bob", card, "approve")
    await world.approve(card, "carol")
    return await world.ask("scheduled")


@pytest.mark.parametrize("button", ["extend", "keep"])
async def test_the_requester_and_one_approver_are_not_two_approvers(world, listed, button):
    asked = await world.press("alice", listed, button)
    assert "waits for someone else" in asked.text and "Needs 2 more of: @bob or @carol" in asked.text
    await world.slack.click("bob", asked, button)
    assert "needs someone else too" in (await world.press("bob", asked, button)).text
    assert "Needs 1 more of: @carol" in asked.text
    world.skip(minutes=61)
    await asyncio.sleep(10)
    assert world.live().desired == 3


@pytest.mark.parametrize("button", ["extend", "keep"])
async def test_two_approvers_are(world, listed, button):
    asked = await world.press("bob", listed, button)
    await world.press("carol", asked, button)
    world.skip(minutes=61)
    await asyncio.sleep(10)
    assert world.live().desired == 6 and "Approved by @bob and @carol" in asked.text and not asked.buttons


async def test_a_press_counts_for_one_button_and_only_as_long_as_a_preview(world, listed):
    await world.press("bob", listed, "extend")
    assert "waits for someone else" in (await world.press("carol", listed, "keep")).text
    world.skip(minutes=16)
    assert "waits for someone else" in (await world.press("carol", listed, "extend")).text


async def test_a_risk_that_needed_the_name_typed_needs_it_again(world):
    await world.start()
    card = await world.card("scale checkout to 0 for 1h")
    await world.slack.click("bob", card, "approve")
    await world.slack.submit("bob", await world.slack.wait_for_modal("bob"), {"confirm": "checkout"})
    await world.verdict(card)
    await world.slack.click("carol", await world.ask("scheduled"), "extend")
    form = await world.slack.wait_for_modal("carol")
    assert not await world.audit(event="extended")
    await world.slack.submit("carol", form, {"confirm": "checkout"})
    await world.slack.wait_for("@carol extended it")


async def test_a_put_back_is_not_left_to_anyone_once_its_service_has_left_the_config(world):
    await world.start()
    await world.change("scale checkout to 6 for 1h")
    listed = await world.ask("scheduled")
    world.settings = world.settings | {"services": {"payments-api": {}}}
    await world.reconfigure()
    assert (await world.press("dave", listed, "keep")).visible_to == DAVE
    assert "dropped the put-back" in (await world.press("bob", listed, "keep")).text


async def test_holding_deploys_takes_over_neither_a_hold_nor_the_incident(world):
    await world.start()
    await world.slack.say("alice", "#incident", "@Handrail incident start checkout")
    await world.quiet()
    await world.ask("incident hold", "dave", "#incident")
    assert "held by @dave" in (await world.ask("incident hold", channel="#incident")).text
    assert "@alice leads this incident" in (await world.ask("incident end", "dave", "#incident")).text
    assert "may end that hold" in (await world.ask("incident end", channel="#incident")).text
    assert "led by @alice" in (await world.ask("handover")).text


async def test_a_card_asks_slack_once_about_each_group(world):
    groups = [f"S0GROUP00{number}" for number in range(6)]
    for name in groups:
        world.slack.workspace.groups[name] = type(world.slack.workspace.groups[ONCALL])(name, name, [BOB])
    services = {f"part{number}": {"approvers": groups[number % 6 :]} for number in range(10)}
    await world.start(services=services, groups={"all": {"services": [*services]}})
    card = await world.card("scale all to 0")
    await asyncio.sleep(5)
    before = len(world.slack.calls("usergroups.users.list"))
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for_modal("bob")
    assert (
        sorted(each.arguments["usergroup"] for each in world.slack.calls("usergroups.users.list")[before:])
        == groups
    )


async def test_a_hold_stops_a_rollback_that_brings_back_what_was_removed(world):
    await world.start()
    await world.recorded("v1")
    await world.change("deploy checkout v2 to production")
    await world.change("rollback checkout to v1")
    for words in ("incident start checkout", "incident hold"):
        await world.slack.say("carol", "#incident", f"@Handrail {words}")
        await world.quiet()
    assert "are held by @carol" in (await world.ask("rollback checkout to v2")).text


async def test_the_reason_of_a_restricted_services_lock_stays_with_its_readers(orders):
    await orders.change("set web POOL=9 for 1m")
    await orders.reconfigure(services={"worker": {"readers": [CAROL]}})
    await orders.ask("lock worker for 2h merger", "carol", "#incident")
    orders.skip(minutes=2)
    await orders.slack.wait_for("worker in production is locked", channel="#ops")
    await orders.ask("scheduled")
    assert "merger" not in orders.slack.transcript("#ops")
