"""A press that lengthens, drops or hastens an approved change needs the approvals that the change needed.

Each press is one approval, kept in the audit log, and it counts for as long as a preview would.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bot.cards import previews
from bot.domain.people import Actor
from bot.domain.replies import Button, Refusal, Text, joined, line, listed, member, say, text
from bot.operations import approvals
from bot.operations.approvals import Confirmation, Tally
from bot.operations.members import moved_by
from bot.operations.policy import CannotTell, Policy
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import audit, outbox
from bot.store.tables import Operation


@dataclass(frozen=True)
class Proposal:
    operations: Sequence[Operation]  # the changes that it steers; the first one's thread is told
    name: str  # the same for presses that mean the same
    deed: Text  # completes "Alice asks to"
    button: Button
    prolongs: bool = False  # then a risk that had to be confirmed is confirmed again


async def agreed(runtime: Runtime, proposal: Proposal, user: str, typed: str | None = None) -> bool:
    """Count this press. If it is not enough, the change's thread is told who else must press."""
    first, fleet, policy = proposal.operations[0], runtime.fleet, Policy(runtime)
    moved = [
        replace(each, requester=operation.requester)
        for operation in proposal.operations
        for each in moved_by(fleet, fleet.service(operation.service, operation.environment), operation.plan)
    ]
    tally = Tally(policy, moved, first.requester)
    try:
        await tally.count(user)
    except Refusal as refusal:
        if isinstance(refusal, CannotTell) or user != first.requester.user:
            raise
        await policy.may_request(moved[0].service, Actor(user=user), fresh=True)
    else:
        if proposal.prolongs and (risk := first.plan.confirm):
            asked = Confirmation(
                first.id, first.plan.title, first.service, risk, text("You ", proposal.deed, ".")
            )
            approvals.check_typed(asked, typed)

    lasts = min(each.service.rules.approval_expiry for each in moved)
    async with runtime.store.write() as tx:
        recent = await audit.latest(tx, 100, since=tx.now - lasts, event="proposed", operation=first.id)
        presses = [each for each in recent if each.details.get("name") == proposal.name]
        if not (again := any(each.actor == user for each in presses)):
            detail = {"name": proposal.name, "summary": f"asked to {say(proposal.deed)}"}
            presses.append(await record(tx, first, "proposed", user, detail))
    short, uncounted = await tally.lacking([each.actor for each in presses])
    given = [each.actor for each in presses if each.actor not in uncounted]
    if short and again:
        raise Refusal("You have pressed this already. It needs someone else too.", private=True)
    if short or presses[1:]:
        told = say(
            member(presses[0].actor), " asks to ", proposal.deed, ".", tone="waiting" if short else "good"
        )
        if given:
            told = told.plus(line("Approved by ", listed(map(member, given), "and"), "."))
        if short:
            who = previews.who_may_approve(proposal.operations, given, fleet.rules)
            rows = (text(f"{label}: ", people) for label, people in who)
            opening = "That needs the same approval as the change itself, so it waits for someone else."
            told = told.plus(line(joined([opening, *rows])), buttons=[proposal.button])
        async with runtime.store.write() as tx:
            key = f"{first.key}:proposed:{presses[0].seq}"
            await outbox.post(tx, key, first.thread, told, outbox.Priority.URGENT)
    return not short
