"""Answers a read, of one service or of several, with only what the asker may see."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from backends.cancellation import gather
from backends.contract import BackendError, Logs, LogSnapshot, Observation
from bot.actions import slots
from bot.actions.base import Action, ReadAction, Report
from bot.actions.view import EstateView
from bot.config.resolved import Service
from bot.domain.calls import MOST_MEMBERS, Call, Located
from bot.domain.diagnosis import Diagnosis
from bot.domain.ledger import Write, with_outcomes
from bot.domain.people import Actor
from bot.domain.replies import Refusal
from bot.domain.summaries import ServiceSummary
from bot.operations.policy import CannotTell, Policy
from bot.operations.views import arguments_for, ask_platform, validated, view_of
from bot.releases import overview
from bot.releases.tracker import Tracker
from bot.runtime import Fleet, Runtime
from bot.store import ledger


class Reads:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker, self._policy = runtime, tracker, Policy(runtime)

    async def read(self, call: Call, actor: Actor) -> Report:
        """The caller records the read with `Calls.note`, together with its answer."""
        fleet, excluded = self._runtime.fleet, call.excluded
        call = call.without_exception()
        action, given = fleet.action(call.action), call.arguments
        assert isinstance(action, ReadAction)
        covered = await self.covered(call, actor, everywhere=not action.slot(slots.Environment))
        services = fleet.without(excluded, covered)
        zone = (await self._policy.admit(actor.user)).timezone if actor.user else "UTC"
        one = (
            len(services) == 1
            and fleet.config.catalogue.service(given.get("service") or "") == services[0].name
        )
        if action.read and one and not action.surveys(given):
            arguments = arguments_for(fleet, action, call, services[0])
            view = view_of(self._runtime, self._tracker, services[0], action, call, zone)
            return await ask_platform(action, call, action.read(arguments, view))
        if not action.survey:
            raise Refusal(f"{action.name} takes one service in one environment. Name one.")
        left_out = {word: fleet.left_out_by(word, covered) for word in excluded}
        estate = replace(self._estate(services, action, call, zone), left_out=left_out)
        named = {"environment": estate.environment} if action.slot(slots.Environment) else {}
        return await ask_platform(action, call, action.survey(validated(action, given | named), estate))

    async def summaries(self, actor: Actor) -> list[ServiceSummary]:
        """Every service that `actor` may see."""
        services = await self.readable(actor, self._runtime.config.services.values())
        return await overview.summaries(self._runtime, self._tracker, services)

    async def covered(self, call: Call, actor: Actor, *, everywhere: bool = False) -> list[Service]:
        """Those that it names, each of which `actor` must be allowed to see, or else all that they may."""
        fleet, names = self._runtime.fleet, call.arguments
        if names.get("service") and not everywhere:
            named = named_by(fleet, call)
            for service in named:
                await self._policy.may_read(service, actor)
            return named
        found = list(fleet.config.services.values())
        if names.get("service"):
            words = [fleet.service_name(part.arguments["service"]) for part in call.parts]
            wanted = {name for word in words for name in fleet.config.catalogue.groups.get(word, (word,))}
            found = [each for each in found if each.name in wanted]
        elif names.get("environment"):
            waves = (wave for part in call.parts for wave in fleet.waves(part.arguments["environment"]))
            places = {place for wave in waves for place in wave}
            found = [each for each in found if each.environment in places]
        return await self.readable(actor, found)

    async def readable(self, actor: Actor, services: Iterable[Service]) -> list[Service]:
        allowed: dict[object, Refusal | None] = {}
        found: list[Service] = []
        for service in services:
            if (audience := (service.environment, service.rules.readers)) not in allowed:
                try:
                    await self._policy.may_read(service, actor)
                    allowed[audience] = None
                except CannotTell:
                    raise
                except Refusal as refusal:
                    allowed[audience] = refusal
            found += [] if allowed[audience] else [service]
        if not found and (refused := next(iter(allowed.values()), None)):
            raise refused
        return found

    async def writes_since(self, services: Sequence[Service], moment: datetime, most: int) -> list[Write]:
        """A few services are read afresh. For more, the ledger is as the watches have left it."""

        async def one(service: Service) -> None:
            with suppress(BackendError, TimeoutError):
                async with asyncio.timeout(overview.PATIENCE):
                    await self._tracker.catch_up(service)

        await gather(*map(one, services if len(services) <= MOST_MEMBERS else ()))
        async with self._runtime.store.read(long=True) as tx:
            return await ledger.since(tx, {(each.name, each.environment) for each in services}, moment, most)

    def _estate(self, services: list[Service], action: Action, call: Call, timezone: str) -> EstateView:
        runtime, tracker, fleet = self._runtime, self._tracker, self._runtime.fleet

        def release(subject: Located) -> str | None:
            seen = tracker.latest.seen(runtime.config.services[subject.service, subject.environment])
            return seen.live.version.release if isinstance(seen, Observation) else None

        async def recorded(since: datetime, most: int) -> list[Write]:
            found = await self.writes_since(services, since, most)
            keys = dict.fromkeys((each.service, each.environment) for each in found)
            now = await overview.summaries(runtime, tracker, [runtime.config.services[key] for key in keys])
            return with_outcomes(found, {(each.service, each.environment): each.state for each in now})

        async def diagnosed(subject: Located) -> Diagnosis:
            try:
                return await tracker.diagnose(
                    fleet.service(subject.service, subject.environment), thorough=False
                )
            except BackendError as error:
                return Diagnosis(unread=(str(error),))

        name, place = call.arguments.get("service"), call.arguments.get("environment")
        several = len({each.environment for each in services}) > 1
        logs = {
            f"{each.environment}/{each.name}" if several else each.name: source
            for each in (services if action.needs == "logs" else ())
            if (source := fleet.binding(each).logs)
        }
        return EstateView(
            name=name and (fleet.config.catalogue.service(name) or name),
            environment=place or (services[0].environment if name and services and not several else None),
            now=runtime.clock.now(),
            timezone=timezone,
            options=call.options,
            logs=_Together(logs) if logs else None,
            redact=runtime.store.redact,
            summaries=partial(overview.summaries, runtime, tracker, services),
            release=release,
            changes=recorded,
            diagnose=diagnosed,
        )


def named_by(fleet: Fleet, call: Call) -> list[Service]:
    if len(call.parts) > MOST_MEMBERS:
        raise Refusal(f"A list may have {MOST_MEMBERS} names. Ask for fewer, or for every service.")
    names = ((part.arguments.get("service") or "", part.arguments.get("environment")) for part in call.parts)
    found = {
        (each.name, each.environment): each for name, place in names for each in fleet.services(name, place)
    }
    return list(found.values())


@dataclass(frozen=True)
class _Together:
    """The logs of several services as one, each within its share of the limit."""

    sources: dict[str, Logs]

    async def read(self, since: timedelta, limit_bytes: int) -> LogSnapshot:
        async def one(name: str) -> LogSnapshot:
            try:
                own = await self.sources[name].read(since, limit_bytes // len(self.sources))
            except BackendError as error:
                return LogSnapshot((), [f"The logs of {name} could not be read. {error}"])
            return LogSnapshot(
                [replace(each, instance=f"{name}/{each.instance}") for each in own.streams], own.notes
            )

        found = await gather(*map(one, self.sources))
        return LogSnapshot(
            [s for each in found for s in each.streams], [n for each in found for n in each.notes]
        )
