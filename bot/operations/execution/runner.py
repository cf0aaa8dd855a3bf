"""Carries an operation from its row to its verdict, from wherever the last worker left it."""

import logging
from datetime import timedelta

from bot.domain.plans import EarlyEnd
from bot.domain.progress import Outcome
from bot.operations import open_cards
from bot.operations.execution.applying import Applying
from bot.operations.execution.verification import Verification
from bot.operations.lifecycle import Lifecycle
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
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
        fleet = self._runtime.fleet
        if void := open_cards.void(self._runtime, [operation], written=operation.state == "started"):
            if not void.waits:
                return await self._give_up(claim, void.why, void.state)
            return await open_cards.look_again(self._runtime, claim)
        service = fleet.service(operation.service, operation.environment)
        began = (
            operation.progress.written_at
            or operation.started_at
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

    async def _give_up(self, claim: Claim[Operation], why: str, state: EarlyEnd = "cancelled") -> None:
        log.error("Giving up: %s", why)
        async with self._runtime.store.write() as tx:
            operation = await claim.current(tx)
            if operation.state == "approved":
                await self._lifecycle.end_unchanged(tx, operation, state, why)
            else:
                await self._lifecycle.end_with_verdict(
                    tx,
                    operation,
                    Outcome(verdict="unverified", summary=f"{why} Check the platform yourself."),
                )
