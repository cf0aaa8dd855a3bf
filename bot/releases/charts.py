"""Gathers what a chart of error rate shows. Drawing it is the chat system's business."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

from backends.contract import BackendError, Metrics
from bot.config.resolved import Service
from bot.domain.replies import Chart, Upload
from bot.releases import records
from bot.runtime import Runtime

PERIOD = timedelta(hours=1)
PATIENCE = 5.0
FEW_POINTS = 10
MARGIN = timedelta(minutes=1)  # data can begin or end this far from the nearest point


async def error_rate_chart(runtime: Runtime, service: Service) -> Upload | None:
    """None when there is nothing to draw. A missing picture is never worth an error."""
    metrics, gate, now = (
        runtime.fleet.binding(service).metrics,
        service.rules.verify.error_rate,
        runtime.clock.now(),
    )
    if not (metrics and gate and service.rules.charts):
        return None
    try:
        async with asyncio.timeout(PATIENCE):
            points = await _points(metrics, now)
    except (BackendError, TimeoutError):
        return None
    if len(points) < 2:
        return None
    async with runtime.store.read() as tx:
        periods = (await records.history(tx, service)).periods
    markers = [
        (period.began, runtime.store.redact("edit" if period.kind == "edit" else period.version.revision))
        for period in periods
        if period.began >= points[0][0]
    ]
    chart = Chart(points=tuple(points), limit=gate.max, markers=tuple(markers))
    return Upload(name=f"{service.name}-error-rate.png", title=f"Error rate of {service}", chart=chart)


async def _points(metrics: Metrics, now: datetime) -> Sequence[tuple[datetime, float]]:
    """A new service's data spans few of an hour's steps. Asking for just that time gives finer steps."""
    points = await metrics.error_rates(now - PERIOD, now)
    if len(points) >= FEW_POINTS:
        return points
    first, last = (points[0][0], points[-1][0]) if points else (now, now)
    return max(points, await metrics.error_rates(first - MARGIN, min(last + MARGIN, now)), key=len)
