"""Takes a typed call from chat or from an agent: authorises it, then reads or previews."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from pydantic import ValidationError

from backends.contract import BackendError, Json, Owned, UnknownRevision
from bot.actions import slots
from bot.actions.base import Action, Arguments, ChangeAction, ReadAction, Report
from bot.actions.view import CoreView, SyncPause
from bot.config.settings import Service
from bot.domain.calls import Call, Options, nearest
from bot.domain.history import History
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import Alternative, Plan
from bot.domain.readings import ErrorsNow
from bot.domain.replies import Refusal, call_button, code, listed, text
from bot.domain.summaries import ServiceSummary
from bot.operations import members, restrictions
from bot.operations.lifecycle import Lifecycle, new_operation
from bot.operations.policy import CannotTell, Policy
from bot.releases import gates, overview, records
from bot.releases.tracker import Tracker
from bot.runtime import Fleet, Runtime
from bot.store import audit, lookups
from bot.store.database import Transaction
from bot.store.tables import Operation

T = TypeVar("T")
MOST_WAITING = 100  # cards for one service and environment
PATIENCE = 45.0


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


class Calls:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._policy, self._lifecycle = Policy(runtime), Lifecycle(runtime)

    def service(self, call: Call) -> Service:
        return self._runtime.fleet.service(
            call.arguments.get("service") or "", call.arguments.get("environment")
        )

    async def read(self, call: Call, actor: Actor) -> Report:
        """The caller records the read with `note`, together with its answer."""
        action = self._runtime.fleet.action(call.action)
        assert isinstance(action, ReadAction)
        if action.overview and not call.arguments.get("service"):
            return action.overview(await self.summaries(actor, call.arguments.get("environment")))
        service = self.service(call)
        await self._policy.may_read(service, actor)
        arguments = self._arguments(action, call, service)
        return await self._ask_platform(
            action, call, action.read(arguments, self._view(service, action, call, "UTC"))
        )

    async def summaries(self, actor: Actor, environment: str | None = None) -> list[ServiceSummary]:
        """Every service that `actor` may see."""
        where = self._runtime.fleet.environment(environment) if environment else None
        allowed: dict[object, Refusal | None] = {}
        found: list[Service] = []
        for service in self._runtime.config.services.values():
            if where and service.environment != where:
                continue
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
        return await overview.summaries(self._runtime, self._tracker, found)

    async def preview(self, request: CallRequest) -> Operation:
        action, store = self._runtime.fleet.action(request.call.action), self._runtime.store
        assert isinstance(action, ChangeAction)
        if request.repeated:  # by now it may have run, and planning again would refuse it
            async with store.read() as tx:
                if known := await tx.first(Operation, origin=request.origin):
                    return known
        service = self.service(request.call)
        await self._may_ask(service, request)
        arguments = self._arguments(action, request.call, service)
        zone = (await self._policy.admit(request.actor.user)).timezone if request.actor.user else "UTC"
        plan = await self._ask_platform(
            action, request.call, action.plan(arguments, self._view(service, action, request.call, zone))
        )
        call = request.call.model_copy(update={"arguments": arguments.model_dump(exclude_none=True)})
        plan = await members.with_members(self._runtime, service, _with_pause_offer(plan, call))
        moved = members.moved_by(self._runtime.fleet, service, plan)
        for other in moved[1:]:
            with other.explained():
                await self._may_ask(other.service, request)
        approver = request.place.direct and await self._policy.among(
            request.actor.user or "", service.rules.approvers
        )

        async with store.write() as tx:
            if known := await tx.first(Operation, origin=request.origin):
                return known
            await restrictions.check_all(tx, moved, request.actor, slot=not plan.run_at)
            if (
                await tx.count(
                    Operation, state="previewed", service=service.name, environment=service.environment
                )
                >= MOST_WAITING
            ):
                raise Refusal(
                    f"{MOST_WAITING} cards for {service} are waiting already. Cancel some, or let "
                    "them expire."
                )
            old = await tx.get(Operation, request.replaces) if request.replaces else None
            if (
                old
                and old.state in ("previewed", "approved" if old.plan.run_at else "")
                and old.requester.user == request.actor.user
            ):
                await self._lifecycle.end_unchanged(
                    tx, old, "cancelled", "A newer preview replaces it.", by=request.actor.user
                )
            place, remarks = _place(self._runtime.fleet, service, plan, request, approver=approver)
            operation = new_operation(
                self._runtime.fleet, tx.now, request.origin, service, call, plan, request.actor, place
            )
            if call.then:
                remarks = (
                    *remarks,
                    f"Each next step gets its card after a success: {self.steps_after(call)}.",
                )
            operation.remarks = (*request.remarks, *remarks, *await _other_promises(tx, operation))
            await self._lifecycle.preview(tx, operation, _asked(request), request.response_url)
            self._count(tx, call.action, "previewed")
        return operation

    def steps_after(self, call: Call) -> str:
        return "; ".join(
            self._runtime.fleet.action(each.action).described(each.arguments) for each in call.then
        )

    async def _may_ask(self, service: Service, request: CallRequest) -> None:
        await self._policy.may_request(service, request.actor, fresh=True)
        if not request.actor.client:  # an agent's cards go where the config sends them
            await self._policy.allowed_in(service, request.place.channel)
        if not (service.rules.approvers or service.rules.break_glass or service.rules.read_only):
            raise Refusal(
                f"Nobody may approve changes to {service}. Set environments.{service.environment}.approvers."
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
            _asked(request) | {"reason": str(refusal) if refusal else None},
            action=request.call.action,
            service=catalogue.service(names.get("service") or ""),
            environment=catalogue.environment(names.get("environment") or ""),
        )
        self._count(tx, request.call.action, event)

    def _count(self, tx: Transaction, action: str, result: str) -> None:
        tx.after_commit.append(self._runtime.telemetry.requests.labels(action, result).inc)

    def _arguments(self, action: Action, call: Call, service: Service) -> Arguments:
        binding, needs = self._runtime.fleet.binding(service), action.needs
        if needs and not (binding.logs if needs == "logs" else binding.handles(needs)):
            raise Refusal(
                f"{service} runs on {service.backend}, where I have no {action.name} action. Use that "
                "platform's own tools."
            )
        given = call.arguments | {"service": service.name, "environment": service.environment}
        if (source := action.slot(slots.Source)) and given.get(source.name):
            given[source.name] = self._runtime.fleet.environment(given[source.name])
        try:
            return action.arguments.model_validate(given)
        except ValidationError as error:
            raise Refusal(
                f"I cannot use {action.misfit(error)}. The form is ", code(action.usage), "."
            ) from None

    def _view(self, service: Service, action: Action, call: Call, timezone: str) -> CoreView:
        runtime = self._runtime
        binding = runtime.fleet.binding(service)
        observe = _once(partial(self._tracker.latest.read, service))

        async def current(*, measure: bool) -> History:
            return await self._tracker.history(service, await observe(), measure=measure)

        async def stored() -> History:
            async with runtime.store.read() as tx:
                return await records.history(tx, service)

        async def elsewhere(environment: str) -> History:
            other = runtime.fleet.service(service.name, environment)
            return await self._tracker.history(
                other, await runtime.fleet.binding(other).observer.observe(), measure=True
            )

        async def pause() -> SyncPause | None:
            if not (binding.sync_is_off and await binding.sync_is_off()):
                return None
            async with runtime.store.read() as tx:
                ours = await lookups.pausing(tx, service.name, service.environment)
            return SyncPause(ours.id, ours.started_at) if ours else SyncPause()

        async def service_errors() -> ErrorsNow | None:
            return await self._tracker.latest.read_errors(service, await observe())

        return CoreView(
            service_errors=service_errors,
            sync_pause=pause,
            service=service,
            handles=binding.handles,
            logs=binding.logs if action.needs == "logs" else None,
            explain=binding.observer.explain,
            prepare=partial(binding.prepare, pause_sync=call.options.pause_sync),
            now=runtime.clock.now(),
            observe=observe,
            history=partial(current, measure=False),
            measured_history=partial(current, measure=True),
            records=stored,
            elsewhere=elsewhere,
            errors=partial(gates.errors_now, service.rules.verify, binding.metrics, now=runtime.clock.now()),
            redact=runtime.store.redact,
            options=call.options,
            timezone=timezone,
        )

    async def _ask_platform(self, action: Action, call: Call, work: Awaitable[T]) -> T:
        """Whatever the platform says against a call becomes a refusal."""
        try:
            async with asyncio.timeout(PATIENCE):
                return await work
        except TimeoutError:
            raise Refusal(
                f"The platform did not answer in {PATIENCE:g} s. Nothing was changed. Try again."
            ) from None
        except UnknownRevision as error:
            revision = action.slot(slots.Revision)
            close = nearest((revision and call.arguments.get(revision.name)) or "", error.known)
            raise Refusal(
                str(error), text(" Nearest: ", listed(map(code, close)), ".") if close else ""
            ) from error
        except Owned as error:
            pause = (
                [call_button("pause_sync", "Preview with sync paused", _pausing(call))]
                if error.can_pause
                else []
            )
            raise Refusal(str(error), buttons=pause) from error
        except BackendError as error:
            raise Refusal(str(error), " Nothing was changed." if action.changes else "") from error


def _place(
    fleet: Fleet, service: Service, plan: Plan, request: CallRequest, *, approver: bool
) -> tuple[Place, tuple[str, ...]]:
    """A card that its requester cannot approve alone goes where the approvers can see it."""
    rules, alerts = service.rules, fleet.config.file.alerts
    alone = rules.approvals == 1 and rules.may_self_approve(plan.traits) and approver
    if not request.place.direct or alone or rules.read_only:
        return request.place, ()
    choices: tuple[str | None, ...] = (rules.channel, alerts.channel if alerts else None)
    if rules.channels is not None:
        choices = (*(each for each in choices if each in rules.channels), *rules.channels)
    if channel := next((each for each in choices if each and not each.startswith("D")), None):
        return Place(channel=channel), ()
    return request.place, (
        f"Approvers see this only in their App Home. Set services.{service.name}.channel, or ask in a "
        "channel.",
    )


async def _other_promises(tx: Transaction, operation: Operation) -> list[str]:
    said = [
        f"Once approved, it replaces the change to {each.plan.prepared.after} at that time."
        for each in await lookups.scheduled_with(tx, operation)
    ]
    if operation.plan.revert_after:
        for _, earlier in await lookups.put_backs(
            tx, service=operation.service, environment=operation.environment
        ):
            if earlier.call.action == operation.call.action:
                said.append(
                    f"An earlier timed change still goes back to {earlier.plan.prepared.before}, once "
                    "both have ended."
                )
    return said


def _asked(request: CallRequest) -> Json:
    acting_for = request.actor.user if request.actor.client else None
    return request.detail | {
        "arguments": request.call.arguments,
        "channel": request.place.channel,
        "for": acting_for,
    }


def _pausing(call: Call) -> Call:
    return call.model_copy(update={"options": Options(reading=call.options.reading, pause_sync=True)})


def _with_pause_offer(plan: Plan, call: Call) -> Plan:
    if not plan.prepared.can_pause or call.options.pause_sync:
        return plan
    offer = Alternative(label="Pause automatic sync too", call=_pausing(call))
    return plan.model_copy(update={"alternatives": (offer, *plan.alternatives)})


def _once(fetch: Callable[[], Coroutine[Any, Any, T]]) -> Callable[[], Awaitable[T]]:
    turn, results = asyncio.Lock(), list[T]()

    async def fetched() -> T:
        async with turn:
            if not results:
                results.append(await fetch())
        return results[0]

    return fetched
