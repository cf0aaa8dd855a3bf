"""What a press on the card of several changes does. An approval has to satisfy each one's own policy."""

from collections.abc import Sequence

from bot.cards import batches
from bot.domain.people import Actor
from bot.domain.replies import Refusal, member, text
from bot.operations import approvals, batch_states, restrictions, shared_writes
from bot.operations.approvals import Confirmation, check_typed, check_waiting
from bot.operations.lifecycle import Lifecycle, add_approval, batch_approvers, draw_batch, record
from bot.operations.members import Moved, moved_by
from bot.operations.policy import CannotTell, Policy
from bot.runtime import Runtime
from bot.store import lookups, queues
from bot.store.tables import Batch, Operation


class BatchDecisions:
    def __init__(self, runtime: Runtime, batch: Batch, operations: Sequence[Operation]) -> None:
        self._runtime, self._batch, self._operations = runtime, batch, operations
        self._policy = Policy(runtime)

    @classmethod
    async def of(cls, runtime: Runtime, name: str) -> "BatchDecisions | None":
        """By the batch's id, or by that of any of its operations."""
        async with runtime.store.read() as tx:
            batch = await lookups.batch_of(tx, name)
            return cls(runtime, batch, await lookups.in_batch(tx, batch)) if batch else None

    async def approve(self, user: str, typed: str | None) -> None:
        self._check_open()
        await self.counts_for(user)
        if self._batch.plan.typed:
            check_typed(self._confirmation(), typed)
        await self._approve(user, None)

    async def break_glass(self, user: str, reason: str | None, typed: str | None) -> None:
        self._check_open()
        for each in self._everything():
            await self._policy.may_break_glass(each.service, user)
        approvals.check_reason(self._confirmation(), reason, typed)
        await self._approve(user, (reason or "").strip())

    async def deny(self, user: str) -> None:
        check_waiting(self._batch.state)
        await self._may_steer(user)
        async with self._runtime.store.write() as tx:
            batch = await tx.one(Batch, self._batch.id)
            check_waiting(batch.state)
            await batch_states.end_unchanged(
                self._runtime, tx, batch, "denied", member(user), " said no.", by=user
            )

    async def stop(self, user: str) -> None:
        await self._may_steer(user)
        async with self._runtime.store.write() as tx:
            batch = await tx.one(Batch, self._batch.id)
            if batch.ended_at:
                check_waiting(batch.state)
            operations = await lookups.in_batch(tx, batch)
            if not any(each.started_at for each in operations):
                why = text(member(user), " withdrew it.")
                return await batch_states.end_unchanged(self._runtime, tx, batch, "cancelled", why, by=user)
            if batch.progress.halted or not any(each.state in batch_states.UNSTARTED for each in operations):
                raise Refusal(
                    "Nothing is left to start. What is running goes on to its verdict.", private=True
                )
            return await batch_states.halt(
                self._runtime, tx, batch, "cancelled", member(user), " stopped it.", by=user
            )

    async def go_on(self, user: str) -> None:
        """After an unverified change. It takes someone who could have approved what comes next."""
        following = next((each for each in self._operations if each.state == "approved"), None)
        if following:
            await approvals.counts_for(self._policy, self._moved(following), following, user)
        async with self._runtime.store.write() as tx:
            batch = await tx.one(Batch, self._batch.id)
            if batch.ended_at or not batch.progress.asked_at or not following:
                raise Refusal("This is not waiting for anyone now.", private=True)
            unsure = [each for each in self._operations if each.state == "unverified"]
            for operation in (each for each in unsure if each.id not in batch.progress.accepted):
                await record(
                    tx, operation, "continued", user, {"reason": "went on, though it was unverified"}
                )
            accepted = tuple(each.id for each in unsure)
            batch.progress = batch.progress.model_copy(update={"asked_at": None, "accepted": accepted})
            queues.release(tx, batch, tx.now)
            await draw_batch(self._runtime, tx, batch)

    async def details(self, user: str) -> tuple[str, str]:
        """A title, and the whole text."""
        for each in self._everything():
            if not each.is_member:
                await self._policy.may_read(each.service, Actor(user=user))
        whole = [batches.details(self._operations, self._runtime.fleet.rules), *self._batch.plan.left_out]
        return self._batch.plan.title, "\n".join(whole)

    async def counts_for(self, user: str) -> list[Operation]:
        """Raises the first refusal if there are none."""
        allowed, refusals = [], []
        for operation in self._operations:
            try:
                await approvals.counts_for(self._policy, self._moved(operation), operation, user)
                allowed.append(operation)
            except CannotTell:
                raise
            except Refusal as refusal:
                refusals.append(refusal)
        if not allowed:
            raise refusals[0]
        return allowed

    async def _approve(self, user: str, break_glass: str | None) -> None:
        theirs = {each.id for each in (self._operations if break_glass else await self.counts_for(user))}
        counted: list[str] | None = None
        enough = False
        while True:
            async with self._runtime.store.write() as tx:
                batch = await tx.one(Batch, self._batch.id)
                operations = await lookups.in_batch(tx, batch)
                for state in (batch.state, *(each.state for each in operations)):
                    check_waiting(state)
                approvals.check_unexpired(tx.now, batch.expires_at)
                for operation in operations:
                    self._runtime.fleet.action(operation.call.action)
                    moved = self._moved(operation, alone=True)
                    await restrictions.check_all(tx, moved, batch.requester, slot=not operation.plan.run_at)
                given = await batch_approvers(tx, operations)
                everyone = list(dict.fromkeys([*given, user]))
                if break_glass or counted == everyone:
                    if user in given and not (break_glass or enough):
                        raise Refusal(
                            "You have approved this already. It needs someone else too.", private=True
                        )
                    for operation in (each for each in operations if each.id in theirs):
                        await add_approval(
                            tx, operation, user, self._moved(operation)[0].service.rules.approvals
                        )
                    if break_glass:
                        what = text(f"{batch.plan.title}, asked by ", batch.requester.shown)
                        await Lifecycle(self._runtime).break_glass(tx, operations, what, user, break_glass)
                    if break_glass or enough:
                        await batch_states.approved(self._runtime, tx, batch, operations)
                    await draw_batch(self._runtime, tx, batch)
                    return
            # Who counts for which service is asked of Slack, which no transaction may wait for.
            short = [
                await approvals.lacking(self._policy, self._moved(each), each, everyone)
                for each in operations
            ]
            counted, enough = everyone, not any(lacks for lacks, _ in short)

    async def _may_steer(self, user: str) -> None:
        await self._policy.admit(user, fresh=True)
        if user == self._batch.requester.user:
            return
        for rules in {each.service.rules.approvers for each in self._everything()}:
            if await self._policy.among(user, rules, fresh=True):
                return
        raise Refusal("Only ", self._batch.requester.shown, " or an approver may do that.", private=True)

    def _check_open(self) -> None:
        check_waiting(self._batch.state)
        for each in self._everything():
            restrictions.check_writable(each.service)

    def _confirmation(self) -> Confirmation:
        risks = dict.fromkeys(f"{e.service}: {e.plan.confirm}" for e in self._operations if e.plan.confirm)
        return Confirmation(
            card=self._batch.id,
            title=self._batch.plan.title,
            name=self._batch.plan.name,
            risk="\n".join(risks),
        )

    def _moved(self, operation: Operation, *, alone: bool = False) -> list[Moved]:
        service = self._runtime.fleet.service(operation.service, operation.environment)
        return moved_by(
            self._runtime.fleet, service, shared_writes.alone(operation.plan) if alone else operation.plan
        )

    def _everything(self) -> list[Moved]:
        known = (
            each
            for each in self._operations
            if (each.service, each.environment) in self._runtime.config.services
        )
        return [moved for each in known for moved in self._moved(each, alone=True)]
