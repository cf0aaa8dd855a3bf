"""Everything that the bot says is written here, in the transaction that makes it true.

Text is redacted on the way in. A key names a message: saying something under a key that was used
before edits that message, which also makes a repeated step harmless.
"""

import hashlib
import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from enum import IntEnum
from typing import Any

from sqlalchemy import BindParameter, and_, bindparam, case, not_
from sqlmodel import col

from bot.domain.meanings import FormMeaning, Meaning
from bot.domain.place import Place
from bot.domain.replies import Button, Form, Reply, Upload
from bot.store.database import Transaction
from bot.store.tables import Message, StoredMeaning

OVERDUE = timedelta(seconds=15)
# What may not be sent now. `channels` take no new post, `paced` no background post, and `kinds` nothing.
# "edit" and "background edit" count by being there.
Held = Mapping[str, Sequence[str]]
NOWHERE = "nowhere"  # in place of a channel, for news that the config gives none: it is rerouted
AUDIT = "audit:"  # starts the key of a message that is never edited or deleted


class Priority(IntEnum):
    FORM = 0  # Slack allows three seconds to open one
    URGENT = 1  # cards and verdicts
    ANSWER = 2
    BACKGROUND = 3  # progress, alerts, audit lines: paced, so that they never use up a card's turn


async def post(
    tx: Transaction,
    key: str,
    place: Place,
    reply: Reply,
    priority: Priority = Priority.ANSWER,
    *,
    response_url: str | None = None,
    logs_allowed: bool = False,
) -> None:
    body = await _sealed(tx, reply)
    await _put(tx, key, "post", place, body, priority, response_url=response_url, logs_allowed=logs_allowed)


async def whisper(
    tx: Transaction, key: str, place: Place, user: str, reply: Reply, response_url: str | None = None
) -> None:
    """Seen only by `user`. With no channel, as from App Home, it goes to their DM."""
    if not place.channel:
        return await post(tx, key, Place(channel=user), reply)
    body = await _sealed(tx, reply)
    return await _put(tx, key, "private", place, body, Priority.URGENT, user=user, response_url=response_url)


async def upload(
    tx: Transaction, key: str, place: Place, file: Upload, *, logs_allowed: bool = False
) -> None:
    content = file.content if file.logs else tx.store.redact(file.content)  # logs already are
    safe = file.model_copy(update={"content": content, "title": tx.store.redact(file.title)})
    await _put(tx, key, "upload", place, safe.model_dump_json(), Priority.ANSWER, logs_allowed=logs_allowed)


async def open_form(
    tx: Transaction, key: str, user: str, trigger: str, form: Form, meaning: FormMeaning
) -> None:
    intro = Reply(title=form.intro).rewritten(tx.store.redact, lambda button: button).title
    purpose = {"offer": await _keep(tx, meaning)}
    body = form.model_copy(update={"intro": intro, "purpose": purpose}).model_dump_json()
    await _put(tx, key, "form", meaning.place, body, Priority.FORM, user=user, trigger=trigger)


async def publish_home(tx: Transaction, user: str, reply: Reply) -> None:
    await _put(
        tx, f"home:{user}", "home", Place(channel=user), await _sealed(tx, reply), Priority.ANSWER, user=user
    )


async def repair(tx: Transaction, message: Message) -> None:
    """Slack cannot be fenced, so undo what a worker may have sent after it lost its lease."""
    current = await tx.first(Message, key=message.key)
    if not current or current.kind != "post" or current.key.startswith(AUDIT):
        return
    if message.ts:  # a late edit may have put older words back
        current.revision += 1
        current.priority = Priority.URGENT
        tx.schedule(current, current.due_at or tx.now)
    else:
        place = Place(channel=current.channel)
        await _put(tx, f"copies:{message.lease}", "copies", place, message.key, Priority.URGENT)


async def _keep(tx: Transaction, meaning: Meaning) -> str:
    name = _meaning_id(meaning)
    await tx.upsert(StoredMeaning, {"id": name, "meaning": meaning, "created_at": tx.now}, "created_at")
    return name


def order(overdue_before: BindParameter[datetime]) -> list[Any]:
    """An answer that has waited long ranks with the cards, or a steady stream of them would starve it."""
    overdue = and_(col(Message.priority) == Priority.ANSWER, col(Message.due_at) < overdue_before)
    return [case((overdue, int(Priority.URGENT)), else_=col(Message.priority)), Message.id]


def allowance(message: Message) -> str:
    """Names the limit of Slack's that sending it counts against."""
    if message.kind != "post":
        return message.key
    return "edits" if message.ts else message.channel


def sendable(held: Collection[str]) -> list[Any]:
    """Conditions that skip what Slack's limits hold back for now, given the keys of a `Held`."""
    is_post, posted = col(Message.kind) == "post", col(Message.ts).is_not(None)
    background = col(Message.priority) >= Priority.BACKGROUND
    every = {
        "kinds": col(Message.kind).in_(bindparam("kinds")),
        "channels": and_(is_post, not_(posted), col(Message.channel).in_(bindparam("channels"))),
        "paced": and_(is_post, not_(posted), background, col(Message.channel).in_(bindparam("paced"))),
        "edit": and_(is_post, posted),
        "background edit": and_(is_post, posted, background),
    }
    return [not_(every[name]) for name in sorted(held)]


def _meaning_id(meaning: Meaning) -> str:
    return hashlib.sha256(json.dumps(meaning.model_dump(mode="json"), sort_keys=True).encode()).hexdigest()[
        :24
    ]


async def _sealed(tx: Transaction, reply: Reply) -> str:
    meanings: list[Meaning] = []

    def opaque(button: Button) -> Button:
        if button.meaning is None:
            return button
        meanings.append(button.meaning)
        return button.model_copy(update={"value": _meaning_id(button.meaning), "meaning": None})

    body = reply.rewritten(tx.store.redact, opaque).model_dump_json(exclude_defaults=True)
    for meaning in meanings:
        await _keep(tx, meaning)
    return body


async def _put(
    tx: Transaction, key: str, kind: str, place: Place, body: str, priority: Priority, **more: Any
) -> None:
    # A paced message must not hold up the urgent ones behind it in its thread.
    in_order = kind in ("post", "upload") and not (place.thread and priority is Priority.BACKGROUND)
    lane = f"{place.channel}/{place.thread or key}" if in_order else key
    fresh: dict[str, Any] = {
        "key": key,
        "kind": kind,
        "channel": place.channel,
        "thread": place.thread,
        "lane": lane,
    }
    fresh |= {"body": body, "priority": int(priority), "created_at": tx.now, "due_at": tx.now, **more}
    # Most are new. On PostgreSQL a refused insert would use up an id, and a card is edited many times.
    known = await tx.first(Message, key=key) if tx.store.shared else None
    if not known and await tx.upsert(Message, fresh):
        tx.wake(Message)
    elif (
        (message := known or await tx.first(Message, key=key))
        and message.body != body
        and kind in ("post", "home")
        and not key.startswith(AUDIT)
        and not (message.error and kind == "post" and not message.ts)
    ):
        message.body, message.revision = body, message.revision + 1
        message.priority = min(priority, message.priority) if message.due_at else priority
        tx.schedule(message, message.due_at or tx.now)
