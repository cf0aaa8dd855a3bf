"""Deletes what is older than its retention. The audit log is never touched."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Text, delete, exists, func, or_, select, type_coerce, union
from sqlalchemy.orm import aliased
from sqlmodel import col

from bot.config.settings import Retention
from bot.store.database import Store
from bot.store.tables import (
    AlertGroup,
    Approval,
    Card,
    FollowUp,
    Message,
    Operation,
    Override,
    Request,
    Snapshot,
    StoredMeaning,
    Thread,
)

BATCH = 500
# Slack resends events for up to two hours, and a request's row is what stops a second answer.
SHORTEST = timedelta(hours=3)


async def prune(store: Store, retention: Retention) -> None:
    now = store.clock.now()
    chat_cutoff, logs = now - max(retention.requests, SHORTEST), now - retention.logs
    delivered = col(Message.due_at).is_(None)
    # A scheduled change or a timed scale can outlast the retention, and still needs its card.
    unfinished: Any = union(
        select(col(Operation.card)).where(
            col(Operation.id) == FollowUp.operation, col(FollowUp.due_at).is_not(None)
        ),
        select(col(Card.id)).where(col(Card.ended_at).is_(None)),
    )
    needed = col(Message.key).startswith("op:") & func.substr(Message.key, 4).in_(unfinished)
    old: list[tuple[Any, list[Any]]] = [
        (Request, [col(Request.created_at) < chat_cutoff, col(Request.due_at).is_(None)]),
        (Thread, [col(Thread.updated_at) < chat_cutoff]),
        (StoredMeaning, [col(StoredMeaning.created_at) < chat_cutoff]),
        (Message, [col(Message.created_at) < chat_cutoff, delivered, ~needed]),
        (Message, [col(Message.created_at) < logs, delivered, col(Message.key).startswith("logs:")]),
        (Snapshot, [col(Snapshot.created_at) < logs]),
    ]
    if retention.alerts is not None:
        old.append((AlertGroup, _old_alerts(now - retention.alerts)))
    if retention.log_tails is not None:
        with_logs = col(Message.body).contains('"kind":"logs"')
        old.append(
            (Message, [col(Message.created_at) < now - retention.log_tails, delivered, ~needed, with_logs])
        )
        await _drop_log_tails(store, now - retention.log_tails)
    for table, where in old:
        deleted = BATCH
        while deleted == BATCH:  # in small transactions, so that nothing waits long
            async with store.write(long=True) as tx:
                some = select(table.id).where(*where).limit(BATCH)
                deleted = (await tx.execute(delete(table).where(table.id.in_(some)))).rowcount
    if retention.operations is not None:
        await _drop_operations(store, now - max(retention.operations, SHORTEST))
        async with store.write(long=True) as tx:
            await tx.execute(delete(Card).where(~exists().where(col(Operation.card) == Card.id)))


def _old_alerts(cutoff: datetime) -> list[Any]:
    other = aliased(AlertGroup)
    leads = exists().where(col(other.storm) == AlertGroup.id, col(other.id) != AlertGroup.id)
    # SQLite would give the newest one's id to the next, and that id names a message.
    newest = select(func.max(other.id)).scalar_subquery()
    return [
        col(AlertGroup.resolved_at) < cutoff,
        col(AlertGroup.due_at).is_(None),
        ~leads,
        col(AlertGroup.id) < newest,
    ]


async def _drop_operations(store: Store, cutoff: datetime) -> None:
    child = aliased(Operation)
    followed = exists().where(col(FollowUp.operation) == Operation.id, col(FollowUp.due_at).is_not(None))
    open_parents = select(col(child.parent)).where(
        col(child.ended_at).is_(None), col(child.parent).is_not(None)
    )
    overriding = exists().where(col(Override.operation) == Operation.id)
    in_use = exists().where(col(Card.id) == Operation.card, col(Card.ended_at).is_(None))
    old = select(col(Operation.id)).where(
        col(Operation.ended_at) < cutoff,
        ~followed,
        ~overriding,
        ~in_use,
        col(Operation.id).not_in(open_parents),
    )
    while True:
        async with store.write(long=True) as tx:
            names = (await tx.execute(old.limit(BATCH))).scalars().all()
            await tx.execute(delete(Approval).where(col(Approval.operation).in_(names)))
            await tx.execute(delete(FollowUp).where(col(FollowUp.operation).in_(names)))
            await tx.execute(delete(Operation).where(col(Operation.id).in_(names)))
        if len(names) < BATCH:
            return


async def _drop_log_tails(store: Store, cutoff: datetime) -> None:
    has_tail = (
        func.replace(type_coerce(column, Text), '"log_tail":""', "").contains('"log_tail":"')
        for column in (Operation.plan, Operation.outcome)
    )
    old = select(col(Operation.id)).where(col(Operation.ended_at) < cutoff, or_(*has_tail))
    after = ""
    while True:
        async with store.read(long=True) as tx:
            page = old.where(col(Operation.id) > after).order_by(col(Operation.id)).limit(BATCH // 5)
            names = tuple((await tx.execute(page)).scalars())
        if not names:
            return
        async with store.write(long=True) as tx:
            for each in await tx.all(Operation, id=names):
                each.plan = each.plan.model_copy(update={"log_tail": ""})
                if outcome := each.outcome:
                    evidence = outcome.evidence.model_copy(update={"log_tail": ""})
                    each.outcome = outcome.model_copy(update={"evidence": evidence})
        after = names[-1]
