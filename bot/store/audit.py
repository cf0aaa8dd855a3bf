"""The audit log: append-only, each entry hashed together with the one before."""

import hashlib
import hmac
import json
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Select, insert, select
from sqlalchemy.orm import Session, class_mapper
from sqlmodel import col

from backends.contract import Json
from backends.redaction import redact_values
from bot.domain.heads import Head
from bot.store.database import Store, Transaction
from bot.store.tables import AuditEntry

BATCH = 2000
BROKEN = "log-broken"
_ROWS: Any = class_mapper(AuditEntry).local_table
_LAST, _APPEND = select(_ROWS.c.seq, _ROWS.c.hash).order_by(_ROWS.c.seq.desc()).limit(1), insert(_ROWS)


class Entry(NamedTuple):
    seq: int
    time: str
    event: str
    operation: str | None
    action: str | None
    service: str | None
    environment: str | None
    actor: str
    detail: str  # a JSON object
    hash: str = ""

    @property
    def moment(self) -> datetime:
        return datetime.fromisoformat(self.time)

    @property
    def key(self) -> str:
        """For a message about it. A number alone comes round again after a cut."""
        return f"{self.seq}:{self.hash[:12]}"

    @property
    def details(self) -> Json:
        details: Json = json.loads(self.detail)
        return details


@dataclass(frozen=True)
class Check:
    entries: int
    head: str
    problem: str | None = None
    unkeyed: int = 0  # entries from before a key was supplied
    breaks: tuple[int, ...] = ()  # entries in which the bot reported a cut or a rewrite


async def append(
    tx: Transaction,
    event: str,
    actor: object,
    detail: Json,
    *,
    operation: str | None = None,
    action: str | None = None,
    service: str | None = None,
    environment: str | None = None,
) -> Entry:
    if tx.audit_head is None:
        found = (await tx.execute(_LAST)).first()
        tx.audit_head = (found[0], found[1]) if found else (0, "")
        known_head = tx.store.audit_head
        if (
            known_head
            and tx.audit_head != (known_head.seq, known_head.hash)
            and not await holds(tx, known_head)
        ):
            tx.store.lost_heads.append(known_head)
    seq, previous = tx.audit_head
    known = {name: value for name, value in detail.items() if value not in (None, "", (), [])}
    safe = json.dumps(redact_values(known, tx.store.redact), sort_keys=True)
    entry = Entry(seq + 1, stamp(tx.now), event, operation, action, service, environment, str(actor), safe)
    entry = entry._replace(hash=link(previous, entry, tx.store.audit_key))
    await tx.execute(_APPEND, entry._asdict())
    tx.audit_head = entry.seq, entry.hash
    tx.after_commit.append(lambda: setattr(tx.store, "audit_head", Head(entry.seq, entry.hash)))
    return entry


async def holds(tx: Transaction, head: Head) -> bool:
    found = (await tx.execute(select(col(AuditEntry.hash)).where(col(AuditEntry.seq) == head.seq))).scalar()
    return bool(found and found.startswith(head.hash))


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def link(previous: str, entry: Entry, key: str | None) -> str:
    content = json.dumps([previous, *entry[:-1]], separators=(",", ":"), default=repr).encode()
    return hmac.digest(key.encode(), content, "sha256").hex() if key else hashlib.sha256(content).hexdigest()


async def entries(
    store: Store, *, since: datetime | None = None, until: datetime | None = None, **equal: str | None
) -> AsyncIterator[Sequence[Entry]]:
    """Oldest first, in batches that each have their own short transaction."""
    where = [getattr(AuditEntry, name) == value for name, value in equal.items() if value]
    where += [col(AuditEntry.time) >= stamp(since)] if since else []
    where += [col(AuditEntry.time) < stamp(until)] if until else []
    query = select(*(getattr(AuditEntry, name) for name in Entry._fields)).where(*where)
    after: list[Any] = []
    while True:
        async with store.read(long=True) as tx:
            page = query.where(*after).order_by(col(AuditEntry.seq)).limit(BATCH)
            batch = await tx.run(partial(_entries, page))
        if not batch:
            return
        yield batch
        after = [col(AuditEntry.seq) > batch[-1].seq]


def _entries(query: Select[*tuple[Any, ...]], session: Session) -> list[Entry]:
    return [Entry(*row) for row in session.connection().execute(query)]


async def latest(
    tx: Transaction,
    most: int,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    **equal: object,
) -> list[Entry]:
    """The newest `most` entries that match, oldest first."""
    below = [col(AuditEntry.time) <= stamp(until)] if until else []
    rows = await tx.all(AuditEntry, *below, order="-seq", limit=most, **{k: v for k, v in equal.items() if v})
    found = [Entry(*(getattr(row, name) for name in Entry._fields)) for row in reversed(rows)]
    return [entry for entry in found if not since or entry.time >= stamp(since)]


async def verify(store: Store, head: str | None = None) -> Check:
    """`head` is a hash, or its start, that was kept outside the database."""
    key, previous, count, unkeyed, head_found = store.audit_key, "", 0, 0, head is None
    breaks: list[int] = []
    async for batch in entries(store):
        for entry in batch:
            if entry.seq != count + 1:
                gap = f"Entry {count + 1} was removed: entry {entry.seq} is in its place."
                stray = f"Entry {entry.seq} was inserted: the log starts at 1."
                moved = await _moved(store, previous, count + 1)
                return Check(count, previous, moved or (gap if entry.seq > count else stray))
            if entry.hash != link(previous, entry, key):
                # Entries from before the key may open the chain. The first keyed one vouches for them.
                if not (key and unkeyed == count and entry.hash == link(previous, entry, None)):
                    edited = (
                        f"Entry {entry.seq} was edited, or was written with another HANDRAIL_AUDIT_KEY "
                        "than the one set now."
                    )
                    return Check(count, previous, await _moved(store, previous, entry.seq) or edited)
                unkeyed += 1
            previous, count = entry.hash, count + 1
            breaks += [count] if entry.event == BROKEN else []
            head_found = head_found or entry.hash.startswith(head or "")
    problem = None
    if count and unkeyed == count:
        problem = "No entry is keyed, so the log may have been rewritten by someone without the key."
    elif not head_found:
        problem = (
            f"No entry has the hash {head}. Entries after {count} were cut off, or the log was rewritten."
        )
    return Check(count, previous, problem, unkeyed, tuple(breaks))


async def _moved(store: Store, previous: str, seq: int) -> str | None:
    """Says so if the entry that belongs at `seq` is whole, but somewhere else."""
    async for batch in entries(store):
        for entry in batch:
            moved_back = entry._replace(seq=seq)
            if entry.seq != seq and any(
                entry.hash == link(previous, moved_back, key) for key in {store.audit_key, None}
            ):
                return f"Entry {seq} was reordered: what belongs there is now entry {entry.seq}."
    return None
