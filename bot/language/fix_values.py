"""The sizes, settings, pods and alerts that a message's own words give."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from backends.contract import amount
from bot.actions import slots
from bot.actions.slots import Slot
from bot.actions.slots.settings import as_parameters, pair
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.message import Message, keys_of, of_kind
from bot.language.words import Word

Found = Iterator[tuple[Any, Word]]
Finder = Callable[[Slot, Message], Found]
_SWITCHES = {
    "true": v.words("true on yes enable enabled activate"),
    "false": v.words("false off no disable disabled deactivate"),
}


def sizes(slot: Slot, message: Message) -> Found:
    for word in of_kind(message.words, "memory" if slot.name == "memory" else "cpu"):
        if not markers.FROM.fullmatch(message.before(word)) and message.before(word) != "by":
            steps = message.after(word) in v.MORE or keys_of(message.lead(word)) & v.STEPS
            yield from () if steps or message.before(word) in v.MORE else [(word.value, word)]
    for word in message.words:
        if keys_of(message.clauses[word.clause]) & v.RESOURCES[slot.name]:
            factor = next(
                (f for f, marker in markers.FACTORS.items() if word in message.marked(marker)), None
            )
            if factor := word.value if word.kind == "factor" else factor:
                yield f"x{factor:g}", word


def plain(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def setting_names(slot: Slot, message: Message) -> Found:
    """Written as a variable is, or as the words of one that the config knows."""
    known = {plain(name): name for name in message.names.catalogue.settings}
    for clause in message.clauses:
        for at, word in enumerate(clause):
            name = (pair(word.text) or (word.text,))[0]
            if word.kind in ("service", "environment"):
                continue
            if name != word.text or re.fullmatch(r"[A-Z][A-Z0-9]*(_[A-Z0-9]+)+", name):
                yield known.get(plain(name), name), word
                continue
            for run in (clause[at : at + length] for length in (3, 2, 1)):
                if (found := known.get(plain("".join(each.text for each in run)))) and not pair(run[-1].text):
                    yield from ((found, each) for each in run)
                    break


def setting_values(slot: Slot, message: Message) -> Found:
    names = [word for _, word in setting_names(slot, message)]
    for word in message.words:
        keys, before = keys_of(message.clauses[word.clause]), message.before(word)
        switch = next((value for value, spellings in _SWITCHES.items() if word.key in spellings), None)
        if given := pair(word.text):
            yield given[1], word
        elif word in names or word.kind == "environment" or (word.kind == "service" and before != "to"):
            continue
        elif (
            markers.TO.fullmatch(before) and before not in ("on", "onto", "or") and word.key not in v.PURPOSES
        ):
            yield word.text, word
        elif word.key == "on":  # "turn off NEW_CART on checkout"
            yield from (
                [("true", word)] if keys & {"turn", "switch", "flip"} and not keys & {"off", "to"} else ()
            )
        elif switch and word.key not in ("yes", "no") and not markers.FROM.fullmatch(before):
            yield switch, word
        elif message.lead(word)[-1:] == names[-1:] != [] and word.kind in ("number", "quote"):
            yield word.text, word


def parameters(slot: Slot, message: Message) -> Found:
    given = [word for word in message.words if pair(word.text)]
    return ((" ".join(each.text for each in given), word) for word in given)


def pods(slot: Slot, message: Message) -> Found:
    """A short name, as logs show it, counts only where the words beside it make it one."""
    for word in of_kind(message.words, "word", "quote", "number", "revision"):
        before = message.before(word)
        labelled = before in ("pod", "instance") and word.text.isdecimal()
        beside = bool({before, message.after(word)} & v.ONE_POD) or before in v.VERBS["restart"]
        beside = beside or bool(of_kind(message.lead(word)[-1:], "service"))
        short = labelled or (beside and slots.Pod.looks_like_an_end(word.text))
        if short or (word.kind in ("word", "quote") and slots.Pod.looks_like_one(word.text)):
            yield word.text, word


def alerts(slot: Slot, message: Message) -> Found:
    return (
        (w.text, w) for w in of_kind(message.words, "word", "quote") if slots.AlertName.looks_like_one(w.text)
    )


def same(slot: Slot, value: Any, typed: Any) -> bool:
    """Whether a model's value is the typed one, spelled its own way."""
    if isinstance(slot, slots.Size):
        spelled = [slot.read(str(each).replace(" ", "")) for each in (value, typed)]
        sized = [amount(each) for each in spelled]
        return spelled[0] == spelled[1] or (sized[0] is not None and sized[0] == sized[1])
    if isinstance(slot, slots.Parameters):
        return str(as_parameters(value)).casefold() == str(as_parameters(typed)).casefold()
    if isinstance(slot, slots.SettingName):
        return plain(value) == plain(typed)
    both = {str(value).casefold(), str(typed).casefold()}
    return len(both) == 1 or any(both <= each for each in _SWITCHES.values())


FINDERS: dict[type, Finder] = {
    slots.Size: sizes,
    slots.SettingName: setting_names,
    slots.SettingValue: setting_values,
    slots.Parameters: parameters,
    slots.Pod: pods,
    slots.AlertName: alerts,
}
