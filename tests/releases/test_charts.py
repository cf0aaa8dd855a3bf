"""The chart of error rate. As Prometheus does, the stand-in answers only at the steps of the query."""

from datetime import timedelta

import pytest
from aiohttp import web

from backends.demo.telemetry import Telemetry
from backends.prometheus import Prometheus, ServiceMetrics
from bot.releases.charts import error_rate_chart
from tests.backends.kubernetes.rig import host
from tests.lab.loopback import serving


@pytest.fixture
async def chart_of(world, monkeypatch):
    """Draws checkout, as if it had had traffic only between two numbers of seconds ago."""
    served = {}

    async def answer(request):
        form = await request.post()
        steps = range(int(form["start"]), int(form["end"]) + 1, int(form["step"]))
        count = {"requests": "100", "errors": "5"}[form["query"]]
        values = [[at, count] for at in steps if served["from"] <= at <= served["to"]]
        return web.json_response({"status": "success", "data": {"result": [{"values": values}]}})

    async def draw(first, last):
        now = world.clock.now().timestamp()
        served.update({"from": now - first, "to": now - last})
        runtime = world.bot.runtime
        return await error_rate_chart(runtime, runtime.config.services["checkout", "production"])

    async with serving(answer) as address:
        source = Prometheus(f"http://{address}", host())
        metrics = ServiceMetrics(source, {}, "requests", "errors")
        monkeypatch.setattr(Telemetry, "error_rates", lambda _, *period: metrics.error_rates(*period))
        await world.start(verify={"error_rate": {"max": "2%"}})
        yield draw
        await source.close()


@pytest.mark.parametrize(("first", "last"), [(5, 0), (19, 0), (100, 0), (3500, 0), (1810, 1790)])
async def test_it_covers_the_time_that_there_is_data_for(chart_of, first, last):
    points = (await chart_of(first, last)).chart.points
    assert timedelta(seconds=0.6 * (first - last)) <= points[-1][0] - points[0][0]
    assert {rate for _, rate in points} == {0.05}


async def test_with_no_data_in_the_last_hour_there_is_no_chart(chart_of):
    assert await chart_of(9000, 4000) is None
