"""What Extend and Keep do to a timed change."""

from datetime import datetime

from bot.cards.verdicts import receipt
from bot.domain.people import Actor
from bot.domain.plans import LONGEST_TIMED
from bot.domain.replies import Refusal, member, say, text, when
from bot.operations import overriding, scheduling
from bot.operations.audit_channel import publish
from bot.operations.card import approvers
from bot.operations.decisions import UNKNOWN, find_operation
from bot.operations.follow_ups.put_backs import waiting_key, warning_key
from bot.operations.policy import Policy
from bot.operations.steering import Proposal, agreed
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import audit, outbox, overrides
from bot.store.database import Transaction
from bot.store.tables import AuditEntry, FollowUp, Operation


async def extend(runtime: Runtime, name: str, ends: datetime, user: str, typed: str | None) -> None:
    """Keep a timed change as long again."""
    timed, service = await find_operation(runtime, name)
    await Policy(runtime).admit(user, fresh=True)
    async with runtime.store.read() as tx:
        await _timer(tx, timed, ends)
    assert timed.plan.revert_after and timed.started_at
    until, after = ends + timed.plan.revert_after, timed.plan.prepared.after
    if until - timed.started_at > LONGEST_TIMED:
        noun = timed.plan.traits.noun.lower()
        raise Refusal(f"A timed {noun} lasts a week at most. Ask for a lasting one instead.", private=True)
    deed, button = (
        text(f"keep {after} on {service} until ", when(until)),
        overriding.extend_button(timed, ends),
    )
    proposal = Proposal([timed], f"extend {audit.stamp(ends)}", deed, button, prolongs=True)
    if not await agreed(runtime, proposal, user, typed):
        return
    async with runtime.store.write() as tx:
        await _timer(tx, timed, ends)
        await scheduling.put_back(tx, timed, until)
        noted = await record(tx, timed, "extended", user, {"until": until.isoformat()})
        words = text(member(user), f" extended it. {service} keeps {after} until ", when(until), ".")
        await outbox.post(tx, warning_key(timed, ends), timed.thread, say(words).plus(receipt(timed, noted)))
        await publish(runtime, tx, noted, words)


async def keep(runtime: Runtime, name: str, user: str, typed: str | None) -> None:
    """Drop the put-back, which makes the change a lasting one."""
    async with runtime.store.read() as tx:
        if not (timed := await tx.get(Operation, name)):
            raise Refusal(UNKNOWN, private=True)
        await _timer(tx, timed)
        given = await approvers(tx, timed)
    after, subject = timed.plan.prepared.after, f"{timed.service} in {timed.environment}"
    if (timed.service, timed.environment) in runtime.config.services:
        deed = text(f"keep {after} on {subject} for good")
        if not await agreed(
            runtime, Proposal([timed], "keep", deed, overriding.keep_button(timed), True), user, typed
        ):
            return
    else:
        await Policy(runtime).may_abandon(subject, given, user)
    async with runtime.store.write() as tx:
        timer = await _timer(tx, timed)
        noted = await overriding.keep(tx, timed, timed.plan.addresses, Actor(user=user))
        await overrides.stop_timers(tx, name)
        what = f"I leave {timed.service} as it is"
        if any([await overriding.on_top(tx, timed, each) for each in timed.plan.addresses]):
            what = f"{timed.service} gets {after} for good when the later timed change ends"
        key, timer.waiting = waiting_key(timed) if timer.waiting else f"{timed.key}:kept", None
        told = say(member(user), f" dropped the put-back, so {what}.").plus(receipt(timed, noted))
        await outbox.post(tx, key, timed.thread, told)
        await publish(runtime, tx, noted, text(member(user), f" made {after} on {subject} last."))


async def _timer(tx: Transaction, timed: Operation, ends: datetime | None = None) -> FollowUp:
    """The put-back that is still owed, and that is due at `ends` if a button says when."""
    timer = await tx.get(FollowUp, f"{timed.id}:revert")
    if not (timer and timer.due_at) or ends not in (None, timer.due_at):
        raise await _too_late(tx, timed, timer)
    return timer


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
