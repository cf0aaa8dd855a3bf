"""What a worker remembers between looks, stored so that another process can carry on."""

from datetime import datetime

from backends.contract import Evidence, Json, Value
from bot.domain.plans import Verdict


class Watch(Value):
    """One rollout's health so far."""

    began: datetime
    rollout: str = ""
    steady_since: datetime | None = None  # every instance has been ready since then
    shaky_since: datetime | None = None  # most instances have been failing their probes since then
    restarts: dict[str, int] = {}  # of each instance, when it was first seen ready
    newest: datetime | None = None  # when an instance last became ready, by the platform's clock
    passed_at: datetime | None = None
    operation: str | None = None  # ours that started this rollout, a restart included
    reported: bool = False  # a rollout that keeps failing is news once


class Progress(Value):
    receipts: tuple[Json, ...] = ()  # one for each step that has landed
    intent: Json | None = None  # the next step may have been sent
    watch: Watch | None = None


class Outcome(Value):
    verdict: Verdict
    summary: str
    evidence: Evidence = Evidence()
    link: str | None = None
    error_rate: float | None = None
    written: bool = True  # False when it is certain that nothing changed
    blames_release: bool = False
    barriers: tuple[str, ...] = ()  # in the way of the automatic rollback
    steerable: bool = False  # a staged release is still under way, and can be promoted or aborted
    members: tuple[str, ...] = ()  # the verdict of each other service that moved
