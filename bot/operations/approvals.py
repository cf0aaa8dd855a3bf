"""Whether the approvals given are enough. Every service that moves needs its own, from its own approvers."""

from collections.abc import Sequence

from bot.domain.replies import Refusal
from bot.operations.members import Moved
from bot.operations.policy import CannotTell, Policy
from bot.store.tables import Operation


async def counts_for(policy: Policy, moved: Sequence[Moved], operation: Operation, user: str) -> list[Moved]:
    """The services that `user` may approve it for. Raises the first refusal if there are none."""
    allowed, refusals = [], []
    for each in moved:
        try:
            with each.explained():
                await policy.may_approve(each.service, each.plan.traits, operation.requester, user)
            allowed.append(each)
        except CannotTell:
            raise
        except Refusal as refusal:
            refusals.append(refusal)
    if not allowed:
        raise refusals[0]
    return allowed


async def lacking(
    policy: Policy, moved: Sequence[Moved], operation: Operation, given: Sequence[str]
) -> tuple[list[tuple[Moved, int]], list[str]]:
    """Each service that is short of approvals, with by how many, and those whose approval counts for none."""
    counted: list[Moved] = []
    lapsed = []
    for user in given:
        try:
            counted += await counts_for(policy, moved, operation, user)
        except CannotTell:
            raise
        except Refusal:
            lapsed.append(user)
    short = [(each, each.service.rules.approvals - counted.count(each)) for each in moved]
    return [(each, count) for each, count in short if count > 0], lapsed
