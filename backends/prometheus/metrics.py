"""One service's readings, and what the samples behind them cover."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from backends.cancellation import gather
from backends.contract import Coverage, Refused, Traffic
from backends.prometheus.client import Prometheus
from backends.prometheus.queries import allows_no_data, fill, literal_pattern, selectors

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
        numbers = await self.source.instant(self._fill(query, instances, window))
        if len(numbers) > 1:
            raise Refused(
                f"The query gives {len(numbers)} series, not one. Wrap it in max(), min() or sum()."
            )
        return numbers[0] if numbers else None

    async def coverage(self, query: str | None, instances: Sequence[str], window: timedelta) -> Coverage:
        if query is not None and allows_no_data(query):
            return Coverage(until=None)
        found = selectors(query or self.requests or "")
        found = [each for each in found if each.pod_label] or found
        asked = [f"max by ({each.pod_label}) (timestamp({each.text}))" for each in found]
        asked += self._first_samples() if query is None else ()
        answers = await self.source.vectors([self._fill(each, instances, window) for each in asked])
        newest: dict[str, datetime] = {}
        for selector, samples in zip(found, answers, strict=False):
            for sample in samples:
                name = sample.labels.get(selector.pod_label, "")
                newest[name] = max(newest.get(name, sample.as_time), sample.as_time)
        by_pod = bool(found and found[0].pod_label)
        sampled = {name: newest.get(name if by_pod else "") for name in instances}
        early, unread = [sum(each.value for each in samples) for samples in answers[len(found) :]] or (0, 0)
        return Coverage(
            until=min(filter(None, sampled.values()), default=None),
            missing=tuple(name for name, until in sampled.items() if found and not until),
            early_errors=early,
            unread_errors=unread,
        )

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        if self.errors is None:
            return None
        queries = [f"count(last_over_time({each.text}[$window]))" for each in selectors(self.errors)]
        asked = (self.source.instant(self._fill(each, None, window)) for each in queries or [self.errors])
        return any(await gather(*asked))

    def _first_samples(self) -> list[str]:
        """`increase` starts from a counter's first sample, but one that appears late began at zero."""
        requests, errors = selectors(self.requests or ""), selectors(self.errors or "")
        if not (
            len(requests) == len(errors) == 1 and re.match(r"\s*sum\s*\(\s*increase\b", self.errors or "")
        ):
            return []
        (every, label), failed = requests[0], errors[0].text
        samples = f"count_over_time({failed}[$window])"
        scrapes = f"max by ({label}) (count_over_time({every}[$window]))"
        late = f"({samples} < on ({label}) group_left {scrapes})"
        return [
            f"sum({failed} and ({late} {test}) unless {failed} offset $window)" for test in ("> 1", "== 1")
        ]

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

    def _fill(self, query: str, instances: Sequence[str] | None, window: timedelta) -> str:
        pods = "|".join(map(literal_pattern, instances)) if instances else self.variables.get("pods", ".*")
        seconds = max(1, math.ceil(window.total_seconds()))
        return fill(query, {**self.variables, "pods": pods, "window": f"{seconds}s"})
