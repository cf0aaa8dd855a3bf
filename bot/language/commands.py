"""Exact commands. Every word must fit one of the action's slots, or the text is read as a sentence."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile

from bot.actions import slots
from bot.actions.base import Action, Actions
from bot.actions.slots import Misfit, Slot
from bot.actions.slots.revisions import FLOATING, LAST_CHANGE
from bot.domain import measures
from bot.domain.calls import Catalogue
from bot.domain.doubts import Doubt, not_scheduled, unknown
from bot.language import vocabulary as v
from bot.language.meaning import Arguments, Draft
from bot.language.spelling import ordinary

_TOKEN = re.compile(r""""[^"]*"|`[^`]*`|'[^']*'(?!\S)|\S+""")
_JOINERS = (",", "and", "then")
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")
_REVISION = re.compile(r"\w(?:[\w.:/@+-]*\w)?")
# Words that turn up in a revision's place without being one: "deploy checkout again to staging".
_NOT_REVISIONS = (
    v.FILLERS | v.ARTICLES | v.PRONOUNS | v.PREPOSITIONS | v.NEGATIONS | v.FINITE | v.LATER | v.PAST_TIMES
    | v.CHANGE_NOUNS | v.REVISION_LABELS | v.CONJUNCTIONS | v.EVERYTHING | v.REPLICAS | v.TOPICS
    | v.words("back out up over straight directly service app canary fix hotfix change something whatever")
)  # fmt: skip
_NOT_TARGETS = _NOT_REVISIONS | v.EARLIER | v.WELL | v.words("last normal safety")
# Where the action has no slot for one of these, it is still no name or revision.
_KEYWORDS = {
    keyword
    for kind in (slots.Environment, slots.Source, slots.Replicas, slots.Canary, slots.Duration,
                 slots.Lookback, slots.Filter, slots.Reason, slots.Excluding)
    for keyword in kind().keywords
}  # fmt: skip


def parse(text: str, catalogue: Catalogue, actions: Actions) -> list[Draft]:
    """One draft for each service and environment that it lists, or none if it is no exact command."""
    if " filter " not in text:  # a filter keeps its punctuation
        text = text.removesuffix(".").rstrip("!")
    tokens = deque(part for token in _TOKEN.findall(text) for part in _without_comma(token, catalogue))
    verb = tokens.popleft().lower() if tokens else ""
    if verb == "roll" and tokens and tokens[0].lower() == "back":
        verb += tokens.popleft().lower()
    if verb == "undo" and (not tokens or _opens_an_undo(tokens[0], catalogue)) and "to" not in tokens:
        verb = "rollback"
        at = next((at for at, token in enumerate(tokens) if token in slots.Reason().keywords), len(tokens))
        tokens.insert(at, LAST_CHANGE)
        tokens.insert(at, "to")
    promoting = [
        each for each in actions.values() if (source := each.slot(slots.Source)) and source.verb == verb
    ]
    flagged = [each for each in actions.values() if (flag := each.slot(slots.Flag)) and flag.verb == verb]
    for action in filter(None, (*promoting, *flagged, actions.get(verb))):
        with suppress(Misfit):
            return _Command(action, tokens.copy(), catalogue).read(verb).parts
    return []


def _opens_an_undo(token: str, catalogue: Catalogue) -> bool:
    return bool(catalogue.service(token)) or token.lower() in slots.Excluding().keywords


def _without_comma(token: str, catalogue: Catalogue) -> tuple[str, ...]:
    name = token.removesuffix(",")
    listed = name != token and (catalogue.service(name) or catalogue.environment(name))
    return (name, ",") if listed else (token,)


def _unquoted(token: str) -> str:
    return token[1:-1] if len(token) > 1 and token[0] == token[-1] and token[0] in "\"'`" else token


class _Command:
    """Hands each word to the slot that it belongs to. Slots see it as a `slots.base.Command`."""

    def __init__(self, action: Action, tokens: deque[str], catalogue: Catalogue) -> None:
        self._action, self._tokens, self.catalogue = action, tokens, catalogue
        self._arguments: Arguments = {}
        self._doubts: list[Doubt] = []
        self._aimed = "to" in (token.lower() for token in tokens)

    def read(self, verb: str) -> Draft:
        if self._tokens and (service := self.catalogue.service(_unquoted(self._tokens[0]))):
            self._tokens.popleft()
            self._set("service", self.take_list(service, self.catalogue.service))
        while self._tokens:
            word = self.take()
            keyword = word.lower()
            if keyword in ("on", "in", "for") and self._names_the_service_next():
                self._set("service", self.catalogue.service(self.take()))
            elif introduced := [slot for slot in self._action.slots if keyword in slot.keywords]:
                self._after_keyword(introduced, keyword)
            elif keyword in slots.Time().keywords:
                self._for_later(keyword)
            else:
                self._bare(word)
        promotes = self._has(slots.Source)
        if (flag := self._action.slot(slots.Flag)) and flag.verb == verb:
            self._set(flag.name, True)
        elif (promotes and self._has(slots.Revision)) or (verb != self._action.name and not promotes):
            raise Misfit
        return Draft(action=self._action.name, arguments=self._arguments, doubts=tuple(self._doubts))

    def _names_the_service_next(self) -> bool:
        """As in `set NEW_CART=false on checkout`."""
        named = self._tokens and self.catalogue.service(self._tokens[0])
        return bool(named and self._has(slots.SettingName) and not self.has_service)

    def _after_keyword(self, introduced: list[Slot], keyword: str) -> None:
        for slot in introduced:
            before = self._tokens.copy()
            with suppress(Misfit):
                return self._set(slot.name, slot.parse(self, keyword))
            self._tokens = before
        raise Misfit

    def _has(self, kind: type[Slot]) -> bool:
        return (slot := self._action.slot(kind)) is not None and slot.name in self._arguments

    def _set(self, name: str, value: object) -> None:
        if isinstance(value, Doubt):
            self._doubts.append(value)
        elif value is None or name in self._arguments:
            raise Misfit
        else:
            self._arguments[name] = value

    def _for_later(self, keyword: str) -> None:
        if not (slots.Time().parse(self, keyword) and self._action.changes):
            raise Misfit
        self._doubts.append(not_scheduled(self._action.name))

    def _bare(self, word: str) -> None:
        if service := self.catalogue.service(word):
            return self._set("service", None if self.has_service else service)
        if self.catalogue.environment(word) or word.lower() in _KEYWORDS:
            raise Misfit
        for slot in self._action.slots:
            free = slot.name != "service" and slot.name not in self._arguments
            if free and (value := slot.parse_bare(self, word)) is not None:
                self._set(slot.name, value)
                if not slot.shares_its_word:
                    return None
        if self.has_service or self._arguments or not self.could_be_name(word):
            raise Misfit
        return self._doubts.append(unknown("service", word, self.catalogue))

    @property
    def has_service(self) -> bool:
        return "service" in self._arguments or any(doubt.about == "service" for doubt in self._doubts)

    def take(self) -> str:
        if not self._tokens:
            raise Misfit
        return _unquoted(self._tokens.popleft())

    def take_if(self, *words: str) -> bool:
        if taken := bool(self._tokens) and self._tokens[0].lower() in words:
            self._tokens.popleft()
        return taken

    def take_rest(self) -> str:
        return " ".join(self.take() for _ in range(len(self._tokens))).replace(" ,", ",")

    def take_list(self, first: str, find: Callable[[str], str | None]) -> str:
        while joiners := list(takewhile(_JOINERS.__contains__, self.peek())):
            following = self.peek()[len(joiners) :]
            name = find(following[0]) if following else None
            if not name or ("then" in joiners and not self.catalogue.environment(name)):
                break
            for _ in range(len(joiners) + 1):
                self.take()
            first += f" {'then' if 'then' in joiners else 'and'} {name}"
        return first

    def peek(self) -> list[str]:
        return [token.lower() for token in self._tokens]

    def could_be_name(self, word: str) -> bool:
        key = word.lower()
        if self._tokens and self.catalogue.service(f"{key}-{self._tokens[0]}"):
            return False  # "billing worker"
        value = re.match(r"v?[0-9]|[0-9a-f]{7,}$", key) or measures.number([key])
        return bool(_NAME.fullmatch(word)) and not (value or ordinary(key) or key.endswith("ed"))

    def could_be_revision(self, word: str) -> bool:
        key = word.lower()
        fits = _REVISION.fullmatch(word) and key not in _NOT_REVISIONS and not key.endswith("ed")
        other = key in v.FOREIGN or self.catalogue.service(f"{self._arguments.get('service')}-{key}")
        # "deploy checkout stuck in staging" is more likely news than a tag.
        news = word.isalpha() and ordinary(key) and not (self._aimed or word in FLOATING)
        return bool(fits or re.fullmatch(r"[0-9a-f]{7,64}", key)) and not other and not news

    def could_be_target(self, word: str) -> bool:
        key = word.lower()
        known = self.catalogue.environment(word) or self.catalogue.service(word)
        vague = (
            key in _NOT_TARGETS
            or key.removesuffix("s") in v.LATER | v.PAST_TIMES
            or measures.time_of_day([key])
        )
        return bool(_REVISION.fullmatch(word)) and not known and not vague
