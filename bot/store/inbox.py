"""Requests, stored before they are acknowledged."""

import asyncio
from typing import Any

from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import class_mapper

from bot.domain.requests import Incoming
from bot.store.database import Store
from bot.store.tables import Request

REMEMBERED = 256  # keys; the table's own index catches a copy that comes later


class Inbox:
    """Requests that arrive while a commit is under way share the next one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._batch: tuple[list[dict[str, Any]], asyncio.Task[None]] | None = None
        self._commits: set[asyncio.Task[None]] = set()
        self._stored: dict[str, asyncio.Task[None]] = {}  # or on their way
        dialect: Any = postgresql if store.shared else sqlite
        self._insert = dialect.insert(class_mapper(Request).local_table).on_conflict_do_nothing(
            index_elements=["key"]
        )

    async def put(self, key: str, body: Incoming) -> None:
        """Returns once it is durable. A second copy of a request changes nothing."""
        if known := self._stored.get(key):  # Slack sends a mention twice, as two kinds of event
            return await asyncio.shield(known)
        # Clicks queue by message and not by thread, so that an approval never waits behind a slow model.
        typed = body.kind in ("message", "post")
        lane = f"{body.channel}/{body.thread or ('' if body.direct else body.ts)}" if typed else key
        if body.kind == "click" and body.ts:
            lane = f"click:{body.channel}/{body.ts}"
        if not self._batch:
            self._batch = [], asyncio.create_task(self._commit())
            self._commits.add(self._batch[1])
            self._batch[1].add_done_callback(self._commits.discard)
        rows, commit = self._batch
        rows.append(
            {"key": key, "lane": lane, "body": body, "priority": int(typed or body.kind == "command")}
        )
        self._stored[key] = commit
        if len(self._stored) > REMEMBERED:
            del self._stored[next(iter(self._stored))]
        return await asyncio.shield(commit)

    async def close(self) -> None:
        await self._store.interrupts.stop(list(self._commits))

    async def _commit(self) -> None:
        batch = self._batch
        assert batch
        try:
            async with self._store.write(intake=True) as tx:
                self._batch = None
                stamped = [row | {"due_at": tx.now, "created_at": tx.now, "failures": 0} for row in batch[0]]
                await tx.execute(self._insert, stamped)
                tx.wake(Request)
        except BaseException:
            for row in batch[0]:
                self._stored.pop(row["key"], None)
            raise
        finally:
            if self._batch is batch:
                self._batch = None
