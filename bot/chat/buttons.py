"""Buttons and forms. A button's value is only an id; what it means is looked up here."""

from datetime import datetime
from typing import assert_never

from bot.chat import bot_commands, forms, incident_commands, lock_commands, log_pages
from bot.chat.call_replies import CallReplies
from bot.chat.messages import Messages
from bot.chat.turn import Turn
from bot.config.resolved import Service
from bot.domain import meanings
from bot.domain.calls import Call
from bot.domain.place import Place
from bot.domain.replies import Refusal, Upload
from bot.operations import renames, restores
from bot.operations.approvals import NeedsTyping
from bot.operations.decisions import Decisions, find_operation
from bot.operations.follow_ups import resuming, timer_buttons
from bot.operations.policy import Policy
from bot.releases import charts
from bot.releases.tracker import Tracker
from bot.runtime import Runtime
from bot.store.tables import Card, Message, StoredMeaning

ON_A_CARD = (
    "approve",
    "deny",
    "cancel",
    "break_glass",
    "resume",
    "resume_anyway",
    "lock",
    "keep",
    "confirm",
    "stop",
    "continue",
    "details",
)


class Buttons:
    def __init__(self, runtime: Runtime, tracker: Tracker, replies: CallReplies, messages: Messages) -> None:
        self._runtime, self._replies, self._messages = runtime, replies, messages
        self._tracker = tracker

    async def handle(self, turn: Turn) -> None:
        incoming = turn.incoming
        if incoming.kind == "click" and incoming.action in ON_A_CARD:
            return await self._on_card(turn, incoming.action, incoming.value, {})
        async with self._runtime.store.read() as tx:
            stored = await tx.get(StoredMeaning, incoming.value)
            where = {"channel": incoming.channel, "ts": incoming.ts}
            message = (
                await tx.first(Message, order="id", **where) if incoming.channel and incoming.ts else None
            )
            if not stored:
                raise Refusal("That button is too old. Ask again in words.", private=True)
            # A stored meaning has the time at which it was last shown, on this message or on any other.
            turn.as_of = message.created_at if message and message.revision == 1 else stored.created_at
            meaning = await renames.as_meant(tx, stored.meaning, turn.as_of)
        return await self._act_on(turn, meaning)

    async def _act_on(self, turn: Turn, meaning: meanings.Meaning) -> None:
        runtime, incoming = self._runtime, turn.incoming
        if isinstance(meaning, meanings.FormMeaning) != (incoming.kind == "form"):
            raise Refusal("That button is not one of mine. Ask again in words.", private=True)
        match meaning:
            case meanings.MakeCall():
                call = meaning.call.with_options(as_of=turn.as_of)
                await self._call(turn, incoming.action, call, meaning.replaces)
            case meanings.AnswerQuestion():
                turn.place = meaning.place
                await self._messages.handle(turn, meaning.answer, answering=meaning.key)
            case meanings.ShowLogPage():
                await log_pages.turn_page(runtime, turn, meaning.snapshot, meaning.page)
            case meanings.SendLogFile():
                await log_pages.as_file(runtime, turn, meaning.snapshot)
            case meanings.Extend():
                await self._on_card(turn, "extend", meaning.operation, {}, meaning.ends)
            case meanings.RunIncidentCommand():
                await incident_commands.press(runtime, turn, meaning.incident)
            case meanings.RunCommand():
                await bot_commands.run(runtime, self._tracker, turn, meaning.text, self._messages.interpreter)
            case meanings.ShowChart():
                await self._chart(turn, runtime.fleet.service(meaning.service, meaning.environment))
            case meanings.SubmitRequest():
                turn.place = meaning.place
                action = runtime.fleet.action(incoming.answers.get("action", ""))
                await self._messages.handle(turn, forms.as_command(action, incoming.answers))
            case meanings.SubmitApproval():
                turn.place, typed = meaning.place, {"confirm": "", "reason": ""} | incoming.answers
                await self._on_card(turn, meaning.form, meaning.operation, typed, meaning.ends)
            case _:
                assert_never(meaning)

    async def _on_card(
        self, turn: Turn, action: str, name: str, typed: dict[str, str], ends: datetime | None = None
    ) -> None:
        runtime, turn.operation = self._runtime, name.partition(" ")[0]
        try:
            if ends:
                await timer_buttons.extend(runtime, name, ends, turn.user, typed.get("confirm"))
            elif action == "keep":
                await timer_buttons.keep(runtime, name, turn.user, typed.get("confirm"))
            elif action == "confirm":
                await restores.confirm(runtime, name, turn.user)
            elif action in ("resume", "resume_anyway"):
                await resuming.resume(runtime, self._tracker, name, turn.user, turn.key, typed.get("confirm"))
            elif action == "lock":
                await lock_commands.after_rollback(runtime, turn, *await find_operation(runtime, name))
            else:
                await _decide(await Decisions.on(runtime, name), turn, action, typed)
        except NeedsTyping as needs:
            form = forms.approval_form(needs.confirmation, break_glass=action == "break_glass")
            turn.open_form(
                form, meanings.SubmitApproval(form=action, operation=name, place=turn.place, ends=ends)
            )

    async def _chart(self, turn: Turn, service: Service) -> None:
        await Policy(self._runtime).may_read(service, turn.actor)
        if not (picture := await charts.error_rate_chart(self._runtime, service)):
            raise Refusal(
                f"The metrics have no error rate of {service} to draw for the last hour.", private=True
            )
        turn.upload(picture)

    async def _call(self, turn: Turn, action: str, call: Call, replaces: str | None) -> None:
        if not turn.place.channel:  # pressed on App Home
            turn.place = Place(channel=turn.user)
        origin = f"{turn.incoming.channel}/{turn.incoming.ts}/{turn.incoming.value}/{turn.user}"
        async with self._runtime.store.read() as tx:
            waiting = await tx.all(Card, state="previewed")
        if any(origin in other.origin and turn.key not in other.origin for other in waiting):
            raise Refusal("Your preview of that is already waiting in this thread.", private=True)
        await self._replies.carry_out(turn, call, {"button": action}, replaces=replaces, button=origin)


async def _decide(decisions: Decisions, turn: Turn, action: str, typed: dict[str, str]) -> None:
    if action == "approve":
        await decisions.approve(turn.user, typed.get("confirm"))
    elif action == "break_glass":
        await decisions.break_glass(turn.user, typed.get("reason"), typed.get("confirm"))
    elif action == "deny":
        await decisions.deny(turn.user)
    elif action in ("cancel", "stop"):
        await decisions.cancel(turn.user)
    elif action == "continue":
        await decisions.go_on(turn.user)
    else:
        card, content = decisions.card, await decisions.details(turn.user)
        file = Upload(name=f"changes-{card.id}.txt", title=card.plan.title, content=content)
        turn.upload(file, turn.place.under(card.key))
