"""Notices that nothing serves, and that something does again. No I/O."""

from datetime import datetime, timedelta
from typing import Literal

from backends.contract import Observation
from bot.config.settings import Verify
from bot.domain.progress import Outage

SHORTEST = timedelta(seconds=5)
News = Literal["down", "back"]


def advance(outage: Outage, seen: Observation, verify: Verify, now: datetime) -> tuple[Outage, News | None]:
    if seen.is_down:
        outage = outage.model_copy(update={"since": outage.since or now, "back_since": None})
    elif not seen.serving:
        return Outage(waking=True), None
    elif outage.told:  # a pod that is ready between its crashes ends nothing
        outage = outage.model_copy(update={"back_since": outage.back_since or now})
    else:
        return Outage(), None
    if not (moment := due(outage, verify)) or (seen.taken_at or now) < moment:
        return outage, None
    if seen.is_down:
        return outage.model_copy(update={"told": "announced"}), "down"
    return Outage(), "back" if outage.told == "announced" else None


def told_with_failure(outage: Outage, seen: Observation, now: datetime) -> Outage:
    return (
        Outage(since=outage.since or now, told="with a failure")
        if seen.is_down and not outage.told
        else outage
    )


def due(outage: Outage, verify: Verify) -> datetime | None:
    """When time alone makes news."""
    grace = max(verify.hold, SHORTEST)
    if outage.told or not outage.since:
        return outage.back_since and outage.back_since + grace
    return outage.since + (verify.timeout if outage.waking else grace)
