"""Lost answers and restarts, through the whole bot."""

import asyncio

import pytest

from backends.demo.writer import DemoService
from bot.store.inbox import Inbox
from tests.lab.cluster import eventually


def stall(monkeypatch, name, when=lambda *_: True):
    """Make the platform hang on a call. Returns the calls that hang."""
    real, stuck = getattr(DemoService, name), []

    async def hang(self, *arguments):
        if not stuck and when(*arguments):
            stuck.append(arguments)
            await asyncio.Event().wait()
        return await real(self, *arguments)

    monkeypatch.setattr(DemoService, name, hang)
    return stuck


@pytest.mark.parametrize("landed", [True, False])
async def test_a_write_whose_answer_was_lost_ends_up_made_once(world, landed):
    await world.start()
    world.platform.lose_next_answer(landed=landed)
    assert "succeeded" in (await world.change("restart checkout")).text
    assert len(world.platform.writes) == 1


async def test_a_write_whose_fate_is_unknown_is_not_sent_again(world):
    await world.start()
    world.platform.lose_next_answer(landed=False, knowable=False)
    verdict = await world.change("restart checkout")
    assert "unverified" in verdict.text and "will not send it again" in verdict.text
    assert not world.platform.writes


async def test_a_card_from_before_a_restart_can_be_approved_after_it(world, database_url):
    await world.start(database=database_url)
    card = await world.card("restart checkout")
    await world.stop()
    await world.start()
    assert "succeeded" in (await world.approve(card)).text


async def test_policy_is_checked_again_by_the_process_that_takes_over(world, monkeypatch):
    await world.start()
    stuck, card = stall(monkeypatch, "apply"), await world.card("restart checkout")
    await world.slack.click("bob", card, "approve")
    await eventually(lambda: stuck, every=0.02)
    await world.stop()
    await world.start(production={"approvers": ["U0CAROL000"]})
    assert "@bob may no longer approve" in (await world.verdict(card)).text
    assert not world.platform.writes


async def test_the_rest_of_a_half_written_plan_does_not_run_on_an_old_approval(world, monkeypatch):
    world.platform.set_owner("checkout", owner="Argo CD application shop", can_pause=True)
    await world.start()
    card = await world.press("alice", await world.ask("deploy checkout v2 to production"), "pause_sync")
    stuck = stall(monkeypatch, "apply", lambda step, _: step.payload["kind"] == "deploy")
    await world.slack.click("bob", card, "approve")
    await eventually(lambda: stuck, every=0.02)
    await world.stop()
    world.skip(hours=1)
    await world.start()
    verdict = await world.verdict(card)
    assert "failed" in verdict.text and "too old" in verdict.text and "Already done: Pause" in verdict.text
    assert [write.kind for write in world.platform.writes] == ["pause"]


async def test_a_request_that_is_being_stored_at_shutdown_is_still_acked(world, monkeypatch):
    await world.start()
    put, storing = Inbox.put, asyncio.Event()

    async def slowly(*arguments):
        storing.set()
        await asyncio.sleep(0.3)
        await put(*arguments)

    monkeypatch.setattr(Inbox, "put", slowly)
    command = asyncio.create_task(world.slack.command("alice", "#ops", "status checkout"))
    await storing.wait()
    await world.stop()
    assert await command == {}
    await world.start()
    assert await world.slack.wait_for("v1", channel="#ops")
