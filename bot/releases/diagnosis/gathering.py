"""Reads the evidence for a diagnosis, all at once. What is slow or closed to us is named, and left out."""

import asyncio
from collections.abc import Awaitable
from datetime import timedelta
from typing import TypeVar

from backends.cancellation import gather
from backends.contract import BackendError, Facts, Inspection, Instance, Observation, Traffic
from backends.redaction import redact_evidence, with_variables
from bot.config.resolved import Service
from bot.domain.history import History
from bot.domain.log_text import clean_lines
from bot.domain.readings import ErrorsNow
from bot.domain.summaries import ERRORS_WINDOW
from bot.releases.diagnosis.checks import judged_cohorts
from bot.runtime import Runtime

T = TypeVar("T")
PATIENCE = 3.0  # seconds
LOGS_WINDOW, LOG_BYTES = timedelta(minutes=15), 100_000
MOST_MEASURED = 20  # instances, each with a query of its own


async def read_lines(runtime: Runtime, service: Service) -> dict[str, list[str]]:
    """Redacted, by instance."""
    source, found = runtime.fleet.binding(service).logs, dict[str, list[str]]()
    for stream in (await source.read(LOGS_WINDOW, LOG_BYTES)).streams if source else ():
        redact = with_variables(runtime.store.redact, stream.variables)
        found.setdefault(stream.instance, []).extend(await asyncio.to_thread(clean_lines, stream, redact))
    return found


class Gathering:
    def __init__(
        self,
        runtime: Runtime,
        service: Service,
        seen: Observation,
        errors: ErrorsNow | None,
        history: History,
    ) -> None:
        self._runtime, self._service, self._binding = runtime, service, runtime.fleet.binding(service)
        self._seen, self._errors, self._history = seen, errors, history
        self._instances = [each for cohort in (seen.live, seen.canary) if cohort for each in cohort.instances]
        self._unread: dict[str, str] = {}
        self._now = runtime.clock.now()

    async def run(self, thorough: bool) -> tuple[Facts, dict[str, str]]:
        seen, errors, troubled = self._seen, self._errors, self._troubled()
        too_many = bool(errors and errors.too_high)
        wanted = thorough or too_many  # logs and each instance's traffic
        deep = wanted or not seen.settled or bool(troubled) or any(e.last_exit for e in self._instances)
        known = self._known_patterns() if wanted else None
        (platform, tails), (logs, traffic) = await gather(
            gather(
                self._try("platform", self._inspect(deep), Inspection()),
                self._try("tails", self._tails(troubled), {}),
            ),
            gather(
                self._try("logs", self._logs(wanted), {}), self._try("metrics", self._traffic(wanted), {})
            ),
        )
        facts = Facts(
            service=self._service.name,
            now=self._now,
            seen=seen,
            platform=platform,
            tails=tails,
            logs=logs,
            traffic=traffic,
            error_limit=errors.limit if errors else None,
            too_many_errors=too_many,
            known_patterns=known,
        )
        return facts, self._unread | dict(platform.unread)

    async def _try(self, what: str, reading: Awaitable[T], otherwise: T) -> T:
        try:
            async with asyncio.timeout(PATIENCE):
                return await reading
        except TimeoutError:
            self._unread[what] = f"there was no answer in {PATIENCE:g} s"
        except BackendError as error:
            self._unread[what] = str(error).partition(". ")[0].rstrip(".")
        return otherwise

    def _troubled(self) -> list[Instance]:
        """For each kind of trouble in each cohort, an instance that the cause will name."""
        if schedule := self._seen.schedule:
            runs = schedule.last_result, schedule.failed_aside(self._seen.live.version.revision)
            return [Instance(name=run.name, ready=False) for run in runs if run and run.state == "failed"]
        kinds = {
            (at, each.trouble.kind): each
            for at, cohort in enumerate(judged_cohorts(self._seen, self._now))
            for each in reversed(cohort.instances)
            if each.trouble
        }
        return list(kinds.values())

    def _known_patterns(self) -> frozenset[str] | None:
        """Of the last other release that was good."""
        live, periods = self._history.live, self._history.periods
        good = [each for each in periods if live and each.release != live.release and each.served_well]
        read = [
            each.log_patterns
            for each in good
            if each.release == good[-1].release and each.log_patterns is not None
        ]
        if not read and self._binding.logs and not self._seen.schedule:
            self._unread["earlier logs"] = "I have read no log of an earlier good release"
        return frozenset(pattern for patterns in read for pattern in patterns) if read else None

    async def _inspect(self, thorough: bool) -> Inspection:
        return await self._binding.inspect(self._seen, thorough) if self._binding.inspect else Inspection()

    async def _tails(self, instances: list[Instance]) -> dict[str, str]:
        found, redact = (
            await gather(*map(self._binding.observer.explain, instances)),
            self._runtime.store.redact,
        )
        return {
            each.name: redact_evidence(told, redact).log_tail
            for each, told in zip(instances, found, strict=True)
        }

    async def _logs(self, wanted: bool) -> dict[str, list[str]]:
        return await read_lines(self._runtime, self._service) if wanted else {}

    async def _traffic(self, of_each: bool) -> dict[str, Traffic]:
        errors, metrics = self._errors, self._binding.metrics
        if not (errors and metrics and errors.traffic):
            if self._instances:
                why = errors and (errors.problem or "the metrics have no traffic")
                self._unread["metrics"] = (why or "no `verify.error_rate` is set").rstrip(".")
            return {}
        names = [each.name for each in self._instances if each.ready]
        names = names if of_each and 1 < len(names) <= MOST_MEASURED else []
        found = await gather(*(metrics.traffic([name], ERRORS_WINDOW) for name in names))
        return {"": errors.traffic} | {name: each for name, each in zip(names, found, strict=True) if each}
