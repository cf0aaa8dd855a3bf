"""Measures instances against their gates."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from backends.cancellation import gather
from backends.contract import BackendError, Cohort, Coverage, Metrics, Traffic
from bot.config.settings import ErrorRate, Gate, Verify
from bot.domain.quantities import counted, percent, span
from bot.domain.readings import OLDEST_SAMPLE, ErrorsNow, Reading, Readings

PATIENCE = 4.0
PATIENCE_BESIDE_AN_ANSWER = 2.0  # a slow Prometheus must not hold up the rest of it
RECENT = timedelta(minutes=2)
LONGEST_WINDOW = timedelta(hours=6)
SIGMAS = 3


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


def judge_counted(
    gate: ErrorRate, traffic: Traffic | None, main: Traffic | None, covered: Coverage
) -> Reading:
    """With the errors that a new counter had at its first sample."""
    if traffic is None:
        return judge_errors(gate, None)
    traffic = _with_first_errors(traffic, covered)
    reading = judge_errors(gate, traffic, main)
    if reading.state == "passed" and _plus_errors(traffic, covered.unread_errors).rate > gate.max:
        words = (
            "The error rate is unknown: errors have just appeared, and it takes another scrape to count them."
        )
        return Reading("inconclusive", words)
    return reading


def _with_first_errors(traffic: Traffic, covered: Coverage) -> Traffic:
    return _plus_errors(traffic, max(0, covered.early_errors - traffic.errors))


def _plus_errors(traffic: Traffic, errors: float) -> Traffic:
    return Traffic(requests=traffic.requests + errors, errors=traffic.errors + errors)


def _with_coverage(subject: str, reading: Reading, covered: Coverage, names: Sequence[str]) -> Reading:
    if covered.slip and reading.state != "failed":
        return Reading(
            "inconclusive", f"{subject} is unknown: {covered.slip}. Correct its query in the config."
        )
    if covered.missing and (reading.state == "passed" or reading.by_chance):
        lacking = f"{len(covered.missing)} of {counted(len(names), 'instance')}, such as {covered.missing[0]}"
        return Reading("inconclusive", f"{subject} is unknown: there are no current samples from {lacking}.")
    return replace(reading, subject=subject, until=covered.until)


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


def with_fallback(reading: Reading, covered: Coverage) -> Reading:
    """A counter may have no series until the first error, so the words say what the value rests on."""
    if not covered.fallback or reading.state == "inconclusive":
        return reading
    why = "no series matched"
    if covered.unknown_metrics:
        why = f"there has been no metric {' or '.join(covered.unknown_metrics)} in the last 7 days"
    return replace(reading, words=f"{reading.words} That rests on the query's fallback, since {why}.")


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

    # Coverage is read first, so that a number rests on samples at least as new as that says.
    async def errors(gate: ErrorRate) -> Reading:
        for window in dict.fromkeys((recent, age)):  # the longer one is for a quiet service
            covered, traffic = (
                await metrics.coverage(None, names, window),
                await metrics.traffic(names, window),
            )
            if traffic and traffic.requests >= gate.min_requests:
                break
        baseline = (
            await metrics.traffic([i.name for i in main.ready], window) if main and main.ready else None
        )
        return _with_coverage(
            "The error rate", judge_counted(gate, traffic, baseline, covered), covered, names
        )

    async def value(name: str, gate: Gate) -> Reading:
        covered = await metrics.coverage(gate.query, names, recent)
        reading = judge_value(name, gate, await metrics.value(gate.query, names, recent))
        return _with_coverage(f"Gate {name}", with_fallback(reading, covered), covered, names)

    asked = [_patiently("The error rate", partial(errors, verify.error_rate))] if verify.error_rate else []
    asked += [
        _patiently(f"Gate {name}", partial(value, name, gate)) for name, gate in verify.gates.items() if gate
    ]
    return Readings(await gather(*asked))


async def errors_now(
    verify: Verify, metrics: Metrics | None, instances: Sequence[str], window: timedelta, *, now: datetime
) -> ErrorsNow | None:
    """None when no error rate is configured. Any traffic counts, since this warns and decides nothing."""
    if not (metrics and (gate := verify.error_rate)):
        return None
    if not instances:
        return ErrorsNow(gate.max)
    try:
        async with asyncio.timeout(PATIENCE_BESIDE_AN_ANSWER):
            covered, traffic = await gather(
                metrics.coverage(None, instances, window), metrics.traffic(instances, window)
            )
    except TimeoutError:
        return ErrorsNow(gate.max, problem="the metrics did not answer in time")
    except BackendError as error:
        return ErrorsNow(gate.max, problem=str(error))
    if covered.until and now - covered.until > OLDEST_SAMPLE:
        return ErrorsNow(gate.max, problem=f"an instance has had no sample for {span(now - covered.until)}")
    if covered.slip:
        return ErrorsNow(gate.max, problem=covered.slip)
    traffic = traffic and _with_first_errors(traffic, covered)
    reading = judge_errors(gate.model_copy(update={"min_requests": 0}), traffic)
    return ErrorsNow(gate.max, traffic, too_high=reading.state == "failed")


async def _patiently(subject: str, read: Callable[[], Awaitable[Reading]]) -> Reading:
    """It makes the coroutine itself, since a task that is cancelled early would never await one."""
    try:
        async with asyncio.timeout(PATIENCE):
            return await read()
    except TimeoutError:
        return Reading("inconclusive", f"{subject} is unknown: the metrics did not answer in {PATIENCE:g} s.")
    except BackendError as error:
        return Reading("inconclusive", f"{subject} is unknown. {error}")
