"""What each thread is about, so that "roll it back" needs no names."""

from datetime import datetime, timedelta
from typing import Any

from sqlmodel import col

from backends.contract import Json
from bot.domain.place import Place
from bot.store.database import Store, Transaction
from bot.store.tables import Card, Message, Operation, Thread

POSTING_LOOKS = 10
MOST_CARDS = 10
QUESTION_LASTS = timedelta(minutes=30)


def thread_id(place: Place) -> str:
    """Our own messages' keys are unique by themselves; a Slack `ts` is unique only in its channel."""
    return place.thread if place.thread and ":" in place.thread else f"{place.channel}/{place.thread or ''}"


async def canonical(store: Store, place: Place) -> Place:
    """A thread under one of our messages goes by that message's key."""
    if not place.thread:
        return place
    for _ in range(POSTING_LOOKS):
        async with store.read() as tx:
            # Slack can pass on a reply to our message before we have stored that message's `ts`.
            unsent = await tx.all(
                Message, limit=20, channel=place.channel, ts=None, thread=None, kind="post", error=None
            )
            ours = await tx.first(Message, channel=place.channel, ts=place.thread)
        if ours:
            return place if ours.thread else Place(channel=place.channel, thread=ours.key)
        if not any(message.lease for message in unsent):
            break
        await store.clock.sleep(0.05)  # outside the transaction, which would keep a connection from others
    return place


async def recall(tx: Transaction, place: Place) -> Thread | None:
    return await tx.get(Thread, thread_id(place))


async def remember(tx: Transaction, place: Place, **known: Any) -> None:
    name, known = thread_id(place), known | {"updated_at": tx.now}
    if tx.holds(Thread, name):
        (await tx.one(Thread, name)).sqlmodel_update(known)
    else:
        await tx.upsert(Thread, known | {"id": name}, *known)


async def cards(tx: Transaction, place: Place, latest: str) -> list[Card]:
    """Those that people asked for here, newest first."""
    is_card = col(Message.key).like("op:%") & col(Message.key).not_like("op:%:%")
    posts = await tx.all(
        Message, is_card, order="-id", limit=MOST_CARDS, channel=place.channel, thread=place.thread
    )
    # A thread may also hang under its card, and the card of a DM may be in a channel.
    keys = (latest, place.thread or "", *(post.key for post in posts))
    names = tuple(key.removeprefix("op:") for key in keys)
    covered = {each.card for each in await tx.all(Operation, id=names) if each.parent}
    found = [each for each in await tx.all(Card, id=names) if each.id not in covered]
    return sorted(found, key=lambda each: each.created_at, reverse=True)


def open_question(thread: Thread | None, now: datetime) -> Json | None:
    asked = thread.question if thread else None
    return asked if asked and now - datetime.fromisoformat(asked["at"]) < QUESTION_LASTS else None


async def awaits(store: Store, place: Place, user: str, words: str, *, about_a_card: bool) -> bool:
    """Whether a reply with no mention is for us: the asker's, anyone's choice, or one to a card."""
    place = await canonical(store, place)
    async with store.read() as tx:
        thread = await recall(tx, place)
    if thread and thread.operation and about_a_card:
        return True
    if not (thread and (asked := open_question(thread, tx.now))):
        return False
    return user == thread.asked or words.casefold() in (
        choice.casefold() for choice in asked["question"]["choices"]
    )
