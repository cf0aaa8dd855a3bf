"""What measuring a gate gave. It passes, fails or is inconclusive; no data never passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Literal

from backends.contract import Traffic
from bot.domain.quantities import span

OLDEST_SAMPLE = timedelta(minutes=2)  # two scrapes at Prometheus's default interval


@dataclass(frozen=True)
class Reading:
    state: Literal["passed", "failed", "inconclusive"]
    words: str  # the measurement and the threshold
    rate: float | None = None
    by_chance: bool = False  # over the limit, but by no more than a few unlucky requests
    subject: str = "The gate"
    until: datetime | None = None  # every instance has samples up to here; None where that cannot be told

    def covering(self, moment: datetime, now: datetime) -> "Reading":
        """Samples that stop short pass nothing. What they show clearly has happened all the same."""
        clear_failure = self.state == "failed" and not self.by_chance
        if self.state == "inconclusive" or clear_failure or not self.until or self.until >= moment:
            return self
        words = f"{self.subject} is unknown: an instance has had no sample for {span(now - self.until)}."
        return replace(self, state="inconclusive", words=words, rate=None)


@dataclass(frozen=True)
class Readings:
    each: Sequence[Reading] = ()

    @property
    def passed(self) -> bool:
        return all(reading.state == "passed" for reading in self.each)

    @property
    def error_rate(self) -> float | None:
        return next((reading.rate for reading in self.each if reading.rate is not None), None)

    def covering(self, moment: datetime, now: datetime) -> "Readings":
        return Readings([reading.covering(moment, now) for reading in self.each])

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


@dataclass(frozen=True)
class ErrorsNow:
    """One look at the error rate, to show beside something else."""

    limit: float
    traffic: Traffic | None = None
    too_high: bool = False
    problem: str | None = None  # why the metrics gave no answer
