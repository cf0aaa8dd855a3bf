"""The one judge of our rollouts and scales, of everyone else's releases, and of canaries. No I/O.

It takes an observation, what was seen before, the gates' readings and the time. Callers differ only
in their terms.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import Cohort, Observation
from bot.config.settings import Verify
from bot.domain.progress import Watch
from bot.domain.quantities import span
from bot.domain.readings import OLDEST_SAMPLE, Readings
from bot.releases import health
from bot.releases.health import Failure

OLDEST_OBSERVATION = timedelta(seconds=45)


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What counts against a cohort. An instance with no hope always does."""

    verify: Verify
    noun: str  # "new pod"
    relapse: bool = True  # an instance that was ready and then died
    blocked: bool = True  # trouble of the whole workload, such as a quota
    shaky: bool = False  # most instances failing their probes for a whole hold
    passed_before: bool = False  # then a gate fails only by more than chance
    ready_by: datetime | None = None
    held_by: datetime | None = None  # for instances that were ready in time


@dataclass(frozen=True)
class Judgement:
    watch: Watch  # to give at the next look
    held: bool  # every instance has been ready for the whole hold
    passed: bool  # and every gate agrees
    failure: Failure | None
    readings: Readings | None  # with those that are too old made inconclusive


def judge(
    seen: Observation,
    cohort: Cohort,
    before: Watch,
    readings: Readings | None,
    terms: Terms,
    now: datetime,
) -> Judgement:
    """With no `readings`, nothing passes. A hold starts no sooner than `now`, and ends by `seen.taken_at`."""
    watch = health.remember(before, cohort, seen.settled or cohort is seen.canary, now)
    moment, noun, hold = seen.taken_at or now, terms.noun, terms.verify.hold
    held = watch.steady_since is not None and moment - watch.steady_since >= hold
    shaky = terms.shaky and watch.shaky_since is not None and moment - watch.shaky_since >= hold
    if readings and held and watch.steady_since:
        readings = readings.covering(max(watch.steady_since + hold, now - OLDEST_SAMPLE), now)
    failure = (
        health.hopeless(cohort, noun)
        or (health.relapse(before, cohort, noun) if terms.relapse else None)
        or (health.blocked(seen) if terms.blocked else None)
        or (health.not_ready(cohort, seen, noun) if shaky else None)
        or (_failed_gate(cohort, readings, terms, held) if readings else None)
        or (None if held else _late(seen, cohort, watch, terms, moment))
    )
    passed = (
        held
        and now - moment <= OLDEST_OBSERVATION
        and not failure
        and readings is not None
        and readings.passed
    )
    return Judgement(watch, held, passed, failure, readings)


def _failed_gate(cohort: Cohort, readings: Readings, terms: Terms, held: bool) -> Failure | None:
    words = readings.failure("after" if terms.passed_before else "due" if held else "hold")
    return Failure(words, next(iter(cohort.ready), None)) if words else None


def _late(seen: Observation, cohort: Cohort, watch: Watch, terms: Terms, now: datetime) -> Failure | None:
    deadline = terms.held_by if watch.steady_since else terms.ready_by
    if not deadline or now < deadline:
        return None
    waiting = health.not_ready(cohort, seen, terms.noun)
    cause = "They did not stay ready." if watch.steady_since else waiting.cause
    return Failure(f"Not ready after {span(terms.verify.timeout)}: {cause}", waiting.culprit)
