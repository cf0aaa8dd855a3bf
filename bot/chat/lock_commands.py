"""`lock` and `unlock`, and the Lock button on a rollback's verdict."""

from collections.abc import Sequence
from datetime import timedelta

from bot.chat.turn import DONE, Turn
from bot.config.resolved import Service
from bot.domain.replies import Refusal, code, member, note, say, text
from bot.language.lock_terms import LockTerms
from bot.operations.audit_channel import publish
from bot.operations.policy import Policy
from bot.operations.restrictions import lock_text
from bot.runtime import Runtime
from bot.store import audit, outbox
from bot.store.database import Transaction
from bot.store.tables import Lock, Operation

USUAL = timedelta(hours=4)
LONGEST = timedelta(days=30)


async def lock(runtime: Runtime, turn: Turn, terms: LockTerms) -> None:
    if terms.duration is not None and not timedelta() < terms.duration <= LONGEST:
        raise Refusal(f"A lock lasts up to {LONGEST.days} days. For longer, set a freeze in the config.")
    scopes = _scopes(runtime, terms)
    for name, services in scopes:
        await _lock(runtime, turn, name, services, terms.duration or USUAL, terms.reason)


async def after_rollback(runtime: Runtime, turn: Turn, operation: Operation, service: Service) -> None:
    reason = f"rolled back to {operation.plan.prepared.after}, and the next deploy would undo that"
    await _lock(runtime, turn, service.name, [service], USUAL, reason)


async def unlock(runtime: Runtime, turn: Turn, terms: LockTerms) -> None:
    scopes = _scopes(runtime, terms)
    async with runtime.store.read() as tx:  # of a group, only some may be locked
        locked = [each for each in scopes if await _lock_in_force(tx, each[1][0].environment, each[0])]
    for name, services in locked or scopes:
        await _unlock(runtime, turn, name, services)


async def _unlock(runtime: Runtime, turn: Turn, name: str, services: Sequence[Service]) -> None:
    environment = services[0].environment
    approver = await Policy(runtime).may_lift_for_others(services, turn.user)
    scope = f"{name} in {environment}" if name else environment
    key = turn.next_key(DONE)

    async def lift(tx: Transaction) -> None:
        existing, wider = (
            await _lock_in_force(tx, environment, name),
            await _lock_in_force(tx, environment, "") if name else None,
        )
        also = (
            text(" ", lock_text(wider), " Lift that with ", code(f"unlock {environment}"), ".")
            if wider
            else ()
        )
        if not existing:
            raise Refusal(f"{scope} has no lock of its own." if wider else f"{scope} is not locked.", also)
        taken = await audit.latest(tx, 1, event="locked", service=name or None, environment=environment)
        if turn.as_of and taken and taken[0].moment > turn.as_of:
            raise Refusal("That lock has been replaced by a later one, which stays. ", lock_text(existing))
        if existing.owner != turn.user and not approver:
            raise Refusal(lock_text(existing), " Only they or an approver may unlock it.", private=True)
        await tx.delete(existing)
        noted = await audit.append(
            tx,
            "unlocked",
            turn.user,
            {"owner": existing.owner},
            service=name or None,
            environment=environment,
        )
        whose = () if existing.owner == turn.user else text(", which ", member(existing.owner), " had locked")
        words = text(member(turn.user), f" unlocked {scope}", whose, ".")
        await outbox.post(tx, key, turn.place, say(words, also), response_url=turn.incoming.response_url)
        await publish(runtime, tx, noted, words)

    turn.effects.append(lift)


async def _lock(
    runtime: Runtime, turn: Turn, name: str, services: Sequence[Service], duration: timedelta, reason: str
) -> None:
    await Policy(runtime).may_lead(services, turn.user)
    environment, key = services[0].environment, turn.next_key(DONE)

    async def take(tx: Transaction) -> None:
        existing = await _lock_in_force(tx, environment, name)
        if existing and existing.owner != turn.user:
            raise Refusal(lock_text(existing), " Ask them to change it, or have an approver unlock it first.")
        fresh = Lock(
            environment=environment,
            service=name,
            owner=turn.user,
            reason=reason,
            place=turn.place,
            until=tx.now + duration,
        )
        await tx.put(fresh)
        detail = {"reason": reason, "until": fresh.until.isoformat()}
        noted = await audit.append(
            tx, "locked", turn.user, detail, service=name or None, environment=environment
        )
        lift = code(f"unlock {name} in {environment}" if name else f"unlock {environment}")
        reply = say(lock_text(fresh), tone="locked").plus(
            note("The default rollback still works. To lift it: ", lift)
        )
        await outbox.post(tx, key, turn.place, reply, response_url=turn.incoming.response_url)
        await publish(runtime, tx, noted, lock_text(fresh))

    turn.effects.append(take)


async def _lock_in_force(tx: Transaction, environment: str, service: str) -> Lock | None:
    found = await tx.get(Lock, (environment, service))
    return found if found and found.until > tx.now else None


def _scopes(runtime: Runtime, terms: LockTerms) -> list[tuple[str, list[Service]]]:
    """Each service's name ("" for a whole environment), and what that covers."""
    fleet = runtime.fleet
    if terms.services:
        named = {
            str(each): each
            for name in terms.services
            for place in terms.environments
            for each in fleet.services(name, place)
        }
        return [(each.name, [each]) for each in fleet.without(terms.excluded, list(named.values()))]
    if any(map(runtime.config.catalogue.service, terms.excluded)):
        raise Refusal("An environment's lock covers all its services. Name a group or the services instead.")
    scopes = []
    for place in (place for word in terms.environments for wave in fleet.waves(word) for place in wave):
        if not (
            everything := [each for each in runtime.config.services.values() if each.environment == place]
        ):
            raise Refusal(f"{place} has no services.")
        scopes.append(("", everything))
    kept = fleet.without(terms.excluded, [services[0] for _, services in scopes])
    return [(name, services) for name, services in scopes if services[0] in kept]
