"""Short replies that lean on what came before: answers, corrections and "same in staging"."""

from bot.actions import slots
from bot.actions.base import Action, spoken
from bot.actions.slots import Slot
from bot.actions.slots.revisions import FLOATING, LAST_STABLE
from bot.domain.calls import Call
from bot.domain.doubts import (
    CANCEL,
    CONFIRM,
    LABEL_LENGTH,
    MOST_CHOICES,
    Doubt,
    confirmation,
    unknown,
)
from bot.language import amounts, drafts
from bot.language import vocabulary as v
from bot.language.clauses import Message, keys_of, of_kind
from bot.language.cues import Cue
from bot.language.filling import has_reader
from bot.language.meaning import Arguments, Context, Draft, Question
from bot.language.mood import Mood
from bot.language.words import Names, Word, leading

_SMALL_TALK = (
    v.FILLERS | v.PREPOSITIONS | v.ARTICLES | v.PRONOUNS | v.REPLICAS | v.REVISION_LABELS | v.CORRECTIONS
    | v.REPEATS | v.MORE | v.FEWER | v.YES
    | v.words("i not use try go lets do can you its be should service env environment last past since only")
    | v.words("tomorrow canary up down about filter")
)  # fmt: skip


def declines(message: Message) -> bool:
    keys = [key for clause in message.clauses for key in clause.keys]
    rest = keys
    while length := leading(rest, (*v.RETRACTIONS, ("n",), ("none",), ("neither",))):
        rest = rest[length:]
    return bool(keys) and set(rest) <= v.PRONOUNS and rest != keys


def answered(question: Question, message: Message, names: Names) -> Draft | None:
    """The question's draft with this answer in it, or None if the message is something else."""
    draft = question.draft
    if draft is None or not draft.doubts or draft.action not in message.actions:
        return None
    doubt, action = draft.doubts[0], message.actions[draft.action]
    asked = next((slot for slot in action.slots if slot.name == doubt.about), None)
    if any(clause.asks and not leading(clause.keys, v.FRAMES) for clause in message.clauses):
        return None
    typed = message.text.strip().strip("`\"'").rstrip(".!")
    patch = doubt.options.get(typed)
    if patch is None:
        patch = next((p for label, p in doubt.options.items() if label.casefold() == typed.casefold()), None)
        if isinstance(asked, slots.RevisionSlot) and typed.casefold() != LAST_STABLE:
            patch = None  # letter for letter
    keys = keys_of(message.words)
    plain = all(word.kind == "word" for word in message.words) and keys <= v.YES | v.FILLERS | v.PRONOUNS
    agrees = plain and (keys & v.YES or typed.casefold() in ("go ahead", "please"))
    offered = [patch for label, patch in doubt.options.items() if label != CANCEL]
    if patch is None and agrees and len(offered) == 1:
        patch = offered[0]
    if (
        patch is None
        and isinstance(asked, slots.Target)
        and keys & v.words("stable previous good")
        and len(keys) <= 5
    ):
        patch = None if keys & v.NEGATIONS else {doubt.about: LAST_STABLE}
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
    if patch is None and asked and not has_reader(asked) and not _opens_a_request(message):
        first, _, rest = typed.partition(" ")
        labelled = bool(rest) and first.lower() in asked.keywords
        if (value := asked.read(rest.strip("`\"' ") if labelled else typed)) is not None:
            patch = {asked.name: value}
        elif labelled or not rest:
            again = doubt.model_copy(update={"text": asked.ask_again().text})
            return draft.model_copy(update={"doubts": (again, *draft.doubts[1:])})
    if patch is None:
        return None
    return draft.model_copy(
        update={
            "arguments": draft.arguments | patch,
            "doubts": tuple(other for other in draft.doubts[1:] if other.about not in patch),
            "from_context": tuple(name for name in draft.from_context if name not in patch),
        }
    )


def _opens_a_request(message: Message) -> bool:
    return any(word.key in message.actions for word in message.words[:1])


def lost_reference(message: Message, context: Context) -> Question | None:
    """For "same in staging" with no earlier request. The buttons are exact commands."""
    keys = keys_of(message.words)
    if context.previous or "same" not in keys or not keys <= _SMALL_TALK or len(keys) == len(message.words):
        return None
    named = {word.kind: word.value for word in message.words}
    place = {name: named.get(name) or getattr(context, name) for name in ("service", "environment")}
    labels = [drafts.described(action, place) for action in spoken(message.actions).values()]
    text = "I have no earlier request here to repeat. What should I do?"
    return Question(
        text=text, choices=tuple(label for label in labels if len(label) <= LABEL_LENGTH)[:MOST_CHOICES]
    )


def corrects(message: Message) -> bool:
    opening = {word.key for word in message.words[:2]}
    keys = keys_of(message.words)
    marked = opening & (v.CORRECTIONS - {"make", "change"}) or keys & {"instead", "meant"}
    restated = [word.key for word in message.words[:2]] in (
        ["make", "that"],
        ["make", "it"],
        ["change", "that"],
    )
    return bool(marked or restated) and not keys & (v.REPEATS - {"again"})


def varied(previous: Call, message: Message) -> tuple[Draft, bool] | None:
    """The previous call with the values that the message gives, and whether it replaces that call."""
    if previous.action not in message.actions or not message.clauses:
        return None
    action = message.actions[previous.action]
    changes = action.changes
    keys = keys_of(message.words)
    asking = any(clause.asks for clause in message.clauses) or bool(keys & {"what", "how"})
    if changes and asking and not leading(message.clauses[0].keys, v.FRAMES):
        return None
    patch = _given(action, message, None)
    repeats = bool(keys & v.REPEATS) or message.clauses[0].opener in ("and", "also", "then") or "now" in keys
    if patch is None or not (patch or keys & {"again", "repeat"}):
        return None
    arguments = dict(previous.arguments)
    doubts: tuple[Doubt, ...] = ()
    replaces = corrects(message) or not repeats
    if patch.get("service", arguments.get("service")) != arguments.get("service"):
        # One service's revision means nothing to another.
        arguments = _without(action, arguments, slots.Reason, *(() if replaces else (slots.RevisionSlot,)))
    if (revision := action.slot(slots.Revision)) and revision.name in patch:
        arguments = _without(action, arguments, slots.Source)
    if changes and not (repeats or corrects(message) or keys & v.words("make use try do")):
        doubts = (confirmation(),)
    kept = tuple(name for name in _without(action, arguments, slots.Reason) if name not in patch)
    draft = Draft(action=previous.action, arguments=arguments | patch, doubts=doubts, from_context=kept)
    return draft, replaces and changes


def _without(action: Action, arguments: Arguments, *kinds: type[Slot]) -> Arguments:
    dropped = {slot.name for slot in action.slots if isinstance(slot, kinds)}
    return {name: value for name, value in arguments.items() if name not in dropped}


def _given(action: Action, message: Message, asked: Slot | None) -> Arguments | None:
    """The arguments in a message that holds nothing else. None if it does, or if one has no place."""
    allowed = (
        _SMALL_TALK
        | {"what", "how", action.name}
        | (v.FACTORS.keys() | {"add", "remove"} if asked else set())
    )
    if not message.words or not keys_of(message.words) <= allowed:
        return None
    if any(word.key == "no" and message.after(word) for word in message.words[1:]):
        return None
    replicas, time = action.slot(slots.Replicas), action.slot(slots.Time)
    wanted = [word for word in message.words if not message.excluded(word)]
    if any(word.key == "not" and not any(map(message.excluded, message.following(word))) for word in wanted):
        return None
    patch: Arguments = {}
    for word in wanted:
        if word.kind == "word" or (word.kind in ("number", "step", "factor", "percent") and replicas):
            continue
        slot = next(filter(None, map(action.slot, _homes(word, asked, message))), None)
        if slot is None or slot.name in patch:
            return None
        patch[slot.name] = word.text if isinstance(slot, slots.RevisionSlot | slots.Text) else word.value
    if "tomorrow" in keys_of(wanted):
        if not time or time.name not in patch:
            return None
        patch[time.name] = f"tomorrow {patch[time.name]}"
    if replicas:
        verb = next((word for word in wanted if word.key in ("add", "remove", "make")), None)
        cue = Cue(action.name, Mood.ORDER, message.clauses[0], verb, list(message.words))
        count = amounts.replicas_of(cue, message)
        if isinstance(count, Doubt) or (count is None and of_kind(wanted, "number", "percent")):
            return None
        if count is not None:
            patch[replicas.name] = count
    return patch


def _homes(word: Word, asked: Slot | None, message: Message) -> tuple[type[Slot], ...]:
    """The kinds of slot that a word could fill."""
    match word.kind:
        case "service":
            return (slots.Service,)
        case "environment":
            origin = isinstance(asked, slots.Source) or message.before(word) == "from"
            return (slots.Source,) if origin else (slots.Environment,)
        case "revision":
            return (slots.RevisionSlot,)
        case "duration":
            return () if message.before(word) == "in" else (slots.Duration,)
        case "time":
            return (slots.Time,)
        case "number" if isinstance(asked, slots.Canary) or "canary" in keys_of(message.words):
            return (slots.Canary,)
        case "quote":
            return (slots.Filter,)
    return ()
