"""How a card ends once its operations have, and which card is offered after it."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from backends.cancellation import gather
from backends.contract import BackendError
from bot.actions import slots
from bot.cards import groups, verdicts
from bot.domain.calls import Call, Options, call_on, together
from bot.domain.people import SYSTEM
from bot.domain.replies import Button, Refusal, call_button, say
from bot.operations.lifecycle import Lifecycle
from bot.operations.preview import CallRequest, Calls
from bot.operations.trail import record
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import ledger, lookups, outbox, queues
from bot.store.queues import Claim
from bot.store.tables import Card, Operation

PATIENCE = 5.0  # seconds that the last message waits for a reading


class Endings:
    def __init__(self, runtime: Runtime, tracker: Tracker) -> None:
        self._runtime, self._tracker, self._calls = runtime, tracker, Calls(runtime, tracker)

    async def end(self, claim: Claim[Card], operations: Sequence[Operation]) -> None:
        """The verdict of an operation that is alone on its card needs no summary."""
        card, state, summary = claim.row, operations[0].state, None
        if not card.is_single:
            live = await self._revisions(operations)
            async with self._runtime.store.read() as tx:
                regressed = await lookups.regressed(tx, operations)
            ran = [each for each in operations if each.outcome or each.id not in card.progress.accepted]
            state = _state({"failed" if each.id in regressed else each.state for each in ran})
            offers = [] if state == "succeeded" else await self._offers(ran, failed=state == "failed")
            summary = groups.ending(card, state, operations, live, regressed, self._runtime.clock.now())
            summary = summary.plus(buttons=offers)
        async with self._runtime.store.write() as tx:
            await Lifecycle(self._runtime).end(tx, await claim.current(tx), state, summary)

    async def offer_next(self, claim: Claim[Card], first: Operation) -> None:
        """A fresh preview of a card that went stale, or the card of the step that was to come next."""
        card, told = claim.row, None
        again = card.progress.preview_again
        try:
            await (self._preview_again(card, first) if again else self._preview_next(card))
        except Refusal as refusal:
            opening = "There is no fresh preview. " if again else "The next step has no card. "
            told = say(opening, refusal.reply.title, tone="unsure")
            told = told.plus(*refusal.reply.parts, buttons=refusal.reply.buttons)
        async with self._runtime.store.write() as tx:
            queues.release(tx, await claim.current(tx))
            if told:
                detail = {"follow_up": "preview-again" if again else "next", "reason": str(told)}
                await record(tx, first, "skipped", SYSTEM, detail)
                await outbox.post(tx, f"{card.key}:no-preview", card.thread, told, outbox.Priority.URGENT)

    async def _preview_again(self, card: Card, first: Operation) -> None:
        what = "a stale preview" if card.state == "stale" else "a change that missed its time"
        prepared = first.plan.prepared
        which = f" ({prepared.before} → {prepared.after})" if card.is_single else ""
        still_ahead = first.plan.run_at and first.plan.run_at > self._runtime.clock.now()
        call = self._at(card.call, first.plan.run_at if still_ahead else None)
        await self._preview(card, call, "replaces", f"This replaces {what}{which}.")

    def _at(self, call: Call, moment: datetime | None) -> Call:
        """For a fresh preview: at the same moment as before, or for now if that has come."""
        arguments = dict(call.arguments)
        if time := self._runtime.fleet.action(call.action).slot(slots.Time):
            arguments.pop(time.name, None)
            if moment:
                day = "tomorrow " if moment - self._runtime.clock.now() > timedelta(days=1) else ""
                arguments[time.name] = f"{day}{moment.astimezone(UTC):%H:%M} UTC"
        also = tuple(self._at(each, moment) for each in call.also)
        return call.model_copy(update={"arguments": arguments, "also": also})

    async def _preview_next(self, card: Card) -> None:
        first, *rest = card.call.then
        call, steps = first.model_copy(update={"then": tuple(rest)}), self._calls.steps_after(card.call)
        if card.state != "succeeded":
            raise Refusal(
                f"It was to follow a success, so this is not done: {steps}.",
                buttons=[call_button("preview", "Preview it anyway", call)],
            )
        try:
            await self._preview(
                card, call, "follows", f"This follows {card.plan.title}, which has succeeded."
            )
        except Refusal as refusal:
            raise Refusal(
                refusal.reply.title, f" Not done: {steps}.", buttons=refusal.reply.buttons
            ) from refusal

    async def _preview(self, card: Card, call: Call, relation: str, remark: str) -> None:
        origin = f"{card.id}:next"
        await self._calls.preview(
            CallRequest(call, card.requester, card.thread, origin, {relation: card.id}, (remark,))
        )

    async def _revisions(self, operations: Sequence[Operation]) -> dict[str, str]:
        """What each operation's service runs now."""
        live: dict[str, str] = {}

        async def read(operation: Operation) -> None:
            service = self._runtime.config.services.get((operation.service, operation.environment))
            with suppress(BackendError, TimeoutError):
                async with asyncio.timeout(PATIENCE):
                    if service and operation.plan.traits.verify == "rollout":
                        history = await self._tracker.catch_up(service)
                        live[operation.id] = history.periods[-1].version.revision

        await gather(*map(read, operations))
        return live

    async def _offers(self, operations: Sequence[Operation], *, failed: bool) -> list[Button]:
        # An operation that its own approval rolls back is left to that.
        done = [each for each in operations if each.outcome and not verdicts.rolls_back(each, each.outcome)]
        async with self._runtime.store.read() as tx:
            writes = await ledger.by(tx, [each.id for each in done])
        back = {
            (each.service, each.environment): call_on(each, "rollback", Options(changes=(own[0].id,)))
            for each in reversed(done)
            if (
                own := [
                    w
                    for w in writes
                    if (w.service, w.environment) == (each.service, each.environment) and not w.why_final
                ]
            )
        }
        buttons = (
            [call_button("rollback", "Roll back what was done", together([*back.values()]), "danger")]
            if back
            else []
        )
        if (rest := [each.call for each in operations if not each.outcome]) and not failed:
            last = max(each.wave for each in rest)
            earlier = [each.id for each in operations if each.outcome and each.call.wave < last]
            follows = tuple(dict.fromkeys((*rest[0].options.follows, *earlier)))
            rest = [each.with_options(follows=follows) for each in rest]
            buttons.append(call_button("preview", "Preview the rest", together(rest)))
        return buttons


def _state(states: set[str]) -> str:
    if states <= {"succeeded", "unverified"}:
        return "unverified" if "unverified" in states else "succeeded"
    return "failed" if "failed" in states else "stopped"
