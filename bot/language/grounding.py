"""Weighs a model's proposal against the user's words. Pure: no model is called from here.

A change needs a verb or a shape that asks for it. Plain orders stand even when a weak model misreads
them, looser wordings need the model to agree, and a model's word alone earns only a question.
"""

from dataclasses import dataclass, replace

from bot.language import objects
from bot.language import vocabulary as v
from bot.language.clauses import Clause, Message, keys_of, of_kind
from bot.language.cues import Cue, changes_in
from bot.language.filling import filled
from bot.language.meaning import Context, Draft, Proposal
from bot.language.mood import Mood, surroundings
from bot.language.reads import asked_for, reads_in, supported
from bot.language.words import Names, leading

NO_REQUEST = "I didn't find a request in that. Say `help` to see what I can do."
_FRAMING = v.PEOPLE.union(*v.FRAMES, *v.WANTS)
_HYPOTHETICAL = v.words("would should shall could if safe")


@dataclass(frozen=True)
class Grounded:
    drafts: tuple[Draft, ...] = ()
    message: str | None = None
    agreed: bool = True  # False when the model's proposal did not hold


def ground(
    message: Message, proposal: Proposal, context: Context, names: Names, *, defer: bool = False
) -> Grounded:
    """With `defer`, even a plain order is asked about if the model reads it otherwise."""
    found = changes_in(message)
    live = [cue for cue in found if cue.mood]
    refused = [cue for cue in live if cue.foreign]
    changes = [cue for cue in live if not cue.foreign]
    backed = proposal.action in {cue.action for cue in changes}
    if not backed:
        # The more that a message says beyond the order, the more a model's "no request" counts.
        veto = proposal.action is None and not _only_orders(message)
        doubted = (Mood.LIKELY, Mood.ORDER) if defer or veto else (Mood.LIKELY,)
        changes = [replace(cue, mood=Mood.UNSURE) if cue.mood in doubted else cue for cue in changes]
    busy = {cue.clause for cue in live}
    reads = [cue for cue in reads_in(message) if cue.clause not in busy]
    cues = changes + _beside(changes, reads, message) if changes else []
    if not live:
        cues = _without_change(message, reads, found, proposal, context)
    cues.sort(key=lambda cue: message.clauses.index(cue.clause))
    drafts = tuple(filled(cue, message, names, proposal) for cue in cues)
    note = _cannot(refused[0].foreign, message) if refused else _unsupported(message, bool(drafts))
    if not drafts and not note:
        note = "I read that as not asking for a change, so I did nothing." if found else NO_REQUEST
    return Grounded(
        drafts, note, any(cue.action == proposal.action for cue in cues) if cues else not proposal.action
    )


def _only_orders(message: Message) -> bool:
    words = [word for clause in message.clauses for word in objects.before_purpose(clause.words)]
    if len(message.clauses) == 1 and not of_kind(words, "service"):
        words = [word for word in words if not word.strange]  # an unknown name, which is asked about anyway
    return objects.plain([word for word in words if word.key not in _FRAMING])


def _abilities(message: Message) -> str:
    return ", ".join(f"`{name}`" for name in message.actions)


def _cannot(thing: str | None, message: Message) -> str:
    return f'I act on whole services, so I left "{thing}" alone. I can do {_abilities(message)}.'


def _unsupported(message: Message, partly: bool) -> str | None:
    for clause in message.clauses:
        keys = clause.keys[leading(clause.keys, v.FRAMES) :]
        if keys and keys[0] in v.UNSUPPORTED and keys[0] not in message.actions and not clause.statement:
            left = f'I left out "{keys[0]}"' if partly else f'I can\'t "{keys[0]}" anything from a sentence'
            return f"{left}. I can do {_abilities(message)}; say `help` for my other commands."
    return None


def _beside(changes: list[Cue], reads: list[Cue], message: Message) -> list[Cue]:
    """Reads that are asked for as well as a change, rather than told of as its reason."""
    kept = []
    for cue in reads:
        keys = cue.clause.keys
        opens = keys[leading(keys, v.FRAMES) :][:1]
        shows = bool(opens) and opens[0] in v.SHOW | {"tail", "grep"}
        names_it = bool(opens) and opens[0] in message.actions and not cue.clause.statement
        if cue.mood and (cue.clause.question or shows or names_it):
            kept.append(cue)
    taken = {cue.clause for cue in (*changes, *kept)}
    for clause in message.clauses:
        asks = clause.keys[:1] and clause.keys[0] in v.words("is are how hows check")
        if clause not in taken and asks and of_kind(clause.words, "service") and "status" in message.actions:
            kept.append(Cue("status", Mood.ORDER, clause, None, list(clause.words)))
    return kept


def _without_change(
    message: Message, reads: list[Cue], mentions: list[Cue], proposal: Proposal, context: Context
) -> list[Cue]:
    if not message.clauses or _unsupported(message, False):
        return [cue for cue in reads if cue.mood and cue.clause.keys[0] in v.SHOW]
    if asked := [cue for cue in reads if cue.mood]:
        return [each for cue in _distinct(asked, proposal) for each in _for_each_service(cue, message)]
    named = bool(of_kind(message.words, "service"))
    questions = [clause for clause in message.clauses if clause.question]
    with_name = [clause for clause in message.clauses if of_kind(clause.words, "service")]
    clause = (questions or with_name or message.clauses)[0]
    action = message.actions.get(proposal.action or "")
    declined = any(c.keys and c.keys[0] in v.NEGATIONS for c in message.clauses)
    if declined and not questions:
        return []
    if action and not action.changes:
        if not (named or questions or asked_for(clause)):
            return []
        name = action.name if supported(action.name, message) else "status"
        return _for_each_service(Cue(name, Mood.ORDER, clause, None, list(clause.words)), message)
    if action and not mentions and (named or context.service) and _could_be_an_order(clause, message):
        return [Cue(action.name, Mood.UNSURE, clause, None, list(clause.words))]
    # Whatever else is asked about a service, or said against it, its status is the safe answer.
    wonders = bool(keys_of(clause.words) & _HYPOTHETICAL) and not leading(clause.keys, v.FRAMES)
    checks = bool(set(clause.keys[:1]) & (v.SHOW | {"ping", "describe"})) or clause.fragment
    keys = keys_of(clause.words)
    personal = keys & (v.WH - {"how", "hows", "where"} | v.PEOPLE - {"we"} | v.FOREIGN)
    about_it = named or (questions and not personal and (context.service or keys & v.EVERYTHING))
    if (
        about_it
        and not wonders
        and "status" in message.actions
        and (questions or checks or (action and not mentions))
    ):
        return _for_each_service(Cue("status", Mood.ORDER, clause, None, list(clause.words)), message)
    return []


def _distinct(asked: list[Cue], proposal: Proposal) -> list[Cue]:
    """Two reads are two requests when each is joined on or names its service."""
    separate = [
        cue
        for cue in asked[1:]
        if cue.clause.opener in ("and", "then", "also") or of_kind(cue.words, "service")
    ]
    if separate:
        return [asked[0], *separate]
    return [next((cue for cue in asked if cue.action == proposal.action), asked[0])]


def _for_each_service(cue: Cue, message: Message) -> list[Cue]:
    """ "status of auth and search" is two reads."""
    family = [cue]
    for later in message.clauses[message.clauses.index(cue.clause) + 1 :]:
        services = [word for word in of_kind(later.words, "service") if not message.excluded(word)]
        if later.fragment and services and of_kind(cue.words, "service"):
            family.append(replace(cue, clause=later, words=list(later.words), shared=cue.words))
        elif later.fragment:
            family[-1].words = family[-1].words + later.words
        else:
            break
    return family


def _could_be_an_order(clause: Clause, message: Message) -> bool:
    """It opens with a verb that we lack, perhaps in another language."""
    keys = clause.keys[leading(clause.keys, v.FRAMES) :]
    first = next((word for word in clause.words if keys and word.key == keys[0]), None)
    verb = (
        first is not None and first.kind == "word" and (first.strange or first.key in v.LIGHT_VERBS | {"fix"})
    )
    blocked = keys_of(clause.words) & (v.NEGATIONS | v.FOREIGN) or of_kind(clause.words, "quote")
    told = any(key in v.FINITE for key in keys)
    return verb and not blocked and not told and surroundings(clause, message) is Mood.ORDER
