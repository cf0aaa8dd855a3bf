"""Watches a written change until its outcome is known."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import BackendError, ChangeStatus, Cohort, Evidence, Observation, Refused, Stage
from bot.cards import verdicts
from bot.config.settings import Service
from bot.domain.progress import Outcome, Watch
from bot.domain.quantities import counted, span
from bot.domain.readings import Readings
from bot.domain.summaries import main_stays, still_serving
from bot.operations import canaries, members
from bot.operations.lifecycle import Lifecycle, schedule_follow_up
from bot.releases import gates, health, records
from bot.releases.health import Failure
from bot.releases.judge import Terms, judge
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import outbox
from bot.store.queues import Claim
from bot.store.tables import Operation

log = logging.getLogger(__name__)
POLL = 2.0  # the tracker wakes us sooner when something changes
GATE_POLL = 0.4
BREATH = 0.1  # a burst of pod events is one look


@dataclass(frozen=True)
class Waiting:
    words: str
    link: str | None = None
    seconds: float = POLL


class Verification:
    def __init__(
        self,
        runtime: Runtime,
        tracker: Tracker,
        service: Service,
        claim: Claim[Operation],
        operation: Operation,
    ) -> None:
        self._runtime, self._tracker, self._service = runtime, tracker, service
        self._claim, self._operation = claim, operation
        self._binding, self._verify = runtime.fleet.binding(service), service.rules.verify
        now = runtime.clock.now()
        self._watch = operation.progress.watch or Watch(began=now)
        self._deadline = (operation.started_at or now) + self._verify.timeout
        # Instances that were ready in time may finish their hold, also when we were away at the deadline.
        self._last_moment = max(self._deadline, now) + self._verify.hold + timedelta(seconds=1)
        self._live: Observation | None = None  # the last look, if it showed our change

    async def run(self) -> None:
        said: tuple[object, ...] = ()
        while True:
            signal = self._tracker.signal(self._service)
            state = await self._look()
            if isinstance(state, Outcome):
                return await self._conclude(state)
            if said != (state.words, state.link, self._watch):
                said = (state.words, state.link, self._watch)
                await self._save(state)
            else:
                async with self._runtime.store.read() as tx:
                    await self._claim.current(tx)
            await self._runtime.clock.sleep(min(BREATH, state.seconds))
            with suppress(TimeoutError):
                async with asyncio.timeout(state.seconds - BREATH):
                    await signal.wait()

    async def _look(self) -> Outcome | Waiting:
        prepared, self._live = self._operation.plan.prepared, None
        # Taken before the reading, so that a hold is never counted as over on older facts.
        now = self._runtime.clock.now()
        try:
            seen = await self._binding.observer.observe()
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
            )
        self._live = seen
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
        if isinstance(state, Outcome) and status.result:
            state = state.model_copy(update={"summary": f"{state.summary} {status.result}"})
        return state

    async def _rest(self, success: Outcome, status: ChangeStatus, now: datetime) -> Outcome | Waiting:
        """The instances are well. The platform, and every other service that moved, must agree."""
        others: Sequence[Operation] = ()
        if self._operation.plan.members:
            async with self._runtime.store.read() as tx:
                others = await members.operations_of(tx, self._operation)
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
            return Outcome(verdict="succeeded", summary=status.detail or done, link=status.link)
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
        surplus = plan.traits.shrinks and (
            seen.live.desired > wanted or (len(instances) > wanted and not seen.previous)
        )
        if len(everything.ready) >= wanted and not surplus:
            ready = f"{len(everything.ready)} of {counted(max(wanted, seen.live.desired), seen.noun)} ready."
            return Outcome(verdict="succeeded", summary=ready if wanted else f"No {seen.noun}s are running.")
        terms = Terms(
            verify=self._verify, noun=seen.noun, relapse=False, blocked=not surplus, ready_by=self._deadline
        )
        unfinished = seen.model_copy(update={"settled": False})
        if failure := judge(unfinished, everything, self._watch, None, terms, now).failure:
            return await self._failed(failure, seen)
        return Waiting(health.not_ready(everything, seen, seen.noun).cause)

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
        terms = Terms(verify=self._verify, noun=noun, ready_by=self._deadline, held_by=self._last_moment)
        answered = self._runtime.clock.now()
        # First without the gates, so that slow metrics never delay the news of a crash.
        if failure := judge(seen, cohort, self._watch, None, terms, answered, asked_at=now).failure:
            return await self._failed(failure, seen)
        main = seen.live if canary else None
        readings = await gates.sample(self._verify, self._binding.metrics, cohort, now, main)
        judged = judge(seen, cohort, self._watch, readings, terms, answered, asked_at=now)
        self._watch, since = judged.watch, judged.watch.steady_since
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
            evidence=await self._binding.observer.explain(failure.culprit),
            error_rate=readings.error_rate if readings else None,
            blames_release=verify == "rollout",
        )

    async def _save(self, state: Waiting) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            operation.progress = operation.progress.model_copy(update={"watch": self._watch})
            if operation.plan.lead:  # the thread has one progress message, and it is the lead's
                return
            reply = verdicts.progress(operation, state.words, state.link)
            await outbox.post(
                tx, f"{operation.card}:progress", operation.thread, reply, outbox.Priority.BACKGROUND
            )

    async def _conclude(self, outcome: Outcome) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            if self._live:
                await records.conclude(
                    tx,
                    self._service,
                    operation,
                    self._live,
                    self._binding.observer.compare,
                    outcome,
                    self._watch,
                )
            if verdicts.rolls_back(operation, outcome):
                barriers = await records.barriers_to_fallback(tx, self._service, operation)
                outcome = outcome.model_copy(update={"barriers": barriers})
            operation.progress = operation.progress.model_copy(update={"watch": self._watch})
            await Lifecycle(self._runtime).end_with_verdict(tx, operation, outcome)
            if operation.plan.traits.verify == "canary" and outcome.verdict in ("succeeded", "unverified"):
                await schedule_follow_up(tx, operation, "canary-watch", tx.now + canaries.PACE)
        log.info("Verdict: %s", outcome.verdict)
