"""What stops a change that its people are allowed to make: locks, freezes, incidents and other changes."""

from collections.abc import Collection, Sequence
from datetime import datetime

from bot.config.resolved import Service
from bot.domain.people import Actor
from bot.domain.plans import Plan
from bot.domain.replies import Refusal, Text, channel, code, member, text, when
from bot.domain.traits import ASIDE
from bot.operations.members import Moved
from bot.store.database import Transaction
from bot.store.lookups import locks_on, open_incidents, running
from bot.store.tables import Lock, Operation


class Held(Refusal):
    """By a lock, a freeze, an incident or another change, each of which ends."""

    def __init__(self, cause: Text, advice: str = "") -> None:
        super().__init__(cause, advice)
        self.cause = cause


class Busy(Held):
    """Another change has the service's one slot."""


def lock_text(lock: Lock, *, with_reason: bool = True) -> Text:
    scope = f"{lock.service} in {lock.environment}" if lock.service else f"All of {lock.environment}"
    reason = f": {lock.reason.rstrip('.')}" if lock.reason and with_reason else ""
    return text(f"{scope} is locked by ", member(lock.owner), " until ", when(lock.until), f"{reason}.")


async def lock_or_freeze(
    tx: Transaction,
    service: Service,
    at: datetime,
    kinds: Collection[str] = ("lock", "freeze"),
    *,
    elsewhere: bool = False,
) -> Text | None:
    """Why the service may not be changed at `at`, and the way forward.

    If that is said `elsewhere`, to another service's readers, a restricted service keeps its lock's reason.
    """
    with_reason = not elsewhere or service.rules.readers is None
    for lock in await locks_on(tx, service.name, service.environment) if "lock" in kinds else ():
        if lock.until > at:
            unlock = (
                f"unlock {lock.service} in {lock.environment}"
                if lock.service
                else f"unlock {lock.environment}"
            )
            # The reader may be the requester, an approver or a whole thread, and any of them may hold it.
            way = text(" To lift it, ", member(lock.owner), " or an approver can type ", code(unlock), ".")
            return text(lock_text(lock, with_reason=with_reason), way)
    for freeze in service.rules.freezes if "freeze" in kinds else ():
        if lifts := freeze.lifts_at(at):
            reason = f" ({freeze.reason})" if freeze.reason else ""
            return text(
                f"{service} is in a change freeze until ",
                when(lifts),
                f"{reason}. Only the default rollback may run.",
            )
    return None


async def incident_hold(tx: Transaction, service: Service, requester: Actor) -> Text | None:
    for incident in await open_incidents(tx, service.name, service.environment):
        # An agent can name anyone as its user, so it never counts as the person who holds them.
        if incident.held_by and requester != Actor(user=incident.held_by):
            return text(
                f"Deploys of {service} are held by ", member(incident.held_by), " for the incident in ",
                channel(incident.channel), ". Ask there, or wait for it to end.",
            )  # fmt: skip
    return None


async def _check_restrictions(tx: Transaction, moved: Moved, requester: Actor) -> None:
    service, plan = moved.service, moved.plan
    if plan.replicas is not None:
        try:
            service.check_replicas(plan.replicas)
        except Refusal:
            bounds = service.rules.replicas
            allowed = f"{bounds.min} to {bounds.max} replicas" if bounds else "no scaling"
            raise Refusal(
                f"The config has changed, and now allows {allowed} for {service}. Ask again."
            ) from None
    for resource, size in plan.sizes.items():
        service.check_size(resource, size)
    for name, value in plan.settings.items():
        service.setting(name, value)
    if why := await held(tx, moved, requester):
        raise Held(why)


async def held(tx: Transaction, moved: Moved, requester: Actor) -> Text | None:
    service, blocked_by, at = (
        moved.service,
        moved.plan.traits.blocked_by,
        max(moved.plan.run_at or tx.now, tx.now),
    )
    why = await lock_or_freeze(tx, service, at, blocked_by, elsewhere=moved.is_member)
    return why or (await incident_hold(tx, service, requester) if "incident" in blocked_by else None)


def check_writable(service: Service) -> None:
    if service.rules.read_only:
        raise Refusal(
            f"Handrail is read-only for {service}, so it previews but never applies. See ",
            code("read_only"),
            " in the config.",
        )


async def check_all(
    tx: Transaction, moved: Sequence[Moved], requester: Actor, *, slot: bool
) -> list[Operation]:
    """For every service that moves. Gives the operations that would lose their slot."""
    displaced: dict[str, Operation] = {}
    for each in moved:
        with each.explained():
            if each.is_member:
                check_writable(each.service)
            await _check_restrictions(tx, each, requester)
            if slot:
                displaced |= {other.id: other for other in await _check_slot(tx, each.service, each.plan)}
    return list(displaced.values())


async def _check_slot(tx: Transaction, service: Service, plan: Plan) -> list[Operation]:
    """The operations that `plan` takes the slot from. Raises Busy if it has to wait for one."""
    displaced = []
    for other in await running(tx, service.name, service.environment):
        role = other.plan.traits.role
        if role in plan.traits.runs_beside or (role in ASIDE and role != plan.traits.role):
            continue
        if not plan.traits.interrupts:
            busy = f'{service} is busy with "{other.plan.title}" ({other.plan.prepared.after}), asked for by '
            raise Busy(
                text(busy, other.requester.shown, "."),
                " Ask again after its verdict, or roll back to interrupt it.",
            )
        displaced.append(other)
    return displaced
