"""A card and its operations: how they are made, read back and drawn. A single change is a card of one."""

import base64
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from bot.cards import drawing
from bot.config.resolved import Service
from bot.domain.calls import Call, call_on
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import CardPlan, Plan
from bot.domain.replies import Reply
from bot.runtime import Fleet, Runtime
from bot.store import lookups, outbox
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Approval, Card, Operation


def new_id() -> str:
    return base64.b32encode(secrets.token_bytes(8)).decode().lower()[:12]


@dataclass(frozen=True)
class Planned:
    """One change, before it is on a card."""

    service: Service
    call: Call  # with canonical names and its defaults
    plan: Plan
    id: str = field(default_factory=new_id)  # that its operation will have


@dataclass(frozen=True)
class Heading:
    """Who asked for a card, where, and what it says beside its changes."""

    origin: str
    call: Call
    requester: Actor
    place: Place
    title: str = ""  # a card of one takes its operation's
    name: str | None = None  # of the group
    left_out: Sequence[str] = ()
    notes: Sequence[str] = ()
    parent: str | None = None  # the operation whose approval covers it


def assemble(
    fleet: Fleet, now: datetime, heading: Heading, planned: Sequence[Planned]
) -> tuple[Card, list[Operation]]:
    first, single = planned[0], len(planned) == 1
    expiry = now + min(each.service.rules.approval_expiry for each in planned)
    waves = dict.fromkeys(each.call.wave for each in planned)
    card = Card(
        id=first.id if single else new_id(),
        origin=heading.origin,
        state="previewed",
        call=heading.call,
        plan=CardPlan(
            title=f"{first.plan.title} in {first.service.environment}" if single else heading.title,
            name=(not single and heading.name)
            or next((each for each in planned if each.plan.confirm), first).service.name,
            waves=tuple(tuple(each.id for each in planned if each.call.wave == wave) for wave in waves),
            left_out=tuple(heading.left_out),
            notes=tuple(heading.notes),
        ),
        requester=heading.requester,
        place=heading.place,
        created_at=now,
        expires_at=min(expiry, first.plan.run_at or expiry),
    )
    operations = [
        Operation(
            id=each.id,
            origin=card.origin if each.id == card.id else f"card:{each.id}",
            parent=heading.parent or each.plan.lead,
            card=card.id,
            service=each.service.name,
            environment=each.service.environment,
            state="previewed",
            call=each.call,
            plan=fleet.with_basis(each.service, each.plan, card.requester),
            requester=card.requester,
            place=card.place,
            created_at=now,
            expires_at=card.expires_at,
        )
        for each in (*planned, *(other for lead in planned for other in _carried(fleet, lead)))
    ]
    return card, operations


def _carried(fleet: Fleet, lead: Planned) -> list[Planned]:
    """Each other service that the write is certain to move gets an operation, which only verifies."""
    return [
        Planned(
            service,
            call_on(each, lead.call.action),
            each.plan.model_copy(update={"lead": lead.id, "written_by": lead.id}),
        )
        for each in lead.plan.members
        if each.certain and not each.operation
        if (service := fleet.config.services.get((each.service, each.environment)))
    ]


def asked(operations: Sequence[Operation]) -> list[Operation]:
    return [each for each in operations if each.is_asked]


async def approvers(tx: Transaction, *operations: Operation) -> list[str]:
    """Who has approved any of these, in the order that they did."""
    names = tuple(each.parent or each.id for each in operations)
    return list(dict.fromkeys(row.approver for row in await tx.all(Approval, order="at", operation=names)))


async def draw(
    runtime: Runtime,
    tx: Transaction,
    card: Card,
    priority: Priority = Priority.URGENT,
    response_url: str | None = None,
) -> Reply:
    operations, rules = asked(await lookups.on_card(tx, card)), runtime.fleet.rules
    reply = drawing.card(card, operations, await approvers(tx, *operations), rules)
    allowed = all(rules(each.service, each.environment).logs_in_shared_channels for each in operations)
    await outbox.post(
        tx, card.key, card.place, reply, priority, response_url=response_url, logs_allowed=allowed
    )
    return reply


async def redraw(
    runtime: Runtime, tx: Transaction, operation: Operation, priority: Priority = Priority.BACKGROUND
) -> None:
    """Show an operation's progress on its card."""
    if operation.is_asked:
        await draw(runtime, tx, await tx.one(Card, operation.card), priority)
