"""Turns a call that names a group, a list, a pipeline or a period into one call for each operation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.actions import slots
from bot.actions.base import ChangeAction, Spread
from bot.actions.view import CardView
from bot.config.resolved import Service
from bot.domain.calls import MOST_MEMBERS, Call
from bot.domain.ledger import Write
from bot.domain.quantities import counted
from bot.domain.replies import NotApplicable, NothingToDo, Refusal, flat
from bot.operations.planning import CallRequest, Planning
from bot.operations.policy import CannotTell
from bot.operations.reads import Reads
from bot.operations.views import ask_platform, validated
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import ledger


@dataclass
class Expansion(Spread):
    name: str | None = None  # of the group
    covered: list[Service] = field(default_factory=list)  # with those that `except` then left out
    is_plain: bool = False  # the call named one service in one environment


class Expanding:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._planning, self._reads = Planning(runtime, tracker), Reads(runtime, tracker)

    async def of(self, request: CallRequest) -> Expansion:
        fleet, call = self._runtime.fleet, request.call
        since = fleet.action(call.action).slot(slots.Since)
        if since and call.arguments.get(since.name) and not call.options.changes:
            return await self._over_a_period(request)
        if not call.arguments.get("service"):
            raise Refusal(f"Name the service to {call.action}.")
        catalogue, parts = fleet.config.catalogue, call.parts
        _check_size(len(parts))
        names = {catalogue.service(part.arguments.get("service") or "") for part in parts}
        found, start = Expansion(name=next(iter(names)) if len(names) == 1 else None), 0
        for number in sorted({part.wave for part in parts}):
            for part in (each for each in parts if each.wave == number):
                for offset, wave in enumerate(fleet.waves(part.arguments.get("environment"))):
                    for place in wave:
                        await self._add(
                            found, part.model_copy(update={"wave": start + offset}), place, request
                        )
            start = max((each.wave + 1 for _, each in found.calls), default=0)
        found.calls.sort(key=lambda pair: pair[1].wave)
        fleet.check_excluded(call.excluded, found.covered)
        _check_size(len(found.calls))
        found.is_plain = (
            len(parts) == len(found.calls) == 1 and found.name not in catalogue.groups and not found.left_out
        )
        return found

    async def _add(self, found: Expansion, part: Call, place: str, request: CallRequest) -> None:
        fleet = self._runtime.fleet
        name = fleet.service_name(part.arguments.get("service") or "")
        group = fleet.config.catalogue.groups.get(name)
        # A group or a pipeline covers whatever runs there. A service that is named in a place must.
        one_place = fleet.environment(part.arguments.get("environment")) == place
        if not group and one_place:
            fleet.service(name, place)
        services = [
            each for member in group or (name,) if (each := fleet.config.services.get((member, place)))
        ]
        if absent := [each for each in group or (name,) if (each, place) not in fleet.config.services]:
            found.left_out.append(f"{', '.join(absent)}: not configured in {place}.")
        services = self._without_excluded(services, part, found)
        _check_size(len(found.calls) + len(services))
        for service in services:
            await self._planning.may_ask(service, request)
        try:
            calls = await self._spread(services, part, name if group else None, request, found)
        except (NothingToDo, NotApplicable) as nothing:
            if one_place:
                raise
            calls = []
            found.left_out.append(nothing.in_short)
        for service, call in calls:
            same = [
                c for each, c in found.calls if each == service and c.options.aspect == call.options.aspect
            ]
            if same and (same[0].arguments, same[0].options) != (call.arguments, call.options):
                raise Refusal(f"That asks for two different things of {service}. Ask for one of them.")
            found.calls += [] if same else [(service, call)]

    async def _over_a_period(self, request: CallRequest) -> Expansion:
        """It covers all that the person may see. What they may not ask to change is left out, and named."""
        call, found = request.call, Expansion()
        place = call.arguments.get("environment") or self._runtime.config.catalogue.default_environment
        services = await self._reads.covered(call.with_arguments(environment=place), request.actor)
        services = self._without_excluded(services, call, found)
        self._runtime.fleet.check_excluded(call.excluded, found.covered)
        calls = await self._spread(services, call, None, request, found)
        _check_size(len(calls))
        for service, own in calls:
            try:
                await self._planning.may_ask(service, request)
                found.calls.append((service, own))
            except CannotTell:
                raise
            except Refusal as refusal:
                found.left_out.append(f"{service}: {flat(refusal.reply.title)}")
        return found

    async def _spread(
        self,
        services: Sequence[Service],
        call: Call,
        group: str | None,
        request: CallRequest,
        found: Expansion,
    ) -> list[tuple[Service, Call]]:
        """A call for each service, or those that the action itself makes of them."""
        own = call.without_exception().model_copy(update={"then": (), "also": ()})
        action = self._runtime.fleet.action(call.action)
        calls = [
            (each, own.with_arguments(service=each.name, environment=each.environment)) for each in services
        ]
        if not (calls and isinstance(action, ChangeAction) and action.expand):
            return calls
        validated(action, calls[0][1].arguments)
        view = self._view(group, await self._planning.timezone(request.actor))
        spread = await ask_platform(action, call, action.expand(calls, view))
        found.left_out += spread.left_out
        found.notes += spread.notes
        found.subject = spread.subject
        return spread.calls

    def _view(self, group: str | None, timezone: str) -> CardView:
        runtime, tracker = self._runtime, self._tracker

        async def changes(service: Service) -> list[Write]:
            async with runtime.store.read() as tx:
                return await ledger.of(tx, service.name, service.environment)

        return CardView(
            group=group,
            now=runtime.clock.now(),
            timezone=timezone,
            handles=lambda service, kind: runtime.fleet.binding(service).handles(kind),
            catch_up=tracker.catch_up,
            changes=changes,
            changes_since=self._reads.writes_since,
            state=lambda service: tracker.latest.summary(service).state,
        )

    def _without_excluded(self, services: Sequence[Service], call: Call, found: Expansion) -> list[Service]:
        found.covered += services
        kept = self._runtime.fleet.apart_from(call.excluded, services)
        names = set(map(str, kept))
        found.left_out += [f"{each}: left out, as asked." for each in services if str(each) not in names]
        return kept


def _check_size(count: int) -> None:
    if count > MOST_MEMBERS:
        raise Refusal(
            f"That is {counted(count, 'change')} or more, and one card holds {MOST_MEMBERS}. "
            "Ask for fewer services or environments at a time."
        )
