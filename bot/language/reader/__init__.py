"""The embedded reader: typed calls from English, with no LLM. It also guards a weak one."""

from itertools import islice

from bot.actions.base import Actions
from bot.language import vocabulary as v
from bot.language.controls import CONTROLS, HELP
from bot.language.meaning import MOST_PROPOSED, Context, Proposal
from bot.language.message import Message, of_kind, states
from bot.language.reader.filling import filled
from bot.language.reader.orders import Order, fragment, orders_in
from bot.language.reader.reads import Classify, reads_in
from bot.language.words import Word


def propose(message: Message, context: Context, actions: Actions, classify: Classify) -> Proposal:
    own = {name: action for name, action in actions.items() if action.embedded and name not in CONTROLS}
    rest = message.narrowed
    if rest is not message and rest.words and (orders_in(rest, own) or not orders_in(message, own)):
        message = rest
    controls = list(filter(None, (_control(clause, message) for clause in message.clauses)))
    orders = [each for each in orders_in(message, own) if all(each.verb not in c.words for c in controls)]
    waiting = [card.call.action for card in context.cards if card.waiting and card.own]
    for order in orders:
        if order.action == "deploy" and not order.named and waiting[:1] == ["rollback"]:
            order.action = "rollback"  # "go to v2 instead" corrects that card
        # With no verb of its own and no service, only the embedded model can tell it from other talk.
        if not (order.named or of_kind(order.words, "service")):
            order.sure = order.sure and order.action in (classify(order.words), classify(message.words))
    orders += controls
    orders += reads_in(message, context, own, classify, [word for order in orders for word in order.words])
    orders.sort(key=lambda order: order.words[0].start)
    drafts = (draft for each in orders for draft in filled(each, actions[each.action], message))
    return Proposal(drafts=tuple(islice(drafts, MOST_PROPOSED + 1)))


def _control(clause: list[Word], message: Message) -> Order | None:
    said = " ".join(word.key for word in clause if word.key not in v.FILLERS - {"help"})
    if v.ASKS_FOR_HELP.fullmatch(said):
        return Order(HELP, clause)
    if listing := v.ASKS_FOR_A_LIST.fullmatch(said):
        return Order("handover" if listing["handover"] else "locks", clause)
    found = v.ASKS_FOR_A_CONTROL.match(said)
    if (
        not found
        or states(clause[len(found[0].split()) :])
        or message.after(clause[0]) in ("contention", "wait")
    ):
        return None
    following = [
        word for later in message.clauses[clause[0].clause + 1 :] if fragment(later) for word in later
    ]
    return Order(
        "incident" if found["incident"] else "unlock" if found["unlock"] else "lock", clause + following
    )
