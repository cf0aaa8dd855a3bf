"""Authorises one change to one service, and has its action plan it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from backends.contract import Json, Observation, Prepared
from bot.actions import slots
from bot.actions.base import Action, ChangeAction
from bot.actions.restart import called
from bot.actions.slots.texts import WHICH_POD
from bot.actions.view import CoreView
from bot.config.resolved import Service
from bot.domain import afterwards
from bot.domain.calls import Call, call_on
from bot.domain.ledger import Overtaken, decided_since
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import Alternative, Plan, running_as
from bot.domain.replies import NothingToDo, Refusal, call_button, flat, text, when
from bot.domain.summaries import recurring
from bot.operations import members, overriding
from bot.operations.card import Planned
from bot.operations.policy import Policy
from bot.operations.reads import Reads
from bot.operations.views import arguments_for, ask_platform, pausing, view_of
from bot.releases.tracker import Tracker
from bot.runtime import Fleet, Runtime
from bot.store.database import Transaction
from bot.store.tables import FollowUp, Operation

MOST_WAITING = 100  # cards for one service and environment


@dataclass(frozen=True)
class CallRequest:
    """One call and its circumstances."""

    call: Call
    actor: Actor
    place: Place
    origin: str  # the same when the same request is handled again
    detail: Json = field(default_factory=dict)  # for the audit log: the words, and how they were understood
    remarks: tuple[str, ...] = ()
    response_url: str | None = None
    replaces: str | None = None  # the waiting operation that this one corrects
    repeated: bool = True  # False only when it is certain that nobody has handled it before

    @property
    def asked(self) -> Json:
        acting_for = self.actor.user if self.actor.client else None
        return self.detail | {
            "arguments": self.call.arguments,
            "channel": self.place.channel,
            "for": acting_for,
        }


class Planning:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker, self._policy = runtime, tracker, Policy(runtime)

    async def plan(self, service: Service, call: Call, request: CallRequest, *, alone: bool) -> Planned:
        """`call` is the request's own, or a part of it. The caller has checked `may_ask`."""
        action = self._runtime.fleet.action(call.action)
        assert isinstance(action, ChangeAction)
        arguments = arguments_for(self._runtime.fleet, action, call, service)
        view = view_of(
            self._runtime, self._tracker, service, action, call, await self.timezone(request.actor)
        )
        await ask_platform(action, call, _check_not_overtaken(action, view))
        try:
            plan = await ask_platform(action, call, action.plan(arguments, view), view.tags)
        except NothingToDo as nothing:
            plan = await self._making_it_last(service, action, call, nothing)
        plan = afterwards.with_losses(plan)
        if plan.revert_after and plan.traits.in_history:
            plan = _with_relapse(plan, service, await view.observe(), view.now)
        if not alone:
            against = running_as(await ask_platform(action, call, view.observe()), plan.traits)
            plan = plan.model_copy(update={"against": against})
        call = call.model_copy(update={"arguments": arguments.model_dump(exclude_none=True)})
        plan = await members.with_members(self._runtime, service, _with_pause_offer(plan, call))
        for other in members.moved_by(self._runtime.fleet, service, plan)[1:]:
            with other.explained():
                await self.may_ask(other.service, request)
        return Planned(service, call, plan)

    async def _making_it_last(
        self, service: Service, action: Action, call: Call, nothing: NothingToDo
    ) -> Plan:
        """A field may be as asked only for a while. Asking for that value with no end makes it last."""
        async with self._runtime.store.read() as tx:
            found = {each: await overriding.on_top(tx, service.target, each) for each in nothing.fields}
            timed = next(filter(None, found.values()), None)
            timer = await tx.get(FollowUp, f"{timed.id}:revert") if timed else None
        if not timed:
            raise nothing
        after, ends = (
            timed.plan.prepared.after,
            text(" until ", when(timer.due_at)) if timer and timer.due_at else (),
        )
        timing = (action.slot(slots.Duration), action.slot(slots.Time))
        if any(slot and call.arguments.get(slot.name) for slot in timing):
            extend = [overriding.extend_button(timed, timer.due_at)] if timer and timer.due_at else []
            raise NothingToDo(
                nothing.reply.title, " That is a timed change, in force", ends, ".", buttons=extend
            )
        keeps = tuple(address for address, each in found.items() if each)
        also = await members.other_readers(self._runtime, service, keeps)
        prepared = Prepared(
            steps=(), before=f"{after}, for a set time", after=after, verify="write", also=also
        )
        return Plan(
            title=f"Keep the timed change of {service.name}",
            prepared=prepared,
            traits=timed.plan.traits.model_copy(
                update={"noun": "Keeping the change", "verify": "write", "in_history": False}
            ),
            notes=(
                f"It is like this already, but only{flat(ends) or ' for a set time'}. This makes it last.",
            ),
            keeps=keeps,
            kept_from=tuple(each.id for each in found.values() if each),
        )

    async def with_owner_of_instance(self, call: Call, actor: Actor) -> Call:
        name, latest = call.arguments["instance"], self._tracker.latest
        if name == WHICH_POD:
            return call
        services = await Reads(self._runtime, self._tracker).covered(call, actor)

        def has_it(service: Service) -> bool:
            seen = latest.seen(service)
            return isinstance(seen, Observation) and bool(called(name, service.name, seen.instances))

        # The watch may not have told of a new one yet. Its name then speaks, and the plan checks.
        named = [each for each in services if name.startswith((f"{each.name}-", f"{each.name}/"))]
        longest = max((len(each.name) for each in named), default=0)
        found = list(filter(has_it, services)) or [each for each in named if len(each.name) == longest]
        if len(found) == 1:
            return call.with_arguments(service=found[0].name, environment=found[0].environment)
        if not any(map(has_it, found)):
            place = f" in {where}" if (where := call.arguments.get("environment")) else ""
            raise Refusal(
                f"No service that you may see{place} has an instance called {name}. Check the name."
            )
        raise Refusal(
            f"Several services have an instance called {name}. Which one do you mean?",
            buttons=[
                call_button(call.action, str(each), call_on(each.target, call.action, instance=name))
                for each in found[:5]
            ],
        )

    async def timezone(self, actor: Actor) -> str:
        return (await self._policy.admit(actor.user)).timezone if actor.user else "UTC"

    async def may_ask(self, service: Service, request: CallRequest) -> None:
        await self._policy.may_request(service, request.actor, fresh=True)
        if not request.actor.client:  # an agent's cards go where the config sends them
            await self._policy.allowed_in(service, request.place.channel)
        if not (service.rules.approvers or service.rules.break_glass or service.rules.read_only):
            raise Refusal(
                f"Nobody may approve changes to {service}. Set environments.{service.environment}.approvers."
            )

    async def place(self, planned: Sequence[Planned], request: CallRequest) -> tuple[Place, tuple[str, ...]]:
        """A card that its requester cannot approve alone goes where the approvers can see it."""
        for each in planned if request.place.direct else ():
            alone = await self._policy.approves_alone(each.service, each.plan, request.actor)
            if not (alone or each.service.rules.read_only):
                return _for_approvers(self._runtime.fleet, each.service, request)
        return request.place, ()


async def _check_not_overtaken(action: ChangeAction, view: CoreView) -> None:
    """An old button must not undo what someone has decided since it was shown."""
    options = view.options
    # An undo checks each of its own fields, and a canary's removal touches none of the main workload's.
    if not (options.as_of and action.yields_to) or options.changes or options.reading == "canary":
        return
    await view.catch_up()
    later = decided_since(options.as_of, await view.changes())
    if found := next((each for each in later if each.kind in action.yields_to), None):
        raise Overtaken(found)


def _with_relapse(plan: Plan, service: Service, seen: Observation, now: datetime) -> Plan:
    """A timed change that cures a fault is put back to the value that had it."""
    troubles = (each.trouble or recurring(each, now) for each in seen.live.instances)
    if not (trouble := next((each for each in troubles if each and each.kind in ("oom", "crash")), None)):
        return plan
    relapse = (
        f"With {plan.prepared.before}, a {seen.noun} of {service.name} {trouble.message}. "
        "That may happen again when this is put back."
    )
    return plan.model_copy(update={"relapse": relapse, "warnings": (*plan.warnings, relapse)})


async def check_room(tx: Transaction, service: Service) -> None:
    waiting = await tx.count(
        Operation, state="previewed", service=service.name, environment=service.environment
    )
    if waiting >= MOST_WAITING:
        raise Refusal(
            f"{MOST_WAITING} cards for {service} are waiting already. Cancel some, or let them expire."
        )


def _for_approvers(fleet: Fleet, service: Service, request: CallRequest) -> tuple[Place, tuple[str, ...]]:
    rules, alerts = service.rules, fleet.config.file.alerts
    choices: tuple[str | None, ...] = (rules.channel, alerts.channel if alerts else None)
    if rules.channels is not None:
        choices = (*(each for each in choices if each in rules.channels), *rules.channels)
    if channel := next((each for each in choices if each and not each.startswith("D")), None):
        return Place(channel=channel), ()
    return request.place, (
        f"Approvers see this only in their App Home. Set services.{service.name}.channel, or ask in a "
        "channel.",
    )


def _with_pause_offer(plan: Plan, call: Call) -> Plan:
    if not plan.prepared.can_pause or call.options.pause_sync:
        return plan
    offer = Alternative(label="Pause automatic sync too", call=pausing(call))
    return plan.model_copy(update={"alternatives": (offer, *plan.alternatives)})
