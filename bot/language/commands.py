"""Exact commands. Every word must fit the grammar, or the text is left to be read as a sentence."""

import re
from collections import deque

from bot.actions import ACTIONS
from bot.domain import measures
from bot.domain.calls import Catalogue
from bot.language import drafts
from bot.language import vocabulary as v
from bot.language.meaning import Arguments, Doubt, Draft
from bot.language.spelling import ordinary

_TOKEN = re.compile(r""""[^"]*"|`[^`]*`|'[^']*'(?!\S)|\S+""")
_NAME = re.compile(r"\w(?:[\w.-]*\w)?")
_REVISION = re.compile(r"\w(?:[\w.:/@+-]*\w)?")
_RELATIVE = re.compile(r"[+-][0-9]{1,6}|x[0-9]{1,3}(?:\.[0-9]{1,3})?")
# Words that turn up in a revision's place without being one: "deploy checkout again to staging".
_NOT_REVISIONS = (
    v.FILLERS | v.ARTICLES | v.PRONOUNS | v.PREPOSITIONS | v.NEGATIONS | v.FINITE | v.LATER | v.PAST_TIMES
    | v.CHANGE_NOUNS | v.REVISION_LABELS | v.CONJUNCTIONS | v.EVERYTHING | v.REPLICAS | v.TOPICS
    | v.words("back out up over straight directly service app canary fix hotfix change something whatever")
)  # fmt: skip


_NOT_TARGETS = _NOT_REVISIONS | v.EARLIER | v.WELL | v.words("last normal safety")


class _Misfit(Exception):
    """The text is not an exact command."""


def parse(text: str, catalogue: Catalogue) -> Draft | None:
    if " filter " not in text:  # a filter keeps its punctuation
        text = text.removesuffix(".").rstrip("!")
    tokens = deque(_TOKEN.findall(text))
    verb = tokens.popleft().lower() if tokens else ""
    if verb == "roll" and tokens and tokens[0].lower() == "back":
        verb += tokens.popleft().lower()
    action = verb
    if verb == "promote":
        action = next((name for name in ACTIONS if "source" in drafts.fields(name)), "")
    if action not in ACTIONS:
        return None
    try:
        return _Command(action, tokens, catalogue).read(promoting=verb == "promote")
    except _Misfit:
        return None


def _bare(token: str) -> str:
    return token[1:-1] if len(token) > 1 and token[0] == token[-1] and token[0] in "\"'`" else token


class _Command:
    def __init__(self, action: str, tokens: deque[str], catalogue: Catalogue) -> None:
        self.action, self.tokens, self.catalogue = action, tokens, catalogue
        self.fields = drafts.fields(action)
        self.arguments: Arguments = {}
        self.doubts: list[Doubt] = []
        self.aimed = "to" in (token.lower() for token in tokens)

    def read(self, promoting: bool) -> Draft:
        if self.tokens and (service := self.catalogue.service(_bare(self.tokens[0]))):
            self.tokens.popleft()
            self._set("service", service)
        while self.tokens:
            token = self._next()
            if not self._option(token.lower()):
                self._positional(token)
        if promoting and "source" not in self.arguments:
            raise _Misfit
        if {"source", "revision"} <= self.arguments.keys():
            raise _Misfit
        # "deploy checkout stuck in staging" is more likely news than a tag.
        revision = self.arguments.get("revision", "")
        if revision.isalpha() and ordinary(revision.lower()) and not (self.aimed or revision in v.FLOATING):
            raise _Misfit
        return Draft(action=self.action, arguments=self.arguments, doubts=tuple(self.doubts))

    def _next(self) -> str:
        if not self.tokens:
            raise _Misfit
        return _bare(self.tokens.popleft())

    def _set(self, name: str, value: object) -> None:
        if name not in self.fields or name in self.arguments or value is None:
            raise _Misfit
        self.arguments[name] = value

    def _option(self, keyword: str) -> bool:
        match keyword:
            case "in" | "on":
                self._environment("environment")
            case "from":
                self._environment("source")
            case "to" if "replicas" in self.fields:
                self._count(self._next())
            case "to" if "target" in self.fields:
                self._set("target", self._target(self._next()))
            case "to" if "revision" in self.fields:
                self._environment("environment")
            case "by":
                self._step(self._next().lower())
            case "canary":
                size = self._next()
                self._set("canary", int(size) if re.fullmatch(r"[0-9]{1,6}", size) else None)
            case "for":
                self._set("duration_seconds", self._duration())
            case "since":
                self._set("since_seconds", self._duration())
            case "filter":
                self._set("filter", self._filter())
            case "because" | "reason":
                self._set("reason", " ".join(map(_bare, self.tokens)) or None)
                if any(self.catalogue.environment(word) for word in _NAME.findall(" ".join(self.tokens))):
                    raise _Misfit
                self.tokens.clear()
            case "at" | "tomorrow":
                self._time(tomorrow=keyword == "tomorrow")
            case _:
                return False
        return True

    def _positional(self, token: str) -> None:
        key = token.lower()
        named = "service" in self.arguments or any(doubt.about == "service" for doubt in self.doubts)
        if service := self.catalogue.service(token):
            self._set("service", None if named else service)
        elif self.catalogue.environment(token):
            raise _Misfit
        elif "replicas" in self.fields and _RELATIVE.fullmatch(key):
            self._set("replicas", key)
        elif "revision" in self.fields and (named or re.match(r"v?[0-9]", key)):
            fits = _REVISION.fullmatch(token) and key not in _NOT_REVISIONS and not key.endswith("ed")
            if not fits and not re.fullmatch(r"[0-9a-f]{7,64}", key):
                raise _Misfit
            if key in v.FOREIGN or self.catalogue.service(f"{self.arguments.get('service')}-{key}"):
                raise _Misfit
            self._set("revision", token)
        elif not named and not self.arguments and self._could_be_name(token):
            self.doubts.append(drafts.unknown("service", token, self.catalogue))
        else:
            raise _Misfit

    def _could_be_name(self, token: str) -> bool:
        key = token.lower()
        if self.tokens and self.catalogue.service(f"{key}-{self.tokens[0]}"):
            return False  # "billing worker"
        value = re.match(r"v?[0-9]|[0-9a-f]{7,}$", key) or measures.number([key])
        return bool(_NAME.fullmatch(token)) and not (value or ordinary(key) or key.endswith("ed"))

    def _environment(self, name: str) -> None:
        token = self._next()
        if environment := self.catalogue.environment(token):
            self._set(name, environment)
        elif name in self.fields and self._could_be_name(token) and not self.catalogue.service(token):
            self.doubts.append(drafts.unknown(name, token, self.catalogue))
        else:
            raise _Misfit

    def _count(self, token: str) -> None:
        self._set("replicas", int(token) if re.fullmatch(r"[0-9]{1,9}", token) else None)
        if self.tokens and self.tokens[0].lower() in ("replicas", "replica", "pods", "pod"):
            self.tokens.popleft()

    def _step(self, amount: str) -> None:
        if "replicas" in self.fields and re.fullmatch(r"[0-9]{1,3}", amount):
            self.doubts.append(drafts.choice("replicas", "Up or down?", (sign + amount for sign in "+-x")))
        else:
            self._set("replicas", amount if _RELATIVE.fullmatch(amount) else None)

    def _target(self, token: str) -> str | None:
        key = token.lower()
        if key == drafts.LAST_STABLE:
            return key
        known = self.catalogue.environment(token) or self.catalogue.service(token)
        vague = (
            key in _NOT_TARGETS
            or key.removesuffix("s") in v.LATER | v.PAST_TIMES
            or measures.time_of_day([key])
        )
        return token if _REVISION.fullmatch(token) and not known and not vague else None

    def _duration(self) -> int | None:
        token = self._next()
        if re.fullmatch(r"[0-9.]+", token):
            token += self._next()
        return measures.seconds(token)

    def _filter(self) -> str | None:
        return self._next() or None

    def _time(self, tomorrow: bool) -> None:
        token = self._next().lower()
        if token == ("at" if tomorrow else "tomorrow"):
            token, tomorrow = self._next().lower(), True
        if self.tokens and self.tokens[0].lower() == "tomorrow":
            self.tokens.popleft()
            tomorrow = True
        clock = measures.time_of_day([token])
        if clock and "at" not in self.fields and ACTIONS[self.action].changes:
            self.doubts.append(drafts.not_scheduled(self.action))
        else:
            self._set("at", clock and ("tomorrow " if tomorrow else "") + clock[0])
