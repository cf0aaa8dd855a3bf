"""Says what has overtaken a card since it was shown."""

from bot.cards.previews import movement
from bot.domain.plans import EarlyEnd
from bot.domain.replies import Text, text, when
from bot.store import lookups
from bot.store.database import Transaction
from bot.store.tables import Operation


async def explain(tx: Transaction, operation: Operation, why: Text) -> tuple[EarlyEnd, Text]:
    """How a stale operation ends. One that another card has carried out needs no fresh preview."""
    later = next(
        (
            each
            for each in await lookups.latest(tx, operation.service, operation.environment)
            if each.card != operation.card and each.progress.receipts
            if each.started_at and each.started_at >= operation.created_at
        ),
        None,
    )
    if not later or not later.started_at:
        return "stale", why
    what = text(f"({later.plan.title}, ", movement(later.plan), ", at ", when(later.started_at), ")")
    if _effect(later) == _effect(operation) and later.state != "superseded" and not operation.has_company:
        return "cancelled", text(later.requester.shown, " has done this already ", what, ".")
    return "stale", text(why, " The latest change since is by ", later.requester.shown, " ", what, ".")


def _effect(operation: Operation) -> object:
    plan = operation.plan
    return operation.call.action, plan.prepared.after, plan.prepared.differences, plan.revert_after
