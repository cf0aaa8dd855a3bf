"""Tells an incident's channel what happens to its service elsewhere."""

from bot.domain.place import Place
from bot.domain.replies import Reply
from bot.store import outbox
from bot.store.database import Transaction
from bot.store.lookups import open_incidents


async def mirror(
    tx: Transaction, service: str, environment: str, key: str, reply: Reply, *, said_in: str | None = None
) -> None:
    for incident in await open_incidents(tx, service, environment):
        if incident.channel != said_in:
            await outbox.post(tx, f"{key}:incident:{incident.id}", Place(channel=incident.channel), reply)
