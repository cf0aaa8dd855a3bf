"""Every change of an operation's state. Each commits with its audit entry and its messages.

previewed → approved → started → succeeded | failed | unverified | superseded
or, having changed nothing:      denied | expired | stale | cancelled
"""

import base64
import secrets
from collections.abc import Sequence
from datetime import datetime, timedelta

from backends.contract import Json
from bot.cards import batches, previews, verdicts
from bot.config.resolved import Service
from bot.domain.calls import Call, call_on
from bot.domain.history import describe
from bot.domain.people import SYSTEM, Actor
from bot.domain.place import Place
from bot.domain.plans import OPEN_STATES, EarlyEnd, Plan
from bot.domain.progress import Outcome, Progress
from bot.domain.redaction import redact_evidence
from bot.domain.replies import (
    Piece,
    Reply,
    Text,
    bold,
    channel,
    flat,
    line,
    listed,
    member,
    note,
    say,
    text,
)
from bot.operations import members
from bot.operations.audit_channel import publish
from bot.runtime import Fleet, Runtime
from bot.store import audit, incidents, lookups, outbox, queues, threads
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Approval, Batch, FollowUp, Operation

_FROM = {"approved": ("previewed",), "started": ("approved",)}


def new_id() -> str:
    return base64.b32encode(secrets.token_bytes(8)).decode().lower()[:12]


def new_operation(
    fleet: Fleet,
    now: datetime,
    origin: str,
    service: Service,
    call: Call,
    plan: Plan,
    requester: Actor,
    place: Place,
) -> Operation:
    expiry = now + service.rules.approval_expiry
    return Operation(
        id=new_id(),
        origin=origin,
        service=service.name,
        environment=service.environment,
        state="previewed",
        call=call,
        plan=fleet.with_basis(service, plan),
        requester=requester,
        place=place,
        created_at=now,
        expires_at=min(expiry, plan.run_at or expiry),
    )


async def approvers(tx: Transaction, operation: Operation) -> list[str]:
    return [
        row.approver for row in await tx.all(Approval, order="at", operation=operation.parent or operation.id)
    ]


async def record(tx: Transaction, operation: Operation, event: str, actor: object, detail: Json) -> Entry:
    return await audit.append(
        tx,
        event,
        actor,
        detail | ({"batch": operation.batch} if operation.batch else {}),
        operation=operation.id,
        action=operation.call.action,
        service=operation.service,
        environment=operation.environment,
    )


async def add_approval(tx: Transaction, operation: Operation, user: str, needed: int) -> list[str]:
    given = await approvers(tx, operation)
    if user not in given:
        tx.add(Approval(operation=operation.id, approver=user, at=tx.now))
        await record(tx, operation, "approved", user, {"approvals": len(given) + 1, "needed": needed})
        given.append(user)
    return given


async def record_shown(tx: Transaction, operation: Operation, shown: Reply) -> None:
    plan = operation.plan
    detail = {
        "title": plan.title,
        "from": plan.prepared.before,
        "to": plan.prepared.after,
        "release": plan.prepared.version.release if plan.prepared.version else None,
        "steps": [step.description for step in plan.prepared.steps],
        "differences": [describe(each) for each in plan.prepared.differences],
        "shown": str(shown.model_copy(update={"parts": [p for p in shown.parts if p.kind != "logs"]})),
    }
    await record(tx, operation, "previewed", operation.requester, detail)


async def batch_approvers(tx: Transaction, operations: Sequence[Operation]) -> list[str]:
    rows = await tx.all(Approval, order="at", operation=tuple(each.id for each in operations))
    return list(dict.fromkeys(row.approver for row in rows))


async def draw_batch(
    runtime: Runtime,
    tx: Transaction,
    batch: Batch,
    priority: Priority = Priority.URGENT,
    response_url: str | None = None,
) -> Reply:
    operations = await lookups.in_batch(tx, batch)
    reply = batches.card(batch, operations, await batch_approvers(tx, operations), runtime.fleet.rules)
    await outbox.post(tx, batch.card, batch.place, reply, priority, response_url=response_url)
    return reply


async def schedule_follow_up(tx: Transaction, operation: Operation, kind: str, at: datetime) -> None:
    name = f"{operation.id}:{kind}"
    row = await tx.get(FollowUp, name) or FollowUp(
        id=name, kind=kind, operation=operation.id, created_at=tx.now
    )
    queues.release(tx, row, at)


async def plan_revert(tx: Transaction, operation: Operation, at: datetime) -> None:
    notice = min(timedelta(minutes=10), (operation.plan.revert_after or timedelta()) / 2)
    await schedule_follow_up(tx, operation, "revert-warning", at - notice)
    await schedule_follow_up(tx, operation, "revert", at)


async def _retry_put_back(tx: Transaction, child: Operation) -> None:
    """One that changed nothing is still owed, unless a person withdrew it."""
    if (
        child.parent
        and child.puts_back
        and not child.ended_by
        and not (child.outcome and child.outcome.written)
    ):
        tries = await tx.count(Operation, parent=child.parent)
        pause = min(timedelta(seconds=2 * 4 ** min(tries, 6)), timedelta(hours=1))
        await schedule_follow_up(tx, await tx.one(Operation, child.parent), "revert", tx.now + pause)


class Lifecycle:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def preview(
        self, tx: Transaction, operation: Operation, asked: Json, response_url: str | None = None
    ) -> None:
        tx.schedule(operation, operation.created_at + (operation.expires_at - operation.created_at) / 2)
        await record(tx, operation, "requested", operation.requester, asked)
        await record_shown(tx, operation, await self.draw(tx, operation, response_url))
        about = {"service": operation.service, "environment": operation.environment}
        await threads.remember(tx, operation.thread, **about, previous=operation.call, operation=operation.id)

    async def start_covered(self, tx: Transaction, child: Operation) -> None:
        """Start an operation that its parent's approval covers."""
        child.state, child.approved_at = "approved", tx.now
        await self.preview(tx, child, {"covered_by": child.parent})
        tx.schedule(child, tx.now)

    async def _start_members(self, tx: Transaction, lead: Operation) -> None:
        """Once `lead` has written, each other service that it moves gets an operation that only verifies."""
        for each in lead.plan.members:
            service = self._runtime.config.services.get((each.service, each.environment))
            if each.operation or not (service and each.certain):
                continue
            plan, call = each.plan.model_copy(update={"lead": lead.id}), call_on(each, lead.call.action)
            origin = members.origin_of(lead.id, each)
            child = new_operation(
                self._runtime.fleet, tx.now, origin, service, call, plan, lead.requester, lead.thread
            )
            child.parent, child.state, child.approved_at = lead.parent or lead.id, "approved", tx.now
            child.progress = Progress(receipts=lead.progress.receipts)
            tx.schedule(child, tx.now)
            moves = {"title": plan.title, "from": plan.prepared.before, "to": plan.prepared.after}
            await record(tx, child, "requested", lead.requester, {"moved_with": lead.id})
            await record(tx, child, "previewed", lead.requester, moves)
            await self.start(tx, child)
            await self._mirror(tx, child, "started")

    async def after_step(self, tx: Transaction, operation: Operation) -> None:
        """Start whatever the steps so far have moved too."""
        prepared, receipts = operation.plan.prepared, operation.progress.receipts
        if prepared.shared and len(receipts) == prepared.shared.steps:
            for name in filter(None, (each.operation for each in operation.plan.members)):
                carried = await tx.one(Operation, name)
                carried.progress = Progress(receipts=receipts)
                queues.release(tx, carried, tx.now)
                await self.start(tx, carried)
                await self.under_way(tx, carried)
                await self.after_step(tx, carried)
        if len(receipts) == len(prepared.steps):
            await self._start_members(tx, operation)

    async def approve(
        self, tx: Transaction, operation: Operation, user: str, needed: int, break_glass: str | None
    ) -> None:
        given = await add_approval(tx, operation, user, needed)
        if break_glass:
            await self.break_glass(tx, [operation], _headline(operation), user, break_glass)
        if break_glass or len(given) >= needed:
            _move(operation, "approved")
            for rival in await lookups.scheduled_with(tx, operation):
                await self.end_unchanged(
                    tx, rival, "cancelled", "A newer change for the same time replaces it.", by=user
                )
            operation.approved_at = tx.now
            queues.release(tx, operation, operation.plan.run_at or tx.now)
            waited = (tx.now - operation.created_at).total_seconds()
            tx.after_commit.append(lambda: self._runtime.telemetry.approval_wait.observe(waited))
        await self.draw(tx, operation, given=given)

    async def start(self, tx: Transaction, operation: Operation) -> None:
        _move(operation, "started")
        operation.started_at = tx.now
        await record(tx, operation, "started", SYSTEM, {"covered_by": operation.parent})

    async def under_way(self, tx: Transaction, operation: Operation) -> None:
        """Said after the first write, so that the write does not wait for it."""
        if operation.plan.run_at or operation.batch:
            await self.draw(tx, operation)
        await self._mirror(tx, operation, "started")

    async def end_unchanged(
        self, tx: Transaction, operation: Operation, state: EarlyEnd, *why: Piece, by: str | None = None
    ) -> None:
        """End an operation that has changed nothing."""
        operation.ending, operation.ended_by = flat(text(*why)), by
        noted = await self._record_end(tx, operation, state, Actor(user=by), {"reason": operation.ending})
        if operation.batch:  # whose own ending tells it
            return
        told = say(
            bold(f"{previews.subject(operation)}: {state}."), " ", *why, " Nothing was changed.", tone="ended"
        )
        await outbox.post(
            tx,
            f"{operation.card}:verdict",
            operation.thread,
            told.plus(verdicts.receipt(operation, noted)),
            Priority.URGENT,
        )
        missed = state == "expired" and operation.approved_at and operation.plan.run_at
        if (state == "stale" or (missed and not operation.plan.is_over(tx.now))) and not operation.parent:
            await schedule_follow_up(tx, operation, "preview-again", tx.now)
        elif operation.call.then:
            await schedule_follow_up(tx, operation, "next", tx.now)

    async def drop(
        self, tx: Transaction, operation: Operation, state: EarlyEnd, why: str, by: str | None
    ) -> Entry:
        """End one that its batch will not start. The batch does the telling."""
        _move(operation, state)
        operation.ending, operation.ended_by, operation.ended_at = why, by, tx.now
        queues.release(tx, operation)
        tx.after_commit.append(self._runtime.telemetry.verdicts.labels(operation.call.action, state).inc)
        return await record(tx, operation, state, Actor(user=by), {"reason": why})

    async def end_with_verdict(self, tx: Transaction, operation: Operation, outcome: Outcome) -> None:
        redact, plan = tx.store.redact, operation.plan
        evidence = redact_evidence(outcome.evidence, redact)
        told = tuple(
            f"{each.service} in {each.environment}: {each.state}. {each.outcome.summary}"
            for each in await members.operations_of(tx, operation)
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
        noted = await self._record_end(tx, operation, outcome.verdict, SYSTEM, detail)
        rules = self._runtime.fleet.rules(operation.service, operation.environment)
        charted = rules.charts and outcome.error_rate is not None
        reply = verdicts.verdict(operation, outcome, tx.now, charted=charted).plus(
            verdicts.receipt(operation, noted)
        )
        lead = await tx.one(Operation, plan.lead) if plan.lead else None
        if not lead or not (lead.state == "started" or lead.state == outcome.verdict == "superseded"):
            # Otherwise its lead's verdict tells it.
            await outbox.post(
                tx,
                f"{operation.card}:verdict",
                operation.thread,
                reply,
                Priority.URGENT,
                logs_allowed=rules.logs_in_shared_channels,
            )
        await self._mirror(tx, operation, outcome.verdict, outcome.summary)
        if operation.call.then:
            await schedule_follow_up(tx, operation, "next", tx.now)
        if not outcome.written:
            return
        if verdicts.rolls_back(operation, outcome):
            await schedule_follow_up(tx, operation, "rollback", tx.now)
        if plan.revert_after:
            await plan_revert(
                tx, operation, (plan.run_at or operation.started_at or tx.now) + plan.revert_after
            )
        for reminder in plan.traits.reminders:
            await schedule_follow_up(tx, operation, reminder, tx.now + rules.reminder_every)
        if plan.prepared.resume:
            await schedule_follow_up(tx, operation, "pause-watch", tx.now)
        if charted and outcome.verdict != "failed":  # a picture would push the cause off a phone's screen
            await schedule_follow_up(tx, operation, "chart", tx.now)

    async def draw(
        self,
        tx: Transaction,
        operation: Operation,
        response_url: str | None = None,
        given: Sequence[str] | None = None,
        priority: Priority = Priority.URGENT,
    ) -> Reply:
        if operation.batch:
            return await draw_batch(
                self._runtime, tx, await tx.one(Batch, operation.batch), Priority.BACKGROUND
            )
        rules = self._runtime.fleet.rules(operation.service, operation.environment)
        given = await approvers(tx, operation) if given is None else given
        reply = previews.card(operation, given, self._runtime.fleet.rules)
        # The buttons are gone already when a verdict comes, so that last edit can wait its turn.
        priority = Priority.BACKGROUND if operation.outcome else priority
        await outbox.post(
            tx,
            operation.card,
            operation.place,
            reply,
            priority,
            response_url=response_url,
            logs_allowed=rules.logs_in_shared_channels,
        )
        return reply

    async def _record_end(
        self, tx: Transaction, operation: Operation, state: str, actor: Actor, detail: Json
    ) -> Entry:
        _move(operation, state)
        operation.ended_at = tx.now
        queues.release(tx, operation)
        noted = await record(tx, operation, state, actor, detail)
        given = await approvers(tx, operation)
        if not operation.plan.lead:
            await self.draw(tx, operation, given=given)
        if operation.batch:  # this ends the lease of a worker that has yet to hear of it
            queues.release(tx, await tx.one(Batch, operation.batch), tx.now)
        await _retry_put_back(tx, operation)
        approved = text(", approved by ", listed(map(member, given), "and")) if given else ()
        words = text(
            bold(state.capitalize()), ": ", _headline(operation), approved, f". Operation {operation.id}."
        )
        await publish(self._runtime, tx, noted, words)
        tx.after_commit.append(self._runtime.telemetry.verdicts.labels(operation.call.action, state).inc)
        return noted

    async def break_glass(
        self, tx: Transaction, operations: Sequence[Operation], what: Text, user: str, reason: str
    ) -> None:
        for operation in operations:
            operation.break_glass = reason
            noted = await record(tx, operation, "break-glass", user, {"reason": reason})
        rules = (self._runtime.fleet.rules(each.service, each.environment) for each in operations)
        told = dict.fromkeys(approver for each in rules for approver in each.approvers)
        words = text(
            bold("Break glass:"),
            " ",
            member(user),
            " alone approved ",
            what,
            f". Reason: {reason}",
        )
        loud = Reply(title=words, tone="alarm")
        loud = loud.plus(note("For the attention of ", listed(map(member, told), "and"))) if told else loud
        await outbox.post(
            tx, f"{operation.card}:break-glass", Place(channel=operation.place.channel), loud, Priority.URGENT
        )
        await publish(self._runtime, tx, noted, words, Priority.URGENT)

    async def _mirror(self, tx: Transaction, operation: Operation, state: str, summary: str = "") -> None:
        where = () if operation.place.direct else text(" in ", channel(operation.place.channel))
        reply = say(
            bold(state.capitalize()),
            ": ",
            _headline(operation),
            where,
            ".",
            tone=previews.TONES.get(state, "ended"),
        )
        reply = reply.plus(line(summary)) if summary else reply
        await incidents.mirror(
            tx,
            operation.service,
            operation.environment,
            f"{operation.card}:{state}",
            reply,
            said_in=operation.place.channel,
        )


def _headline(operation: Operation) -> Text:
    return text(
        f"{previews.subject(operation)}, ",
        previews.movement(operation.plan),
        ", asked by ",
        operation.requester.shown,
    )


def _move(operation: Operation, state: str) -> None:
    # Callers read the row under the write lock, so this is the transition's condition.
    if operation.state not in _FROM.get(state, OPEN_STATES):
        raise RuntimeError(f"Operation {operation.id} cannot go from {operation.state} to {state}")
    operation.state = state
