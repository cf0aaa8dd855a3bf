"""Gives every stored request an answer, and is the one place where errors become replies."""

import logging
import secrets
from datetime import timedelta

from bot.chat import bot_commands, context, edits, forms, home, incident_commands
from bot.chat.buttons import ON_A_CARD, Buttons
from bot.chat.call_replies import CallReplies
from bot.chat.messages import Messages
from bot.chat.turn import Turn
from bot.domain.meanings import SubmitRequest
from bot.domain.quantities import span
from bot.domain.replies import Refusal
from bot.domain.requests import LONGEST_TEXT
from bot.language import Interpreter, may_be_for_a_card
from bot.operations import trail
from bot.operations.policy import CannotTell, Policy, barred
from bot.operations.preview import Calls
from bot.operations.reads import Reads
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store import audit, queues, threads
from bot.store.database import StoreError, Transaction
from bot.store.queues import Claim, LeaseLost
from bot.store.tables import Operation, Request
from bot.store.workers import backoff

log = logging.getLogger(__name__)
TOO_OLD = timedelta(minutes=5)
LOOKUP_TRIES = 3


class Router:
    def __init__(self, runtime: Runtime, tracker: Tracker, interpreter: Interpreter) -> None:
        self._runtime, self._policy, self._reads = runtime, Policy(runtime), Reads(runtime, tracker)
        self._tracker = tracker
        replies = CallReplies(runtime, Calls(runtime, tracker), self._reads)
        self.messages = Messages(runtime, replies, interpreter)
        self._buttons = Buttons(runtime, tracker, replies, self.messages)

    async def handle(self, claim: Claim[Request]) -> None:
        request = claim.row
        turn = Turn(request.key, request.body, request.body.place, claim.taken_over or request.failures > 0)
        turn.operation = request.body.value if request.body.action in ON_A_CARD else None
        try:
            if request.body.thread or request.body.kind in ("click", "shortcut"):
                turn.place = await threads.canonical(self._runtime.store, turn.place)
            await self._answer(turn, request)
            return await self._commit(claim, turn)
        except (StoreError, LeaseLost):
            raise
        except Refusal as refusal:
            if isinstance(refusal, CannotTell) and request.failures < LOOKUP_TRIES:
                return await self._try_later(claim, refusal.wait)
            problem = refusal
        except Exception:
            reference = secrets.token_hex(4)
            log.exception("Request failed, reference %s", reference)
            problem = Refusal(
                f"Something went wrong on my side. My log has the cause under reference {reference}."
            )
        turn.effects.clear()
        self._refuse(turn, problem)
        return await self._commit(claim, turn)

    async def _answer(self, turn: Turn, request: Request) -> None:
        incoming, runtime = turn.incoming, self._runtime
        if incoming.kind == "post":
            return context.remember_post(turn, self.messages.interpreter)
        if incoming.outsider:
            raise barred("outsider")
        turn.timezone = (
            await self._policy.admit(turn.user, fresh=incoming.kind in ("click", "form"))
        ).timezone
        if incoming.kind == "home":
            return await home.show(runtime, self._reads, turn)
        if incoming.edit and not await edits.withdraw_cards(runtime, turn):
            return None
        age = runtime.clock.now() - (incoming.sent_at or request.created_at)
        if age > TOO_OLD:
            raise Refusal(
                f"This reached me {span(age)} late, so I did nothing. Ask again if it is still needed."
            )
        if incoming.too_long:
            raise Refusal(
                f"That is over {LONGEST_TEXT:,} characters, so I did not read it. Ask in a sentence or two."
            )
        if incoming.kind in ("click", "form"):
            await self._buttons.handle(turn)
            if not (incoming.channel if incoming.kind == "click" else turn.place.channel):  # on App Home
                await home.show(runtime, self._reads, turn)
        elif incoming.kind == "shortcut":
            await incident_commands.add_message(runtime, turn)
        elif incoming.kind == "command" and not incoming.text:
            turn.open_form(
                forms.request_form(runtime.config.catalogue, runtime.fleet.actions),
                SubmitRequest(place=turn.place),
            )
        elif not incoming.addressed:
            # Asked again, since the reply ahead of it may have closed the question that let it in.
            for_a_card = may_be_for_a_card(incoming.text)
            if await threads.awaits(
                runtime.store, turn.place, turn.user, incoming.text, about_a_card=for_a_card
            ):
                await self.messages.handle(turn, incoming.text)
        elif not await bot_commands.run(
            runtime, self._tracker, turn, incoming.text, self.messages.interpreter
        ):
            await self.messages.handle(turn, incoming.text)
        return None

    def _refuse(self, turn: Turn, refusal: Refusal) -> None:
        incoming = turn.incoming
        if incoming.kind == "home":
            return home.publish(turn, refusal.reply)
        if not incoming.addressed or incoming.kind == "post":
            return None
        turn.refuse(refusal)

        async def record(tx: Transaction) -> None:
            card = await tx.get(Operation, turn.operation) if turn.operation else None
            detail = {
                "text": incoming.text,
                "button": incoming.action,
                "channel": incoming.channel,
                "reason": str(refusal),
            }
            if card:
                await trail.record(tx, card, "refused", turn.user, detail)
            else:
                await audit.append(tx, "refused", turn.user, detail)

        turn.effects.append(record)
        self._runtime.telemetry.requests.labels("none", "refused").inc()
        return None

    async def _try_later(self, claim: Claim[Request], wait: timedelta) -> None:
        async with self._runtime.store.write() as tx:
            request = await claim.current(tx)
            queues.release(tx, request, tx.now + max(wait, backoff(request.failures)))
            request.failures += 1

    async def _commit(self, claim: Claim[Request], turn: Turn) -> None:
        async with self._runtime.store.write() as tx:
            await claim.finish(tx)
            for effect in turn.effects:
                await effect(tx)
