import base64
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web

from backends.contract import Refused, Traffic, Unreachable
from backends.prometheus import Prometheus, ServiceMetrics
from backends.prometheus.queries import fill
from tests.backends.kubernetes.rig import Rig, host
from tests.lab.cluster import eventually
from tests.lab.loopback import serving

REQUESTS = 'sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods"}[$window]))'
ERRORS = 'sum(increase(http_requests_total{namespace="$namespace",pod=~"$pods",code=~"5.."}[$window]))'
WINDOW = timedelta(seconds=30)


@pytest.mark.parametrize(
    ("query", "value", "filled"),
    [
        ('x{a="$service"}', 'a"} or y{b="', r'x{a="a\"} or y{b=\""}'),
        ("x{a='${service}-b'}", "it's\\", r"x{a='it\'s\\-b'}"),
        ('x{a=~"$service"}', "a.b", r'x{a=~"a\\.b"}'),
        ("x{a!~ `$service`}", "a.b", r"x{a!~ `a\.b`}"),
        ("${service}_total[$window]", "web", "web_total[5s]"),
        ('label_replace(x, "a", "$1 $services", "b", "(.*)") # it\'s $service', "web", None),
    ],
)
def test_values_stay_inside_their_strings(query, value, filled):
    assert fill(query, {"service": value, "window": "5s"}) == (filled or query)


@pytest.mark.parametrize(("query", "value"), [("$service", "a-b"), ("x{a=`$service`}", "a`b")])
def test_a_value_that_cannot_be_quoted_is_refused(query, value):
    with pytest.raises(Refused, match="double quotes"):
        fill(query, {"service": value})


@pytest.fixture
async def stand_in():
    """Answers a query such as `1,NaN` with one series for each value."""
    headers = []

    async def handle(request):
        headers.append(request.headers)
        query = (await request.post())["query"]
        if query.startswith("status"):
            return web.Response(status=int(query[6:]))
        result = [{"value": [0, value]} for value in query.split(",") if value != "none"]
        return web.json_response({"status": "success", "data": {"resultType": "vector", "result": result}})

    sources = []

    def connect(environ=None, folder=".", **options):
        sources.append(Prometheus(f"http://{address}/", host(environ, folder), **options))
        return sources[-1]

    async with serving(handle) as address:
        yield connect, headers
        for source in sources:
            await source.close()


@pytest.mark.parametrize(
    ("requests", "errors", "traffic"),
    [
        ("60,40", "5", Traffic(requests=100, errors=5)),
        ("100", "none", Traffic(requests=100, errors=0)),
        ("none", "5", None),
        ("NaN", "NaN", None),
        ("+Inf", "0", None),
    ],
)
async def test_only_the_error_count_defaults_to_zero(stand_in, requests, errors, traffic):
    metrics = ServiceMetrics(stand_in[0](), {}, requests, errors)
    assert await metrics.traffic(["a"], WINDOW) == traffic
    assert await metrics.traffic([], WINDOW) is None


async def test_a_gate_needs_one_number(stand_in):
    metrics = ServiceMetrics(stand_in[0](), {}, None, None)
    assert [await metrics.value(query, None, WINDOW) for query in ("0.5", "NaN", "none")] == [0.5, None, None]
    for query, error in (
        ("1,2", Refused),
        ("status401", Refused),
        ("status503", Unreachable),
        ("status200", Unreachable),
    ):
        with pytest.raises(error):
            await metrics.value(query, None, WINDOW)


async def test_logins(stand_in, tmp_path):
    connect, headers = stand_in
    rotating = connect(folder=tmp_path, token_file="token", tenant="shop")
    for token in ("one", "two"):
        (tmp_path / "token").write_text(token + "\n")
        await rotating.instant("1")
    await connect({"T": "three"}, token_env="T").instant("1")
    await connect({"P": "four"}, username="bot", password_env="P").instant("1")
    expected = ["Bearer one", "Bearer two", "Bearer three", "Basic " + base64.b64encode(b"bot:four").decode()]
    assert ([each["Authorization"] for each in headers], headers[0]["X-Scope-OrgID"]) == (expected, "shop")
    with pytest.raises(Refused, match="T is not set"):
        await connect(token_env="T").instant("1")


async def test_the_reference_queries_on_a_real_prometheus(cluster):
    tags = {"web": "v1", "web-worker": "errors", "quiet": "idle"}
    await cluster.apply(*(cluster.manifest(name, tag) for name, tag in tags.items()))
    rig, source = Rig(cluster), Prometheus(cluster.prometheus, host())
    healthy, failing, idle = (
        ServiceMetrics(source, rig.service(name).binding.labels, REQUESTS, ERRORS) for name in tags
    )

    async def busy(metrics):
        traffic = await metrics.traffic(None, WINDOW)
        return traffic if traffic and traffic.requests > 100 else None

    async def charted(metrics):  # a chart's last step can come before a new series has two samples
        now = datetime.now(UTC)
        return await metrics.error_rates(now - WINDOW, now)

    try:
        assert 0.2 < (await eventually(lambda: busy(failing))).rate < 0.4
        assert (await eventually(lambda: busy(healthy))).errors == 0  # web-worker's pods are not web's
        assert await eventually(lambda: idle.traffic(None, WINDOW)) == Traffic(requests=0, errors=0)
        assert await idle.value(f"{REQUESTS} / {REQUESTS}", None, WINDOW) is None
        pod = (await cluster.pods("web-worker"))[0]["metadata"]["name"]
        assert (await failing.traffic([pod, 'odd."name'], WINDOW)).errors > 0
        assert await failing.traffic([".*"], WINDOW) is None
        assert 0.2 < (await eventually(lambda: charted(failing)))[-1][1] < 0.4
        commented = ServiceMetrics(source, failing.variables, f"{REQUESTS} # all", f"{REQUESTS} # the same")
        assert (await commented.traffic(None, WINDOW)).rate == 1
        scalars = ServiceMetrics(source, failing.variables, f"scalar({REQUESTS})", "7")
        assert (await scalars.traffic(None, WINDOW)).errors == 7
        with pytest.raises(Refused, match="parse error"):
            await healthy.value("sum(", None, WINDOW)
    finally:
        await source.close()
