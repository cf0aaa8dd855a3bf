"""Planned capacity: approved now, run then."""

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


async def test_a_run_missed_during_downtime_is_reported_and_not_run_late(world):
    card, left = await scheduled(await world.start())
    await world.stop()
    world.skip(seconds=left + 600)
    await world.start()
    assert "missed its time" in (await world.verdict(card)).text
    assert not world.platform.writes


@pytest.mark.parametrize(
    ("meanwhile", "ending"),
    [("lock", "locked by"), ("scale", "stale"), ("policy", "may no longer"), ("bounds", "1 to 5 replicas")],
)
async def test_everything_is_checked_again_when_it_runs(world, meanwhile, ending):
    card, left = await scheduled(await world.start())
    if meanwhile == "lock":
        await world.ask("lock checkout for 1d")
    elif meanwhile == "scale":
        world.platform.scale("checkout", replicas=12)
    elif meanwhile == "bounds":
        await world.reconfigure(defaults={"replicas": {"min": 1, "max": 5}})
    else:
        await world.reconfigure(production={"requesters": ["U0CAROL000"]})
    world.skip(seconds=left)
    assert ending in (await world.verdict(card)).text
    assert not world.platform.writes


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
