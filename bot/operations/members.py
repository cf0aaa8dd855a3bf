"""The other services that one write moves. Each keeps its own policy, restrictions, slot and verdict."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from backends.contract import Address, AlsoMoved, BackendError, Prepared
from bot.config.resolved import Service
from bot.domain import traits
from bot.domain.calls import MOST_MEMBERS
from bot.domain.people import Actor
from bot.domain.plans import Member, Plan, reading
from bot.domain.quantities import counted
from bot.domain.replies import Refusal, text
from bot.releases import records
from bot.runtime import Fleet, Runtime
from bot.store import overrides
from bot.store.database import Transaction
from bot.store.tables import Operation


@dataclass(frozen=True)
class Moved:
    """One service that an operation moves, be it the one that was asked for or a member."""

    service: Service
    plan: Plan
    is_member: bool = False
    requester: Actor | None = None  # This is set where changes of several people are approved together.

    @contextmanager
    def explained(self) -> Iterator[None]:
        """A refusal about a service that nobody asked for must say why it has a say."""
        try:
            yield
        except Refusal as refusal:
            if self.is_member:
                title = text(f"This also moves {self.service}. ", refusal.reply.title)
                refusal.reply = refusal.reply.model_copy(update={"title": title})
                refusal.args = (str(refusal.reply),)
            raise


def moved_by(fleet: Fleet, service: Service, plan: Plan) -> list[Moved]:
    """`service` first. A member that has left the config has no rules any more."""
    found = [(fleet.config.services.get((each.service, each.environment)), each) for each in plan.members]
    moved = [Moved(service, plan), *(Moved(known, each.plan, True) for known, each in found if known)]
    return [
        replace(each, service=replace(each.service, rules=each.service.rules.for_plan(each.plan)))
        for each in moved
    ]


async def with_members(runtime: Runtime, service: Service, plan: Plan, *, puts_back: bool = False) -> Plan:
    """The plan, with all else that its write moves sorted into members and strangers."""
    if not plan.prepared.also:
        return plan
    fleet = runtime.fleet
    found: dict[tuple[str, str], AlsoMoved] = {}
    strangers = []
    for also in sorted(plan.prepared.also, key=lambda each: (each.anonymous, not each.certain)):
        keys = [key for key, each in fleet.bindings.items() if not each.addresses.isdisjoint(also.addresses)]
        others = [key for key in keys if key != (service.name, service.environment)]
        found |= {key: also for key in others if key not in found}
        if not others and not also.anonymous:
            doubt = "" if also.certain else " (perhaps)"
            moves = f"{also.change.before} → {also.change.after}{doubt}"
            strangers.append(f"{also.name}: {reading(also.reads) if also.reads else moves}")
    if (count := len(found) + len(strangers)) > MOST_MEMBERS:
        raise Refusal(
            f"This would move {count} other workloads, and one card covers at most {MOST_MEMBERS}. "
            f"Make the change yourself, or give {service.name} a tag or a config of its own."
        )
    async with runtime.store.read() as tx:
        members = [await _member(tx, fleet.config.services[key], plan, also) for key, also in found.items()]
    confirm = next(filter(None, (plan.confirm, *(each.plan.confirm for each in members))), None)
    return plan.model_copy(
        update={
            "members": tuple([await _remarked(runtime, each, plan, puts_back) for each in members]),
            "strangers": tuple(dict.fromkeys(strangers)),
            "confirm": confirm,
            "prepared": plan.prepared.model_copy(update={"also": ()}),
        }
    )


async def other_readers(
    runtime: Runtime, service: Service, fields: Iterable[Address]
) -> tuple[AlsoMoved, ...]:
    """By our own records, for a plan that no backend makes."""
    nothing, found = Prepared(steps=(), before="", after="", verify="write"), []
    async with runtime.store.read() as tx:
        for field in fields:
            for each in await overrides.readers(tx, service.target, field):
                binding = runtime.fleet.bindings.get((each.service, each.environment))
                if binding and (each.keys is None or field.path in each.keys):
                    found.append(
                        AlsoMoved(
                            name=each.service,
                            addresses=tuple(binding.addresses),
                            change=nothing,
                            certain=False,
                            anonymous=True,
                            reads=each.name,
                        )
                    )
    return tuple(found)


async def _remarked(runtime: Runtime, member: Member, plan: Plan, puts_back: bool) -> Member:
    """At the end of a timed value of config, another reader's instances may have started on it."""
    if not (lift := next((each for each in plan.lifts if each.address.source == member.reads), None)):
        return member
    async with runtime.store.read() as tx:
        rows = await overrides.above(tx, await overrides.stack(tx, member, lift.address), lift.onto)
        first = await tx.one(Operation, rows[0].operation if rows else lift.operation)
    if puts_back and any(each.service == member.service for each in rows):
        return member.model_copy(update={"remark": f"reads {member.reads} too, and is restarted next"})
    with suppress(BackendError):
        seen = await runtime.fleet.bindings[member.service, member.environment].observer.observe()
        since = first.started_at or first.created_at
        if late := [each for each in seen.instances if (each.ready_since or since) >= since]:
            remark = (
                f"{reading(lift.address.source)}. It has {counted(len(late), seen.noun)} that may still use "
                f'the timed value. To end that, say "restart {member.service} in {member.environment}"'
            )
            return member.model_copy(update={"remark": remark})
    return member


async def _member(tx: Transaction, service: Service, lead: Plan, also: AlsoMoved) -> Member:
    if also.reads or not lead.traits.of_workload:
        plan = Plan(title=lead.title, prepared=also.change, traits=traits.reader(lead.traits))
        names = {"service": service.name, "environment": service.environment}
        remark = "" if also.reads else also.change.after
        return Member(**names, plan=plan, certain=False, reads=also.reads, remark=remark)
    history = await records.history(tx, service)
    usual = (history.last_stable, *history.targets[:1])
    target = history.named(also.change.after)
    barrier = history.barrier_crossed_by(target.version if target else None)
    plan = Plan(
        title=f"{'Roll back' if lead.traits.goes_back else 'Deploy'} {service.name}",
        prepared=also.change,
        traits=traits.member(lead.traits, routine=target is not None and target in usual),
        confirm=f"{service}: {barrier}" if barrier else None,
    )
    return Member(service=service.name, environment=service.environment, plan=plan, certain=also.certain)


def check_covered(parent: Plan, child: Plan) -> None:
    """A follow-up skips policy, so it may move only what the approved card named."""

    def names(plan: Plan) -> set[str]:
        known = {f"{each.service} in {each.environment}" for each in plan.members}
        return known | {each.partition(": ")[0] for each in plan.strangers}

    if more := sorted(names(child) - names(parent)):
        raise Refusal(f"It would now move {', '.join(more)} too, which the approval does not cover.")


def alone(plan: Plan) -> Plan:
    """Without the members that were asked for too, since each of those answers for itself."""
    return plan.model_copy(update={"members": tuple(each for each in plan.members if not each.operation)})
