"""Mirrors the audit chain's head to a channel, and checks the log against what was mirrored."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta

from backends.cancellation import gather
from bot.domain.heads import Head
from bot.domain.people import SYSTEM, LookupFailed
from bot.domain.place import Place
from bot.domain.plans import OPEN_STATES
from bot.domain.replies import Text, bold, code, line, say, text
from bot.runtime import Runtime
from bot.store import audit, lookups, outbox
from bot.store.audit import Entry
from bot.store.database import Transaction
from bot.store.outbox import Priority
from bot.store.tables import Message, Operation

log = logging.getLogger(__name__)
TICK = 2.0  # seconds; a tick reads nothing unless a check is due
MOST_THREADS = 40  # Slack allows 50 reads of threads a minute
HEADS_EVERY = timedelta(minutes=1)
PATIENCE = timedelta(seconds=90)  # at a start, new changes wait this long for Slack to show the heads
FIRST_WALK, WALK_EVERY = timedelta(minutes=10), timedelta(days=1)
HELD = (
    "Open cards have ended, and each put-back waits for a person to confirm it. "
    "Locks, holds and timers that were set after the last entry that is left are lost."
)


async def publish(
    runtime: Runtime, tx: Transaction, noted: Entry, words: Text, priority: Priority = Priority.BACKGROUND
) -> None:
    """A line in the audit channel. It carries the chain's head, out of the database's reach."""
    if where := runtime.config.file.slack.audit_channel:
        reply = say(words).plus(Head(noted.seq, noted.hash).footer)
        await outbox.post(tx, f"{outbox.AUDIT}{noted.key}", Place(channel=where), reply, priority)


async def publish_head(runtime: Runtime) -> None:
    """Covers the entries that get no line of their own, such as reads and refusals."""
    async with runtime.store.write() as tx:
        for last in await audit.latest(tx, 1):
            if last.event != audit.BROKEN and not await tx.count(Message, key=f"{outbox.AUDIT}{last.key}"):
                await publish(runtime, tx, last, text("The audit log has grown since its last head."))


async def note_new_key(runtime: Runtime) -> None:
    """Before the first entry of a start. From the log alone, a new key and a rewrite look the same."""
    if not (key := runtime.store.audit_key):
        return
    async with runtime.store.write() as tx:
        last = await audit.latest(tx, 2)
        previous = last[0].hash if len(last) == 2 else ""
        if last and last[-1].hash == audit.link(previous, last[-1], None) != audit.link(
            previous, last[-1], key
        ):
            words = (
                f"Audit entries up to {last[-1].seq} are not keyed. Unless HANDRAIL_AUDIT_KEY has just been "
                "set for the first time, someone without the key rewrote the log."
            )
            log.warning("%s", words)
            noted = await audit.append(tx, "keyed", SYSTEM, {"summary": words})
            await publish(runtime, tx, noted, text(words), Priority.URGENT)


async def _thread_of(tx: Transaction, message: Message) -> str | None:
    """Slack's id of the thread that the message is in, or opens."""
    if ":" not in (message.thread or ""):
        return message.thread or message.ts
    parent = await tx.first(Message, key=message.thread)
    return parent.ts if parent else None


class AuditWatch:
    def __init__(self, runtime: Runtime, after_a_cut: Callable[[Transaction], Awaitable[None]]) -> None:
        self._runtime, self._after_a_cut, now = runtime, after_a_cut, runtime.clock.now()
        self._started = self._whole_at = now  # when the log was last known to have all its heads
        self._has_compared, self._ticking = asyncio.Event(), asyncio.Lock()
        self._heads_due: datetime = now
        self._walk_due = now + FIRST_WALK
        self._told: set[Head | str] = set()
        self._found: str | None = None  # kept until it is raised, since the store may refuse the first try
        self._cut: str | None = None  # the same, where entries were lost

    async def vouches_for(self, created_at: datetime) -> bool:
        """Whether a row that old has been checked. After a start, only Slack can show that it is current."""
        with suppress(TimeoutError):
            async with asyncio.timeout(
                (self._started + PATIENCE - self._runtime.clock.now()).total_seconds()
            ):
                await self._has_compared.wait()
        return self._has_compared.is_set() or created_at >= self._started

    async def in_doubt(self) -> bool:
        """Whether the database has been seen to go back in time."""
        store, head = self._runtime.store, self._runtime.store.audit_head
        async with store.read() as tx:
            if head and head not in self._told and not await audit.holds(tx, head):
                store.lost_heads.append(head)
        return bool(store.lost_heads or self._cut)

    async def tick(self) -> bool:
        """Whether it raised a break."""
        async with self._ticking:
            store, now = self._runtime.store, self._runtime.clock.now()
            if not self._found and (store.lost_heads or now >= self._heads_due):
                try:
                    mirrored, answered = await self._mirrored(), True
                except LookupFailed as error:
                    mirrored, answered = [], not error.temporary
                self._found = self._cut = await self._check_heads(mirrored)
                self._whole_at = self._whole_at if self._cut else now
                if answered or self._has_compared.is_set():
                    self._heads_due = now + HEADS_EVERY
                    self._has_compared.set()
            if not self._found and now >= self._walk_due:
                problem = (await audit.verify(store)).problem
                self._walk_due = now + WALK_EVERY
                self._found = None if problem in self._told else problem
                self._told.add(problem or "")
            if not self._found:
                return False
            await self._raise(self._found)
            self._found = self._cut = None
            return True

    async def _check_heads(self, mirrored: list[Head]) -> str | None:
        store = self._runtime.store
        heads = {*mirrored, *filter(None, [store.audit_head])} - self._told
        async with store.read() as tx:
            lost = [
                head for head in sorted(heads, key=lambda each: each.seq) if not await audit.holds(tx, head)
            ]
            last = await audit.latest(tx, 1)
        lost, store.lost_heads = lost + store.lost_heads, []
        if not (lost := [head for head in lost if head not in self._told]):
            return None
        self._told.update(lost)
        first, end = min(lost, key=lambda each: each.seq), last[0].seq if last else 0
        if end < first.seq:
            return f"It was cut: it ends at entry {end}, and it once had entry {first.seq}."
        return f"It was cut or rewritten: entry {first.seq} is no longer the one with hash {first.hash[:16]}."

    async def _mirrored(self) -> list[Head]:
        """Newest first, back to the last break that was raised. From Slack, since our rows can be forged."""
        heads = []
        if where := self._runtime.config.file.slack.audit_channel:
            for head in filter(None, map(Head.in_message, await self._runtime.directory.said_in(where))):
                heads.append(head)
                if head.after_break:
                    break
        elif not self._has_compared.is_set():
            heads = await self._receipts()
        return heads

    async def _receipts(self) -> list[Head]:
        """With no audit channel, the threads of all that could still act show whether it has ended since."""
        async with self._runtime.store.read(long=True) as tx:
            cards = [each.card for each in await tx.all(Operation, state=OPEN_STATES)]
            cards += [each.card for _, each in await lookups.put_backs(tx)]
            shown = await tx.all(Message, key=tuple(f"op:{name}" for name in cards))
            threads = {(each.channel, await _thread_of(tx, each)) for each in shown}
            known = [each.details.get("lost", []) for each in await audit.latest(tx, 20, event=audit.BROKEN)]

        async def read(channel: str, thread: str) -> list[str]:
            try:
                return await self._runtime.directory.said_in(channel, thread)
            except LookupFailed as error:
                if error.temporary:
                    raise
                return []

        found = await gather(*(read(*each) for each in [(c, t) for c, t in threads if t][:MOST_THREADS]))
        heads = filter(None, (Head.in_message(words) for said in found for words in said))
        return [head for head in heads if not any(head.hash in lost for lost in known)]

    async def _raise(self, problem: str) -> None:
        log.error("The audit log is broken. %s", problem)
        # A receipt stays in its thread, so the next start must know that it has been dealt with.
        lost = sorted(e.hash for e in self._told if isinstance(e, Head) and len(e.hash) < 64)
        async with self._runtime.store.write() as tx:
            # Another replica may have held everything already, and people may have confirmed some of it.
            if self._cut and not await audit.latest(tx, 1, since=self._whole_at, event=audit.BROKEN):
                await self._after_a_cut(tx)
            noted = await audit.append(tx, audit.BROKEN, SYSTEM, {"summary": problem, "lost": lost})
            if where := self._runtime.config.file.slack.audit_channel:
                reply = say(bold("The audit log is broken."), f" {problem}", tone="alarm").plus(
                    line(
                        "Unless someone restored a backup, find out who can write to the database. "
                        "Check it with ",
                        code("handrail audit verify --strict"),
                        ".",
                    ),
                    *([line(HELD)] if self._cut else []),
                    Head(noted.seq, noted.hash, after_break=True).footer,
                )
                key = f"{outbox.AUDIT}broken:{secrets.token_hex(8)}"
                await outbox.post(tx, key, Place(channel=where), reply, Priority.URGENT)
