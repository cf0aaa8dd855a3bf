"""Hands a call to `bot.operations`, and puts what comes back into the conversation."""

from backends.contract import Json
from bot.actions.logs import LogsReport
from bot.actions.status import Status
from bot.cards.verdicts import chart_button
from bot.chat import log_pages
from bot.chat.turn import Turn
from bot.domain.calls import Call
from bot.domain.replies import Part, Refusal, channel, link_to, member, note, say, text
from bot.operations import unlisted
from bot.operations.policy import CannotTell, Policy
from bot.operations.preview import CallRequest, Calls
from bot.operations.reads import Reads, named_by
from bot.runtime import Runtime, UnknownService
from bot.store import threads


class CallReplies:
    def __init__(self, runtime: Runtime, calls: Calls, reads: Reads) -> None:
        self._runtime, self._calls, self._reads, self._policy = runtime, calls, reads, Policy(runtime)

    async def carry_out(
        self,
        turn: Turn,
        call: Call,
        detail: Json,
        *,
        remarks: tuple[str, ...] = (),
        replaces: str | None = None,
        button: str = "",
    ) -> None:
        """`button` marks the operation's origin, so that a double click can be noticed."""
        request = CallRequest(
            call,
            turn.actor,
            turn.place,
            turn.next_key(f"call{button}"),
            detail,
            remarks,
            turn.incoming.response_url,
            replaces,
            turn.repeated,
        )
        try:
            if self._runtime.fleet.action(call.action).changes:
                card = await self._calls.preview(request)
                if moved := card.place.channel != turn.place.channel:
                    where = text(channel(card.place.channel), ": ", link_to(card.plan.title, card.key))
                    turn.answer(say("Approvers cannot see this DM, so the card is in ", where))
                if moved or (turn.incoming.direct and not turn.place.thread):
                    self._remember(turn, card.call, None, operation=card.id)
            else:
                await self._read(turn, request)
        except CannotTell:
            raise
        except Refusal as refusal:  # the other request of the same message may still be answered
            refused = refusal
            if isinstance(refusal, UnknownService):
                refusal.plus(*await self.lines_to_add(refusal.word, turn))
            turn.refuse(refusal)
            if call.then:
                turn.answer(say(f"What was to follow has no card either: {self._calls.steps_after(call)}."))
            turn.effects.append(lambda tx: self._calls.note(tx, request, refused))
            self._remember(turn, call, None)  # "make that 10" corrects a refused request too

    async def lines_to_add(self, word: str, turn: Turn) -> tuple[Part, ...]:
        return await unlisted.lines_to_add(self._runtime, self._reads, word, turn.actor)

    async def _read(self, turn: Turn, request: CallRequest) -> None:
        if self._runtime.fleet.action(request.call.action).needs == "logs":
            for service in named_by(self._runtime.fleet, request.call):
                await self._policy.may_show_logs(service, turn.place.channel)
        report = await self._reads.read(request.call, turn.actor)
        excluded = ", ".join(request.call.excluded)
        footer = [
            *([note(f"Left out, as asked: {excluded}.")] if excluded else []),
            *map(note, request.remarks),
            *([note("Asked by ", member(turn.user))] if turn.unseen else []),
        ]
        if isinstance(report, LogsReport):
            key = await log_pages.first_page(turn, report, footer)
        else:
            reply = report.reply().plus(*footer)
            if (
                isinstance(report, Status)
                and report.error_rate is not None
                and self._runtime.fleet.rules(report.service, report.environment).charts
            ):
                reply = reply.plus(buttons=[chart_button(report)])
            key = turn.answer(reply)
        turn.effects.append(lambda tx: self._calls.note(tx, request))
        self._remember(turn, request.call, key)

    def _remember(self, turn: Turn, call: Call, key: str | None, **more: str) -> None:
        catalogue, names = self._runtime.config.catalogue, call.arguments
        service = catalogue.service(names.get("service") or "")
        place = turn.place.under(key) if key and not turn.incoming.direct else turn.place
        if service and (place.thread or turn.incoming.direct):
            known = {"service": service, "environment": catalogue.environment(names.get("environment") or "")}
            turn.effects.append(lambda tx: threads.remember(tx, place, **known, previous=call, **more))
