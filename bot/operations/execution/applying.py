"""Writes an approved plan's steps, each exactly once.

An intent is committed under the lease before each write, and a receipt after it. A worker that finds
an intent with no receipt asks the platform whether the write landed before it does anything else.
"""

import logging
from datetime import timedelta

from backends.contract import Attempt, Json, Refused, Stale, Step, Unclear, Unreachable
from bot.cards.previews import subject
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.plans import EarlyEnd
from bot.domain.progress import Outcome, Progress
from bot.domain.quantities import span
from bot.domain.replies import Piece, Refusal, Text, flat, member, say, text, when
from bot.operations import approvals, open_cards, overriding, overtaking, restrictions
from bot.operations.card import approvers, redraw
from bot.operations.execution import leftovers
from bot.operations.lifecycle import Lifecycle
from bot.operations.members import Moved, moved_by
from bot.operations.policy import CannotTell, Policy
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import Operation, Workload

log = logging.getLogger(__name__)
UNREACHABLE_FOR = timedelta(seconds=10)  # then say so, instead of surprising people with a late write
LONGEST_HELD = timedelta(days=1)  # a scheduled change
HELD_PACE = timedelta(seconds=3)


class _NotYet(Exception):
    """Something in the way will soon be gone."""


class _Postponed(Exception):
    """A scheduled change is held up, for longer than a worker should stay with it."""

    def __init__(self, *why: Piece) -> None:
        self.why = text(*why)


class _Ended(Exception):
    def __init__(self, state: EarlyEnd, *why: Piece) -> None:
        self.state, self.why = state, text(*why)


class Applying:
    def __init__(self, runtime: Runtime, service: Service, claim: Claim[Operation]) -> None:
        self._runtime, self._service, self._claim = runtime, service, claim
        self._writer = runtime.fleet.binding(service).writer
        self._lifecycle, self._policy = Lifecycle(runtime), Policy(runtime)
        self._operation = claim.row
        self._began = runtime.clock.now()

    async def run(self) -> Operation | None:
        """The operation once every step has landed, or None if it has ended."""
        try:
            if self._operation.plan.keeps:
                await self._keep()
                return None
            outcome = await self._write_all()
        except _Ended as ended:
            await self._end_unchanged(ended.state, ended.why)
            return None
        except _Postponed as postponed:
            await self._postpone(postponed.why)
            return None
        if outcome:
            await self._end_with_verdict(
                await leftovers.removed(self._runtime, self._writer, self._claim, outcome)
            )
        return None if outcome else self._operation

    async def _keep(self) -> None:
        """Making a timed change last writes nothing to the platform."""
        async with self._runtime.store.read() as tx:
            given = await approvers(tx, self._operation)
        await self._still_allowed(given)
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            await self._clear_the_way(tx, operation)
            for address in operation.plan.keeps:
                if timed := await overriding.on_top(tx, operation, address):
                    await overriding.keep(tx, timed, [address], operation.requester)
            summary = f"It stays as it is ({operation.plan.prepared.after}). Nothing will be put back."
            outcome = Outcome(verdict="succeeded", summary=summary, written=False)
            await self._lifecycle.end_with_verdict(tx, operation, outcome)

    async def _write_all(self) -> Outcome | None:
        steps, pause = self._operation.plan.prepared.steps, 0.1
        while (done := len(self._operation.progress.receipts)) < len(steps):
            try:
                if outcome := await self._advance(steps[done]):
                    return outcome
                continue
            except Stale as error:
                if not done:
                    raise _Ended("stale", str(error)) from error
                summary = f"{error} {self._partly()} Ask again if the rest is still needed."
                return Outcome(verdict="superseded", summary=summary)
            except Refused as error:
                return self._stopped(str(error)).model_copy(update={"evidence": error.evidence})
            except (Unreachable, Unclear) as error:
                log.warning("%s", error)
                if self._can_wait and self._operation.progress.intent is None:
                    raise _Postponed(str(error)) from error
                if self._out_of_time():
                    return self._stopped(str(error))
            except (_NotYet, CannotTell) as error:
                log.info("Waiting to start: %s", error)
            await self._runtime.clock.sleep(pause)
            pause = min(pause * 2, 2)
        return None

    async def _advance(self, step: Step) -> Outcome | None:
        operation = self._operation
        if (intent := operation.progress.intent) is not None:
            landed = await self._writer.landed(step, operation.id, intent)
            if landed == "unknown":
                return self._stopped("The platform cannot tell me.")
            await self._settle(None if isinstance(landed, str) else landed)
            return None
        async with self._runtime.store.read() as tx:
            await self._claim.current(tx)
            given = await approvers(tx, operation)
            if self._can_wait:
                await self._wait_if_held(tx)
        # The config may have been reloaded while this waited.
        key = operation.service, operation.environment
        self._service = self._runtime.config.services.get(key, self._service)
        if not operation.progress.receipts:
            await self._still_allowed(given)
        elif self._too_late_to_go_on():
            return self._stopped("I was interrupted, and the approval is too old now for the other steps.")
        attempt = Attempt(operation.id, _spelled(operation), given, self._record, operation.progress.receipts)
        try:
            receipt = await self._writer.apply(step, attempt)
        except (
            Unreachable,
            Refused,
            Stale,
            _NotYet,
            _Postponed,
            _Ended,
        ):  # each promises that nothing was written
            await self._settle(None)
            raise
        log.info("Wrote: %s", step.description)
        await self._settle(receipt)
        return None

    async def _still_allowed(self, given: list[str]) -> None:
        operation, service = self._operation, self._service
        self._still_due()
        if operation.parent:
            return
        try:
            self._runtime.fleet.action(operation.call.action)
        except Refusal as refusal:
            raise _Ended("cancelled", refusal.reply.title) from None
        moved = moved_by(self._runtime.fleet, service, operation.plan)
        try:
            for each in moved:
                with each.explained():
                    await self._policy.may_request(each.service, operation.requester, fresh=True)
                    if not operation.requester.client:
                        await self._policy.allowed_in(each.service, operation.place.channel, since=operation)
        except CannotTell:
            raise
        except Refusal as refusal:
            raise _Ended(
                "denied", operation.requester.shown, " may no longer ask for this. ", refusal.reply.title
            ) from None
        if operation.break_glass:
            lapsed = [user for user in given if not await self._may_break_glass(moved, user)]
            if lapsed == given:
                raise _Ended("denied", member(lapsed[0]), " may no longer approve this. Ask again.")
            return
        short, lapsed = await approvals.Tally(self._policy, moved, operation.requester).lacking(given)
        if short:
            lacks = short[0]
            whose = f" for {lacks.service}" if lacks.is_member else ""
            why = (
                text(member(lapsed[0]), " may no longer approve this.")
                if lapsed
                else f"It now needs {lacks.service.rules.approvals} approvals{whose}."
            )
            raise _Ended("denied", why, " Ask again.")

    async def _may_break_glass(self, moved: list[Moved], user: str) -> bool:
        try:
            for each in moved:
                await self._policy.may_break_glass(each.service, user)
        except CannotTell:
            raise
        except Refusal:
            return False
        return True

    @property
    def _can_wait(self) -> bool:
        return self._operation.plan.run_at is not None and self._operation.state == "approved"

    async def _wait_if_held(self, tx: Transaction) -> None:
        """Before Slack and the platform are asked anything, since this is repeated while it waits."""
        self._still_due()
        moved = moved_by(self._runtime.fleet, self._service, self._operation.plan)
        try:
            await restrictions.check_all(tx, moved, self._operation.requester, slot=True)
        except restrictions.Held as refusal:
            raise _Postponed(refusal.cause) from None
        except Refusal:
            return  # it ends the change, once the plan has been checked
        progress = self._operation.progress
        if progress.held_at and open_cards.is_settling(self._runtime):
            raise _Postponed(progress.words)

    async def _postpone(self, why: Text) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            before = operation.progress
            operation.progress = before.model_copy(update={"words": why, "held_at": tx.now})
            queues.release(tx, operation, tx.now + HELD_PACE)
            if why != before.words:
                await redraw(self._runtime, tx, operation, outbox.Priority.URGENT)
            if not before.held_at:
                await record(tx, operation, "waiting", SYSTEM, {"reason": flat(why)})
                told = say(
                    operation.requester.shown,
                    f": {subject(operation)} is due, and waits. ",
                    why,
                    tone="waiting",
                )
                await outbox.post(
                    tx, f"{operation.key}:waiting", operation.thread, told, outbox.Priority.URGENT
                )

    def _still_due(self) -> None:
        operation, now, limit = (
            self._operation,
            self._runtime.clock.now(),
            self._service.rules.approval_expiry,
        )
        if void := open_cards.void(self._runtime, [operation]):
            raise _NotYet(void.why) if void.waits else _Ended(void.state, void.why)
        if run_at := operation.plan.run_at:
            since = operation.started_at or operation.progress.held_at
            latest = since + limit if since else operation.expires_at
            if now > min(latest, run_at + LONGEST_HELD) or operation.plan.is_over(now):
                raise _Ended(
                    "expired", "It missed its time, ", when(run_at), ", by too long to run on that approval."
                )
        elif now > operation.expires_at:
            raise _Ended(
                "expired",
                f"It could not start within {span(limit)} of its approval. Ask again if it is still needed.",
            )

    def _too_late_to_go_on(self) -> bool:
        rules, now = self._service.rules, self._runtime.clock.now()
        started_at = self._operation.started_at or now
        written_at = self._operation.progress.written_at or started_at
        return now > max(started_at + rules.approval_expiry, written_at + rules.verify.timeout)

    async def _record(self, intent: Json) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            receipts, state = operation.progress.receipts, operation.progress.state_before
            if not receipts:
                await self._clear_the_way(tx, operation)
                workload = await tx.get(Workload, (operation.service, operation.environment))
                state = workload.state if workload else None
            operation.progress = Progress(
                receipts=receipts, written_at=operation.progress.written_at, intent=intent, state_before=state
            )
        self._operation = operation

    async def _clear_the_way(self, tx: Transaction, operation: Operation) -> None:
        """Runs after the backend has checked the plan, so that a stale rollback displaces nothing."""
        self._still_due()
        if not await overriding.still_there(tx, operation):
            raise _Ended("stale", "The timed change that it was about has ended, or been replaced.")
        try:
            restrictions.check_writable(self._service)
            moved = moved_by(self._runtime.fleet, self._service, operation.plan)
            starting = operation.state != "started"
            displaced = await restrictions.check_all(tx, moved, operation.requester, slot=starting)
            if not starting:
                return
        except Refusal as refusal:
            if isinstance(refusal, restrictions.Held) and self._can_wait:
                raise _Postponed(refusal.cause) from None
            if isinstance(refusal, restrictions.Busy) and operation.parent:
                raise _NotYet(str(refusal)) from None
            raise _Ended(
                "cancelled" if isinstance(refusal, restrictions.Busy) else "denied", refusal.reply.title
            ) from None
        for other in displaced:
            if other.progress.intent is not None:
                raise _NotYet(f"operation {other.id} is in the middle of a write")
            summary = f"A rollback interrupted it (operation {operation.id})."
            await self._lifecycle.end_with_verdict(
                tx,
                other,
                Outcome(verdict="superseded", summary=summary, written=bool(other.progress.receipts)),
            )
        await self._lifecycle.start(tx, operation)

    async def _settle(self, receipt: Json | None) -> None:
        """Close the open intent: with its receipt, or with None if it is certain not to have landed."""
        if receipt is None and self._operation.progress.intent is None:
            return
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            receipts = operation.progress.receipts
            if receipt is not None and not receipts:
                if operation.state == "approved":  # the backend found nothing left to write
                    await self._lifecycle.start(tx, operation)
                await self._lifecycle.under_way(tx, operation)
            operation.progress = Progress(
                receipts=receipts if receipt is None else (*receipts, receipt),
                written_at=operation.progress.written_at if receipt is None else tx.now,
                state_before=operation.progress.state_before,
            )
            if receipt is not None:
                await self._lifecycle.after_step(tx, operation)
        self._operation = operation

    def _out_of_time(self) -> bool:
        operation, now = self._operation, self._runtime.clock.now()
        if now < self._began + min(UNREACHABLE_FOR, self._service.rules.verify.timeout):
            return False
        at_stake = operation.progress.intent is not None or operation.progress.receipts or operation.parent
        # Time for which the bot was away does not count against the platform.
        since = max(operation.progress.written_at or self._began, self._began)
        return not at_stake or now > since + self._service.rules.verify.timeout

    def _stopped(self, cause: str) -> Outcome:
        progress = self._operation.progress
        if progress.intent is not None:
            summary = (
                "The change was sent, but I cannot tell whether it arrived, so I will not send it again. "
                f"{cause} Check the platform before you ask again."
            )
            return Outcome(verdict="unverified", summary=summary)
        after = self._partly() if progress.receipts else "Nothing was changed."
        return Outcome(
            verdict="failed",
            summary=f"{cause} {after}",
            written=bool(progress.receipts),
            may_arrive=self._operation.waiting_step is not None,
        )

    def _partly(self) -> str:
        done = self._operation.plan.prepared.steps[: len(self._operation.progress.receipts)]
        return f"Already done: {'; '.join(step.description.rstrip('.') for step in done)}."

    async def _end_unchanged(self, state: EarlyEnd, why: Text) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            if state == "stale":
                state, why = await overtaking.explain(tx, operation, why)
            await self._lifecycle.end_unchanged(tx, operation, state, why)

    async def _end_with_verdict(self, outcome: Outcome) -> None:
        async with self._runtime.store.write() as tx:
            operation = await self._claim.current(tx)
            if operation.state == "approved":
                await self._lifecycle.start(tx, operation)
            await self._lifecycle.end_with_verdict(tx, operation, outcome)


def _spelled(operation: Operation) -> str:
    actor = operation.requester
    return f"{actor} for {actor.user}" if actor.client and actor.user else str(actor)
