"""A message as words in clauses, and what stands around each of them."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

from bot.language import markers, sparing, words
from bot.language import vocabulary as v
from bot.language.spelling import FORMS
from bot.language.words import Kind, Names, Word

_RULES_OUT = v.words("not never except than besides unlike nicht statt pas sauf não non niet nie не кроме")
_SECOND_THOUGHTS = v.words("no wait sorry actually er oops mean meant scratch digo nein non não нет")
_SKIPPED = v.ARTICLES | v.words("in on to for auf en em na op на в")


def of_kind(found: Iterable[Word], *kinds: Kind) -> list[Word]:
    return [word for word in found if word.kind in kinds]


def keys_of(found: Iterable[Word]) -> set[str]:
    return {word.key for word in found if word.kind == "word"}


def past(word: Word) -> bool:
    if word.key in FORMS:
        return FORMS[word.key][1] == "past"
    return word.kind == "word" and word.key.endswith("ed") and not word.key.endswith("eed")


def states(found: Iterable[Word]) -> bool:
    """Whether the words hold a verb that tells of something."""
    return any(word.kind == "word" and (word.key in v.FINITE | v.STATES or past(word)) for word in found)


class Message:
    def __init__(self, text: str, names: Names, *, any_language: bool = False) -> None:
        self.text, self.names, self.pasted = text, names, words.pasted(text)
        heard = words.read(text, names)
        self.english = words.in_english(heard)
        if any_language and not self.english:
            heard = words.read(text, names, foreign=True)
        self._heard = heard
        self.spared: list[str] = []  # the names that `narrowed` took out
        self.spares_unknown = False  # their list also had something that is no known name
        self._arrange(heard)

    @cached_property
    def narrowed(self) -> "Message":
        """The message as a change reads it: without the phrases that leave something out."""
        phrases = list(sparing.phrases(self._heard, self.names.catalogue))
        if not (taken := [word for phrase in phrases for word in phrase]):
            return self
        rest = copy(self)
        rest.spared = list(dict.fromkeys(word.value for word in of_kind(taken, "service", "environment")))
        rest.spares_unknown = any(sparing.goes_on(phrase, self._heard) for phrase in phrases)
        rest._heard = [word for word in self._heard if word not in taken]
        rest._arrange(rest._heard)
        rest.narrowed = rest
        return rest

    def ruled_out(self, kind: Kind) -> set[str]:
        spared = {name for name in self.spared if self.names.find(name) == (kind, name)}
        return spared | {word.value for word in of_kind(self.words, kind) if self.excluded(word)}

    def _arrange(self, heard: Sequence[Word]) -> None:
        text = self.text
        self.clauses: list[list[Word]] = [[]]
        self.openers = [""]  # the conjunction or the mark before each clause
        self.asks: set[int] = set()  # the clauses that end in a question mark
        for word, after in zip(heard, [*heard[1:], None], strict=False):
            self._add(word, after)
        if not self.clauses[-1]:
            del self.clauses[-1], self.openers[-1]
        self.words = [word for clause in self.clauses for word in clause]
        self._retracted = {(word.kind, word.value) for word in self.words if self._taken_back(word)}
        self._marks: dict[re.Pattern[str], list[Word]] = {}
        own = [" "] * len(text)
        for word in heard:
            if word.kind != "quote":
                own[word.start : word.end] = text[word.start : word.end]
        self._own = v.COURTESY.sub(lambda found: " " * len(found[0]), "".join(own))

    def _add(self, word: Word, after: Word | None) -> None:
        clause = self.clauses[-1]
        if word.key == "?" and self.clauses[0]:
            self.asks.add(len(self.clauses) - 1 - (not clause))
        joins = word.kind == "word" and word.key in v.CONJUNCTIONS and after is not None
        if joins and after and (after.key in v.AUXILIARIES if word.key == "when" else after.kind == "number"):
            joins = word.key not in ("when", "plus")
        if word.kind == "stop" or (joins and not (clause and clause[-1].key in ("off", "a"))):
            if clause:
                self.clauses.append([])
                self.openers.append("")
            if self.openers[-1] not in v.CONDITIONS:
                self.openers[-1] = word.key
        elif not (clause and word.kind == "word" and word.key == clause[-1].key):  # "undo undo undo"
            # A service called "search" is a verb in "search the auth logs".
            has_object = after and (after.kind in ("service", "quote") or after.key in ("the", "for"))
            if word.key in v.SHOW and has_object and all(each.key in v.FILLERS for each in clause):
                word = replace(word, kind="word", value=None)
            clause.append(replace(word, clause=len(self.clauses) - 1))

    def lead(self, word: Word) -> list[Word]:
        return [other for other in self.clauses[word.clause] if other.start < word.start]

    def tail(self, word: Word) -> list[Word]:
        return [other for other in self.clauses[word.clause] if other.start > word.start]

    def before(self, word: Word, skipping: Iterable[str] = ()) -> str:
        """The key of the word before, within the clause."""
        return next((other.key for other in reversed(self.lead(word)) if other.key not in skipping), "")

    def after(self, word: Word, skipping: Iterable[str] = ()) -> str:
        return next((other.key for other in self.tail(word) if other.key not in skipping), "")

    def excluded(self, word: Word) -> bool:
        """As in "not prod", "except search", "instead of 5" and "leave auth alone"."""
        lead = [other.key for other in self.lead(word) if other.key not in _SKIPPED]
        all_but = self.openers[word.clause] == "but" and not self.lead(word) and not self.tail(word)
        spared = "alone" in keys_of(self.tail(word)[:2]) or lead[-2:] == ["instead", "of"]
        spared = spared or (word.kind == "environment" and lead[-2:] == ["dont", "touch"])
        return (
            bool(lead and lead[-1] in _RULES_OUT)
            or all_but
            or spared
            or (word.kind, word.value) in self._retracted
        )

    def _taken_back(self, word: Word) -> bool:
        """As in "to prod, er, staging"."""
        later = [each for each in self.words if each.start > word.start][:6] if word.kind != "word" else []
        for at, other in enumerate(later):
            if other.kind == word.kind and other.value != word.value:
                between = keys_of(later[:at])
                plain = between <= _SECOND_THOUGHTS | v.FILLERS | v.PREPOSITIONS | v.words(
                    "i that it not make"
                )
                return plain and bool(between & _SECOND_THOUGHTS) and self.before(other) != "not"
        return False

    def marked(self, marker: re.Pattern[str], among: Sequence[Word] | None = None) -> list[Word]:
        """The word at or after each place where the person's own text has the marker."""
        if marker not in self._marks:
            found = self._marks[marker] = []
            for match in marker.finditer(self._own):
                word = next((each for each in self.words if each.end > match.start()), None)
                if word and (
                    word.kind not in ("service", "environment") or word.start > match.start()
                ):  # not a name
                    found.append(word)
        return [word for word in self._marks[marker] if among is None or word in among]

    @property
    def in_order(self) -> bool:
        return bool(self.marked(markers.THEN) or self.marked(markers.AFTER) or "before" in self.openers)
