"""Keeps the patterns of the errors that a good release logs, to tell later which ones are new."""

import asyncio
import logging

from backends.contract import BackendError, Cohort, Observation
from bot.config.resolved import Service
from bot.domain import log_patterns
from bot.domain.history import Period
from bot.releases import records
from bot.releases.diagnosis.gathering import read_lines
from bot.releases.tracking import Record
from bot.runtime import Runtime
from bot.store.database import StoreError

log = logging.getLogger(__name__)
MOST_PATTERNS = 200
MOST_WAITING = 100


class LogBaselines:
    """A log is read as its release turns stable, or is being replaced."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._due: asyncio.Queue[tuple[Service, Period, Cohort]] = asyncio.Queue(MOST_WAITING)
        self._asked: dict[str, Period] = {}

    def note(self, service: Service, record: Record, seen: Observation) -> None:
        # A first start would read every log, so it reads only those that a rollout leaves no time for.
        can_wait = record.live.kind == "found" and seen.overlaps
        pairs = [(record.live, seen.live)] if record.live.health == "stable" and not can_wait else []
        if (
            len(record.periods) > 1
            and (left := record.periods[-2]).served_well
            and left.release != record.live.release
        ):
            pairs += [
                (left, each) for each in seen.previous if each.version.artifact == left.version.artifact
            ]
        for period, cohort in pairs:
            asked = self._asked.get(str(service))
            if period.log_patterns is None and cohort.ready and period != asked and not self._due.full():
                self._asked[str(service)] = period
                self._due.put_nowait((service, period, cohort))

    async def run(self) -> None:
        while True:
            service, period, cohort = await self._due.get()
            try:
                await self._keep(service, period, cohort)
            except Exception as error:
                expected = isinstance(error, BackendError | StoreError)
                log.info("Could not read the log of %s: %s", service, error, exc_info=not expected)

    async def _keep(self, service: Service, period: Period, cohort: Cohort) -> None:
        logs = await read_lines(self._runtime, service)
        if not (own := [logs[each.name] for each in cohort.ready if each.name in logs]):
            return
        found = log_patterns.commonest(log_patterns.error_lines(line for lines in own for line in lines))
        patterns = tuple(log_patterns.pattern_of(line) for line, _ in found[:MOST_PATTERNS])
        async with self._runtime.store.write() as tx:
            for row in await records.period_rows(tx, service):
                if row.period.began == period.began:
                    row.period = row.period.model_copy(update={"log_patterns": patterns})
