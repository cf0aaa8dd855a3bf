"""Ends a timed change. A put-back runs, or waits in view and says why, or finds that it is no longer ours."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from backends.contract import Address, BackendError, Restart, Stale, Undo
from bot.config.resolved import Service
from bot.domain import traits
from bot.domain.ledger import UNWELL, change_sets, decisions
from bot.domain.people import SYSTEM, Actor
from bot.domain.plans import LONGEST_TIMED, Lift, Plan
from bot.domain.replies import (
    Button,
    NothingToDo,
    Refusal,
    Text,
    code,
    flat,
    member,
    say,
    text,
    warning,
    when,
)
from bot.domain.traits import Traits
from bot.operations import members, overriding, restrictions, scheduling
from bot.operations.decisions import find_operation
from bot.operations.follow_ups import covered
from bot.operations.policy import Policy
from bot.operations.trail import record
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import ledger, outbox, overrides, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import AuditEntry, FollowUp, Operation, Override

PACE = timedelta(seconds=3)
PLATFORM_PACE = timedelta(seconds=15)  # where each try is a call to the platform


def keep_button(operation: Operation) -> Button:
    return Button(action="keep", label="Keep it as it is", value=operation.id)


class PutBacks:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker

    async def run(self, claim: Claim[FollowUp], timed: Operation) -> None:
        async with self._runtime.store.write() as tx:
            row = await claim.current(tx)
            lifts, other = await overriding.due(tx, timed)
            if not (lifts and other):
                queues.release(tx, row)
                row.waiting = None
                return await _left_to(tx, timed, other)
        if why := await self._held(timed, timed.plan):
            return await self._wait(claim, timed, why, PACE)
        service = self._runtime.fleet.service(timed.service, timed.environment)
        try:
            plan = await self._plan(service, timed, lifts, other)
        except (Stale, NothingToDo) as error:
            return await self._displaced(claim, timed, [each.address for each in lifts], error, PACE)
        except (BackendError, Refusal) as error:
            return await self._wait(claim, timed, text(str(error)), PLATFORM_PACE)
        if why := await self._held(timed, plan):  # a service that has begun to read it since
            return await self._wait(claim, timed, why, PLATFORM_PACE)
        async with self._runtime.store.write() as tx:
            queues.release(tx, row := await claim.current(tx))
            if row.waiting:
                started = say("The put-back had to wait, and has started now.")
                await outbox.post(tx, _waiting_key(timed), timed.thread, started)
            row.waiting, origin = None, f"{row.id}:{await tx.count(Operation, parent=timed.id)}"
            return await covered.start(self._runtime, tx, timed, service, timed.call.action, plan, origin)

    async def check(self, claim: Claim[FollowUp], timed: Operation, service: Service) -> None:
        """Something has written to the service. Its backend knows whether that replaced our value."""
        async with self._runtime.store.read() as tx:
            showing = await overriding.showing(tx, timed)
        displaced = dict[Address, Stale]()
        # A commit that has not reached the cluster yet would look replaced.
        if timed.outcome and (timed.outcome.went_live or timed.state in ("superseded", "failed")):
            for address in showing:
                try:
                    undo = Undo(record=timed.plan.prepared.undo or {}, only=(address.path,))
                    await self._runtime.fleet.binding(service).prepare(undo)
                except Stale as error:
                    displaced[address] = error
        if displaced:
            return await self._displaced(claim, timed, [*displaced], [*displaced.values()][-1], PACE / 3)
        async with self._runtime.store.write() as tx:
            return queues.release(tx, await claim.current(tx), None if timed.ended_at else tx.now + PACE / 3)

    async def reread(self, claim: Claim[FollowUp], timed: Operation, service: Service) -> None:
        """Another service has put back shared config, and this one's instances still have the timed value."""
        if why := await self._held(timed, timed.plan.model_copy(update={"members": ()})):
            return await self._wait(claim, timed, why, PACE)
        seen = await self._runtime.fleet.binding(service).observer.observe()
        running = seen.live.desired and not seen.schedule
        plan = (
            await covered.plan(self._runtime, service, "Restart", Restart(), traits.restart)
            if running
            else None
        )
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if plan:
                why_now = f"Its {seen.noun}s started on a timed value of config, which has been put back."
                plan = plan.model_copy(update={"notes": (why_now, *plan.notes)})
                await covered.start(self._runtime, tx, timed, service, "restart", plan, claim.row.id)
        return None

    async def warn(self, claim: Claim[FollowUp], timed: Operation, service: Service) -> None:
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            ends = (await tx.one(FollowUp, f"{timed.id}:revert")).due_at
            if not (ends and ends > tx.now and timed.plan.revert_after):
                return
            what = (
                text(f"{service} goes back to ", code(await overriding.goes_back_to(tx, timed)))
                if await overriding.showing(tx, timed)
                else f"the time is up for {timed.plan.prepared.after} on {service}"
            )
            who = "" if _requester_may_extend(timed) else " An approver can extend it."
            told = say(timed.requester.shown, ": ", what, " at ", when(ends), f".{who}", tone="waiting")
            told = told.plus(
                *map(warning, filter(None, [timed.plan.relapse])),
                buttons=[overriding.extend_button(timed, ends)],
            )
            await outbox.post(tx, _warning_key(timed, ends), timed.thread, told)

    async def extend(self, name: str, ends: datetime, user: str) -> None:
        """Keep a timed change as long again."""
        operation, service = await find_operation(self._runtime, name)
        await covered.may_steer(
            self._runtime, operation, service, user, requester_too=_requester_may_extend(operation)
        )
        async with self._runtime.store.write() as tx:
            revert = await tx.get(FollowUp, f"{name}:revert")
            if not revert or revert.due_at != ends or not operation.plan.revert_after:
                raise await _too_late(tx, operation, revert)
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
                raise await _too_late(tx, operation, revert)
            await overriding.keep(tx, operation, operation.plan.addresses, Actor(user=user))
            await overrides.stop_timers(tx, name)
            what = f"I leave {operation.service} as it is"
            if any([await overriding.on_top(tx, operation, each) for each in operation.plan.addresses]):
                after = operation.plan.prepared.after
                what = f"{operation.service} gets {after} for good when the later timed change ends"
            told = say(member(user), f" dropped the put-back, so {what}.")
            key = _waiting_key(operation) if revert.waiting else f"{operation.key}:kept"
            revert.waiting = None
            await outbox.post(tx, key, operation.thread, told)

    async def _may_make_lasting(self, operation: Operation, service: Service, user: str) -> None:
        if service.rules.for_plan(operation.plan).approvals > 1:
            raise Refusal(
                f"A lasting change to {service} needs several approvals. Ask for one.", private=True
            )
        await Policy(self._runtime).may_approve(service, operation.plan.traits, operation.requester, user)

    async def _plan(
        self, service: Service, timed: Operation, lifts: Sequence[Lift], back_to: Operation
    ) -> Plan:
        undo = Undo(
            record=timed.plan.prepared.undo or {},
            back_to=None if back_to.id == timed.id else back_to.plan.prepared.undo,
            only=tuple(each.address.path for each in lifts),
        )
        verb, own = _reverting(timed.plan.traits), partial(traits.put_back, timed=timed.plan.traits)
        plan = await covered.plan(self._runtime, service, verb, undo, own)
        plan = plan.model_copy(update={"lifts": tuple(lifts)})
        plan = await members.with_members(self._runtime, service, plan, puts_back=True)
        if plan.traits.verify == "rollout" and await self._fails_for_another_reason(service, timed):
            done = f"{service.name} has {plan.prepared.after} again. It was already failing before that."
            plan = plan.model_copy(
                update={"traits": plan.traits.model_copy(update={"verify": "write", "done": done})}
            )
        return plan

    async def _fails_for_another_reason(self, service: Service, timed: Operation) -> bool:
        live = (await self._tracker.catch_up(service)).live
        async with self._runtime.store.read() as tx:
            later = (
                e
                for e in decisions(await ledger.of(tx, service.name, service.environment))
                if e.aspect == "state"
            )
            last = next(later, None)
        unwell = self._tracker.latest.summary(service).state in UNWELL or bool(
            live and live.health == "failed"
        )
        return unwell and last is not None and last.change_set != timed.card

    async def _displaced(
        self,
        claim: Claim[FollowUp],
        timed: Operation,
        addresses: Sequence[Address],
        why: Exception,
        pause: timedelta,
    ) -> None:
        """A lasting write has replaced our value, unless one of our own is just landing."""
        async with self._runtime.store.write() as tx:
            row = await claim.current(tx)
            writing = [
                each
                for each in await tx.all(Operation, state="started", environment=timed.environment)
                if len(each.progress.receipts) < len(each.plan.prepared.steps)
            ]
            tops = [await overriding.on_top(tx, timed, each) for each in addresses]
            unsure = any(set(each.plan.addresses) & set(addresses) for each in writing)
            queues.release(tx, row, tx.now + pause)
            if unsure or any(each and each.card != timed.card for each in tops):
                return
            recent = await ledger.of(tx, timed.service, timed.environment, 20)
            last = next((each for each in recent if set(each.addresses) & set(addresses)), None)
            cause = text(str(why).partition(" since")[0].rstrip("."))
            if last and last.life == "lasting":
                whole = change_sets(each for each in recent if each.change_set == last.change_set)[0]
                cause = text("a later change replaced it (", last.deed, whole.credit, ")")
            rows = [each for address in addresses for each in await overrides.stack(tx, timed, address)]
            await overriding.end(tx, rows, cause, stays=why.stays if isinstance(why, Stale) else "")
            if not await tx.count(Override, operation=timed.id, lapsed=False):
                queues.release(tx, row)

    async def _held(self, timed: Operation, plan: Plan) -> Text | None:
        """Every service that the put-back touches has a say, as it had in the timed change."""
        fleet = self._runtime.fleet
        if why := fleet.why_unbound(timed, timed.plan, written=True):
            return text(why)
        async with self._runtime.store.read() as tx:
            for each in members.moved_by(fleet, fleet.service(timed.service, timed.environment), plan):
                if each.service.rules.read_only:
                    return text(f"Handrail is read-only for {each.service}.")
                if held := await restrictions.lock_or_freeze(tx, each.service, tx.now):
                    return held
        return None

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
                f"{await overriding.goes_back_to(tx, operation)}, and that waits. ",
                why,
                " It runs as soon as it can.",
                tone="waiting",
            ).plus(buttons=[keep_button(operation)])
            await outbox.post(tx, _waiting_key(operation), operation.thread, told, outbox.Priority.URGENT)


async def _left_to(tx: Transaction, timed: Operation, holder: Operation | None) -> None:
    if holder and holder.card != timed.card:
        words = text(
            f"The time is up for {timed.plan.prepared.after} on {timed.service} in {timed.environment}. ",
            f"A later timed change, to {holder.plan.prepared.after}, is in force, so nothing is written. "
            f"When that ends, it goes back to {await overriding.goes_back_to(tx, holder)}.",
        )
        await record(tx, timed, "skipped", SYSTEM, {"follow_up": "revert", "reason": flat(words)})
        await outbox.post(tx, _waiting_key(timed), timed.thread, say(words, tone="ended"))


async def _too_late(tx: Transaction, timed: Operation, timer: FollowUp | None) -> Refusal:
    """Says what has overtaken a timer's button."""
    put_backs = [each for each in await tx.all(Operation, parent=timed.id) if each.puts_back]
    if timer and timer.waiting:
        why = text("Its time is up, and the put-back waits. " if timer.due_at else "", timer.waiting)
    elif timer and timer.due_at and timer.due_at > tx.now:
        why = text("That has been extended already, until ", when(timer.due_at), ".")
    elif kept := await tx.first(AuditEntry, operation=timed.id, event="kept"):
        why = text(member(kept.actor), " has made that change last, so it has no timer.")
    elif put_backs:
        why = text("Its time was up, and the put-back began at ", when(put_backs[-1].created_at), ".")
    else:
        why = text("That timed change has ended.")
    return Refusal(why, private=True)


def _reverting(timed: Traits) -> str:
    """The end of a timed change, as the start of a title."""
    noun = timed.noun.lower()
    return f"Put back the {noun} of" if timed.verify == "count" or timed.in_history else f"End the {noun} of"


def _warning_key(operation: Operation, ends: datetime) -> str:
    return f"{operation.key}:revert-warning:{ends.timestamp():.0f}"


def _waiting_key(operation: Operation) -> str:
    return f"{operation.key}:revert-waiting"


def _requester_may_extend(timed: Operation) -> bool:
    """More instances only cost money. Any other timed value is a risk that was approved for that long."""
    return timed.plan.traits.role == "growth"
