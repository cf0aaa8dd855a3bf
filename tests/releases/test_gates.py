"""A gate passes, fails or is inconclusive, and missing data never passes."""

import asyncio
import gc
from datetime import timedelta
from math import inf, nan

import pytest

from backends.contract import Coverage, Traffic, Unreachable
from backends.demo import Behaviour
from bot.config.settings import ErrorRate, Gate, Verify
from bot.domain.readings import Readings
from bot.releases import gates
from tests.releases.test_health import at, cohort, down, up

GATE = {"error_rate": {"max": "2%"}}
LATENCY = {"gates": {"p99": {"query": "latency", "max": 0.5}}}


def traffic(requests, errors=0):
    return Traffic(requests=requests, errors=errors)


@pytest.mark.parametrize(
    ("measured", "main", "state", "words"),
    [
        (None, None, "inconclusive", "no data"),
        (traffic(nan), None, "inconclusive", "no data"),
        (traffic(100, nan), None, "inconclusive", "no data"),
        (traffic(inf), None, "inconclusive", "no data"),
        (traffic(0), None, "inconclusive", "0 requests, and 20 are needed"),
        (traffic(19.9, 19), None, "inconclusive", "19 requests"),
        (traffic(20), None, "passed", "0% of 20 requests (limit 2%)"),
        (traffic(1000, 20), None, "passed", "2%"),
        (traffic(1000, 21), None, "failed", "2.1% of 1,000 requests, above the limit of 2%"),
        (traffic(10_000, 150), traffic(90_000, 90), "failed", "against 0.1% on the main workload"),
        (traffic(10_000, 150), traffic(90_000, 1200), "passed", "on the main workload"),
        (traffic(100, 1), traffic(90_000, 0), "passed", "1%"),
        (traffic(10_000, 150), traffic(5), "passed", "requests (limit"),
    ],
)
def test_the_error_rate(measured, main, state, words):
    reading = gates.judge_errors(ErrorRate(), measured, main)
    assert reading.state == state and words in reading.words


@pytest.mark.parametrize(
    ("value", "state"),
    [
        (None, "inconclusive"),
        (nan, "inconclusive"),
        (inf, "failed"),
        (0, "failed"),
        (1, "passed"),
        (2, "passed"),
        (3, "failed"),
    ],
)
def test_a_further_gate(value, state):
    assert gates.judge_value("p99", Gate(query="q", min=1, max=2), value).state == state


@pytest.mark.parametrize(
    ("reading", "phases"),
    [
        (gates.judge_errors(ErrorRate(), traffic(100, 30)), ["hold", "due", "after"]),
        (gates.judge_errors(ErrorRate(), traffic(25, 1)), ["due"]),
        (gates.judge_value("p99", Gate(query="q", max=1), 2), ["due", "after"]),
        (gates.judge_errors(ErrorRate(), None), []),
    ],
    ids=["clearly bad", "one unlucky request", "may be warming up", "no data"],
)
def test_when_a_reading_ends_a_rollout(reading, phases):
    readings = Readings([reading])
    assert [phase for phase in ("hold", "due", "after") if readings.failure(phase)] == phases
    assert not readings.passed


class Meter:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    async def traffic(self, instances, window):
        self.asked.append((instances, window.total_seconds()))
        return await self.answer(window)

    async def coverage(self, query, instances, window):
        return Coverage(until=None)


async def test_only_ready_new_pods_are_measured_and_a_quiet_service_gets_a_longer_window():
    async def quiet(window):
        return traffic(window / timedelta(minutes=1))

    meter, pods = Meter(quiet), cohort(up("a", -9000), up("b", -3600), down("c"))
    assert (await gates.sample(Verify(**GATE), meter, pods, at(0))).passed
    assert meter.asked == [(["a", "b"], 120), (["a", "b"], 3600)]


async def test_metrics_that_hang_fail_or_are_missing_are_inconclusive(monkeypatch):
    async def broken(_):
        raise Unreachable("Prometheus is down.")

    monkeypatch.setattr(gates, "PATIENCE", 0.01)
    meters = {
        "did not answer": Meter(lambda _: asyncio.sleep(9)),
        "is down": Meter(broken),
        "no metrics": None,
    }
    for words, meter in meters.items():
        readings = await gates.sample(Verify(**GATE), meter, cohort(up()), at(60))
        assert words in str(readings) and not readings.passed and not readings.failure("due")


async def test_a_gate_decides_the_verdict_and_status_shows_the_rate(world):
    world.platform.revisions["sluggish"] = Behaviour(values={"latency": 0.9})
    world.platform.revisions["v2"] = Behaviour(values={"latency": 0.2})
    await world.start(verify=GATE | LATENCY)
    good = (await world.change("deploy checkout v2 to production")).text
    assert "succeeded" in good and "Error rate 0.1%" in good and "Gate p99 is 0.2 (max 0.5)" in good
    assert "0.1% of" in (await world.ask("status checkout")).text
    for revision, cause in (("errors", "above the limit of 2%"), ("sluggish", "p99 is 0.9, above the limit")):
        verdict = await world.change(f"deploy checkout {revision} to production")
        assert "failed after" in verdict.text and cause in verdict.text and "rollback" in verdict.action_ids


@pytest.mark.parametrize(
    ("behaviour", "down_", "words"),
    [
        (Behaviour(requests_per_second=0, values={"latency": 0}), False, "no data for these"),
        (Behaviour(requests_per_second=0.001, values={"latency": 0}), False, "and 20 are needed"),
        (Behaviour(values={"latency": nan}), False, "Gate p99 has no data"),
        (Behaviour(), False, "Gate p99 has no data"),
        (Behaviour(values={"latency": 0}), True, "metrics do not answer"),
    ],
    ids=["no series", "too few", "NaN", "one gate has no series", "down"],
)
async def test_missing_data_is_sampled_until_the_timeout_and_ends_unverified(world, behaviour, down_, words):
    world.platform.revisions["v2"], world.platform.metrics_down = behaviour, down_
    await world.start(verify=GATE | LATENCY | {"on_failure": "rollback", "timeout": "10m"})
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Waiting for the gates", thread=card)
    world.skip(minutes=10)
    verdict = await world.verdict(card)
    assert "is unverified" in verdict.text and words in verdict.text and "rollback" in verdict.action_ids
    await world.recorded("v2", "unproven")
    assert len(world.platform.writes) == 1


async def test_metrics_that_come_back_in_time_give_a_real_verdict(world):
    world.platform.metrics_down = True
    await world.start(verify=GATE)
    card = await world.card("deploy checkout v2 to production")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Waiting for the gates", thread=card)
    world.platform.metrics_down = False
    assert "succeeded" in (await world.verdict(card)).text


async def test_a_sample_that_is_cancelled_at_once_leaves_no_coroutine_behind():
    task = asyncio.create_task(gates.sample(Verify(**GATE), object(), cohort(up("a")), at(60)))
    asyncio.get_running_loop().call_soon(task.cancel)
    with pytest.raises(asyncio.CancelledError):
        await task
    del task
    gc.collect()  # The warning of a coroutine that was never awaited fails the test.
