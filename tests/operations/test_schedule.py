"""Planned capacity: approved now, run then."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from bot.actions.slots import Time
from bot.store.tables import Operation


@pytest.mark.parametrize(
    ("at", "now", "expected"),
    [
        ("08:00", "2026-06-01T11:00", "2026-06-01T12:00"),
        ("08:00", "2026-06-01T12:00", "2026-06-02T12:00"),
        ("tomorrow 08:00", "2026-06-01T11:00", "2026-06-02T12:00"),
        ("23:30", "2026-06-02T01:00", "2026-06-02T03:30"),
        ("08:00", "2026-03-07T20:00", "2026-03-08T12:00"),  # the clocks go forward that night
    ],
)
def test_a_time_is_the_next_one_in_the_requesters_zone(at, now, expected):
    moment = Time.next(at, datetime.fromisoformat(now).replace(tzinfo=UTC), "America/New_York")
    assert moment == datetime.fromisoformat(expected).replace(tzinfo=UTC)


async def scheduled(world, more=""):
    """A scale that alice, in New York, wants in three hours. Returns its card and the time left."""
    wanted = (world.clock.now() + timedelta(hours=3)).astimezone(ZoneInfo("America/New_York"))
    card = await world.card(f"scale checkout to 8 at {wanted:%H:%M} {more}")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Scheduled", thread=card)
    async with world.bot.runtime.store.read() as tx:
        run_at = (await tx.first(Operation)).plan.run_at
    assert run_at == wanted.replace(second=0, microsecond=0)
    return card, (run_at - world.clock.now()).total_seconds()


async def test_it_runs_at_its_time_and_is_put_back(world):
    card, left = await scheduled(await world.start(), "for 3h")
    assert "Scale checkout" in (await world.ask("scheduled")).text
    world.skip(seconds=left - 60)
    await world.ask("status checkout")
    assert not world.platform.writes
    world.skip(seconds=60)
    assert "succeeded" in (await world.verdict(card)).text and world.live().desired == 8
    world.skip(hours=3, seconds=1)
    await world.slack.wait_for("3 of 3 pods ready", thread=card)
    assert world.live().desired == 3


async def test_it_runs_after_a_short_downtime(world):
    card, left = await scheduled(await world.start())
    await world.stop()
    world.skip(seconds=left + 600)
    await world.start()
    assert "succeeded" in (await world.verdict(card)).text and world.live().desired == 8


@pytest.mark.parametrize(("more", "offered"), [("", True), ("for 30m", False)])
async def test_after_a_long_one_it_is_offered_again_unless_its_time_is_over(world, more, offered):
    card, left = await scheduled(await world.start(), more)
    await world.stop()
    world.skip(seconds=left + 3600)
    await world.start()
    assert "missed its time" in (await world.verdict(card)).text
    await world.ask("status checkout")
    fresh = [each for each in world.slack.replies(card) if "approve" in each.action_ids]
    assert bool(fresh) == offered and not world.platform.writes


@pytest.mark.parametrize("obstacle", ["lock", "outage"])
async def test_it_waits_in_view_and_runs_when_it_can(world, obstacle):
    card, left = await scheduled(await world.start())
    if obstacle == "lock":
        await world.ask("lock checkout for 1d")
    world.platform.unreachable, why = (
        obstacle == "outage",
        "locked by @alice" if obstacle == "lock" else "not answer",
    )
    world.skip(seconds=left)
    assert why in (await world.slack.wait_for("is due, and waits", thread=card)).text
    for _ in range(3):  # longer in all than an approval lasts
        await world.stop()
        world.skip(minutes=10)
        await world.start()
        await asyncio.sleep(1)
    assert why in (await world.ask("scheduled")).text and not world.platform.writes
    world.platform.unreachable = False
    await world.ask("unlock checkout")
    assert "succeeded" in (await world.verdict(card)).text and world.live().desired == 8


async def test_a_correction_replaces_the_one_that_was_approved(world):
    card, left = await scheduled(await world.start())
    assert "cancelled" in (await world.ask("make that 10", thread=card)).text
    second = await world.slack.wait_for("to 10 replicas", button="approve")
    await world.slack.click("bob", second, "approve")
    assert "1 pending" in (await world.ask("scheduled")).text
    world.skip(seconds=left)
    assert "succeeded" in (await world.verdict(second)).text and world.live().desired == 10


async def test_of_two_for_the_same_minute_the_later_approval_stands(world):
    first, _ = await scheduled(await world.start())
    async with world.bot.runtime.store.read() as tx:
        at = (await tx.first(Operation)).call.arguments["at"]
    second = await world.card(f"scale checkout to 9 at {at}")
    assert "replaces the change to 8 replicas" in second.text
    await world.slack.click("bob", second, "approve")
    assert "same time replaces it" in (await world.verdict(first)).text


@pytest.mark.parametrize(
    ("meanwhile", "ending"),
    [("scale", "stale"), ("policy", "may no longer"), ("bounds", "1 to 5 replicas")],
)
async def test_everything_is_checked_again_when_it_runs(world, meanwhile, ending):
    card, left = await scheduled(await world.start())
    if meanwhile == "scale":
        world.platform.scale("checkout", replicas=12)
    elif meanwhile == "bounds":
        await world.reconfigure(defaults={"replicas": {"min": 1, "max": 5}})
    else:
        await world.reconfigure(production={"requesters": ["U0CAROL000"]})
    world.skip(seconds=left)
    assert ending in (await world.verdict(card)).text
    assert not world.platform.writes


async def test_a_card_that_is_stale_already_gets_a_fresh_preview_at_once(world):
    await world.start()
    at = f"{world.clock.now() + timedelta(hours=3):%H:%M} UTC"
    card = await world.card(f"scale checkout to 8 at {at}")
    world.platform.scale("checkout", replicas=5)
    assert "stale" in (await world.approve(card)).text
    fresh = await world.slack.wait_for("5 replicas → 8 replicas", thread=card, button="approve")
    await world.slack.click("bob", fresh, "approve")
    await world.quiet()
    assert not world.platform.writes
    world.skip(hours=3)
    assert "succeeded" in (await world.verdict(fresh)).text


async def test_it_can_be_cancelled_from_the_list(world):
    card, left = await scheduled(await world.start())
    await world.slack.click("alice", await world.ask("pending"), "cancel")
    assert "cancelled" in (await world.verdict(card)).text
    world.skip(seconds=left)
    assert "Nothing is waiting" in (await world.ask("pending")).text
    assert not world.platform.writes


async def test_only_scaling_can_be_scheduled(world):
    await world.start()
    assert "approve" not in (await world.ask("restart checkout at 08:00")).action_ids
