"""Sends the secrets in a service's config along with its logs, since a pod may print them with no name."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta

from backends import contract
from backends.cancellation import gather
from backends.contract import BackendError, Binding, ConfigSource, Variables
from backends.redaction import secrets_in

MOST_REMEMBERED = 200  # for each service; a pod that started before an edit still has the old value


def with_known_secrets(binding: Binding) -> Binding:
    if not binding.config:
        return binding
    known = _Known(binding.config)
    return replace(
        binding,
        config=known.config,
        observer=_Observer(binding.observer, known),
        logs=binding.logs and _Logs(binding.logs, known),
    )


@dataclass(frozen=True, slots=True)
class _Known:
    read: Callable[[], Awaitable[Sequence[ConfigSource]]]
    secrets: dict[str, None] = field(default_factory=dict)  # oldest first

    async def config(self) -> Sequence[ConfigSource]:
        sources = await self.read()
        for secret in secrets_in(pair for each in sources for pair in each.values.items()):
            self.secrets.pop(secret, None)
            self.secrets[secret] = None
        for old in list(self.secrets)[:-MOST_REMEMBERED]:
            del self.secrets[old]
        return sources

    async def variables(self) -> Variables:
        with suppress(BackendError):  # the tracker has read it before
            await self.config()
        return tuple(("password", each) for each in self.secrets)


@dataclass(frozen=True, slots=True)
class _Logs:
    inner: contract.Logs
    known: _Known

    async def read(self, since: timedelta, limit_bytes: int) -> contract.LogSnapshot:
        found, more = await gather(self.inner.read(since, limit_bytes), self.known.variables())
        return replace(found, streams=[replace(e, variables=(*e.variables, *more)) for e in found.streams])


@dataclass(frozen=True, slots=True)
class _Observer:
    inner: contract.Observer
    known: _Known

    async def observe(self) -> contract.Observation:
        return await self.inner.observe()

    async def explain(self, instance: contract.Instance | None) -> contract.Evidence:
        found, more = await gather(self.inner.explain(instance), self.known.variables())
        return found.model_copy(update={"variables": (*found.variables, *more)})

    def compare(self, before: contract.Version, after: contract.Version) -> tuple[contract.Difference, ...]:
        return self.inner.compare(before, after)
