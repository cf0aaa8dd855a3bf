"""Holds and deadlines count the time that the change has really had."""

import asyncio
from datetime import timedelta

from tests.lab.cluster import eventually
from tests.operations.test_recovery import stall


async def test_a_step_of_the_clock_does_not_shorten_a_hold(world):
    await world.start(verify={"hold": "60s", "timeout": "70s", "stable_after": "60s"})
    card, loop = await world.card("restart checkout"), asyncio.get_running_loop()
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Checking that they stay so")
    began = loop.time()  # The loop's time is virtual here.
    await asyncio.sleep(10)
    world.clock.stepped = timedelta(seconds=90)
    assert "stayed so for 1 min" in (await world.verdict(card, timeout=200)).text
    assert 55 < loop.time() - began < 65


async def test_the_deadline_runs_from_the_last_write(world, monkeypatch):
    world.platform.set_owner("checkout", owner="Argo CD application shop", can_pause=True)
    await world.start(verify={"timeout": "60s"})
    card = await world.press("alice", await world.ask("deploy checkout v2 to production"), "pause_sync")
    stuck = stall(monkeypatch, "apply", lambda step, _: step.payload["kind"] == "deploy")
    await world.slack.click("bob", card, "approve")
    await eventually(lambda: stuck, every=0.02)
    await world.stop()
    world.skip(minutes=3)
    await world.start(verify={"timeout": "60s"})
    assert "succeeded" in (await world.verdict(card)).text
