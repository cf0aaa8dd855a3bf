"""Moves a workload's release record forward by one observation. No I/O."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from backends.contract import Cohort, Difference, Observation, Schedule, Version
from bot.config.settings import Verify
from bot.domain.history import GOOD, Health, History, Period, same_artifact, same_build
from bot.domain.plans import Plan
from bot.domain.progress import Outcome, Watch
from bot.domain.readings import OLDEST_SAMPLE, Readings
from bot.domain.summaries import failed_run, summarize
from bot.releases import health, outages
from bot.releases.gates import has_gates
from bot.releases.health import Failure
from bot.releases.judge import Terms, judge

Compare = Callable[[Version, Version], tuple[Difference, ...]]


@dataclass(frozen=True)
class Ours:
    """A rollout of ours that is under way. Its own worker judges it."""

    operation: str
    user: str | None
    plan: Plan

    def made(self, version: Version) -> bool:
        planned = self.plan.prepared.version
        if not planned or not self.plan.traits.in_history:
            return False
        same = planned.artifact == version.artifact or (
            planned.release and planned.release == version.release
        )
        return bool(same) and planned.config in ("", version.config)


@dataclass(frozen=True)
class Record:
    identity: str
    generation: int
    replicas: int
    watch: Watch
    periods: tuple[Period, ...]
    state: str | None = None
    failure: Failure | None = field(default=None, compare=False)  # set by the first look to find it
    news: outages.News | None = field(default=None, compare=False)  # likewise

    @property
    def live(self) -> Period:
        return self.periods[-1]

    def amended(self, index: int = -1, **changes: Any) -> "Record":
        periods = list(self.periods)
        if changes.get("health") == "failed":
            changes["was_well"] = periods[index].served_well
        periods[index] = periods[index].model_copy(update=changes)
        return replace(self, periods=tuple(periods))


def is_late(record: Record | None, seen: Observation) -> bool:
    return record is not None and record.identity == seen.identity and seen.generation < record.generation


def note_version(
    record: Record | None, seen: Observation, ours: Ours | None, compare: Compare, now: datetime
) -> Record:
    """Begin a period if the release or its configuration has changed."""
    if record is None:
        record = Record(seen.identity, seen.generation, seen.live.desired, Watch(began=now), ())
        for cohort in seen.previous:
            if cohort.ready:
                record = _run(record, cohort, None, compare, now)
    outage = record.watch.outage
    record = replace(record, identity=seen.identity, generation=seen.generation, replicas=seen.live.desired)
    record = _run(record, seen.live, ours, compare, now)
    rollout = seen.live.version.rollout or seen.live.version.artifact
    watch = record.watch
    if watch.rollout != rollout:
        fresh = health.remember(
            Watch(began=now, rollout=rollout, outage=outage), seen.live, seen.settled, now
        )
        watch = _credited(fresh, seen.live, now)
    if seen.schedule:
        watch = watch.model_copy(update={"suspended": seen.schedule.suspended})
    return replace(record, watch=watch)


def _credited(watch: Watch, cohort: Cohort, now: datetime) -> Watch:
    """Time that instances have already been ready counts, whether or not we were there to see it."""
    earlier = watch.steady_since and health.ready_since(cohort)
    return watch.model_copy(update={"steady_since": min(earlier, now)}) if earlier else watch


def _run(record: Record, cohort: Cohort, ours: Ours | None, compare: Compare, now: datetime) -> Record:
    version = cohort.version
    if not record.periods:
        began = min(version.since or health.ready_since(cohort) or now, now)
        first = Period(
            kind="found",
            release=_name(version),
            version=version,
            began=began,
            barrier=version.barrier,
        )
        return replace(record, periods=(first,))
    last, version = record.live, _by_its_known_name(record, version)
    same_release = _same_release(last, version)
    if same_release and version.config == last.version.config:
        return _refreshed(record, version)

    mine = ours if ours and ours.made(version) else None
    release = last.release if same_release else _release_id(record, version, mine)
    if mine:
        revert = mine.plan.traits.goes_back
    else:
        revert = not same_release and History(record.periods, now).is_earlier(release)
    # A reused ReplicaSet carries the date of its first rollout.
    began = version.since if version.since and last.began < version.since < now else now
    period = Period(
        kind="edit" if same_release else "release",
        release=release,
        version=version,
        began=began,
        revert=revert,
        barrier=version.barrier,
        operation=mine.operation if mine else None,
        user=mine.user if mine else None,
        differences=compare(last.version, version) if same_release else (),
    )
    record = record.amended(ended=began, left=revert)
    return replace(record, periods=(*record.periods, period), watch=Watch(began=now))


def _by_its_known_name(record: Record, version: Version) -> Version:
    """A new tag beside an old digest changes nothing that runs."""
    known = next((each.version for each in reversed(record.periods) if each.release == version.release), None)
    if not (version.unconfirmed and known) or known.revision == version.revision:
        return version
    written = version.misnamed or version.revision
    return version.model_copy(
        update={"revision": known.revision, "misnamed": None if written == known.revision else written}
    )


def _same_release(period: Period, version: Version) -> bool:
    old = period.version
    same_pods = same_artifact(old, version) and old.rollout == version.rollout
    return same_pods or same_build(old, version) or version.release == period.release


def _name(version: Version) -> str:
    """The most exact one that it has so far."""
    return version.release or version.build or version.artifact


def _release_id(record: Record, version: Version, mine: Ours | None) -> str:
    planned = mine.plan.prepared.version if mine else None
    known = (period.release for period in reversed(record.periods) if same_build(period.version, version))
    return (planned and planned.release) or version.release or next(known, _name(version))


def _refreshed(record: Record, version: Version) -> Record:
    """The same period, perhaps restarted, newly resolved, or newly marked with a barrier."""
    last = record.live
    if version.barrier != last.barrier:
        record = record.amended(barrier=version.barrier)
    # An unresolved restart is left for later: its tag may turn out to have moved.
    resolved = version.release and (not last.version.release or version.rollout != last.version.rollout)
    if resolved or (version.build and not (last.version.release or last.version.build)):
        name = _name(version)
        as_begun = {"barrier": last.version.barrier, "tool": last.version.tool, "since": last.version.since}
        record = record.amended(version=version.model_copy(update=as_begun))
        if last.release in (last.version.artifact, last.version.build):  # it stood in for the digest
            for index, period in enumerate(record.periods):
                if period.release == last.release:
                    record = record.amended(index, release=name)
        elif last.kind != "edit" and not last.operation:
            record = record.amended(release=name)
    return record


def to_measure(record: Record, seen: Observation, verify: Verify, now: datetime) -> list[Cohort]:
    """The cohorts whose gates could change the record."""
    if not has_gates(verify):
        return []
    live = (
        [seen.live]
        if seen.live.ready and (record.live.health != "stable" or watched(record, verify, now))
        else []
    )
    return live + [cohort for _, cohort in _still_serving(record, seen)]


def note_health(
    record: Record, seen: Observation, verify: Verify, measured: Mapping[str, Readings], now: datetime
) -> Record:
    """`measured` is by `Version.rollout`. A cohort that is missing from it passes nothing."""
    moment = seen.taken_at or now  # health is earned up to the reading, and no further
    for index, cohort in _still_serving(record, seen):
        readings, since = _readings(verify, measured, cohort), health.ready_since(cohort)
        earned = _earned(moment - since, verify) if since else None
        if (
            earned
            and readings
            and readings.covering(now - OLDEST_SAMPLE, now).passed
            and earned != record.periods[index].health
        ):
            record = record.amended(index, health=earned, error_rate=readings.error_rate)

    live, before = record.live, record.watch
    if live.kind == "found" and live.health == "unproven" and not before.steady_since:
        # We first saw it in the middle of scaling.
        credited = _credited(health.remember(before, seen.live, seen.settled, now), seen.live, now)
        before = before.model_copy(update={"steady_since": credited.steady_since, "newest": credited.newest})
    readings = _readings(verify, measured, seen.live)
    judged = judge(seen, seen.live, before, readings, _terms(record, seen, verify, now), now)
    watch, readings = judged.watch, judged.readings and judged.readings.covering(now - OLDEST_SAMPLE, now)
    if seen.live.desired == 0 and live.health == "unproven":  # `timeout` runs only while it is wanted
        return replace(
            record,
            watch=watch
            if now - watch.began < verify.timeout / 2
            else watch.model_copy(update={"began": now}),
        )
    if failure := judged.failure:
        restarts = {each.name: each.restarts for each in seen.live.ready}
        again = {"restarts": restarts, "steady_since": None, "passed_at": None, "reported": True}
        record = replace(record, watch=watch.model_copy(update=again))
        if live.health == "failed":
            return record
        rate = readings.error_rate if readings else live.error_rate
        record = record.amended(health="failed", failure=failure.cause, error_rate=rate)
        return record if watch.reported else replace(record, failure=failure)

    if judged.passed and watch.steady_since and not watch.passed_at:
        watch = watch.model_copy(update={"passed_at": watch.steady_since + verify.hold})
    record = replace(record, watch=watch)
    if watch.passed_at and live.health != "stable" and seen.live.ready and readings and readings.passed:
        earned = _earned(moment - watch.passed_at + verify.hold, verify)
        if earned and earned != live.health:
            record = record.amended(health=earned, error_rate=readings.error_rate)
    return record


def note_runs(record: Record, schedule: Schedule) -> Record:
    """A job's release is as good as its last run. One that has worked is not blamed for a later failure."""
    last, known = schedule.last_result, record.live.health
    if last and last.state == "succeeded" and known != "stable":
        return record.amended(health="stable")
    if last and last.state == "failed" and known not in ("stable", "failed"):
        failure = Failure(failed_run(last), None)
        return replace(record.amended(health="failed", failure=failure.cause), failure=failure)
    return record.amended(health="scheduled") if known == "unproven" else record


def note_state(record: Record, seen: Observation) -> Record:
    return replace(record, state=summarize("", "", seen, record.live).state)


def note_outage(record: Record, seen: Observation, verify: Verify, now: datetime, *, told: bool) -> Record:
    """`told` where a message about a failure says it already."""
    outage = outages.told_with_failure(record.watch.outage, seen, now) if told else record.watch.outage
    outage, news = outages.advance(outage, seen, verify, now)
    return replace(record, watch=record.watch.model_copy(update={"outage": outage}), news=news)


def note_verdict(record: Record, operation: str, outcome: Outcome, watch: Watch, now: datetime) -> Record:
    """Take over from the worker that verified one of our rollouts."""
    watch = watch.model_copy(
        update={"rollout": record.watch.rollout, "operation": operation, "outage": record.watch.outage}
    )
    if outcome.verdict == "succeeded":
        watch = watch.model_copy(update={"passed_at": now})
        if record.live.health != "stable":
            record = record.amended(health="healthy", error_rate=outcome.error_rate)
    elif outcome.blames_release:
        watch = watch.model_copy(update={"steady_since": None, "reported": True})
        record = record.amended(
            health="failed", failure=outcome.cause or outcome.summary, error_rate=outcome.error_rate
        )
    return replace(record, watch=watch)


def watched(record: Record, verify: Verify, now: datetime) -> bool:
    """Whether the live rollout is still young enough for trouble to be blamed on it."""
    if passed := record.watch.passed_at:
        return now - passed <= max(verify.watch, verify.stable_after - verify.hold)
    began = record.watch.began if record.live.health in GOOD else record.live.began
    return now - began <= verify.timeout + verify.watch


def next_look(record: Record, seen: Observation, verify: Verify, now: datetime) -> timedelta | None:
    """When time alone could change the record."""
    watch, young = record.watch, watched(record, verify, now)
    done = record.live.health == "stable" and not (young and has_gates(verify)) and not watch.shaky_since
    news_at = outages.due(watch.outage, verify)
    if (done or seen.live.desired == 0) and not _still_serving(record, seen):
        return max(news_at - now, timedelta(seconds=1)) if news_at else None
    due = [watch.began + verify.timeout, *filter(None, [news_at])]
    due += [since + verify.hold for since in (watch.steady_since, watch.shaky_since) if since]
    due += [watch.passed_at - verify.hold + verify.stable_after] if watch.passed_at else []
    # Ever more slowly, so that a service that never has traffic costs next to nothing.
    age = now - record.live.began
    pace = min(max(age / 10, timedelta(seconds=1)), timedelta(seconds=15) if young else timedelta(minutes=15))
    return min([pace, *(moment - now for moment in due if moment > now)])


def _terms(record: Record, seen: Observation, verify: Verify, now: datetime) -> Terms:
    live, watch = record.live, record.watch
    rolling_out = live.health == "unproven" and not (seen.trouble and seen.trouble.kind == "paused")
    return Terms(
        verify=verify,
        noun=f"new {seen.noun}" if seen.previous else seen.noun,
        # One restart in a release that has served for days says nothing about the release.
        relapse=live.health != "stable" or watched(record, verify, now),
        blocked=rolling_out,
        shaky=True,
        passed_before=watch.passed_at is not None,
        ready_by=watch.began + verify.timeout if rolling_out and live.kind != "found" else None,
    )


def _readings(verify: Verify, measured: Mapping[str, Readings], cohort: Cohort) -> Readings | None:
    return measured.get(cohort.version.rollout) if has_gates(verify) else Readings()


def _earned(ready_for: timedelta, verify: Verify) -> Health | None:
    if ready_for < verify.hold:
        return None
    return "stable" if ready_for >= verify.stable_after else "healthy"


def _still_serving(record: Record, seen: Observation) -> list[tuple[int, Cohort]]:
    """Earlier periods that can still earn health, because they serve behind a rollout."""
    found = []
    for cohort in seen.previous:
        if not cohort.ready or any(
            each.trouble and each.trouble.kind in ("crash", "oom") for each in cohort.instances
        ):
            continue
        for index in reversed(range(len(record.periods) - 1)):
            period = record.periods[index]
            if (period.version.artifact, period.version.config) == (
                cohort.version.artifact,
                cohort.version.config,
            ):
                found += [(index, cohort)] if period.health in ("unproven", "healthy") else []
                break
    return found
