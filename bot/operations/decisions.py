"""What a press on a card does. Policy is checked again at every press, for each service that moves."""

from collections.abc import Sequence

from bot.cards import drawing, groups
from bot.cards.previews import movement
from bot.config.resolved import Service
from bot.domain.people import Actor
from bot.domain.plans import UNSTARTED
from bot.domain.replies import Refusal, member, text
from bot.operations import approvals, open_cards, restrictions, wave_checks
from bot.operations.approvals import Confirmation, Tally
from bot.operations.card import approvers, asked, draw
from bot.operations.lifecycle import Lifecycle
from bot.operations.members import Moved, alone, moved_by
from bot.operations.policy import Policy
from bot.operations.steering import Proposal, agreed
from bot.operations.trail import record
from bot.runtime import Runtime
from bot.store import lookups, queues
from bot.store.database import Transaction
from bot.store.tables import Card, Operation

UNKNOWN = "I have no record of that card. Ask for the change again."
NOT_WAITING = "This is not waiting for anyone now."


async def find_operation(runtime: Runtime, name: str) -> tuple[Operation, Service]:
    """For a button that outlives its card, such as one on a verdict."""
    async with runtime.store.read() as tx:
        operation = await tx.get(Operation, name)
    if not operation:
        raise Refusal(UNKNOWN, private=True)
    return operation, runtime.fleet.service(operation.service, operation.environment)


class Decisions:
    def __init__(
        self, runtime: Runtime, card: Card, operations: Sequence[Operation], given: Sequence[str]
    ) -> None:
        self._runtime, self.card, self.operations, self.given = runtime, card, asked(operations), given
        self._policy, self._lifecycle = Policy(runtime), Lifecycle(runtime)

    @classmethod
    async def on(cls, runtime: Runtime, name: str) -> "Decisions":
        """By the card's id, or by that of any of its operations."""
        async with runtime.store.read() as tx:
            if not (card := await lookups.card_of(tx, name)):
                raise Refusal(UNKNOWN, private=True)
            operations = await lookups.on_card(tx, card)
            given = await approvers(tx, *asked(operations))
        if _void(runtime, operations):
            async with runtime.store.write() as tx:  # another replica made it, with an older config
                await open_cards.end_if_void(runtime, tx, card := await tx.one(Card, card.id))
                operations = await lookups.on_card(tx, card)
        return cls(runtime, card, operations, given)

    async def approve(self, user: str, typed: str | None = None) -> None:
        self._check_open()
        tally = self.tally()
        theirs = await tally.count(user)
        if (confirmation := self._confirmation()).risk:
            approvals.check_typed(confirmation, typed)
        if problem := await wave_checks.before_scheduling(self._runtime, self.operations):
            async with self._runtime.store.write() as tx:
                return await self._lifecycle.halt(tx, (await self._still_open(tx))[0], *problem)
        given = self.given
        while True:
            # Who counts for which service is asked of Slack, which no transaction may wait for.
            short, lapsed = await tally.lacking([*given, user])
            async with self._runtime.store.write() as tx:
                card, operations = await self._still_open(tx)
                if given != (given := await approvers(tx, *asked(operations))):
                    continue
                if user in given and short:
                    raise Refusal("You have approved this already. It needs someone else too.", private=True)
                await self._add(tx, operations, user, theirs)
                if short and lapsed:
                    why = member(lapsed[0]), " may no longer approve this. Ask again."
                    return await self._lifecycle.halt(tx, card, "denied", *why)
                if not short:
                    await self._lifecycle.approve(tx, card, operations, user, None)
                await draw(self._runtime, tx, card)
                return None

    async def break_glass(self, user: str, reason: str | None = None, typed: str | None = None) -> None:
        self._check_open()
        for each in (everything := self._everything()):
            with each.explained():
                await self._policy.may_break_glass(each.service, user)
        approvals.check_reason(self._confirmation(), reason, typed)
        async with self._runtime.store.write() as tx:
            card, operations = await self._still_open(tx)
            await self._add(tx, operations, user, everything)
            await self._lifecycle.approve(tx, card, operations, user, (reason or "").strip())
            await draw(self._runtime, tx, card)

    async def deny(self, user: str) -> None:
        _check_waiting(self.card, self.operations)
        await self._may_withdraw(user, "deny this")
        async with self._runtime.store.write() as tx:
            card = await tx.one(Card, self.card.id)
            _check_waiting(card, await lookups.on_card(tx, card))
            await self._lifecycle.halt(tx, card, "denied", member(user), " said no.", by=user)

    async def cancel(self, user: str) -> None:
        """Withdraw a card that has not started, or stop one that has."""
        await self._may_withdraw(user, "cancel this")
        if self.operations[0].parent:
            raise Refusal(
                "This is part of a change that was approved earlier, so it cannot be cancelled by itself. "
                "Ask for a new change instead.",
                private=True,
            )
        async with self._runtime.store.write() as tx:
            card = await tx.one(Card, self.card.id)
            operations = asked(await lookups.on_card(tx, card))
            if card.progress.halted or not any(each.state in UNSTARTED for each in operations):
                if card.ended_at or card.is_single:
                    _check_waiting(card, operations)
                raise Refusal(
                    "Nothing is left to start. What is running goes on to its verdict.", private=True
                )
            deed = " stopped it." if any(each.started_at for each in operations) else " withdrew it."
            await self._lifecycle.halt(tx, card, "cancelled", member(user), deed, by=user)

    async def go_on(self, user: str) -> None:
        """After an unverified change. The rest was approved to follow a success, so it is approved again."""
        rest, asked_at = [e for e in self.operations if e.state == "approved"], self.card.progress.asked_at
        if self.card.ended_at or not (asked_at and rest):
            raise Refusal(NOT_WAITING, private=True)
        deed = text(f"go on with the rest of {self.card.plan.title}")
        proposal = Proposal(rest, f"continue {asked_at.isoformat()}", deed, groups.steering(self.card)[0])
        if not await agreed(self._runtime, proposal, user):
            return
        async with self._runtime.store.write() as tx:
            card = await tx.one(Card, self.card.id)
            if card.ended_at or card.progress.asked_at != asked_at:
                raise Refusal(NOT_WAITING, private=True)
            accepted = card.progress.accepted
            for each in self.operations:
                if each.state == "unverified" and each.id not in accepted:
                    await record(tx, each, "continued", user, {"reason": "went on, though it was unverified"})
                    accepted += (each.id,)
            update = {"asked_at": None, "continued_at": tx.now, "accepted": accepted}
            card.progress = card.progress.model_copy(update=update)
            queues.release(tx, card, tx.now)
            await draw(self._runtime, tx, card)

    async def details(self, user: str) -> str:
        for each in self._everything():
            if not each.is_member:
                await self._policy.may_read(each.service, Actor(user=user))
        return drawing.details(self.card, self.operations)

    def tally(self) -> Tally:
        return Tally(self._policy, self._everything(), self.card.requester)

    async def _add(
        self, tx: Transaction, operations: Sequence[Operation], user: str, theirs: Sequence[Moved]
    ) -> None:
        """An approval is kept with each operation that moves a service for which it counts."""
        allowed = {str(each.service) for each in theirs}
        for operation in asked(operations):
            moved = self._moved(operation)
            if any(str(each.service) in allowed for each in moved):
                await self._lifecycle.add_approval(tx, operation, user, moved[0].service.rules.approvals)

    async def _still_open(self, tx: Transaction) -> tuple[Card, list[Operation]]:
        card = await tx.one(Card, self.card.id)
        _check_waiting(card, operations := await lookups.on_card(tx, card))
        approvals.check_unexpired(tx.now, card.expires_at)
        self._runtime.fleet.action(operations[0].call.action)
        await restrictions.check_all(
            tx, self._everything(), card.requester, slot=not operations[0].plan.run_at
        )
        return card, operations

    async def _may_withdraw(self, user: str, deed: str) -> None:
        services, plan = (each.service for each in self._everything()), self.operations[0].plan
        await self._policy.may_withdraw(services, plan, self.card.requester, user, deed)

    def _check_open(self) -> None:
        _check_waiting(self.card, self.operations)
        if found := _void(self._runtime, self.operations):
            raise Refusal(
                f"{found.why} This card waits for a while, in case the config changes back. "
                "Nothing was approved.",
                private=True,
            )
        for each in self._everything():
            with each.explained():
                restrictions.check_writable(each.service)

    def _confirmation(self) -> Confirmation:
        card, plan = self.card, self.operations[0].plan
        if card.is_single:
            return Confirmation(card.id, card.plan.title, card.plan.name, plan.confirm, movement(plan))
        risks = dict.fromkeys(f"{e.service}: {e.plan.confirm}" for e in self.operations if e.plan.confirm)
        return Confirmation(card.id, card.plan.title, card.plan.name, "\n".join(risks))

    def _moved(self, operation: Operation) -> list[Moved]:
        fleet = self._runtime.fleet
        return moved_by(fleet, fleet.service(operation.service, operation.environment), operation.plan)

    def _everything(self) -> list[Moved]:
        fleet = self._runtime.fleet
        return [
            moved
            for each in self.operations
            if (service := fleet.config.services.get((each.service, each.environment)))
            for moved in moved_by(fleet, service, alone(each.plan))
        ]


def _check_waiting(card: Card, operations: Sequence[Operation]) -> None:
    first = operations[0]
    approvals.check_waiting(first.state if card.is_single else card.state, first.ended_by)


def _void(runtime: Runtime, operations: Sequence[Operation]) -> open_cards.Void | None:
    return open_cards.void(runtime, (each for each in asked(operations) if each.state in UNSTARTED))
