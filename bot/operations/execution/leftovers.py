"""Removes what a plan that stopped half-way has made and never started, such as a suspended Job."""

from backends.contract import Attempt, BackendError, Json, Stale, Writer
from bot.domain.progress import Outcome
from bot.runtime import Runtime
from bot.store.queues import Claim
from bot.store.tables import Operation


async def removed(runtime: Runtime, writer: Writer, claim: Claim[Operation], outcome: Outcome) -> Outcome:
    """The outcome, with what became of them."""

    async def current() -> Operation:
        async with runtime.store.read() as tx:
            return await claim.current(tx)

    async def still_ours(intent: Json, /) -> None:
        """A removal is safe to repeat, so it needs the lease but no stored intent."""
        await current()

    operation, said = await current(), [outcome.summary]
    if operation.progress.intent is not None:  # The next step may have started it.
        return outcome
    for step in reversed(operation.plan.prepared.steps[: len(operation.progress.receipts)]):
        if not step.cleanup:
            continue
        what = step.cleanup.description.removeprefix("Remove ")
        try:
            await writer.apply(step.cleanup, Attempt(operation.id, str(operation.requester), (), still_ours))
            said.append(f"I removed {what} again, and it never ran.")
        except Stale:  # It is gone, or someone has started it.
            continue
        except BackendError as error:
            said.append(f"I could not remove {what}, which never ran. {error} Delete it yourself.")
    return outcome.model_copy(update={"summary": " ".join(said)})
