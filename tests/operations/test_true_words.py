"""Verdicts, cards and health say only what fresh and whole evidence shows, on the simulated platform."""

import asyncio

import pytest

from backends.demo import Behaviour
from bot.releases import overview, records
from tests.mcp.test_mcp import MCP, TOKENS, connect, result
from tests.operations.test_rollback import typed

GATE = {"error_rate": {"max": "2%"}}
CRASH, UNREADY = Behaviour(fault="crash"), Behaviour(fault="unready")


@pytest.mark.parametrize(
    "gate", [GATE, {"gates": {"p99": {"query": "latency", "max": 1}}}], ids=["errors", "other"]
)
async def test_metrics_that_stop_during_the_hold_pass_nothing(world, gate):
    world.platform.revisions["v2"] = Behaviour(sampled_for=1, error_rate=0.3, after=2, values={"latency": 0})
    await world.start(verify=gate | {"hold": "4s", "timeout": "8s"})
    verdict = (await world.change("deploy checkout v2 to production")).text
    assert "is unverified" in verdict and "has had no sample for 7 s" in verdict
    world.skip(minutes=20)
    await asyncio.sleep(2)
    await world.recorded("v2", "unproven")


async def test_pods_that_are_stopping_still_run(world):
    world.platform.revisions["v1"] = Behaviour(stops_in=10)
    await world.start()
    card = await world.card("scale checkout to 0")
    approving = asyncio.create_task(typed(world, card))
    await world.slack.wait_for("3 pods are still stopping", thread=card)
    assert "is stopping" in (await world.ask("status checkout")).text
    assert "after 10 s: 0 replicas\nNo pods are running." in (await approving).text


async def test_a_pod_that_never_stops_leaves_a_scale_down_unverified_until_it_does(world):
    world.platform.revisions["v1"] = Behaviour(stops_in=30)
    await world.start()
    verdict = await world.change("scale checkout to 2", timeout=25)
    assert "is unverified" in verdict.text and "1 pod is still stopping" in verdict.text
    await world.slack.wait_for("is now confirmed", thread=verdict, timeout=30)


@pytest.mark.parametrize("main", ["at zero", "serving"])
async def test_a_card_says_what_will_serve(world, main):
    await world.start()
    await world.change("deploy checkout v2 to production canary 1")
    assert (
        "2 pods of v1 and 1 pod of the canary v2 will serve" in (await world.card("scale checkout to 2")).text
    )
    if main == "serving":
        assert "3 pods of v1 will serve" in (await world.card("rollback checkout")).text
        return
    world.platform.scale("checkout", replicas=0)
    card = await world.card("rollback checkout")
    assert "Nothing will serve afterwards" in card.text and "kept" not in card.text
    assert "Nothing is serving." in (await typed(world, card)).text


async def test_an_automatic_rollback_never_removes_all_that_serves(world):
    await world.start(verify=GATE | {"on_failure": "rollback"})
    verdict = await world.change("deploy checkout v2 to production canary 1")
    world.platform.scale("checkout", replicas=0)
    [pod] = world.platform.workload("checkout").canary.pods
    pod.behaviour = Behaviour(error_rate=0.5)
    told = await world.slack.wait_for("I did not roll back", thread=verdict, timeout=30)
    assert "Nothing will serve" in told.text and len(world.platform.writes) == 1


@pytest.mark.parametrize("few", [25, 0], ids=["few services", "many"])
@pytest.mark.parametrize(
    ("behaviour", "state"), [(Behaviour(error_rate=0.34), "degraded"), (UNREADY, "down")]
)
async def test_status_the_overview_app_home_and_agents_agree(world, monkeypatch, few, behaviour, state):
    monkeypatch.setattr(overview, "FEW", few)
    world.environ |= TOKENS
    await world.start(verify=GATE | {"hold": "15s"}, mcp=MCP)
    await world.recorded("v1", "stable")
    world.platform.misbehave("checkout", behaviour=behaviour)
    world.skip(minutes=5 if state == "degraded" else 0)
    assert f"1 {state}, 1 healthy" in (await world.ask("status")).text
    assert "checkout in production" in (await world.slack.open_home("bob")).text.partition("Unhealthy")[2]
    assert f"is {state}" in (await world.ask("status checkout")).text
    async with connect(world) as client:
        assert (await result(client, "status", service="checkout"))["state"] == state
        assert (await result(client, "status"))["services"][0]["state"] == state


async def test_a_service_that_is_down_comes_first_and_is_announced_once(world):
    world.platform.seed("checkout", replicas=1)
    await world.start()
    await world.recorded("v1", "stable")
    world.platform.deploy("payments-api", revision="crash")
    world.platform.misbehave("checkout", behaviour=UNREADY)
    told = await world.slack.wait_for("checkout in production is down", channel="#incident")
    assert "readiness probe" in told.text
    assert (await world.ask("status")).text.startswith("🚨 1 down, 1 failing\nDown\ncheckout")
    await world.stop()
    await world.start()
    await asyncio.sleep(10)
    world.platform.misbehave("checkout", behaviour=Behaviour())
    await world.slack.wait_for("is serving again", channel="#incident")
    assert len(world.slack.messages("#incident")) == 2


async def test_starting_from_zero_is_no_outage(world):
    world.platform.seed("checkout", replicas=0)
    world.platform.startup = 12
    await world.start()
    await world.recorded("v1", "unproven")
    world.platform.scale("checkout", replicas=1)
    await world.recorded("v1", timeout=20)
    assert not world.slack.messages("#incident")


async def test_a_silent_watch_earns_no_health(world):
    await world.start(verify={"stable_after": "30s"})
    world.platform.deploy("checkout", revision="v2")
    await world.recorded("v2", "healthy")
    world.platform._watchers.clear()
    world.platform.misbehave("checkout", behaviour=CRASH)
    world.platform.deploy("checkout", revision="crash")
    await world.recorded("crash", "failed", timeout=40)
    async with world.bot.runtime.store.read() as tx:
        history = await records.history(tx, world.bot.runtime.config.services["checkout", "production"])
    assert history.named("v2").health == "healthy"
    assert "1 down" in (await world.ask("status")).text


async def test_a_failed_verdict_is_corrected_in_both_directions_and_then_left_alone(world):
    await world.start(verify={"hold": "2s"})
    card = await world.card("deploy checkout crash to production")
    await world.approve(card)
    for behaviour, words in (
        (Behaviour(), "has recovered"),
        (CRASH, "is failing again"),
        (Behaviour(), None),
    ):
        world.platform.misbehave("checkout", behaviour=behaviour)
        await (world.slack.wait_for(words, thread=card, timeout=20) if words else asyncio.sleep(15))
    assert len(await world.audit(event="corrected")) == 2 and "later look found it failing" in card.text


async def test_a_failed_change_that_was_replaced_is_not_corrected(world):
    await world.start()
    await world.change("deploy checkout crash to production")
    await world.change("rollback checkout")
    await asyncio.sleep(10)
    assert not await world.audit(event="corrected")


async def test_a_rollback_returns_to_what_still_serves_and_offers_the_older_one(world):
    await world.start()
    await world.recorded("v1", "stable")
    await world.change("deploy checkout v2 to production")
    card = await world.press("alice", await world.change("deploy checkout crash to production"), "rollback")
    assert "crash → v2" in card.text and card.text.count("kept") == 1
    [older] = [button.label for button in card.buttons if button.label.startswith("Roll back to v1")]
    await world.slack.click("alice", card, older)
    await world.slack.wait_for("This also replaces 3 pods of v2, still serving.", thread=card)


async def test_logs_say_how_far_back_they_reach_and_a_filter_matches_what_is_shown(world):
    await world.start()
    world.platform.say("checkout", lines=['{"msg": "gone", "status": 503}'])
    for wanted in ("status=503", ": 503"):
        assert "gone status=503" in (await world.ask(f'logs checkout filter "{wanted}"')).text
    assert "Try a longer period" in (await world.ask('logs checkout filter "absent"')).text
    await world.change("deploy checkout v2 to production")
    answer = (await world.ask('logs checkout filter "gone"')).text
    assert "reaches back only to 2026-03-02 09:00" in answer and "longer period" not in answer
