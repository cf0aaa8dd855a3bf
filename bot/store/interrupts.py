"""Stops tasks between their transactions, never inside one.

A task that is cancelled inside a database call leaves its connection in an unknown state, and the pool
has to throw that away, with a traceback in the log.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

PATIENCE = 5.0  # seconds; then the database is what hangs, and the task is cancelled wherever it is


class Interrupts:
    def __init__(self) -> None:
        self._open: Counter[asyncio.Task[Any]] = Counter()
        self._waiting: set[asyncio.Task[Any]] = set()

    @asynccontextmanager
    async def deferred(self) -> AsyncIterator[None]:
        """`stop` waits for the end of this block."""
        task = asyncio.current_task()
        assert task
        self._open[task] += 1
        try:
            yield
        finally:
            self._open[task] -= 1
            if not self._open[task]:
                del self._open[task]
                if task in self._waiting:
                    self._waiting.remove(task)
                    task.cancel()
                    await asyncio.sleep(0)  # so that it arrives here, and not in the next transaction

    async def stop(self, tasks: Collection[asyncio.Task[Any]]) -> None:
        """Returns once they have all ended."""
        if not tasks:
            return
        for task in tasks:
            if task in self._open:
                self._waiting.add(task)
            else:
                task.cancel()
        _, stuck = await asyncio.wait(tasks, timeout=PATIENCE)
        for task in stuck:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
