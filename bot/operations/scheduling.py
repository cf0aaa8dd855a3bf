"""Which follow-ups an operation's end calls for, and when. `follow_ups` carries them out."""

from datetime import datetime, timedelta

from bot.cards import verdicts
from bot.config.settings import Rules
from bot.store import queues
from bot.store.database import Transaction
from bot.store.tables import Operation, Override

CANARY_PACE = timedelta(seconds=10)
SECOND_LOOK = timedelta(seconds=2)


async def put_back(tx: Transaction, operation: Operation, at: datetime) -> None:
    notice = min(timedelta(minutes=10), (operation.plan.revert_after or timedelta()) / 2)
    await queues.follow_up(tx, operation.id, "revert-warning", at - notice)
    await queues.follow_up(tx, operation.id, "revert", at)


async def after_end(tx: Transaction, operation: Operation, rules: Rules) -> None:
    plan, outcome = operation.plan, operation.outcome
    # One that wrote nothing, and never will, has lost its overrides by now.
    if plan.revert_after and await tx.count(Override, operation=operation.id, lapsed=False):
        await put_back(tx, operation, (plan.run_at or operation.started_at or tx.now) + plan.revert_after)
    if not (outcome and outcome.written):
        return await _retry_put_back(tx, operation)
    if operation.is_on_its_way:
        await queues.follow_up(tx, operation.id, "second-look", tx.now + SECOND_LOOK)
    if verdicts.rolls_back(operation, outcome):
        await queues.follow_up(tx, operation.id, "rollback", tx.now)
    for reminder in plan.traits.reminders:
        await queues.follow_up(tx, operation.id, reminder, tx.now + rules.reminder_every)
    if plan.prepared.resume:
        await queues.follow_up(tx, operation.id, "pause-watch", tx.now)
    # Under a failure, a picture would push the cause off a phone's screen.
    if rules.charts and outcome.error_rate is not None and outcome.verdict != "failed":
        await queues.follow_up(tx, operation.id, "chart", tx.now)
    return None


async def after_verifying(tx: Transaction, operation: Operation) -> None:
    """A canary stays under watch, and any verdict but success is checked again."""
    if operation.plan.traits.verify == "canary" and operation.state in ("succeeded", "unverified"):
        await queues.follow_up(tx, operation.id, "canary-watch", tx.now + CANARY_PACE)
    if operation.state == "failed":  # a recovery has to last a whole hold of its own
        operation.progress = operation.progress.model_copy(update={"watch": None})
    if operation.state in ("failed", "unverified"):
        await queues.follow_up(tx, operation.id, "second-look", tx.now + SECOND_LOOK)


async def _retry_put_back(tx: Transaction, child: Operation) -> None:
    """A put-back that changed nothing is still owed, unless a person withdrew it."""
    owed = child.puts_back and not child.ended_by
    if child.parent and owed and await tx.count(Override, operation=child.parent, lapsed=False):
        tries = await tx.count(Operation, parent=child.parent)
        pause = min(timedelta(seconds=2 * 4 ** min(tries, 6)), timedelta(hours=1))
        await queues.follow_up(tx, child.parent, "revert", tx.now + pause)
