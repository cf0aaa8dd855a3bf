"""A plan is tied to the workload and the policy that its card showed."""

import asyncio

import pytest

from bot.operations import open_cards
from tests.operations.test_schedule import scheduled


async def change(world, how):
    if how == "removed":
        world.settings = world.settings | {"services": {"payments-api": {}}}
    await world.reconfigure(**({"services": {"checkout": {"workload": "other"}}} if how == "moved" else {}))


ENDINGS = pytest.mark.parametrize(("how", "ending"), [("removed", "cancelled"), ("moved", "stale")])


@ENDINGS
@pytest.mark.parametrize("approved", [False, True])
async def test_a_waiting_card_ends_with_its_workload(world, how, ending, approved):
    await world.start(production={"approval_expiry": "1h"})
    card = (await scheduled(world))[0] if approved else await world.card("restart checkout")
    await change(world, how)
    world.skip(minutes=15 if how == "removed" else 0)
    assert f": {ending}." in (await world.verdict(card)).text
    await world.quiet()
    assert not card.buttons and not world.platform.writes
    assert "already ended" in (await world.press("bob", card, "deny", stale=True)).text


@ENDINGS
@pytest.mark.parametrize("press", ["approve", "deny", "its time"])
async def test_so_does_one_that_another_replica_made_after_the_reload(world, monkeypatch, how, ending, press):
    await world.start(production={"approval_expiry": "1h"})
    card, left = await scheduled(world) if press == "its time" else (await world.card("restart checkout"), 0)
    monkeypatch.setattr(open_cards, "review", lambda _: asyncio.sleep(0))
    await change(world, how)
    world.skip(seconds=left or 15 * 60)
    if not left:
        await world.slack.click("bob", card, press)
    assert f": {ending}." in (await world.verdict(card)).text and not world.platform.writes


@pytest.mark.parametrize("how", ["removed", "moved"])
async def test_cards_and_timers_outlast_half_of_a_config(world, how):
    await world.start()
    await world.change("scale checkout to 6 for 1m")
    card, whole = await world.card("restart checkout"), world.settings
    await change(world, how)
    assert "This card waits" in (await world.press("bob", card, "approve")).text
    await asyncio.sleep(2)
    world.settings = whole
    await world.reconfigure()

    assert "succeeded" in (await world.approve(card)).text
    await asyncio.sleep(70)
    assert world.live().desired == 3


async def test_a_change_that_comes_due_while_its_service_is_missing_waits_for_it(world):
    await world.start()
    card, left = await scheduled(world)
    world.skip(seconds=left - 5)
    whole = world.settings
    await change(world, "removed")
    await asyncio.sleep(30)
    assert not world.platform.writes
    world.settings = whole
    await world.reconfigure()
    assert "succeeded" in (await world.verdict(card)).text


@pytest.mark.parametrize("how", ["removed", "moved"])
async def test_a_written_change_is_verified_on_the_workload_that_it_was_written_to(world, how):
    await world.start(verify={"hold": "5s"})
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("stay so", thread=card)
    await change(world, how)
    assert "succeeded" in (await world.verdict(card)).text


async def test_or_not_at_all_by_a_process_that_knows_only_another(world):
    await world.start(verify={"hold": "5s"})
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("stay so", thread=card)
    await world.stop()
    await world.start(services={"checkout": {"workload": "other"}})
    verdict = (await world.verdict(card)).text
    assert "is unverified" in verdict and "another workload" in verdict


async def test_a_card_needs_the_approvals_that_it_showed_and_shows_who_may_give_them_now(world):
    await world.start(production={"approvals": 2})
    card = await world.card("restart checkout")
    await world.reconfigure(production={"approvals": 1, "approvers": ["U0BOB00000", "U0DAVE0000"]})
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Needs 1 more of\n@dave", thread=card)
    assert not world.platform.writes
    assert "succeeded" in (await world.approve(card, "dave")).text


async def test_half_of_a_config_does_not_let_a_put_back_through_a_freeze(world):
    await world.start()
    verdict = await world.change("scale checkout to 6 for 1m")
    always = [{"from": "2020-01-01 00:00", "to": "2099-01-01 00:00", "timezone": "UTC"}]
    await world.reconfigure(production={"freezes": always})
    await world.slack.wait_for("change freeze", thread=verdict, timeout=90)
    await world.reconfigure(production={"freezes": []})
    await asyncio.sleep(6)
    await world.reconfigure(production={"freezes": always})
    await asyncio.sleep(30)
    assert world.live().desired == 6
