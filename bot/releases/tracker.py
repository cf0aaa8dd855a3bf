"""Watches every configured workload, whoever changes it, and speaks up when a rollout goes wrong."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.cancellation import gather
from backends.contract import BackendError, Binding, Evidence, Observation
from bot.config.resolved import Service
from bot.domain.diagnosis import Diagnosis
from bot.domain.history import History
from bot.domain.readings import Readings
from bot.releases import announcements, config_changes, gates, records, tracking
from bot.releases.diagnosis import diagnose
from bot.releases.latest import READING_LASTS, Key, Latest, Seen
from bot.releases.ledger import workloads
from bot.releases.log_baselines import LogBaselines
from bot.releases.records import Loaded
from bot.releases.tracking import Record
from bot.releases.watches import Watches
from bot.runtime import Runtime
from bot.store.database import StoreError

log = logging.getLogger(__name__)
FRESH = timedelta(seconds=5)  # what a watch said longer ago changes no record, since a watch can go silent
RETRY = 5.0


@dataclass
class _Known:
    """What this process has put on record of one service, so that it need not ask the store each time."""

    config_mark: str = ""
    autoscaler: str | None = None
    autoscaler_moved_at: datetime | None = None


class Tracker:
    """Every replica tracks everything. Records change under the write lock, so news is said once."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.latest = Latest(runtime)
        self._signals: dict[Key, asyncio.Event] = {}
        self._following: dict[Key, tuple[Binding, asyncio.Task[None]]] = {}
        self._watches = Watches(runtime, self._heard)
        self._baselines_task: asyncio.Task[None] | None = None
        self._unhurried = asyncio.Semaphore(1)  # 500 first looks must not queue ahead of people
        self._beginning = asyncio.Semaphore(1)  # so a look that has begun ends first, and frees what it read
        self._reading_config = asyncio.Semaphore(4)
        self._baselines = LogBaselines(runtime)

    async def follow(self) -> None:
        """Every service of the config in force. One that has not changed is left as it is."""
        fleet = self._runtime.fleet
        self._baselines_task = self._baselines_task or asyncio.create_task(self._baselines.run())
        for key in self._watches.update():
            self.latest.forget(key)
        changed = [
            key for key, (binding, _) in self._following.items() if fleet.bindings.get(key) is not binding
        ]
        await self._runtime.store.interrupts.stop([self._following[key][1] for key in changed])
        for key in changed:
            del self._following[key]
        for key, service in fleet.config.services.items():
            if key not in self._following:
                self._following[key] = fleet.bindings[key], asyncio.create_task(self._follow(service))

    async def stop(self) -> None:
        tasks = [task for _, task in self._following.values()] + list(filter(None, [self._baselines_task]))
        self._following, self._baselines_task = {}, None
        await self._runtime.store.interrupts.stop(tasks)
        await self._watches.stop()

    def signal(self, service: Service) -> asyncio.Event:
        """Set at the next change. Take it before looking, so that no change falls in between."""
        return self._signals.setdefault((service.name, service.environment), asyncio.Event())

    def nudge(self, service: str, environment: str) -> None:
        if signal := self._signals.pop((service, environment), None):
            signal.set()

    async def history(self, service: Service, seen: Observation, *, measure: bool) -> History:
        """The record, brought up to date with a fresh observation."""
        record = await self._look(service, seen, measure=measure, awaited=True)
        return History(record.periods, self._runtime.clock.now())

    async def catch_up(self, service: Service, seen: Observation | None = None) -> History:
        """Like `history`, and with its config read afresh too."""
        await config_changes.look(self._runtime, service)
        return await self.history(service, seen or await self.latest.read(service), measure=True)

    async def diagnose(
        self, service: Service, seen: Observation | None = None, *, thorough: bool
    ) -> Diagnosis:
        seen = seen or await self.latest.read(service)
        errors, history = await gather(self.latest.read_errors(service, seen), self.catch_up(service, seen))
        return await diagnose(self._runtime, service, seen, errors, history, thorough=thorough)

    def _heard(self, key: Key, seen: Seen) -> None:
        self.latest.heard(key, seen)
        self.nudge(*key)

    async def _follow(self, service: Service) -> None:
        known = _Known()
        while True:
            signal = self.signal(service)
            wait = await self._take_in(service, known)
            with suppress(TimeoutError):
                async with asyncio.timeout(wait):
                    await signal.wait()

    async def _take_in(self, service: Service, known: _Known) -> float | None:
        """Gives the seconds until the next look."""
        if not isinstance(seen := self.latest.seen(service), Observation):
            return READING_LASTS.total_seconds() if seen else None
        try:
            if seen.config_mark != known.config_mark:  # first, since a restart often follows it
                async with self._reading_config:
                    await config_changes.look(self._runtime, service)
                known.config_mark = seen.config_mark
            record = await self._look(service, seen, measure=True, awaited=False)
            watched = self.latest.watched(service)
            if watched and watched.autoscaler != known.autoscaler:
                await workloads.note_autoscaler(self._runtime, service, watched, known.autoscaler_moved_at)
                known.autoscaler_moved_at = self._runtime.clock.now() if known.autoscaler else None
                known.autoscaler = watched.autoscaler
            self._baselines.note(service, record, seen)
            later = tracking.next_look(record, seen, service.rules.verify, self._runtime.clock.now())
        except Exception as error:
            expected = isinstance(error, StoreError | BackendError)
            log.warning("Could not track %s: %s", service, error, exc_info=not expected)
            return RETRY
        return later.total_seconds() if later else None

    async def _look(self, service: Service, seen: Observation, *, measure: bool, awaited: bool) -> Record:
        """Reads first, and writes only if the record would change."""
        store, verify = self._runtime.store, service.rules.verify
        binding = self._runtime.fleet.binding(service)
        beginning, turn = (nullcontext(), nullcontext()) if awaited else (self._beginning, self._unhurried)
        async with beginning, turn, store.read() as tx:
            loaded = await records.load(tx, service)
        now = self._runtime.clock.now()
        old = now - (seen.taken_at or now) > FRESH
        if old and not loaded.workload:  # a first record, true as of then
            now, old = seen.taken_at or now, False
        supposed = seen.model_copy(update={"taken_at": now}) if old else seen
        record, measured = self._advance(loaded, supposed, {}, now), {}
        if measure and not loaded.ours:
            for cohort in tracking.to_measure(record, seen, verify, now):
                measured[cohort.version.rollout] = await gates.sample(verify, binding.metrics, cohort, now)
            record = self._advance(loaded, supposed, measured, now) if measured else record
        if old and record != loaded.record:
            seen, now = await self.latest.read(service), self._runtime.clock.now()
            same = _ready(seen) == _ready(supposed)
            record = self._advance(loaded, seen, measured := measured if same else {}, now)
        if record != loaded.record:
            evidence = (
                await binding.observer.explain(record.failure.culprit) if record.failure else Evidence()
            )
            async with turn, store.write() as tx:
                loaded = await records.load(tx, service)
                before = loaded.record
                record = self._advance(loaded, seen, measured, now)
                await records.save(tx, loaded, record, seen, binding)
                if record.failure:
                    same_period = before if before and len(before.periods) == len(record.periods) else None
                    await announcements.failure(
                        self._runtime, tx, service, same_period, record, seen, evidence
                    )
                if record.news:
                    await announcements.outage(self._runtime, tx, service, record, seen)
        self.latest.note_period(service, record.live, seen)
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
            return tracking.note_state(record, seen)
        if seen.schedule:
            return tracking.note_state(tracking.note_runs(record, seen.schedule), seen)
        verify, young = (
            loaded.service.rules.verify,
            tracking.watched(record, loaded.service.rules.verify, now),
        )
        record = tracking.note_health(record, seen, verify, measured, now)
        record = tracking.note_outage(record, seen, verify, now, told=young and record.failure is not None)
        return tracking.note_state(record, seen)


def _ready(seen: Observation) -> list[str]:
    return [each.name for cohort in seen.serving for each in cohort.ready]
