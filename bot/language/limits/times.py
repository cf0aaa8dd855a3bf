"""An end, a start or a condition that the words give, and the call passed over."""

import re
from collections.abc import Iterator

from bot.actions import slots
from bot.domain import measures
from bot.domain.doubts import Doubt, choice, confirmation, not_scheduled
from bot.language import markers, undoing
from bot.language import vocabulary as v
from bot.language.controls import Until
from bot.language.limits.request import Request
from bot.language.message import keys_of, of_kind
from bot.language.sources import about, periods
from bot.language.values import values
from bot.language.words import Word

_OPENS_ONE = v.words(
    "as in on so long the pending subject contingent iff"
)  # a condition, with no conjunction
_VAGUE_TIMES = v.LATER | v.PAST_TIMES | v.words("lunch night today dinner standup")


def _spans(request: Request) -> list[Word]:
    return [word for _, word in values(slots.Duration(), request.message) if word in request.rest]


def _vague_ends(request: Request) -> list[Word]:
    lasts = request.action.slot(slots.Duration) and request.action.changes
    found = [*request.marked(markers.UNTIL), *request.marked(markers.TEMPORARY if lasts else markers.DURING)]
    if request.action.name == "lock":  # "until the fix is out" is its reason
        found = [word for word in request.rest if word.key in v.LATER or word.kind == "time"]
    return [word for word in found if not request.background(word) or word.key.startswith("tempor")]


def end(request: Request) -> Iterator[Doubt]:
    slot, name = request.action.slot(slots.Duration), request.action.name
    found = values(slots.Duration(), request.message)
    spans = [value for value, word in found if word in request.rest and not request.background(word)]
    if request.call.value(Until):
        return
    if slot and slot.name not in request.call.words and (spans or _vague_ends(request)):
        yield about(slot, spans)
    elif not slot and (spans or _vague_ends(request)):
        yield confirmation(f"I can't undo a {name} after a set time. Preview it with no end?", "Preview it")


def _moments(request: Request) -> list[Word]:
    message, spans = request.message, _spans(request)
    found = [word for word in of_kind(request.rest, "time", "duration") if word not in spans]
    for word in of_kind(request.rest, "number"):
        led = (
            (message.before(word) == "in" and not message.tail(word))
            or message.before(word) == "at"
            or (
                message.clauses[word.clause] == [word] and message.openers[word.clause] in ("before", "after")
            )
        )
        found += [word] if led and word.value <= 60 else []
    # "Roll back and investigate later" puts off something else.
    days = request.marked(markers.LATER)
    days = [w for w in days if w.key != "later" or message.openers[w.clause] != "and" or not message.lead(w)]
    if at := request.call.value(slots.Time):
        days = [word for word in days if not _said_by(at, word)]
    return [word for word in (*found, *days) if not request.background(word)]


def _said_by(at: str, word: Word) -> bool:
    """ "Tonight" adds nothing to 22:00, where it does to 09:00, and so does "on Friday"."""
    weekday = re.search(r"day$|tag$|di$|es$|next", word.key)
    return bool(markers.TOMORROW.search(word.key)) or (not weekday and at >= "12")


def start(request: Request) -> Iterator[Doubt]:
    slot = request.action.slot(slots.Time)
    ends = {word.clause for word in _vague_ends(request)}
    if any(word.clause not in ends or word.kind == "duration" for word in _moments(request)):
        yield about(slot, []) if slot else not_scheduled(request.action.name)
    for word in request.call.words.get(slot.name, ()) if slot else ():
        following = request.message.tail(word)[:3]
        short = following and re.fullmatch(r"[A-Z]{1,4}T|(?i:utc|gmt).+", following[0].text)
        local = "time" in keys_of(following[1:]) and not keys_of(following) & {"my", "local"}
        if slot and (short or local) and not measures.zone(word.key.split()[-1]):
            yield choice(slot.name, "I don't know that time zone. Write it like `18:00 UTC`.")


def condition(request: Request) -> Iterator[Doubt]:
    message, found = request.message, request.marked(markers.CONDITION)
    if message.english:  # where "si" and "als" would be slips
        found = [w for w in found if message.openers[w.clause] in v.CONDITIONS or w.key in _OPENS_ONE]
    first = message.words[0]
    if first.key == "should" and of_kind(message.tail(first)[:1], "service"):  # "should auth fail, …"
        found.append(first)
    if not request.several:  # where "after" gives their order
        found += [word for word in request.marked(markers.AFTER) if _waits(word, request)]
    if found:
        words = f"I can't wait for a condition. Preview the {request.action.name} now instead?"
        yield confirmation(words, "Preview now")


def _waits(word: Word, request: Request) -> bool:
    """ "After the migration" sets a condition, and "broken after the release" is a reason."""
    clause = request.message.clauses[word.clause]
    if keys_of(clause) & v.words("finishes finished done completes ends lunch"):
        return True
    happened = keys_of(clause) & (v.RELEASES | v.words("that this last all")) or of_kind(clause, "revision")
    return (request.follows(word) or (word.clause == 0 and word is clause[0])) and not happened


def period(request: Request) -> Iterator[Doubt]:
    """A rollback of all since some time is no rollback of the thread's service."""
    message, slot = request.message, request.action.slot(slots.Since)
    if not slot or slot.name in request.call.words:
        return
    vague = [
        word
        for word in of_kind(request.rest, "word")
        if word.key in _VAGUE_TIMES and message.marked(markers.SINCE, message.lead(word)[-2:])
    ]
    typed = [value for value, _ in periods(message)] if message.english else []
    if typed or any(undoing.covers_a_period(word, message) for word in vague):
        yield about(slot, typed)
