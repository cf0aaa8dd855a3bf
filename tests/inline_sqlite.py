"""Real SQLite on the event loop's own thread, in the driver's place, for bots on virtual time.

Virtual time stands still during a statement anyway, and handing each one to a thread and back costs
more than running it. Tests on real time, and those of the store, use the real driver.
"""

import asyncio
import sqlite3


class _Awaited:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        found = getattr(self._inner, name)

        async def call(*arguments, **options):
            if name in ("execute", "executemany", "commit"):
                await asyncio.sleep(0)  # other tasks get their turn, as with the driver
            return found(*arguments, **options)

        return call if callable(found) else found

    async def __aenter__(self):
        return self


class _Connection(_Awaited):
    _connection = True  # how SQLAlchemy tells that it is open

    def cursor(self):
        return _Awaited(self._inner.cursor())


async def connect(path, **options):
    return _Connection(sqlite3.connect(path, **options))
