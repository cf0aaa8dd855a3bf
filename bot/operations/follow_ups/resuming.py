"""What Resume sync does. It applies Git to all that the paused owner syncs, so each of those has its say."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from backends.cancellation import gather
from backends.contract import BackendError, Observation, Prepared, Undo
from bot.cards import verdicts
from bot.config.resolved import Service
from bot.domain import traits
from bot.domain.people import Actor
from bot.domain.plans import OPEN_STATES, Member, Plan
from bot.domain.replies import Button, Refusal, text
from bot.operations import approvals, members, restrictions
from bot.operations.approvals import Confirmation
from bot.operations.decisions import find_operation
from bot.operations.follow_ups import covered, pauses
from bot.operations.policy import Policy
from bot.operations.steering import Proposal, agreed
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import lookups
from bot.store.database import Transaction
from bot.store.tables import Operation

TYPED = "!"  # This ends the mark of differences for which the name must be typed.


@dataclass(frozen=True)
class Outlook:
    """What the next sync does to one service."""

    service: Service
    resume: Prepared
    direct: Sequence[Operation]  # our changes since the pause that were no commits, oldest first

    @property
    def dropped(self) -> Sequence[Operation]:
        return () if self.resume.in_sync else self.direct

    def words(self, *, elsewhere: bool = False) -> str:
        if elsewhere and self.service.rules.readers is not None:
            return "The sync changes it to what Git has."
        changes = (
            f"{e.plan.title} ({e.plan.prepared.before} → {e.plan.prepared.after})" for e in self.direct
        )
        listed = f" of this: {'; '.join(changes)}" if self.direct else ""
        return " ".join(self.resume.losses) or f"The next sync undoes whatever Git does not have{listed}."

    def member(self, resume: Plan) -> Member:
        nothing = Prepared(steps=(), before=self.resume.before, after=self.resume.after, verify="write")
        return Member(
            service=self.service.name,
            environment=self.service.environment,
            plan=Plan(title=resume.title, prepared=nothing, traits=traits.resume_sync(self.resume)),
            certain=False,
            remark=self.words(elsewhere=True),
        )


async def resume(
    runtime: Runtime, tracker: Tracker, value: str, user: str, origin: str, typed: str | None
) -> None:
    """`value` names the change that paused the sync. A mark of the differences that were shown may follow."""
    name, _, shown = value.partition(" ")
    paused, service = await find_operation(runtime, name)
    actor, policy = Actor(user=user), Policy(runtime)
    try:
        beside = await _of_the_same_owner(runtime, tracker, service)
        await policy.may_withdraw([service, *beside], paused.plan, paused.requester, user, "resume this sync")
        if shown.endswith(TYPED):  # The form is opened first, since reading Git may outlast its trigger.
            risk = "The sync deletes for good what the message names."
            title = f"Resume the sync of {service}"
            approvals.check_typed(Confirmation(name, title, service.name, risk), typed)
        plan, outlooks = await _plan(runtime, paused, service, beside, actor)
    except BackendError as error:
        raise Refusal(str(error)) from error

    deed, button = text(f"resume the automatic sync of {service}"), verdicts.resume_button(paused)
    dropped = [each for outlook in outlooks for each in outlook.dropped]
    if mark := _mark(outlooks):
        await policy.may_read(service, actor)
        button = Button(
            action="resume_anyway", label="Resume and apply Git", value=f"{name} {mark}", style="danger"
        )
        if shown != mark:
            changed = "The differences have changed since that button was shown. " if shown else ""
            raise Refusal(
                f"I have not resumed the sync of {service}. {changed}{_differences(outlooks)} "
                "To keep what runs now, commit it, then press Resume again.",
                buttons=[button],
            )
        deed += text(", although Git differs from what runs")
    # No change of ours speaks for a service whose data or workload is deleted, so its approvers are asked.
    losing = [each.member(plan) for each in outlooks[1:] if each.resume.deletes]
    pause = paused.model_copy(
        update={"plan": paused.plan.model_copy(update={"members": (*paused.plan.members, *losing)})}
    )
    steered = [pause, *(each for each in dropped if each.id != name)]
    if not await agreed(runtime, Proposal(steered, f"resume {button.value}", deed, button), user):
        return
    async with runtime.store.write() as tx:
        if await tx.first(Operation, parent=name, state=OPEN_STATES):
            raise Refusal("A follow-up to that change is under way. Wait for its verdict.", private=True)
        await covered.start(runtime, tx, paused, service, "resume", plan, origin, actor)


async def _plan(
    runtime: Runtime, paused: Operation, service: Service, beside: Sequence[Service], actor: Actor
) -> tuple[Plan, list[Outlook]]:
    """With the outlook of the service, and then of each other one that the sync changes."""
    async with runtime.store.read() as tx:
        if await pauses.has_ended(tx, paused):
            raise Refusal(
                "That pause has ended, so I did nothing. `handover` lists any later one.", private=True
            )
    undo = Undo(record=paused.plan.prepared.resume or {})
    plan = await covered.plan(runtime, service, "Resume sync of", undo, traits.resume_sync)
    beside = beside if plan.prepared.syncs_others else []
    theirs = await gather(*(runtime.fleet.binding(each).prepare(undo) for each in beside))
    async with runtime.store.read() as tx:
        own = await _outlook(tx, paused, service, plan.prepared)
        others = [await _outlook(tx, paused, *each) for each in zip(beside, theirs, strict=True)]
        others = [each for each in others if each.resume.losses or each.dropped]
        warnings = (*(() if own.resume.in_sync else [own.words()]), *own.resume.deletes)
        plan = plan.model_copy(
            update={"warnings": warnings, "members": tuple(e.member(plan) for e in others)}
        )
        await restrictions.check_all(tx, members.moved_by(runtime.fleet, service, plan), actor, slot=False)
    return plan, [own, *others]


def _mark(outlooks: Sequence[Outlook]) -> str | None:
    """It stands for all that a person agrees to. It is None if Git is not known to differ."""
    deletes = [said for each in outlooks for said in each.resume.deletes]
    known = [
        *(said for each in outlooks for said in each.resume.losses),
        *outlooks[0].resume.warnings,
        *deletes,
    ]
    dropped = [operation.id for each in outlooks for operation in each.dropped]
    digest = hashlib.sha256(repr((known, dropped)).encode()).hexdigest()[:12]
    return digest + (TYPED if deletes else "") if known else None


def _differences(outlooks: Sequence[Outlook]) -> str:
    own, *others = outlooks
    told = [*own.resume.losses, *own.resume.deletes, *own.resume.warnings]
    for each in others:
        deletes = [said for said in each.resume.deletes if said not in told]
        told += [f"{each.service}: {each.words(elsewhere=True)}", *deletes]
    return " ".join(told)


async def _of_the_same_owner(runtime: Runtime, tracker: Tracker, service: Service) -> list[Service]:
    async def owner(each: Service) -> str | None:
        try:
            seen = tracker.latest.seen(each) or await tracker.latest.read(each)
        except BackendError:
            return None
        return seen.owner if isinstance(seen, Observation) else None

    ours = (await tracker.latest.read(service)).owner
    beside = [e for e in runtime.config.services.values() if e.backend == service.backend and e != service]
    return [each for each in beside if ours and await owner(each) == ours]


async def _outlook(tx: Transaction, paused: Operation, service: Service, resume: Prepared) -> Outlook:
    direct = [
        each
        for each in reversed(await lookups.latest(tx, service.name, service.environment))
        if each.created_at >= paused.created_at and each.progress.receipts and each.plan.addresses
        if not (each.plan.prepared.shared or each.plan.prepared.diff or each.parent)
    ]
    return Outlook(service, resume, direct)
