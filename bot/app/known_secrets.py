"""Sends the secrets in a service's config along with its logs, since a pod may print them with no name."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, Generic, TypeVar

from backends import contract
from backends.cancellation import gather
from backends.contract import BackendError, Binding, ConfigSource, Json, Variables
from backends.redaction import secrets_in

T = TypeVar("T")
MOST_REMEMBERED = 200  # for each service; a pod that started before an edit still has the old value


def with_known_secrets(binding: Binding, recall: Callable[[], Awaitable[Variables]]) -> Binding:
    """`recall` gives the values that its config had before this process read it."""
    if not binding.config:
        return binding
    known = _Known(binding.config, recall)
    return replace(
        binding,
        config=known.config,
        writer=_Writer(binding.writer, known),
        observer=_Observer(binding.observer, known),
        logs=binding.logs and _Logs(binding.logs, known),
    )


@dataclass(slots=True)
class _Known:
    read: Callable[[], Awaitable[Sequence[ConfigSource]]]
    recall: Callable[[], Awaitable[Variables]]
    has_recalled: bool = False
    secrets: dict[str, None] = field(default_factory=dict)  # oldest first

    async def config(self) -> Sequence[ConfigSource]:
        if not self.has_recalled:
            self._learn(await self.recall())
            self.has_recalled = True
        sources = await self.read()
        self._learn(pair for each in sources for pair in each.values.items())
        return sources

    def _learn(self, variables: Iterable[tuple[str, str]]) -> None:
        for secret in secrets_in(variables):
            self.secrets.pop(secret, None)
            self.secrets[secret] = None
        for old in list(self.secrets)[:-MOST_REMEMBERED]:
            del self.secrets[old]

    async def variables(self) -> Variables:
        with suppress(BackendError):  # the tracker has read it before
            await self.config()
        return tuple(("password", each) for each in self.secrets)


@dataclass(frozen=True)
class _Telling(Generic[T]):
    """Whatever brings no log goes straight to `inner`."""

    inner: T
    known: _Known

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)


class _Logs(_Telling[contract.Logs]):
    async def read(self, since: timedelta, limit_bytes: int) -> contract.LogSnapshot:
        found, more = await gather(self.inner.read(since, limit_bytes), self.known.variables())
        return replace(found, streams=[replace(e, variables=(*e.variables, *more)) for e in found.streams])


class _Observer(_Telling[contract.Observer]):
    async def explain(self, instance: contract.Instance | None) -> contract.Evidence:
        found, more = await gather(self.inner.explain(instance), self.known.variables())
        return found.model_copy(update={"variables": (*found.variables, *more)})


class _Writer(_Telling[contract.Writer]):
    """A failed run, a hook and another workload bring their evidence in the status of a change."""

    async def change_status(
        self, goal: Json, receipts: Sequence[Json], seen: contract.Observation
    ) -> contract.ChangeStatus:
        status = await self.inner.change_status(goal, receipts, seen)
        if not ((told := status.evidence) and (told.log_tail or told.events)):
            return status
        variables = (*told.variables, *await self.known.variables())
        return status.model_copy(update={"evidence": told.model_copy(update={"variables": variables})})
