"""What has run in one service and environment, and what that says about each release.

The record is a list of periods, each an unbroken time of one release with one configuration. A release's
health is derived from its periods and never stored, so the two cannot disagree.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import model_validator

from backends.contract import Difference, Observation, Value, Version

# `scheduled` is a job of which no run has been seen to end. Nothing speaks against going back to it.
Health = Literal["unproven", "scheduled", "healthy", "stable", "failed"]
GOOD = ("scheduled", "healthy", "stable")


class PeriodKey(Value):
    """What tells a period from the others of its service, and never changes."""

    began: datetime
    artifact: str
    config: str

    @model_validator(mode="before")
    @classmethod
    def _from_a_period(cls, stored: Any) -> Any:
        """Up to schema 0004, a write held a whole copy of the period."""
        return stored["version"] | stored if isinstance(stored, dict) and "version" in stored else stored


class Period(Value):
    kind: Literal["found", "release", "edit"]
    release: str  # a digest or commit; the artifact stands in until the platform resolves it
    version: Version
    began: datetime
    ended: datetime | None = None
    health: Health = "unproven"
    failure: str | None = None  # the last one, kept even if health was earned again
    left: bool = False  # somebody rolled back from it
    revert: bool = False  # it began as a rollback
    barrier: str | None = None  # unlike `version.barrier`, includes one set after it began
    operation: str | None = None
    user: str | None = None
    differences: tuple[Difference, ...] = ()  # an edit's
    error_rate: float | None = None
    was_well: bool = False  # before it failed
    log_patterns: tuple[str, ...] | None = None  # of the errors that it logged while it was good

    @property
    def key(self) -> PeriodKey:
        return PeriodKey(began=self.began, artifact=self.version.artifact, config=self.version.config)

    @property
    def served_well(self) -> bool:
        return self.was_well or self.health in ("healthy", "stable")

    @property
    def tool(self) -> str:
        return "Handrail" if self.operation else self.version.tool or "an unknown tool"


@dataclass(frozen=True)
class Release:
    id: str
    version: Version  # its last healthy snapshot, if it has one
    period: Period  # that snapshot's
    health: Health = "unproven"
    left: bool = False
    failure: str | None = None
    served: timedelta = timedelta()
    error_rate: float | None = None

    @property
    def revision(self) -> str:
        return self.version.revision

    @property
    def described_health(self) -> str:
        health = "never seen healthy" if self.health == "unproven" else self.health
        return f"{health}, rolled back from" if self.left else health


@dataclass(frozen=True)
class History:
    periods: Sequence[Period]  # oldest first
    now: datetime

    @property
    def live(self) -> Period | None:
        return self.periods[-1] if self.periods else None

    @property
    def run(self) -> Sequence[Period]:
        """The periods since the live release went out."""
        start = len(self.periods)
        while start and self.periods[start - 1].release == self.periods[-1].release:
            start -= 1
        return self.periods[start:]

    @property
    def edits(self) -> list[Period]:
        """Those since the live release went out, without any that were undone."""
        kept: list[Period] = []
        for period in self.run:
            configs = [each.version.config for each in kept]
            config = period.version.config
            kept = kept[: configs.index(config) + 1] if config in configs else [*kept, period]
        return kept[1:]

    @property
    def releases(self) -> list[Release]:
        """The most recently live first."""
        found: dict[str, Release] = {}
        for period in self.periods:
            release = _after(
                found.pop(period.release, Release(period.release, period.version, period)), period
            )
            served = release.served + ((period.ended or self.now) - period.began)
            found[period.release] = replace(release, served=served, left=period.left)
        return list(reversed(found.values()))

    @property
    def targets(self) -> list[Release]:
        """Where a rollback may go unasked."""
        return [release for release in self.releases[1:] if release.health in GOOD and not release.left]

    @property
    def last_stable(self) -> Release | None:
        return min(self.targets, key=lambda release: release.health == "healthy", default=None)

    def default_target(self, seen: Observation) -> Release | None:
        """A good release that still serves behind a stuck rollout comes before the last stable one."""
        versions = [cohort.version for cohort in seen.previous if cohort.ready]
        serving = (
            release
            for release in self.releases[1:]
            # Only our own rollback rules it out. An outside one may be an old manifest, applied again.
            if release.health in GOOD and not (release.left and self.periods[-1].operation)
            if any(each.release == release.id or same_build(release.version, each) for each in versions)
        )
        return next(serving, self.last_stable)

    def named(self, revision: str) -> Release | None:
        """By tag, or by the start of a digest or commit. A tag that moved names its latest good release."""
        matches = [
            release
            for release in self.releases
            if revision in (release.revision, release.version.artifact)
            or (
                len(revision) >= 7
                and release.id.removeprefix("sha256:").startswith(revision.removeprefix("sha256:"))
            )
        ]
        return min(
            matches, key=lambda r: (r.id == self.periods[-1].release, r.health not in GOOD), default=None
        )

    def barriers_after(self, release: str) -> list[str]:
        """The barriers that going back to `release` would cross."""
        own = [number for number, period in enumerate(self.periods) if period.release == release]
        if not own:
            return []
        # The annotation lingers on later releases. One that the target went out with is behind it.
        behind = self.periods[own[0]].version.barrier
        later = self.periods[own[-1] + 1 :]
        return list(dict.fromkeys(s.barrier for s in later if s.barrier and s.barrier != behind))

    def barriers_back_to(self, version: Version) -> list[str]:
        same = (period.release for period in self.periods if period.version.artifact == version.artifact)
        return self.barriers_after(version.release or next(same, ""))

    def barrier_crossed_by(self, version: Version | None) -> str | None:
        """Deploying an old release by name is a rollback as far as the database is concerned."""
        release = version.release if version else None
        if not (release and self.is_earlier(release) and (barriers := self.barriers_after(release))):
            return None
        return (
            f"This goes back past a rollback barrier ({', '.join(barriers)}). Databases are not rolled back."
        )

    def period(self, key: PeriodKey | None) -> Period | None:
        """None if it is older than those that were loaded."""
        same_time = (each for each in reversed(self.periods) if key and each.began == key.began)
        # An artifact's spelling can change within a period, as when a restart pins its digest.
        found = [each for each in same_time if key and each.version.config == key.config]
        return min(found, key=lambda each: each.key != key, default=None)

    def has_run(self, release: str | None) -> bool:
        return any(period.release == release for period in self.periods)

    def is_earlier(self, release: str) -> bool:
        """Whether `release` first ran before the live one did."""
        order = list(dict.fromkeys(period.release for period in self.periods))
        return release in order and order.index(release) < order.index(self.periods[-1].release)


def same_artifact(old: Version, new: Version) -> bool:
    """A tag that has lost its digest pin counts as the same image, until an instance shows otherwise."""
    return old.artifact == new.artifact or (
        not new.release and old.artifact == f"{new.artifact}@{old.release}"
    )


def same_build(old: Version, new: Version) -> bool:
    """One tag can stand for several builds. They count as one only while nothing tells them apart."""
    ours, theirs = ({each.release, each.build} - {None} for each in (old, new))
    return same_artifact(old, new) and bool(ours & theirs or not (ours and theirs))


def _after(release: Release, period: Period) -> Release:
    if period.health in GOOD:
        kept = release.health == "stable" and not period.failure
        rate = release.error_rate if period.error_rate is None else period.error_rate
        return replace(
            release,
            version=period.version,
            period=period,
            health="stable" if kept else period.health,
            error_rate=rate,
        )
    edit_to_blame = period.kind == "edit" and period.version.config != release.version.config
    if period.health == "failed" and not (edit_to_blame and release.health in GOOD):
        return replace(release, health="failed", failure=period.failure)
    return release


def describe(difference: Difference) -> str:
    if difference.before is None:
        return f"+ {difference.beside(difference.after)}"
    if difference.after is None:
        return f"- {difference.beside(difference.before)}"
    if difference.before == difference.after:  # both hidden
        return f"~ {difference.field}: changed {difference.after}"
    return f"~ {difference.beside(difference.before)} → {difference.after}"


def fields(differences: Sequence[Difference], most: int = 5, more: int = 0) -> str:
    names = [difference.field for difference in differences]
    if len(names) > 3:  # a new probe has five
        names = list(
            dict.fromkeys(name.partition("Probe.")[0] + "Probe" * ("Probe." in name) for name in names)
        )
    more += len(names[most:])
    return ", ".join(names[:most]) + (f" and {more} more" if more else "") or "its configuration"
