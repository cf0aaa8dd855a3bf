"""Values of config, by reference. A short one is its own reference, and a long one is stored once by hash."""

import hashlib
import zlib
from collections.abc import Collection, Iterable

from sqlalchemy import delete, select
from sqlmodel import col

from bot.domain.ledger import INLINE, STORED
from bot.store.database import Transaction
from bot.store.tables import ConfigValue

LONGEST_INLINE = 64  # characters
MOST_BYTES = 8_000_000  # of one ConfigMap's values; the oldest go first
_ROW_BYTES = 300  # that a row and its index entries take beside the value
_AT_ONCE = 500


def reference(value: str) -> str:
    if len(value) <= LONGEST_INLINE:
        return INLINE + value
    return STORED + hashlib.sha256(value.encode()).hexdigest()[:32]


async def keep(tx: Transaction, source: str, values: Iterable[str], current: Collection[str]) -> None:
    """`current` are the references that the ConfigMap has now, which are never dropped."""
    long = [each for each in values if len(each) > LONGEST_INLINE]
    for value in long:
        content = zlib.compress(value.encode())
        row = {"reference": reference(value), "object": source, "content": content, "used_at": tx.now}
        await tx.upsert(ConfigValue, row | {"size": len(content) + _ROW_BYTES}, "used_at")
    if not long:
        return
    own, room, dropped = col(ConfigValue.object) == source, MOST_BYTES, []
    sizes = select(col(ConfigValue.reference), col(ConfigValue.size)).where(own)
    for name, size in (await tx.execute(sizes.order_by(col(ConfigValue.used_at).desc()))).all():
        room -= size
        dropped += [name] if room < 0 and name not in current else []
    for at in range(0, len(dropped), _AT_ONCE):
        some = col(ConfigValue.reference).in_(dropped[at : at + _AT_ONCE])
        await tx.execute(delete(ConfigValue).where(own, some))


async def forget(tx: Transaction, source: str) -> None:
    await tx.execute(delete(ConfigValue).where(col(ConfigValue.object) == source))


async def load(tx: Transaction, references: Collection[str]) -> dict[str, str]:
    """Without those that are no longer kept."""
    found = {each: each.removeprefix(INLINE) for each in references if each.startswith(INLINE)}
    stored = tuple(each for each in references if each.startswith(STORED))
    for row in await tx.all(ConfigValue, reference=stored) if stored else ():
        found[row.reference] = zlib.decompress(row.content).decode()
    return found
