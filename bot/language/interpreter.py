"""Tries each way of understanding in turn: an answer, an exact command, a follow-up, then readers."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

from backends.contract import Clock, Finding
from bot.actions.base import Actions
from bot.config.resolved import Config
from bot.config.settings import Model
from bot.domain.doubts import CANCEL
from bot.language import checking, commands, drafts, embedded, followups, prompt, reader, words
from bot.language.checking import Checked
from bot.language.conclusion import NO_REQUEST, concluded, without_unusable
from bot.language.controls import CONTROLS
from bot.language.llm import Llm, NoAnswer
from bot.language.meaning import By, Context, Draft, Proposal, Understanding, Usage
from bot.language.message import Message

log = logging.getLogger(__name__)

_LOADING_PATIENCE = 20  # seconds that a sentence waits for the embedded model
_RETRY_LOADING = timedelta(minutes=5)
_MOST_WORDS = 400
_EXACT_STILL_WORK = "Exact commands still work, such as `rollback checkout`; say `help` for the rest."


Connections = dict[tuple[Model, tuple[str, ...]], Llm]  # by a model's settings and the actions offered


@dataclass
class _Sentence:
    """One sentence on its way through the models."""

    message: Message
    context: Context
    user: str
    usage: list[Usage] = field(default_factory=list)
    failure: str | None = None  # why the first LLM that failed did so


class Interpreter:
    def __init__(
        self,
        config: Config,
        actions: Actions,
        environ: Mapping[str, str],
        clock: Clock,
        connections: Connections | None = None,
    ) -> None:
        self._config, self._actions, self._clock = config, actions, clock
        self._offered = actions = {**actions, **CONTROLS}
        self._names = words.Names(config.catalogue)
        self._unusable = {
            n: each for n, each in actions.items() if each.set_up_with and not each.is_set_up(config)
        }
        models = config.file.models
        self._llms: dict[By, Llm] = {}
        known = {} if connections is None else connections
        roles: dict[By, Model | None] = {"default": models.default, "strong": models.strong}
        for role, model in roles.items():
            if model:
                own = {
                    name: each
                    for name, each in actions.items()
                    if model.calls_tools or each.is_set_up(config)
                }
                self._llms[role] = known.setdefault((model, tuple(own)), Llm(model, environ, own))
        folder = models.embedded.folder or environ.get("HANDRAIL_MODEL_DIR")
        self._folder = config.folder / Path(folder).expanduser() if folder else None
        self._loading: tuple[Future[embedded.Classifier], datetime] | None = None
        self._recent: dict[str, deque[datetime]] = {}

    async def warm(self, progress: bool = False) -> None:
        try:
            await self._classifier(progress, patience=None)
        except embedded.Unavailable as error:
            if self._config.file.models.embedded.enabled:
                log.warning("The embedded model is unavailable: %s", error)
        for llm in self._llms.values():
            try:
                await llm.load()
            except NoAnswer as error:
                log.warning("%s", error)

    async def close(self) -> None:
        for llm in self._llms.values():
            await llm.close()

    async def check(self) -> list[Finding]:
        findings, catalogue = [], self._config.catalogue
        service = next(iter(catalogue.services), "everything")
        for role, llm in self._llms.items():
            subject = f"{role} model"
            try:
                proposal, usage = await llm.propose(f"Message: is {service} healthy?", catalogue)
                detail = f"{llm.settings.name} answered in {usage.seconds:.1f} s"
                if proposal.drafts:
                    findings.append(Finding(subject=subject, ok=True, detail=detail))
                else:
                    fix = "Use a stronger model, or check `tool_calling`."
                    findings.append(
                        Finding(subject=subject, ok=False, detail=f"{detail}, but made no call", fix=fix)
                    )
            except NoAnswer as error:
                findings.append(Finding(subject=subject, ok=False, detail=str(error), fix=error.fix))
        if self._config.file.models.embedded.enabled:
            try:
                await self._classifier(patience=None)
                findings.append(Finding(subject="embedded model", ok=True, detail=embedded.REPOSITORY))
            except embedded.Unavailable as error:
                cause, _, fix = str(error).partition(". ")
                findings.append(Finding(subject="embedded model", ok=False, detail=cause, fix=fix))
        return findings

    def names_in(self, text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The catalogue's services and environments in someone else's post, in order."""
        return self._names.mentioned(text)

    def read(self, text: str) -> Message:
        """For the bot's own commands, which take names and durations as sentences do."""
        return Message(text, self._names)

    async def understand(self, text: str, context: Context, user: str) -> Understanding:
        return without_unusable(await self._understand(text, context, user), self._unusable)

    async def _understand(self, text: str, context: Context, user: str) -> Understanding:
        text, question = words.unwrapped(text), context.question
        command = commands.parse(text, self._config.catalogue, self._actions)
        in_order = any(draft.wave for draft in command)
        if command and not question and not (context.cards and command[0].action == "promote"):
            return self._settled(command, context, in_order)
        earlier = question.words if question and question.words else ""
        if len(words.read(f"{earlier}\n{text}", self._names)) > _MOST_WORDS:
            advice = "Ask in a sentence or two, and put logs in a code block."
            return Understanding(message=f"That is more than {_MOST_WORDS} words. {advice}")
        message = await self._message(text)
        if question:
            if followups.declines(message) and text not in set(question.choices) - {CANCEL}:
                return Understanding(message="OK, I dropped it. Nothing was changed.")
            if answer := followups.answered(question, message, self._offered):
                return self._settled([*question.before, answer, *question.after], context, question.in_order)
            if question.draft:  # what was being asked about is now the subject
                known = {name: question.draft.arguments.get(name) for name in ("service", "environment")}
                context = context.model_copy(update={name: value for name, value in known.items() if value})
        if promotion := followups.promoting(message, context, self._config.catalogue.default_environment):
            return self._settled([promotion], context)
        if command:
            return self._settled(command, context, in_order)
        if not message.words:
            return Understanding(message=NO_REQUEST)
        if earlier:
            message = await self._message(f"{earlier}\n{text}")
        elif followed := self._follow_up(message, context):
            return followed
        if not (context.addressed or question):
            return Understanding(by="embedded")
        return await self._read_sentence(_Sentence(message, context, user))

    async def _message(self, text: str) -> Message:
        if not self._llms:
            return Message(text, self._names)
        return await asyncio.to_thread(Message, text, self._names, any_language=True)

    def _follow_up(self, message: Message, context: Context) -> Understanding | None:
        if context.cards and followups.declines(message):
            outright = any(word.key == "cancel" for word in message.words)
            if cancelled := followups.cancelling(message, context, outright=outright):
                return cancelled
        if varied := followups.varied(message, context, self._actions):
            return self._settled([varied], context) if isinstance(varied, Draft) else varied
        lost = followups.lost_reference(message, context, self._actions)
        return Understanding(question=lost) if lost else None

    def _settled(self, found: Sequence[Draft], context: Context, in_order: bool = False) -> Understanding:
        return drafts.settle(found, context, self._config.catalogue, self._offered, in_order)

    async def _read_sentence(self, sentence: _Sentence) -> Understanding:
        by: By = "default"
        checked = await self._ask("default", sentence)
        if (checked is None or not checked.held) and (better := await self._ask("strong", sentence)):
            by, checked = "strong", better
        stood_in = None
        if checked is None:
            by, stood_in = "embedded", sentence.failure
            try:
                checked = await self._embedded(sentence, await self._classifier())
            except embedded.Unavailable as error:
                cause = f"{sentence.failure}." if sentence.failure else str(error)
                text = (
                    f"I can't read sentences right now, so nothing was changed. {cause} {_EXACT_STILL_WORK}"
                )
                return Understanding(message=text, usage=tuple(sentence.usage))
        note = None
        if by == "default" and not sentence.failure:
            checked, note = await self._second_opinion(checked, sentence)
        result = concluded(checked, sentence.message, sentence.context, self._offered)
        said = " ".join(filter(None, (result.message, note))) or None
        update = {"message": said, "by": by, "stood_in": stood_in, "usage": tuple(sentence.usage)}
        return result.model_copy(update=update)

    def _check(self, proposal: Proposal, sentence: _Sentence) -> Checked:
        return checking.check(proposal, sentence.message, sentence.context, self._offered, self._clock.now())

    async def _embedded(self, sentence: _Sentence, classifier: embedded.Classifier | None) -> Checked:
        classify = classifier.classify if classifier else lambda _: None
        proposal = await asyncio.to_thread(
            reader.propose, sentence.message, sentence.context, self._offered, classify
        )
        return await asyncio.to_thread(self._check, proposal, sentence)

    async def _ask(self, role: By, sentence: _Sentence) -> Checked | None:
        if not (llm := self._llms.get(role)):
            return None
        try:
            self._count_call(sentence.user)
            request = prompt.request(sentence.message, sentence.context, self._clock.now())
            proposal, usage = await llm.propose(request, self._config.catalogue)
        except NoAnswer as error:
            log.warning("No answer from the %s model: %s", role, error)
            sentence.failure = sentence.failure or str(error)
            sentence.usage += filter(None, [error.usage])
            return None
        sentence.usage.append(usage)
        checked = await asyncio.to_thread(self._check, proposal, sentence)
        if not llm.settings.is_guarded:
            return checked
        try:
            classifier = await self._classifier()
        except embedded.Unavailable:
            classifier = None  # an order that names its action needs none
        return checking.guarded(checked, await self._embedded(sentence, classifier), self._offered)

    async def _second_opinion(self, checked: Checked, sentence: _Sentence) -> tuple[Checked, str | None]:
        def calls(draft: Draft) -> list[dict[str, object]]:
            found = self._settled([draft], sentence.context).calls
            return [{**call.arguments, "action": call.action, "reason": None} for call in found]

        def needs_one(draft: Draft) -> bool:
            keys = [(str(call.get("service")), str(call.get("environment"))) for call in calls(draft)]
            services = [self._config.services[key] for key in keys if key in self._config.services]
            return self._offered[draft.action].changes and any(each.rules.second_opinion for each in services)

        if "strong" not in self._llms or not any(map(needs_one, checked.drafts)):
            return checked, None
        if (opinion := await self._ask("strong", sentence)) is None:
            return checked, f"There was no second opinion on this: {sentence.failure}."
        agreed = list(map(calls, opinion.drafts))
        found = (
            checking.doubted(d) if needs_one(d) and calls(d) not in agreed else d for d in checked.drafts
        )
        return replace(checked, drafts=tuple(found)), None

    def _count_call(self, user: str) -> None:
        now, most = self._clock.now(), self._config.file.models.calls_per_minute
        start = now - timedelta(minutes=1)
        self._recent = {who: times for who, times in self._recent.items() if times[-1] > start}
        times = self._recent.setdefault(user, deque(maxlen=most))
        if len(times) == most and times[0] > start:
            raise NoAnswer(f"You have reached the limit of {most} model calls a minute")
        times.append(now)

    async def _classifier(
        self, progress: bool = False, patience: float | None = _LOADING_PATIENCE
    ) -> embedded.Classifier:
        if not self._config.file.models.embedded.enabled:
            raise embedded.Unavailable("No model is configured, and the embedded one is switched off.")
        now = self._clock.now()
        failed = self._loading and self._loading[0].done() and self._loading[0].exception()
        if self._loading is None or (failed and now - self._loading[1] > _RETRY_LOADING):
            self._loading = (_load(self._folder, progress, self._actions), now)
        loading = self._loading[0]
        if loading.done():
            return loading.result()
        try:
            async with asyncio.timeout(patience):
                return await asyncio.wrap_future(loading)
        except TimeoutError:
            raise embedded.Unavailable("The embedded model is still loading. Try again shortly.") from None


def _load(folder: Path | None, progress: bool, actions: Actions) -> Future[embedded.Classifier]:
    """On a daemon thread, so that a stalled download cannot hold up shutdown."""
    future: Future[embedded.Classifier] = Future()
    future.set_running_or_notify_cancel()  # one waiter giving up must not cancel it for the rest

    def load() -> None:
        try:
            future.set_result(embedded.shared(folder, progress, actions))
        except embedded.Unavailable as error:
            future.set_exception(error)
        except Exception as error:
            log.exception("Loading the embedded model failed")
            cause = f"The embedded model did not load ({type(error).__name__}). See the log for the cause."
            future.set_exception(embedded.Unavailable(cause))

    threading.Thread(target=load, name="embedded-model", daemon=True).start()
    return future
