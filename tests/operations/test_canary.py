"""Canaries, and promotion from another environment."""

import pytest

from backends.demo import Behaviour
from tests.operations.test_rollback import ships


@pytest.fixture
async def shop(world):
    await world.start(verify={"error_rate": {"max": "2%"}}, defaults={"charts": False})
    await world.recorded("v1", "stable")
    return world


def state(world):
    seen = world.platform.observe("checkout")
    return seen.live.version.revision, seen.canary and seen.canary.version.revision


def canary(world, revision):
    return world.change(f"deploy checkout {revision} to production canary 1")


async def test_a_good_canary_is_compared_and_promoted_by_a_new_approval(shop):
    verdict = await canary(shop, "v2")
    assert "succeeded" in verdict.text and "against 0.1% on the main workload" in verdict.text
    card = await shop.press("alice", verdict, "promote")
    assert "Promote the canary" in card.text and "⚠" not in card.text and state(shop) == ("v1", "v2")
    assert "succeeded" in (await shop.approve(card)).text and state(shop) == ("v2", None)
    assert "replaced by a later change" in (await shop.press("alice", verdict, "promote")).text


async def test_rolling_back_a_bad_canary_touches_only_the_canary(shop):
    await ships(shop, "v2")
    pods = shop.live().instances
    verdict = await canary(shop, "errors")
    assert "The main workload stays on v2" in verdict.text and verdict.action_ids == ["rollback"]
    removed = await shop.change("rollback checkout")
    assert "The canary is gone. The main workload stays on v2." in removed.text
    assert state(shop) == ("v2", None) and shop.live().instances == pods
    # The old button must not now reach for the main workload.
    assert "no canary any more" in (await shop.press("alice", verdict, "rollback")).text


async def test_with_both_unhealthy_it_asks_which(shop):
    await canary(shop, "v2")
    await ships(shop, "crash", "failed")
    question = await shop.ask("rollback checkout")
    assert "Which should I roll back?" in question.text
    await shop.approve(await shop.press("alice", question, "Roll back the main workload"))
    assert state(shop) == ("v1", "v2")


async def test_a_forgotten_canary_is_brought_up_until_it_is_gone(shop):
    verdict = await canary(shop, "v2")
    first = verdict
    for age in ("31 min", "1 h 2 min"):
        shop.skip(minutes=31)
        first = await shop.slack.wait_for(f"running for {age}", thread=verdict, button="promote")
    await shop.approve(await shop.press("alice", first, "rollback"))
    shop.skip(minutes=31)
    await shop.ask("status checkout")
    await shop.quiet()
    assert sum("has been running" in each.text for each in shop.slack.replies(verdict)) == 2


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [(Behaviour(error_rate=0.3, after=60), "above the limit"), (Behaviour("crash", after=60), "exited with")],
)
async def test_a_canary_that_turns_bad_is_reported_and_no_longer_recommended(shop, behaviour, cause):
    shop.platform.revisions["v2"] = behaviour
    verdict = await canary(shop, "v2")
    shop.skip(minutes=3)
    told = await shop.slack.wait_for("The canary of checkout v2 regressed", thread=verdict)
    assert cause in told.text and told.action_ids == ["rollback"]
    assert cause in (await shop.press("alice", verdict, "promote")).text
    shop.skip(minutes=30)
    reminder = await shop.slack.wait_for("has been running", thread=verdict)
    assert cause in reminder.text and reminder.action_ids == ["rollback"]


@pytest.mark.parametrize("after", [0, 60], ids=["at once", "later"])
async def test_on_failure_removes_the_canary_and_nothing_else(shop, after):
    await shop.reconfigure(verify={"on_failure": "rollback"})
    shop.platform.revisions["v2"] = Behaviour("crash", after=after)
    verdict = await canary(shop, "v2")
    shop.skip(seconds=after * 2)
    await shop.slack.wait_for("The canary is gone", thread=verdict)
    assert [write.kind for write in shop.platform.writes] == ["canary", "remove-canary"]


async def test_promoting_from_staging_deploys_the_very_digest_that_is_stable_there(shop):
    await ships(shop, "v2", "healthy", environment="staging")
    request = "promote checkout from staging to production"
    assert "v2 is not stable in staging" in (await shop.ask(request)).text
    shop.skip(minutes=16)
    shop.platform.move_tag("v2")
    card = await shop.card(request)
    assert "the very build that is stable in staging" in card.text
    await shop.approve(card)
    digest = shop.live().version.release
    assert (
        digest == shop.live(environment="staging").version.release != shop.platform.digest("checkout", "v2")
    )
