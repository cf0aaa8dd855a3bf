"""Plans several changes, and stores them with the one card that shows them all."""

import asyncio
from collections.abc import Sequence

from backends.cancellation import gather
from bot.config.resolved import Service
from bot.domain.calls import Call, together
from bot.domain.history import GOOD
from bot.domain.plans import BatchPlan
from bot.domain.quantities import counted
from bot.domain.replies import NothingToDo, Refusal, call_button, flat, joined, line, listed, text
from bot.operations import batch_states, members, restrictions, shared_writes
from bot.operations.expansion import Expansion
from bot.operations.lifecycle import new_id, new_operation
from bot.operations.planning import CallRequest, Planned, Planning, check_room, withdraw_replaced
from bot.releases import records
from bot.runtime import Runtime
from bot.store.database import Transaction
from bot.store.tables import Batch

AT_ONCE = 6
MOST_NAMED = 8


class BatchPreviews:
    def __init__(self, runtime: Runtime, planning: Planning) -> None:
        self._runtime, self._planning = runtime, planning

    async def preview(self, request: CallRequest, expansion: Expansion) -> Batch:
        planned = await self._plan_all(request, expansion)
        _check_one_build(planned)
        names = [new_id() for _ in planned]
        planned = await shared_writes.joined(self._runtime.fleet, planned, names)
        place, remarks = await self._planning.place(planned, request)
        async with self._runtime.store.write() as tx:
            if known := await tx.first(Batch, origin=request.origin):
                return known
            await self._check_free(tx, planned, request)
            await withdraw_replaced(self._runtime, tx, request)
            waves = dict.fromkeys(each.call.wave for each in planned)
            plan = BatchPlan(
                title=_title(planned, expansion),
                name=expansion.name or next((e for e in planned if e.plan.confirm), planned[0]).service.name,
                typed=any(each.plan.confirm for each in planned),
                waves=tuple(
                    tuple(name for name, each in zip(names, planned, strict=True) if each.call.wave == wave)
                    for wave in waves
                ),
                left_out=tuple(expansion.left_out),
                notes=(*request.remarks, *remarks, *expansion.notes),
            )
            batch = Batch(
                id=new_id(), origin=request.origin, state="previewed", call=request.call, plan=plan,
                requester=request.actor, place=place, created_at=tx.now, expires_at=tx.now,
            )  # fmt: skip
            operations = []
            for name, each in zip(names, planned, strict=True):
                operation = new_operation(
                    self._runtime.fleet,
                    tx.now,
                    f"batch:{name}",
                    each.service,
                    each.call,
                    each.plan,
                    request.actor,
                    place,
                )
                operation.id, operation.batch = name, batch.id
                operations.append(operation)
            await batch_states.preview(
                self._runtime, tx, batch, operations, request.asked, request.response_url
            )
            tx.after_commit.append(
                self._runtime.telemetry.requests.labels(request.call.action, "previewed").inc
            )
        return batch

    async def _plan_all(self, request: CallRequest, expansion: Expansion) -> list[Planned]:
        turns = asyncio.Semaphore(AT_ONCE)

        async def one(service: Service, call: Call) -> Planned | Refusal:
            try:
                async with turns:
                    return await self._planning.plan(service, call, request)
            except Refusal as refusal:
                return refusal

        results = await gather(*(one(*each) for each in expansion.calls))
        planned = [each for each in results if isinstance(each, Planned)]
        last_wave, refused = max((each.call.wave for each in planned), default=0), []
        for (service, call), result in zip(expansion.calls, results, strict=True):
            if isinstance(result, Planned):
                continue
            words = flat(result.reply.title)
            if isinstance(result, NothingToDo) and call.wave < last_wave:
                await self._check_proven(service)
            if isinstance(result, NothingToDo):
                expansion.left_out.append(words.partition(". ")[0].removesuffix(".") + ".")
            elif call.options.changes:  # what cannot be undone is listed, and the rest still is
                expansion.left_out.append(f"{service}: {words}")
            else:
                refused.append((service, result))
        if refused:
            rows = [text(f"• {service}: ", each.reply.title) for service, each in refused[:MOST_NAMED]]
            more = [f"And {len(refused) - MOST_NAMED} more."] if refused[MOST_NAMED:] else []
            raise Refusal(
                joined(
                    [
                        f"There is no card, since {_names([each for each, _ in refused])} cannot take it.",
                        *rows,
                        *more,
                    ]
                )
            )
        if not planned:
            raise NothingToDo(
                joined(["There is nothing that I can change.", *expansion.left_out[: 2 * MOST_NAMED]])
            )
        return planned

    async def _check_proven(self, service: Service) -> None:
        """A wave that has nothing to do still vouches for the next."""
        async with self._runtime.store.read() as tx:
            live = (await records.history(tx, service)).live
        if not live or live.health not in GOOD:
            raise Refusal(
                f"{service} has that already, but is not known to be well on it, so no wave may follow."
            )

    async def _check_free(self, tx: Transaction, planned: Sequence[Planned], request: CallRequest) -> None:
        held: list[tuple[Planned, Refusal]] = []
        for each in planned:
            await check_room(tx, each.service)
            moved = members.moved_by(self._runtime.fleet, each.service, shared_writes.alone(each.plan))
            try:
                await restrictions.check_all(tx, moved, request.actor, slot=not each.plan.run_at)
            except restrictions.Held as refusal:
                held.append((each, refusal))
        if not held:
            return
        keys = [each.service for each, _ in held]
        # No wave goes ahead of one that is held.
        first = min(each.call.wave for each, _ in held)
        rest = [each for each in planned if each.service not in keys and each.call.wave <= first]
        narrower = together([each.call for each in rest]) if rest else None
        whole = Refusal(
            f"There is no card, since {_names(keys)} cannot be changed now.",
            buttons=[call_button("preview", f"Preview only the other {len(rest)}", narrower)]
            if narrower
            else [],
        )
        causes = dict.fromkeys(refusal.reply.title for _, refusal in held)
        raise whole.plus(*map(line, list(causes)[:MOST_NAMED]))


def _check_one_build(planned: Sequence[Planned]) -> None:
    builds: dict[str, Planned] = {}
    for each in planned:
        if each.call.action == "deploy" and (version := each.plan.prepared.version) and version.release:
            first = builds.setdefault(f"{each.service.name}:{version.revision}", each)
            if first.plan.prepared.version and first.plan.prepared.version.release != version.release:
                raise Refusal(
                    f"{version.revision} is one image for {first.service} and another for {each.service}. "
                    "One card ships one digest: copy the image across, or deploy to each by itself."
                )


def _names(services: Sequence[Service]) -> str:
    named = list(dict.fromkeys(map(str, services)))
    more = [f"{len(named) - 3} more"] if named[3:] else []
    return flat(listed([*named[:3], *more], "and"))


def _title(planned: Sequence[Planned], expansion: Expansion) -> str:
    services = list(dict.fromkeys(each.service.name for each in planned))
    places = list(dict.fromkeys(each.service.environment for each in planned))
    action = planned[0].call.action
    verb = "Roll back" if action == "rollback" else action.capitalize()
    what = flat(listed(services, "and")) if len(services) <= 3 else counted(len(services), "service")
    where = flat(listed(places, "and")) if len(places) <= 3 else counted(len(places), "environment")
    if expansion.period:
        return f"Roll back the changes {expansion.period} in {where}"
    return f"{verb} {expansion.name or what} in {where}"
