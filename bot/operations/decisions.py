"""What a press on a card does. Policy is checked again at every one."""

from bot.config.settings import Service
from bot.domain.replies import Refusal, member, text
from bot.operations import restrictions
from bot.operations.lifecycle import Lifecycle, approvers
from bot.operations.policy import Policy
from bot.runtime import Runtime
from bot.store.database import Transaction
from bot.store.tables import Operation


class NeedsTyping(Exception):
    """The person may go on, once they have filled in the form."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation


class Decisions:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._policy, self._lifecycle = Policy(runtime), Lifecycle(runtime)

    async def find(self, name: str) -> tuple[Operation, Service]:
        async with self._runtime.store.read() as tx:
            operation = await tx.get(Operation, name)
        if not operation:
            raise Refusal("I have no record of that card. Ask for the change again.", private=True)
        return operation, self._runtime.fleet.service(operation.service, operation.environment)

    async def approve(self, name: str, user: str, typed: str | None = None) -> None:
        operation, service = await self.find(name)
        _still_waiting(operation)
        restrictions.check_writable(service)
        await self._policy.may_approve(service, operation, user)
        if operation.plan.confirm:
            _confirmed(operation, typed)
        await self._approve(name, service, user, None)

    async def break_glass(
        self, name: str, user: str, reason: str | None = None, typed: str | None = None
    ) -> None:
        operation, service = await self.find(name)
        _still_waiting(operation)
        restrictions.check_writable(service)
        await self._policy.may_break_glass(service, user)
        if reason is None:
            raise NeedsTyping(operation)
        if not reason.strip():
            raise Refusal("Breaking glass needs a reason. Press the button again and give one.", private=True)
        if operation.plan.confirm:
            _confirmed(operation, typed or "")
        await self._approve(name, service, user, reason.strip())

    async def deny(self, name: str, user: str) -> None:
        operation, service = await self.find(name)
        _still_waiting(operation)
        if user == operation.requester.user:
            await self._policy.admit(user, fresh=True)
        else:
            await self._policy.may_decide(service, user)
        async with self._runtime.store.write() as tx:
            operation = _still_waiting(await tx.one(Operation, name))
            await self._lifecycle.end_unchanged(tx, operation, "denied", member(user), " said no.", by=user)

    async def cancel(self, name: str, user: str) -> None:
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
            await self._lifecycle.end_unchanged(
                tx, operation, "cancelled", member(user), " withdrew it.", by=user
            )

    async def _approve(self, name: str, service: Service, user: str, break_glass: str | None) -> None:
        async with self._runtime.store.write() as tx:
            operation = _still_waiting(await tx.one(Operation, name))
            self._runtime.fleet.action(operation.call.action)
            await _may_go(tx, operation, service)
            given = await approvers(tx, operation)
            if user in given and not break_glass and len(given) < service.rules.approvals:
                raise Refusal("You have approved this already. It needs someone else too.", private=True)
            await self._lifecycle.approve(tx, operation, user, service.rules.approvals, break_glass)


async def _may_go(tx: Transaction, operation: Operation, service: Service) -> None:
    if tx.now >= operation.expires_at:
        raise Refusal("This preview has expired, so nothing was changed. Ask for a fresh one.", private=True)
    await restrictions.check_restrictions(tx, service, operation.plan, operation.requester)
    if not operation.plan.run_at:
        await restrictions.check_slot(tx, service, operation.plan)


def _still_waiting(operation: Operation) -> Operation:
    if operation.state == "previewed":
        return operation
    if operation.state in ("approved", "started"):
        raise Refusal(
            "This is already approved, and it runs only once. Its verdict will be in the thread.",
            private=True,
        )
    by = text(" by ", member(operation.ended_by)) if operation.ended_by else ()
    raise Refusal(
        f"This has already ended ({operation.state}", by, "). Ask again for a fresh preview.", private=True
    )


def _confirmed(operation: Operation, typed: str | None) -> None:
    if typed is None:
        raise NeedsTyping(operation)
    if typed.strip() != operation.service:
        raise Refusal(
            f'That is not the service\'s name, so nothing was approved. Type "{operation.service}".',
            private=True,
        )
