"""Says what has overtaken a card since it was shown."""

from bot.cards.previews import movement
from bot.domain.ledger import decided_since
from bot.domain.plans import EarlyEnd
from bot.domain.replies import Text, text, when
from bot.store import ledger, lookups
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


async def later_change(tx: Transaction, operation: Operation, *, or_any_rollback: bool = False) -> Text:
    """What has decided the same fields since it began, if anything has."""
    fields, began = set(operation.plan.addresses), operation.started_at or operation.created_at
    service, environment = operation.service, operation.environment
    for other in await lookups.latest(tx, service, environment):
        overlaps = (or_any_rollback and other.plan.traits.goes_back) or fields & set(other.plan.addresses)
        later = other.card != operation.card and (other.started_at or began) > began
        if later and overlaps and other.plan.traits.of_workload and other.progress.receipts:
            return text(other.requester.shown, f" has made a later change: {other.plan.title}.")
    for write in decided_since(began, await ledger.of(tx, service, environment, 20)):
        if write.change_set != operation.card and fields & set(write.addresses):
            return text(f"{service} in {environment} has changed since: ", write.deed, ".")
    return ()


def _effect(operation: Operation) -> object:
    plan = operation.plan
    return operation.call.action, plan.prepared.after, plan.prepared.differences, plan.revert_after
