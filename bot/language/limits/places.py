"""A service or a place that the words give, and the call passed over."""

import re
from collections.abc import Iterator

from bot.actions import slots
from bot.domain.doubts import Doubt, choice, unknown
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.limits.request import Request
from bot.language.message import Message, keys_of, of_kind, states
from bot.language.sources import Sourced
from bot.language.values import values
from bot.language.words import Word

_PLACING = v.words("in on to into onto -> en auf sur em op na")
_REGION = re.compile(r"(?:us|eu|ap)-|(?:prod|staging|stg)[-_0-9]|.*-(?:prod|staging)$")
_ALSO_PLAIN_ENGLISH = v.words("test testing demo perf local integration beta alpha eu us europe asia")


def fill_names(call: Sourced, message: Message, *, alone: bool) -> None:
    """A name that the model left out is the only one in the request's own clause, or in what was pasted."""
    for kind, pasted in zip(
        (slots.Service, slots.Environment), message.names.mentioned(message.pasted), strict=True
    ):
        slot = call.action.slot(kind)
        if (
            not slot
            or slot.name in (*call.arguments, *call.defaulted)
            or any(each.about == slot.name for each in call.doubts)
        ):
            continue
        found = [pair for pair in values(slot, message) if pair[1] not in call.used]
        if len({value for value, _ in found}) == 1:
            name, word = found[0]
            shared = alone and word.clause in {each.clause for each in call.used}
            plain = len(message.clauses) == 1 or (shared and not states(message.clauses[word.clause]))
            # In "roll back all since 14:00, search is fine", the name is not what goes back.
            named = kind is slots.Service and not call.value(slots.Since)
            if plain or named or not call.action.changes:
                call.arguments[slot.name], call.words[slot.name] = name, [word for _, word in found]
        elif not found and len(pasted) == 1:
            call.arguments[slot.name] = pasted[0]
            call.from_context.append(slot.name)


def service(request: Request) -> Iterator[Doubt]:
    """The thread's service does not stand in where the words name another, or rule it out."""
    call, message = request.call, request.message
    if call.value(slots.Since) and call.action.changes and "service" in call.from_context:
        call.from_context.remove("service")
        del call.arguments["service"]
    if (slot := request.action.slot(slots.Service)) and slot.name not in call.words:
        named = of_kind(message.words, "service")
        assumed = call.arguments.get(slot.name) or request.context.service
        named = [word for word in named if word.value not in call.spares]
        if call.value(slots.Since) and call.action.changes:
            return  # it covers every service, so a name is asked about as one to leave out
        if others := [word.value for word in named if word in request.rest]:
            yield choice(slot.name, "Which service do you mean?", others)
        elif request.action.changes and assumed in message.ruled_out("service"):
            yield choice(slot.name, "Which service do you mean?", message.names.catalogue.services)
        elif request.action.name in ("lock", "unlock") and not (assumed or "environment" in call.words):
            # With no service it would cover the whole default environment.
            yield choice(slot.name, "Which service do you mean?", message.names.catalogue.services)


def environment(request: Request) -> Iterator[Doubt]:
    call, message, catalogue = request.call, request.message, request.message.names.catalogue
    if not (slot := request.action.slot(slots.Environment)):
        return
    typed, named = call.words.get(slot.name, []), of_kind(message.words, "environment")
    everywhere = [word for word in request.marked(markers.EVERYWHERE) if not _of_errors(word, message)]
    if everywhere and not (typed and request.several):
        yield choice(slot.name, "Where? Name the environments, or a pipeline.", catalogue.environments)
    ruled_out = message.ruled_out("environment")
    chosen = call.arguments.get(slot.name) or request.context.environment or catalogue.default_environment
    passed_over = (chosen, call.value(slots.Source), *ruled_out, *call.spares)
    others = [word for word in named if word.value not in passed_over]
    if typed:
        unclear = any(word in request.rest and _outranks(word, typed, request) for word in others)
    else:
        pasted = message.names.mentioned(message.pasted)[1]
        elsewhere = request.action.changes and bool(pasted) and chosen not in pasted
        unclear = elsewhere or chosen in ruled_out or any(w.clause not in request.theirs for w in others)
    if unclear or (typed and chosen == call.value(slots.Source)):
        yield choice(
            slot.name, "In which environment?", [e for e in catalogue.environments if e not in ruled_out]
        )


def _of_errors(word: Word, message: Message) -> bool:
    return bool(message.marked(markers.METRICS, message.lead(word)[-2:]))


def _outranks(other: Word, typed: list[Word], request: Request) -> bool:
    """Whether the place that the call passed over is as close to the request as the one that it took."""
    message, anchors = request.message, [word for word in request.call.used if word.kind != "environment"]

    def closeness(word: Word) -> tuple[bool, ...]:
        said = keys_of(message.tail(word)[:3])
        praised = said & v.WELL and not said & v.NEGATIONS
        compared = keys_of(message.lead(word)[-4:]) & {"as", "like", "did"}
        beside = word.clause in {each.clause for each in anchors}
        return not (praised or compared), word.clause == request.start.clause, beside

    # Outside English, code cannot tell which of two places is meant.
    return not message.english or closeness(other) >= max(map(closeness, typed))


def unknown_place(request: Request) -> Iterator[Doubt]:
    message = request.message
    if not (slot := request.action.slot(slots.Environment)):
        return
    typed = slot.name in request.call.words
    for word in of_kind(request.rest, "word"):
        likely = message.names.resembling(word, "environment") if message.english or len(word.key) > 3 else []
        placed = message.before(word, v.ARTICLES) in _PLACING
        if word.key in _ALSO_PLAIN_ENGLISH:
            is_place = message.before(word) in _PLACING - {"to"} or (
                placed and not typed and word.key != "us"
            )
        elif word.key in v.ENVIRONMENT_LIKE or _REGION.match(word.key) or likely:
            is_place = placed or not typed
        else:
            is_place = request.action.changes and not typed and _stands_as_a_place(word, request)
        if is_place:
            yield unknown(slot.name, word.text, message.names.catalogue, likely)
    nouns = [word for word in request.marked(markers.PLACES) if not request.background(word)]
    if nouns and request.action.changes and not (typed or message.english):
        yield choice(slot.name, "In which environment?", message.names.catalogue.environments)


def _stands_as_a_place(word: Word, request: Request) -> bool:
    """As in "restart auth in frankfurt" and "on the blue cluster"."""
    message = request.message
    if not (word.strange and message.english) or word.key in v.ENVIRONMENT_NOUNS:
        return False
    ends_it = word.clause == request.start.clause and keys_of(message.tail(word)) <= v.FILLERS | {"only"}
    bare = message.before(word) in ("in", "on") and request.follows(word) and ends_it
    placed = message.before(word, v.ARTICLES) in _PLACING | {"for"}
    return bare or (message.after(word) in v.ENVIRONMENT_NOUNS and placed)
