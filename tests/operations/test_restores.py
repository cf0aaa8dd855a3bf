"""After a backup is restored, nothing from it acts until a person says so."""

import asyncio
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from backends.demo.writer import DemoService
from tests.operations.test_schedule import scheduled


@pytest.fixture(params=["stopped", "running", "stopped, with no audit channel"])
def running(request, world):
    if "no audit channel" in request.param:
        world.settings = world.settings | {"slack": {}}
    return request.param == "running"


def copy(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


async def back_up(world):
    await world.quiet()
    copy(world.folder / "handrail.db", world.folder / "backup.db")


async def restore(world, running, **later):
    await world.quiet()
    if not running:
        await world.stop()
    copy(world.folder / "backup.db", world.folder / "handrail.db")
    world.platform.writes.clear()
    world.skip(**later)
    if not running:
        await world.start()
    await asyncio.sleep(70)
    assert await world.audit(event="log-broken")


async def test_a_change_that_was_cancelled_since_does_not_run(world, running):
    await world.start()
    card, left = await scheduled(world)
    await back_up(world)
    await world.press("alice", card, "cancel")
    await restore(world, running, seconds=left)
    assert not world.platform.writes
    fresh = await world.slack.wait_for("8 replicas", thread=card, button="approve")
    assert "succeeded" in (await world.approve(fresh)).text


async def test_a_card_that_has_run_since_cannot_be_approved_again(world, running):
    await world.start()
    card = await world.card("restart checkout")
    await back_up(world)
    await world.approve(card)
    await restore(world, running, seconds=1)
    assert "already ended" in (await world.press("bob", card, "approve", stale=True)).text
    assert not world.platform.writes
    assert "may have run after the backup" in card.text and "Nothing was changed" not in card.text


async def test_a_card_that_was_under_way_goes_no_further(world, running):
    await world.start(verify={"hold": "10s"})
    card = await world.card("deploy checkout v2 to staging then production")
    await world.slack.click("bob", card, "approve")
    await world.slack.until(lambda: world.platform.writes)
    await back_up(world)
    await world.slack.click("alice", card, "stop")
    await world.verdict(card, 60)
    await restore(world, running, seconds=1)
    assert "was restored from a backup" in card.text
    assert not world.platform.writes and world.live().version.revision == "v1"


async def test_an_old_timer_waits_for_a_person(world, running):
    await world.start()
    verdict = await world.change("scale checkout to 6 for 1h")
    await back_up(world)
    await world.press("bob", await world.ask("scheduled"), "keep")
    await restore(world, running, hours=2)
    asked = await world.slack.wait_for("runs only if you or an approver confirm", thread=verdict)
    assert world.live().desired == 6 and "confirm" in (await world.ask("scheduled")).action_ids

    await world.stop()
    await world.start()
    await asyncio.sleep(70)
    assert world.live().desired == 6
    assert len(await world.audit(event="log-broken")) == 1
    await world.press("alice", asked, "confirm")
    await asyncio.sleep(10)
    assert world.live().desired == 3


async def test_changes_wait_at_a_start_until_slack_has_shown_the_heads(world):
    await world.start()
    card, left = await scheduled(world)
    await back_up(world)
    await world.press("alice", card, "cancel")
    await world.quiet()
    world.slack.faults.next("conversations.history", "error", 5)
    await restore(world, False, seconds=left)
    assert not world.platform.writes


@pytest.mark.parametrize("slack", [{"audit_channel": "C0AUDIT000"}, {}])
async def test_old_work_waits_for_as_long_as_slack_hides_the_heads_and_new_work_does_not(world, slack):
    world.settings = world.settings | {"slack": slack}
    await world.start()
    verdict = await world.change("scale checkout to 6 for 1h")
    await back_up(world)
    await world.change("scale checkout to 7")
    await world.change("scale checkout to 6")
    await world.stop()
    for method in ("conversations.history", "conversations.replies"):
        world.slack.faults.next(method, "error", 10_000)
    copy(world.folder / "backup.db", world.folder / "handrail.db")
    world.skip(hours=2)
    await world.start()
    await asyncio.sleep(200)
    assert "succeeded" in (await world.change("restart payments")).text
    assert world.live().desired == 6
    world.slack.faults.clear()
    await world.slack.wait_for("runs only if you or an approver confirm", thread=verdict)
    assert world.live().desired == 6


async def test_a_change_that_was_being_written_ends_unverified(world, monkeypatch):
    apply = DemoService.apply

    async def backed_up_after_its_intent(self, step, attempt):
        async def record(intent):
            await attempt.record(intent)
            copy(world.folder / "handrail.db", world.folder / "backup.db")

        return await apply(self, step, replace(attempt, record=record))

    monkeypatch.setattr(DemoService, "apply", backed_up_after_its_intent)
    await world.start()
    await world.change("deploy checkout v2 to production")
    await restore(world, False, seconds=1)
    [ending] = await world.audit(event="unverified")
    assert "I cannot tell how it ended" in ending.detail and not world.platform.writes


async def test_a_change_whose_time_is_still_to_come_is_offered_for_that_time(world):
    await world.start()
    card, left = await scheduled(world)
    await back_up(world)
    await world.ask("lock payments")
    await restore(world, False, seconds=1)
    fresh = await world.slack.wait_for("8 replicas", thread=card, button="approve")
    await world.slack.click("bob", fresh, "approve")
    await world.quiet()
    world.skip(seconds=left - 200)
    await asyncio.sleep(5)
    assert not world.platform.writes and "Nothing was changed" in card.text
    world.skip(seconds=200)
    assert "succeeded" in (await world.verdict(fresh)).text
