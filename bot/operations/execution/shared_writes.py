"""Where several changes of one wave can be a single write, such as one commit, makes them so."""

from collections.abc import Sequence
from dataclasses import replace

from backends.contract import BackendError, Prepared
from bot.domain.plans import Member
from bot.domain.replies import Refusal
from bot.operations.card import Planned
from bot.runtime import Fleet


async def joined(fleet: Fleet, planned: Sequence[Planned]) -> list[Planned]:
    found = [_without_the_others(each, planned) for each in planned]
    sharing: dict[tuple[int, str], list[int]] = {}
    for at, each in enumerate(found):
        if (write := each.plan.prepared.shared) and fleet.binding(each.service).join:
            sharing.setdefault((each.call.wave, write.place), []).append(at)
    for lead, *others in sharing.values():
        if not others:
            continue
        first = await _joint(fleet, [found[at] for at in (lead, *others)])
        done, shared = {step.description for step in first.steps}, first.shared.steps if first.shared else 0
        for at in others:  # One application needs one sync, but each service has to wait for it.
            prepared = found[at].plan.prepared
            own = [step for step in prepared.steps[shared:] if step.waits or step.description not in done]
            done.update(step.description for step in own)
            prepared = prepared.model_copy(update={"steps": (*prepared.steps[:shared], *own)})
            found[at] = _with(found[at], prepared=prepared, written_by=found[lead].id)
        carried = [_as_member(found[at]) for at in others]
        found[lead] = _with(found[lead], prepared=first, members=(*found[lead].plan.members, *carried))
    return found


async def _joint(fleet: Fleet, parts: Sequence[Planned]) -> Prepared:
    async def including(part: Planned, joint: Prepared) -> Prepared:
        join = fleet.binding(part.service).join
        assert join
        try:
            return await join(part.plan.prepared, joint)
        except BackendError as error:
            raise Refusal(str(error), " Nothing was changed.") from error

    joint = parts[0].plan.prepared
    for part in parts:
        joint = await including(part, joint)
    for part in parts[:-1]:
        if await including(part, joint) != joint:
            raise Refusal(
                f"{part.service} shares its value with another service here, and they want different ones. "
                "Ask for one of them."
            )
    return joint


def _with(planned: Planned, **changes: object) -> Planned:
    return replace(planned, plan=planned.plan.model_copy(update=changes))


def _as_member(planned: Planned) -> Member:
    """So that its locks, policy and slot are checked in the very transaction that lets the write go."""
    service, prepared = planned.service, planned.plan.prepared.model_copy(update={"steps": (), "diff": ""})
    plan = planned.plan.model_copy(update={"prepared": prepared, "members": ()})
    return Member(service=service.name, environment=service.environment, plan=plan, operation=planned.id)


def _rereads(planned: Planned, source: str) -> bool:
    plan = planned.plan
    return plan.traits.verify == "rollout" or any(e.source == source for e in (*plan.addresses, *plan.keeps))


def _without_the_others(own: Planned, planned: Sequence[Planned]) -> Planned:
    """What it moves needs no second operation if the card has it anyway, or an earlier one moves it."""
    kept = []
    earlier = planned[: planned.index(own)]
    for member in own.plan.members:
        key = member.service, member.environment
        same = [each for each in planned if (each.service.name, each.service.environment) == key]
        if member.reads:  # a change of its count does not say what becomes of its config
            same = [each for each in same if _rereads(each, member.reads)]
        if same and member.certain and all(each.call.wave != own.call.wave for each in same):
            raise Refusal(
                f"The change to {own.service} also moves {same[0].service}, which belongs to another wave. "
                "Give each a value of its own in Git, or put them in one wave."
            )
        taken = any(
            (m.service, m.environment) == key and m.certain for each in earlier for m in each.plan.members
        )
        kept += [] if same or taken else [member]
    return _with(own, members=tuple(kept))
