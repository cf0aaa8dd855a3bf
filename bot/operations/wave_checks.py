"""What is checked again before each wave: that nothing has moved, and that nothing holds it."""

from collections.abc import Sequence
from contextlib import suppress

from backends.cancellation import gather
from backends.contract import Attempt, BackendError, Json, Stale, Unreachable
from bot.domain.calls import Call
from bot.domain.plans import EarlyEnd, running_as
from bot.domain.replies import Refusal, Text, text
from bot.operations import overtaking, restrictions
from bot.operations.members import moved_by
from bot.runtime import Runtime
from bot.store.tables import Operation

MOST_TRIES = 5  # at a platform that does not answer
Problem = tuple[EarlyEnd, Text]


class _Unmoved(Exception):
    """A writer has checked its precondition, and is stopped there."""


async def before_wave(
    runtime: Runtime, waves: Sequence[Sequence[Operation]], number: int, tries: int
) -> Problem | None:
    """Before the first, all are checked, so that nothing starts on a card that is out of date."""
    wave = [each for each in waves[number] if not each.ended_at]
    later = [each for some in waves[number:] for each in some if not each.ended_at]
    try:
        problems = await gather(
            *(_moved(runtime, each) for each in (wave if number else later) if each.plan.against),
            after_stopped_card(runtime, waves[0][0].call),
            *(_undone(runtime, each) for earlier in waves[:number] for each in earlier),
        )
    except Unreachable as error:
        if tries < MOST_TRIES:
            raise
        return "cancelled", text(f"I could not check it again. {error}")
    return next(filter(None, problems), None) or await _held(runtime, wave)


async def before_scheduling(runtime: Runtime, operations: Sequence[Operation]) -> Problem | None:
    """Whoever approves it is there now to approve a fresh preview, and may be asleep when it is due."""
    with suppress(Unreachable):  # It is checked again when it is due.
        problems = await gather(*(_moved(runtime, each) for each in operations if each.plan.run_at))
        return next((each for each in problems if each and each[0] == "stale"), None)
    return None


async def after_stopped_card(runtime: Runtime, call: Call) -> Problem | None:
    """The rest of a stopped card goes on only while the waves that it had finished stand."""
    if not call.options.follows:
        return None
    async with runtime.store.read() as tx:
        earlier = await tx.all(Operation, id=call.options.follows)
    return next(filter(None, await gather(*(_undone(runtime, each) for each in earlier))), None)


async def _moved(runtime: Runtime, operation: Operation) -> Problem | None:
    async def stop(intent: Json, /) -> None:
        raise _Unmoved

    service = runtime.fleet.service(operation.service, operation.environment)
    binding, plan = runtime.fleet.binding(service), operation.plan
    if not plan.prepared.steps:
        return None
    try:
        with suppress(_Unmoved):
            await binding.writer.apply(plan.prepared.steps[0], Attempt(operation.id, "", (), stop))
        # A plug-in's writer is stopped before it has checked anything, since it might not stop later.
        if plan.against and running_as(await binding.observer.observe(), plan.traits) != plan.against:
            raise Stale("It has changed since the preview.")
    except Unreachable:
        raise
    except BackendError as error:
        if not isinstance(error, Stale):
            return "cancelled", text(f"{service}: {error}")
        async with runtime.store.read() as tx:
            return await overtaking.explain(tx, operation, text(f"{service}: {error}"))
    return None


async def _undone(runtime: Runtime, operation: Operation) -> Problem | None:
    """An earlier wave vouches for the next only while it stands."""
    service = runtime.config.services.get((operation.service, operation.environment))
    if not service or operation.state != "succeeded" or operation.plan.keeps:
        return None
    binding = runtime.fleet.binding(service)
    try:
        seen = await binding.observer.observe()
        status = await binding.writer.change_status(
            operation.plan.prepared.goal, operation.progress.receipts, seen
        )
    except Unreachable:
        raise
    except BackendError as error:
        return "cancelled", text(f"{service} cannot be read any more. {error}")
    if status.state == "superseded":
        return "stale", text(f"{service} no longer has its change. {status.detail}")
    return None


async def _held(runtime: Runtime, wave: Sequence[Operation]) -> Problem | None:
    async with runtime.store.read() as tx:
        for operation in (each for each in wave if not each.plan.run_at):  # a scheduled one waits by itself
            service = runtime.fleet.service(operation.service, operation.environment)
            try:
                restrictions.check_writable(service)
                moved = moved_by(runtime.fleet, service, operation.plan)
                await restrictions.check_all(tx, moved, operation.requester, slot=True)
            except Refusal as refusal:
                return "cancelled" if isinstance(
                    refusal, restrictions.Busy
                ) else "denied", refusal.reply.title
    return None
