"""A card's worker. It gives each operation its turn, from wherever the last worker left off.

It writes to no platform: each operation has its own worker for that, and a verdict wakes this one.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

from bot.cards import groups, previews
from bot.domain.plans import UNSTARTED, EarlyEnd
from bot.domain.quantities import span
from bot.domain.replies import Piece, named, say, text, when
from bot.operations import open_cards, wave_checks
from bot.operations.card import approvers, asked, draw
from bot.operations.endings import Endings
from bot.operations.lifecycle import Lifecycle
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import lookups, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import Card, Operation


class Waves:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._lifecycle = runtime, Lifecycle(runtime)
        self._endings = Endings(runtime, tracker)

    async def run(self, claim: Claim[Card]) -> None:
        card = claim.row
        async with self._runtime.store.read() as tx:
            operations = await lookups.on_card(tx, card)
            regressed = {} if card.is_single else await lookups.regressed(tx, operations)
        if card.ended_at:
            return await self._endings.offer_next(claim, operations[0])
        if card.state == "previewed":
            return await self._remind_or_expire(claim, asked(operations))
        waiting = any(each.state in UNSTARTED for each in operations)
        running = any(each.state == "started" for each in operations)
        if not (waiting or running):
            return await self._endings.end(claim, asked(operations))
        if waiting and not card.progress.halted and (why := _why_no_more(card, operations, regressed)):
            return await self._halt(claim, "cancelled", why)
        if waiting and card.progress.halted and not running:  # the write that they were to share has ended
            return await self._halt(claim, "cancelled", card.progress.halted)
        unsure = [
            e for e in asked(operations) if e.state == "unverified" and e.id not in card.progress.accepted
        ]
        if waiting and unsure and not card.progress.halted:
            return await self._ask(claim, asked(operations), unsure[0])
        return await self._start_next(claim, asked(operations))

    async def _start_next(self, claim: Claim[Card], operations: Sequence[Operation]) -> None:
        card, by_name = claim.row, {each.id: each for each in operations}
        if void := open_cards.void(self._runtime, (each for each in operations if each.state == "approved")):
            if not void.waits:
                return await self._halt(claim, void.state, void.why)
            return await open_cards.look_again(self._runtime, claim)
        waves = [[by_name[name] for name in wave] for wave in card.plan.waves]
        number = next((at for at, wave in enumerate(waves) if not all(e.ended_at for e in wave)), 0)
        # An operation that is alone on its card is checked by its own write.
        alone = card.is_single and not card.call.options.follows
        if number > card.progress.checked and not (card.progress.halted or alone):
            if number and self._runtime.clock.now() > card.expires_at:
                why = text(f"The approval expired before wave {number + 1}, at ", when(card.expires_at), ".")
                return await self._halt(claim, "expired", why)
            if problem := await wave_checks.before_wave(self._runtime, waves, number, card.failures):
                return await self._halt(claim, *problem)
        lanes: dict[str, list[Operation]] = {}
        for operation in waves[number]:
            lanes.setdefault(operation.environment if len(waves) > 1 else "", []).append(operation)
        async with self._runtime.store.write() as tx:
            card = await claim.current(tx)
            card.failures, card.progress = 0, card.progress.model_copy(update={"checked": number})
            for lane in () if card.progress.halted else lanes.values():
                if name := next((each.id for each in lane if not each.ended_at), None):
                    operation = await tx.one(Operation, name)
                    if operation.state == "approved" and not (operation.due_at or operation.plan.written_by):
                        operation.expires_at = self._latest_start(card, lane)
                        tx.schedule(operation, tx.now)
            return queues.release(tx, card)

    def _latest_start(self, card: Card, lane: Sequence[Operation]) -> datetime:
        """An approval outlasts its expiry only while the card keeps moving, one operation after another."""
        moments = [card.expires_at]
        for before in lane:
            rules = self._runtime.fleet.rules(before.service, before.environment)
            if card.progress.continued_at:
                moments.append(card.progress.continued_at + rules.approval_expiry)
            if before.started_at and before.ended_at:
                # A verdict that came long after it was due shows that Handrail was not running.
                slowest = max(rules.approval_expiry, rules.verify.timeout + 2 * rules.verify.hold)
                moments.append(min(before.ended_at + rules.approval_expiry, before.started_at + slowest))
        return max(moments)

    async def _halt(self, claim: Claim[Card], state: EarlyEnd, *why: Piece) -> None:
        async with self._runtime.store.write() as tx:
            await self._lifecycle.halt(tx, await claim.current(tx), state, *why)

    async def _ask(self, claim: Claim[Card], operations: Sequence[Operation], unsure: Operation) -> None:
        subject, asked_at = f"{unsure.service} in {unsure.environment}", claim.row.progress.asked_at
        lasts = self._runtime.fleet.rules(unsure.service, unsure.environment).approval_expiry
        if asked_at and self._runtime.clock.now() >= asked_at + lasts:
            return await self._halt(claim, "expired", f"{subject} is unverified, and nobody said to go on.")
        async with self._runtime.store.write() as tx:
            card = await claim.current(tx)
            queues.release(tx, card, (asked_at or tx.now) + lasts)
            if not asked_at:
                card.progress = card.progress.model_copy(update={"asked_at": tx.now})
                told = say(
                    named(await approvers(tx, *operations)),
                    f": {subject} is unverified, so the rest waits. Press Continue by ",
                    when(tx.now + lasts), ", or it stops.", tone="unsure",
                ).plus(buttons=groups.steering(card))  # fmt: skip
                key = f"{card.key}:unsure:{unsure.id}"
                await outbox.post(tx, key, card.thread, told, outbox.Priority.URGENT)
                await draw(self._runtime, tx, card)
        return None

    async def _remind_or_expire(self, claim: Claim[Card], operations: Sequence[Operation]) -> None:
        rules = self._runtime.fleet.rules
        async with self._runtime.store.write() as tx:
            card = await claim.current(tx)
            if tx.now >= card.expires_at:
                waited = span(card.expires_at - card.created_at)
                why = f"It was not approved within {waited}. Ask again if it is still needed."
                return await self._lifecycle.halt(tx, card, "expired", why)
            who = previews.eligible(operations, await approvers(tx, *operations), rules)
            writable = not any(rules(each.service, each.environment).read_only for each in operations)
            if who and writable and not card.reminded:
                waits = f": {card.plan.title} is still waiting for approval, until "
                reminder = say(named(who), waits, when(card.expires_at), ".", tone="waiting")
                await outbox.post(tx, f"{card.key}:reminder", card.thread, reminder)
            card.reminded = True
            return queues.release(tx, card, card.expires_at)


def _why_no_more(card: Card, operations: Sequence[Operation], regressed: Mapping[str, str]) -> str | None:
    for each in operations:
        subject = f"{each.service} in {each.environment}"
        if each.id in regressed:
            return f"{subject} has failed since its verdict, so no more was started. {regressed[each.id]}"
        if each.state == "unverified":  # if its write is in doubt, so is that of any that shares it
            stops = any(e.plan.written_by == each.id and e.state in UNSTARTED for e in operations)
        else:
            stops = (
                bool(each.ended_at) and each.state != "succeeded" and each.id not in card.progress.accepted
            )
        if stops:
            how = "failed" if each.state == "failed" else f"ended as {each.state}"
            return f"{subject} {how}, so no more was started."
    return None
