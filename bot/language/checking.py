"""Checks a reader's calls against the words. Pure: no model is called from here."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.actions import slots
from bot.actions.base import Actions
from bot.domain.calls import EXCLUDING, MOST_MEMBERS
from bot.domain.doubts import CONFIRM, confirmation
from bot.language import followups, limits, waves
from bot.language import vocabulary as v
from bot.language.meaning import MOST_PROPOSED, Context, Draft, Proposal
from bot.language.message import Message, keys_of, of_kind
from bot.language.reader import orders
from bot.language.sources import Sourced, inherit, sourced


@dataclass(frozen=True)
class Checked:
    drafts: tuple[Draft, ...] = ()
    question: str | None = None
    held: bool = True  # False when the reader invented something, or its guard disagreed
    too_many: bool = False


def check(proposal: Proposal, message: Message, context: Context, actions: Actions, now: datetime) -> Checked:
    if len(proposal.drafts) > MOST_PROPOSED:
        return Checked(too_many=True)
    parts = [part for draft in proposal.drafts for part in draft.parts]
    if len(parts) > MOST_MEMBERS:
        return Checked(too_many=True)
    if any(actions[draft.action].slot(slots.Excluding) for draft in parts) and message.narrowed.words:
        message = message.narrowed
    parts = [part for part in parts if not _is_within_another(part, parts, message, actions)]
    calls = [sourced(draft, actions[draft.action], message, context, now) for draft in parts]
    limits.hold_to_words(calls, message, context)
    changes = [call for call in calls if call.action.changes]
    if len(changes) > 1 and message.in_order:
        for call, wave in zip(changes, waves.numbered(changes, message), strict=True):
            call.wave = wave
    made = {call.action.name for call in calls}
    for call in calls:
        if call.action.changes and _may_not_be_theirs(call, made, message, actions):
            call.ask(confirmation())
    drafts = [call.draft() for call in calls]
    at = next((at for at, call in enumerate(calls) if call.action.changes), None)
    if at is not None and (card := followups.corrected_by(drafts[at], message, context)):
        lifts = keys_of(message.words) & v.words("skip without permanently whole")  # "skip the canary"
        if card.call.action == drafts[at].action and "service" not in calls[at].words and not lifts:
            inherit(calls[at], card.call.arguments)
        drafts[at] = calls[at].draft().model_copy(update={"corrects": True, "card": card.operation})
        for other, call in enumerate(calls):
            spares = (*call.spares, *followups.still_spared(card.call, message))
            drafts[other] = drafts[other].model_copy(update={"spares": spares})
    return Checked(tuple(drafts), proposal.question, not any(call.invented for call in calls))


def _is_within_another(part: Draft, parts: Sequence[Draft], message: Message, actions: Actions) -> bool:
    """A member beside its own group adds no change, so the words may have meant the opposite."""
    groups, name = message.names.catalogue.groups, part.arguments.get("service")
    return actions[part.action].changes and any(
        name in groups.get(str(other.arguments.get("service")), ())
        and (other.action, other.arguments | {"service": name}) == (part.action, part.arguments)
        and not message.in_order
        for other in parts
    )


def _may_not_be_theirs(call: Sourced, made: set[str], message: Message, actions: Actions) -> bool:
    """The request may come from quoted text, or the person's own verb speaks against it."""
    found = orders.orders_in(message, {name: each for name, each in actions.items() if each.embedded})
    if any(order.action == call.action.name and order.sure for order in found):
        return False
    # "Cycle half the pods" is no scale: the verb names a change that no call makes.
    named = {order.action for order in found if order.named}
    if named - made and call.action.name not in {order.action for order in found}:
        return True
    used = [word for words in call.words.values() for word in words]
    quotes = [word for word in of_kind(message.words, "quote") if word not in used and " " in word.text]
    quoted = "\n".join((message.pasted, *(word.text for word in quotes))).strip()
    if quoted:
        inner = Message(quoted.translate(str.maketrans('`>~"{:', "      ")).lower(), message.names)
        says_it = keys_of(inner.words) & (v.VERBS.get(call.action.name, {call.action.name}) | {"back"})
        own = (
            len(message.words) > 1
            and not keys_of(message.words) & (v.REPORTING | v.NEWS)
            and not message.asks
        )
        if says_it or quotes or not own:
            return True
    return orders.denied(call.action.name, message) or bool(keys_of(message.words) & v.BYPASSES)


def guarded(checked: Checked, guard: Checked, actions: Actions) -> Checked:
    """A change stands only if the embedded reader found the same one. Any other is asked about."""
    unmatched = [draft for draft in guard.drafts if actions[draft.action].changes]
    drafts, held = [], checked.held
    for draft in checked.drafts:
        if not actions[draft.action].changes:
            drafts.append(draft)
        elif twin := next((other for other in unmatched if _agree(draft, other, actions)), None):
            unmatched.remove(twin)
            doubts = [each for each in draft.doubts if each.about == CONFIRM and each not in twin.doubts]
            # The embedded reader may not know the wording of an exception that the model understood.
            asked = [each for each in draft.doubts if each.about == EXCLUDING]
            doubts += asked if all(each.about != EXCLUDING for each in twin.doubts) else []
            update = {"doubts": (*twin.doubts, *doubts), "spares": (*twin.spares, *draft.spares)}
            drafts.append(twin.model_copy(update=update))
        else:
            drafts.append(doubted(draft))
            held = False
    if unmatched and not any(actions[draft.action].changes for draft in checked.drafts):
        return Checked(tuple(map(doubted, unmatched)), held=False)
    drafts += map(doubted, unmatched if held else ())
    return Checked(tuple(drafts), checked.question, held)


def _agree(draft: Draft, other: Draft, actions: Actions) -> bool:
    compared = [slot.name for slot in actions[draft.action].slots if not isinstance(slot, slots.Reason)]
    given = [name for name in compared if name in draft.arguments and name not in draft.from_context]
    return draft.action == other.action and all(draft.arguments[n] == other.arguments.get(n) for n in given)


def doubted(draft: Draft) -> Draft:
    if any(doubt.about == CONFIRM for doubt in draft.doubts):
        return draft
    return draft.model_copy(update={"doubts": (*draft.doubts, confirmation())})
