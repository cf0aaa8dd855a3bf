"""Watches every configured workload, whoever changes it, and speaks up when a rollout goes wrong."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

from backends.contract import Backend, BackendError, Evidence, Observation, Target
from bot.cards import news, verdicts
from bot.config.settings import Service, Verify
from bot.domain.history import History, Period
from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.readings import Readings
from bot.domain.redaction import redact_evidence
from bot.domain.summaries import ServiceSummary, summarize
from bot.releases import gates, records, tracking
from bot.releases.records import Loaded
from bot.releases.tracking import Record
from bot.runtime import Runtime
from bot.store import audit, incidents, outbox, threads
from bot.store.database import StoreError, Transaction
from bot.store.tables import FollowUp, Operation

log = logging.getLogger(__name__)
Key = tuple[str, str]
RETRY = 5.0


async def roll_back_once(tx: Transaction, operation: Operation, verify: Verify) -> bool:
    """After a regression, order the rollback that the approval covers. The cover ends with `watch`."""
    name, late = f"{operation.id}:rollback", tx.now > (operation.ended_at or tx.now) + verify.watch
    if late or not operation.plan.on_failure or await tx.get(FollowUp, name):
        return False
    tx.add(FollowUp(id=name, kind="rollback", operation=operation.id, due_at=tx.now, created_at=tx.now))
    return True


class Tracker:
    """Every replica tracks everything. Records change under the write lock, so news is said once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._seen: dict[Key, Observation | BackendError] = {}
        self._live: dict[Key, Period] = {}
        self._signals: dict[Key, asyncio.Event] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._unhurried = asyncio.Semaphore(1)  # 500 first looks must not queue ahead of people

    def start(self) -> None:
        fleet = self._runtime.fleet
        for name, backend in fleet.backends.items():
            if targets := [each.target for each in fleet.config.services.values() if each.backend == name]:
                self._tasks.append(asyncio.create_task(self._listen(backend, targets)))
        self._tasks += [asyncio.create_task(self._follow(each)) for each in fleet.config.services.values()]

    async def stop(self) -> None:
        tasks, self._tasks = self._tasks, []
        await self._runtime.store.interrupts.stop(tasks)
        self._seen.clear()

    def signal(self, service: Service) -> asyncio.Event:
        """Set at the next change. Take it before looking, so that no change falls in between."""
        return self._signals.setdefault((service.name, service.environment), asyncio.Event())

    def nudge(self, service: str, environment: str) -> None:
        if signal := self._signals.pop((service, environment), None):
            signal.set()

    def summary(self, service: Service) -> ServiceSummary:
        key = service.name, service.environment
        seen = self._seen.get(key)
        if isinstance(seen, Observation):
            return summarize(*key, seen, self._live.get(key))
        return ServiceSummary(
            service=key[0], environment=key[1], state="unknown", detail=str(seen or "Not seen yet.")
        )

    async def history(self, service: Service, seen: Observation, *, measure: bool) -> History:
        """The record, brought up to date with a fresh observation."""
        record = await self._look(service, seen, asyncio.Semaphore(), measure=measure)
        return History(record.periods, self._runtime.clock.now())

    async def _listen(self, backend: Backend, targets: Sequence[Target]) -> None:
        while True:
            try:
                async for event in backend.watch(targets):
                    key = event.target.service, event.target.environment
                    if self._seen.get(key) != event.seen:
                        self._seen[key] = event.seen
                        self.nudge(*key)
            except Exception:
                log.exception("A backend's watch broke; starting it again")
            await asyncio.sleep(RETRY)

    async def _follow(self, service: Service) -> None:
        while True:
            signal, wait = self.signal(service), None
            seen = self._seen.get((service.name, service.environment))
            if isinstance(seen, Observation):
                try:
                    record = await self._look(service, seen, self._unhurried, measure=True)
                    later = tracking.next_look(record, seen, service.rules.verify, self._runtime.clock.now())
                    wait = later.total_seconds() if later else None
                except Exception as error:
                    log.warning(
                        "Could not track %s: %s", service, error, exc_info=not isinstance(error, StoreError)
                    )
                    wait = RETRY
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await signal.wait()

    async def _look(
        self, service: Service, seen: Observation, turn: asyncio.Semaphore, *, measure: bool
    ) -> Record:
        """Reads first, and writes only if the record would change."""
        store, binding, verify = (
            self._runtime.store,
            self._runtime.fleet.binding(service),
            service.rules.verify,
        )
        async with turn, store.read() as tx:
            loaded = await records.load(tx, service)
        now = self._runtime.clock.now()
        record, measured = self._advance(loaded, seen, {}, now), {}
        if measure and not loaded.ours:
            for cohort in tracking.to_measure(record, seen, verify, now):
                measured[cohort.version.rollout] = await gates.sample(verify, binding.metrics, cohort, now)
            record = self._advance(loaded, seen, measured, now) if measured else record
        if record != loaded.record:
            evidence = (
                await binding.observer.explain(record.failure.culprit) if record.failure else Evidence()
            )
            async with turn, store.write() as tx:
                loaded = await records.load(tx, service)
                before = loaded.record
                record = self._advance(loaded, seen, measured, now)
                await records.save(tx, loaded, record, seen)
                if record.failure:
                    same = before if before and len(before.periods) == len(record.periods) else None
                    await self._report(tx, service, same, record, seen, evidence)
        self._live[service.name, service.environment] = record.live
        return record

    def _advance(
        self, loaded: Loaded, seen: Observation, measured: Mapping[str, Readings], now: datetime
    ) -> Record:
        record = loaded.record
        if record and tracking.is_late(record, seen):
            return record
        compare = self._runtime.fleet.binding(loaded.service).observer.compare
        record = tracking.note_version(record, seen, loaded.ours, compare, now)
        if loaded.ours:
            return record
        return tracking.note_health(record, seen, loaded.service.rules.verify, measured, now)

    async def _report(
        self,
        tx: Transaction,
        service: Service,
        before: Record | None,
        record: Record,
        seen: Observation,
        evidence: Evidence,
    ) -> None:
        """`before` is the same period as it stood, if it is not new."""
        period, verify = record.live, service.rules.verify
        regressed = before is not None and before.live.health != "unproven"
        young = tracking.watched(before or record, verify, tx.now)
        name = record.watch.operation or period.operation
        operation = await tx.get(Operation, name) if name and young else None
        age = tx.now - (operation.ended_at or tx.now) if operation else None
        if age and age > max(verify.watch, verify.stable_after):  # it was restarted long after our deploy
            operation = None
        noted = await audit.append(
            tx,
            "regressed" if regressed else "unhealthy",
            SYSTEM,
            {"revision": period.version.revision, "summary": period.failure},
            operation=operation.id if operation else None,
            action=operation.call.action if operation else None,
            service=service.name,
            environment=service.environment,
        )
        barriers = await records.barriers_to_fallback(tx, service, operation) if operation else ()
        automatic = operation is not None and not barriers and await roll_back_once(tx, operation, verify)
        evidence = redact_evidence(evidence, tx.store.redact)
        reply = news.gone_wrong(
            service, period, seen, evidence, regressed=regressed, automatic=automatic, now=tx.now
        )
        reply = reply.plus(*verdicts.barrier_warning(barriers))
        key, channel = f"news:{noted.seq}", self._runtime.fleet.news_channel(service)
        place = operation.thread if operation else Place(channel=channel) if channel and young else None
        if place:
            allowed = service.rules.logs_in_shared_channels
            await outbox.post(tx, key, place, reply, outbox.Priority.URGENT, logs_allowed=allowed)
            await threads.remember(
                tx, place.under(key), service=service.name, environment=service.environment
            )
        await incidents.mirror(
            tx, service.name, service.environment, key, reply, said_in=place.channel if place else None
        )
