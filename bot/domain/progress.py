"""What a worker remembers between looks, stored so that another process can carry on."""

from datetime import datetime, timedelta
from typing import Literal

from backends.contract import Evidence, Json, Value
from bot.domain.diagnosis import Found
from bot.domain.plans import Verdict
from bot.domain.replies import Text


class Outage(Value):
    """A time with nothing serving."""

    since: datetime | None = None
    told: Literal["announced", "with a failure"] | None = None
    back_since: datetime | None = None
    waking: bool = False  # it was scaled to zero, and has not served since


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
    outage: Outage = Outage()  # outlasts the rollout
    suspended: bool | None = None  # of a schedule
    clock: tuple[str, datetime] | None = None  # the process that looked last, and its clock's epoch
    stepped: timedelta = timedelta()  # how far that clock has been set forward during the watch


class Progress(Value):
    receipts: tuple[Json, ...] = ()  # one for each step that has landed
    written_at: datetime | None = None  # when the last of them did
    intent: Json | None = None  # the next step may have been sent
    state_before: str | None = None  # of the service, just before the first write
    watch: Watch | None = None
    words: Text = ()  # for the card: how far it is, or why a scheduled change waits
    held_at: datetime | None = None  # when a scheduled change was last found to be held up
    corrected: Verdict | None = None  # what a later look made of its verdict
    correction: str = ""
    unconfirmed: bool = False  # its put-back came from a backup, and waits for a person
    followed_at: datetime | None = None  # when its pull request was last read
    rereads: tuple[str, ...] = ()  # timed operations whose services restart once this put-back has arrived


class CardProgress(Value):
    checked: int = -1  # the last wave that was found clear to start
    asked_at: datetime | None = None  # when a person was asked whether to go on
    continued_at: datetime | None = None  # when one last said so
    accepted: tuple[str, ...] = ()  # operations that did not succeed, and yet do not stop the rest
    halted: Text = ()  # why no more will start
    preview_again: bool = False  # it went stale, or missed its time, before anything started
    restored: bool = False  # it came from a backup, so it may have run although no row says so


class Outcome(Value):
    verdict: Verdict
    summary: str
    cause: str | None = None  # of a failure, without what was true only at that moment
    evidence: Evidence = Evidence()
    link: str | None = None
    error_rate: float | None = None
    written: bool = True  # False when it is certain that nothing changed
    may_arrive: bool = False  # nothing has changed yet, but the platform keeps the write, as Git does
    went_live: bool = False  # then the release tracker follows it
    blames_release: bool = False
    barriers: tuple[str, ...] = ()  # in the way of the automatic rollback
    steerable: bool = False  # a staged release is still under way, and can be promoted or aborted
    likely: Found | None = None  # the first cause that a diagnosis found for a failure
    members: tuple[str, ...] = ()  # the verdict of each other service that moved
