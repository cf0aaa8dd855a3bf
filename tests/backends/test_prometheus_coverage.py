"""What a reading covers, on a real Prometheus that is given a past."""

import asyncio
import json
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from backends.contract import Cohort, Instance, Refused, Unreachable, Version
from backends.prometheus import Prometheus, ServiceMetrics
from backends.prometheus.expressions import Expression
from bot.cli.doctor_gates import _error_rate, _value
from bot.config.settings import ErrorRate, Gate, Verify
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
            [("a{x='}'}", ""), ("b:c{instance=~`${pods}`}", "instance")],
        ),
        ('${service}_total{pod=~"$pods"}', [('web_total{pod=~"$pods"}', "pod")]),
        ('rate(a{p="1"}[5m] offset 1w) + b{p="2"} @ 0 # c{p="3"}', []),
        ('label_replace(up, "a", "x{y}", "b", "")', [("up{}", "")]),
        ("max_over_time(a[5m:] offset 1h) + sum by (b) (c)", [("c{}", "")]),
        (r'{"a.b", c=~"\\Qd\"\\E"}', [(r'{__name__="a.b",c=~"\\Qd\"\\E"}', "")]),
        ("max(${service}_depth)", [("web_depth{}", "")]),
    ],
)
def test_selectors(query, found):
    read = Expression(query, {"service": "web", "window": "1m"})
    assert [(each.text, each.pod_label) for each in read.selectors] == found


@pytest.mark.parametrize(
    ("query", "cause"),
    [("increase_pure(a[1m])", "standard PromQL"), ("(" * 10**5 + "a", "more than 100 operators")],
    ids=["dialect", "deep"],
)
def test_a_query_that_cannot_be_checked_is_refused(query, cause):
    with pytest.raises(Refused, match=cause):
        Expression(query, {})


def test_a_query_may_say_what_no_data_means():
    queries = [
        "sum(a{}) or vector(0)",
        "sum(a{}) or on() vector(0)",
        "absent(a{})",
        'a{b="or vector"} or c{}',
    ]
    assert [Expression(each, {}).has_default for each in queries] == [True, True, True, False]


@pytest.fixture
async def history(tmp_path):
    """Gives the metrics of a server with these counts: by pod, code and any metric, and by seconds ago."""

    async def load(series):
        now, listen = time.time(), f"127.0.0.1:{free_port()}"
        page = "".join(
            f'{"".join(name) or "http_requests_total"}{{namespace="shop",pod="{pod}",code="{code}"}} '
            f"{count} {int((now - ago) * 1000)}\n"
            for (pod, code, *name), counts in series.items()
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
                return await source.instant("count(last_over_time(up[1m]))")

        await eventually(loaded, 30)
        return ServiceMetrics(source, {"namespace": "shop", "pods": "a|b"}, REQUESTS, ERRORS)

    async with AsyncExitStack() as stack:
        yield load


STEADY = {60: 0, 30: 750, 0: 1500}


async def judged(metrics, began, **verify):
    pods = [Instance(name=name, ready=True, ready_since=began - timedelta(seconds=80)) for name in "ab"]
    cohort = Cohort(version=Version(revision="v2", artifact="v2"), desired=2, instances=pods)
    readings = await gates.sample(Verify(**verify), metrics, cohort, now := datetime.now(UTC))
    [reading] = readings.covering(began - timedelta(seconds=5), now).each
    return reading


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
    reading = await judged(await history(series), began, error_rate=ErrorRate())
    assert reading.state == state and words in reading.words


@pytest.mark.cluster
@pytest.mark.parametrize(("code", "warned"), [("500", False), ("error", True)])
async def test_doctor_warns_of_an_errors_query_that_has_never_matched(history, code, warned):
    metrics = await history({("a", "200"): STEADY, ("a", code): {900: 1}})
    finding = await _error_rate("Gate", ErrorRate(), metrics)
    assert finding.ok and ("has matched nothing" in finding.detail) == warned


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("selector", "words"),
    [
        ('panics_total{pod=~"$pods"}', "since there has been no metric panics_total in"),
        ('http_requests_total{pod=~"$pods",code="500"}', "fallback, since no series matched."),
        ('http_requests_total{pod=~"$pods"}', "(max 1e+06)."),
    ],
)
async def test_a_gate_and_doctor_say_when_the_value_is_the_fallback(history, selector, words):
    began = datetime.now(UTC)
    metrics = await history({("a", "200"): STEADY, ("b", "200"): STEADY})
    gate = Gate(query=f"sum(rate({selector}[$window])) or vector(0)", max=1e6)
    reading, finding = (
        await judged(metrics, began, gates={"g": gate}),
        await _value("Gate", "g", gate, metrics),
    )
    for said in (reading.words, finding.detail):
        assert words in said and ("fallback" in said) == ("since" in words)
    assert bool(finding.fix) == ("no metric" in words)


@pytest.mark.cluster
async def test_a_misspelt_count_of_errors_never_passes(history):
    began = datetime.now(UTC)
    series = both("http_requests_total", STEADY, "200") | both("http_4xx_total", STEADY)
    metrics = await history(series | both("cache_read_errors_total", STEADY))
    for selector, slip in {
        'http_reqests_total{pod=~"$pods"}': "no metric http_reqests_total, but there is http_requests_total",
        'http_requests{pod=~"$pods",code="500"}': "no metric http_requests, but there is http_requests_total",
        'http_requests_total{pod=~"$pods",status=~"5.."}': "http_requests_total has no label status",
        'http_requests_total{status="500"}': "http_requests_total has no label status",
        'http_requests_total{pod=~"$pods",code=~"5.."}': None,
        'http_requests_total{pod=~"$pods",error_type!=""}': None,
        'http_5xx_total{pod=~"$pods"}': None,
        'cache_write_errors_total{pod=~"$pods"}': None,
    }.items():
        query = f"sum(increase({selector}[$window]))"
        gate, counting = Gate(query=f"{query} or vector(0)", max=5), replace(metrics, errors=query)
        for reading, finding in (
            (await judged(metrics, began, gates={"g": gate}), await _value("Gate", "g", gate, metrics)),
            (
                await judged(counting, began, error_rate=ErrorRate()),
                await _error_rate("Gate", ErrorRate(), counting),
            ),
        ):
            assert (reading.state, finding.ok) == (("inconclusive", False) if slip else ("passed", True))
            assert not slip or (slip in reading.words and slip in finding.detail)
        verify, window = Verify(error_rate=ErrorRate()), timedelta(minutes=5)
        now = await gates.errors_now(verify, counting, ["a", "b"], window, now=datetime.now(UTC))
        assert bool(now.problem) == bool(slip), selector


FAILED = 'http_requests_total{pod=~"$pods",code="500"}'
SHAPES = [
    f"sum by (pod) (increase({FAILED}[$window]))",
    f"round(sum(increase({FAILED}[$window])) or vector(0)) # A comment.",
    f"sum(rate({FAILED}[$window])) * 80",
    f"scalar(sum(irate({FAILED}[80s]))) * 80",
    f'sum(increase({FAILED}[$window])) + (sum(increase(other_total{{pod=~"$pods"}}[$window])) or vector(0))',
    f'{REQUESTS} - sum(increase(http_requests_total{{pod=~"$pods",code="200"}}[$window]))',
    f"sum({FAILED} - {FAILED} offset $window)",
    f"sum({FAILED}) - sum({FAILED} offset $window)",
    f"sum(max_over_time({FAILED}[$window]) - min_over_time({FAILED}[$window]))",
    f"increase(sum({FAILED})[$window:5s])",
    'sum(increase({__name__="http_requests_total",code=~`5\\d\\d`}[$window]))',
]


@pytest.mark.cluster
async def test_a_new_counters_first_errors_are_counted_in_any_shape_of_query(history):
    began = datetime.now(UTC)
    metrics = await history({("a", "200"): STEADY, ("b", "200"): STEADY, ("b", "500"): {30: 750, 0: 750}})
    for query in SHAPES:
        rate = await judged(replace(metrics, errors=query), began, error_rate=ErrorRate())
        assert rate.state == "failed", query
        alone = replace(metrics, requests=None, errors=None)
        assert await alone.value(query, ["a", "b"], timedelta(seconds=80)) == pytest.approx(750, rel=0.1), (
            query
        )


OLD, GONE = {260: 0, 200: 0}, {700: 0, 600: 0}
NO_ERRORS = 'sum(increase(errors_total{pod=~"$pods"}[$window])) or vector(0)'


def both(metric, counts, code=""):
    return {(pod, code, metric): counts for pod in "ab"}


@pytest.mark.cluster
@pytest.mark.parametrize(
    ("query", "series", "state"),
    [
        ("max(depth)", both("depth", {0: 1}), "passed"),
        ("max(depth)", both("depth", OLD), "inconclusive"),
        ('max(depth{pod=~"$pods"}) + max(lag)', both("depth", {0: 1}) | both("lag", OLD), "inconclusive"),
        (NO_ERRORS, both("errors_total", {30: 0, 0: 0}), "passed"),
        (NO_ERRORS, both("errors_total", OLD), "inconclusive"),
        (NO_ERRORS, both("errors_total", GONE) | both("kube_pod_info", {0: 1}), "inconclusive"),
        (NO_ERRORS, both("up", {0: 1}), "passed"),
        (NO_ERRORS, both("up", {0: 0}) | both("kube_pod_info", {0: 1}), "inconclusive"),
        (NO_ERRORS, {("a", "", "up"): {0: 1}} | both("kube_pod_info", {0: 1}), "inconclusive"),
        (NO_ERRORS, both("http_requests_total", STEADY, "200"), "passed"),
        (NO_ERRORS, both("http_requests_total", OLD, "200"), "inconclusive"),
        (NO_ERRORS, both("kube_pod_info", {0: 1}), "passed"),
        (NO_ERRORS, {}, "inconclusive"),
        ("sum(rate(errors_total[5m])) or vector(0)", both("errors_total", GONE), "inconclusive"),
        ("sum(rate(errors_total[5m])) or vector(0)", {}, "passed"),
    ],
)
async def test_a_gate_with_no_braces_or_with_a_default_needs_current_samples(history, query, series, state):
    began = datetime.now(UTC)
    reading = await judged(await history(series), began, gates={"it": Gate(query=query, max=5)})
    assert reading.state == state, reading.words
