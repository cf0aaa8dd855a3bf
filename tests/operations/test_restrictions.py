"""Locks and freezes."""

from datetime import timedelta

import pytest

CI = {"Authorization": "Bearer ci-token-for-tests"}


async def bad_release(world):
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="crash")
    await world.recorded("crash", "failed")


async def test_a_lock_names_its_owner_holds_changes_and_expires(world):
    await world.start()
    waiting = await world.card("restart checkout")
    assert (
        "locked by @carol" in (await world.ask("lock checkout for 2 hours database migration", "carol")).text
    )
    for refusal in (await world.ask("scale checkout to 4"), await world.press("bob", waiting, "approve")):
        assert "locked by @carol" in refusal.text and "database migration" in refusal.text
        assert "unlock checkout in production" in refusal.text
    await world.card("restart checkout in staging")
    await world.card("restart payments")
    world.skip(hours=2, seconds=1)
    await world.card("scale checkout to 4")


async def test_the_holder_of_a_lock_is_told_how_to_lift_it(world):
    await world.start()
    waiting = await world.card("restart checkout")
    await world.ask("lock checkout", "bob")
    for refusal in (
        await world.ask("scale checkout to 4", "bob"),
        await world.press("bob", waiting, "approve"),
    ):
        assert "@bob or an approver can type unlock checkout in production" in refusal.text
        assert "Ask them" not in refusal.text


async def test_only_the_owner_or_an_approver_unlocks(world):
    await world.start()
    await world.ask("lock checkout")
    assert "Only they or an approver" in (await world.ask("unlock checkout", "dave")).text
    assert "Ask them" in (await world.ask("lock checkout for 1m", "dave")).text
    assert "which @alice had locked" in (await world.ask("unlock checkout", "bob")).text
    assert "is not locked" in (await world.ask("unlock checkout")).text
    assert [event for event in await world.events() if "lock" in event] == ["locked", "unlocked"]


async def test_an_environment_can_be_locked_and_the_default_rollback_passes(world):
    await world.start()
    await bad_release(world)
    await world.ask("lock prod for the sale", "bob")
    assert "All of production is locked" in (await world.ask("restart payments")).text
    assert "unlock production" in (await world.ask("unlock payments", "bob")).text
    assert "succeeded" in (await world.change("rollback checkout")).text


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        ("lock chekout", "checkout"),
        ("lock", "Name a service"),
        ("lock checkout for 2x", "duration"),
        ("lock checkout for 90d", "up to 30 days"),
        ("lock checkout in prd", "production"),
    ],
)
async def test_a_lock_that_cannot_be_read_locks_nothing(world, words, answer):
    await world.start()
    assert answer in (await world.ask(words)).text
    assert "locked" not in await world.events()


async def test_a_freeze_holds_all_but_the_default_rollback(world):
    now = world.clock.now()
    window = {"from": (now - timedelta(hours=1)).isoformat(), "to": (now + timedelta(hours=1)).isoformat()}
    await world.start(production={"freezes": [window | {"timezone": "Asia/Tokyo", "reason": "the sale"}]})
    await bad_release(world)
    refusal = await world.ask("deploy checkout v2 to production")
    assert "change freeze" in refusal.text and "the sale" in refusal.text
    assert "succeeded" in (await world.change("rollback checkout")).text


async def test_a_rollback_offers_a_lock_that_ci_can_ask_about_and_its_owner_hears_of_a_breach(world):
    world.environ["HANDRAIL_CI_TOKEN"] = "ci-token-for-tests"
    await world.start()
    await bad_release(world)
    verdict = await world.change("rollback checkout")
    assert (await world.http.get("/locks/checkout", headers=CI)).json()["locked"] is False

    await world.press("alice", verdict, "lock")
    answer = await world.http.get("/locks/checkout?environment=prod", headers=CI)
    assert answer.status_code == 423 and "rolled back to v1" in answer.json()["reason"]
    assert (await world.http.get("/locks/checkout")).status_code == 401
    assert (await world.http.get("/locks/chekout", headers=CI)).status_code == 404

    world.platform.deploy("checkout", revision="v3", tool="helm")
    ping = await world.slack.wait_for("despite your lock", thread=verdict)
    assert "U0ALICE000" in ping.mentions and "v3 deployed with helm" in ping.text
