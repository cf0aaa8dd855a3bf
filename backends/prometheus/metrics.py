"""One service's readings, and what the samples behind them cover."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from backends.cancellation import gather
from backends.contract import Coverage, Refused, Traffic
from backends.prometheus import coverage, slips
from backends.prometheus.client import Prometheus
from backends.prometheus.expressions import Expression, Selector
from backends.prometheus.queries import fill, literal_pattern

CHART_POINTS = 120
CHART_WINDOW = timedelta(minutes=1)  # holds the two samples that a rate needs at common scrape intervals
_SUM = re.compile(r"\s*sum\b")


@dataclass(frozen=True)
class ServiceMetrics:
    source: Prometheus
    variables: Mapping[str, str]
    requests: str | None
    errors: str | None

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> Traffic | None:
        if self.requests is None or self.errors is None or (instances is not None and not instances):
            return None
        queries = [self._fill(each, instances, window) for each in (self.requests, self.errors)]
        if all(map(_SUM.match, queries)):  # anything else might be a scalar
            requests, errors = (
                [each.value for each in found] for found in await self.source.vectors(queries)
            )
        else:
            requests, errors = await gather(*map(self.source.instant, queries))
        if not requests or not math.isfinite(sum(requests) + sum(errors)):
            return None
        # A counter of errors often has no series until the first error.
        return Traffic(requests=sum(requests), errors=sum(errors))

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        if instances is not None and not instances:
            return None
        with suppress(
            Refused
        ):  # The server says best what is wrong with a query, and `coverage` refuses it too.
            query = self._read(query, window).counting_from_zero(self._requested(window))
        numbers = await self.source.instant(self._fill(query, instances, window))
        if len(numbers) > 1:
            raise Refused(
                f"The query gives {len(numbers)} series, not one. Wrap it in max(), min() or sum()."
            )
        return numbers[0] if numbers else None

    async def coverage(self, query: str | None, instances: Sequence[str], window: timedelta) -> Coverage:
        def filled(text: str, names: Sequence[str] | None = instances) -> str:
            return self._fill(text, names, window)

        if not (text := query or self.requests):
            return Coverage(until=None)
        read = self._read(text, window)
        found = read.selectors
        asked = [coverage.newest_of(each.text, each.pod_label) for each in found]
        defaulted = [self._read(each, window) for each in read.guarded] if query else []
        if query is None and self.errors:
            defaulted = [errors := self._read(self.errors, window)]  # No series of errors reads as none.
            asked += [errors.as_sum(errors.counting_from_zero(found, samples)) for samples in (2, 1)]
        doubted = [each for part in defaulted for each in part.selectors]
        answers = await self.source.vectors([filled(each) for each in (*asked, *slips.probes(doubted))])
        answers, matched = answers[: len(asked)], [bool(each) for each in answers[len(asked) :]]
        newest = coverage.sampled(found, answers[: len(found)], instances)
        if query and found and read.has_default and len(newest) < len(instances):
            witnessed = await coverage.scraped(self.source, found, self._requested(window), instances, filled)
            newest = witnessed | newest
        counted, seen = [sum(each.value for each in samples) for samples in answers[len(found) :]] or (0, 0)
        empty = await self._empty_parts(defaulted, instances, window) if query else []
        return Coverage(
            fallback=bool(empty),
            unknown_metrics=await slips.unknown(
                self.source, [name for part in empty for name in part.metrics]
            ),
            slip=await slips.find(self.source, doubted, matched, filled),
            until=min((newest[name] for name in instances if name in newest), default=None),
            missing=tuple(name for name in instances if found and name not in newest),
            early_errors=counted,
            unread_errors=max(0, seen - counted),
        )

    async def _empty_parts(
        self, parts: Sequence[Expression], instances: Sequence[str], window: timedelta
    ) -> list[Expression]:
        """The parts of a query that give nothing, so that their `or vector(…)` supplies the value."""
        queries = (f"count({each.counting_from_zero(self._requested(window))})" for each in parts)
        answers = await self.source.vectors([self._fill(each, instances, window) for each in queries])
        return [part for part, samples in zip(parts, answers, strict=True) if not samples]

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        if self.errors is None:
            return None
        found = self._read(self.errors, window).selectors
        queries = [f"count(last_over_time({each.text}[$window]))" for each in found]
        asked = (self.source.instant(self._fill(each, None, window)) for each in queries or [self.errors])
        return any(await gather(*asked))

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        if self.requests is None or self.errors is None or end <= start:
            return []
        step = math.ceil((end - start).total_seconds() / CHART_POINTS)
        window = max(CHART_WINDOW, timedelta(seconds=step))
        requests, errors = await gather(
            self.source.over_time(self._fill(self.requests, None, window), start, end, step),
            self.source.over_time(self._fill(self.errors, None, window), start, end, step),
        )
        return [
            (datetime.fromtimestamp(at, UTC), errors.get(at, 0.0) / count)
            for at, count in sorted(requests.items())
            if count > 0
        ]

    def _read(self, query: str, window: timedelta) -> Expression:
        return Expression(query, {**self.variables, "window": _seconds(window)})

    def _requested(self, window: timedelta) -> Sequence[Selector]:
        """Requests are counted at every scrape, so they show when an instance was scraped."""
        with suppress(Refused):
            return self._read(self.requests, window).selectors if self.requests else ()
        return ()

    def _fill(self, query: str, instances: Sequence[str] | None, window: timedelta) -> str:
        pods = "|".join(map(literal_pattern, instances)) if instances else self.variables.get("pods", ".*")
        return fill(query, {**self.variables, "pods": pods, "window": _seconds(window)})


def _seconds(window: timedelta) -> str:
    return f"{max(1, math.ceil(window.total_seconds()))}s"
