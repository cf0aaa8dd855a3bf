"""Keeps an eye on a canary after its verdict, until someone promotes or removes it."""

from backends.contract import Observation
from backends.redaction import redact_evidence
from bot.cards import news, verdicts
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.progress import Watch
from bot.domain.quantities import span
from bot.domain.replies import say
from bot.operations.scheduling import CANARY_PACE
from bot.operations.trail import record
from bot.releases import gates
from bot.releases.announcements import roll_back_once
from bot.releases.health import Failure
from bot.releases.judge import Terms, judge
from bot.runtime import Runtime
from bot.store import incidents, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation


class Canaries:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def watch(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        rules, looked = service.rules, self._runtime.clock.now()
        seen = await self._still_ours(operation, service)
        failure = await self._failure(operation, service, seen) if seen else None
        if not seen or not failure:
            async with self._runtime.store.write() as tx:
                again = seen and looked < (operation.ended_at or tx.now) + rules.verify.watch
                queues.release(tx, await claim.current(tx), looked + CANARY_PACE if again else None)
            return
        evidence = await self._runtime.fleet.binding(service).observer.explain(failure.culprit)
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            await record(tx, operation, "regressed", SYSTEM, {"summary": failure.cause})
            reply = news.canary_gone_wrong(
                operation,
                seen,
                failure.cause,
                redact_evidence(evidence, tx.store.redact),
                automatic=await roll_back_once(tx, operation, rules.verify),
            )
            key, place = f"errand:{claim.row.id}", operation.thread
            await outbox.post(
                tx, key, place, reply, outbox.Priority.URGENT, logs_allowed=rules.logs_in_shared_channels
            )
            await incidents.mirror(tx, service.name, service.environment, key, reply, said_in=place.channel)

    async def remind(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        seen = await self._still_ours(operation, service)
        failure = await self._failure(operation, service, seen) if seen else None
        async with self._runtime.store.write() as tx:
            if not seen or not (canary := seen.canary):
                queues.release(tx, await claim.current(tx))
                return
            queues.release(tx, await claim.current(tx), tx.now + service.rules.reminder_every)
            sound = not failure and operation.state != "failed"
            age = span(tx.now - (operation.started_at or operation.created_at))
            reply = say(
                operation.requester.shown,
                f": the canary of {service} ({canary.version.revision}) has been running for {age}, with "
                f"{len(canary.ready)} of {canary.desired} ready. ",
                f"{failure.cause} " if failure else "",
                "Promote it or roll it back." if sound else "It has failed, so roll it back.",
                tone="waiting",
            ).plus(buttons=verdicts.canary_buttons(operation, promote=sound))
            await outbox.post(tx, f"errand:{claim.row.id}:{tx.now.timestamp()}", operation.thread, reply)

    async def _still_ours(self, operation: Operation, service: Service) -> Observation | None:
        binding = self._runtime.fleet.binding(service)
        seen = await binding.observer.observe()
        goal, receipts = operation.plan.prepared.goal, operation.progress.receipts
        status = await binding.writer.change_status(goal, receipts, seen)
        return seen if seen.canary and status.state == "live" else None

    async def _failure(self, operation: Operation, service: Service, seen: Observation) -> Failure | None:
        assert seen.canary
        now, verify = self._runtime.clock.now(), service.rules.verify
        watch = operation.progress.watch or Watch(began=now)
        metrics = self._runtime.fleet.binding(service).metrics
        readings = await gates.sample(verify, metrics, seen.canary, now, seen.live)
        terms = Terms(verify=verify, noun=f"canary {seen.noun}", blocked=False, passed_before=True)
        return judge(seen, seen.canary, watch, readings, terms, now).failure
