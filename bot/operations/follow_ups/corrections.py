"""Goes on looking at a change that failed or was unverified, and tells its thread if that proves wrong."""

from datetime import datetime, timedelta

from backends.contract import Json
from bot.cards import news
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.progress import Outcome, Watch
from bot.domain.replies import Reply
from bot.operations import overtaking
from bot.operations.card import redraw
from bot.operations.execution.looks import Looks
from bot.operations.scheduling import SECOND_LOOK
from bot.operations.trail import record
from bot.releases import config_changes
from bot.runtime import Runtime
from bot.store import incidents, outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation

LONGEST = timedelta(days=1)
SLOWEST = timedelta(minutes=5)


class Corrections:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def look(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        # A pull request may be merged long after the verdict.
        ended = operation.progress.followed_at or operation.ended_at or operation.created_at
        if operation.is_on_its_way:
            return await self._await_arrival(claim, operation, ended)
        looks = Looks(
            self._runtime, service, self._runtime.fleet.binding(service), operation, ended + 2 * LONGEST
        )
        found = await looks.look()
        verdict = found.verdict if isinstance(found, Outcome) else None
        believed = operation.progress.corrected or operation.state
        # The tracker, or the canary's own watch, reports the first failure of a release that went live.
        watched = (
            operation.state == "unverified"
            and bool(operation.outcome and operation.outcome.went_live)
            and operation.plan.traits.verify != "count"
        )
        is_news = verdict != believed and (verdict == "succeeded" or (verdict == "failed" and not watched))
        settled = is_news and (watched or believed == "succeeded")
        async with self._runtime.store.write() as tx:
            over = settled or verdict == "superseded" or tx.now > ended + LONGEST
            over = over or (believed == "succeeded" and tx.now > ended + 2 * service.rules.verify.watch)
            queues.release(tx, await claim.current(tx), None if over else _next_look(tx.now, ended))
            operation = await tx.one(Operation, operation.id)
            watch = Watch(began=tx.now) if verdict == "failed" else looks.watch
            operation.progress = operation.progress.model_copy(update={"watch": watch})
            if is_news and isinstance(found, Outcome):
                operation.progress = operation.progress.model_copy(update={"corrected": verdict})
                detail = {"to": verdict, "summary": found.summary}
                await self._tell(tx, operation, news.corrected(operation, found, tx.now), "corrected", detail)
        return None

    async def _await_arrival(self, claim: Claim[FollowUp], operation: Operation, ended: datetime) -> None:
        """It ended before its restart, which only a put-back may still make without being asked."""
        arrived = await config_changes.has_arrived(self._runtime, operation)
        async with self._runtime.store.write() as tx:
            over = tx.now > ended + LONGEST or bool(await overtaking.later_change(tx, operation))
            queues.release(
                tx, await claim.current(tx), None if over or arrived else _next_look(tx.now, ended)
            )
            if over or not arrived:
                return
            operation = await tx.one(Operation, operation.id)
            restarts = len(operation.plan.prepared.steps) > len(operation.progress.receipts) + 1
            own = [operation.parent] if restarts and operation.puts_back and operation.parent else []
            for timed in (*own, *operation.progress.rereads):
                await queues.follow_up(tx, timed, "reread", tx.now)
            reply = news.arrived(operation, tx.now, restarts=restarts)
            await self._tell(tx, operation, reply, "arrived", {"summary": str(reply)})

    async def _tell(
        self, tx: Transaction, operation: Operation, reply: Reply, event: str, detail: Json
    ) -> None:
        operation.progress = operation.progress.model_copy(update={"correction": tx.store.redact(str(reply))})
        noted = await record(tx, operation, event, SYSTEM, detail)
        key, place = f"corrected:{noted.key}", operation.thread
        await outbox.post(tx, key, place, reply, outbox.Priority.URGENT)
        await incidents.mirror(
            tx, operation.service, operation.environment, key, reply, said_in=place.channel
        )
        await redraw(self._runtime, tx, operation)


def _next_look(now: datetime, ended: datetime) -> datetime:
    return now + min(max((now - ended) / 10, SECOND_LOOK), SLOWEST)
