"""Fills an action's slots from a sentence.

A slot finds itself where it is written as in the exact command. The kinds in `_READERS` are also
found in the many ways that English has for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from bot.actions import slots
from bot.actions.slots import Slot
from bot.domain.doubts import CANCEL, CONFIRM, Doubt, confirmation, not_scheduled
from bot.language import amounts, places, reads, revisions
from bot.language import vocabulary as v
from bot.language.clauses import Message, keys_of, of_kind
from bot.language.cues import Cue
from bot.language.meaning import Arguments, Draft, Proposal
from bot.language.mood import Mood
from bot.language.words import Names, Word

_LONGEST_REASON = 300


@dataclass
class _Filling:
    cue: Cue
    message: Message
    names: Names
    proposal: Proposal
    arguments: Arguments = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    spoken_for: list[Word] = field(default_factory=list)
    note: str | None = None
    promotes: bool = False

    def put(self, slot: Slot, found: object) -> None:
        if isinstance(found, Doubt):
            self.doubts.append(_about(slot, found))
        elif isinstance(found, Word):
            self.spoken_for.append(found)
            self.arguments[slot.name] = found.text
        elif found is not None:
            self.arguments[slot.name] = found


def filled(cue: Cue, message: Message, names: Names, proposal: Proposal) -> Draft:
    action, filling = message.actions[cue.action], _Filling(cue, message, names, proposal)
    for slot in action.slots:
        if not has_reader(slot):
            filling.put(slot, _as_typed(filling, slot))
    for kind, read in _READERS.items():
        for slot in action.slots:
            if type(slot) is kind:
                filling.put(slot, read(filling, slot))
    doubts = filling.doubts
    later = amounts.start_of(cue, message) or cue.mood is Mood.DEFERRED
    if action.changes and later and not action.slot(slots.Time):
        doubts.append(not_scheduled(cue.action))
    if action.changes and cue.mood is Mood.UNSURE:
        doubts.append(confirmation())
    return Draft(action=cue.action, arguments=filling.arguments, doubts=tuple(doubts), note=filling.note)


def has_reader(slot: Slot) -> bool:
    return type(slot) in _READERS


def _about(slot: Slot, doubt: Doubt) -> Doubt:
    """A reader calls its argument by the usual name, and an action may have chosen another."""
    if doubt.about in (slot.name, CONFIRM):
        return doubt
    options = {label: {slot.name: sets[doubt.about]} if sets else {} for label, sets in doubt.options.items()}
    return Doubt(about=slot.name, text=doubt.text, options=options)


def _as_typed(filling: _Filling, slot: Slot) -> object:
    words = [word for word in filling.cue.words if word not in filling.spoken_for]
    if (at := slot.find([word.text for word in words])) is None or filling.message.excluded(words[at]):
        named = [word for word in words if word.text.lower() == slot.label]
        filling.spoken_for += named
        return slot.ask_again() if named else None
    filling.spoken_for += words[at if slot.bare else at - 1 : at + 1]
    return slot.read(words[at].text)


def _filter(filling: _Filling, slot: Slot) -> str | None:
    found = reads.text_to_find(filling.cue, filling.message, filling.proposal.filter)
    if not isinstance(found, list):
        return found
    filling.spoken_for += found
    return filling.message.text[found[0].start : found[-1].end]


def _lookback(filling: _Filling, slot: Slot) -> int | None:
    seconds, filling.note = reads.window(filling.cue, filling.message)
    return seconds


def _source(filling: _Filling, slot: Slot) -> object:
    if not (source := places.source_of(filling.cue, filling.message)):
        return None
    filling.spoken_for.append(source)
    filling.promotes = not of_kind(filling.message.words, "revision")
    return source.value if filling.promotes else None


def _service(filling: _Filling, slot: Slot) -> object:
    cue, message = filling.cue, filling.message
    service = places.service_of(cue, message, filling.names, filling.spoken_for)
    if isinstance(service, Doubt) and not message.actions[cue.action].changes:
        return filling.proposal.service if _picks(filling.proposal, service, message) else service
    keys = keys_of(cue.words)
    if service is None and not slot.required and keys & v.EVERYTHING and not keys & v.REPLICAS:
        filling.arguments[slot.name] = None  # left out on purpose
    return service


def _time(filling: _Filling, slot: Slot) -> str | Doubt | None:
    start = amounts.start_of(filling.cue, filling.message)
    if isinstance(start, str):
        return start
    if start or filling.cue.mood is Mood.DEFERRED:
        return Doubt(about=slot.name, text=slot.question, options={"Now": {}, CANCEL: {}})
    return None


def _picks(proposal: Proposal, doubt: Doubt, message: Message) -> bool:
    """A model may choose among the services that were named, for a read."""
    named = {word.value for word in of_kind(message.words, "service")}
    return len(named) > 1 and proposal.service in named and proposal.service in doubt.options


def _reason(cue: Cue, message: Message) -> str | None:
    causes = [clause for clause in message.clauses if clause.opener in v.words("because cause cuz coz bc")]
    statements = [clause for clause in message.clauses if clause is not cue.clause and clause.statement]
    for clause in causes or statements:
        if not clause.question and not keys_of(clause.words) & v.WELL:
            return message.text[clause.words[0].start : clause.words[-1].end][:_LONGEST_REASON]
    return None


# In the order in which they claim words.
_READERS: dict[type[Slot], Callable[[_Filling, Slot], object]] = {
    slots.Filter: _filter,
    slots.Lookback: _lookback,
    slots.Source: _source,
    slots.Revision: lambda it, _: None if it.promotes else revisions.revision_of(it.cue, it.message),
    slots.Target: lambda it, _: revisions.target_of(it.cue, it.message),
    slots.Canary: lambda it, _: amounts.canary_of(it.cue, it.message),
    slots.Replicas: lambda it, _: amounts.replicas_of(it.cue, it.message),
    slots.Duration: lambda it, _: amounts.duration_of(it.cue, it.message),
    slots.Reason: lambda it, _: _reason(it.cue, it.message),
    slots.Service: _service,
    slots.Environment: lambda it, _: places.environment_of(it.cue, it.message, it.names, it.spoken_for),
    slots.Time: _time,
}
