"""Takes a change that chat or an agent asks for, and gives it a card."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from backends.cancellation import gather
from bot.actions import slots
from bot.actions.base import ChangeAction
from bot.config.resolved import Service
from bot.domain.calls import Call, together
from bot.domain.history import GOOD
from bot.domain.ledger import Overtaken
from bot.domain.quantities import counted
from bot.domain.replies import (
    NotApplicable,
    NothingToDo,
    Refusal,
    call_button,
    flat,
    joined,
    line,
    listed,
    text,
)
from bot.operations import members, overriding, restrictions, wave_checks
from bot.operations.card import Heading, Planned, asked, assemble
from bot.operations.execution import shared_writes
from bot.operations.expansion import Expanding, Expansion
from bot.operations.lifecycle import Lifecycle
from bot.operations.planning import CallRequest, Planning, check_room
from bot.operations.views import ask_platform
from bot.releases import records
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import audit, lookups
from bot.store.database import Transaction
from bot.store.tables import Card, Operation

__all__ = ["CallRequest", "Calls"]
AT_ONCE = 6
MOST_NAMED = 8


class Calls:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._lifecycle = runtime, Lifecycle(runtime)
        self._planning, self._expanding = Planning(runtime, tracker), Expanding(runtime, tracker)

    async def preview(self, request: CallRequest) -> Card:
        fleet, call = self._runtime.fleet, request.call
        action = fleet.action(call.action)
        assert isinstance(action, ChangeAction)
        if request.repeated:  # by now it may have run, and planning again would refuse it
            async with self._runtime.store.read() as tx:
                if known := await tx.first(Card, origin=request.origin):
                    return known
        named = fleet.config.catalogue.service(call.arguments.get("service") or "")
        if call.arguments.get("instance") and (not named or named in fleet.config.catalogue.groups):
            call = await self._planning.with_owner_of_instance(call, request.actor)
            request = replace(request, call=call)
        expansion = await self._expanding.of(request)
        if problem := await ask_platform(action, call, wave_checks.after_stopped_card(self._runtime, call)):
            raise Refusal("The rest was to follow an earlier wave. ", problem[1], " Ask for all of it again.")
        planned = await self._plan_all(request, expansion)
        if action.slot(slots.Revision):
            _check_one_build(planned)
        _check_left_out(planned, fleet.apart_from(call.excluded, expansion.covered), expansion.covered)
        planned = _without_partial_outlooks(await shared_writes.joined(fleet, planned))
        place, remarks = await self._planning.place(planned, request)
        heading = Heading(
            request.origin,
            planned[0].call.model_copy(update={"then": call.then}) if expansion.is_plain else call,
            request.actor,
            place,
            title=_title(action, planned, expansion),
            name=expansion.name,
            left_out=expansion.left_out,
            notes=(*request.remarks, *remarks, *expansion.notes, *self._next_steps(call)),
        )
        async with self._runtime.store.write() as tx:
            if known := await tx.first(Card, origin=request.origin):
                return known
            await self._check_free(tx, planned, request)
            await self._withdraw_replaced(tx, request)
            card, operations = assemble(fleet, tx.now, heading, planned)
            promises = dict.fromkeys(
                [said for each in asked(operations) for said in await _other_promises(tx, each)]
            )
            card.plan = card.plan.model_copy(update={"notes": (*card.plan.notes, *promises)})
            await self._lifecycle.preview(tx, card, operations, request.asked, request.response_url)
            self._count(tx, call.action, "previewed")
        return card

    async def _plan_all(self, request: CallRequest, expansion: Expansion) -> list[Planned]:
        turns = asyncio.Semaphore(AT_ONCE)

        async def one(service: Service, call: Call) -> Planned | Refusal:
            try:
                async with turns:
                    return await self._planning.plan(service, call, request, alone=len(expansion.calls) == 1)
            except Refusal as refusal:
                return refusal

        results = await gather(*(one(*each) for each in expansion.calls))
        planned = [each for each in results if isinstance(each, Planned)]
        only = len(results) == 1 and not expansion.left_out
        for result in () if planned else results:
            if isinstance(result, Refusal) and (only or isinstance(result, Overtaken)):
                raise result
        last_wave, refused = max((each.call.wave for each in planned), default=0), []
        for (service, call), result in zip(expansion.calls, results, strict=True):
            if isinstance(result, Planned):
                continue
            words = result.plainly if isinstance(result, Overtaken) else flat(result.reply.title)
            if isinstance(result, NothingToDo) and call.wave < last_wave:
                await self._check_proven(service)
            if isinstance(result, NothingToDo | NotApplicable):
                expansion.left_out.append(result.in_short)
            elif call.options.changes:  # what cannot be undone is listed, and the rest still is
                expansion.left_out.append(f"{_lead_in(service, words)}{words}")
            else:
                refused.append((service, result))
        if refused:
            told = [(service, each.reply.title) for service, each in refused[:MOST_NAMED]]
            rows = [text("• ", _lead_in(service, flat(words)), words) for service, words in told]
            more = [f"And {len(refused) - MOST_NAMED} more."] if refused[MOST_NAMED:] else []
            opening = f"There is no card, since {_names([each for each, _ in refused])} cannot take it."
            raise Refusal(joined([opening, *rows, *more]))
        if not planned:
            raise NothingToDo(
                joined(["There is nothing that I can change.", *expansion.left_out[: 2 * MOST_NAMED]])
            )
        return planned

    async def _check_proven(self, service: Service) -> None:
        """A wave that has nothing to do still vouches for the next."""
        async with self._runtime.store.read() as tx:
            live = (await records.history(tx, service)).live
        if not live or live.health not in GOOD:
            raise Refusal(
                f"{service} has that already, but is not known to be well on it, so no wave may follow."
            )

    async def _check_free(self, tx: Transaction, planned: Sequence[Planned], request: CallRequest) -> None:
        held: list[tuple[Planned, Refusal]] = []
        for each in planned:
            await check_room(tx, each.service)
            moved = members.moved_by(self._runtime.fleet, each.service, members.alone(each.plan))
            try:
                await restrictions.check_all(tx, moved, request.actor, slot=not each.plan.run_at)
            except restrictions.Held as refusal:
                held.append((each, refusal))
        if not held:
            return
        if len(planned) == 1:
            raise held[0][1]
        keys = [each.service for each, _ in held]
        # No wave goes ahead of one that is held.
        first = min(each.call.wave for each, _ in held)
        rest = [each for each in planned if each.service not in keys and each.call.wave <= first]
        narrower = together([each.call for each in rest]) if rest else None
        whole = Refusal(
            f"There is no card, since {_names(keys)} cannot be changed now.",
            buttons=[call_button("preview", f"Preview only the other {len(rest)}", narrower)]
            if narrower
            else [],
        )
        causes = dict.fromkeys(refusal.reply.title for _, refusal in held)
        raise whole.plus(*map(line, list(causes)[:MOST_NAMED]))

    async def _withdraw_replaced(self, tx: Transaction, request: CallRequest) -> None:
        old = await lookups.card_of(tx, request.replaces) if request.replaces else None
        if not old or old.requester.user != (user := request.actor.user):
            return
        scheduled = old.state == "approved" and (await lookups.on_card(tx, old))[0].plan.run_at
        if old.state == "previewed" or scheduled:
            await self._lifecycle.halt(tx, old, "cancelled", "A newer preview replaces it.", by=user)

    def _next_steps(self, call: Call) -> list[str]:
        return (
            [f"Each next step gets its card after a success: {self.steps_after(call)}."] if call.then else []
        )

    def steps_after(self, call: Call) -> str:
        return "; ".join(
            self._runtime.fleet.action(each.action).described(each.arguments)
            for step in call.then
            for each in (step, *step.also)
        )

    async def note(self, tx: Transaction, request: CallRequest, refusal: Refusal | None = None) -> None:
        """Record a read, or a call that was refused."""
        event, catalogue, names = (
            "refused" if refusal else "read",
            self._runtime.config.catalogue,
            request.call.arguments,
        )
        await audit.append(
            tx,
            event,
            request.actor,
            request.asked | {"reason": str(refusal) if refusal else None},
            action=request.call.action,
            service=catalogue.service(names.get("service") or ""),
            environment=catalogue.environment(names.get("environment") or ""),
        )
        self._count(tx, request.call.action, event)

    def _count(self, tx: Transaction, action: str, result: str) -> None:
        tx.after_commit.append(self._runtime.telemetry.requests.labels(action, result).inc)


async def _other_promises(tx: Transaction, operation: Operation) -> list[str]:
    said = [
        f"Once approved, it replaces the change to {each.plan.prepared.after} at that time."
        for each in await lookups.scheduled_with(tx, operation)
    ]
    return [*said, *await overriding.effects(tx, operation)]


def _without_partial_outlooks(planned: Sequence[Planned]) -> list[Planned]:
    """A plan says what will serve as if it were the only change to its service."""
    services = [each.service for each in planned]
    return [
        replace(each, plan=each.plan.model_copy(update={"afterwards": ""}))
        if services.count(each.service) > 1
        else each
        for each in planned
    ]


def _check_one_build(planned: Sequence[Planned]) -> None:
    builds: dict[str, Planned] = {}
    for each in planned:
        if (version := each.plan.prepared.version) and version.release:
            first = builds.setdefault(f"{each.service.name}:{version.revision}", each)
            if first.plan.prepared.version and first.plan.prepared.version.release != version.release:
                raise Refusal(
                    f"{version.revision} is one image for {first.service} and another for {each.service}. "
                    "One card ships one digest: copy the image across, or deploy to each by itself."
                )


def _check_left_out(planned: Sequence[Planned], kept: Sequence[Service], covered: Sequence[Service]) -> None:
    excluded = set(map(str, covered)) - set(map(str, kept))
    for each in planned:
        for other in each.plan.members:
            if other.certain and (name := f"{other.service} in {other.environment}") in excluded:
                raise Refusal(
                    f"I cannot leave out {name}, since the change to {each.service.name} moves it too. "
                    "Ask without leaving it out, or give it a tag of its own."
                )


def _lead_in(service: Service, words: str) -> str:
    return "" if words.startswith(str(service)) else f"{service}: "


def _names(services: Sequence[Service]) -> str:
    named = list(dict.fromkeys(map(str, services)))
    more = [f"{len(named) - 3} more"] if named[3:] else []
    return flat(listed([*named[:3], *more], "and"))


def _title(action: ChangeAction, planned: Sequence[Planned], expansion: Expansion) -> str:
    services = list(dict.fromkeys(each.service.name for each in planned))
    places = list(dict.fromkeys(each.service.environment for each in planned))
    what = flat(listed(services, "and")) if len(services) <= 3 else counted(len(services), "service")
    where = flat(listed(places, "and")) if len(places) <= 3 else counted(len(places), "environment")
    return (
        f"{action.verb or action.name.capitalize()} {expansion.subject or expansion.name or what} in {where}"
    )
