"""Loads and saves release records, and says what outsiders did to a service."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from backends.contract import Binding, Json, Observation, Version
from bot.actions.history import entry
from bot.config.resolved import Service
from bot.domain.history import History, describe
from bot.domain.people import SYSTEM
from bot.domain.progress import Outcome, Watch
from bot.domain.replies import Text, bold, flat, line, member, say, text
from bot.releases import outages, reverts, tracking
from bot.releases.ledger import workloads
from bot.releases.tracking import Ours, Record
from bot.store import audit, incidents, lookups, outbox
from bot.store.database import Transaction
from bot.store.tables import Operation, PeriodRow, Workload

KEPT_IN_MIND = 100  # periods; older ones stay in the database


@dataclass(frozen=True)
class Loaded:
    service: Service
    workload: Workload | None
    rows: Sequence[PeriodRow]
    running: Sequence[Operation]

    @property
    def ours(self) -> Ours | None:
        rollouts = (
            each
            for each in self.running
            if each.plan.traits.verify == "rollout" or each.plan.traits.in_history
        )
        return next((Ours(each.id, each.requester.user, each.plan) for each in rollouts), None)

    @property
    def record(self) -> Record | None:
        if not (row := self.workload):
            return None
        return Record(
            row.identity,
            row.generation,
            row.replicas,
            row.watch,
            tuple(each.period for each in self.rows),
            row.state,
        )


async def period_rows(tx: Transaction, service: Service) -> Sequence[PeriodRow]:
    rows = await tx.all(
        PeriodRow, order="-id", limit=KEPT_IN_MIND, service=service.name, environment=service.environment
    )
    return rows[::-1]


async def history(tx: Transaction, service: Service) -> History:
    return History([row.period for row in await period_rows(tx, service)], tx.now)


async def barriers_to_fallback(tx: Transaction, service: Service, operation: Operation) -> tuple[str, ...]:
    target = operation.plan.on_failure
    return tuple((await history(tx, service)).barriers_back_to(target)) if isinstance(target, Version) else ()


async def load(tx: Transaction, service: Service) -> Loaded:
    running = await lookups.running(tx, service.name, service.environment)
    workload = await tx.get(Workload, (service.name, service.environment))
    return Loaded(service, workload, await period_rows(tx, service) if workload else (), running)


async def save(tx: Transaction, loaded: Loaded, record: Record, seen: Observation, binding: Binding) -> None:
    service, before = loaded.service, loaded.record
    names: Json = {"service": service.name, "environment": service.environment}
    state: Json = {name: getattr(record, name) for name in ("identity", "generation", "replicas", "watch")}
    state |= {"state": record.state, "addresses": tuple(sorted(binding.addresses))}
    await workloads.note(tx, service, before, record, seen, loaded.running, binding.observer.compare)
    tx.add(loaded.workload.sqlmodel_update(state) if loaded.workload else Workload(**names, **state))
    for row, period in zip(loaded.rows, record.periods, strict=False):
        if row.period != period:
            row.period = period
    begun = record.periods[len(loaded.rows) :]
    for period in begun:
        tx.add(PeriodRow(**names, period=period))
        if not period.operation:
            detail = {
                "change": "rollback" if period.revert else period.kind,
                "revision": period.version.revision,
                "release": period.release,
                "tool": period.version.tool,
                "began": period.began.isoformat(),
                "differences": [describe(difference) for difference in period.differences],
            }
            await report(
                tx, service, entry(period, History([period], tx.now)).happening, detail, quietly=not before
            )
    if before:
        await reverts.report(tx, service, before, record, seen)
    if not before or loaded.running:
        return
    if before.replicas != record.replicas and not seen.autoscaler:
        await report(
            tx, service, text(f"scaled from {before.replicas} to {record.replicas}"), {"change": "scale"}
        )
    if not begun and before.watch.rollout != record.watch.rollout:
        await report(tx, service, text("restarted"), {"change": "restart"})


async def conclude(
    tx: Transaction,
    service: Service,
    operation: Operation,
    seen: Observation,
    binding: Binding,
    outcome: Outcome,
    watch: Watch,
) -> None:
    """Hand an operation's result to the record, in the transaction that gives its verdict."""
    loaded = await load(tx, service)
    if tracking.is_late(loaded.record, seen):
        return
    record = tracking.note_version(loaded.record, seen, loaded.ours, binding.observer.compare, tx.now)
    if operation.plan.traits.verify == "rollout" and not seen.schedule:
        record = tracking.note_verdict(record, operation.id, outcome, watch, tx.now)
    if seen.schedule:
        record = tracking.note_runs(record, seen.schedule)
    if outcome.verdict == "failed":
        outage = outages.told_with_failure(record.watch.outage, seen, tx.now)
        record = replace(record, watch=record.watch.model_copy(update={"outage": outage}))
    await save(tx, loaded, tracking.note_state(record, seen), seen, binding)


async def report(
    tx: Transaction, service: Service, happening: Text, detail: Json, *, quietly: bool = False
) -> None:
    detail = detail | {"summary": flat(happening)}
    noted = await audit.append(
        tx, "observed", SYSTEM, detail, service=service.name, environment=service.environment
    )
    if quietly:
        return
    news = say(bold(str(service)), " was changed outside Handrail: ", happening, ".")
    await incidents.mirror(tx, service.name, service.environment, f"observed:{noted.key}", news)
    for lock in await lookups.locks_on(tx, service.name, service.environment):
        ping = say(member(lock.owner), ", something landed despite your lock.", tone="alarm").plus(
            line(news.title)
        )
        await outbox.post(
            tx, f"observed:{noted.key}:{lock.service}", lock.place, ping, outbox.Priority.URGENT
        )
