from contextlib import aclosing
from datetime import timedelta

import pytest

from backends.contract import (
    Deploy,
    Owned,
    Refused,
    Restart,
    Restore,
    Scale,
    StartCanary,
    Target,
    Unclear,
    Undo,
    Unreachable,
)
from backends.demo import Behaviour, DemoPlacement, DemoPlatform
from backends.demo.telemetry import PASSWORD
from backends.redaction import Redactor
from backends.testing import Journal, apply
from tests.backends.virtual_time import VirtualClock

TARGET = Target("shop", "production", DemoPlacement())
MINUTE = timedelta(minutes=1)


@pytest.fixture
def platform():
    return DemoPlatform(VirtualClock(), startup=2)


@pytest.fixture
def shop(platform):
    return platform.bind(TARGET)


@pytest.mark.parametrize(
    ("revision", "seconds", "ready", "trouble", "old"),
    [
        ("v2", 1, 0, None, 1),
        ("v2", 2, 3, None, 0),
        ("crash", 2, 0, ("crash", True), 1),
        ("oom", 2, 0, ("oom", True), 1),
        ("unready", 600, 0, ("probe", False), 1),
        ("latecrash", 11, 3, None, 0),
        ("latecrash", 12, 0, ("crash", True), 0),
    ],
)
async def test_pods_follow_their_revision(platform, revision, seconds, ready, trouble, old):
    platform.deploy("shop", revision=revision)
    await platform.clock.sleep(seconds)
    seen = platform.observe("shop")
    found = seen.live.instances[0].trouble
    assert (len(seen.live.ready), found and (found.kind, found.hopeless), len(seen.previous)) == (
        ready,
        trouble,
        old,
    )


async def test_error_rates_have_a_past(platform, shop):
    now = platform.clock.now()
    platform.deploy("shop", revision="errors", at=now - 10 * MINUTE)
    assert (await shop.metrics.traffic(None, MINUTE)).rate == pytest.approx(0.2)
    rates = [rate for _, rate in await shop.metrics.error_rates(now - 30 * MINUTE, now)]
    assert (rates[0], rates[-1], len(rates)) == (pytest.approx(0.001), pytest.approx(0.2), 60)


async def test_a_canary_is_measured_alone_and_no_traffic_is_no_data(platform, shop):
    platform.revisions["slow"] = Behaviour(error_rate=0.5, values={"p99": 3})
    await apply(shop, await shop.prepare(StartCanary(revision="slow", count=1)))
    await platform.clock.sleep(120)
    seen = platform.observe("shop")
    canary, main = ([each.name for each in cohort.instances] for cohort in (seen.canary, seen.live))
    assert (await shop.metrics.traffic(canary, MINUTE)).rate == pytest.approx(0.5)
    assert (await shop.metrics.traffic(main, MINUTE)).rate == pytest.approx(0.001)
    assert [await shop.metrics.value("p99", pods, MINUTE) for pods in (canary, main)] == [3, None]
    platform.seed("shop", revision="idle")
    assert await shop.metrics.traffic(None, MINUTE) is None
    platform.metrics_down = True
    with pytest.raises(Unreachable):
        await shop.metrics.traffic(None, MINUTE)


async def test_pods_can_turn_bad_without_a_rollout(platform, shop):
    platform.misbehave("shop", behaviour=Behaviour(error_rate=0.3))
    await platform.clock.sleep(60)
    assert (await shop.metrics.traffic(None, 2 * MINUTE)).rate == pytest.approx(0.1505)


async def test_logs_hold_a_trace_and_a_secret_that_redaction_finds(platform, shop):
    platform.seed("shop", revision="errors")
    platform.say("shop", lines=["hello"])
    text = "\n".join(
        line for stream in (await shop.logs.read(15 * MINUTE, 10**6)).streams for line in stream.lines
    )
    assert all(part in text for part in ("Traceback", '"status": 500', "hello", PASSWORD))
    assert PASSWORD not in Redactor()(text)


async def test_a_restore_keeps_edits_only_when_asked_and_hides_their_values(platform, shop):
    platform.seed("shop", env={"OLD": "1"})
    first = platform.observe("shop").live.version
    platform.deploy("shop", revision="v2", barrier="migration 12")
    second = platform.observe("shop").live.version
    platform.edit_env("shop", env={"POOL": "fifty", "OLD": None}, behaviour=Behaviour(fault="crash"))
    kept = await shop.prepare(Restore(version=first, keep_edits_since=second))
    dropped = await shop.prepare(Restore(version=first))
    assert (kept.version.snapshot["env"], dropped.version.snapshot["env"]) == (
        {"POOL": "fifty"},
        {"OLD": "1"},
    )
    assert [each.field for each in dropped.differences] == ["image", "env OLD", "env POOL"]
    assert "fifty" not in str(dropped.differences)
    assert (second.barrier, dropped.version.barrier) == ("migration 12", None)
    await apply(shop, kept)
    await platform.clock.sleep(2)
    assert platform.observe("shop").live.instances[0].trouble.kind == "crash"


async def test_an_owner_is_paused_and_resumed(platform, shop):
    platform.set_owner("shop", owner="Argo CD application shop", can_pause=True)
    assert (await shop.prepare(Restart())).steps
    with pytest.raises(Owned) as refusal:
        await shop.prepare(Deploy(revision="v2"))
    assert refusal.value.can_pause
    plan = await shop.prepare(Deploy(revision="v2"), pause_sync=True)
    await apply(shop, plan)
    await apply(shop, await shop.prepare(Undo(record=plan.resume)))
    assert [write.kind for write in platform.writes] == ["pause", "deploy", "resume"]


async def test_an_autoscaler_at_work_does_not_make_a_plan_stale(platform, shop):
    platform.set_autoscaler("shop", bounds=(2, 5))
    plan = await shop.prepare(Scale(replicas=8))
    platform.scale("shop", replicas=4)
    await apply(shop, plan)
    assert platform.observe("shop").autoscaler == "HPA shop (8 to 8)"
    await apply(shop, await shop.prepare(Undo(record=plan.undo)))
    assert platform.observe("shop").autoscaler == "HPA shop (2 to 5)"


@pytest.mark.parametrize(
    ("landed", "knowable", "answer"),
    [(True, True, {"generation": 2}), (False, True, "no"), (True, False, "unknown")],
)
async def test_a_lost_answer(platform, shop, landed, knowable, answer):
    plan, journal = await shop.prepare(Deploy(revision="v2")), Journal()
    platform.lose_next_answer(landed=landed, knowable=knowable)
    with pytest.raises(Unclear):
        await apply(shop, plan, journal)
    assert await shop.writer.landed(plan.steps[0], journal.operation, journal.intents[0]) == answer
    assert [write.operation for write in platform.writes] == [journal.operation] * landed


async def test_a_refused_write_changes_nothing(platform, shop):
    platform.refuse_next_write()
    with pytest.raises(Refused):
        await apply(shop, await shop.prepare(Deploy(revision="v2")))
    assert (platform.writes, platform.observe("shop").live.version.revision) == ([], "v1")


async def test_watch_wakes_for_what_time_alone_changes(platform):
    platform.deploy("shop", revision="latecrash")
    async with aclosing(platform.watch([TARGET])) as events:
        assert [len((await anext(events)).seen.live.ready) for _ in range(3)] == [0, 3, 0]


async def test_a_change_that_is_not_in_the_table_is_refused_even_if_it_extends_one(shop):
    class Drain(Restart):
        pass

    assert shop.handles(Restart) and not shop.handles(Drain)
    with pytest.raises(Refused, match="has no Drain change"):
        await shop.prepare(Drain())
