"""What a press on a card does. Policy is checked again at every one."""

from bot.cards.previews import movement, subject
from bot.config.resolved import Service
from bot.domain.replies import Refusal, member
from bot.operations import approvals, open_cards, restrictions
from bot.operations.batch_decisions import BatchDecisions
from bot.operations.lifecycle import Lifecycle, approvers
from bot.operations.members import Moved, moved_by
from bot.operations.policy import Policy
from bot.runtime import Runtime
from bot.store.database import Transaction
from bot.store.tables import Operation


class Decisions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._policy, self._lifecycle = Policy(runtime), Lifecycle(runtime)

    async def find(self, name: str) -> tuple[Operation, Service]:
        async with self._runtime.store.read() as tx:
            operation = await tx.get(Operation, name)
        if not operation:
            raise Refusal("I have no record of that card. Ask for the change again.", private=True)
        if operation.state in open_cards.WAITING and open_cards.why_void(self._runtime.fleet, operation):
            async with self._runtime.store.write() as tx:  # another replica made it, with an older config
                await open_cards.end_if_void(self._runtime, tx, operation := await tx.one(Operation, name))
        if (operation.service, operation.environment) not in self._runtime.config.services:
            _still_waiting(operation)
        return operation, self._runtime.fleet.service(operation.service, operation.environment)

    async def approve(self, name: str, user: str, typed: str | None = None) -> None:
        if batch := await BatchDecisions.of(self._runtime, name):
            return await batch.approve(user, typed)
        operation, service = await self.find(name)
        _still_waiting(operation)
        restrictions.check_writable(service)
        await approvals.counts_for(self._policy, self._moved(operation, service), operation, user)
        if operation.plan.confirm:
            approvals.check_typed(_confirmation(operation), typed)
        return await self._approve(operation, service, user, None)

    async def break_glass(
        self, name: str, user: str, reason: str | None = None, typed: str | None = None
    ) -> None:
        if batch := await BatchDecisions.of(self._runtime, name):
            return await batch.break_glass(user, reason, typed)
        operation, service = await self.find(name)
        _still_waiting(operation)
        restrictions.check_writable(service)
        for each in self._moved(operation, service):
            with each.explained():
                await self._policy.may_break_glass(each.service, user)
        approvals.check_reason(_confirmation(operation), reason, typed)
        return await self._approve(operation, service, user, (reason or "").strip())

    async def deny(self, name: str, user: str) -> None:
        if batch := await BatchDecisions.of(self._runtime, name):
            return await batch.deny(user)
        operation, service = await self.find(name)
        _still_waiting(operation)
        if user == operation.requester.user:
            await self._policy.admit(user, fresh=True)
        else:
            moved = self._moved(operation, service)
            theirs = [
                each for each in moved[1:] if await self._policy.among(user, each.service.rules.approvers)
            ]
            await self._policy.may_decide(theirs[0].service if theirs else service, user)
        async with self._runtime.store.write() as tx:
            operation = _still_waiting(await tx.one(Operation, name))
            return await self._lifecycle.end_unchanged(
                tx, operation, "denied", member(user), " said no.", by=user
            )

    async def cancel(self, name: str, user: str) -> None:
        if batch := await BatchDecisions.of(self._runtime, name):
            return await batch.stop(user)
        operation, service = await self.find(name)
        await self._policy.admit(user, fresh=True)
        if user != operation.requester.user and not await self._policy.among(
            user, service.rules.approvers, fresh=True
        ):
            raise Refusal(
                "Only ", operation.requester.shown, " or an approver may cancel this.", private=True
            )
        async with self._runtime.store.write() as tx:
            operation = await tx.one(Operation, name)
            if operation.state != "approved":
                _still_waiting(operation)
            return await self._lifecycle.end_unchanged(
                tx, operation, "cancelled", member(user), " withdrew it.", by=user
            )

    def _moved(self, operation: Operation, service: Service) -> list[Moved]:
        return moved_by(self._runtime.fleet, service, operation.plan)

    async def _approve(
        self, operation: Operation, service: Service, user: str, break_glass: str | None
    ) -> None:
        moved = self._moved(operation, service)
        counted: list[str] | None = None
        needed = moved[0].service.rules.approvals
        while True:
            async with self._runtime.store.write() as tx:
                operation = _still_waiting(await tx.one(Operation, operation.id))
                self._runtime.fleet.action(operation.call.action)
                await _may_go(tx, operation, moved)
                given = await approvers(tx, operation)
                everyone = list(dict.fromkeys([*given, user]))
                if len(moved) == 1 or counted == everyone:
                    if user in given and not break_glass and len(given) < needed:
                        raise Refusal(
                            "You have approved this already. It needs someone else too.", private=True
                        )
                    return await self._lifecycle.approve(tx, operation, user, needed, break_glass)
            # Who counts for which service is asked of Slack, which no transaction may wait for.
            short, _ = await approvals.lacking(self._policy, moved, operation, everyone)
            counted, needed = everyone, len(everyone) + max((count for _, count in short), default=0)


async def _may_go(tx: Transaction, operation: Operation, moved: list[Moved]) -> None:
    approvals.check_unexpired(tx.now, operation.expires_at)
    await restrictions.check_all(tx, moved, operation.requester, slot=not operation.plan.run_at)


def _still_waiting(operation: Operation) -> Operation:
    approvals.check_waiting(operation.state, operation.ended_by)
    return operation


def _confirmation(operation: Operation) -> approvals.Confirmation:
    plan = operation.plan
    return approvals.Confirmation(
        operation.id, subject(operation), operation.service, plan.confirm, movement(plan)
    )
