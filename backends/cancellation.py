"""Leaving nothing running or open when a call fails or is cancelled."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar, overload

import httpx

_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")


@overload
async def gather(a: Awaitable[_A], b: Awaitable[_B], /) -> tuple[_A, _B]: ...
@overload
async def gather(a: Awaitable[_A], b: Awaitable[_B], c: Awaitable[_C], /) -> tuple[_A, _B, _C]: ...
@overload
async def gather(*calls: Awaitable[_A]) -> tuple[_A, ...]: ...
async def gather(*calls: Awaitable[Any]) -> tuple[Any, ...]:
    """Raises the first error as it is, as `asyncio.gather` does, but ends the other calls first."""
    tasks = [asyncio.ensure_future(call) for call in calls]
    try:
        return tuple(await asyncio.gather(*tasks))
    finally:
        if running := [task for task in tasks if task.cancel()]:
            await asyncio.gather(*running, return_exceptions=True)


async def _close_abandoned_handshake(request: httpx.Request) -> None:
    """httpcore leaves the socket open when it is cancelled during the TLS handshake."""
    connected: list[Any] = []

    async def trace(event: str, info: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            connected.append(info["return_value"])
        elif event.endswith(".start_tls.failed") and connected:
            await connected.pop().aclose()

    request.extensions["trace"] = trace


CLIENT_HOOKS = {"request": [_close_abandoned_handshake]}  # the `event_hooks` of every HTTP client
