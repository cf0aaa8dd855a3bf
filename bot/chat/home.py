"""App Home: what waits for me, what is running, locks, and unhealthy services."""

from contextlib import suppress

from bot.actions.status import overview, row
from bot.cards import drawing
from bot.chat import listings
from bot.chat.turn import Turn
from bot.domain.replies import Part, Refusal, Reply, bold, code, heading, joined, line, note, text, when
from bot.operations.decisions import Decisions
from bot.operations.reads import Reads
from bot.operations.restrictions import lock_text
from bot.runtime import Runtime
from bot.store import outbox
from bot.store.tables import Lock

MOST_CARDS = 4
MOST_ROWS = 10


def publish(turn: Turn, reply: Reply) -> None:
    turn.effects.append(lambda tx: outbox.publish_home(tx, turn.user, reply))


async def show(runtime: Runtime, reads: Reads, turn: Turn) -> None:
    operations = await listings.open_operations(runtime, turn)
    async with runtime.store.read(long=True) as tx:
        locks = [lock for lock in await tx.all(Lock, order="until") if lock.until > tx.now]
    waiting = dict.fromkeys(each.card or "" for each in operations if each.state == "previewed")
    mine = [parts for name in waiting if (parts := await _for_approval(runtime, turn, name))]
    going = [await listings.operation_line(runtime, each) for each in operations if each.state != "previewed"]
    going += await listings.put_back_lines(runtime, turn)
    unwell = [
        each
        for each in overview(await reads.summaries(turn.actor)).services
        if each.state not in ("healthy", "scheduled", "stopping", "stopped")
    ]
    locked = [lock_text(lock) for lock in await listings.visible(runtime, turn, locks)]

    parts = [
        *([p for card in mine[:MOST_CARDS] for p in card] or [note("Nothing.")]),
    ]
    parts += _more(len(mine) - MOST_CARDS, "pending")
    parts += [
        heading("Running and scheduled"),
        *(going[:MOST_ROWS] or [note("Nothing.")]),
        *_more(len(going) - MOST_ROWS, "pending"),
    ]
    parts += [heading("Locks"), line(joined(locked[:MOST_ROWS])) if locked else note("None.")]
    parts += [note(f"And {len(locked) - MOST_ROWS} more.")] if len(locked) > MOST_ROWS else []
    parts += [
        heading("Unhealthy services"),
        line(joined(map(row, unwell[:MOST_ROWS]))) if unwell else note("None."),
    ]
    parts += [
        *_more(len(unwell) - MOST_ROWS, "status"),
        note("As of ", when(tx.now), ". Open this tab again to refresh it."),
    ]
    publish(turn, Reply(title=text(bold("Waiting for your approval")), parts=tuple(parts)))


async def _for_approval(runtime: Runtime, turn: Turn, name: str) -> list[Part]:
    """The whole card, since what runs must be what was shown."""
    with suppress(Refusal):
        decisions = await Decisions.on(runtime, name)
        card, operations = decisions.card, decisions.operations
        hidden = len(await listings.visible(runtime, turn, operations)) < len(operations)
        if hidden or turn.user in decisions.given or card.state != "previewed":
            return []
        await decisions.tally().count(turn.user)
        drawn = drawing.card(card, operations, decisions.given, runtime.fleet.rules)
        opening = (
            (await listings.operation_line(runtime, operations[0])).text
            if card.is_single
            else text(drawn.title, "\nAsked by ", card.requester.shown, ".")
        )
        *parts, last = line(opening), *(part for part in drawn.parts if part.kind != "logs")
        decide = tuple(button for button in drawn.buttons if button.action in ("approve", "deny"))
        return [*parts, last.model_copy(update={"buttons": decide})]
    return []


def _more(count: int, command: str) -> list[Part]:
    return [note(f"And {count} more. See ", code(command), ".")] if count > 0 else []
