"""Ends a timed change. A put-back runs, or waits in view and says why, or finds that it is no longer ours."""

from datetime import datetime, timedelta
from functools import partial

from backends.contract import BackendError, Stale, Undo
from bot.config.resolved import Service
from bot.domain import traits
from bot.domain.meanings import Extend
from bot.domain.people import SYSTEM
from bot.domain.plans import LONGEST_TIMED, OPEN_STATES
from bot.domain.quantities import span
from bot.domain.replies import Button, Refusal, Text, flat, member, say, text, when
from bot.domain.traits import Traits
from bot.operations import restrictions, scheduling
from bot.operations.decisions import find_operation
from bot.operations.follow_ups import covered
from bot.operations.policy import Policy
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation

PACE = timedelta(seconds=3)
PLATFORM_PACE = timedelta(seconds=15)  # where each try is a call to the platform


def keep_button(operation: Operation) -> Button:
    return Button(action="keep", label="Keep it as it is", value=operation.id)


class PutBacks:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def run(self, claim: Claim[FollowUp], operation: Operation) -> None:
        if why := await self._held(operation):
            return await self._wait(claim, operation, why, PACE)
        service, timed = (
            self._runtime.fleet.service(operation.service, operation.environment),
            operation.plan.traits,
        )
        undo, (verb, deed) = Undo(record=operation.plan.prepared.undo or {}), _reverting(timed)
        # Both before and after, since a later change can end, or begin, while the platform is asked.
        later = await self._later(operation)
        try:
            plan = await covered.plan(
                self._runtime, service, verb, undo, partial(traits.put_back, timed=timed)
            )
        except (Stale, Refusal) as error:
            if later := later or await self._later(operation):
                why = text(f"A later timed change, to {later.plan.prepared.after}, is put back first.")
                return await self._wait(claim, operation, why, PLATFORM_PACE / 3)
            async with self._runtime.store.write() as tx:
                queues.release(tx, await claim.current(tx))
                told = say(f"I did not {deed}. {error}", tone="unsure")
                await record(tx, operation, "skipped", SYSTEM, {"follow_up": "revert", "reason": str(told)})
                return await outbox.post(
                    tx, f"errand:{claim.row.id}", operation.thread, told, outbox.Priority.URGENT
                )
        except BackendError as error:
            return await self._wait(claim, operation, text(str(error)), PLATFORM_PACE)
        async with self._runtime.store.write() as tx:
            queues.release(tx, row := await claim.current(tx))
            if row.waiting:
                await outbox.post(
                    tx,
                    _waiting_key(operation),
                    operation.thread,
                    say("The put-back had to wait, and has started now."),
                )
            row.waiting, origin = None, f"{row.id}:{await tx.count(Operation, parent=operation.id)}"
            return await covered.start(
                self._runtime, tx, operation, service, operation.call.action, plan, origin
            )

    async def warn(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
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

    async def extend(self, name: str, ends: datetime, user: str) -> None:
        """Keep a timed change as long again."""
        operation, service = await find_operation(self._runtime, name)
        await covered.may_steer(
            self._runtime, operation, service, user, requester_too=operation.plan.traits.role == "growth"
        )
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
            await scheduling.put_back(tx, operation, until)
            await record(tx, operation, "extended", user, {"until": until.isoformat()})
            told = say(
                member(user),
                f" extended it. {service} keeps {operation.plan.prepared.after} until ",
                when(until),
                ".",
            )
            await outbox.post(tx, _warning_key(operation, ends), operation.thread, told)

    async def keep(self, name: str, user: str) -> None:
        """Drop the put-back, which makes the change a lasting one."""
        async with self._runtime.store.read() as tx:
            operation = await tx.get(Operation, name)
        if not operation:
            raise Refusal("I have no record of that change.", private=True)
        if service := self._runtime.config.services.get((operation.service, operation.environment)):
            await self._may_make_lasting(operation, service, user)
        async with self._runtime.store.write() as tx:
            revert = await tx.get(FollowUp, f"{name}:revert")
            if not revert or not revert.due_at:
                raise Refusal("That has been put back or kept already.", private=True)
            queues.release(tx, revert)
            await record(tx, operation, "kept", user, {"summary": "It will not be put back."})
            told = say(member(user), f" dropped the put-back, so I leave {operation.service} as it is.")
            key = _waiting_key(operation) if revert.waiting else f"{operation.key}:kept"
            await outbox.post(tx, key, operation.thread, told)

    async def _may_make_lasting(self, operation: Operation, service: Service, user: str) -> None:
        if service.rules.for_plan(operation.plan).approvals > 1:
            raise Refusal(
                f"A lasting change to {service} needs several approvals. Ask for one.", private=True
            )
        await Policy(self._runtime).may_approve(service, operation.plan.traits, operation.requester, user)

    async def _held(self, operation: Operation) -> Text | None:
        if why := self._runtime.fleet.why_unbound(operation, operation.plan, written=True):
            return text(why)
        service = self._runtime.fleet.service(operation.service, operation.environment)
        if service.rules.read_only:
            return text(f"Handrail is read-only for {service}.")
        async with self._runtime.store.read() as tx:
            return await restrictions.lock_or_freeze(tx, service, tx.now)

    async def _later(self, operation: Operation) -> Operation | None:
        """A timed change that was made on top of this one, and has not been put back yet."""
        names = {"service": operation.service, "environment": operation.environment}
        found: list[Operation] = []
        async with self._runtime.store.write() as tx:  # one view of both tables
            found += [each for _, each in await lookups.put_backs(tx, **names)]
            for each in await tx.all(Operation, state=OPEN_STATES, order="id", limit=None, **names):
                found += [await tx.one(Operation, each.parent)] if each.puts_back else [each]
        ours = operation.started_at or operation.created_at
        return next(
            (each for each in found if each.plan.revert_after and each.started_at and each.started_at > ours),
            None,
        )

    async def _wait(self, claim: Claim[FollowUp], operation: Operation, why: Text, pace: timedelta) -> None:
        async with self._runtime.store.write() as tx:
            queues.release(tx, row := await claim.current(tx), tx.now + pace)
            if row.waiting == why:
                return
            if not row.waiting:
                await record(tx, operation, "waiting", SYSTEM, {"follow_up": "revert", "reason": flat(why)})
            row.waiting = why
            told = say(
                operation.requester.shown,
                f": {operation.service} in {operation.environment} is due to go back to "
                f"{operation.plan.prepared.before}, and that waits. ",
                why,
                " It runs as soon as it can.",
                tone="waiting",
            ).plus(buttons=[keep_button(operation)])
            await outbox.post(tx, _waiting_key(operation), operation.thread, told, outbox.Priority.URGENT)


def _reverting(timed: Traits) -> tuple[str, str]:
    """Ending a timed change, as the start of a title and as a deed."""
    noun = timed.noun.lower()
    if timed.verify == "count" or timed.in_history:
        return f"Put back the {noun} of", f"put the {noun} back"
    return f"End the {noun} of", f"end the {noun}"


def _warning_key(operation: Operation, ends: datetime) -> str:
    return f"{operation.key}:revert-warning:{ends.timestamp():.0f}"


def _waiting_key(operation: Operation) -> str:
    return f"{operation.key}:revert-waiting"
