"""Operations that an earlier approval covers."""

from collections.abc import Callable

from backends.contract import Change, Prepared
from bot.config.resolved import Service
from bot.domain.calls import call_on
from bot.domain.people import SYSTEM, Actor
from bot.domain.plans import Plan
from bot.domain.replies import NothingToDo
from bot.domain.traits import Traits
from bot.operations.card import Heading, Planned, assemble
from bot.operations.lifecycle import Lifecycle
from bot.runtime import Runtime
from bot.store.database import Transaction
from bot.store.tables import Card, Operation


async def plan(
    runtime: Runtime, service: Service, verb: str, change: Change, traits_of: Callable[[Prepared], Traits]
) -> Plan:
    prepared = await runtime.fleet.binding(service).prepare(change)
    if not prepared.steps:
        raise NothingToDo(f"{service} is already as it was before.")
    notes = ("The earlier approval covers this.",)
    title, traits = f"{verb} {service.name}", traits_of(prepared)
    return Plan(title=title, prepared=prepared, traits=traits, notes=notes, warnings=prepared.losses)


async def start(
    runtime: Runtime,
    tx: Transaction,
    parent: Operation,
    service: Service,
    action: str,
    planned: Plan,
    origin: str,
    actor: Actor = SYSTEM,
) -> None:
    if await tx.first(Card, origin=origin):
        return
    call = call_on(service.target, action)
    heading = Heading(origin, call, actor, parent.thread, parent=parent.id)
    card, operations = assemble(runtime.fleet, tx.now, heading, [Planned(service, call, planned)])
    await Lifecycle(runtime).preview(tx, card, operations, {"covered_by": parent.id})
