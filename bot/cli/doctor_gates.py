"""Runs each gate's query once, for the whole service, to see that it would have something to judge."""

import asyncio
from datetime import timedelta

from backends.contract import BackendError, Finding, Metrics, Unreachable
from bot.cli.doctor_report import Note
from bot.config.resolved import Service
from bot.config.settings import ErrorRate, Gate, MetricsSource
from bot.domain.quantities import span
from bot.domain.readings import Reading
from bot.releases import gates
from bot.runtime import Fleet

WINDOW = timedelta(minutes=5)
ERRORS_SOUGHT = timedelta(days=7)
AT_ONCE = 8
_NO_DATA = "There is no data from the last 5 minutes, so a rollout would end unverified."
_SCHEDULED = "They are not used, since it is a scheduled job. A run is judged by whether it completes."


class GateChecks:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._turns = fleet, asyncio.Semaphore(AT_ONCE)
        self._down: dict[tuple[MetricsSource | None, str], Unreachable] = {}

    async def run(self) -> list[Finding]:
        checks = []
        notes: list[Finding] = []
        for service in self._fleet.config.services.values():
            verify = service.rules.verify
            if gates.has_gates(verify) and getattr(service.target.placement, "scheduled", False):
                notes.append(Finding(subject=f"Gates of {service}", ok=True, detail=_SCHEDULED))
                continue
            if verify.error_rate:
                checks.append(self._check(service, "error_rate", verify.error_rate))
            checks += [self._check(service, name, gate) for name, gate in verify.gates.items() if gate]
        detail = "None is set, so rollouts are judged on readiness alone."
        nothing = Note(subject="Gates", detail=detail, fix="Set `metrics` and `verify.error_rate`.")
        return [*await asyncio.gather(*checks), *notes] or [nothing]

    async def _check(self, service: Service, name: str, gate: ErrorRate | Gate) -> Finding:
        subject, metrics = f"Gate {name} of {service}", self._fleet.binding(service).metrics
        if not metrics:
            fix = "Set `metrics.url`, or switch the gate off with null."
            return Finding(subject=subject, ok=False, detail="There are no metrics to ask.", fix=fix)
        source = service.rules.metrics, service.backend
        try:
            async with self._turns:
                if source in self._down:  # one time-out is enough for all of its services
                    raise self._down[source]
                if isinstance(gate, Gate):
                    return await _value(subject, name, gate, metrics)
                return await _error_rate(subject, gate, metrics)
        except BackendError as error:
            if isinstance(error, Unreachable) and error.__cause__:
                self._down[source] = error
            return explained(subject, error)


async def _value(subject: str, name: str, gate: Gate, metrics: Metrics) -> Finding:
    reading = gates.judge_value(name, gate, await metrics.value(gate.query, None, WINDOW))
    if reading.state == "inconclusive":
        fix = "Correct its `query`, or switch the gate off for this service with null."
        return Finding(subject=subject, ok=False, detail=_NO_DATA, fix=fix)
    covered = await metrics.coverage(gate.query, (), WINDOW)  # It refuses a query whose age it cannot check.
    if covered.slip:
        return _misspelt(subject, covered.slip)
    reading = gates.with_fallback(reading, covered)
    if covered.unknown_metrics:
        fix = "Check how the metric is spelled. If it appears only with the first error, all is well."
        return Note(subject=subject, detail=reading.words, fix=fix)
    return _judged(subject, reading)


async def _error_rate(subject: str, gate: ErrorRate, metrics: Metrics) -> Finding:
    traffic = await metrics.traffic(None, WINDOW)
    if traffic is None:
        fix = (
            "Set or correct `requests` and `errors`. For a service with no requests, set `error_rate: null`."
        )
        return Finding(subject=subject, ok=False, detail=_NO_DATA, fix=fix)
    if slip := (await metrics.coverage(None, (), WINDOW)).slip:
        return _misspelt(subject, slip)
    if not traffic.errors and await metrics.has_counted_errors(ERRORS_SOUGHT) is False:
        detail = f"Its `errors` query has matched nothing in {span(ERRORS_SOUGHT)}, so it reads as 0%."
        fix = (
            "Check the names of its metric and labels. If the service has never failed a request, all is "
            "well."
        )
        return Note(subject=subject, detail=detail, fix=fix)
    return _judged(subject, gates.judge_errors(gate, traffic))


def _misspelt(subject: str, slip: str) -> Finding:
    detail = f"A rollout would end unverified, since {slip}."
    return Finding(subject=subject, ok=False, detail=detail, fix="Correct its query.")


def _judged(subject: str, reading: Reading) -> Finding:
    """The query works, so what it measures today is no fault of the set-up."""
    if reading.state == "passed":
        return Finding(subject=subject, ok=True, detail=reading.words)
    return Note(subject=subject, detail=reading.words, fix="A rollout would not pass now. Check the limits.")


def explained(subject: str, error: Exception, otherwise: str = "Run this again.") -> Finding:
    """Our errors give the cause, and then the next step."""
    cause, _, fix = str(error).rpartition(". ")
    return Finding(
        subject=subject, ok=False, detail=f"{cause}." if cause else fix, fix=fix if cause else otherwise
    )
