"""Deletes what people said and what pods logged, once it is old. The audit log is never touched."""

from datetime import timedelta
from typing import Any

from sqlalchemy import delete, func, select, union
from sqlmodel import col

from bot.config.settings import Retention
from bot.store.database import Store
from bot.store.tables import FollowUp, Message, Operation, Request, Snapshot, StoredMeaning, Thread

BATCH = 500
# Slack resends events for up to two hours, and a request's row is what stops a second answer.
SHORTEST = timedelta(hours=3)


async def prune(store: Store, retention: Retention) -> None:
    now = store.clock.now()
    chat_cutoff, logs = now - max(retention.requests, SHORTEST), now - retention.logs
    delivered = col(Message.due_at).is_(None)
    # A scheduled change or a timed scale can outlast the retention, and still needs its card.
    unfinished = union(
        select(col(Operation.id)).where(col(Operation.due_at).is_not(None)),
        select(col(FollowUp.operation)).where(col(FollowUp.due_at).is_not(None)),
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
    for table, where in old:
        deleted = BATCH
        while deleted == BATCH:  # in small transactions, so that nothing waits long
            async with store.write() as tx:
                some = select(table.id).where(*where).limit(BATCH)
                deleted = (await tx.session.exec(delete(table).where(table.id.in_(some)))).rowcount
