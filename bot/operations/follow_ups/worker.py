"""Hands each follow-up that is due to its handler."""

from collections.abc import Awaitable, Callable
from functools import partial

from backends.contract import (
    BackendError,
    RemoveCanary,
    Restore,
    Unreachable,
    Version,
)
from bot.cards import verdicts
from bot.config.resolved import Service
from bot.domain import afterwards, going_back, traits
from bot.domain.calls import call_on
from bot.domain.people import SYSTEM
from bot.domain.replies import Refusal, Reply, call_button, say
from bot.operations import members, open_cards
from bot.operations.follow_ups import covered
from bot.operations.follow_ups.canaries import Canaries
from bot.operations.follow_ups.corrections import Corrections
from bot.operations.follow_ups.pauses import Pauses
from bot.operations.follow_ups.pull_requests import PullRequests
from bot.operations.follow_ups.put_backs import PutBacks
from bot.operations.trail import record
from bot.releases import charts, records
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import ledger, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import FollowUp, Operation
from bot.telemetry import current_operation

MOST_TRIES = 18  # about three minutes of an unreachable platform
NEVER_GIVEN_UP = ("canary", "paused", "pause-watch", "pull-request")
Handler = Callable[[Claim[FollowUp], Operation, Service], Awaitable[None]]


class FollowUps:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker = runtime, tracker
        self._put_backs = PutBacks(runtime, tracker)
        canaries, pauses = Canaries(runtime), Pauses(runtime)
        self._handlers: dict[str, tuple[Handler, str]] = {
            "rollback": (self._roll_back, "I did not roll back."),
            "revert-warning": (self._put_backs.warn, ""),
            "revert-check": (self._put_backs.check, ""),
            "reread": (self._put_backs.reread, "I did not restart it to read the config again."),
            "second-look": (Corrections(runtime).look, ""),
            "canary": (canaries.remind, ""),
            "canary-watch": (canaries.watch, ""),
            "paused": (pauses.remind, ""),
            "pause-watch": (pauses.watch, ""),
            "pull-request": (
                PullRequests(runtime).follow,
                "I can no longer follow or close its pull request.",
            ),
            "chart": (self._chart, ""),
        }

    async def run(self, claim: Claim[FollowUp]) -> None:
        current_operation.set(claim.row.operation)
        async with self._runtime.store.read() as tx:
            operation = await tx.one(Operation, claim.row.operation)
        if claim.row.kind == "revert":
            return await self._put_backs.run(claim, operation)
        handle, not_done = self._handlers[claim.row.kind]
        try:
            if void := open_cards.void(self._runtime, [operation], written=True):
                if not void.waits:
                    raise Refusal(void.why)
                return await open_cards.look_again(self._runtime, claim)
            await handle(
                claim, operation, self._runtime.fleet.service(operation.service, operation.environment)
            )
        except (Refusal, BackendError) as error:
            if isinstance(error, Unreachable) and (
                claim.row.failures < MOST_TRIES or claim.row.kind in NEVER_GIVEN_UP
            ):
                raise
            said = error.reply if isinstance(error, Refusal) else say(str(error))
            told = say(f"{not_done} ", said.title, tone="unsure").plus(buttons=said.buttons)
            await self._done(claim, operation, told if not_done else None)

    async def _roll_back(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        binding, target = self._runtime.fleet.binding(service), operation.plan.on_failure
        seen = await binding.observer.observe()
        status = await binding.writer.change_status(
            operation.plan.prepared.goal, operation.progress.receipts, seen
        )
        if status.state != "live":
            raise Refusal("Something else is live by now, and the approval does not cover changing that.")
        if isinstance(target, Version):
            history = await self._tracker.history(service, seen, measure=False)
            if barriers := history.barriers_back_to(target):  # one may have been set since the verdict
                raise Refusal(
                    verdicts.barred(barriers),
                    buttons=[
                        call_button("rollback", "Roll back", call_on(service.target, "rollback"), "danger")
                    ],
                )
        change = await self._restore(service, target) if isinstance(target, Version) else RemoveCanary()
        plan = await covered.plan(
            self._runtime, service, "Roll back", change, partial(traits.rollback, routine=True)
        )
        plan = (afterwards.of_restore if isinstance(target, Version) else afterwards.of_canary_removal)(
            plan, seen
        )
        if plan.confirm:
            roll_back = call_button("rollback", "Roll back", call_on(service.target, "rollback"), "danger")
            raise Refusal(f"{plan.confirm} A person must confirm that.", buttons=[roll_back])
        plan = await members.with_members(self._runtime, service, plan)
        members.check_covered(operation.plan, plan)
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            await covered.start(self._runtime, tx, operation, service, "rollback", plan, claim.row.id)

    async def _restore(self, service: Service, target: Version) -> Restore:
        """An override that the target had may have ended since, and one may have begun."""
        binding = self._runtime.fleet.binding(service)
        async with self._runtime.store.read() as tx:
            writes = await ledger.of(tx, service.name, service.environment)
            history = await records.history(tx, service)
        same = (
            e
            for e in reversed(history.periods)
            if (e.version.artifact, e.version.config) == (target.artifact, target.config)
        )
        if not (binding.snapshots and (period := next(same, None))):
            return Restore(version=target)
        timed = (each for each in going_back.since(period, history, writes) if each.life != "lasting")
        fields = {
            a.path: history.periods[-1].version for each in timed for a in each.addresses if a.is_in_template
        }
        return Restore(version=binding.snapshots.blend(target, fields))

    async def _chart(self, claim: Claim[FollowUp], operation: Operation, service: Service) -> None:
        picture = await charts.error_rate_chart(self._runtime, service)
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if picture:
                await outbox.upload(tx, f"errand:{claim.row.id}", operation.thread, picture)

    async def _done(self, claim: Claim[FollowUp], operation: Operation, told: Reply | None = None) -> None:
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if told:
                await record(
                    tx, operation, "skipped", SYSTEM, {"follow_up": claim.row.kind, "reason": str(told)}
                )
                await outbox.post(
                    tx, f"errand:{claim.row.id}", operation.thread, told, outbox.Priority.URGENT
                )
