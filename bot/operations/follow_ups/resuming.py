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
from bot.operations import members, restrictions
from bot.operations.decisions import find_operation
from bot.operations.follow_ups import covered
from bot.operations.policy import Policy
from bot.operations.steering import Proposal, agreed
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import lookups
from bot.store.database import Transaction
from bot.store.tables import Operation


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


async def resume(runtime: Runtime, tracker: Tracker, value: str, user: str, origin: str) -> None:
    """`value` names the change that paused the sync. A mark of the differences that were shown may follow."""
    name, _, shown = value.partition(" ")
    paused, service = await find_operation(runtime, name)
    actor, policy, undo = Actor(user=user), Policy(runtime), Undo(record=paused.plan.prepared.resume or {})
    try:
        beside = await _of_the_same_owner(runtime, tracker, service)
        await policy.may_withdraw([service, *beside], paused.plan, paused.requester, user, "resume this sync")
        plan = await covered.plan(runtime, service, "Resume sync of", undo, traits.resume_sync)
        beside = beside if plan.prepared.syncs_others else []
        theirs = await gather(*(runtime.fleet.binding(each).prepare(undo) for each in beside))
    except BackendError as error:
        raise Refusal(str(error)) from error
    async with runtime.store.read() as tx:
        own = await _outlook(tx, paused, service, plan.prepared)
        others = [await _outlook(tx, paused, *each) for each in zip(beside, theirs, strict=True)]
        others = [each for each in others if each.resume.losses or each.dropped]
        plan = _with_outlooks(plan, own, others)
        await restrictions.check_all(tx, members.moved_by(runtime.fleet, service, plan), actor, slot=False)

    deed, button = text(f"resume the automatic sync of {service}"), verdicts.resume_button(paused)
    if differences := [each for e in (own, *others) for each in e.resume.losses] + [*own.resume.warnings]:
        await policy.may_read(service, actor)
        dropped = [e.id for each in (own, *others) for e in each.dropped]
        mark = hashlib.sha256(repr((differences, dropped)).encode()).hexdigest()[:12]
        button = Button(
            action="resume_anyway", label="Resume and apply Git", value=f"{name} {mark}", style="danger"
        )
        if shown != mark:  # No form asks this, since reading Git may outlast a trigger.
            told = [own.words()] if own.resume.losses else []
            told += [f"{each.service}: {each.words(elsewhere=True)}" for each in others]
            raise Refusal(
                f"I have not resumed the sync of {service}. ",
                "The differences have changed since that button was shown. " if shown else "",
                " ".join([*told, *own.resume.warnings]),
                " To keep what runs now, commit it, then press Resume again.",
                buttons=[button],
            )
        deed += text(", although Git differs from what runs")
    steered = {each.id: each for each in (paused, *(e for one in (own, *others) for e in one.dropped))}
    if not await agreed(runtime, Proposal([*steered.values()], f"resume {button.value}", deed, button), user):
        return
    async with runtime.store.write() as tx:
        if await tx.first(Operation, parent=name, state=OPEN_STATES):
            raise Refusal("A follow-up to that change is under way. Wait for its verdict.", private=True)
        await covered.start(runtime, tx, paused, service, "resume", plan, origin, actor)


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


def _with_outlooks(plan: Plan, own: Outlook, others: Sequence[Outlook]) -> Plan:
    moved = [
        Member(
            service=each.service.name,
            environment=each.service.environment,
            plan=Plan(
                title=plan.title,
                prepared=Prepared(
                    steps=(), before=each.resume.before, after=each.resume.after, verify="write"
                ),
                traits=traits.resume_sync(each.resume),
            ),
            certain=False,
            remark=each.words(elsewhere=True),
        )
        for each in others
    ]
    warnings = () if own.resume.in_sync else (own.words(),)
    return plan.model_copy(update={"warnings": warnings, "members": tuple(moved)})
