"""Fills an order's slots with the values that its words give."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from bot.actions import slots
from bot.actions.base import Action
from bot.actions.slots import Slot
from bot.domain.doubts import Doubt, confirmation, unknown
from bot.language import undoing
from bot.language import vocabulary as v
from bot.language.meaning import Arguments, Context, Draft
from bot.language.message import Message, keys_of, of_kind, states
from bot.language.reader.orders import Order
from bot.language.reader.reads import text_to_find
from bot.language.sources import about, periods
from bot.language.values import leaves, values
from bot.language.words import Word

Found = list[tuple[Any, Word]]
_OF_A_PERIOD = v.CHANGE_NOUNS | v.words("what that since past ago yesterday done has happened went")

# What a service has, so that "its" before one is not "it is".
_PARTS = v.ALERTS | v.JOBS | v.REPLICAS | v.RESOURCES["memory"] | v.RESOURCES["cpu"] | {"flag", "setting"}


def filled(order: Order, action: Action, message: Message) -> Iterator[Draft]:
    """One draft for each service and place that the order lists."""
    arguments: Arguments = {}
    doubts: list[Doubt] = []
    used: list[Word] = []
    lists: dict[str, Found] = {}
    for slot in sorted(action.slots, key=lambda slot: isinstance(slot, slots.Service | slots.Environment)):
        if isinstance(slot, slots.Filter | slots.Reason):
            text = text_to_find(message) if isinstance(slot, slots.Filter) else _reason(order, message)
            arguments[slot.name] = text
            used += [word for word in of_kind(message.words, "word") if text and word.text in text]
            continue
        if isinstance(slot, slots.Flag):
            arguments[slot.name] = bool(order.verb and order.verb.key in v.RESUMES) or None
            continue
        shared = isinstance(slot, slots.SettingValue)  # as in NAME=value
        found = [pair for pair in _candidates(slot, order, action, message) if shared or pair[1] not in used]
        distinct = list({value: (value, word) for value, word in found}.values())
        used += [word for _, word in found]
        if len(distinct) == 1:
            arguments[slot.name] = distinct[0][0]
        elif distinct and not isinstance(slot, slots.Time | slots.Duration) and _listed(distinct, message):
            lists[slot.name] = distinct
        elif distinct:
            doubts.append(about(slot, [value for value, _ in distinct]))
        elif slot.typed_as_is and slot.label in keys_of(order.words):
            doubts.append(slot.ask_again())
            used += order.words
    if action.slot(slots.Target) and (change := undoing.named_change(message, Context())):
        used += [word for each in change[1] for word in (each, *message.tail(each)[:1])]
    if arguments.get("since") and action.changes:
        used += [word for word in order.odd if word.key in _OF_A_PERIOD]
    odd = [word for word in order.odd if word not in used]
    named = any(name in arguments or name in lists for name in ("service", "instance"))
    if action.slot(slots.Service) and (stranger := _stranger(order, odd, used, message, named)):
        if named and message.openers[stranger.clause] == "and":
            yield Draft(action=action.name, arguments=arguments, doubts=tuple(doubts))
        likely = message.names.resembling(stranger, "service")
        doubts.append(unknown("service", stranger.text, message.names.catalogue, likely))
        arguments, odd = arguments | {"service": None}, [word for word in odd if word is not stranger]
    if action.changes and (odd or not order.sure):
        doubts.append(confirmation())
    # Lists that share their clauses run side by side: "auth to 3 and search to 5".
    side_by_side = len({tuple(word.clause for _, word in found) for found in lists.values()}) == 1
    for row in zip(*lists.values(), strict=True) if side_by_side else product(*lists.values()):
        picked = {name: value for name, (value, _) in zip(lists, row, strict=True)}
        # In "auth v2 and search", that revision is only auth's.
        revisions = [word.start for word in of_kind(used, "revision")]
        services = [word for _, word in lists.get("service", ())]
        own = [word for _, word in row if word in services]
        if own and len(revisions) == 1 and services[0].start < revisions[0] < own[0].start:
            picked |= {slot.name: None for slot in action.slots if isinstance(slot, slots.RevisionSlot)}
        yield Draft(action=action.name, arguments=arguments | picked, doubts=tuple(doubts))


def _candidates(slot: Slot, order: Order, action: Action, message: Message) -> Found:
    """From the order's own words, or else from the rest of the message where that is safe."""
    if action.name == "incident" and slot.typed_as_is:
        return [("end" if keys_of(order.words) & {"end", "close", "resolve"} else "start", order.words[0])]
    if slot.typed_as_is:
        at = slot.find([word.text for word in order.words])
        return [] if at is None else [(slot.read(order.words[at].text), order.words[at])]
    if isinstance(slot, slots.Since) and action.changes:
        return periods(message)
    found = values(slot, message)
    own = [pair for pair in found if pair[1] in order.words]
    own = [(value, word) for value, word in own if not (action.changes and _only_told(word, order, message))]
    if isinstance(slot, slots.Pod) and not (own or of_kind(order.words, "service")):
        return [] if keys_of(order.words) & (v.EVERYTHING | {"service", "whole", "them"}) else found
    if isinstance(slot, slots.Source):
        places = of_kind(order.words, "environment")
        heads = len(places) == 2 and places[0].clause == places[1].clause and not message.excluded(places[1])
        promotes = not of_kind(message.words, "revision") and "or" not in keys_of(order.words)
        return [
            pair
            for pair in own
            if promotes and (leaves(pair[1], message) or (heads and pair[1] is places[0]))
        ]
    if isinstance(slot, slots.Revision):
        spoiled = keys_of(message.words) & (v.NEGATIONS | v.words("broken bad broke failing failed"))
        return [pair for pair in own if pair[1].kind == "revision"] or own or ([] if spoiled else found)
    if isinstance(slot, slots.Replicas) and len({word for _, word in own}) > 1:  # "to 10 at 6 for 2"
        return [pair for pair in own if message.before(pair[1]) != "at"]
    if own or not isinstance(slot, slots.Service | slots.Environment | slots.Lookback):
        return own
    unwell = [pair for pair in found if not _said_to_be_well(pair[1], message)]
    if isinstance(slot, slots.Service):
        return unwell or (found if action.slot(slots.Revision) or not action.changes else [])
    if not action.changes or "there" in keys_of(order.words):
        return found
    earlier = [pair for pair in unwell if pair[1].clause < order.words[0].clause]
    return [] if action.slot(slots.Revision) else earlier


def _only_told(word: Word, order: Order, message: Message) -> bool:
    """ "auth is at 3 pods scale it to 6", "to 6 since traffic is up 3x", "like we did in staging"."""
    lead = [each for each in message.lead(word) if not (each.key == "its" and message.after(each) in _PARTS)]
    ahead = order.verb and order.verb in message.tail(word) and states(message.lead(order.verb))
    aside = order.verb in lead and keys_of(lead) & v.words("did as since its") and states(lead[-5:])
    aside = aside or [each.key for each in lead] in (["its", "at"], ["its", "on"])
    return word.kind != "service" and bool(aside or (ahead and word.kind != "environment"))


def _said_to_be_well(word: Word, message: Message) -> bool:
    keys = keys_of(message.clauses[word.clause])
    return bool(keys & v.WELL and not keys & v.NEGATIONS) or (word.kind == "environment" and "dont" in keys)


def _listed(found: Found, message: Message) -> bool:
    """ "auth and search" is two requests, and "auth or search" a question."""
    first, *clauses = [word.clause for _, word in found]
    joined = all(message.openers[at] in ("and", "then", "also", "plus", ",") for at in clauses)
    ends = message.openers[clauses[-1]] != "," or bool(of_kind(message.clauses[clauses[-1]], "service"))
    words = [word for at in clauses for word in message.clauses[at]]
    plain = not states(words) and not keys_of(words) & (v.CORRECTIONS | {"or"})
    return len({first, *clauses}) == len(found) and joined and ends and plain


def _stranger(order: Order, odd: list[Word], used: list[Word], message: Message, named: bool) -> Word | None:
    """A word that stands where a service should."""
    strange = [w for w in message.words if w.strange and w not in used and w.key not in v.ENVIRONMENT_LIKE]
    if alike := [word for word in strange if message.names.resembling(word, "service")]:
        return alike[0] if alike[0] in order.words or not named else None
    if named:
        last = message.clauses[-1]
        return last[0] if len(last) == 1 and last[0] in strange and message.openers[-1] == "and" else None
    for word in message.words:
        before, after = message.before(word, v.ARTICLES), message.after(word)
        known = word.key in v.ENVIRONMENT_LIKE | v.SYMPTOMS or word.key.endswith("ing")
        if word.strange and not known and word not in set(used) & set(order.words):
            subject = after in v.FINITE | v.WELL | v.ANY_READ | {"doing", "down", "up"}
            if subject or before in ("of", "for") or (word in odd and before not in ("in", "on", "to")):
                return word
        if after == "service" and word.kind == "word" and word.key not in v.ARTICLES | v.PLAIN | v.WH:
            return word
    return None


def _reason(order: Order, message: Message) -> str | None:
    for clause, opener in zip(message.clauses, message.openers, strict=True):
        explains = opener in v.words("because cause cuz coz bc") or states(clause)
        if explains and clause[0] not in order.words and not keys_of(clause) & v.WELL:
            return message.text[clause[0].start : clause[-1].end][:300]
    return None
