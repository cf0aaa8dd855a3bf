"""How the database's failures reach the rest of the bot."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

LONGEST_QUEUE = 30.0  # seconds that a writer waits for its turn


class StoreError(Exception):
    """The database cannot be used. The message names the cause."""


@asynccontextmanager
async def in_turn(*locks: asyncio.Lock) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        try:
            async with asyncio.timeout(LONGEST_QUEUE):
                for lock in locks:
                    await stack.enter_async_context(lock)
        except TimeoutError:
            raise StoreError(f"The database took no write for {LONGEST_QUEUE:g} s.") from None
        yield
