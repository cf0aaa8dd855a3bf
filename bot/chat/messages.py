"""Words become calls, or one short question."""

import re
from itertools import groupby

from backends.cancellation import gather
from backends.contract import Json
from bot.chat import bot_commands, context
from bot.chat.call_replies import CallReplies
from bot.chat.context import SourcedContext
from bot.chat.turn import Turn
from bot.domain.calls import Call, together
from bot.domain.meanings import AnswerQuestion, RunCommand
from bot.domain.replies import Button, Part, Refusal, code, member, note, prose, say
from bot.language import Interpreter, Question, Understanding, controls
from bot.operations.decisions import Decisions
from bot.operations.policy import CannotTell
from bot.runtime import Runtime
from bot.store import audit, outbox, threads
from bot.store.database import Transaction

MOST_LOOKED_UP = 3


class Messages:
    def __init__(self, runtime: Runtime, replies: CallReplies, interpreter: Interpreter) -> None:
        self._runtime, self._replies = runtime, replies
        self.interpreter = interpreter  # replaced when the config changes

    async def handle(self, turn: Turn, words: str, *, answering: str | None = None) -> None:
        """`answering` is the key of the question whose button was pressed."""
        around = await context.gather(self._runtime, turn, self.interpreter)
        asked = around.thread.question if around.thread and around.context.question else None
        if answering and (not asked or asked["key"] != answering):
            raise Refusal("That question is no longer open. Ask again in full.", private=True)
        understood = await self.interpreter.understand(words, around.context, turn.user)
        detail = self._account(words, understood, asked)
        if not (
            turn.incoming.addressed or understood.calls or understood.question or understood.by == "command"
        ):
            return  # people talking among themselves
        if asked and around.thread:
            answer = words if understood.calls or understood.question else None
            self._close(turn, asked, around.thread.asked, answer)

        stood_in = (
            [f"The embedded model stood in to read this. {understood.stood_in}."]
            if understood.stood_in
            else []
        )
        corrected = understood.card or (around.thread.operation if around.thread else None)
        corrected = corrected if understood.corrects else None
        for call in self._chained(understood):
            if call.action in controls.CONTROLS:
                await self._control(turn, call, understood, [*understood.remarks, *stood_in])
                continue
            changes = self._runtime.fleet.action(call.action).changes
            await self._replies.carry_out(
                turn,
                call,
                detail,
                remarks=(*_borrowed(call, understood, around), *understood.remarks, *stood_in),
                replaces=corrected if changes else None,
            )
            corrected = None if changes else corrected
        if understood.message or not (understood.calls or understood.question):
            told = say(
                prose(understood.message or "I found nothing to do in that. Say `help` to see what I can do.")
            )
            lines = () if understood.calls or understood.question else await self._unlisted(turn, words)
            turn.tell(told.plus(*lines, *map(note, stood_in)))
        if understood.question:
            await self._ask(turn, understood.question, str(detail["text"]), stood_in)
        if all(call.action in controls.CONTROLS for call in understood.calls):
            result = "asked" if understood.question else "read" if understood.calls else "declined"
            turn.effects.append(
                lambda tx: audit.append(tx, result, turn.user, detail | {"channel": turn.place.channel})
            )
            self._runtime.telemetry.requests.labels("none", result).inc()

    async def _unlisted(self, turn: Turn, words: str) -> tuple[Part, ...]:
        """A sentence can make no sense only because its service is unknown. Names tend to be long words."""
        longest = sorted(dict.fromkeys(re.findall(r"\w[\w.-]+\w", words)), key=len, reverse=True)
        strangers = [word for word in longest if not self._runtime.config.catalogue.service(word)]
        found = await gather(*(self._replies.lines_to_add(word, turn) for word in strangers[:MOST_LOOKED_UP]))
        return next(filter(None, found), ())

    def _chained(self, understood: Understanding) -> list[Call]:
        """Changes of one kind share a card. Of others that must go in order, only the first gets one now."""
        actions = self._runtime.fleet.actions
        changes = [
            call for call in understood.calls if call.action in actions and actions[call.action].changes
        ]
        others = [call for call in understood.calls if call not in changes]
        kinds = [together(list(same)) for _, same in groupby(changes, _kind)]
        if not (understood.in_order and changes):
            return list(understood.calls) if len(kinds) == len(changes) else [*kinds, *others]
        return [kinds[0].model_copy(update={"then": tuple(kinds[1:])}), *others]

    async def _control(self, turn: Turn, call: Call, understood: Understanding, remarks: list[str]) -> None:
        if call.action == controls.HELP:
            turn.tell(bot_commands.help_reply(self._runtime))
        elif call.action == controls.CANCEL:
            try:
                await (await Decisions.on(self._runtime, understood.card or "")).cancel(turn.user)
            except CannotTell:
                raise
            except Refusal as refusal:  # told even to someone who did not mention us
                turn.refuse(refusal)
        else:
            command = controls.command(call)
            button = Button(
                action="run", label=command[:75], meaning=RunCommand(text=command), style="primary"
            )
            offer = say("Nothing is done yet. Press to run ", code(command), ".")
            turn.answer(offer.plus(*map(note, remarks), buttons=[button]))

    def _account(self, words: str, understood: Understanding, asked: Json | None) -> Json:
        telemetry = self._runtime.telemetry
        for usage in understood.usage:
            telemetry.model_cost.labels(usage.model).inc(usage.cost or 0)
            telemetry.model_tokens.labels(usage.model, "input").inc(usage.input_tokens)
            telemetry.model_tokens.labels(usage.model, "cached").inc(usage.cached_tokens)
            telemetry.model_tokens.labels(usage.model, "output").inc(usage.output_tokens)
        return {
            "text": words,
            "following": asked["words"] if asked else None,
            "by": understood.by,
            "models": [usage.model_dump() for usage in understood.usage],
        }

    async def _ask(self, turn: Turn, question: Question, words: str, remarks: list[str]) -> None:
        key = turn.next_key("question")
        place = turn.place if turn.incoming.direct else turn.place.under(key)
        buttons = [
            Button(
                action="choose",
                label=choice,
                meaning=AnswerQuestion(answer=choice, key=key, place=place),
            )
            for choice in question.choices
        ]
        if question.choices:
            remarks = [f"Press one, or answer here in words: {', '.join(question.choices)}.", *remarks]
        to = (member(turn.user), ": ") if turn.unseen else ()
        doubt = question.draft.doubts[0] if question.draft and question.draft.doubts else None
        word = doubt.unknown if doubt and doubt.about == "service" else None
        lines = await self._replies.lines_to_add(word, turn) if word else ()
        turn.answer(
            say(*to, prose(question.text)).plus(*lines, *map(note, remarks), buttons=buttons), key=key
        )

        async def remember(tx: Transaction) -> None:
            asked = {
                "question": question.model_dump(mode="json"),
                "key": key,
                "words": words,
                "at": tx.now.isoformat(),
            }
            await threads.remember(tx, place, question=asked, asked=turn.user)

        turn.effects.append(remember)

    def _close(self, turn: Turn, asked: Json, asker: str | None, answer: str | None) -> None:
        closing = note(member(turn.user), f" answered: {answer[:200]}") if answer else note("No longer open.")
        closed = say(prose(asked["question"]["text"])).plus(closing)

        async def close(tx: Transaction) -> None:
            # Someone who is refused must not use up another person's question.
            if turn.user == asker or not turn.was_refused:
                await threads.remember(tx, turn.place, question=None, asked=None)
                await outbox.post(tx, asked["key"], turn.place, closed)

        turn.effects.append(close)


def _kind(call: Call) -> object:
    return call.action, call.arguments.get("at"), call.arguments.get("since")


def _borrowed(call: Call, understood: Understanding, around: SourcedContext) -> list[str]:
    by_source: dict[str, list[str]] = {}
    for name in understood.from_context:
        if (value := call.arguments.get(name)) is not None:
            known_there = getattr(around.context, name, None) == value
            earlier = "the earlier request in this thread" if around.context.previous else "the pasted text"
            source = around.sources[name] if known_there else earlier
            by_source.setdefault(source, []).append(f"{name.removesuffix('_seconds')} {value}")
    return [f"From {source}: {', '.join(values)}." for source, values in by_source.items()]
