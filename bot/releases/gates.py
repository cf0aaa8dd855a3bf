"""Measures a cohort against its gates. A gate passes, fails or is inconclusive; no data never passes."""

import asyncio
import math
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from backends.cancellation import gather
from backends.contract import BackendError, Cohort, Metrics, Traffic
from bot.config.settings import ErrorRate, Gate, Verify
from bot.domain.quantities import percent

PATIENCE = 4.0
RECENT = timedelta(minutes=2)
LONGEST_WINDOW = timedelta(hours=6)
SIGMAS = 3


@dataclass(frozen=True)
class Reading:
    state: Literal["passed", "failed", "inconclusive"]
    words: str  # the measurement and the threshold
    rate: float | None = None
    by_chance: bool = False  # over the limit, but by no more than a few unlucky requests


@dataclass(frozen=True)
class Readings:
    each: Sequence[Reading] = ()

    @property
    def passed(self) -> bool:
        return all(reading.state == "passed" for reading in self.each)

    @property
    def error_rate(self) -> float | None:
        return next((reading.rate for reading in self.each if reading.rate is not None), None)

    def failure(self, phase: Literal["hold", "due", "after"]) -> str | None:
        """At the end of the hold a limit is a limit.

        Before and after it the gates are sampled again and again, so chance alone would cross a limit
        sooner or later. During the hold, other gates may still be warming up.
        """
        for reading in self.each:
            counts = phase == "due" or (
                not reading.by_chance and (phase == "after" or reading.rate is not None)
            )
            if reading.state == "failed" and counts:
                return reading.words
        return None

    def __str__(self) -> str:
        return " ".join(reading.words for reading in self.each)


def has_gates(verify: Verify) -> bool:
    return bool(verify.error_rate or any(verify.gates.values()))


def judge_errors(gate: ErrorRate, traffic: Traffic | None, main: Traffic | None = None) -> Reading:
    if traffic is None or not math.isfinite(traffic.requests + traffic.errors):
        return Reading(
            "inconclusive", "The error rate is unknown: the metrics have no data for these instances."
        )
    if traffic.requests < gate.min_requests:
        return Reading(
            "inconclusive",
            f"The error rate is unknown: {int(traffic.requests)} requests, and {gate.min_requests} "
            "are needed.",
        )
    compared = main is not None and main.requests >= gate.min_requests
    beside = f", against {percent(main.rate)} on the main workload" if main and compared else ""
    words = f"Error rate {percent(traffic.rate)} of {traffic.requests:,.0f} requests{beside}"
    if traffic.rate > gate.max:
        lucky = not _clearly_above(traffic, gate.max)
        return Reading("failed", f"{words}, above the limit of {percent(gate.max)}.", traffic.rate, lucky)
    if main and compared and _clearly_above(traffic, 2 * max(main.errors, 1) / main.requests):
        return Reading("failed", f"{words}, which is clearly worse.", traffic.rate)
    return Reading("passed", f"{words} (limit {percent(gate.max)}).", traffic.rate)


def judge_value(name: str, gate: Gate, value: float | None) -> Reading:
    if value is None or math.isnan(value):
        return Reading("inconclusive", f"Gate {name} has no data.")
    if gate.max is not None and value > gate.max:
        return Reading("failed", f"Gate {name} is {value:.4g}, above the limit of {gate.max:g}.")
    if gate.min is not None and value < gate.min:
        return Reading("failed", f"Gate {name} is {value:.4g}, below the minimum of {gate.min:g}.")
    limits = [
        f"{word} {limit:g}" for word, limit in (("min", gate.min), ("max", gate.max)) if limit is not None
    ]
    return Reading("passed", f"Gate {name} is {value:.4g} ({', '.join(limits)}).")


def _clearly_above(traffic: Traffic, share: float) -> bool:
    expected = traffic.requests * share
    return traffic.errors > expected + SIGMAS * math.sqrt(expected) + 1


async def sample(
    verify: Verify, metrics: Metrics | None, cohort: Cohort, now: datetime, main: Cohort | None = None
) -> Readings:
    if not has_gates(verify):
        return Readings()
    if not metrics:
        return Readings(
            [Reading("inconclusive", "The gates cannot be measured: the config has no metrics block.")]
        )
    names = [instance.name for instance in cohort.ready]
    if not names:
        return Readings([Reading("inconclusive", "The gates cannot be measured: nothing is ready.")])
    # A StatefulSet reuses its pods' names, so a window must not reach back to before they were ready.
    ages = [now - (instance.ready_since or now - RECENT) for instance in cohort.ready]
    age = timedelta(seconds=max(1, int(min(*ages, LONGEST_WINDOW).total_seconds())))
    recent = min(age, max(verify.hold, RECENT))

    async def errors(gate: ErrorRate) -> Reading:
        window, traffic = recent, await metrics.traffic(names, recent)
        if age > recent and (not traffic or traffic.requests < gate.min_requests):  # a quiet service
            window, traffic = age, await metrics.traffic(names, age)
        baseline = (
            await metrics.traffic([i.name for i in main.ready], window) if main and main.ready else None
        )
        return judge_errors(gate, traffic, baseline)

    async def value(name: str, gate: Gate) -> Reading:
        return judge_value(name, gate, await metrics.value(gate.query, names, recent))

    asked = [_patiently("The error rate", errors(verify.error_rate))] if verify.error_rate else []
    asked += [_patiently(f"Gate {name}", value(name, gate)) for name, gate in verify.gates.items() if gate]
    return Readings(await gather(*asked))


async def _patiently(subject: str, reading: Awaitable[Reading]) -> Reading:
    try:
        async with asyncio.timeout(PATIENCE):
            return await reading
    except TimeoutError:
        return Reading("inconclusive", f"{subject} is unknown: the metrics did not answer in {PATIENCE:g} s.")
    except BackendError as error:
        return Reading("inconclusive", f"{subject} is unknown. {error}")
