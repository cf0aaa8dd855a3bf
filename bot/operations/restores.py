"""After the database has gone back in time, nothing in it acts until a person says so.

Whatever it holds as open may have run, or been cancelled or replaced, after the backup was taken.
"""

from bot.domain.people import SYSTEM
from bot.domain.plans import OPEN_STATES, EarlyEnd
from bot.domain.progress import Outcome
from bot.domain.replies import Refusal, code, member, say, text, when
from bot.operations import overriding
from bot.operations.decisions import find_operation
from bot.operations.lifecycle import Lifecycle
from bot.operations.policy import Policy
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues
from bot.store.database import Transaction
from bot.store.tables import Card, FollowUp, Operation

CAUSE = "Handrail's database was restored from a backup"
WRITING_FOLLOW_UPS = {"rollback": "roll back", "reread": "restart"}


async def hold_everything(runtime: Runtime, tx: Transaction) -> None:
    lifecycle, operations = Lifecycle(runtime), await tx.all(Operation, order="created_at", state=OPEN_STATES)
    for name in dict.fromkeys(each.card for each in operations):
        card = await tx.one(Card, name)
        due = next(each.plan.run_at for each in operations if each.card == name) or tx.now
        card.progress = card.progress.model_copy(update={"restored": due <= tx.now})
        # A change that was approved gets a fresh preview. One that only waited is asked for again.
        state: EarlyEnd = "expired" if card.state == "previewed" else "stale"
        await lifecycle.halt(tx, card, state, f"{CAUSE}, so this card no longer counts.")
    for each in operations:
        if each.state == "started":
            summary = (
                f"{CAUSE} that was taken while this was running, so I cannot tell how it ended. "
                "I will write no more of it. Check the service's status."
            )
            await lifecycle.end_with_verdict(tx, each, Outcome(verdict="unverified", summary=summary))
    for row in await tx.all(FollowUp, kind=tuple(WRITING_FOLLOW_UPS)):
        if row.due_at:
            queues.release(tx, row)
            operation = await tx.one(Operation, row.operation)
            words = f"{CAUSE}, so I will not {WRITING_FOLLOW_UPS[row.kind]} {operation.service} by myself."
            await record(tx, operation, "skipped", SYSTEM, {"follow_up": row.kind, "reason": words})
            reply = say(words, " Ask for that if it is still needed.", tone="unsure")
            await outbox.post(tx, f"errand:{row.id}", operation.thread, reply, outbox.Priority.URGENT)
    for row, timed in await lookups.put_backs(tx):
        await _hold_put_back(tx, row, timed)


async def confirm(runtime: Runtime, name: str, user: str) -> None:
    """The put-back was approved once already, so one person's word that it is still wanted will do."""
    timed, service = await find_operation(runtime, name)
    await Policy(runtime).may_withdraw([service], timed.plan, timed.requester, user, "confirm this")
    async with runtime.store.write() as tx:
        timed, timer = await tx.one(Operation, name), await tx.get(FollowUp, f"{name}:revert")
        if not (timed.progress.unconfirmed and timer and timer.due_at):
            raise Refusal("That put-back is not waiting to be confirmed.", private=True)
        timed.progress = timed.progress.model_copy(update={"unconfirmed": False})
        noted = await record(tx, timed, "confirmed", user, {"summary": "confirmed the put-back"})
        runs = text("at ", when(timer.due_at)) if timer.due_at > tx.now and not timer.waiting else "now"
        told = say(member(user), f" confirmed the put-back of {service}. It is due ", runs, ".")
        await outbox.post(tx, f"{timed.key}:confirmed:{noted.seq}", timed.thread, told)


async def _hold_put_back(tx: Transaction, timer: FollowUp, timed: Operation) -> None:
    timed.progress = timed.progress.model_copy(update={"unconfirmed": True})
    queues.release(tx, timer, timer.due_at)
    noted = await record(tx, timed, "waiting", SYSTEM, {"follow_up": "revert", "reason": f"{CAUSE}."})
    told = say(
        timed.requester.shown, f": {CAUSE}. In it, {timed.service} in {timed.environment} goes back to ",
        code(await overriding.goes_back_to(tx, timed)), " at ", when(timer.due_at or tx.now),
        ". Someone may have decided otherwise since, so that runs only if you or an approver confirm it.",
        tone="waiting",
    ).plus(buttons=overriding.timer_buttons(timed))  # fmt: skip
    await outbox.post(tx, f"{timed.key}:unconfirmed:{noted.seq}", timed.thread, told, outbox.Priority.URGENT)
