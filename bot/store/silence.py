"""Ends PostgreSQL connections that stay open and say nothing.

Neither TCP nor the server can notice a proxy that swallows packets. Shutting the socket makes the waiting
call fail as it does when a connection is cut, and the pool then replaces them all.
"""

import asyncio
import os
import socket
from contextlib import suppress
from typing import Any

from sqlalchemy import Engine, event, exc

PING = 2.0
TRANSACTION = 10.0


class SilenceLimit:
    def __init__(self) -> None:
        self.seconds = TRANSACTION
        self._retried: set[object] = set()
        self._armed: dict[object, tuple[asyncio.TimerHandle, socket.socket]] = {}

    def guard(self, engine: Engine) -> None:
        def checkout(connection: Any, record: object, _: object) -> None:
            self._arm(connection, record, PING)
            try:
                engine.dialect.do_ping(connection)
            except engine.dialect.loaded_dbapi.Error as error:
                if record in self._retried:  # the pool would give up with an error that names no cause
                    raise
                self._retried.add(record)
                raise exc.InvalidatePoolError from error
            self._retried.discard(record)
            self._arm(connection, record, self.seconds)

        event.listen(
            engine, "connect", lambda made, record: self._arm(made, record, TRANSACTION), insert=True
        )
        event.listen(engine, "checkout", checkout)
        for name in ("checkin", "close"):
            event.listen(engine, name, lambda _, record: self._disarm(record))

    def _arm(self, connection: Any, record: object, seconds: float) -> None:
        self._disarm(record)
        if not connection.driver_connection.closed:
            # A copy, since the driver may close its own and the number then go to something else.
            line = socket.socket(fileno=os.dup(connection.driver_connection.fileno()))
            self._armed[record] = asyncio.get_running_loop().call_later(seconds, self._cut, record), line

    def _cut(self, record: object) -> None:
        with suppress(OSError):
            self._armed[record][1].shutdown(socket.SHUT_RDWR)
        self._disarm(record)

    def _disarm(self, record: object) -> None:
        if armed := self._armed.pop(record, None):
            armed[0].cancel()
            armed[1].close()
