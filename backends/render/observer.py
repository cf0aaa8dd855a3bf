"""Reads one service: its state, its logs and its request counts."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from backends.contract import (
    BackendError,
    Coverage,
    Difference,
    Evidence,
    Instance,
    Json,
    LogSnapshot,
    LogStream,
    Observation,
    Traffic,
    Version,
)
from backends.render.api import Api, Rejected
from backends.render.reading import Reading, compare, describe, observe
from backends.render.shapes import (
    DeployEntry,
    DeployRecord,
    EventEntry,
    LogLine,
    LogPage,
    RunningInstance,
    Series,
    Service,
    parse,
    stamp,
)

PAGE = 100  # the most that the API gives
MOST_DEPLOY_PAGES = 5
MOST_LOG_PAGES = 10  # a third of a minute's rate limit
RESOLUTION = timedelta(seconds=30)  # the finest that request counts come in


class ServiceObserver:
    def __init__(self, api: Api, service_id: str) -> None:
        self.api = api
        self.path = f"/services/{service_id}"
        self._id = service_id
        self._last: Reading | None = None
        self._writes = 0
        self._reading = asyncio.Lock()
        self._counts: tuple[datetime, timedelta, dict[datetime, Traffic]] | None = None

    async def service(self) -> Service:
        return parse(Service, await self.api.get(self.path))

    async def deploys(self, until: Callable[[DeployRecord], bool]) -> list[DeployRecord]:
        """Newest first, through the page that holds one for which `until` is true."""
        found: list[DeployRecord] = []
        params: Json = {"limit": 20}
        for _ in range(MOST_DEPLOY_PAGES):
            page = parse(list[DeployEntry], await self.api.get(f"{self.path}/deploys", params))
            found += [entry.deploy for entry in page]
            if len(page) < params["limit"] or not page[-1].cursor or any(until(e.deploy) for e in page):
                break
            params = {"limit": PAGE, "cursor": page[-1].cursor}
        return found

    async def state(self) -> Reading:
        """The service and its deploys as they are now, which is all that a write depends on."""
        at, service = self.api.clock.now(), await self.service()
        return Reading(at, service, await self.deploys(lambda deploy: deploy.status == "live"))

    async def reading(self) -> Reading:
        """Shared for `poll_seconds`, and longer when reads run short: a check costs four of them."""
        async with self._reading:
            now, writes = self.api.clock.now(), self._writes
            keep = self.api.settings.poll_seconds * (4 if self.api.reads.used(now) > 0.5 else 1)
            if self._last and (now - self._last.at).total_seconds() < keep:
                return self._last
            state = await self.state()
            instances, events = [], []
            if state.service.has_instances:
                instances = parse(list[RunningInstance], await self._optional("instances", {}))
                since = {"startTime": stamp(now - timedelta(hours=1)), "limit": PAGE}
                events = [
                    entry.event for entry in parse(list[EventEntry], await self._optional("events", since))
                ]
                events.sort(key=lambda event: event.timestamp, reverse=True)
            reading = Reading(now, state.service, state.deploys, instances, events)
            self._last = reading if writes == self._writes else None
            return reading

    async def _optional(self, part: str, params: Json) -> object:
        try:
            return await self.api.get(f"{self.path}/{part}", params)
        except Rejected as error:
            if error.status != 404:  # older Bex lacks these routes
                raise
            return []

    async def count_at(self, moment: datetime) -> int | None:
        """The instance count at that time, if the events show that it has been changed since."""
        params = {"type": "instance_count_changed", "startTime": stamp(moment), "limit": PAGE}
        found = [entry.event for entry in parse(list[EventEntry], await self._optional("events", params))]
        changes = [each for each in found if each.type == params["type"]]
        first = min(changes, key=lambda each: each.timestamp, default=None)
        return first.details.get("fromInstances") if first else None

    def forget(self) -> None:
        self._last = None
        self._writes += 1

    async def observe(self) -> Observation:
        return observe(await self.reading())

    def compare(self, before: Version, after: Version) -> tuple[Difference, ...]:
        return compare(before, after)

    async def explain(self, instance: Instance | None) -> Evidence:
        events: tuple[str, ...] = ()
        lines: Sequence[LogLine] = ()
        with suppress(BackendError):
            reading = await self.reading()
            events = tuple(describe(event) for event in reversed(reading.events[:5]))
            current = reading.current
            start = max(reading.at - timedelta(hours=1), (current and current.created_at) or reading.at)
            params = self._log_query(reading.service, start) | {"limit": 20}
            if current and current.status in ("build_failed", "pre_deploy_failed"):
                params["type"] = "build"
            elif instance and any(each.id == instance.name for each in reading.instances):
                params["instance"] = instance.name
            lines = parse(LogPage, await self.api.get("/logs", params, limit="logs")).oldest_first
        tail = "\n".join(line.message for line in lines)
        return Evidence(events=events, log_tail=tail)

    def _log_query(self, service: Service, start: datetime) -> Json:
        times = {"startTime": stamp(start), "endTime": stamp(self.api.clock.now())}
        return {
            "ownerId": service.owner_id,
            "resource": self._id,
            "type": "app",
            "direction": "backward",
            **times,
        }

    async def read(self, since: timedelta, limit_bytes: int) -> LogSnapshot:
        service = self._last.service if self._last else await self.service()
        params = self._log_query(service, self.api.clock.now() - since) | {"limit": PAGE}
        found: dict[object, LogLine] = {}  # by id, since pages meet at a timestamp
        notes, more, size = [], True, 0
        for _ in range(MOST_LOG_PAGES):
            try:
                page = parse(LogPage, await self.api.get("/logs", params, limit="logs"))
            except BackendError as error:
                if not found:
                    raise
                notes.append(f"Older lines could not be read. {error}")
                break
            found |= {line.id or line: line for line in reversed(page.oldest_first)}
            more, size = page.has_more, size + sum(len(line.message) for line in page.logs)
            if not more or size > limit_bytes:
                break
            params |= {"startTime": page.next_start_time, "endTime": page.next_end_time}
        else:
            notes.append(f"Only the newest {len(found):,} lines were read, because of the rate limit.")

        kept: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for line in sorted(found.values(), key=lambda line: line.timestamp, reverse=True):
            if (limit_bytes := limit_bytes - len(line.message.encode("utf-8", "replace")) - 1) < 0:
                more = True
                break
            name = next((label.value for label in line.labels if label.name == "instance"), self._id)
            at = line.timestamp.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            kept[name] += [(at, text) for text in reversed(line.message.splitlines())]
        streams = [
            LogStream(name, [text for _, text in rows[::-1]], [at for at, _ in rows[::-1]], cut=more)
            for name, rows in sorted(kept.items())
        ]
        return LogSnapshot(streams, notes)

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> Traffic | None:
        now = self.api.clock.now()
        window = max(window, 4 * RESOLUTION)  # counts arrive late
        start = now - window
        if instances is not None:
            # Counts are for the whole service. A bucket is the new deploy's if it began after that went live.
            reading = await self.reading()
            serving = reading.serving
            ready = {each.name for each in observe(reading).live.instances}
            live_at = serving and (serving.finished_at or serving.updated_at)
            if not live_at or not ready.intersection(instances):
                return None
            start = max(start, live_at + RESOLUTION)
        if start > now:
            return None
        keep = timedelta(seconds=self.api.settings.poll_seconds * 3)
        if not self._counts or now - self._counts[0] >= keep or window > self._counts[1] + keep:
            self._counts = now, window, await self._requests(now - window, now, RESOLUTION)
        buckets = [traffic for at, traffic in self._counts[2].items() if at >= start]
        requests = sum(traffic.requests for traffic in buckets)
        return (
            Traffic(requests=requests, errors=sum(traffic.errors for traffic in buckets))
            if requests
            else None
        )

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        return None  # gates are PromQL, which needs a `metrics` block

    async def coverage(self, query: str | None, instances: Sequence[str], window: timedelta) -> Coverage:
        """Counts are for the whole service."""
        await self.traffic(instances, window)
        if not self._counts or not (buckets := self._counts[2]):
            return Coverage(until=None, missing=tuple(instances))
        return Coverage(until=min(max(buckets) + RESOLUTION, self._counts[0]))

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        return None

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        buckets = await self._requests(start, end, max(RESOLUTION, (end - start) / 120))
        return [(at, traffic.rate) for at, traffic in sorted(buckets.items()) if traffic.requests]

    async def _requests(self, start: datetime, end: datetime, step: timedelta) -> dict[datetime, Traffic]:
        params = {
            "resource": self._id,
            "startTime": stamp(start),
            "endTime": stamp(end),
            "resolutionSeconds": int(step.total_seconds()),
            "aggregateBy": "statusCode",
        }
        requests: dict[datetime, float] = defaultdict(float)
        errors: dict[datetime, float] = defaultdict(float)
        for series in parse(list[Series], await self.api.get("/metrics/http-requests", params)):
            code = next(
                (label.value for label in series.labels if label.field in ("statusCode", "code")), None
            )
            if code is None:
                continue  # older Bex ignores `aggregateBy`, and a bare total must not read as no errors
            for point in series.values:
                if math.isfinite(point.value):
                    requests[point.timestamp] += point.value
                    errors[point.timestamp] += point.value if code.startswith("5") else 0
        return {at: Traffic(requests=count, errors=errors[at]) for at, count in requests.items()}
