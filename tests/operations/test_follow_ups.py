"""What an approval covers beyond its first write, restarts, and writes whose answer is lost."""

import asyncio

import pytest

from backends.demo import Behaviour
from tests.operations.test_rollback import ships, typed

CRASH = Behaviour(fault="crash")


@pytest.fixture
async def shop(world):
    await world.start(verify={"on_failure": "rollback"})
    await world.recorded("v1", "stable")
    return world


def writes(world):
    return [write.kind for write in world.platform.writes]


async def test_a_failure_is_rolled_back_as_the_card_said(shop):
    card = await shop.card("deploy checkout crash to production")
    assert "rolled back to v1 automatically, once. This approval covers that." in card.text
    verdict = await shop.approve(card)
    assert "Rolling back now" in verdict.text and not verdict.buttons
    await shop.slack.wait_for("Rollback of checkout in production succeeded", thread=card)
    assert writes(shop) == ["deploy", "restore"] and shop.live().version.revision == "v1"


async def test_a_regression_is_too_but_a_rollback_that_fails_is_left_to_people(shop):
    await ships(shop, "v2")
    verdict = await shop.change("deploy checkout v3 to production")
    shop.platform.revisions["v2"] = CRASH
    shop.platform.misbehave("checkout", behaviour=CRASH)
    failed = await shop.slack.wait_for("Rollback of checkout in production failed", thread=verdict)
    shop.skip(minutes=1)
    assert "v2 → v1" in (await shop.press("alice", failed, "rollback")).text
    assert writes(shop) == ["deploy", "restore"]


async def test_the_cover_ends_with_the_watch(shop):
    await shop.reconfigure(verify={"watch": "1m"})
    verdict = await shop.change("deploy checkout v2 to production")
    shop.skip(minutes=2)
    shop.platform.misbehave("checkout", behaviour=CRASH)
    await shop.slack.wait_for("regressed", thread=verdict, button="rollback")
    assert writes(shop) == ["deploy"]


async def test_an_old_approval_does_not_cover_a_later_restart(shop):
    await shop.change("deploy checkout v2 to production")
    shop.skip(days=2)
    await shop.recorded("v2", "stable")
    shop.platform.revisions["v2"] = CRASH
    workload = shop.platform.workload("checkout")
    template = workload.live.template.model_dump() | {"restarted": "today"}
    shop.platform.enact(workload, {"kind": "restart", "template": template}, "kubectl")
    await shop.slack.wait_for("regressed", channel="C0INCIDENT", button="rollback")
    assert writes(shop) == ["deploy"]


async def test_it_never_crosses_a_barrier(shop):
    verdict = await shop.change("deploy checkout v2 to production")
    shop.platform.set_barrier("checkout", reason="migration 42")
    shop.platform.misbehave("checkout", behaviour=CRASH)
    told = await shop.slack.wait_for("I did not roll back", thread=verdict, button="rollback")
    assert "barrier (migration 42)" in told.text and writes(shop) == ["deploy"]
    assert not [each for each in shop.slack.replies(verdict) if "Rolling back now" in each.text]


async def test_nor_a_barrier_that_is_set_during_the_rollout(shop):
    card = await shop.card("deploy checkout unready to production")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.wait_for("new pods ready", thread=card)
    shop.platform.set_barrier("checkout", reason="migration 42")
    shop.skip(minutes=1)
    verdict = await shop.verdict(card)
    assert "I did not roll back" in verdict.text and "Rolling back now" not in verdict.text
    assert verdict.action_ids == ["rollback"] and writes(shop) == ["deploy"]


async def test_with_nothing_healthy_the_card_promises_no_rollback(world):
    world.platform.seed("checkout", revision="crash")
    await world.start(verify={"on_failure": "rollback"})
    card = await world.card("deploy checkout crash2 to production")
    assert "cannot be rolled back automatically" in card.text
    assert "Rolling back" not in (await world.approve(card)).text


@pytest.mark.parametrize("bounds", [None, (2, 4)], ids=["plain", "HPA"])
async def test_a_timed_scale_warns_can_be_extended_and_is_put_back(shop, bounds):
    shop.platform.set_autoscaler("checkout", bounds=bounds)
    card = await shop.card("scale checkout to 6 for 2h")
    assert "After 2 h it is put back" in card.text
    await shop.approve(card)
    await shop.stop()
    await shop.start()
    shop.skip(minutes=111)
    warning = await shop.slack.wait_for("goes back to 3 replicas", thread=card, button="extend")
    await shop.slack.click("carol", warning, "extend")
    await shop.slack.wait_for("@carol extended it", thread=card)
    assert "extended already, until" in (await shop.press("bob", warning, "extend", stale=True)).text

    shop.skip(minutes=120)
    await shop.slack.wait_for("goes back to 3 replicas", thread=card, button="extend")
    assert shop.live().desired == 6
    shop.skip(minutes=10)
    await shop.slack.wait_for(lambda m: "succeeded" in m.text and "3 of 3" in m.text, thread=card)
    workload = shop.platform.workload("checkout")
    assert (workload.replicas, workload.autoscaler, writes(shop)) == (3, bounds, ["scale", "scale"])


async def test_a_count_that_someone_has_changed_since_is_left_alone(shop):
    verdict = await shop.change("scale checkout to 6 for 2h")
    shop.platform.scale("checkout", replicas=9)
    await shop.slack.wait_for(
        "has ended early: a later change replaced it (scaled from 6 to 9", thread=verdict
    )
    shop.skip(hours=3)
    await asyncio.sleep(10)
    assert shop.live().desired == 9


async def test_a_restart_replaces_every_pod_and_is_no_new_release(shop):
    names = {pod.name for pod in shop.live().instances}
    assert "succeeded" in (await shop.change("restart checkout")).text
    assert not names & {pod.name for pod in shop.live().instances}
    assert len((await shop.recorded("v1", "stable")).periods) == 1


async def test_restarting_a_crash_loop_shows_the_cause_first_and_needs_the_name_typed(shop):
    await ships(shop, "crash", "failed")
    card = await shop.card("restart checkout")
    assert "3 of 3 pods exited with code 1" in card.text and "DATABASE_URL is not set" in card.text
    assert "Roll back instead" in [button.label for button in card.buttons]
    assert "failed" in (await typed(shop, card)).text


@pytest.mark.parametrize(
    ("mishap", "verdict", "count"),
    [
        ({"landed": True}, "succeeded", 1),
        ({"landed": False}, "succeeded", 1),
        ({"landed": True, "knowable": False}, "is unverified", 1),
        ({"landed": False, "knowable": False}, "is unverified", 0),
    ],
    ids=str,
)
async def test_a_lost_answer_never_repeats_a_write(shop, mishap, verdict, count):
    shop.platform.lose_next_answer(**mishap)
    assert f"{verdict} after" in (await shop.change("restart checkout")).text
    assert len(writes(shop)) == count


async def test_a_refused_write_changes_nothing_and_rolls_nothing_back(shop):
    shop.platform.refuse_next_write()
    verdict = await shop.change("deploy checkout v2 to production")
    assert "admission rule" in verdict.text and "Nothing was changed" in verdict.text
    assert "Rolling back" not in verdict.text and not writes(shop)
