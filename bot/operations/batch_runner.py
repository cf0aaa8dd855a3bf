"""Makes a batch's operations due, each in its turn, from wherever the last worker left off.

It writes to no platform: each operation has its own worker for that, and ending one wakes this.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from backends.cancellation import gather
from backends.contract import BackendError
from bot.cards import batches, previews, verdicts
from bot.domain.calls import together
from bot.domain.plans import EarlyEnd
from bot.domain.replies import Button, Piece, Refusal, Reply, call_button, named, say, text, when
from bot.operations import batch_checks, batch_states
from bot.operations.batch_states import UNSTARTED
from bot.operations.calls import CallRequest, Calls
from bot.operations.expansion import undoing_calls
from bot.operations.lifecycle import batch_approvers, draw_batch
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import Batch, ChangeRow, Operation

PATIENCE = 5.0  # seconds that the last message waits for a reading


class BatchRunner:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker, self._calls = runtime, tracker, Calls(runtime, tracker)

    async def run(self, claim: Claim[Batch]) -> None:
        batch = claim.row
        if batch.ended_at:
            return await self._follow_up(claim)
        async with self._runtime.store.read() as tx:
            operations = await lookups.in_batch(tx, batch)
        waiting = [each for each in operations if each.state in UNSTARTED]
        running = [each for each in operations if each.state == "started"]
        wrong = next((each for each in operations if _stops_the_rest(each, operations)), None)
        if wrong and not batch.progress.halted and (waiting or not wrong.outcome):
            return await self._halt_for(claim, operations, wrong)
        if batch.state == "previewed":
            return await self._remind_or_expire(claim, operations)
        if batch.progress.halted and waiting and not running:  # the write that they were to share has ended
            return await self._halt(claim, "cancelled", batch.progress.halted)
        if not (waiting or running):
            return await self._end(claim, operations)
        unsure = [e for e in operations if e.state == "unverified" and e.id not in batch.progress.accepted]
        if waiting and unsure and not batch.progress.halted:
            return await self._ask(claim, operations, unsure[0])
        return await self._start_next(claim, operations)

    async def _start_next(self, claim: Claim[Batch], operations: Sequence[Operation]) -> None:
        batch, by_name = claim.row, {each.id: each for each in operations}
        waves = [[by_name[name] for name in wave] for wave in batch.plan.waves]
        number, wave = next((at, wave) for at, wave in enumerate(waves) if not all(e.ended_at for e in wave))
        if number > batch.progress.checked and not batch.progress.halted:
            if self._runtime.clock.now() > batch.expires_at:
                why = text(f"The approval expired before wave {number + 1}, at ", when(batch.expires_at), ".")
                return await self._halt(claim, "expired", why)
            if problem := await batch_checks.before_wave(self._runtime, waves, number, claim.row.failures):
                return await self._halt(claim, *problem)
        lanes: dict[str, Operation] = {}
        for operation in (each for each in wave if not each.ended_at):
            lanes.setdefault(operation.environment if len(waves) > 1 else "", operation)
        async with self._runtime.store.write() as tx:
            batch = await claim.current(tx)
            batch.state, batch.failures = "started", 0
            batch.progress = batch.progress.model_copy(update={"checked": number})
            for name in (each.id for each in lanes.values() if not batch.progress.halted):
                operation = await tx.one(Operation, name)
                if operation.state == "approved" and not (operation.due_at or operation.plan.written_by):
                    operation.approved_at = tx.now  # its own time to start runs from its turn
                    tx.schedule(operation, tx.now)
            queues.release(tx, batch)
            await draw_batch(self._runtime, tx, batch, outbox.Priority.BACKGROUND)
        return None

    async def _halt_for(self, claim: Claim[Batch], operations: Sequence[Operation], wrong: Operation) -> None:
        subject = f"{wrong.service} in {wrong.environment}"
        if wrong.outcome:
            how = "failed" if wrong.state == "failed" else f"ended as {wrong.state}"
            return await self._halt(claim, "cancelled", f"{subject} {how}, so no more was started.")
        untouched = not any(each.started_at for each in operations)
        state: EarlyEnd = next((each for each in _EARLY if untouched and each == wrong.state), "cancelled")
        return await self._halt(claim, state, f"{subject}: {wrong.ending}")

    async def _halt(self, claim: Claim[Batch], state: EarlyEnd, *why: Piece) -> None:
        async with self._runtime.store.write() as tx:
            batch = await claim.current(tx)
            if any(each.started_at for each in await lookups.in_batch(tx, batch)):
                return await batch_states.halt(self._runtime, tx, batch, state, *why)
            batch.progress = batch.progress.model_copy(update={"preview_again": state == "stale"})
            return await batch_states.end_unchanged(self._runtime, tx, batch, state, *why)

    async def _ask(self, claim: Claim[Batch], operations: Sequence[Operation], unsure: Operation) -> None:
        subject, asked = f"{unsure.service} in {unsure.environment}", claim.row.progress.asked_at
        lasts = self._runtime.fleet.rules(unsure.service, unsure.environment).approval_expiry
        if asked and self._runtime.clock.now() >= asked + lasts:
            return await self._halt(claim, "expired", f"{subject} is unverified, and nobody said to go on.")
        async with self._runtime.store.write() as tx:
            batch = await claim.current(tx)
            queues.release(tx, batch, (asked or tx.now) + lasts)
            if not asked:
                batch.progress = batch.progress.model_copy(update={"asked_at": tx.now})
                told = say(
                    named(await batch_approvers(tx, operations)),
                    f": {subject} is unverified, so the rest waits. Press Continue by ",
                    when(tx.now + lasts), ", or it stops.", tone="unsure",
                ).plus(buttons=batches.steering(batch))  # fmt: skip
                await outbox.post(
                    tx, f"{batch.card}:unsure:{unsure.id}", batch.thread, told, outbox.Priority.URGENT
                )
                await draw_batch(self._runtime, tx, batch)
        return None

    async def _remind_or_expire(self, claim: Claim[Batch], operations: Sequence[Operation]) -> None:
        async with self._runtime.store.write() as tx:
            batch = await claim.current(tx)
            if tx.now >= batch.expires_at:
                why = "It was not approved in time. Ask again if it is still needed."
                return await batch_states.end_unchanged(self._runtime, tx, batch, "expired", why)
            who = previews.eligible(
                operations, await batch_approvers(tx, operations), self._runtime.fleet.rules
            )
            if who and not batch.reminded:
                words = text(
                    named(who),
                    f": {batch.plan.title} is still waiting for approval, until ",
                    when(batch.expires_at),
                    ".",
                )
                await outbox.post(
                    tx, f"{batch.card}:reminder", batch.thread, Reply(title=words, tone="waiting")
                )
            batch.reminded = True
            return queues.release(tx, batch, batch.expires_at)

    async def _end(self, claim: Claim[Batch], operations: Sequence[Operation]) -> None:
        live: dict[str, str] = {}

        async def read(operation: Operation) -> None:
            service = self._runtime.config.services.get((operation.service, operation.environment))
            with suppress(BackendError, TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    if service and operation.plan.traits.verify == "rollout":
                        live[operation.id] = (
                            (await self._tracker.catch_up(service)).periods[-1].version.revision
                        )

        await gather(*map(read, operations))
        offers = (
            [] if all(each.state == "succeeded" for each in operations) else await self._offers(operations)
        )
        async with self._runtime.store.write() as tx:
            await batch_states.end(self._runtime, tx, await claim.current(tx), live, offers)

    async def _offers(self, operations: Sequence[Operation]) -> list[Button]:
        # One that its own approval rolls back is left to that.
        done = [each for each in operations if each.outcome and not verdicts.rolls_back(each, each.outcome)]
        async with self._runtime.store.read() as tx:
            rows = await tx.all(ChangeRow, order="-id", operation=tuple(each.id for each in done))
        order = [each.id for each in reversed(done)]
        past = sorted((row.noted for row in rows), key=lambda each: order.index(each.operation or ""))
        asked, buttons = operations[0].call.model_copy(update={"arguments": {}}), []
        if back := undoing_calls(self._runtime, [each for each in past if not each.why_final], asked):
            whole = together([call for _, call in back])
            buttons.append(call_button("rollback", "Roll back what was done", whole, "danger"))
        rest = [each.call for each in operations if not each.outcome]
        if rest and not any(each.state == "failed" for each in operations):
            buttons.append(call_button("preview", "Preview the rest", together(rest)))
        return buttons

    async def _follow_up(self, claim: Claim[Batch]) -> None:
        """A fresh preview of a stale one, or the card of the step that was to come next."""
        batch, told = claim.row, None
        call, remark = batch.call, "This replaces a stale preview."
        try:
            if not batch.progress.preview_again:
                first, *rest = batch.call.then
                call, remark = (
                    first.model_copy(update={"then": tuple(rest)}),
                    f"This follows {batch.plan.title}.",
                )
                if batch.state != "succeeded":
                    steps = self._calls.steps_after(batch.call)
                    raise Refusal(
                        f"It was to follow a success, so this is not done: {steps}.",
                        buttons=[call_button("preview", "Preview it anyway", call)],
                    )
            await self._calls.preview(
                CallRequest(
                    call, batch.requester, batch.thread, f"{batch.id}:next", {"follows": batch.id}, (remark,)
                )
            )
        except Refusal as refusal:
            told = refusal.reply.model_copy(
                update={"title": text("There is no further card. ", refusal.reply.title)}
            )
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if told:
                await outbox.post(tx, f"{batch.card}:no-preview", batch.thread, told, outbox.Priority.URGENT)


_EARLY: tuple[EarlyEnd, ...] = ("denied", "expired", "stale")


def _stops_the_rest(operation: Operation, operations: Sequence[Operation]) -> bool:
    if operation.state == "unverified":  # if its write is in doubt, so is that of any that shares it
        return any(each.plan.written_by == operation.id and each.state in UNSTARTED for each in operations)
    return operation.ended_at is not None and operation.state != "succeeded"
