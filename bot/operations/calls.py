"""Takes a change that chat or an agent asks for, and gives it a card."""

from dataclasses import replace

from bot.config.resolved import Service
from bot.domain.calls import Call
from bot.domain.replies import Refusal
from bot.operations import members, restrictions
from bot.operations.batch_previews import BatchPreviews
from bot.operations.expansion import Expanding
from bot.operations.lifecycle import Lifecycle, new_operation
from bot.operations.planning import CallRequest, Planning, check_room, withdraw_replaced
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import audit, lookups
from bot.store.database import Transaction
from bot.store.tables import Batch, Operation

__all__ = ["CallRequest", "Calls"]


class Calls:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._planning = runtime, Planning(runtime, tracker)
        self._expanding, self._batches = Expanding(runtime, tracker), BatchPreviews(runtime, self._planning)

    async def preview(self, request: CallRequest) -> Operation | Batch:
        fleet, call = self._runtime.fleet, request.call
        fleet.action(call.action)
        if request.repeated:  # by now it may have run, and planning again would refuse it
            async with self._runtime.store.read() as tx:
                if known := await lookups.card_from(tx, request.origin):
                    return known
        if call.arguments.get("instance") and not call.arguments.get("service"):
            call = await self._planning.with_owner_of_instance(call, request.actor)
            request = replace(request, call=call)
        if expansion := await self._expanding.of(request):
            expansion.notes += self._next_steps(call)
            return await self._batches.preview(request, expansion)
        if not call.arguments.get("service"):
            raise Refusal(f"Name the service to {call.action}.")
        return await self._alone(
            fleet.service(call.arguments["service"], call.arguments.get("environment")), request
        )

    async def _alone(self, service: Service, request: CallRequest) -> Operation:
        fleet = self._runtime.fleet
        await self._planning.may_ask(service, request)
        planned = await self._planning.plan(service, request.call, request)
        call, plan = planned.call, planned.plan
        place, remarks = await self._planning.place([planned], request)
        async with self._runtime.store.write() as tx:
            if known := await tx.first(Operation, origin=request.origin):
                return known
            moved = members.moved_by(fleet, service, plan)
            await restrictions.check_all(tx, moved, request.actor, slot=not plan.run_at)
            await check_room(tx, service)
            await withdraw_replaced(self._runtime, tx, request)
            operation = new_operation(
                fleet, tx.now, request.origin, service, call, plan, request.actor, place
            )
            remarks = (*remarks, *self._next_steps(call))
            operation.remarks = (*request.remarks, *remarks, *await _other_promises(tx, operation))
            await Lifecycle(self._runtime).preview(tx, operation, request.asked, request.response_url)
            self._count(tx, call.action, "previewed")
        return operation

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
