"""What is in force for one service: its locks, its open incidents and its running operations."""

import json
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlmodel import col, select

from bot.store.database import Transaction
from bot.store.tables import AuditEntry, Card, FollowUp, Incident, Lock, Operation, Request


async def locks_on(tx: Transaction, service: str, environment: str) -> list[Lock]:
    found = await tx.all(Lock, order="service", environment=environment, service=("", service))
    return [lock for lock in found if lock.until > tx.now]


async def open_incidents(tx: Transaction, service: str, environment: str) -> Sequence[Incident]:
    return await tx.all(Incident, ended_at=None, service=service, environment=environment)


async def running(tx: Transaction, service: str, environment: str) -> Sequence[Operation]:
    return await tx.all(Operation, state="started", service=service, environment=environment)


async def latest(tx: Transaction, service: str, environment: str) -> Sequence[Operation]:
    """The last few that ran, newest first."""
    ran = ("started", "succeeded", "failed", "unverified", "superseded")
    return await tx.all(
        Operation, order="-created_at", limit=20, service=service, environment=environment, state=ran
    )


async def on_card(tx: Transaction, card: Card) -> list[Operation]:
    """Its operations in their order, and then those that nobody asked for."""
    order = {name: at for at, name in enumerate(name for wave in card.plan.waves for name in wave)}
    found = await tx.all(Operation, card=card.id)
    return sorted(found, key=lambda each: (order.get(each.id, len(order)), each.service))


async def carried_by(tx: Transaction, lead: Operation) -> list[Operation]:
    """The operations that nobody asked for, and that are on the card because `lead` moves them."""
    found = await tx.all(Operation, order="service", card=lead.card) if lead.plan.members else ()
    return [each for each in found if each.plan.lead == lead.id]


async def card_of(tx: Transaction, name: str) -> Card | None:
    """By its own id, or by that of one of its operations."""
    if card := await tx.get(Card, name):
        return card
    operation = await tx.get(Operation, name)
    return await tx.get(Card, operation.card) if operation else None


async def regressed(tx: Transaction, operations: Sequence[Operation]) -> dict[str, str]:
    """The operations that succeeded and whose release has failed since, each with the cause."""
    names = tuple(each.id for each in operations if each.state == "succeeded")
    entries = await tx.all(AuditEntry, operation=names, event=("regressed", "unhealthy")) if names else ()
    return {each.operation or "": json.loads(each.detail).get("summary", "") for each in entries}


async def awaited(tx: Transaction, services: Collection[tuple[str, str]]) -> list[Operation]:
    """Operations that have sent a write, and whose change may yet be seen to arrive, as a commit's does."""
    lately = col(Operation.started_at) > tx.now - timedelta(days=1)
    names = tuple({name for name, _ in services})
    found = await tx.all(
        Operation, lately, order="started_at", service=names, state=("started", "unverified", "failed")
    )
    return [
        each
        for each in found
        if (each.service, each.environment) in services and not (each.outcome and each.outcome.went_live)
        if each.state != "failed" or (each.outcome and each.outcome.may_arrive)
        if each.progress.receipts or each.progress.intent is not None
    ]


async def pausing(tx: Transaction, service: str, environment: str) -> Operation | None:
    """The operation whose pause of automatic sync is still being watched."""
    watched = [each.operation for each in await tx.all(FollowUp, kind="pause-watch") if each.due_at]
    return await tx.first(
        Operation, order="-created_at", id=tuple(watched), service=service, environment=environment
    )


async def put_backs(tx: Transaction) -> Sequence[tuple[FollowUp, Operation]]:
    """Those that are still to come, each with its timed change."""
    query = select(FollowUp, Operation).where(
        col(FollowUp.kind) == "revert",
        col(FollowUp.due_at).is_not(None),
        col(FollowUp.operation) == Operation.id,
    )
    return await tx.run(lambda session: session.execute(query.order_by(col(FollowUp.due_at))).all())


async def scheduled_with(tx: Transaction, operation: Operation) -> list[Operation]:
    """Other approved changes of the same kind, to the same service and for the same minute."""
    if not operation.plan.run_at:
        return []
    found = await tx.all(
        Operation, state="approved", service=operation.service, environment=operation.environment
    )
    same = operation.plan.run_at, operation.call.action
    return [
        each for each in found if each.id != operation.id and (each.plan.run_at, each.call.action) == same
    ]


async def versions_of(tx: Transaction, key: str) -> Sequence[Request]:
    """A typed request and its edits, oldest first."""
    return await tx.all(Request, col(Request.key).startswith(key, autoescape=True), order="id")


async def cards_from(tx: Transaction, origin: str) -> Sequence[Card]:
    return await tx.all(Card, col(Card.origin).startswith(origin, autoescape=True))
