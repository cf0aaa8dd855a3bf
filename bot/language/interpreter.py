"""Tries each way of understanding in turn: an answer, an exact command, a follow-up, then models."""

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
from bot.actions.base import Actions, spoken
from bot.config.settings import Config, Model
from bot.domain.doubts import confirmation
from bot.language import commands, drafts, embedded, followups, prompt, words
from bot.language.clauses import Message, of_kind
from bot.language.grounding import NO_REQUEST, Grounded, ground
from bot.language.llm import Llm, NoAnswer
from bot.language.meaning import By, Context, Draft, Proposal, Understanding, Usage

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
    heard: list[words.Word]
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
        self._spoken = actions = spoken(actions)
        self._names = words.Names(config.catalogue)
        models = config.file.models
        self._llms: dict[By, Llm] = {}
        known = {} if connections is None else connections
        roles: dict[By, Model | None] = {"default": models.default, "strong": models.strong}
        for role, model in roles.items():
            if model:
                self._llms[role] = known.setdefault((model, tuple(actions)), Llm(model, environ, actions))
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
        findings = []
        for role, llm in self._llms.items():
            subject = f"{role} model"
            try:
                _, usage = await llm.propose("is checkout healthy?")
                detail = f"{llm.settings.name} answered in {usage.seconds:.1f} s"
                findings.append(Finding(subject=subject, ok=True, detail=detail))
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

    async def understand(self, text: str, context: Context, user: str) -> Understanding:
        text = words.unwrapped(text)
        command = commands.parse(text, self._config.catalogue, self._actions)
        if command and not context.question:
            return self._settled([command], context)
        heard = words.read(text, self._names)
        if len(heard) > _MOST_WORDS:
            advice = "Ask in a sentence or two, and put logs in a code block."
            return Understanding(message=f"That is more than {_MOST_WORDS} words. {advice}")
        message = Message(text, heard, self._actions)
        if question := context.question:
            if followups.declines(message):
                return Understanding(message="OK, I dropped it. Nothing was changed.")
            if answer := followups.answered(question, message, self._names):
                return self._settled([answer], context)
            if question.draft:  # what was being asked about is now the subject
                known = {name: question.draft.arguments.get(name) for name in ("service", "environment")}
                context = context.model_copy(update={name: value for name, value in known.items() if value})
        if command:
            return self._settled([command], context)
        if not message.words:
            return Understanding(message=NO_REQUEST)
        if context.previous and (variation := followups.varied(context.previous, message)):
            draft, corrects = variation
            return self._settled([draft.model_copy(update={"corrects": corrects})], context)
        if question := followups.lost_reference(message, context):
            return Understanding(question=question)
        return await self._read_sentence(_Sentence(Message(text, heard, self._spoken), heard, context, user))

    def _settled(self, found: Sequence[Draft], context: Context) -> Understanding:
        return drafts.settle(found, context, self._config.catalogue, self._actions)

    async def _read_sentence(self, sentence: _Sentence) -> Understanding:
        by: By = "default"
        grounded = await self._ask("default", sentence)
        if (grounded is None or not grounded.agreed) and (better := await self._ask("strong", sentence)):
            by, grounded = "strong", better
        stood_in = None
        if grounded is None:
            by, stood_in = "embedded", sentence.failure
            try:
                classifier = await self._classifier()
            except embedded.Unavailable as error:
                cause = f"{sentence.failure}." if sentence.failure else str(error)
                text = (
                    f"I can't read sentences right now, so nothing was changed. {cause} {_EXACT_STILL_WORK}"
                )
                return Understanding(message=text, usage=tuple(sentence.usage))
            proposal = await asyncio.to_thread(classifier.propose, sentence.heard)
            grounded = ground(sentence.message, proposal, sentence.context, self._names)
        if by == "default" and not sentence.failure:
            grounded = await self._second_opinion(grounded, sentence)
        found = list(grounded.drafts)
        if found and sentence.context.previous and followups.corrects(sentence.message):
            found[0] = found[0].model_copy(update={"corrects": self._actions[found[0].action].changes})
        result = self._settled(found, sentence.context)
        said = " ".join(filter(None, (grounded.message, result.message))) or None
        update = {"message": said, "by": by, "stood_in": stood_in, "usage": tuple(sentence.usage)}
        return result.model_copy(update=update)

    async def _proposal(self, role: By, sentence: _Sentence) -> Proposal | None:
        if role not in self._llms:
            return None
        named = list(dict.fromkeys(word.value for word in of_kind(sentence.message.words, "service")))
        try:
            self._count_call(sentence.user)
            proposal, usage = await self._llms[role].propose(prompt.request(sentence.message.text, named))
        except NoAnswer as error:
            log.warning("No answer from the %s model: %s", role, error)
            sentence.failure = sentence.failure or str(error)
            sentence.usage += filter(None, [error.usage])
            return None
        sentence.usage.append(usage)
        return proposal

    async def _ask(self, role: By, sentence: _Sentence) -> Grounded | None:
        if (proposal := await self._proposal(role, sentence)) is None:
            return None
        return ground(sentence.message, proposal, sentence.context, self._names, defer=role == "strong")

    async def _second_opinion(self, grounded: Grounded, sentence: _Sentence) -> Grounded:
        def guarded(draft: Draft) -> bool:
            for call in self._settled([draft], sentence.context).calls:
                key = (call.arguments.get("service", ""), call.arguments.get("environment", ""))
                if self._actions[call.action].changes and key in self._config.services:
                    return self._config.services[key].rules.second_opinion
            return False

        if "strong" not in self._llms or not any(map(guarded, grounded.drafts)):
            return grounded
        opinion = await self._proposal("strong", sentence)
        if opinion is None:
            note = f"There was no second opinion on this: {sentence.failure}."
            return replace(grounded, message=" ".join(filter(None, (grounded.message, note))))
        if opinion.action in {draft.action for draft in grounded.drafts}:
            return grounded
        doubted = {"doubts": (confirmation(),)}
        return replace(
            grounded, drafts=tuple(d.model_copy(update=doubted) if guarded(d) else d for d in grounded.drafts)
        )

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
            self._loading = (_load(self._folder, progress, self._spoken), now)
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
