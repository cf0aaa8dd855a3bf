"""The loop that claims due rows of one table and hands each to a task."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context
from datetime import timedelta
from typing import Generic

from backends.contract import BackendError
from bot.store import outbox, queues
from bot.store.database import Store, StoreError, Transaction
from bot.store.queues import Claim, LeaseLost, Q

log = logging.getLogger(__name__)
RENEW_EVERY = 2.5
BATCH = 4  # tasks that start together run back to back, and an ack may be waiting behind them
LONGEST_BACKOFF = 15
STUCK_AFTER = 300.0  # seconds with no sign of life; every single wait has a shorter deadline


class Worker(Generic[Q]):
    """`handle` ends by releasing or deleting its row. If it raises, the row is tried again later."""

    def __init__(
        self,
        store: Store,
        table: type[Q],
        handle: Callable[[Claim[Q]], Awaitable[None]],
        *,
        at_once: int,
        held: Callable[[], outbox.Held] = dict,
    ) -> None:
        self._store, self._table, self._handle = store, table, handle
        self._at_once, self._held_back = at_once, held
        self._held: dict[str, asyncio.Task[None]] = {}
        self._loop: asyncio.Task[None] | None = None
        self._stopping = False
        self._claims: dict[str, Claim[Q]] = {}
        self._looked_at = queues.loop_time()

    def start(self) -> None:
        self._store.takers[self._table] = self._take_along
        self._loop = asyncio.create_task(self._run(), name=f"claim {self._table.__tablename__}")

    @property
    def stuck(self) -> str | None:
        """Its table's name, if its loop or one of its tasks has stopped moving."""
        oldest = min([self._looked_at, *(claim.alive_at for claim in self._claims.values())])
        return str(self._table.__tablename__) if queues.loop_time() - oldest > STUCK_AFTER else None

    def wake(self) -> None:
        self._store.wakeups[self._table].set()

    async def stop(self, patience: float) -> None:
        """Take nothing new, let running tasks finish, and hand back what has not."""
        self._stopping = True
        self._store.takers.pop(self._table, None)
        self.wake()
        if self._loop:
            await self._loop
        await self._store.wait_for_writers()  # which may be claiming for us
        held = dict(self._held)
        if not held:
            return
        _, unfinished = await asyncio.wait(held.values(), timeout=patience)
        await self._store.interrupts.stop(unfinished)
        with suppress(StoreError):
            async with self._store.write() as tx:
                await queues.renew(tx, self._table, held, timedelta())

    async def renew(self) -> None:
        if self._held:
            # Behind the write lock, one frozen replica would cost all the others their leases.
            async with self._store.write(intake=True) as tx:
                await queues.renew(tx, self._table, list(self._held))

    async def _run(self) -> None:
        wakeup = self._store.wakeups[self._table]
        # Other replicas cannot wake this one, so a shared database is also polled.
        idle = 0.5 if self._store.shared else 5.0
        while not self._stopping:
            wakeup.clear()
            self._looked_at = queues.loop_time()
            try:
                wait = min(await self._look(), idle)
            except StoreError as error:
                log.warning("%s", error)
                wait = 1
            except Exception:
                log.exception("Could not claim from %s", self._table.__tablename__)
                wait = 1
            if wait > 0:
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await wakeup.wait()

    async def _look(self) -> float:
        """Start what is due, and say how long until there may be more."""
        if len(self._held) >= self._at_once:
            return float("inf")
        async with self._store.read() as tx:
            due = await queues.next_due(tx, self._table, self._held_back())
        if not due or due > tx.now:
            return max((due - tx.now).total_seconds(), 0.002) if due else float("inf")
        async with self._store.write() as tx:
            await self._take(tx)
        await asyncio.sleep(0)  # they may hold others back
        return 0

    async def _take_along(self, tx: Transaction) -> None:
        """A row that cannot be read must not fail someone else's write. The loop reports it."""
        try:
            if not await self._take(tx):
                return
        except ValueError:
            pass
        tx.after_commit.append(self.wake)

    async def _take(self, tx: Transaction) -> bool:
        """Whether it may have left some that are due."""
        if (room := min(self._at_once - len(self._held), BATCH)) <= 0:
            return False  # the end of a task will ring
        rows = await queues.due(tx, self._table, room, self._held_back())
        claims = await queues.take_in_turn(tx, rows)
        tx.after_commit.append(lambda: self._begin(claims))
        return len(claims) < len(rows) or len(rows) == room

    def _begin(self, claims: Sequence[Claim[Q]]) -> None:
        for claim in claims:
            self._claims[claim.token] = claim
            # With none of the writer's context, such as the operation that its log lines name.
            self._held[claim.token] = asyncio.create_task(self._work(claim), context=Context())

    async def _work(self, claim: Claim[Q]) -> None:
        handed_on = False
        try:
            await self._handle(claim)
            handed_on = queues.has_lanes(self._table) and len(self._held) < self._at_once
        except LeaseLost:
            log.info("Lost the lease on a row of %s", self._table.__tablename__)
        except Exception as error:
            log.warning(
                "Will retry a row of %s: %s",
                self._table.__tablename__,
                error,
                exc_info=not isinstance(error, StoreError | BackendError),
            )
            with suppress(StoreError, LeaseLost):  # then the lease runs out instead
                async with self._store.write() as tx:
                    row = await claim.current(tx)
                    queues.release(tx, row, tx.now + backoff(row.failures))
                    row.failures += 1
        finally:
            del self._held[claim.token], self._claims[claim.token]
            if not handed_on:  # else its last write has already looked for the next
                self.wake()


def backoff(failures: int) -> timedelta:
    return timedelta(seconds=min(0.25 * 2 ** min(failures, 10), LONGEST_BACKOFF))
