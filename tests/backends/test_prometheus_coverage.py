"""What a reading covers, on a real Prometheus that is given a past."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from backends.contract import Cohort, Instance, Unreachable, Version
from backends.prometheus import Prometheus, ServiceMetrics
from backends.prometheus.queries import allows_no_data, selectors
from bot.cli.doctor_gates import _error_rate
from bot.config.settings import ErrorRate, Verify
from bot.releases import gates
from tests.backends.kubernetes.rig import host
from tests.backends.test_prometheus import ERRORS, REQUESTS
from tests.lab.cluster import eventually
from tests.lab.loopback import serving
from tests.postgres import free_port


@pytest.mark.parametrize(
    ("query", "found"),
    [
        (REQUESTS, [('http_requests_total{namespace="$namespace",pod=~"$pods"}', "pod")]),
        (
            "a{x='}'} / b:c{instance =~ `${pods}`}",
            [("a{x='}'}", ""), ("b:c{instance =~ `${pods}`}", "instance")],
        ),
        ('${service}_total{pod=~"$pods"}', [('${service}_total{pod=~"$pods"}', "pod")]),
        ('rate(a{p="1"}[5m] offset 1w) + b{p="2"} @ 0 # c{p="3"}', []),
        ('label_replace(up, "a", "x{y}", "b", "")', []),
        ("max(${service}_depth)", []),
    ],
)
def test_selectors(query, found):
    assert selectors(query) == found


def test_a_query_may_say_what_no_data_means():
    queries = [
        "sum(a{}) or vector(0)",
        "sum(a{}) or on() vector(0)",
        "absent(a{})",
        'a{b="or vector"} or c{}',
    ]
    assert list(map(allows_no_data, queries)) == [True, True, True, False]


@pytest.fixture
async def history(tmp_path):
    """Gives the metrics of a server that has these counts: by pod and code, and by seconds ago."""

    async def load(series):
        now, listen = time.time(), f"127.0.0.1:{free_port()}"
        page = "".join(
            f'http_requests_total{{namespace="shop",pod="{pod}",code="{code}"}} '
            f"{count} {int((now - ago) * 1000)}\n"
            for (pod, code), counts in series.items()
            for ago, count in counts.items()
        )

        async def scraped(request):
            return web.Response(text=page)

        job = {"job_name": "a", "scrape_interval": "1s"}
        job["static_configs"] = [{"targets": [await stack.enter_async_context(serving(scraped))]}]
        (config := tmp_path / "prometheus.yaml").write_text(json.dumps({"scrape_configs": [job]}))
        server = await asyncio.create_subprocess_exec(
            "prometheus",
            *(
                f"--config.file={config}",
                f"--storage.tsdb.path={tmp_path}/data",
                f"--web.listen-address={listen}",
            ),
            stderr=asyncio.subprocess.DEVNULL,
        )
        stack.push_async_callback(server.wait)
        stack.callback(server.kill)
        stack.push_async_callback((source := Prometheus(f"http://{listen}", host())).close)

        async def loaded():
            with suppress(Unreachable):
                return await source.instant("http_requests_total")

        await eventually(loaded, 30)
        return ServiceMetrics(source, {"namespace": "shop"}, REQUESTS, ERRORS)

    async with AsyncExitStack() as stack:
        yield load


STEADY = {60: 0, 30: 750, 0: 1500}


@pytest.mark.cluster  # the lab has the program
@pytest.mark.parametrize(
    ("series", "state", "words"),
    [
        ({("a", "200"): STEADY, ("b", "200"): STEADY}, "passed", "0% of"),
        ({("a", "200"): STEADY, ("b", "200"): {60: 0, 57: 650}}, "inconclusive", "has had no sample for"),
        ({("a", "200"): STEADY}, "inconclusive", "no current samples from 1 of 2 instances, such as b"),
        (
            {("a", "200"): STEADY, ("b", "200"): STEADY, ("b", "500"): {0: 750}},
            "inconclusive",
            "another scrape",
        ),
        (
            {("a", "200"): STEADY, ("b", "200"): STEADY, ("b", "500"): {30: 750, 0: 750}},
            "failed",
            "above the limit",
        ),
        ({("a", "200"): STEADY, ("b", "200"): STEADY, ("b", "500"): {0: 1}}, "passed", "0% of"),
        (
            {("a", "200"): STEADY, ("b", "200"): STEADY, ("b", "500"): {60: 750, 30: 750, 0: 750}},
            "passed",
            "0% of",
        ),
    ],
    ids=[
        "whole",
        "stops early",
        "a pod lacks",
        "errors appear",
        "and stop",
        "one error",
        "errors before readiness",
    ],
)
async def test_a_gate_passes_only_on_whole_and_current_samples(history, series, state, words):
    began = datetime.now(UTC)
    metrics = await history(series)
    pods = [Instance(name=name, ready=True, ready_since=began - timedelta(seconds=80)) for name in "ab"]
    cohort = Cohort(version=Version(revision="v2", artifact="v2"), desired=2, instances=pods)
    readings = await gates.sample(Verify(error_rate=ErrorRate()), metrics, cohort, now := datetime.now(UTC))
    [reading] = readings.covering(began - timedelta(seconds=5), now).each
    assert reading.state == state and words in reading.words


@pytest.mark.cluster
@pytest.mark.parametrize(("code", "warned"), [("500", False), ("error", True)])
async def test_doctor_warns_of_an_errors_query_that_has_never_matched(history, code, warned):
    metrics = await history({("a", "200"): STEADY, ("a", code): {900: 1}})
    finding = await _error_rate("Gate", ErrorRate(), metrics)
    assert finding.ok and ("has matched nothing" in finding.detail) == warned
