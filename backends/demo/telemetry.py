"""The logs and metrics of simulated pods, worked out from their behaviour and the time."""

import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from backends.contract import Clock, Coverage, LogSnapshot, LogStream, Traffic
from backends.demo.workload import Behaviour, Pod, Workload

PASSWORD = "hunter2-" + "simulated"  # in the logs on purpose, to show redaction
_EVERY = 5  # seconds between requests that are logged
_MOST_TICKS = 2000
_PATHS = ("/cart", "/cart/items", "/checkout", "/orders", "/prices")
_TRACE = (
    "Traceback (most recent call last):",
    '  File "/app/handlers.py", line 88, in create_order',
    "    total = pricing.total(cart)",
    '  File "/app/pricing.py", line 41, in total',
    '    rate = rates[cart["currency"]]',
    "KeyError: 'currency'",
)


def _entry(level: str, message: str, **fields: object) -> str:
    return json.dumps({"level": level, "msg": message, **fields})


def _serving_until(pod: Pod, end: datetime) -> datetime:
    if not pod.gets_ready:
        return pod.started
    return min(end, pod.ended or end, pod.fails_at if pod.crashes else end)


def pod_lines(pod: Pod, start: datetime, end: datetime) -> Iterator[tuple[datetime, str]]:
    database = f"postgres://shop:{PASSWORD}@db:5432/shop"
    yield pod.created, _entry("info", "starting", version=pod.revision)
    if pod.gets_ready:
        yield pod.started, _entry("info", "connected", database=database)
        yield pod.started, _entry("info", "listening", port=8080)
    last = int((_serving_until(pod, end) - pod.started).total_seconds() // _EVERY)
    first = max(0, int((start - pod.started).total_seconds() // _EVERY), last - _MOST_TICKS)
    for tick in range(first, last + 1) if pod.gets_ready else ():
        at, dice = pod.started + timedelta(seconds=tick * _EVERY), zlib.crc32(f"{pod.name}{tick}".encode())
        rate = pod.behaviour.error_rate if at >= pod.fails_at else 0
        if not pod.behaviour.requests_per_second or tick % 12 in (5, 6, 7):
            yield at, "GET /healthz 200"
        elif rate >= 0.01 and (tick % 12 == 0 or dice % 1000 < rate * 1000):
            yield at, _entry("error", "request failed", method="POST", path="/checkout", status=500)
            yield from ((at, line) for line in _TRACE)
        elif tick % 60 == 9:
            yield at, _entry("warn", "upstream timeout, reconnecting", database=database)
        else:
            path, took = _PATHS[dice % len(_PATHS)], 8 + dice % 90
            yield at, _entry("info", "request", method="GET", path=path, status=200, ms=took)
    if pod.behaviour.fault == "unready":
        yield pod.started, _entry("warn", "waiting for a migration to finish")
    elif pod.behaviour.fault == "oom":
        yield pod.fails_at, _entry("info", "filling the cache", megabytes=255)
    elif pod.crashes:
        yield (
            pod.fails_at,
            "FATAL: " + ("connection pool exhausted" if pod.gets_ready else "DATABASE_URL is not set"),
        )


class Telemetry:
    def __init__(self, find: Callable[[], Workload], clock: Clock, metered: Callable[[], None]) -> None:
        self._find = find
        self._clock = clock
        self._metered = metered

    async def read(self, since: timedelta, limit_bytes: int) -> LogSnapshot:
        workload, now = self._find(), self._clock.now()
        pods, streams = workload.running(now), []
        for pod in pods:
            entries = [*pod_lines(pod, now - since, now), *(workload.extra_log if pod is pods[0] else ())]
            entries = sorted((e for e in entries if now - since <= e[0] <= now), key=lambda entry: entry[0])
            room, first = limit_bytes // len(pods), len(entries)
            while first and (room := room - len(entries[first - 1][1].encode()) - 1) >= 0:
                first -= 1
            lines = [line for _, line in entries[first:]]
            times = [at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ") for at, _ in entries[first:]]
            cut = first > 0 or min(since, now - pod.started).total_seconds() > _MOST_TICKS * _EVERY
            begins = pod.created if pod.created > now - since else None
            crashed = pod.crashes and now >= pod.fails_at
            streams.append(LogStream(pod.name, lines, times, crashed, cut, begins=begins))
        return LogSnapshot(streams)

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> Traffic | None:
        now = self._clock.now()
        return _traffic(self._pods(instances), now - window, now)

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        start = self._clock.now() - window
        pods = [pod for pod in self._pods(instances) if not pod.ended or pod.ended > start]
        return max(
            (pod.behaviour.values[query] for pod in pods if query in pod.behaviour.values), default=None
        )

    async def coverage(self, query: str | None, instances: Sequence[str], window: timedelta) -> Coverage:
        now = self._clock.now()
        newest = {pod.name: pod.sampled_until(now) for pod in self._pods(instances)}
        missing = tuple(name for name in instances if name not in newest)
        return Coverage(until=min(newest.values(), default=None), missing=missing)

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        return None

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        pods, step = self._pods(None), (min(end, self._clock.now()) - start) / 60
        readings = ((at, _traffic(pods, at - step, at)) for at in (start + step * n for n in range(1, 61)))
        return [(at, traffic.rate) for at, traffic in readings if traffic]

    def _pods(self, instances: Sequence[str] | None) -> list[Pod]:
        self._metered()
        workload = self._find()
        workload.advance(self._clock.now())
        return [pod for pod in workload.pods if instances is None or pod.name in instances]


def _traffic(pods: Sequence[Pod], start: datetime, end: datetime) -> Traffic | None:
    requests = errors = 0.0
    for pod in pods:
        behaviour, until = pod.behaviour, _serving_until(pod, pod.sampled_until(end))
        served = max(0.0, (until - max(start, pod.started)).total_seconds())
        late = max(0.0, (until - max(start, pod.fails_at)).total_seconds())
        early_rate = min(Behaviour.error_rate, behaviour.error_rate)
        requests += served * behaviour.requests_per_second
        errors += (late * behaviour.error_rate + (served - late) * early_rate) * behaviour.requests_per_second
    return Traffic(requests=requests, errors=errors) if requests else None
