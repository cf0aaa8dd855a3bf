"""A deadline on every call to a backend, and the time on every observation.

A client's own time-outs are for each read, so a server that sends a byte now and then escapes them, and a
plug-in may have none.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from typing import Literal, TypeVar

from backends import contract
from backends.contract import Attempt, BackendError, Binding, Clock, Json, Observation, Step, Unreachable

T = TypeVar("T")
READ = 30.0  # seconds
EVIDENCE = 10.0  # a verdict is not kept waiting for its log
WORK = 150.0  # a Git writer may fetch and then push


async def _within(seconds: float, call: Awaitable[T], failure: type[BackendError] = Unreachable) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await call
    except TimeoutError:
        raise failure(f"The platform did not answer in {seconds:g} s. Check it and the network.") from None


def with_deadlines(binding: Binding, clock: Clock) -> Binding:
    is_off, config, join = binding.sync_is_off, binding.config, binding.join
    inspect, glance = binding.inspect, binding.glance
    return replace(
        binding,
        writer=_Writer(binding.writer),
        observer=_Observer(binding.observer, clock),
        logs=binding.logs and _Logs(binding.logs),
        metrics=binding.metrics and _Metrics(binding.metrics),
        sync_is_off=(lambda: _within(READ, is_off())) if is_off else None,
        config=(lambda: _within(READ, config())) if config else None,
        join=(lambda own, joint: _within(WORK, join(own, joint))) if join else None,
        inspect=(lambda seen, thorough: _within(READ, inspect(seen, thorough))) if inspect else None,
        glance=partial(_timed, glance, clock) if glance else None,
    )


@dataclass(frozen=True, slots=True)
class _Writer:
    inner: contract.Writer

    @property
    def changes(self) -> Mapping[type[contract.Change], contract.Planner]:
        return {kind: partial(_prepare, planner) for kind, planner in self.inner.changes.items()}

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        return await _within(WORK, self.inner.apply(step, attempt), contract.Unclear)

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        return await _within(WORK, self.inner.landed(step, operation, intent))

    async def change_status(
        self, goal: Json, receipts: Sequence[Json], seen: Observation
    ) -> contract.ChangeStatus:
        return await _within(READ, self.inner.change_status(goal, receipts, seen))


async def _prepare(planner: contract.Planner, change: contract.Change, pause_sync: bool) -> contract.Prepared:
    return await _within(WORK, planner(change, pause_sync))


async def _timed(observe: Callable[[], Awaitable[Observation]], clock: Clock) -> Observation:
    asked = clock.now()
    seen = await _within(READ, observe())
    return seen if seen.taken_at else seen.model_copy(update={"taken_at": asked})


@dataclass(frozen=True, slots=True)
class _Observer:
    inner: contract.Observer
    clock: Clock

    async def observe(self) -> Observation:
        return await _timed(self.inner.observe, self.clock)

    async def explain(self, instance: contract.Instance | None) -> contract.Evidence:
        with suppress(Unreachable):
            return await _within(EVIDENCE, self.inner.explain(instance))
        return contract.Evidence()

    def compare(self, before: contract.Version, after: contract.Version) -> tuple[contract.Difference, ...]:
        return self.inner.compare(before, after)


@dataclass(frozen=True, slots=True)
class _Logs:
    inner: contract.Logs

    async def read(self, since: timedelta, limit_bytes: int) -> contract.LogSnapshot:
        return await _within(WORK, self.inner.read(since, limit_bytes))


@dataclass(frozen=True, slots=True)
class _Metrics:
    inner: contract.Metrics

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> contract.Traffic | None:
        return await _within(READ, self.inner.traffic(instances, window))

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        return await _within(READ, self.inner.value(query, instances, window))

    async def coverage(
        self, query: str | None, instances: Sequence[str], window: timedelta
    ) -> contract.Coverage:
        return await _within(READ, self.inner.coverage(query, instances, window))

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        return await _within(READ, self.inner.has_counted_errors(window))

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        return await _within(READ, self.inner.error_rates(start, end))
