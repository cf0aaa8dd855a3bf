"""Carries an operation from its row to its verdict, from wherever the last worker left it."""

import logging
from datetime import timedelta

from bot.cards import previews
from bot.domain.progress import Outcome
from bot.domain.quantities import span
from bot.domain.replies import Reply, named, text, when
from bot.operations import open_cards
from bot.operations.applying import Applying
from bot.operations.lifecycle import Lifecycle, approvers
from bot.operations.verification import Verification
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import outbox, queues
from bot.store.queues import Claim
from bot.store.tables import Operation
from bot.telemetry import current_operation

log = logging.getLogger(__name__)
GRACE = timedelta(minutes=1)


class Runner:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._lifecycle = Lifecycle(runtime)

    async def run(self, claim: Claim[Operation]) -> None:
        operation = claim.row
        current_operation.set(operation.id)
        if operation.state == "previewed":
            return await self._remind_or_expire(claim)
        fleet = self._runtime.fleet
        if operation.state == "approved" and open_cards.why_void(fleet, operation):
            async with self._runtime.store.write() as tx:
                await open_cards.end_if_void(self._runtime, tx, await claim.current(tx))
            return None
        if why := fleet.why_unbound(operation, operation.plan, written=True):
            return await self._give_up(claim, why)
        service = fleet.service(operation.service, operation.environment)
        began = (
            operation.started_at
            or operation.progress.held_at
            or operation.plan.run_at
            or operation.approved_at
            or operation.created_at
        )
        if (
            operation.failures >= 3
            and self._runtime.clock.now() > began + service.rules.verify.timeout + GRACE
        ):
            return await self._give_up(
                claim, f"Handrail kept failing on it. Its log has the cause, under {operation.id}."
            )
        if applied := await Applying(self._runtime, service, claim).run():
            await Verification(
                self._runtime, self._tracker, service, fleet.binding(service), claim, applied
            ).run()
        self._tracker.nudge(service.name, service.environment)
        return None

    async def _remind_or_expire(self, claim: Claim[Operation]) -> None:
        async with self._runtime.store.write() as tx:
            operation = await claim.current(tx)
            if tx.now >= operation.expires_at:
                waited = span(operation.expires_at - operation.created_at)
                await self._lifecycle.end_unchanged(
                    tx,
                    operation,
                    "expired",
                    f"It was not approved within {waited}. Ask again if it is still needed.",
                )
                return
            rules = self._runtime.fleet.rules(operation.service, operation.environment)
            waiting_for = previews.eligible(
                [operation], await approvers(tx, operation), self._runtime.fleet.rules
            )
            if waiting_for and not operation.reminded and not rules.read_only:
                words = text(
                    named(waiting_for),
                    f": {previews.subject(operation)} is still waiting for approval, until ",
                    when(operation.expires_at),
                    ".",
                )
                reminder = Reply(title=words, tone="waiting")
                await outbox.post(tx, f"{operation.card}:reminder", operation.thread, reminder)
            operation.reminded = True
            queues.release(tx, operation, operation.expires_at)

    async def _give_up(self, claim: Claim[Operation], why: str) -> None:
        log.error("Giving up: %s", why)
        async with self._runtime.store.write() as tx:
            operation = await claim.current(tx)
            if operation.state == "approved":
                await self._lifecycle.end_unchanged(tx, operation, "cancelled", why)
            else:
                await self._lifecycle.end_with_verdict(
                    tx,
                    operation,
                    Outcome(verdict="unverified", summary=f"{why} Check the platform yourself."),
                )
