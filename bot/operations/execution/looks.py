"""One look at a written change: its outcome, or what it is waiting for."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import (
    BackendError,
    Binding,
    ChangeStatus,
    Cohort,
    Evidence,
    Observation,
    Refused,
    Schedule,
    SettableClock,
    Stage,
    Version,
)
from bot.config.resolved import Service
from bot.domain.history import describe
from bot.domain.progress import Outcome, Watch
from bot.domain.quantities import counted, span
from bot.domain.readings import Readings
from bot.domain.summaries import main_stays, still_serving, still_stopping, stuck_run
from bot.releases import gates, health
from bot.releases.health import Failure
from bot.releases.judge import Terms, judge
from bot.runtime import Runtime
from bot.store import lookups
from bot.store.tables import Operation

POLL = 2.0  # the tracker wakes us sooner when something changes
GATE_POLL = 0.4
MOST_DIFFERENCES = 5
_UNSEEN = Observation(
    identity="", generation=0, live=Cohort(version=Version(revision="", artifact=""), desired=0), settled=True
)


@dataclass(frozen=True)
class Waiting:
    words: str
    link: str | None = None
    seconds: float = POLL


class Looks:
    def __init__(
        self, runtime: Runtime, service: Service, binding: Binding, operation: Operation, deadline: datetime
    ) -> None:
        self._runtime, self._service, self._binding, self._operation = runtime, service, binding, operation
        self._verify, self._due, now = service.rules.verify, deadline, runtime.clock.now()
        self.watch = operation.progress.watch or Watch(began=now)
        self.live: Observation | None = None  # the last look, if it showed our change
        self._overdue = max(self._now() - self._deadline, timedelta())

    @property
    def _deadline(self) -> datetime:
        return self._due + self.watch.stepped

    @property
    def _last_moment(self) -> datetime:
        """Instances that were ready in time may finish their hold, also when we were away at the deadline."""
        return self._deadline + self._overdue + self._verify.hold + timedelta(seconds=1)

    def _now(self) -> datetime:
        now = (clock := self._runtime.clock).now()
        if isinstance(clock, SettableClock):
            epoch = now - timedelta(seconds=clock.monotonic())
            self.watch = health.after_clock_step(self.watch, self._runtime.process, epoch)
        return now

    async def look(self) -> Outcome | Waiting:
        prepared, self.live = self._operation.plan.prepared, None
        now, of_workload = self._now(), self._operation.plan.traits.of_workload
        try:
            seen = await self._binding.observer.observe() if of_workload else _UNSEEN
            status = await self._binding.writer.change_status(
                prepared.goal, self._operation.progress.receipts, seen
            )
        except BackendError as error:
            if isinstance(error, Refused) or now >= self._deadline:
                return Outcome(
                    verdict="unverified",
                    summary=f"The change was written, but I cannot see its result. {error}",
                )
            return Waiting(f"written, but I cannot see its result yet. {error}")
        if status.state == "pending":
            if now >= self._deadline:
                summary = (
                    f"{status.detail or 'The platform has not taken the change up.'} I waited "
                    f"{span(self._verify.timeout)}."
                )
                return Outcome(verdict="unverified", summary=summary, link=status.link)
            return Waiting(status.detail or "waiting for the platform to take it up.", status.link, 1)
        if status.state != "live":
            summary = status.detail or "Someone else's change replaced it."
            if status.state == "superseded":
                return Outcome(verdict="superseded", summary=summary, link=status.link)
            # It never went live, so there is nothing to roll back.
            evidence = status.evidence or await self._binding.observer.explain(None)
            return Outcome(
                verdict="failed",
                summary=summary,
                link=status.link,
                evidence=evidence,
                written=prepared.resume is not None,
                may_arrive=status.may_arrive,
            )
        self.live = seen if of_workload else None
        if status.failure:
            return Outcome(
                verdict="failed",
                summary=status.failure,
                link=status.link,
                evidence=status.evidence or Evidence(),
                blames_release=self._operation.plan.traits.verify == "rollout",
            )
        state = await self._instances(seen, status, now)
        if isinstance(state, Outcome) and state.verdict == "succeeded":
            state = await self._rest(state, status, now)
        if isinstance(state, Waiting):
            return state
        summary = " ".join(filter(None, (state.summary, status.result, still_stopping(seen))))
        return self._as_shown(state.model_copy(update={"summary": summary, "went_live": True}), seen)

    def _as_shown(self, outcome: Outcome, seen: Observation) -> Outcome:
        """Admission can store something other than its dry run gave."""
        plan = self._operation.plan
        cohort = seen.canary if plan.traits.verify == "canary" else seen.live
        shown = plan.prepared.version
        if (
            not (cohort and shown and shown.config and shown.rollout)
            or shown.rollout == cohort.version.rollout
        ):
            return outcome
        if not (found := self._binding.observer.compare(shown, cohort.version)):
            return outcome
        changes = "; ".join(map(describe, found[:MOST_DIFFERENCES])) + (
            "; and more" if found[MOST_DIFFERENCES:] else ""
        )
        summary = (
            f"{outcome.summary} What runs differs from the card, as when an admission webhook alters it: "
            f"{changes}."
        )
        other_build = shown.artifact != cohort.version.artifact and not (
            shown.release and shown.release == cohort.version.release
        )
        verdict = "unverified" if other_build and outcome.verdict == "succeeded" else outcome.verdict
        return outcome.model_copy(update={"summary": summary, "verdict": verdict})

    async def _rest(self, success: Outcome, status: ChangeStatus, now: datetime) -> Outcome | Waiting:
        """The instances are well. The platform, and every other service that moved, must agree."""
        if status.shortfall:
            return Outcome(verdict="failed", summary=f"{status.shortfall} {success.summary}")
        others: Sequence[Operation] = ()
        if self._operation.plan.members:
            async with self._runtime.store.read() as tx:
                others = await lookups.carried_by(tx, self._operation)
        if running := [each.service for each in others if not each.outcome]:  # each has a deadline of its own
            return Waiting(f"ready. Waiting for the verdict of {', '.join(running)}.", seconds=GATE_POLL)
        if wrong := [each for each in others if each.state != "succeeded"]:
            worst = min(wrong, key=lambda each: each.state != "failed")
            assert worst.outcome
            return Outcome(
                verdict="failed" if worst.state == "failed" else "unverified",
                summary=f"{self._service.name} is well, but {worst.service} moved too, and did not succeed.",
                evidence=worst.outcome.evidence,
            )
        if status.doubt and not status.unfinished:
            return Outcome(verdict="unverified", summary=f"{status.doubt} {success.summary}")
        if not status.unfinished:
            return success
        if now < self._last_moment:
            return Waiting(f"ready. {status.unfinished}", status.link, 1)
        summary = f"{success.summary} {status.unfinished} I waited {span(self._verify.timeout)}."
        return Outcome(verdict="unverified", summary=summary, link=status.link)

    async def _instances(self, seen: Observation, status: ChangeStatus, now: datetime) -> Outcome | Waiting:
        traits = self._operation.plan.traits
        if traits.verify == "write":
            done = traits.done.replace("{revision}", seen.live.version.revision)
            serves = seen.serving or seen.schedule or not (traits.goes_back and traits.of_workload)
            idle = "" if serves else " Nothing is serving."
            return Outcome(verdict="succeeded", summary=(status.detail or done) + idle, link=status.link)
        if seen.schedule:
            return _scheduled(
                self._operation.plan.prepared.after or seen.live.version.revision, seen.schedule
            )
        if traits.verify == "count":
            return await self._count(seen, now)
        if traits.verify == "rollout" and seen.stage and seen.stage.state in ("running", "waiting"):
            return await self._staged(seen, seen.stage, now)
        if traits.verify == "rollout":
            return await self._rollout(seen, seen.live, now)
        if not seen.canary:
            return Outcome(verdict="superseded", summary="Someone else removed the canary.")
        return await self._rollout(seen, seen.canary, now)

    async def _count(self, seen: Observation, now: datetime) -> Outcome | Waiting:
        plan = self._operation.plan
        wanted = seen.live.desired if plan.replicas is None else plan.replicas
        instances = tuple(each for cohort in (seen.live, *seen.previous) for each in cohort.instances)
        everything = Cohort(version=seen.live.version, desired=wanted, instances=instances)
        # A rollout that is paused or aborted holds up no scale: the pods that serve are scaled all the same.
        halted = bool(
            (seen.trouble and seen.trouble.kind == "paused") or (seen.stage and seen.stage.state == "aborted")
        )
        surges = seen.previous and (seen.live.instances or not halted)
        surplus = plan.traits.shrinks and (
            seen.live.desired > wanted or (len(instances) > wanted and not surges)
        )
        if len(everything.ready) >= wanted and not surplus:
            ready = f"{len(everything.ready)} of {counted(max(wanted, seen.live.desired), seen.noun)} ready."
            if plan.traits.shrinks and seen.stopping and now < self._deadline:
                return Waiting(still_stopping(seen))
            if plan.traits.shrinks and seen.stopping:
                return Outcome(
                    verdict="unverified",
                    summary=f"The count is set, and I waited {span(self._verify.timeout)}.",
                )
            none = (
                f"Only the canary's {seen.noun}s are running."
                if seen.canary
                else f"No {seen.noun}s are running."
            )
            return Outcome(verdict="succeeded", summary=ready if wanted else none)
        terms = Terms(
            verify=self._verify, noun=seen.noun, relapse=False, blocked=not surplus, ready_by=self._deadline
        )
        unfinished = seen.model_copy(update={"settled": False, "trouble": None if halted else seen.trouble})
        if failure := judge(unfinished, everything, self.watch, None, terms, now).failure:
            return await self._failed(failure, seen)
        return Waiting(health.not_ready(everything, unfinished, seen.noun).cause)

    async def _staged(self, seen: Observation, stage: Stage, now: datetime) -> Outcome | Waiting:
        """The controller sets the pace, so only the instances that it has started are judged."""
        started = seen.live.model_copy(update={"desired": len(seen.live.instances)})
        if started.instances:
            state = await self._rollout(seen.model_copy(update={"settled": True}), started, now)
            if isinstance(state, Waiting):
                return Waiting(f"{stage.detail} {state.words}", seconds=state.seconds)
            if state.verdict == "failed":
                summary = f"{state.summary} {stage.detail}"
                return state.model_copy(update={"summary": summary})
            so_far = f"So far: {state.summary}"
        else:
            so_far = f"No new {seen.noun} runs yet."
        if stage.state == "running" and now < self._deadline:
            return Waiting(stage.detail)
        waited = "" if stage.state == "waiting" else f" I waited {span(self._verify.timeout)}."
        summary = f"{stage.detail}{waited} {so_far} {still_serving(seen)}".strip()
        return Outcome(verdict="unverified", summary=summary, steerable=stage.steerable)

    async def _rollout(self, seen: Observation, cohort: Cohort, now: datetime) -> Outcome | Waiting:
        canary, hold = cohort is seen.canary, self._verify.hold
        noun = f"{'canary' if canary else 'new'} {seen.noun}"
        if cohort.desired == 0:
            return Outcome(
                verdict="unverified",
                summary="The change was written, but nothing runs it: the service is scaled to zero.",
            )
        # Nothing is wrong with a release whose instances the platform starts only when a person says so.
        by_hand = (
            seen.trouble
            if seen.trouble and seen.trouble.kind == "paused" and not seen.trouble.hopeless
            else None
        )
        if by_hand and now >= self._deadline and len(cohort.ready) == len(cohort.instances) < cohort.desired:
            waiting = health.not_ready(cohort, seen, noun).cause
            return Outcome(
                verdict="unverified",
                summary=f"{waiting} I waited {span(self._verify.timeout)}. {still_serving(seen)}".strip(),
            )
        answered = self._now()
        terms = Terms(verify=self._verify, noun=noun, ready_by=self._deadline, held_by=self._last_moment)
        # First without the gates, so that slow metrics never delay the news of a crash.
        if failure := judge(seen, cohort, self.watch, None, terms, answered).failure:
            return await self._failed(failure, seen)
        main = seen.live if canary else None
        readings = await gates.sample(self._verify, self._binding.metrics, cohort, now, main)
        judged = judge(seen, cohort, self.watch, readings, terms, answered)
        readings = judged.readings or readings
        self.watch, since = judged.watch, judged.watch.steady_since
        if judged.failure:
            return await self._failed(judged.failure, seen, readings)
        if not since:
            return Waiting(health.not_ready(cohort, seen, noun).cause)
        ready = f"{len(cohort.ready)} of {counted(cohort.desired, seen.noun)} ready"
        if not judged.held:
            left = (since + hold - self._runtime.clock.now()).total_seconds()
            return Waiting(
                f"{ready}. Checking that they stay so for {span(hold)}.", seconds=min(max(left, 0), POLL)
            )
        if judged.passed:
            basis = str(readings) or "No gates are set, so this is readiness only."
            return Outcome(
                verdict="succeeded",
                summary=f"{ready}, and stayed so for {span(hold)}. {basis}",
                error_rate=readings.error_rate,
            )
        if now >= self._deadline:
            return Outcome(
                verdict="unverified",
                summary=(
                    f"{ready}, but the gates stayed inconclusive for {span(self._verify.timeout)}. {readings}"
                ),
            )
        return Waiting(f"{ready}. Waiting for the gates. {readings}", seconds=GATE_POLL)

    async def _failed(self, failure: Failure, seen: Observation, readings: Readings | None = None) -> Outcome:
        verify = self._operation.plan.traits.verify
        others = main_stays(seen) if verify == "canary" else still_serving(seen)
        return Outcome(
            verdict="failed",
            summary=f"{failure.cause} {others}".strip(),
            cause=failure.cause,
            evidence=Evidence()
            if self._operation.ended_at
            else await self._binding.observer.explain(failure.culprit),
            error_rate=readings.error_rate if readings else None,
            blames_release=verify == "rollout" and bool(seen.live.instances),  # or it never ran
        )


def _scheduled(after: str, schedule: Schedule) -> Outcome:
    """The write is all that can be verified. The tracker reports a first run that fails."""
    then = "It is suspended, so no run is due." if schedule.suspended else f"Its schedule is {schedule.when}."
    summary = f"It is set to {after}, and has not run yet since this change. {then}"
    if schedule.stuck and not schedule.overlaps:
        return Outcome(verdict="unverified", summary=f"{summary} {stuck_run(schedule.stuck, schedule)}")
    if going := next((run for run in schedule.runs if run.state == "running" and not run.current), None):
        summary += f" A run of {going.revision} is still going."
    return Outcome(verdict="succeeded", summary=summary)
