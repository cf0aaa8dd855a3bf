"""A timed change is put back, or waits in view and says why."""

import asyncio

import pytest

from tests.lab.cluster import eventually


async def is_back_at(world, count):
    await eventually(lambda: world.live().desired == count, 60)


def counts(world):
    return [write.payload["replicas"] for write in world.platform.writes]


@pytest.mark.parametrize(
    ("obstacle", "why"),
    [
        ("lock", "locked by @carol"),
        ("outage", "does not answer"),
        ("read-only", "read-only"),
        ("removed", "has left the config"),
        ("moved", "names another workload"),
    ],
)
async def test_it_waits_through_restarts_and_runs_when_it_can(world, obstacle, why):
    await world.start()
    verdict, usual = await world.change("scale checkout to 6 for 2h"), world.settings
    if obstacle == "lock":
        await world.ask("lock checkout for 1d", "carol")
    elif obstacle == "outage":
        world.platform.unreachable = True
    elif obstacle == "removed":
        world.settings = usual | {"services": {"payments-api": {}}}
        await world.reconfigure()
    else:
        changed = {"read_only": True} if obstacle == "read-only" else {"workload": "other"}
        await world.reconfigure(services={"checkout": changed})
    world.skip(hours=3)
    waiting = await world.slack.wait_for("and that waits", thread=verdict, timeout=30)
    await world.stop()
    world.skip(hours=1)
    await world.start()
    assert why in waiting.text and why in (await world.ask("scheduled")).text and counts(world) == [6]

    world.platform.unreachable, world.settings = False, usual
    await world.reconfigure()
    await world.ask("unlock checkout", "carol")
    await is_back_at(world, 3)
    await world.quiet()
    assert counts(world) == [6, 3] and not waiting.buttons
    assert len(await world.audit(event="waiting")) == 1


async def test_one_whose_write_is_refused_is_tried_again(world):
    await world.start()
    await world.change("scale checkout to 6 for 2h")
    world.platform.refuse_next_write()
    world.skip(hours=2)
    await is_back_at(world, 3)
    assert counts(world) == [6, 3]


@pytest.mark.parametrize(
    ("second", "written"), [("1h", [6, 10, 6, 3]), ("2h", [6, 10, 3]), ("4h", [6, 10, 3])]
)
async def test_a_second_timed_scale_on_top_ends_at_the_first_count(world, second, written):
    await world.start()
    await world.change("scale checkout to 6 for 2h")
    card = await world.card(f"scale checkout to 10 for {second}")
    assert "When all have ended, it goes back to 3 replicas" in card.text
    await world.approve(card)
    for _ in range(4):
        world.skip(minutes=61)
        await asyncio.sleep(10)
    assert counts(world) == written
    assert "Nothing is scheduled" in (await world.ask("scheduled")).text


async def test_only_an_approver_can_make_it_last(world):
    await world.start()
    await world.change("scale checkout to 6 for 2h")
    listed = await world.ask("scheduled")
    assert "waits for someone else" in (await world.press("alice", listed, "keep")).text
    assert "dropped the put-back" in (await world.press("bob", listed, "keep")).text
    world.skip(hours=3)
    await asyncio.sleep(10)
    assert counts(world) == [6]
