"""Cuts a message into clauses, so that each verb is judged with the words that belong to it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from bot.actions.base import Actions
from bot.language import vocabulary as v
from bot.language.spelling import FORMS
from bot.language.words import Kind, Word

_GLUE = (
    v.FILLERS | v.PREPOSITIONS | v.ARTICLES | v.REPLICAS | v.REVISION_LABELS | v.LATER | v.MORE | v.FEWER
    | v.CORRECTIONS | v.words("like say not only or i")
    | v.words("env environment service canary last past since it each both")
)  # fmt: skip
_STATES = v.words("its theyre thats theres im ive weve")


@dataclass(eq=False)
class Clause:
    words: list[Word] = field(default_factory=list)
    opener: str = ""  # the conjunction before it
    sentence: int = 0
    paused: bool = True  # it follows punctuation or starts the message
    labelled: bool = False  # it follows a colon
    asks: bool = False  # its sentence ends in a question mark

    @property
    def keys(self) -> list[str]:
        """Without fillers."""
        return [word.key for word in self.words if word.key not in v.FILLERS or word.kind != "word"]

    @property
    def fragment(self) -> bool:
        """Only values, as in "to prod:" or ", 5 pods"."""
        return all(word.kind != "word" or word.key in _GLUE for word in self.words)

    @property
    def question(self) -> bool:
        first = self.keys[0] if self.keys else ""
        inverted = first in v.AUXILIARIES and not self.opener and first not in v.NEGATIONS | {"do"}
        return self.asks or inverted or first in v.WH or first in ("any", "anything")

    @property
    def statement(self) -> bool:
        return states(self.words)


def states(words: Sequence[Word]) -> bool:
    """Whether the words hold a verb that tells of something."""
    return any(
        word.kind == "word" and (word.key in v.FINITE or word.key in _STATES or past(word)) for word in words
    )


def past(word: Word) -> bool:
    if word.key in FORMS:
        return FORMS[word.key][1] == "past"
    return word.kind == "word" and word.key.endswith("ed") and not word.key.endswith("eed")


def of_kind(words: Iterable[Word], *kinds: Kind) -> list[Word]:
    return [word for word in words if word.kind in kinds]


def keys_of(words: Iterable[Word]) -> set[str]:
    return {word.key for word in words if word.kind == "word"}


class Message:
    def __init__(self, text: str, words: Sequence[Word], actions: Actions) -> None:
        self.text, self.actions = text, actions
        self.clauses = _split(_verbs_unmasked(words))
        self.words = [word for clause in self.clauses for word in clause.words]
        self._places = {word: (clause, at) for clause in self.clauses for at, word in enumerate(clause.words)}

    def clause_of(self, word: Word) -> Clause:
        return self._places[word][0]

    def before(self, word: Word, skipping: Iterable[str] = ()) -> str:
        """The key of the word before, within the clause."""
        clause, at = self._places[word]
        return next((w.key for w in reversed(clause.words[:at]) if w.key not in skipping), "")

    def following(self, word: Word) -> list[Word]:
        clause, at = self._places[word]
        return clause.words[at + 1 :]

    def after(self, word: Word, skipping: Iterable[str] = ()) -> str:
        return next((w.key for w in self.following(word) if w.key not in skipping), "")

    def excluded(self, word: Word) -> bool:
        """As in "not prod", "except search" and "instead of 5"."""
        clause, at = self._places[word]
        lead = [w.key for w in clause.words[:at] if w.key not in v.ARTICLES | {"in", "on", "to", "for"}]
        ruled_out = lead[-1:] and lead[-1] in ("not", "never", "except", "than", "besides", "unlike")
        left_alone = "alone" in keys_of(clause.words[at + 1 : at + 3])
        all_but = clause.opener == "but" and not lead and not self.following(word)
        return bool(ruled_out) or all_but or lead[-2:] == ["instead", "of"] or left_alone


def _verbs_unmasked(words: Sequence[Word]) -> list[Word]:
    """A service called "search" is a verb in "search the auth logs"."""
    result = list(words)
    for at, word in enumerate(words[:-1]):
        if word.kind != "service" or not (word.key in v.SHOW or word.key in FORMS) or word.quoted:
            continue
        before = words[at - 1] if at else None
        opens = not before or before.kind == "stop" or before.key in v.FILLERS | v.PEOPLE | {"lets"}
        opens = opens or (at > 1 and words[at - 1].key == "to" and words[at - 2].key in v.WANTING)
        after = words[at + 1]
        others = any(other.kind == "service" and other.value != word.value for other in words)
        has_object = after.kind in ("service", "quote") or after.key in v.ARTICLES | {"for", "through"}
        about_logs = others and bool(keys_of(words) & v.READS["logs"])
        if opens and (has_object or (about_logs and after.key not in v.FINITE | {"and"})):
            result[at] = replace(word, kind="word", value=None)
    return result


def _split(words: Sequence[Word]) -> list[Clause]:
    clauses = [Clause()]
    sentence = 0
    for at, word in enumerate(words):
        current = clauses[-1]
        if word.kind == "word" and current.words and word.key == current.words[-1].key:
            continue  # "undo undo undo"
        if word.kind == "stop":
            if word.key == "?" and (last := next((c for c in reversed(clauses) if c.words), None)):
                last.asks = True
            sentence += word.key in ".!?\n"
            if current.words:
                clauses.append(Clause(sentence=sentence, labelled=word.key == ":"))
            current = clauses[-1]
            current.sentence = sentence
        elif word.kind == "word" and _joins(words, at):
            if current.words:
                clauses.append(Clause(opener=word.key, sentence=sentence, paused=False))
            elif current.opener not in v.CONDITIONS:
                current.opener = word.key
        else:
            current.words.append(word)
    return [clause for clause in clauses if clause.words]


def _joins(words: Sequence[Word], at: int) -> bool:
    key = words[at].key
    before = words[at - 1] if at else None
    after = words[at + 1] if at + 1 < len(words) else None
    if key == "since":
        return after is not None and after.key in v.PEOPLE | _STATES | {"it"}
    if key not in v.CONJUNCTIONS or after is None:
        return False
    if before and (before.key, key) in (("off", "and"), ("a", "while"), ("the", "cause")):
        return False
    if key == "when":  # "when was auth deployed" asks; "when auth is up" sets a condition
        return after.key not in v.AUXILIARIES
    return not (key == "plus" and after.kind == "number")
