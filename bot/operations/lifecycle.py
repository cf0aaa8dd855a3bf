"""The one writer of cards' and operations' states. Each step commits with its audit entries and messages.

previewed → approved → started → succeeded | failed | unverified | superseded
or, having changed nothing:      denied | expired | stale | cancelled
"""

from collections.abc import Sequence

from backends.contract import PULL_REQUEST, Json
from backends.redaction import redact_evidence, with_variables
from bot.cards import groups, previews, verdicts
from bot.domain.people import SYSTEM, Actor
from bot.domain.plans import OPEN_STATES, EarlyEnd
from bot.domain.progress import Outcome, Progress
from bot.domain.replies import Piece, Reply, Text, bold, flat, say, text
from bot.operations import notices, overriding, scheduling
from bot.operations.card import approvers, asked, draw, redraw
from bot.operations.trail import record, record_shown
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues, threads
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Approval, Card, Operation

_FROM = {"approved": ("previewed",), "started": ("approved",)}


class Lifecycle:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def preview(
        self,
        tx: Transaction,
        card: Card,
        operations: Sequence[Operation],
        request: Json,
        response_url: str | None = None,
    ) -> None:
        """A card that an earlier approval covers is approved from the start."""
        tx.schedule(card, tx.now + (card.expires_at - tx.now) / 2)
        for each in operations:
            detail = request if each.is_asked else {"moved_with": each.plan.lead}
            await record(tx, tx.add(each), "requested", card.requester, detail)
        if operations[0].parent:
            await self._approve(tx, card, operations, None)
        shown = await draw(self._runtime, tx, card, response_url=response_url)
        for each in operations:
            await record_shown(tx, each, shown)
        named, places = card.call.arguments.get("service"), {each.environment for each in asked(operations)}
        await threads.remember(
            tx,
            card.thread,
            service=None if card.call.also else self._runtime.config.catalogue.service(named or ""),
            environment=places.pop() if len(places) == 1 else None,
            previous=card.call,
            operation=card.id,
        )

    async def add_approval(self, tx: Transaction, operation: Operation, user: str, needed: int) -> None:
        if user not in (given := await approvers(tx, operation)):
            tx.add(Approval(operation=operation.id, approver=user, at=tx.now))
            await record(tx, operation, "approved", user, {"approvals": len(given) + 1, "needed": needed})

    async def approve(
        self, tx: Transaction, card: Card, operations: Sequence[Operation], user: str, break_glass: str | None
    ) -> None:
        """The card has all the approvals that it needs, or `user` has broken glass."""
        if break_glass:
            for each in asked(operations):
                each.break_glass = break_glass
                noted = await record(tx, each, "break-glass", user, {"reason": break_glass})
            await notices.glass_broken(self._runtime, tx, card, asked(operations), user, noted)
        await self._approve(tx, card, operations, user)
        waited = (tx.now - card.created_at).total_seconds()
        tx.after_commit.append(lambda: self._runtime.telemetry.approval_wait.observe(waited))

    async def start(self, tx: Transaction, operation: Operation) -> None:
        _move(operation, "started")
        operation.started_at = tx.now
        (await tx.one(Card, operation.card)).state = "started"
        overriding.begin(tx, operation)
        await record(tx, operation, "started", SYSTEM, {"covered_by": operation.parent})

    async def under_way(self, tx: Transaction, operation: Operation) -> None:
        """Said after the first write, so that the write does not wait for it."""
        if operation.plan.run_at or operation.has_company:
            await redraw(self._runtime, tx, operation)
        await notices.to_incidents(tx, operation)

    async def after_step(self, tx: Transaction, operation: Operation) -> None:
        """End the overrides that its steps replace, and start the operations that they have moved too."""
        prepared, receipts = operation.plan.prepared, operation.progress.receipts
        if receipts and PULL_REQUEST in receipts[-1] and not operation.plan.written_by:
            await queues.follow_up(tx, operation.id, "pull-request", tx.now)
        if len(receipts) >= len(prepared.steps):
            await overriding.after_write(tx, operation)
        if not operation.plan.members:
            return
        shared = prepared.shared.steps if prepared.shared else None
        for carried in await tx.all(Operation, order="id", card=operation.card, state="approved"):
            moved_after = shared if carried.is_asked else len(prepared.steps)
            if carried.plan.written_by == operation.id and len(receipts) == moved_after:
                carried.progress = Progress(receipts=receipts)
                queues.release(tx, carried, tx.now)
                await self.start(tx, carried)
                await self.under_way(tx, carried)
                await self.after_step(tx, carried)

    async def end_with_verdict(self, tx: Transaction, operation: Operation, outcome: Outcome) -> None:
        redact, card = tx.store.redact, await tx.one(Card, operation.card)
        evidence = redact_evidence(outcome.evidence, redact)
        redact = with_variables(redact, outcome.evidence.variables)  # The summary may quote that pod too.
        told = tuple(
            f"{each.service} in {each.environment}: {each.state}. {each.outcome.summary}"
            for each in await lookups.carried_by(tx, operation)
            if each.outcome
        )
        operation.outcome = outcome = outcome.model_copy(
            update={"evidence": evidence, "summary": redact(outcome.summary), "cause": None, "members": told}
        )
        detail = {
            "summary": outcome.summary,
            "events": evidence.events,
            "link": outcome.link,
            "error_rate": outcome.error_rate,
        }
        noted = await self._end(tx, operation, outcome.verdict, SYSTEM, detail)
        await redraw(self._runtime, tx, operation)
        await notices.ended(self._runtime, tx, operation, noted)
        await self._post_verdict(tx, operation, outcome, noted)
        await notices.to_incidents(tx, operation, outcome.summary)
        if operation.is_asked and outcome.verdict != "succeeded":  # "roll it back" then means this place
            await threads.remember(tx, card.thread, environment=operation.environment)
        if not card.ended_at:  # this ends the lease of a worker that has yet to hear of the verdict
            queues.release(tx, card, tx.now)

    async def end_unchanged(
        self, tx: Transaction, operation: Operation, state: EarlyEnd, *why: Piece
    ) -> None:
        """An operation that cannot start stops its card."""
        card = await tx.one(Card, operation.card)
        which = "" if operation.id == card.id else f"{operation.service} in {operation.environment}: "
        await self.halt(tx, card, state, which, *why, cause=operation)

    async def halt(
        self,
        tx: Transaction,
        card: Card,
        state: EarlyEnd,
        *why: Piece,
        by: str | None = None,
        cause: Operation | None = None,
    ) -> None:
        """No more of the card starts. What is running goes on to its verdict.

        `cause` is the operation that could not go on. It may have started, but it has written nothing.
        """
        operations, reason = await lookups.on_card(tx, card), text(*why)
        if not card.progress.halted:
            card.progress = card.progress.model_copy(update={"halted": reason, "asked_at": None})
        writing = {each.id for each in operations if each.state == "started" and each is not cause}
        # An operation that shares a write which has begun moves with that write.
        dropped = [e for e in operations if not (e.ended_at or writing & {e.id, e.plan.written_by})]
        entries = [await self._drop(tx, each, state, reason, by) for each in dropped]
        if dropped:
            await notices.dropped(self._runtime, tx, card, dropped, entries[0 if card.is_single else -1])
        queues.release(tx, card, tx.now)
        if dropped and not (writing or any(each.outcome for each in operations)):
            await self._end_untouched(tx, card, operations[0], state, entries[0])
        await draw(self._runtime, tx, card)

    async def end(self, tx: Transaction, card: Card, state: str, summary: Reply | None) -> None:
        """Every operation has ended, and at least one had started."""
        card.state, card.ended_at = state, tx.now
        queues.release(tx, card, tx.now if card.call.then else None)
        if summary:
            await outbox.post(tx, f"{card.key}:verdict", card.thread, summary, Priority.URGENT)
            await draw(self._runtime, tx, card)

    async def _approve(
        self, tx: Transaction, card: Card, operations: Sequence[Operation], user: str | None
    ) -> None:
        rules, start = self._runtime.fleet.rules, max(operations[0].plan.run_at or tx.now, tx.now)
        lasts = min(rules(each.service, each.environment).approval_expiry for each in asked(operations))
        card.state, card.expires_at = "approved", start + lasts
        for each in operations:
            _move(each, "approved")
            each.approved_at = tx.now
            for rival in await lookups.scheduled_with(tx, each):
                await self._replace(tx, rival, user)
        queues.release(tx, card, start)

    async def _replace(self, tx: Transaction, rival: Operation, user: str | None) -> None:
        """The rest of its card still runs, unless they were to share a write."""
        card, why = await tx.one(Card, rival.card), text("A newer change for the same time replaces it.")
        others = [e for e in await lookups.on_card(tx, card) if e.id != rival.id and not e.ended_at]
        if not others or any(each.plan.written_by for each in (rival, *others)):
            return await self.halt(tx, card, "cancelled", why, by=user)
        await notices.ended(self._runtime, tx, rival, await self._drop(tx, rival, "cancelled", why, user))
        card.progress = card.progress.model_copy(update={"accepted": (*card.progress.accepted, rival.id)})
        return await redraw(self._runtime, tx, rival)

    async def _end_untouched(
        self, tx: Transaction, card: Card, first: Operation, state: EarlyEnd, noted: Entry
    ) -> None:
        missed = state == "expired" and first.approved_at and first.plan.run_at
        again = not first.parent and (state == "stale" or bool(missed and not first.plan.is_over(tx.now)))
        card.state, card.ended_at = state, tx.now
        card.progress = card.progress.model_copy(update={"preview_again": again})
        queues.release(tx, card, tx.now if again or card.call.then else None)
        title = bold(f"{card.plan.title}: {state}.")
        told = say(title, " ", card.progress.halted, " ", previews.unchanged(card.progress), tone="ended")
        receipt = verdicts.receipt(first, noted) if card.is_single else groups.receipt(card, noted)
        await outbox.post(tx, f"{card.key}:verdict", card.thread, told.plus(receipt), Priority.URGENT)

    async def _post_verdict(
        self, tx: Transaction, operation: Operation, outcome: Outcome, noted: Entry
    ) -> None:
        lead = await tx.one(Operation, operation.plan.lead) if operation.plan.lead else None
        if lead and (lead.state == "started" or lead.state == outcome.verdict == "superseded"):
            return  # the lead's own verdict tells this one
        rules = self._runtime.fleet.rules(operation.service, operation.environment)
        charted = rules.charts and outcome.error_rate is not None
        await outbox.post(
            tx,
            f"{operation.key}:verdict",
            operation.thread,
            verdicts.verdict(operation, outcome, tx.now, charted=charted).plus(
                verdicts.receipt(operation, noted)
            ),
            Priority.URGENT,
            logs_allowed=rules.logs_in_shared_channels,
        )

    async def _drop(
        self, tx: Transaction, operation: Operation, state: EarlyEnd, why: Text, by: str | None
    ) -> Entry:
        operation.ending, operation.ended_by = flat(why), by
        return await self._end(tx, operation, state, Actor(user=by), {"reason": operation.ending})

    async def _end(
        self, tx: Transaction, operation: Operation, state: str, actor: Actor, detail: Json
    ) -> Entry:
        _move(operation, state)
        operation.ended_at = tx.now
        queues.release(tx, operation)
        rules = self._runtime.fleet.rules(operation.service, operation.environment)
        await overriding.after_end(tx, operation)
        await scheduling.after_end(tx, operation, rules)
        tx.after_commit.append(self._runtime.telemetry.verdicts.labels(operation.call.action, state).inc)
        return await record(tx, operation, state, actor, detail)


def _move(operation: Operation, state: str) -> None:
    # Callers read the row under the write lock, so this is the transition's condition.
    if operation.state not in _FROM.get(state, OPEN_STATES):
        raise RuntimeError(f"Operation {operation.id} cannot go from {operation.state} to {state}")
    operation.state = state
