"""Turns a call that names a group, a list, a pipeline or a period into one call for each service."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from zoneinfo import ZoneInfo

from backends.cancellation import gather
from bot.actions import undoing
from bot.actions.moments import moment_of
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND, LAST_STABLE
from bot.config.resolved import Service
from bot.domain import together
from bot.domain.calls import EXCLUDING, MOST_MEMBERS, Call, call_on
from bot.domain.changes import BY_RECORD, Noted, lasting, suspect_config
from bot.domain.history import History
from bot.domain.quantities import counted
from bot.domain.replies import NothingToDo, Refusal, code, flat, when
from bot.operations.planning import CallRequest, Planning
from bot.operations.policy import CannotTell
from bot.operations.reads import Reads
from bot.operations.views import ask_platform, validated
from bot.releases import changes
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store.tables import Operation

MOST_UNDONE = 500  # changes in one period


@dataclass
class Expansion:
    calls: list[tuple[Service, Call]] = field(default_factory=list)  # in order, each with its wave
    left_out: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    name: str | None = None  # of the group
    period: str | None = None  # "since 14:00"
    excluded: set[str] = field(default_factory=set)  # the words after `except` that left something out
    is_plain: bool = False  # the call named one service in one environment


class Expanding:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._planning, self._reads = Planning(runtime, tracker), Reads(runtime, tracker)

    async def of(self, request: CallRequest) -> Expansion:
        fleet, call = self._runtime.fleet, request.call
        if call.action == "rollback" and call.arguments.get("since") and not call.options.changes:
            return await self._since(request)
        if not call.arguments.get("service"):
            raise Refusal(f"Name the service to {call.action}.")
        catalogue, parts = fleet.config.catalogue, call.parts
        names = [catalogue.service(part.arguments.get("service") or "") for part in parts]
        piped = catalogue.environment(call.arguments.get("environment") or "") in catalogue.pipelines
        if len(parts) == 1 and names[0] not in catalogue.groups and not (piped or call.excluded):
            service = fleet.service(call.arguments["service"], call.arguments.get("environment"))
            await self._planning.may_ask(service, request)
            return Expansion([(service, call.model_copy(update={"then": ()}))], is_plain=True)
        _check_size(len(parts))
        found, start = Expansion(name=names[0] if len(set(names)) == 1 else None), 0
        for number in sorted({part.wave for part in parts}):
            for part in (each for each in parts if each.wave == number):
                for offset, wave in enumerate(fleet.waves(part.arguments.get("environment"))):
                    for place in wave:
                        await self._add(
                            found, part.model_copy(update={"wave": start + offset}), place, request
                        )
            start = max((each.wave + 1 for _, each in found.calls), default=0)
        found.calls.sort(key=lambda pair: pair[1].wave)
        self._check_excluded(call, found)
        _check_size(len(found.calls))
        return found

    async def _add(self, found: Expansion, part: Call, place: str, request: CallRequest) -> None:
        fleet = self._runtime.fleet
        name = fleet.service_name(part.arguments.get("service") or "")
        group = fleet.config.catalogue.groups.get(name)
        # A group or a pipeline covers whatever runs there. A service that is named in a place must.
        if not group and fleet.environment(part.arguments.get("environment")) == place:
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
        arguments = {key: value for key, value in part.arguments.items() if key != EXCLUDING}
        own = part.model_copy(update={"then": (), "arguments": arguments})
        calls = [(each, own.with_arguments(service=each.name, environment=place)) for each in services]
        if group and services and part.action == "rollback":
            calls = await self._group_rollback(name, calls[::-1], found)
        for service, call in calls:
            # Only the undoing of changes may come twice for one service: its count, and the rest.
            same = [
                c for each, c in found.calls if each == service and c.options.changes == call.options.changes
            ]
            if same and same[0].arguments != call.arguments:
                raise Refusal(f"That asks for two different things of {service}. Ask for one of them.")
            found.calls += [] if same else [(service, call)]

    def _without_excluded(self, services: Sequence[Service], call: Call, found: Expansion) -> list[Service]:
        """An excluded name may be a service's, a group's or an environment's."""
        fleet, kept = self._runtime.fleet, list(services)
        catalogue = fleet.config.catalogue
        for word in call.excluded:
            if catalogue.environment(word) and not catalogue.service(word):
                places = {place for wave in fleet.waves(word) for place in wave}
                out = [each for each in kept if each.environment in places]
            else:
                name = fleet.service_name(word)
                out = [each for each in kept if each.name in catalogue.groups.get(name, (name,))]
            found.excluded |= {word} if out else set()
            found.left_out += [f"{each}: left out, as asked." for each in out]
            kept = [each for each in kept if each not in out]
        return kept

    def _check_excluded(self, call: Call, found: Expansion) -> None:
        """A name that excludes nothing is most likely a slip for one that should."""
        if unused := [word for word in call.excluded if word not in found.excluded]:
            raise Refusal(
                f"You asked to leave out {unused[0]}, and the request does not include it. "
                "Check the name, or ask again without it."
            )

    async def _group_rollback(
        self, name: str, calls: list[tuple[Service, Call]], found: Expansion
    ) -> list[tuple[Service, Call]]:
        services, call = [each for each, _ in calls], calls[0][1]
        target, place = call.arguments.get("target", LAST_STABLE), services[0].environment
        if target not in (LAST_STABLE, LAST_CHANGE, *LAST_OF_KIND):
            return calls
        action = self._runtime.fleet.action(call.action)
        read = await ask_platform(action, call, gather(*map(self._tracker.catch_up, services)))
        histories = {service.name: history for service, history in zip(services, read, strict=True)}
        async with self._runtime.store.read() as tx:
            past = {each.name: await changes.of(tx, each) for each in services}
            ours = tuple({each.operation for some in past.values() for each in some if each.operation})
            cards = {
                each.id: each.card or "" for each in await tx.all(Operation, id=ours) if each.has_company
            }
        everything = [each for some in past.values() for each in some]
        if target != LAST_STABLE:
            last = [each for some in past.values() if (each := undoing.last(some, target))]
            if not last:
                raise Refusal(
                    f"I have seen no such change to {name} in {place}, so there is nothing to undo."
                )
            chosen = {each.service: each for each in together.alongside(max(last, key=_order), last, cards)}
            return [(each, _undoing(own, [chosen[each.name]])) for each, own in calls if each.name in chosen]
        released = max((each.id for each in everything if each.kind == "image"), default=0)
        if edited := [
            pair
            for pair in calls
            if self._is_edited(pair[0], histories[pair[0].name], past[pair[0].name], released)
        ]:
            return edited
        settled = min(each.rules.verify.stable_after for each in services)
        way = together.way_back(histories, together.releases(everything, cards, settled))
        if not way:
            raise Refusal(
                f"I know no earlier versions of {name} that ran well together in {place}. ",
                "Roll back one service, or choose: ", code(f"rollback {name} to REVISION in {place}"),
            )  # fmt: skip
        found.notes.append(f"These versions ran together in {place}.")
        found.left_out += [
            f"{each.name} in {place} stays on {histories[each.name].periods[-1].version.revision}."
            for each in services
            if each.name not in way
        ]
        return [
            (each, own.with_arguments(target=way[each.name].id)) for each, own in calls if each.name in way
        ]

    def _is_edited(self, service: Service, history: History, past: list[Noted], released: int) -> bool:
        """Whether its own rollback would undo an edit, made after the group's last release."""
        young, state = service.rules.verify.stable_after, self._tracker.latest.summary(service).state
        edit = suspect_config(past, state, history.now, young) or (
            history.before_suspect_edit(young) and next((each for each in past if each.kind == "edit"), None)
        )
        return bool(edit and edit.id > released)

    async def _since(self, request: CallRequest) -> Expansion:
        fleet, call = self._runtime.fleet, request.call
        validated(fleet.action(call.action), {k: v for k, v in call.arguments.items() if k != EXCLUDING})
        if call.arguments.get("target", LAST_STABLE) != LAST_STABLE:
            raise Refusal("Give a time to go back to or a revision, not both.")
        zone = await self._planning.timezone(request.actor)
        moment = moment_of(call, self._runtime.clock.now(), zone)
        place = call.arguments.get("environment") or fleet.config.catalogue.default_environment
        services = await self._reads.covered(call.with_arguments(environment=place), request.actor)
        found = Expansion(period=f"since {moment.astimezone(ZoneInfo(zone)):%a %H:%M %Z}")
        services = self._without_excluded(services, call, found)
        self._check_excluded(call, found)
        await self._reads.catch_up(services)
        async with self._runtime.store.read(long=True) as tx:
            past = lasting(await changes.since(tx, services, moment, MOST_UNDONE + 1))
        past = [each for each in past if each.kind != "silence"]  # it changed no service, and ends by itself
        if not past:
            raise NothingToDo(
                f"I have seen no change{f' in {place}' if place else ''} since ", when(moment), "."
            )
        if len(past) > MOST_UNDONE:
            raise Refusal(
                f"That is over {MOST_UNDONE} changes. Give a later time, or name a service or a group."
            )
        found.left_out += [
            f"{each.service} in {each.environment}: {each.in_plain_text}. {each.why_final}"
            for each in past
            if each.why_final
        ]
        calls = undoing_calls(self._runtime, [each for each in past if not each.why_final], call)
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


def undoing_calls(runtime: Runtime, past: Sequence[Noted], asked: Call) -> list[tuple[Service, Call]]:
    """In the order of `past`. A count goes first, since its plan may be bound to the template."""
    by_service: dict[tuple[str, str], list[Noted]] = {}
    for change in past:
        by_service.setdefault((change.service, change.environment), []).append(change)
    kept = {name: asked.arguments[name] for name in ("reason", "since") if asked.arguments.get(name)}
    return [
        (service, _undoing(call_on(service.target, "rollback", asked.options, **kept), some))
        for key, own in by_service.items()
        if (service := runtime.config.services.get(key))
        for kind in (*BY_RECORD, None)
        if (some := [each for each in own if (each.kind if each.kind in BY_RECORD else None) == kind])
    ]


def _undoing(call: Call, chosen: Sequence[Noted]) -> Call:
    options = call.options.model_copy(update={"changes": tuple(each.id for each in chosen)})
    return call.model_copy(update={"options": options})


def _order(change: Noted) -> int:
    return change.id


def _check_size(count: int) -> None:
    if count > MOST_MEMBERS:
        raise Refusal(
            f"That is {counted(count, 'change')} or more, and one card holds {MOST_MEMBERS}. "
            "Ask for fewer services or environments at a time."
        )
