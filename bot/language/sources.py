"""Finds the source of each argument: the words, the thread or a default. One with none becomes a question."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from bot.actions import slots
from bot.actions.base import Action
from bot.actions.slots import Slot
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND, LAST_STABLE
from bot.actions.slots.texts import WHICH_POD
from bot.domain.calls import EXCLUDING, Call
from bot.domain.doubts import CANCEL, CONFIRM, Doubt, choice, unknown
from bot.language import fix_values, markers, undoing
from bot.language import vocabulary as v
from bot.language.meaning import Arguments, Context, Draft
from bot.language.message import Message, keys_of, of_kind
from bot.language.spelling import one_slip
from bot.language.values import values
from bot.language.words import Word, without_pasted

_NOTHING = ("none", "null", "now", "default")  # what models write for "left out"


@dataclass
class Sourced:
    """One call, with only the arguments that have a source."""

    action: Action
    arguments: Arguments = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    words: dict[str, list[Word]] = field(default_factory=dict)  # that each argument came from
    from_context: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    defaulted: list[str] = field(default_factory=list)  # the reader chose the default
    invented: bool = False
    wave: int = 0
    spares: list[str] = field(default_factory=list)
    spares_unknown: bool = False  # the reader left out something that the words do not name

    @property
    def used(self) -> list[Word]:
        return [word for found in self.words.values() for word in found]

    def value(self, kind: type[Slot]) -> Any:
        return self.arguments.get(slot.name) if (slot := self.action.slot(kind)) else None

    def ask(self, doubt: Doubt) -> None:
        if doubt.about == CONFIRM or all(other.about != doubt.about for other in self.doubts):
            self.arguments.pop(doubt.about, None)
            self.doubts += [] if doubt in self.doubts else [doubt]

    def draft(self) -> Draft:
        return Draft(
            action=self.action.name,
            arguments=self.arguments,
            doubts=tuple(self.doubts),
            from_context=tuple(self.from_context),
            note=" ".join(self.notes) or None,
            wave=self.wave,
            spares=tuple(self.spares),
        )


def sourced(proposed: Draft, action: Action, message: Message, context: Context, now: datetime) -> Sourced:
    call = Sourced(action, doubts=list(proposed.doubts), spares=list(message.spared))
    for slot in action.slots:
        value = proposed.arguments.get(slot.name)
        typed = slot.typed_as_is or message.names.find(str(value))
        if value in (None, "") or (str(value).casefold() in _NOTHING and not typed):
            continue
        if isinstance(slot, slots.Excluding):
            _spare(
                call,
                " and ".join(map(str, value)) if isinstance(value, list) else str(value),
                message,
                context,
            )
            continue
        if isinstance(slot, slots.Pod) and value == WHICH_POD:
            continue  # only the words can ask for a choice of pods
        if isinstance(slot, slots.Flag):  # like the action itself, it is the reader's to choose
            call.arguments |= {slot.name: True} if value is True else {}
            continue
        if isinstance(slot, slots.Pod) and (typed or str(value).casefold() in v.EVERYTHING):
            continue  # the service's name is no pod
        if value == {} or (isinstance(slot, slots.AlertName) and value == context.alert):
            continue  # the thread's alert is filled in below
        if value == 0 and isinstance(slot, slots.Duration | slots.Canary):
            continue
        if (
            isinstance(slot, slots.Filter)
            and message.names.find(str(value))
            and f'"{value}"' not in message.text
        ):
            continue  # the service's own name would hide most of its log
        period = isinstance(slot, slots.Since) and action.changes
        if period and message.marked(markers.SINCE) and not periods(message):
            continue  # it tells when the trouble began
        _check(call, slot, _canonical(slot, value, message), message, context, now)
    if (pod := action.slot(slots.Pod)) and pod.name not in call.arguments:
        _any_one_pod(call, pod, message)
    if (
        call.value(slots.Pod) not in (None, WHICH_POD) and "service" not in call.words
    ):  # the pod's name finds its service
        call.arguments.pop("service", None)
        call.doubts = [doubt for doubt in call.doubts if doubt.about != "service"]
    if (alert := action.slot(slots.AlertName)) and alert.name not in call.arguments:
        _this_alert(call, alert, proposed.arguments.get(alert.name), message, context)
    if (target := action.slot(slots.Target)) and target.name not in call.words:
        _which_change(call, target, message, context)
    if (source := action.slot(slots.Source)) and call.value(slots.Revision) and source.name in call.arguments:
        del call.arguments[source.name]  # "v2 is fine in staging, promote it" names its revision
    return call


def _spare(call: Sourced, listed: str, message: Message, context: Context) -> None:
    """To leave a name out only narrows the card, so any name of the message or of a card will do."""
    said = {word.value for word in of_kind(message.words, "service", "environment") if word not in call.used}
    said |= {*message.spared, *(name for card in context.cards for name in card.call.excluded)}
    for word in Call(action=call.action.name, arguments={EXCLUDING: listed}).excluded:
        if (found := message.names.find(word.strip())) and found[1] in said:
            call.spares.append(found[1])
        else:
            call.spares_unknown = True


def _any_one_pod(call: Sourced, slot: Slot, message: Message) -> None:
    """ "Restart one pod of payments" names none, so the person is given a choice."""
    for word in message.marked(markers.ANY_ONE_POD):
        before = message.before(word, v.FILLERS | {"only"})
        if before in v.VERBS["restart"] | v.FIX_VERBS["restart"] | {"kick"} and not values(slot, message):
            call.arguments[slot.name], call.words[slot.name] = WHICH_POD, [word]
            call.doubts = [doubt for doubt in call.doubts if doubt.about != slot.name]


def _this_alert(call: Sourced, slot: Slot, proposed: object, message: Message, context: Context) -> None:
    """Under an alert, "silence it" is not about the service's other alerts."""
    whole = of_kind(message.words, "service") or keys_of(message.words) & (
        v.EVERYTHING | {"alerts", "alarms"}
    )
    if context.alert and " " not in context.alert and (proposed == context.alert or not whole):
        call.arguments[slot.name] = context.alert
        call.from_context.append(slot.name)


def periods(message: Message) -> list[tuple[str, Word]]:
    return [pair for pair in undoing.since_words(message) if undoing.covers_a_period(pair[1], message)]


def _which_change(call: Sourced, slot: Slot, message: Message, context: Context) -> None:
    if call.value(slots.Since):
        call.arguments.pop(slot.name, None)
    elif (named := undoing.named_change(message, context)) and all(d.about != slot.name for d in call.doubts):
        call.arguments[slot.name], call.words[slot.name] = named


def _canonical(slot: Slot, value: Any, message: Message) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(slot, slots.Service | slots.Environment | slots.Source):
        return found[1] if (found := message.names.find(str(value))) else str(value)
    if isinstance(slot, slots.Replicas | slots.Count | slots.Duration) and isinstance(value, str):
        return (
            int(value)
            if value.isascii() and value.isdigit() and len(value) < 10
            else slot.read(value) or value
        )
    if isinstance(slot, slots.Target) and str(value).casefold() in v.EARLIER:
        return LAST_STABLE
    return str(value) if isinstance(slot, slots.RevisionSlot) else value


def _check(call: Sourced, slot: Slot, value: Any, message: Message, context: Context, now: datetime) -> None:
    name, offered = slot.name, values(slot, message)
    if found := [(typed, word) for typed, word in offered if _same(slot, value, typed, context, now)]:
        call.arguments[name], call.words[name] = found[0][0], [word for _, word in found]
    elif isinstance(slot, slots.Pod) and re.search(
        rf"(?<![\w-]){re.escape(str(value))}(?![\w-])", message.pasted
    ):
        call.arguments[name] = value
        call.from_context.append(name)
    elif isinstance(slot, slots.Text | slots.Reason):
        _copy(call, slot, str(value), message)
    elif slip := _mistyped(slot, value, message):
        call.arguments[name], call.words[name] = value, [slip]
        call.notes.append(f'I read "{slip.text}" as {value}.')
    elif (
        isinstance(slot, slots.Target)
        and value in (LAST_CHANGE, *LAST_OF_KIND)
        and (undoing.allows_last_change(message) or undoing.named_change(message, context))
    ):
        released = keys_of(message.words) & (v.RELEASES - {"change"} | {"shipped", "deployed"})
        call.arguments[name] = LAST_STABLE if released else LAST_CHANGE
    elif value == call.action.inputs.model_fields[name].default:
        pass
    elif call.action.name == "incident" and isinstance(slot, slots.Choice) and slot.read(str(value)):
        call.arguments[name] = slot.read(str(value))  # it only words the button that is offered
    elif value in _in_thread(call, slot, message, context):
        call.arguments[name] = value
        call.from_context.append(name)
    elif isinstance(slot, slots.Environment) and _is_default(call, slot, value, message, context):
        # Left to the one place that applies defaults. For a read, a place that was typed comes first.
        call.defaulted += [name] if call.action.changes else []
    elif not call.action.changes and not isinstance(slot, slots.Service | slots.Environment):
        call.invented = True  # a read or an offer shows what it covers, and costs nothing to repeat
    else:
        call.invented = True
        call.ask(_question(slot, value, [typed for typed, _ in offered], message))


def _same(slot: Slot, value: Any, typed: Any, context: Context, now: datetime) -> bool:
    if type(slot) in fix_values.FINDERS:
        return fix_values.same(slot, value, typed)
    if isinstance(slot, slots.RevisionSlot):  # what was typed is what is used
        return str(typed).casefold().removeprefix("v") == str(value).casefold().removeprefix("v")
    if isinstance(slot, slots.Since) and (given := slot.typed(str(value).casefold().split())):
        return str(typed).removeprefix("yesterday ").lstrip("0").startswith(given[0].lstrip("0"))
    if isinstance(slot, slots.Time) and slot.read(str(value)):
        # A model may drop the day or the zone, or convert to the person's own.
        clocks = {each.removeprefix("tomorrow ").split()[0].zfill(5) for each in (value, typed)}
        local = " ".join(value.split()[: 1 + value.startswith("tomorrow")])
        moments = {slot.next(each, now, context.timezone) for each in (local, typed)}
        return len(clocks) == 1 or len(moments) == 1
    return type(value) is type(typed) and str(value).casefold() == str(typed).casefold()


def _copy(call: Sourced, slot: Slot, value: str, message: Message) -> None:
    """Free text is taken from the message, letter for letter."""
    text = without_pasted(message.text) if call.action.changes else message.text
    if (at := text.lower().find(value.lower())) >= 0:
        call.arguments[slot.name] = message.text[at : at + len(value)]
        if not isinstance(slot, slots.Reason):  # a reason that quotes a limit does not apply it
            call.words[slot.name] = [w for w in message.words if w.start < at + len(value) and w.end > at]
    elif call.action.changes and not isinstance(slot, slots.Reason):
        call.invented = True
        call.ask(slot.ask_again())


def _mistyped(slot: Slot, value: Any, message: Message) -> Word | None:
    """One slip from the name that the model chose, and from no other."""
    if not isinstance(slot, slots.Service | slots.Environment | slots.Source):
        return None
    kind: Any = "service" if isinstance(slot, slots.Service) else "environment"
    catalogue = message.names.catalogue
    spellings = (value, *(catalogue.services if kind == "service" else catalogue.environments).get(value, ()))
    for word in message.words:
        letters = len(word.key) > 3 and word.key.replace("-", "").isalpha() and not message.excluded(word)
        if letters and any(one_slip(word.key, each) for each in spellings):
            return word if message.names.resembling(word, kind) == [value] else None
    return None


def _in_thread(call: Sourced, slot: Slot, message: Message, context: Context) -> list[Any]:
    earlier = [*(card.call for card in context.cards), *filter(None, [context.previous])]
    if isinstance(slot, slots.Service | slots.Environment):
        pasted = message.names.mentioned(message.pasted)[isinstance(slot, slots.Environment)]
        waiting = [card.call.arguments.get(slot.name) for card in context.cards if card.waiting]
        return [getattr(context, slot.name, None), *waiting, *(pasted if len(pasted) == 1 else ())]
    # One service's revision means nothing to another.
    service = call.value(slots.Service) if isinstance(slot, slots.RevisionSlot | slots.Source) else None
    return [
        each.arguments.get(slot.name)
        for each in earlier
        if each.action == call.action.name and service in (None, each.arguments.get("service"))
    ]


def inherit(call: Sourced, earlier: Arguments) -> None:
    """A correction keeps the limits of the card that it replaces."""
    for slot in call.action.slots:
        limits = isinstance(slot, slots.Duration | slots.Time | slots.Canary) and slot.name in earlier
        if (
            limits
            and slot.name not in call.arguments
            and all(each.about != slot.name for each in call.doubts)
        ):
            call.arguments[slot.name] = earlier[slot.name]
            call.from_context.append(slot.name)


def _is_default(
    call: Sourced, slot: slots.Environment, value: Any, message: Message, context: Context
) -> bool:
    usual = value == message.names.catalogue.default_environment and not context.environment
    named = [word for word in of_kind(message.words, "environment") if not message.excluded(word)]
    # A promotion names where it comes from, and goes to the other one.
    promotes = named and call.action.slot(slots.Source) and not call.value(slots.Revision)
    return bool(usual and (promotes or slot.assumed))


def _question(slot: Slot, value: Any, typed: list[Any], message: Message) -> Doubt:
    """What was invented is never offered back."""
    catalogue, typed = message.names.catalogue, list(dict.fromkeys(typed))
    if isinstance(slot, slots.Service | slots.Environment | slots.Source):
        names = catalogue.services if isinstance(slot, slots.Service) else catalogue.environments
        if value not in names and value.casefold() in message.text.casefold():
            return unknown(slot.name, value, catalogue)
        words = "Which service do you mean?" if isinstance(slot, slots.Service) else "In which environment?"
        return choice(
            slot.name, "From which environment?" if isinstance(slot, slots.Source) else words, typed or names
        )
    return about(slot, typed)


def about(slot: Slot, typed: list[Any]) -> Doubt:
    """Asks for one argument, with the values that the words allow as buttons."""
    if isinstance(slot, slots.Service | slots.Environment):
        return choice(slot.name, f"Which {slot.label} do you mean?", typed)
    if isinstance(slot, slots.Target):
        return choice(slot.name, "Back to which revision? `history` lists them.", (*typed[:4], LAST_STABLE))
    if isinstance(slot, slots.Revision):
        return choice(slot.name, "Which version, tag or commit do you mean?", typed)
    if isinstance(slot, slots.Replicas):
        return choice(slot.name, "To how many replicas?", typed)
    if isinstance(slot, slots.Size):
        return choice(
            slot.name, f"To how much {slot.label}? Give the new size, such as `{slot.sample}`.", typed
        )
    text, typed = slot.question or f"Which {slot.label}?", typed[:3]
    without = f"No {slot.label}"
    if isinstance(slot, slots.Since):
        return choice(slot.name, text, typed)
    if isinstance(slot, slots.Duration):
        typed, without = typed or [3600, 4 * 3600], "No limit" if slot.endless else CANCEL
    elif isinstance(slot, slots.Canary):
        text, typed, without = "A canary of how many instances?", typed or [1, 2], "Every instance"
    elif isinstance(slot, slots.Time):
        without = "Now"
    elif isinstance(slot, slots.Pod):
        text, without = "Which pod? Give its name.", "The whole service"
    labels = {slot.spell(each).split(" ", 1)[-1]: {slot.name: each} for each in typed}
    ways_out: dict[str, Arguments] = {} if slot.required else {without: {slot.name: None}, CANCEL: {}}
    return Doubt(about=slot.name, text=text, options=labels | ways_out)
