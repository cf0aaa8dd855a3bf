"""Reads a request's body within limits on size, time, nesting and count."""

import asyncio
from typing import Any
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive

from backends.limits import TooMuch, check_json_aside

PATIENCE = 10.0
MOST_FIELDS = 100


async def read(request: Request, limit: int, advice: str, *, may_be_form: bool = False) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise HTTPException(413, f"The body is over {limit / 10**6:g} MB. {advice}")
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {PATIENCE:g} s. Send it again.") from None
    is_json = body.lstrip().startswith((b"{", b"[")) or "json" in request.headers.get("content-type", "")
    try:
        for document in _payloads(body) if may_be_form and not is_json else [bytes(body)]:
            await check_json_aside(document)
    except TooMuch as error:
        raise HTTPException(400, f"The body {error}. {advice}") from None
    return bytes(body)


def replay(body: bytes, rest: Receive) -> Receive:
    """For a library that reads the request itself."""
    unread = [body]

    async def receive() -> Any:
        return {"type": "http.request", "body": unread.pop()} if unread else await rest()

    return receive


def _payloads(form: bytearray) -> list[bytes]:
    if form.count(b"&") >= MOST_FIELDS:
        raise TooMuch(f"has more than {MOST_FIELDS} fields")
    return [each.encode() for each in parse_qs(form.decode(errors="replace")).get("payload", ())]
