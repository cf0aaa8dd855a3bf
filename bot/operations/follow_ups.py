"""What happens after a verdict: reverts, automatic rollbacks, reminders and fresh previews."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from functools import partial

from backends.contract import (
    BackendError,
    Change,
    Prepared,
    RemoveCanary,
    Restore,
    Undo,
    Unreachable,
    Version,
)
from bot.actions import slots
from bot.cards import verdicts
from bot.config.settings import Service
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.meanings import Extend
from bot.domain.people import SYSTEM, Actor
from bot.domain.plans import LONGEST_TIMED, OPEN_STATES, Plan
from bot.domain.quantities import span
from bot.domain.replies import Button, Refusal, Reply, call_button, member, say, when
from bot.domain.traits import Traits
from bot.operations import members
from bot.operations.calls import CallRequest, Calls
from bot.operations.canaries import Canaries
from bot.operations.decisions import Decisions
from bot.operations.lifecycle import Lifecycle, new_operation, plan_revert, record
from bot.operations.pauses import Pauses
from bot.operations.policy import Policy
from bot.releases import charts
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation
from bot.telemetry import current_operation

MOST_TRIES = 18  # about three minutes of an unreachable platform
Handler = Callable[[Claim[FollowUp], Operation, Service], Awaitable[None]]


class FollowUps:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._calls, self._lifecycle, self._policy = (
            Calls(runtime, tracker),
            Lifecycle(runtime),
            Policy(runtime),
        )
        canaries, pauses = Canaries(runtime), Pauses(runtime)
        self._handlers: dict[str, tuple[Handler, str]] = {
            "rollback": (self._roll_back, "I did not roll back."),
            "revert-warning": (self._warn_of_revert, ""),
            "revert": (self._revert, "I did not {revert}."),
            "canary": (canaries.remind, ""),
            "canary-watch": (canaries.watch, ""),
            "paused": (pauses.remind, ""),
            "pause-watch": (pauses.watch, ""),
            "preview-again": (self._preview_again, "There is no fresh preview."),
            "chart": (self._chart, ""),
        }

    async def run(self, claim: Claim[FollowUp]) -> None:
        current_operation.set(claim.row.operation)
        async with self._runtime.store.read() as tx:
            operation = await tx.one(Operation, claim.row.operation)
        handle, not_done = self._handlers[claim.row.kind]
        try:
            await handle(
                claim, operation, self._runtime.fleet.service(operation.service, operation.environment)
            )
        except (Refusal, BackendError) as error:
            if isinstance(error, Unreachable) and (
                claim.row.failures < MOST_TRIES or claim.row.kind in ("canary", "paused", "pause-watch")
            ):
                raise
            said = error.reply if isinstance(error, Refusal) else say(str(error))
            not_done = not_done.format(revert=_reverting(operation.plan.traits)[1])
            told = say(f"{not_done} ", said.title, tone="unsure").plus(buttons=said.buttons)
            await self._done(claim, operation, told if not_done else None)

    async def extend(self, name: str, ends: datetime, user: str) -> None:
        """Keep a timed change as long again."""
        operation, service = await Decisions(self._runtime).find(name)
        await self._may_steer(operation, service, user, requester_too=operation.plan.traits.role == "growth")
        async with self._runtime.store.write() as tx:
            revert = await tx.get(FollowUp, f"{name}:revert")
            if not revert or revert.due_at != ends or not operation.plan.revert_after:
                raise Refusal("That has been extended or put back already.", private=True)
            until = ends + operation.plan.revert_after
            if until - (operation.started_at or tx.now) > LONGEST_TIMED:
                noun = operation.plan.traits.noun.lower()
                raise Refusal(
                    f"A timed {noun} lasts a week at most. Ask for a lasting one instead.",
                    private=True,
                )
            await plan_revert(tx, operation, until)
            await record(tx, operation, "extended", user, {"until": until.isoformat()})
            told = say(
                member(user),
                f" extended it. {service} keeps {operation.plan.prepared.after} until ",
                when(until),
                ".",
            )
            await outbox.post(tx, _warning_key(operation, ends), operation.thread, told)

    async def resume(self, name: str, user: str, origin: str) -> None:
        operation, service = await Decisions(self._runtime).find(name)
        await self._may_steer(operation, service, user, requester_too=True)
        try:
            undo = Undo(record=operation.plan.prepared.resume or {})
            plan = await self._plan(service, "Resume sync of", undo, traits.resume_sync)
        except BackendError as error:
            raise Refusal(str(error)) from error
        async with self._runtime.store.write() as tx:
            if await tx.first(Operation, parent=name, state=OPEN_STATES):
                raise Refusal("A follow-up to that change is under way. Wait for its verdict.", private=True)
            await self._child(tx, operation, service, "resume", plan, origin, Actor(user=user))

    async def _may_steer(
        self, operation: Operation, service: Service, user: str, *, requester_too: bool
    ) -> None:
        if requester_too and user == operation.requester.user:
            await self._policy.may_request(service, Actor(user=user), fresh=True)
        else:
            await self._policy.may_decide(service, user)

    async def _roll_back(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        binding, target = self._runtime.fleet.binding(service), operation.plan.on_failure
        seen = await binding.observer.observe()
        status = await binding.writer.change_status(
            operation.plan.prepared.goal, operation.progress.receipts, seen
        )
        if status.state != "live":
            raise Refusal("Something else is live by now, and the approval does not cover changing that.")
        if isinstance(target, Version):
            history = await self._tracker.history(service, seen, measure=False)
            if barriers := history.barriers_back_to(target):  # one may have been set since the verdict
                raise Refusal(
                    verdicts.barred(barriers),
                    buttons=[
                        call_button("rollback", "Roll back", call_on(service.target, "rollback"), "danger")
                    ],
                )
        change = Restore(version=target) if isinstance(target, Version) else RemoveCanary()
        plan = await self._plan(service, "Roll back", change, partial(traits.rollback, routine=True))
        plan = await members.with_members(self._runtime, service, plan)
        members.check_covered(operation.plan, plan)
        await self._start_child(claim, operation, service, "rollback", plan)

    async def _warn_of_revert(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        prepared = operation.plan.prepared
        await self._runtime.fleet.binding(service).prepare(Undo(record=prepared.undo or {}))  # still ours?
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            ends = (await tx.one(FollowUp, f"{operation.id}:revert")).due_at
            if ends and ends > tx.now and operation.plan.revert_after:
                meaning = Extend(operation=operation.id, ends=ends)
                extend = Button(
                    action="extend", label=f"Extend by {span(operation.plan.revert_after)}", meaning=meaning
                )
                told = say(
                    operation.requester.shown,
                    f": {service} goes back to {prepared.before} at ",
                    when(ends),
                    ".",
                    tone="waiting",
                )
                await outbox.post(
                    tx, _warning_key(operation, ends), operation.thread, told.plus(buttons=[extend])
                )

    async def _revert(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        timed, undo = operation.plan.traits, Undo(record=operation.plan.prepared.undo or {})
        plan = await self._plan(service, _reverting(timed)[0], undo, partial(traits.put_back, timed=timed))
        await self._start_child(claim, operation, service, operation.call.action, plan)

    async def _preview_again(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        call = operation.call
        # A scheduled one's time has come, so the fresh one is for now.
        if time := self._runtime.fleet.action(call.action).slot(slots.Time):
            call = call.model_copy(
                update={"arguments": {k: v for k, v in call.arguments.items() if k != time.name}}
            )
        remark = (
            f"This replaces a stale preview ({operation.plan.prepared.before} → "
            f"{operation.plan.prepared.after})."
        )
        await self._calls.preview(
            CallRequest(
                call,
                operation.requester,
                operation.thread,
                claim.row.id,
                {"replaces": operation.id},
                (remark,),
            )
        )
        await self._done(claim, operation)

    async def _chart(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        picture = await charts.error_rate_chart(self._runtime, service)
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if picture:
                await outbox.upload(tx, f"errand:{claim.row.id}", operation.thread, picture)

    async def _plan(
        self, service: Service, verb: str, change: Change, traits_of: Callable[[Prepared], Traits]
    ) -> Plan:
        prepared = await self._runtime.fleet.binding(service).prepare(change)
        if not prepared.steps:
            raise Refusal(f"{service} is already as it was before.")
        covered = "The earlier approval covers this."
        title = f"{verb} {service.name}"
        return Plan(title=title, prepared=prepared, traits=traits_of(prepared), notes=(covered,))

    async def _start_child(
        self, claim: Claim[FollowUp], operation: Operation, service: Service, action: str, plan: Plan
    ) -> None:
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            await self._child(tx, operation, service, action, plan, claim.row.id, SYSTEM)

    async def _child(
        self,
        tx: Transaction,
        parent: Operation,
        service: Service,
        action: str,
        plan: Plan,
        origin: str,
        actor: Actor,
    ) -> None:
        if await tx.first(Operation, origin=origin):
            return
        call = call_on(service.target, action)
        child = new_operation(tx.now, origin, service, call, plan, actor, parent.thread)
        child.parent = parent.id
        await self._lifecycle.start_covered(tx, child)

    async def _done(self, claim: Claim[FollowUp], operation: Operation, told: Reply | None = None) -> None:
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if told:
                await record(
                    tx, operation, "skipped", SYSTEM, {"follow_up": claim.row.kind, "reason": str(told)}
                )
                await outbox.post(
                    tx, f"errand:{claim.row.id}", operation.thread, told, outbox.Priority.URGENT
                )


def _reverting(timed: Traits) -> tuple[str, str]:
    """Ending a timed change, as the start of a title and as a deed."""
    noun = timed.noun.lower()
    if timed.verify == "count":
        return f"Put back the {noun} of", f"put the {noun} back"
    return f"End the {noun} of", f"end the {noun}"


def _warning_key(operation: Operation, ends: datetime) -> str:
    return f"{operation.card}:revert-warning:{ends.timestamp():.0f}"
