"""Which follow-ups an operation's end calls for, and when. `follow_ups` carries them out."""

from datetime import datetime, timedelta

from bot.cards import verdicts
from bot.config.settings import Rules
from bot.store import queues
from bot.store.database import Transaction
from bot.store.tables import FollowUp, Operation

CANARY_PACE = timedelta(seconds=10)
SECOND_LOOK = timedelta(seconds=2)


async def follow_up(tx: Transaction, operation: Operation, kind: str, at: datetime) -> None:
    name = f"{operation.id}:{kind}"
    row = await tx.get(FollowUp, name) or FollowUp(
        id=name, kind=kind, operation=operation.id, created_at=tx.now
    )
    queues.release(tx, row, at)


async def put_back(tx: Transaction, operation: Operation, at: datetime) -> None:
    notice = min(timedelta(minutes=10), (operation.plan.revert_after or timedelta()) / 2)
    await follow_up(tx, operation, "revert-warning", at - notice)
    await follow_up(tx, operation, "revert", at)


async def after_end(tx: Transaction, operation: Operation, rules: Rules) -> None:
    plan, outcome = operation.plan, operation.outcome
    if not (outcome and outcome.written):
        return await _retry_put_back(tx, operation)
    if verdicts.rolls_back(operation, outcome):
        await follow_up(tx, operation, "rollback", tx.now)
    if plan.revert_after:
        await put_back(tx, operation, (plan.run_at or operation.started_at or tx.now) + plan.revert_after)
    for reminder in plan.traits.reminders:
        await follow_up(tx, operation, reminder, tx.now + rules.reminder_every)
    if plan.prepared.resume:
        await follow_up(tx, operation, "pause-watch", tx.now)
    # Under a failure, a picture would push the cause off a phone's screen.
    if rules.charts and outcome.error_rate is not None and outcome.verdict != "failed":
        await follow_up(tx, operation, "chart", tx.now)
    return None


async def after_verifying(tx: Transaction, operation: Operation) -> None:
    """A canary stays under watch, and any verdict but success is checked again."""
    if operation.plan.traits.verify == "canary" and operation.state in ("succeeded", "unverified"):
        await follow_up(tx, operation, "canary-watch", tx.now + CANARY_PACE)
    if operation.state == "failed":  # a recovery has to last a whole hold of its own
        operation.progress = operation.progress.model_copy(update={"watch": None})
    if operation.state in ("failed", "unverified"):
        await follow_up(tx, operation, "second-look", tx.now + SECOND_LOOK)


async def _retry_put_back(tx: Transaction, child: Operation) -> None:
    """A put-back that changed nothing is still owed, unless a person withdrew it."""
    if child.parent and child.puts_back and not child.ended_by:
        tries = await tx.count(Operation, parent=child.parent)
        pause = min(timedelta(seconds=2 * 4 ** min(tries, 6)), timedelta(hours=1))
        await follow_up(tx, await tx.one(Operation, child.parent), "revert", tx.now + pause)
