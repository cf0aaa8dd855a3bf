"""Changes that others make, regressions, and `history`."""

import pytest

from backends.demo import Behaviour
from tests.operations.test_rollback import edits, ships

NEWS = "C0INCIDENT"
ERRORS = Behaviour(error_rate=0.3)


@pytest.fixture
async def shop(world):
    await world.start(verify={"error_rate": {"max": "2%"}}, defaults={"charts": False})
    await world.recorded("v1", "stable")
    return world


async def news(world):
    await world.quiet()
    return [message.text for message in world.slack.messages(NEWS)]


async def test_an_outside_deploy_that_goes_well_is_recorded_quietly(shop):
    await ships(shop, "v2", tool="helm")
    assert not await news(shop)
    [*_, noted] = await shop.audit(event="observed", service="checkout")
    assert "v2 deployed with helm" in noted.detail


@pytest.mark.parametrize(
    ("revision", "cause"), [("crash", "DATABASE_URL is not set"), ("errors", "above the limit of 2%")]
)
async def test_one_that_fails_is_announced_once_with_a_way_back(shop, revision, cause):
    await ships(shop, revision, "failed")
    told = await shop.slack.wait_for(f"checkout {revision} is failing in production", channel=NEWS)
    assert cause in told.text and "deployed with kubectl" in told.text
    await shop.stop()
    await shop.start()
    shop.skip(minutes=2)
    await shop.ask("history checkout")
    assert len(await news(shop)) == 1
    card = await shop.press("alice", told, "rollback")
    assert "succeeded" in (await shop.approve(card)).text and shop.live().version.revision == "v1"


async def test_one_that_regresses_is_announced_and_is_no_target_any_more(shop):
    await ships(shop, "v2", "healthy")
    shop.platform.misbehave("checkout", behaviour=ERRORS)
    shop.skip(minutes=1)
    await shop.slack.wait_for("checkout v2 regressed", channel=NEWS, button="rollback")
    await ships(shop, "v3", "healthy")
    assert "It failed: Error rate" in (await shop.ask("rollback checkout to v2")).text


async def test_trouble_long_after_a_release_is_not_blamed_on_it(shop):
    shop.platform.misbehave("checkout", behaviour=Behaviour(fault="crash"))
    await shop.recorded("v1", "failed")
    assert not await news(shop)


@pytest.mark.parametrize("request_", ["deploy checkout v2 to production", "restart checkout"])
async def test_a_regression_of_ours_is_posted_in_its_thread(shop, request_):
    verdict = await shop.change(request_)
    shop.platform.misbehave("checkout", behaviour=ERRORS)
    shop.skip(minutes=1)
    told = await shop.slack.wait_for("regressed", thread=verdict, button="rollback")
    assert "no longer counts as stable" in told.text
    assert not await news(shop) and (await shop.events())[-2:] == ["succeeded", "regressed"]


async def test_a_secret_that_spans_lines_is_redacted_before_the_tail_is_cut(shop, monkeypatch):
    body = [f"q{n}x" * 8 for n in range(14)]
    key = ["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END " + "PRIVATE KEY-----", "FATAL: bad key"]
    monkeypatch.setattr("backends.demo.writer.pod_lines", lambda _, start, end: [(end, each) for each in key])
    await ships(shop, "crash", "failed")
    [told] = await news(shop)
    assert "FATAL: bad key" in told and body[-1] not in told


async def test_history_says_what_ran_how_it_did_and_who_changed_it(shop):
    await shop.change("deploy checkout v2 to production")
    await edits(shop, tool="k9s", POOL="5")
    await ships(shop, "crash", "failed", tool="helm")
    await shop.change("rollback checkout")
    await shop.stop()
    await shop.start()
    said = (await shop.ask("history checkout")).text
    rows = [
        "rolled back to v2 by @alice",
        "crash deployed with helm\nFailed, served",
        "rolled back from. 3 of 3 new pods exited with code 1.",
        "env POOL edited on v2 with k9s\nStable, served 16 min",
        "v2 deployed by @alice\nHealthy",
        "v1 was already running\nStable",
        "The release to go back to is v1.",
    ]
    assert [row for row in rows if row not in said] == [], said
    assert sorted(rows, key=said.index) == rows


async def test_a_moved_tag_is_another_release(shop):
    await ships(shop, "v2")
    good = shop.live().version.release
    shop.platform.move_tag("v2")
    shop.platform.revisions["v2"] = Behaviour(fault="crash")
    await ships(shop, "v2", "failed")
    await shop.change("rollback checkout")
    assert shop.live().version.release == good
