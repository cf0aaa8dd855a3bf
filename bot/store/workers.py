"""The loop that claims due rows of one table and hands each to a task."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Any, Generic

from backends.contract import BackendError
from bot.store import queues
from bot.store.database import Store, StoreError
from bot.store.queues import Claim, LeaseLost, Q

log = logging.getLogger(__name__)
RENEW_EVERY = 2.5
BATCH = 4  # tasks that start together run back to back, and an ack may be waiting behind them
AFTER_A_CLAIM = 0.05  # the next look can wait for what was just claimed to get going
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
        only: Callable[[], Sequence[Any]] = tuple,
    ) -> None:
        self._store, self._table, self._handle = store, table, handle
        self._at_once, self._only = at_once, only
        self._held: dict[str, asyncio.Task[None]] = {}
        self._loop: asyncio.Task[None] | None = None
        self._stopping = self._rung_by_us = False
        self._claims: dict[str, Claim[Q]] = {}
        self._looked_at = queues.loop_time()

    def start(self) -> None:
        self._loop = asyncio.create_task(self._run(), name=f"claim {self._table.__tablename__}")

    @property
    def stuck(self) -> str | None:
        """Its table's name, if its loop or one of its tasks has stopped moving."""
        oldest = min([self._looked_at, *(claim.alive_at for claim in self._claims.values())])
        return str(self._table.__tablename__) if queues.loop_time() - oldest > STUCK_AFTER else None

    def wake(self) -> None:
        self._rung_by_us = True
        self._store.wakeups[self._table].set()

    async def stop(self, patience: float) -> None:
        """Take nothing new, let running tasks finish, and hand back what has not."""
        self._stopping = True
        self.wake()
        if self._loop:
            await self._loop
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
            # A commit that made a row due rings too, and then there is no need to check before claiming.
            expecting, self._rung_by_us = wakeup.is_set() and not self._rung_by_us, False
            wakeup.clear()
            self._looked_at = queues.loop_time()
            try:
                wait = min(await self._claim(expecting), idle)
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

    async def _claim(self, expecting: bool) -> float:
        """Start what is due, and say how long until there may be more."""
        room = min(self._at_once - len(self._held), BATCH)
        if room <= 0:
            return float("inf")
        if not expecting:
            async with self._store.read() as tx:
                due = await queues.next_due(tx, self._table, *self._only())
            if not due or due > tx.now:
                return max((due - tx.now).total_seconds(), 0.002) if due else float("inf")
        async with self._store.write() as tx:
            claims = await queues.claim(tx, self._table, room, *self._only())
        for claim in claims:
            self._claims[claim.token] = claim
            self._held[claim.token] = asyncio.create_task(self._work(claim))
        await asyncio.sleep(0)  # they may narrow `only`
        return 0 if len(claims) == room else AFTER_A_CLAIM

    async def _work(self, claim: Claim[Q]) -> None:
        try:
            await self._handle(claim)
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
            self.wake()


def backoff(failures: int) -> timedelta:
    return timedelta(seconds=min(0.25 * 2 ** min(failures, 10), LONGEST_BACKOFF))
