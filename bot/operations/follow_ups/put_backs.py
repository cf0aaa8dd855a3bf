"""Ends a timed change. A put-back runs, or waits in view and says why, or finds that it is no longer ours."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import partial

from backends.contract import Address, BackendError, Restart, Stale, Undo
from bot.config.resolved import Service
from bot.domain import traits
from bot.domain.ledger import UNWELL, change_sets, decisions
from bot.domain.people import SYSTEM
from bot.domain.plans import Lift, Plan
from bot.domain.replies import (
    NothingToDo,
    Refusal,
    Text,
    code,
    flat,
    say,
    text,
    warning,
    when,
)
from bot.domain.traits import Traits
from bot.operations import members, open_cards, overriding, restrictions
from bot.operations.follow_ups import covered
from bot.operations.trail import record
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import ledger, outbox, overrides, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation, Override

PACE = timedelta(seconds=3)
PLATFORM_PACE = timedelta(seconds=15)  # where each try is a call to the platform


class PutBacks:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker

    async def run(self, claim: Claim[FollowUp], timed: Operation) -> None:
        async with self._runtime.store.write() as tx:
            row = await claim.current(tx)
            if row.waiting and open_cards.is_settling(self._runtime):
                return queues.release(tx, row, tx.now + PACE)
            lifts, other = await overriding.due(tx, timed)
            if not (lifts and other):
                queues.release(tx, row)
                row.waiting = None
                return await _left_to(tx, timed, other)
        if why := await self._held(timed, members.alone(timed.plan)):
            return await self._wait(claim, timed, why, PACE)
        service = self._runtime.fleet.service(timed.service, timed.environment)
        try:
            plan = await self._plan(service, timed, lifts, other)
        except (Stale, NothingToDo) as error:
            return await self._displaced(claim, timed, [each.address for each in lifts], error, PACE)
        except (BackendError, Refusal) as error:
            # A refusal is worded for a person who asked, and nobody has to ask for a put-back.
            why = text(str(error).replace(", then ask again.", "."))
            return await self._wait(claim, timed, why, PLATFORM_PACE)
        if why := await self._held(timed, plan):  # a service that has begun to read it since
            return await self._wait(claim, timed, why, PLATFORM_PACE)
        async with self._runtime.store.write() as tx:
            queues.release(tx, row := await claim.current(tx))
            if row.waiting:
                started = say("The put-back had to wait, and has started now.")
                await outbox.post(tx, waiting_key(timed), timed.thread, started)
            row.waiting, origin = None, f"{row.id}:{await tx.count(Operation, parent=timed.id)}"
            return await covered.start(self._runtime, tx, timed, service, timed.call.action, plan, origin)

    async def check(self, claim: Claim[FollowUp], timed: Operation, service: Service) -> None:
        """Something has written to the service. Its backend knows whether that replaced our value."""
        async with self._runtime.store.read() as tx:
            showing = await overriding.showing(tx, timed)
        displaced = dict[Address, Stale]()
        # A pull request that has not been merged yet would look replaced.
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
        """Config has been put back without a restart of this service, which still has the timed value."""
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
            if not (ends and ends > tx.now and timed.plan.revert_after) or timed.progress.unconfirmed:
                return
            what = (
                text(f"{service} goes back to ", code(await overriding.goes_back_to(tx, timed)))
                if await overriding.showing(tx, timed)
                else f"the time is up for {timed.plan.prepared.after} on {service}"
            )
            told = say(timed.requester.shown, ": ", what, " at ", when(ends), ".", tone="waiting")
            told = told.plus(
                *map(warning, filter(None, [timed.plan.relapse])),
                buttons=[overriding.extend_button(timed, ends)],
            )
            await outbox.post(tx, warning_key(timed, ends), timed.thread, told)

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
        if plan.prepared.losses and timed.plan.traits.is_scale and not timed.plan.prepared.undo_losses:
            raise Refusal(
                *plan.prepared.losses, " Nobody approved that loss. To accept it, scale the service yourself."
            )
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
            # If ours never arrived, the last write may be one from before it.
            arrived = timed.outcome and timed.outcome.went_live
            if last and last.life == "lasting" and (arrived or last.at >= timed.created_at):
                whole = change_sets(each for each in recent if each.change_set == last.change_set)[0]
                cause = text("a later change replaced it (", last.deed, whole.credit, ")")
            rows = [each for address in addresses for each in await overrides.stack(tx, timed, address)]
            await overriding.end(tx, rows, cause, stays=why.stays if isinstance(why, Stale) else "")
            if not await tx.count(Override, operation=timed.id, lapsed=False):
                queues.release(tx, row)

    async def _held(self, timed: Operation, plan: Plan) -> Text | None:
        """Every service that the put-back touches has a say, as it had in the timed change."""
        fleet = self._runtime.fleet
        if timed.progress.unconfirmed:
            return text("It comes from a restored backup, and nobody has confirmed it.")
        if why := fleet.why_unbound(timed, timed.plan, written=True):
            return text(why)
        async with self._runtime.store.read() as tx:
            for each in members.moved_by(fleet, fleet.service(timed.service, timed.environment), plan):
                if each.service.rules.read_only:
                    return text(f"Handrail is read-only for {each.service}.")
                if held := await restrictions.lock_or_freeze(
                    tx, each.service, tx.now, elsewhere=each.is_member
                ):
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
                " The put-back runs by itself once nothing is in its way.",
                tone="waiting",
            ).plus(buttons=overriding.timer_buttons(operation))
            await outbox.post(tx, waiting_key(operation), operation.thread, told, outbox.Priority.URGENT)


async def _left_to(tx: Transaction, timed: Operation, holder: Operation | None) -> None:
    if holder and holder.card != timed.card:
        words = text(
            f"The time is up for {timed.plan.prepared.after} on {timed.service} in {timed.environment}. ",
            f"A later timed change, to {holder.plan.prepared.after}, is in force, so nothing is written. "
            f"When that ends, it goes back to {await overriding.goes_back_to(tx, holder)}.",
        )
        await record(tx, timed, "skipped", SYSTEM, {"follow_up": "revert", "reason": flat(words)})
        await outbox.post(tx, waiting_key(timed), timed.thread, say(words, tone="ended"))


def _reverting(timed: Traits) -> str:
    """The end of a timed change, as the start of a title."""
    noun = timed.noun.lower()
    return f"Put back the {noun} of" if timed.verify == "count" or timed.in_history else f"End the {noun} of"


def warning_key(operation: Operation, ends: datetime) -> str:
    return f"{operation.key}:revert-warning:{ends.timestamp():.0f}"


def waiting_key(operation: Operation) -> str:
    return f"{operation.key}:revert-waiting"
