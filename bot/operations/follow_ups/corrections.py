"""Goes on looking at a change that failed or was unverified, and tells its thread if that proves wrong."""

from datetime import timedelta

from bot.cards import news
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.progress import Outcome, Watch
from bot.operations.card import redraw
from bot.operations.execution.looks import Looks
from bot.operations.scheduling import SECOND_LOOK
from bot.operations.trail import record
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
            pace = min(max((tx.now - ended) / 10, SECOND_LOOK), SLOWEST)
            queues.release(tx, await claim.current(tx), None if over else tx.now + pace)
            operation = await tx.one(Operation, operation.id)
            watch = Watch(began=tx.now) if verdict == "failed" else looks.watch
            operation.progress = operation.progress.model_copy(update={"watch": watch})
            if is_news and isinstance(found, Outcome):
                await self._tell(tx, operation, found)

    async def _tell(self, tx: Transaction, operation: Operation, found: Outcome) -> None:
        reply = news.corrected(operation, found, tx.now)
        update = {"corrected": found.verdict, "correction": tx.store.redact(str(reply))}
        operation.progress = operation.progress.model_copy(update=update)
        noted = await record(
            tx, operation, "corrected", SYSTEM, {"to": found.verdict, "summary": found.summary}
        )
        key, place = f"corrected:{noted.key}", operation.thread
        await outbox.post(tx, key, place, reply, outbox.Priority.URGENT)
        await incidents.mirror(
            tx, operation.service, operation.environment, key, reply, said_in=place.channel
        )
        await redraw(self._runtime, tx, operation)
