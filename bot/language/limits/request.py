"""One call, and the words that it left unused."""

import re
from collections.abc import Sequence

from bot.actions import slots
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.meaning import Context
from bot.language.message import Message, keys_of, of_kind, states
from bot.language.sources import Sourced
from bot.language.spelling import FORMS
from bot.language.words import Kind, Word

VALUES: tuple[Kind, ...] = (
    "revision",
    "number",
    "step",
    "factor",
    "percent",
    "duration",
    "time",
    "memory",
    "cpu",
)
_NARROWS = v.words("only just back until till sooner")
_QUALIFIES = v.words("for on in at during with")


class Request:
    def __init__(
        self, call: Sourced, changes: Sequence[Sourced], message: Message, context: Context, rest: list[Word]
    ) -> None:
        self.call, self.action, self.message, self.context = call, call.action, message, context
        self.changes = changes
        self.several = len(changes) > 1
        # A clause that only a change of another kind draws on limits that one.
        theirs = {word.clause for other in changes if other.action is not call.action for word in other.used}
        self.theirs = theirs - {word.clause for word in call.used}
        self.rest = [word for word in rest if word.clause not in self.theirs and not message.excluded(word)]
        verbs = [
            word
            for word in of_kind(message.words, "word")
            if word.key in FORMS and FORMS[word.key][1] == "base" and message.before(word) not in v.ARTICLES
        ]
        # Where the request itself begins, as far as that can be told.
        starts = verbs or of_kind(call.used, *VALUES)
        self.start = min(starts, key=lambda word: word.start, default=message.clauses[-1][0])
        self.clauses = {self.start.clause, *(word.clause for word in of_kind(call.used, *VALUES))}
        if not message.english:  # its verb is not known, so each clause with an argument may hold it
            self.clauses = {word.clause for word in call.used} or self.clauses

    def marked(self, marker: re.Pattern[str]) -> list[Word]:
        return [word for word in self.message.marked(marker) if word.clause not in self.theirs]

    def follows(self, word: Word) -> bool:
        return word.start > self.start.start

    def background(self, word: Word) -> bool:
        """It tells what has happened, as in "down for 10 minutes" and "the 14:05 deploy"."""
        message = self.message
        lead = message.lead(word)
        if message.marked(markers.PAST, [*lead[-3:], word, *message.tail(word)[:1]]):
            return True
        if message.after(word) in v.RELEASES or ("been" in keys_of(lead) and self.start not in lead):
            return True
        if word.text.endswith("'s") or (word.kind == "time" and message.before(word) == "the"):
            return True
        if word.clause not in self.clauses:
            return self._is_an_aside(word)
        between = [each for each in lead if each.start > self.start.start] if self.follows(word) else lead
        return states(between) and not keys_of(between) & _NARROWS

    def _is_an_aside(self, word: Word) -> bool:
        """Its clause says something of its own, where "just for an hour" only adds to the request."""
        message, clause = self.message, self.message.clauses[word.clause]
        own = keys_of(clause) - v.FILLERS - v.PREPOSITIONS - v.ARTICLES - v.LATER
        lasts = word.kind == "duration" and self.action.slot(slots.Duration) and self.follows(word)
        if lasts and message.before(word) != "in" and not message.marked(markers.METRICS, clause):
            return False  # "an hour should do it"
        if own and of_kind(message.lead(word), "number"):  # "0 jobs in 35 minutes"
            return True
        if not message.english:
            return len(own) > 2 and (word.kind != "word" or word.clause < min(self.clauses))
        if self.follows(word) and (
            keys_of(clause) & _NARROWS or message.openers[word.clause] in ("but", "until", "while")
        ):
            return False
        if word.clause < min(self.clauses) and len(own) > 1 and message.before(word) not in v.PREPOSITIONS:
            return True  # "oldest job 26 min, add 5"
        told = states(clause) or message.marked(markers.METRICS, clause)
        return bool(told or (len(own) > 2 and message.before(word) != "for"))

    def qualifier(self) -> str | None:
        """A phrase at the end of the request that no argument stands for: "for the iOS app"."""
        message = self.message
        last = max(
            (word for word in self.call.used if word.clause in self.clauses),
            key=lambda w: w.start,
            default=None,
        )
        tail = message.tail(last) if last and message.english else []
        tail = tail[next((at for at, word in enumerate(tail) if word.key in _QUALIFIES), len(tail)) :]
        if any(word.strange for word in tail) and all(word in self.rest for word in tail):
            return message.text[tail[0].start : tail[-1].end][:80]
        return None

    def told(self, word: Word) -> bool:
        """It is in a statement beside the request."""
        return word.clause != self.start.clause and states(self.message.clauses[word.clause])
