"""Wraps a plug-in's backend, so that whatever it raises becomes an answer that the contract knows."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal, TypeVar

from pydantic_core import to_jsonable_python

from backends import contract
from backends.contract import Attempt, BackendError, BackendKind, Binding, Json, Observation, Step, Target
from bot.domain.plugin_faults import PluginFault, checked, contained

T = TypeVar("T")


def adopted(kind: BackendKind, plugin: str) -> BackendKind:
    def opened(settings: Any, host: contract.Host) -> contract.Backend:
        with contained(plugin):
            return _Backend(kind.open(settings, host), plugin)

    return replace(kind, open=opened)


def adopted_check(check: contract.Check, plugin: str) -> contract.Check:
    def find(facts: contract.Facts) -> list[contract.Cause]:
        with contained(plugin):
            return [checked(each, contract.Cause) for each in check.find(facts)]

    return replace(check, find=find)


def _storable(value: object) -> Json:
    stored: Json = to_jsonable_python(checked(value, dict))
    return stored


class _Wrapper:
    def __init__(self, inner: Any, plugin: str) -> None:
        self._inner, self._plugin = inner, plugin

    def _contained(self) -> AbstractContextManager[None]:
        return contained(self._plugin, lambda error: isinstance(error, BackendError))

    async def _call(self, kind: type[T], call: Callable[[], Awaitable[object]]) -> T:
        with self._contained():
            return checked(await call(), kind)


class _Backend(_Wrapper):
    def bind(self, target: Target) -> Binding:
        with contained(self._plugin):
            binding = checked(self._inner.bind(target), Binding)
            return replace(
                binding,
                writer=_Writer(binding.writer, self._plugin),
                observer=_Observer(binding.observer, self._plugin),
                logs=binding.logs and _Logs(binding.logs, self._plugin),
                metrics=binding.metrics and _Metrics(binding.metrics, self._plugin),
                snapshots=binding.snapshots and _Snapshots(binding.snapshots, self._plugin),
                sync_is_off=binding.sync_is_off and partial(self._call, bool, binding.sync_is_off),
                config=binding.config and partial(self._config, binding.config),
                join=binding.join and partial(self._join, binding.join),
                glance=binding.glance and partial(self._call, contract.Observation, binding.glance),
                variables=binding.variables and partial(self._variables, binding.variables),
                inspect=binding.inspect and partial(self._inspect, binding.inspect),
            )

    def _variables(
        self, variables: Callable[[contract.Version], contract.Variables], version: contract.Version
    ) -> contract.Variables:
        with self._contained():
            return tuple((checked(name, str), checked(value, str)) for name, value in variables(version))

    async def _inspect(
        self, inspect: Callable[..., Awaitable[object]], *given: object
    ) -> contract.Inspection:
        found = await self._call(contract.Inspection, lambda: inspect(*given))
        return replace(found, checks=[adopted_check(each, self._plugin) for each in found.checks])

    async def _config(self, read: Callable[[], Awaitable[Sequence[object]]]) -> list[contract.ConfigSource]:
        with self._contained():
            return [checked(each, contract.ConfigSource) for each in await read()]

    async def _join(
        self, join: Callable[..., Awaitable[object]], *plans: contract.Prepared
    ) -> contract.Prepared:
        return await self._call(contract.Prepared, lambda: join(*plans))

    async def watch(self, targets: Sequence[Target]) -> AsyncIterator[contract.WatchEvent]:
        try:
            with self._contained():
                async for event in self._inner.watch(targets):
                    yield checked(event, contract.WatchEvent)
        except BackendError as error:  # so that no overview shows an old state as the present one
            for target in targets:
                yield contract.WatchEvent(target, error)

    async def check(self, targets: Sequence[Target]) -> Sequence[contract.Finding]:
        with self._contained():
            return [checked(each, contract.Finding) for each in await self._inner.check(targets)]

    async def close(self) -> None:
        with suppress(BackendError), self._contained():
            await self._inner.close()


class _Writer(_Wrapper):
    def __init__(self, inner: contract.Writer, plugin: str) -> None:
        super().__init__(inner, plugin)
        self.changes = {kind: partial(self._prepare, planner) for kind, planner in inner.changes.items()}

    async def _prepare(
        self, planner: contract.Planner, change: contract.Change, pause_sync: bool
    ) -> contract.Prepared:
        with self._contained():
            prepared = checked(await planner(change, pause_sync), contract.Prepared)
            prepared.model_dump_json()  # it will be stored
        return prepared

    async def apply(self, step: Step, attempt: Attempt) -> Json:
        # An empty intent first, so that locks and once-only hold even if the plug-in forgets its own.
        intents: list[Json] = [{}]
        await attempt.record(intents[0])
        ours: list[BaseException] = []

        async def record(intent: Json) -> None:
            intent = _storable(intent)
            try:
                await attempt.record(intent)
            except Exception as error:  # a lock or a lost lease, which the operation must hear of
                ours.append(error)
                raise
            intents.append(intent)

        try:
            with contained(self._plugin, lambda error: error in ours or isinstance(error, BackendError)):
                return _storable(await self._inner.apply(step, replace(attempt, record=record)))
        except PluginFault as fault:
            return await self._after(fault, step, attempt.operation, intents[-1])

    async def _after(self, fault: PluginFault, step: Step, operation: str, intent: Json) -> Json:
        """A step that broke is not tried again, so what matters is only whether it landed."""
        try:
            landed = await self.landed(step, operation, intent)
        except BackendError:
            landed = "unknown"
        if isinstance(landed, dict):
            return landed
        raise fault if landed == "no" else contract.Unclear(str(fault))

    async def landed(self, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
        with suppress(PluginFault), self._contained():
            answer = await self._inner.landed(step, operation, intent)
            if answer != "unknown":
                return "no" if answer == "no" else _storable(answer)
        return "unknown"

    async def change_status(
        self, goal: Json, receipts: Sequence[Json], seen: Observation
    ) -> contract.ChangeStatus:
        return await self._call(
            contract.ChangeStatus, lambda: self._inner.change_status(goal, receipts, seen)
        )


class _Observer(_Wrapper):
    async def observe(self) -> Observation:
        return await self._call(Observation, lambda: self._inner.observe())

    async def explain(self, instance: contract.Instance | None) -> contract.Evidence:
        with suppress(BackendError):
            return await self._call(contract.Evidence, lambda: self._inner.explain(instance))
        return contract.Evidence()

    def compare(self, before: contract.Version, after: contract.Version) -> tuple[contract.Difference, ...]:
        with suppress(BackendError), self._contained():
            return tuple(checked(each, contract.Difference) for each in self._inner.compare(before, after))
        return ()


class _Snapshots(_Wrapper):
    def values(self, version: contract.Version) -> Mapping[str, str]:
        with self._contained():
            return dict(self._inner.values(version))

    def blend(self, version: contract.Version, fields: Mapping[str, contract.Version]) -> contract.Version:
        with self._contained():
            return checked(self._inner.blend(version, fields), contract.Version)


class _Logs(_Wrapper):
    async def read(self, since: timedelta, limit_bytes: int) -> contract.LogSnapshot:
        return await self._call(contract.LogSnapshot, lambda: self._inner.read(since, limit_bytes))


class _Metrics(_Wrapper):
    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> contract.Traffic | None:
        with self._contained():
            found = await self._inner.traffic(instances, window)
            return None if found is None else checked(found, contract.Traffic)

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        with self._contained():
            found = await self._inner.value(query, instances, window)
            return None if found is None else float(found)

    async def coverage(
        self, query: str | None, instances: Sequence[str], window: timedelta
    ) -> contract.Coverage:
        return await self._call(contract.Coverage, lambda: self._inner.coverage(query, instances, window))

    async def has_counted_errors(self, window: timedelta) -> bool | None:
        with self._contained():
            found = await self._inner.has_counted_errors(window)
            return None if found is None else bool(found)

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        with self._contained():
            return [
                (checked(at, datetime), float(rate)) for at, rate in await self._inner.error_rates(start, end)
            ]
