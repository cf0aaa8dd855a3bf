"""Short replies that lean on what came before: answers, corrections, "cancel that" and "promote it"."""

import re
from collections.abc import Sequence

from bot.actions import slots
from bot.actions.base import Action, Actions
from bot.actions.slots import Slot
from bot.actions.slots.revisions import FLOATING, LAST_STABLE
from bot.domain.calls import EXCLUDING, Call, Options
from bot.domain.doubts import CANCEL, CONFIRM, LABEL_LENGTH, MOST_CHOICES, confirmation, unknown
from bot.language import controls, markers
from bot.language import vocabulary as v
from bot.language.meaning import Arguments, Card, Context, Draft, Question, Understanding
from bot.language.message import Message, keys_of, of_kind, states
from bot.language.values import values
from bot.language.words import leading

_SMALL_TALK = (
    v.FILLERS | v.PREPOSITIONS | v.ARTICLES | v.PRONOUNS | v.REPLICAS | v.REVISION_LABELS | v.CORRECTIONS
    | v.REPEATS | v.MORE | v.FEWER | v.YES
    | v.words("i not use try go lets do can you its be should service env environment last past since only")
    | v.words("tomorrow canary up down about filter")
)  # fmt: skip
_OPENS_ONE = re.compile(
    r"(?:(?:ok|okay|oh|oops|sorry|no|wait|actually|please|hmm)\W+)*"
    r"(?:(?:make|change) (?:that|it)|cancel|never ?mind|nvm|scratch that|forget (?:it|that)|promote"
    r"|except|skip|leave out)\b",
    re.IGNORECASE,
)


def may_be_for_a_card(text: str) -> bool:
    """Whether a reply with no mention is worth reading at all."""
    return len(text) < 80 and bool(_OPENS_ONE.match(text))


def declines(message: Message) -> bool:
    keys = [word.key for word in of_kind(message.words, "word") if word.key not in v.FILLERS]
    rest = keys
    while length := leading(rest, (*v.RETRACTIONS, ("n",), ("none",), ("neither",))):
        rest = rest[length:]
    named = "cancel" in keys and len(of_kind(message.words, "word", "service", "environment")) == len(
        message.words
    )
    plain = len(of_kind(message.words, "word")) == len(message.words)
    about_it = v.PRONOUNS | (
        v.ARTICLES | v.words("card preview request in on for") | set(v.VERBS) if named else set()
    )
    return (plain or named) and rest != keys and set(rest) <= about_it


def answered(question: Question, message: Message, actions: Actions) -> Draft | None:
    """The question's draft with this answer in it, or None if the message is something else."""
    draft, names = question.draft, message.names
    if draft is None or not draft.doubts or draft.action not in actions or _asks(message):
        return None
    doubt, action = draft.doubts[0], actions[draft.action]
    message = message.narrowed if action.changes else message
    asked = next((slot for slot in action.slots if slot.name == doubt.about), None)
    typed, keys = message.text.strip().strip("`\"'").rstrip(".!"), keys_of(message.words)
    patch = doubt.options.get(typed)
    if patch is None and (not isinstance(asked, slots.RevisionSlot) or typed.casefold() == LAST_STABLE):
        patch = next((p for label, p in doubt.options.items() if label.casefold() == typed.casefold()), None)
    plain = all(word.kind == "word" for word in message.words) and keys <= v.YES | v.FILLERS | v.PRONOUNS
    offered = [patch for label, patch in doubt.options.items() if label != CANCEL]
    if patch is None and plain and (keys & v.YES or keys == {"please"}) and len(offered) == 1:
        patch = offered[0]
    if patch is None and doubt.about == EXCLUDING and keys <= _SMALL_TALK - {"not", "only", "just", "no"}:
        named = [word.value for word in of_kind(message.words, "service", "environment")]
        patch = {EXCLUDING: " and ".join(named) or None} if named or message.spared else None
    stable = keys & v.words("stable previous good") and len(keys) <= 5 and not keys & v.NEGATIONS
    if patch is None and isinstance(asked, slots.Target) and stable:
        patch = {doubt.about: LAST_STABLE}
    if patch is None and doubt.about != CONFIRM:
        given = _given(action, message, asked)
        patch = given if given and doubt.about in given else None
    if patch is None and len(message.words) == 1 and (lone := message.words[0]).kind != "service":
        if isinstance(asked, slots.RevisionSlot) and (
            lone.strange or lone.kind != "word" or lone.key in FLOATING
        ):
            patch = {doubt.about: lone.text} if lone.kind != "environment" else None
        elif isinstance(asked, slots.Service | slots.Environment | slots.Source) and lone.strange:
            likely = names.resembling(lone, "service" if doubt.about == "service" else "environment")
            again = unknown(doubt.about, lone.text, names.catalogue, likely)
            return draft.model_copy(update={"doubts": (again, *draft.doubts[1:])})
    new_request = bool(message.words) and message.words[0].key in actions
    if patch is None and asked and asked.typed_as_is and not new_request:
        first, _, rest = typed.partition(" ")
        labelled = bool(rest) and first.lower() in asked.keywords
        if (value := asked.read(rest.strip("`\"' ") if labelled else typed)) is not None:
            patch = {asked.name: value}
        elif labelled or not rest:
            again = doubt.model_copy(update={"text": asked.ask_again().text})
            return draft.model_copy(update={"doubts": (again, *draft.doubts[1:])})
    if patch is None or message.spares_unknown:
        return None
    return draft.model_copy(
        update={
            "arguments": draft.arguments | patch,
            "doubts": tuple(other for other in draft.doubts[1:] if other.about not in patch),
            "from_context": tuple(name for name in draft.from_context if name not in patch),
            "spares": (*draft.spares, *message.spared),
        }
    )


def _asks(message: Message) -> bool:
    return bool(message.asks) and message.words[0].key not in ("can", "could")


def _meant(cards: Sequence[Card], message: Message) -> list[Card]:
    """Those that the message names, and of these the person's own."""
    for kind in ("service", "environment"):
        named = {word.value for word in of_kind(message.words, kind)}
        cards = [card for card in cards if card.call.arguments.get(kind) in named] or cards
    cards = [card for card in cards if card.call.action in keys_of(message.words)] or cards
    return [card for card in cards if card.own] or list(cards)


def _which(cards: Sequence[Card], words: str) -> Understanding:
    """Each button is `words` again, with the names of one card."""
    labels = (words.format(**{"action": card.call.action, **card.call.arguments}) for card in cards)
    choices = tuple(dict.fromkeys(label for label in labels if len(label) <= LABEL_LENGTH))
    return Understanding(question=Question(text="Which card do you mean?", choices=choices[:MOST_CHOICES]))


def cancelling(message: Message, context: Context, *, outright: bool) -> Understanding | None:
    """Only the word "cancel" withdraws someone else's card, or one that is approved."""
    waiting = [card for card in context.cards if card.waiting]
    named = {word.value for word in of_kind(message.words, "service", "environment")}
    fitting = [card for card in waiting or context.cards[:1] if named <= set(card.call.arguments.values())]
    cards = _meant(
        [card for card in fitting if outright or (card.own and card.state == "previewed")], message
    )
    if (
        len({(card.call.action, *map(card.call.arguments.get, ("service", "environment"))) for card in cards})
        > 1
    ):
        return _which(cards, "cancel the {action} for {service} in {environment}")
    if cards:
        return Understanding(calls=(Call(action=controls.CANCEL, arguments={}),), card=cards[0].operation)
    return (
        Understanding(message="No such card is waiting here. `pending` lists those that are.")
        if outright
        else None
    )


def promoting(message: Message, context: Context, default_environment: str | None) -> Draft | None:
    """ "Promote it": the canary, else what has succeeded elsewhere, else a staged release."""
    message = message.narrowed
    keys = keys_of(message.words)
    if "promote" not in keys or not keys <= _SMALL_TALK - {"no", "not", "wait"} | {
        "promote",
        "looks",
        "good",
    }:
        return None
    deploys = [card for card in context.cards if card.call.action == "deploy"]
    if not deploys or _asks(message) or of_kind(message.words, "revision", "service", "number"):
        return None
    card = next((each for each in deploys if not each.waiting), deploys[0])
    given, places = card.call.arguments, [word.value for word in of_kind(message.words, "environment")]
    here = {name: given[name] for name in ("service", "environment")}
    spares = (*message.spared, *still_spared(card.call, message))
    if given.get("canary") and "revision" in given and set(places) <= {here["environment"]}:
        onward = here | {"revision": given["revision"]}
        return Draft(action="deploy", arguments=onward, options=Options(reading="promote"), spares=spares)
    if places[-1:] not in ([], [here["environment"]]) or (
        card.state == "succeeded" and here["environment"] != default_environment and not given.get("canary")
    ):
        onward = {
            "service": here["service"],
            "source": here["environment"],
            "environment": (places or [None])[-1],
        }
        onward = {name: value for name, value in onward.items() if value}
        return Draft(action="deploy", arguments=onward, spares=spares)
    return Draft(action="promote", arguments=here, spares=spares)


def still_spared(earlier: Call, message: Message) -> list[str]:
    """A reply keeps what the earlier call left out, but for a name that it now asks for."""
    named = [word for word in of_kind(message.words, "service", "environment") if not message.excluded(word)]
    asked_for = {word.value for word in named if not states(message.clauses[word.clause])}
    return [name for name in earlier.excluded if name not in asked_for]


def lost_reference(message: Message, context: Context, actions: Actions) -> Question | None:
    """For "same in staging" with no earlier request. The buttons are exact commands."""
    keys = keys_of(message.words)
    if context.previous or "same" not in keys or not keys <= _SMALL_TALK or len(keys) == len(message.words):
        return None
    named = {word.kind: word.value for word in message.words}
    place = {name: named.get(name) or getattr(context, name) for name in ("service", "environment")}
    labels = [action.described(place) for action in actions.values() if action.embedded]
    text = "I have no earlier request here to repeat. What should I do?"
    return Question(
        text=text, choices=tuple(label for label in labels if len(label) <= LABEL_LENGTH)[:MOST_CHOICES]
    )


def _corrects(message: Message) -> bool:
    marked = message.marked(markers.CORRECTS, message.words[:2]) or keys_of(message.words) & {
        "instead",
        "meant",
    }
    return bool(marked) and not keys_of(message.words) & (v.REPEATS - {"again"})


def corrected_by(draft: Draft, message: Message, context: Context) -> Card | None:
    """The person's waiting card that a new request takes the place of."""
    own = [card for card in context.cards if card.own and card.waiting]
    for card in own:
        given = card.call.arguments
        same = all(
            draft.arguments.get(name, given.get(name)) == given.get(name)
            for name in ("service", "environment")
        )
        if same and card.call.action == draft.action and card.state == "previewed":
            return card
    return _meant(own, message)[0] if own and _corrects(message) and len(_meant(own, message)) == 1 else None


def varied(message: Message, context: Context, actions: Actions) -> Draft | Understanding | None:
    """An earlier call with the values that the message gives. A correction goes to the card that waits."""
    whole, message = message, message.narrowed
    if message.spares_unknown:
        return None
    keys = keys_of(message.words)
    repeats = bool(keys & v.REPEATS) or bool({"and", "also", "then"} & set(message.openers[:1]))
    repeats = (repeats or "now" in keys) and not (message.spared and not message.words)
    replaces = _corrects(message) or not repeats
    waiting = [card for card in context.cards if card.waiting and card.call.action in actions]
    fitting = [card for card in waiting if _patch(card.call, message, actions)]
    if not fitting and keys <= _SMALL_TALK and len(keys) == len(message.words):  # "skip invoices"
        fitting = [card for card in waiting if _has_a_part(card.call, message)]
    fitting = _meant(fitting, message)
    card = fitting[0] if fitting and replaces and not _asks(message) else None
    if card and len(fitting) > 1 and not of_kind(message.words, "service", "environment"):
        said = whole.text.rstrip(".!").replace("{", "").replace("}", "")
        return _which(fitting, said + " for {service} in {environment}")
    previous = card.call if card else context.previous
    if not previous or previous.action not in actions:
        return None
    action, patch = actions[previous.action], _patch(previous, message, actions)
    if card and not message.words:
        patch = {}
    if patch is None or not (patch or card or keys & {"again", "repeat"}):
        return None
    if action.changes and (_asks(message) or keys & {"what", "how"}):
        return None
    arguments = _without(action, previous.arguments, slots.Excluding)
    if patch.get("service", arguments.get("service")) != arguments.get("service"):
        # One service's revision means nothing to another.
        arguments = _without(action, arguments, slots.Reason, *(() if replaces else (slots.RevisionSlot,)))
    if (revision := action.slot(slots.Revision)) and revision.name in patch:
        arguments = _without(action, arguments, slots.Source)
    plain = (
        repeats
        or _corrects(message)
        or (card and (keys or message.spared))
        or keys & v.words("make use try do")
    )
    return Draft(
        action=previous.action,
        arguments=arguments | patch,
        doubts=(confirmation(),) if action.changes and not plain else (),
        from_context=tuple(name for name in _without(action, arguments, slots.Reason) if name not in patch),
        corrects=replaces and action.changes,
        card=card.operation if card else None,
        spares=(*still_spared(previous, message), *message.spared),
    )


def _has_a_part(call: Call, message: Message) -> bool:
    """Whether the message leaves out something that the call covers."""
    parts, period = call.parts, bool(call.arguments.get("since"))
    for part in parts:
        service, place = map(part.arguments.get, ("service", "environment"))
        reach = slots.Covered(message.names.catalogue, service, place, period and not service)
        if reach.among(message.spared) if len(parts) > 1 else any(map(reach.has_part, message.spared)):
            return not call.also  # a correction would lose the other changes of such a card
    return False


def _patch(call: Call, message: Message, actions: Actions) -> Arguments | None:
    action = actions[call.action]
    canary = action.slot(slots.Canary)
    return _given(
        action, message, canary if canary and canary.name in call.arguments else None, answers=False
    )


def _without(action: Action, arguments: Arguments, *kinds: type[Slot]) -> Arguments:
    dropped = {slot.name for slot in action.slots if isinstance(slot, kinds)}
    return {name: value for name, value in arguments.items() if name not in dropped}


def _given(action: Action, message: Message, asked: Slot | None, *, answers: bool = True) -> Arguments | None:
    """The arguments in a message that holds nothing else. None if it does, or if one has no place."""
    allowed = (
        _SMALL_TALK
        | {"what", "how", action.name}
        | (v.FACTORS.keys() | {"add", "remove"} if answers else set())
    )
    if not message.words or not keys_of(message.words) <= allowed:
        return None
    for word in message.words:
        negates = word.key == "not" and not any(map(message.excluded, message.tail(word)))
        if negates or (word.key == "no" and message.lead(word) and message.after(word)):
            return None
    left = [word for word in message.words if word.kind != "word" and not message.excluded(word)]
    patch: Arguments = {}
    for slot in sorted(action.slots, key=lambda slot: (slot != asked, not isinstance(slot, slots.Source))):
        found = [
            (value, word) for value, word in values(slot, message) if word in left or word.kind == "word"
        ]
        if isinstance(slot, slots.Source) and slot != asked:
            found = [pair for pair in found if message.before(pair[1]) == "from"]
        elif isinstance(slot, slots.Canary) and slot == asked:
            found = [(word.value, word) for word in of_kind(left, "number")]
        elif isinstance(slot, slots.Target):
            found = [(word.text, word) for word in of_kind(left, "revision")]
        elif slot.typed_as_is or isinstance(slot, slots.Reason):
            found = [(word.text, word) for word in of_kind(left, "quote") if isinstance(slot, slots.Filter)]
        if len({value for value, _ in found}) > 1:
            return None
        if found:
            patch[slot.name], left = found[0][0], [word for word in left if word is not found[0][1]]
    scheduled = (time := action.slot(slots.Time)) and time.name in patch
    return None if left or ("tomorrow" in keys_of(message.words) and not scheduled) else patch
