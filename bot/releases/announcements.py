"""Says what the tracker has found, in the transaction that records it."""

from backends.contract import Evidence, Observation
from backends.redaction import redact_evidence
from bot.cards import news, verdicts
from bot.config.resolved import Service
from bot.config.settings import Verify
from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.replies import flat
from bot.releases import records, tracking
from bot.releases.tracking import Record
from bot.runtime import Runtime
from bot.store import audit, incidents, lookups, outbox, threads
from bot.store.database import Transaction
from bot.store.tables import FollowUp, Operation


async def roll_back_once(tx: Transaction, operation: Operation, verify: Verify) -> bool:
    """After a regression, order the rollback that the approval covers. The cover ends with `watch`."""
    name, late = f"{operation.id}:rollback", tx.now > (operation.ended_at or tx.now) + verify.watch
    if late or not operation.plan.on_failure or await tx.get(FollowUp, name):
        return False
    tx.add(FollowUp(id=name, kind="rollback", operation=operation.id, due_at=tx.now, created_at=tx.now))
    return True


async def failure(
    runtime: Runtime,
    tx: Transaction,
    service: Service,
    before: Record | None,
    record: Record,
    seen: Observation,
    evidence: Evidence,
) -> None:
    """`before` is the same period as it stood, if it is not new."""
    period, verify = record.live, service.rules.verify
    regressed = before is not None and before.live.health not in ("unproven", "scheduled")
    young = bool(seen.schedule) or tracking.watched(before or record, verify, tx.now)
    name = record.watch.operation or period.operation
    operation = await tx.get(Operation, name) if name and young else None
    age = tx.now - (operation.ended_at or tx.now) if operation else None
    if age and age > max(verify.watch, verify.stable_after):  # it was restarted long after our deploy
        operation = None
    noted = await audit.append(
        tx,
        "regressed" if regressed else "unhealthy",
        SYSTEM,
        {"revision": period.version.revision, "summary": period.failure},
        operation=operation.id if operation else None,
        action=operation.call.action if operation else None,
        service=service.name,
        environment=service.environment,
    )
    barriers = await records.barriers_to_fallback(tx, service, operation) if operation else ()
    automatic = operation is not None and not barriers and await roll_back_once(tx, operation, verify)
    evidence = redact_evidence(evidence, tx.store.redact)
    reply = news.gone_wrong(
        service, period, seen, evidence, regressed=regressed, automatic=automatic, now=tx.now
    )
    reply = reply.plus(*verdicts.barrier_warning(barriers))
    key, channel = f"news:{noted.key}", runtime.fleet.news_channel(service)
    place = operation.thread if operation else Place(channel=channel or outbox.NOWHERE) if young else None
    if place:
        allowed = service.rules.logs_in_shared_channels
        await outbox.post(tx, key, place, reply, outbox.Priority.URGENT, logs_allowed=allowed)
        await threads.remember(tx, place.under(key), service=service.name, environment=service.environment)
    await incidents.mirror(
        tx, service.name, service.environment, key, reply, said_in=place.channel if place else None
    )


async def outage(
    runtime: Runtime, tx: Transaction, service: Service, record: Record, seen: Observation
) -> None:
    names = {"service": service.name, "environment": service.environment}
    down = record.news == "down"
    reply = (
        news.down(service, seen, record.watch.outage.since or tx.now) if down else news.back(service, seen)
    )
    noted = await audit.append(
        tx, "down" if down else "recovered", SYSTEM, {"summary": flat(reply.title)}, **names
    )
    key, channel = f"news:{noted.key}", runtime.fleet.news_channel(service)
    place = Place(channel=channel or outbox.NOWHERE)
    await outbox.post(tx, key, place, reply, outbox.Priority.URGENT)
    await threads.remember(tx, place.under(key), **names)
    await incidents.mirror(tx, service.name, service.environment, key, reply, said_in=channel)
    last = next(iter(await lookups.latest(tx, service.name, service.environment)), None)
    if (
        last
        and last.state == "succeeded"
        and tx.now - (last.ended_at or tx.now) < service.rules.verify.watch
        and down
    ):
        await outbox.post(tx, f"{key}:thread", last.thread, reply, outbox.Priority.URGENT)
