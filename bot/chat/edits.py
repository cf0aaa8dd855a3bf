"""A request whose message was edited or deleted. No card is left standing on words that are gone."""

from datetime import UTC, datetime, timedelta

from bot.chat.turn import DONE, Turn
from bot.domain.replies import Refusal, member
from bot.operations.lifecycle import Lifecycle
from bot.runtime import Runtime
from bot.store import lookups
from bot.store.tables import Message

STILL_MEANT = timedelta(minutes=15)  # an edit to an older message only tidies the channel


async def withdraw_cards(runtime: Runtime, turn: Turn) -> bool:
    """Whether the edited words are to be read as a request."""
    incoming, original = turn.incoming, f"{turn.incoming.channel}/{turn.incoming.ts}"
    async with runtime.store.write(long=True) as tx:
        versions = await lookups.versions_of(tx, original)
        earlier = versions[: [each.key for each in versions].index(turn.key)]
        if earlier and earlier[-1].body.text == incoming.text:
            return False
        cards = [
            each for each in await lookups.cards_from(tx, f"call:{original}") if turn.key not in each.origin
        ]
        done = await tx.count(Message, key=tuple(f"{DONE}:{each.key}:1" for each in earlier))
        ran, withdrawn = bool(done), False
        for card in cards:
            operations = await lookups.on_card(tx, card)
            scheduled = card.state == "approved" and operations[0].plan.run_at
            if card.state == "previewed" or scheduled:
                deed = " edited the request." if incoming.text else " withdrew the request."
                await Lifecycle(runtime).halt(tx, card, "cancelled", member(turn.user), deed, by=turn.user)
                withdrawn = True
            else:
                ran |= card.state == "approved" or any(each.started_at for each in operations)
    recent = tx.now - datetime.fromtimestamp(float(incoming.ts or 0), UTC) < STILL_MEANT
    if ran and recent and incoming.text:
        raise Refusal(
            "That request was approved or carried out before you edited it, so the edit changes nothing. "
            "Send a new message for another change."
        )
    return bool(incoming.text or incoming.too_long) and not ran and (recent or withdrawn or turn.repeated)
