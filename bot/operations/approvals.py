"""Whether the approvals given are enough. Every service that moves needs its own, from its own approvers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from backends.cancellation import gather
from bot.domain.people import Actor
from bot.domain.replies import Refusal, Text, member, text
from bot.operations.members import Moved
from bot.operations.policy import CannotTell, Policy


@dataclass(frozen=True)
class Confirmation:
    """What the form of a card says."""

    card: str
    title: str
    name: str  # that is to be typed, if there is a risk
    risk: str | None
    movement: Text = ()


class NeedsTyping(Exception):
    """The person may go on, once they have filled in the form."""

    def __init__(self, confirmation: Confirmation) -> None:
        self.confirmation = confirmation


def check_typed(confirmation: Confirmation, typed: str | None) -> None:
    if typed is None:
        raise NeedsTyping(confirmation)
    if typed.strip() != confirmation.name:
        raise Refusal(
            f'That is not the service\'s name, so nothing was approved. Type "{confirmation.name}".',
            private=True,
        )


def check_reason(confirmation: Confirmation, reason: str | None, typed: str | None) -> None:
    """For breaking glass."""
    if reason is None:
        raise NeedsTyping(confirmation)
    if not reason.strip():
        raise Refusal("Breaking glass needs a reason. Press the button again and give one.", private=True)
    if confirmation.risk:
        check_typed(confirmation, typed or "")


def check_waiting(state: str, ended_by: str | None = None) -> None:
    if state in ("approved", "started"):
        raise Refusal(
            "This is already approved, and it runs only once. Its verdict will be in the thread.",
            private=True,
        )
    if state != "previewed":
        by = text(" by ", member(ended_by)) if ended_by else ()
        raise Refusal(
            f"This has already ended ({state}", by, "). Ask again for a fresh preview.", private=True
        )


def check_unexpired(now: datetime, expires_at: datetime) -> None:
    if now >= expires_at:
        raise Refusal("This preview has expired, so nothing was changed. Ask for a fresh one.", private=True)


class Tally:
    """Whose approval counts for which of the services that move. Each person is looked up once."""

    def __init__(self, policy: Policy, moved: Sequence[Moved], requester: Actor) -> None:
        self._policy, self._moved, self._requester = policy, moved, requester
        self._counted: dict[str, list[Moved]] = {}

    async def count(self, user: str) -> list[Moved]:
        """The services that `user` may approve for. Raises the first refusal if there are none."""
        if user in self._counted:
            return self._counted[user]

        async def refusal_for(each: Moved) -> Refusal | None:
            try:
                with each.explained():
                    await self._policy.may_approve(
                        each.service, each.plan, each.requester or self._requester, user
                    )
            except CannotTell:
                raise
            except Refusal as refusal:
                return refusal
            return None

        # Side by side, since a form must open within three seconds of the press.
        refusals = await gather(*map(refusal_for, self._moved))
        allowed = [each for each, refusal in zip(self._moved, refusals, strict=True) if not refusal]
        if not allowed:
            raise next(filter(None, refusals), Refusal("Its service is not in the config.", private=True))
        self._counted[user] = allowed
        return allowed

    async def lacking(self, given: Sequence[str]) -> tuple[list[Moved], list[str]]:
        """The services that are short of approvals, and the people whose approval counts for none."""
        counted, lapsed = Counter[int](), []
        for user in dict.fromkeys(given):
            try:
                counted.update(map(id, await self.count(user)))
            except CannotTell:
                raise
            except Refusal:
                lapsed.append(user)
        return [each for each in self._moved if counted[id(each)] < each.service.rules.approvals], lapsed
