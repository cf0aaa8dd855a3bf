"""Liveness and readiness."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from bot.store.database import Store, StoreError
from bot.store.queues import loop_time
from bot.store.tables import Probe
from bot.store.workers import Worker

PATIENCE = 3.0
ANSWER_LASTS = 1.0  # anyone may ask, and each new answer is a write


class Probes:
    def __init__(
        self, store: Store, workers: Sequence[Worker[Any]], slack_problem: Callable[[], Awaitable[str | None]]
    ) -> None:
        self._store, self._workers, self._slack_problem = store, workers, slack_problem
        self._writing: tuple[float, asyncio.Task[str | None]] | None = None

    async def healthz(self, request: Request) -> Response:
        if stuck := [name for worker in self._workers if (name := worker.stuck)]:
            return JSONResponse({"ok": False, "stuck": stuck}, 503)
        return JSONResponse({"ok": True})

    async def readyz(self, request: Request) -> Response:
        problems = {"database": await self._database_problem()}
        if "slack" not in request.query_params.getlist("exclude"):
            problems["slack"] = await self._slack_problem()
        answer = {name: problem or "ok" for name, problem in problems.items()}
        return JSONResponse(answer, 503 if any(problems.values()) else 200)

    async def close(self) -> None:
        await self._store.interrupts.stop([self._writing[1]] if self._writing else [])

    async def _database_problem(self) -> str | None:
        if not self._writing or (self._writing[1].done() and loop_time() > self._writing[0] + ANSWER_LASTS):
            self._writing = loop_time(), asyncio.create_task(self._write())
        task = self._writing[1]
        await asyncio.wait([task], timeout=PATIENCE)
        return task.result() if task.done() else "not answering"

    async def _write(self) -> str | None:
        """The error's own words may name a host, and this route needs no token."""
        with suppress(StoreError):
            await self._store.check_writable()
            return None
        with suppress(StoreError):
            async with self._store.read() as tx:
                await tx.count(Probe)
            return "takes no writes"
        return "not answering"
