"""Keeps a paused sync in view: reminds people of it, and tells them if it ends without them."""

from datetime import timedelta

from backends.contract import Undo
from bot.cards import verdicts
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.place import Place
from bot.domain.replies import bold, say
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import incidents, ledger, lookups, outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import AuditEntry, FollowUp, Operation

QUICKEST, SLOWEST = timedelta(seconds=2), timedelta(minutes=1)


async def has_ended(tx: Transaction, paused: Operation) -> bool:
    """The sync may be off again by now, but then by somebody else's decision."""
    follow_ups = await tx.all(Operation, parent=paused.id, state="succeeded")
    resumed = any(each.call.action == "resume" for each in follow_ups)
    return resumed or bool(await tx.count(AuditEntry, operation=paused.id, event="pause-undone"))


async def before_resuming(tx: Transaction, paused: Operation) -> str:
    """What Git needs by now. The value that the sync was paused for may be timed, or may have gone."""
    value, past = paused.plan.prepared.after, await ledger.of(tx, paused.service, paused.environment)
    own = await ledger.by(tx, [paused.id])
    stands = any(
        write.stands_on(address)
        and not any(e.id > write.id and e.life == "lasting" and address in e.addresses for e in past)
        for write in own
        for address in write.addresses
    )
    if not stands and any(write.addresses for write in own):
        return f"The change to {value} is no longer in force. Resuming applies what is in Git."
    if any(write.life == "timed" for write in own):
        return f"The change to {value} is for a set time. Resuming applies what is in Git, and ends it early."
    return f"Put {value} in Git first, or resuming will undo it."


class Pauses:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def watch(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        is_off = self._runtime.fleet.binding(service).sync_is_off
        paused = is_off is not None and await is_off()
        async with self._runtime.store.write() as tx:
            if await has_ended(tx, operation):
                return queues.release(tx, await claim.current(tx))
            began = operation.started_at or operation.created_at
            pace = min(max((tx.now - began) / 10, QUICKEST), SLOWEST)
            queues.release(tx, await claim.current(tx), tx.now + pace if paused else None)
            if paused or not is_off:
                return None
            since = [
                each
                for each in await lookups.latest(tx, service.name, service.environment)
                if each.created_at > began
            ]
            if any(each.call.action == "resume" for each in since):
                return None
            await record(tx, operation, "pause-undone", SYSTEM, {})
            reply = say(
                operation.requester.shown,
                ": ",
                bold(f"The pause of {service} was undone."),
                " Automatic sync is on again, and nobody pressed Resume here: a parent application or a "
                "person turned it on. It applies what is in Git, so a change made during the pause lasts "
                "only if Git has it.",
                tone="alarm",
            )
            key, place = f"errand:{claim.row.id}", operation.thread
            await outbox.post(tx, key, place, reply, outbox.Priority.URGENT)
            await incidents.mirror(tx, service.name, service.environment, key, reply, said_in=place.channel)
        return None

    async def remind(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        # Stale, and so the end of the reminders, once sync is back on.
        resume = Undo(record=operation.plan.prepared.resume or {})
        plan = await self._runtime.fleet.binding(service).prepare(resume)
        async with self._runtime.store.write() as tx:
            paused = plan.steps and not await has_ended(tx, operation)
            queues.release(
                tx, await claim.current(tx), tx.now + service.rules.reminder_every if paused else None
            )
            if paused:
                reply = say(
                    f"Automatic sync of {service} is still paused. ",
                    await before_resuming(tx, operation),
                    *(f" {each}" for each in plan.losses),
                    tone="waiting",
                ).plus(buttons=[verdicts.resume_button(operation)])
                key = f"errand:{claim.row.id}:{tx.now.timestamp()}"
                await outbox.post(tx, key, Place(channel=operation.place.channel), reply)
