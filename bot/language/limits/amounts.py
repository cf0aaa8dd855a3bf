"""A count, a revision or a part of the service that the words give, and the call passed over."""

import re
from collections.abc import Iterator

from bot.actions import slots
from bot.domain.calls import EXCLUDING
from bot.domain.doubts import Doubt, confirmation
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.limits import members
from bot.language.limits.request import Request
from bot.language.message import Message, keys_of, of_kind
from bot.language.sources import about
from bot.language.values import counts_pods, leaves, values
from bot.language.words import Word, has_a_pod

_SPARES = v.words("spare skip leave")
_POD_NAME = re.compile(r"[a-z][a-z0-9-]*-(?:[0-9a-z]{5}|[0-9]{1,3})")


def other_values(request: Request) -> Iterator[Doubt]:
    """ "3 or 4", "5, no, 6", and a value that was typed where the call has none or the thread's."""
    call, message = request.call, request.message
    for slot in request.action.slots:
        if isinstance(
            slot, slots.Reason | slots.Text | slots.Source | slots.Duration | slots.Time | slots.Since
        ):
            continue
        chosen, typed = call.arguments.get(slot.name), call.words.get(slot.name, [])
        found = [pair for pair in values(slot, message) if pair[1] in request.rest and pair[0] != chosen]
        if typed:
            found = [pair for pair in found if _competes(pair[1], typed, message)]
        elif isinstance(slot, slots.RevisionSlot | slots.Replicas | slots.Parameters | slots.Size):
            told = isinstance(slot, slots.Replicas | slots.Size) and chosen is None
            found = [pair for pair in found if not (told and request.background(pair[1]))]
        else:
            found = [pair for pair in found if slot.typed_as_is and message.before(pair[1]) in slot.keywords]
        if found:
            offered = [*([chosen] if typed else []), *(value for value, _ in found)]
            yield about(slot, offered)


def _competes(word: Word, typed: list[Word], message: Message) -> bool:
    joiners = {"or", "between"} if message.english else v.OR
    if any(message.before(each, v.HEDGES) in joiners for each in (word, *typed)):
        return True
    since = [each for each in message.words if typed[-1].start < each.start < word.start]
    return len(since) < 5 and bool(keys_of(since) & (v.CORRECTIONS - {"instead", "rather", "make", "change"}))


def earlier_release(request: Request) -> Iterator[Doubt]:
    """ "Two versions back", "to yesterday's" and "to that" are not the last stable release."""
    message, target = request.message, request.action.slot(slots.Target)
    if not target or target.name in request.call.words:
        return
    if request.call.value(slots.Since):
        return
    back_to_that = any(
        w.key == "to" and message.tail(w)[1:] == [] and message.after(w) in v.PRONOUNS for w in request.rest
    )
    for word in request.rest:
        if word.kind == "revision" and not leaves(word, message):
            undone = (
                message.before(word) in v.words("revert undo out the since on")
                or message.after(word) in v.WANTING
            )
            beside = word.clause == request.start.clause or message.openers[word.clause] == "before"
            if back_to_that or (beside and request.follows(word) and not undone):
                yield about(target, [word.text])
        aimed = message.before(word, v.ARTICLES | v.REVISION_LABELS | {"from", "of"}) == "to"
        dated = word.kind in ("time", "duration") or word.key.removesuffix("s") in v.LATER | v.PAST_TIMES
        steps = word.kind == "number" and word.value > 1 and message.after(word)[:-1] in v.RELEASES
        if steps or (dated and request.follows(word) and (aimed or "had" in keys_of(message.lead(word)))):
            yield about(target, [])


def part(request: Request) -> Iterator[Doubt]:
    """ "One pod", "10% of production", a pod's name, or a thing beside the service."""
    message, action, canary = request.message, request.action, request.action.slot(slots.Canary)
    narrow = [word for word in of_kind(request.rest, "percent") if _is_a_share(word, request)]
    few = [
        word
        for word in of_kind(request.rest, "number")
        if counts_pods(word, message) and not request.told(word)
    ]
    one = request.call.value(slots.Pod) if action.slot(slots.Pod) else action.slot(slots.Instance)
    counted = request.call.value(slots.Canary) or action.slot(slots.Replicas) or one
    if not counted:
        # "Only in staging" is on the card.
        placed = set() if message.english else {w.clause for w in of_kind(request.call.used, "environment")}
        some = [word for word in request.marked(markers.ONLY_PART) if word.clause not in placed]
        narrow += [word for word in (*few, *some) if not keys_of(message.tail(word)[:4]) >= {"at", "time"}]
        narrow += [word for word in of_kind(request.rest, "number") if message.before(word) in v.ONE_POD]
        narrow += [word for word in request.rest if _names_a_pod(word, message) and not request.told(word)]
        if pod := action.slot(slots.Pod):
            narrow += [
                word for _, word in values(pod, message) if word in request.rest and not request.told(word)
            ]
        one_pod = action.name == "restart" and "service" in request.call.from_context
        if one_pod and has_a_pod(message.pasted) and not keys_of(message.words) & {"whole", "all"}:
            narrow.append(request.start)
    canaries = [w for w in request.marked(markers.CANARY) if not keys_of(message.lead(w)[-2:]) & v.NEGATIONS]
    narrow += [word for word in canaries if action.name == "restart"]
    narrow += [] if request.call.value(slots.Canary) or one else _only(request)
    if alert := action.slot(slots.AlertName):
        narrow += [word for _, word in values(alert, message) if word in request.rest]
        narrow += [] if request.call.value(slots.AlertName) else _kinds_of_alert(request)
    if request.call.spares or any(doubt.about == EXCLUDING for doubt in request.call.doubts):
        # On a call with members, these words have been understood or are being asked about.
        spoken_for = message.marked(markers.SPARES) if members.covered(request).parts else []
        narrow = [word for word in narrow if word not in spoken_for]
    narrow = [word for word in narrow if not request.background(word)]
    if canary and not counted and (narrow or canaries):
        yield about(canary, [word.value for word in few])
    elif narrow:
        way = "To restart one pod, give its name. " * bool(action.slot(slots.Pod))
        way += "To silence one alert, give its exact name. " * bool(alert)
        words = f"I can't limit a {action.name} like that. {way}Preview it for the whole service?"
        yield confirmation(words, "The whole service")
    for word in request.marked(markers.THINGS):
        owned = (
            of_kind(message.lead(word)[-1:], "service") and not keys_of(message.tail(word)[:2]) & v.RELEASES
        )
        is_the_service = word.key in v.JOBS and action.name in ("run", "suspend")
        if owned and not is_the_service and request.follows(word) and not request.told(word):
            words = f'I act on whole services, and not on "{word.text}". Preview it for the service?'
            yield confirmation(words, "The whole service")


def _kinds_of_alert(request: Request) -> list[Word]:
    """As in "the latency alerts"."""
    leads = (request.message.lead(word)[-1:] for word in request.rest if word.key in v.ALERTS)
    small = v.ARTICLES | v.EVERYTHING | v.FIX_VERBS["silence"] | v.PREPOSITIONS | {"stop"}
    return [
        word
        for lead in leads
        for word in of_kind(lead, "word")
        if word.key not in small and request.message.english
    ]


def _only(request: Request) -> list[Word]:
    """An "only" or an exception that is about something other than an argument."""
    message, found = request.message, []
    for word in of_kind(request.rest, "word"):
        opens = not message.lead(word) and request.follows(word) and not request.told(word)
        if word.key in ("only", "alone") and not message.tail(word):
            found += [word] if of_kind(message.lead(word)[-1:], "word") and request.follows(word) else []
        elif word.key in ("minus", "excluding", "nowhere") or (opens and word.key in _SPARES):
            named = of_kind(message.tail(word), "service", "environment", "number", "duration")
            found += [] if named or message.after(word) == "it" else [word]
        elif word.key == "just" and opens and message.after(word) in ("the", "a"):
            found.append(word)
    return found


def _is_a_share(word: Word, request: Request) -> bool:
    message = request.message
    if message.marked(markers.METRICS, [*message.lead(word)[-3:], *message.tail(word)[:2]]):
        return False
    return bool(request.action.slot(slots.Canary)) or (
        word.clause in request.clauses and request.follows(word)
    )


def _names_a_pod(word: Word, message: Message) -> bool:
    parts = word.key.split("-") if word.kind == "word" and _POD_NAME.fullmatch(word.key) else []
    return any(message.names.find("-".join(parts[:end])) for end in range(1, len(parts)))
