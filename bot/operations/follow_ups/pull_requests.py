"""Follows a pull request for as long as it is open, and closes it once a later decision overtakes it."""

from datetime import timedelta

from backends.contract import PULL_REQUEST
from bot.config.resolved import Service
from bot.domain.people import SYSTEM
from bot.domain.progress import Outcome
from bot.domain.replies import Text, flat, say, text
from bot.operations import members, overtaking, restrictions
from bot.operations.lifecycle import Lifecycle
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues
from bot.store.database import Transaction
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation

PACE = timedelta(seconds=3)
ASK_EVERY = timedelta(minutes=1)  # the Git host; our own records are read at each turn


class PullRequests:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def follow(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        host = self._runtime.fleet.binding(service).pull_requests
        number = next(each[PULL_REQUEST] for each in operation.progress.receipts if PULL_REQUEST in each)
        async with self._runtime.store.read() as tx:
            why = await self._overtaken(tx, operation, service)
        asked_at = operation.progress.followed_at
        # While it is being verified, that asks the host.
        asks = why or (operation.ended_at and (not asked_at or tx.now - asked_at >= ASK_EVERY))
        is_open = host is not None and (not asks or await host.is_open(number))
        closed = bool(
            host and why and is_open and await host.close(number, self._runtime.store.redact(flat(why)))
        )
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx), tx.now + PACE if is_open and not closed else None)
            operation = await tx.one(Operation, operation.id)
            if asks:
                operation.progress = operation.progress.model_copy(update={"followed_at": tx.now})
            if closed:
                words = text(
                    f"I closed pull request #{number} unmerged. ", why, " Ask again if it is still needed."
                )
                await self._tell(tx, operation, words)
            elif not is_open and operation.state == "unverified":
                await queues.follow_up(tx, operation.id, "second-look", tx.now)

    async def _overtaken(self, tx: Transaction, operation: Operation, service: Service) -> Text:
        plan, began = operation.plan, operation.started_at or operation.created_at
        if operation.state == "superseded" and operation.outcome:
            return text(operation.outcome.summary)
        if plan.revert_after and tx.now >= began + plan.revert_after:
            return text("The time that its change was to last is up.")
        if later := await overtaking.later_change(tx, operation, or_any_rollback=True):
            return later
        # A put-back is still owed after a lock, so its pull request stays.
        for each in () if operation.puts_back else members.moved_by(self._runtime.fleet, service, plan):
            if why := await restrictions.held(tx, each, operation.requester):
                return why
        return ()

    async def _tell(self, tx: Transaction, operation: Operation, words: Text) -> None:
        if operation.state == "started":
            outcome = Outcome(verdict="superseded", summary=flat(words), written=False)
            for each in (*await lookups.carried_by(tx, operation), operation):
                if each.state == "started":
                    await Lifecycle(self._runtime).end_with_verdict(tx, each, outcome)
            return
        if second_look := await tx.get(FollowUp, f"{operation.id}:second-look"):
            queues.release(tx, second_look)
        operation.progress = operation.progress.model_copy(
            update={"correction": tx.store.redact(flat(words))}
        )
        await record(tx, operation, "overtaken", SYSTEM, {"summary": flat(words)})
        reply = say(operation.requester.shown, ": ", words, tone="ended")
        await outbox.post(tx, f"{operation.key}:closed", operation.thread, reply, outbox.Priority.URGENT)
