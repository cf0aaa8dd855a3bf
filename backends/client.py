"""The HTTP client of the busy paths. aiohttp parses in C, at a quarter of httpx's cost for a call."""

import contextlib
import json
import ssl
import urllib.request
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import aiohttp
from multidict import CIMultiDictProxy

CONNECT_SECONDS = 3


class NoAnswer(Exception):
    """`sent` is false only if the request cannot have left."""

    def __init__(self, error: Exception) -> None:
        self.timed_out = isinstance(error, TimeoutError)
        never = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
        self.sent = not isinstance(error, never)
        super().__init__("timed out" if self.timed_out else str(error) or "no answer")


@dataclass(frozen=True)
class Answer:
    status_code: int
    reason: str
    headers: CIMultiDictProxy[str]
    content: bytes

    @classmethod
    async def of(cls, response: aiohttp.ClientResponse) -> "Answer":
        return cls(response.status, response.reason or "", response.headers, await response.read())

    @property
    def is_success(self) -> bool:
        return self.status_code < 300

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.content)


class Client:
    """For one server. It follows no redirect, keeps no cookie, and never sends a write twice."""

    def __init__(
        self, url: str, trust: ssl.SSLContext, *, proxy: str | None = None, connections: int = 0
    ) -> None:
        self._url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust, limit=connections, keepalive_timeout=60),
            headers={"User-Agent": "handrail"},
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_only_once],
            proxy=proxy or _proxy_for(url),
        )

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, path: str, silence: float, headers: Mapping[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`path` is already quoted. Raises NoAnswer, also while the body is read."""
        timeout = aiohttp.ClientTimeout(connect=silence, sock_connect=CONNECT_SECONDS, sock_read=silence)
        try:
            async with self._session.request(
                method, self._url + path, headers=headers, timeout=timeout, allow_redirects=False, **options
            ) as response:
                yield response
        except (aiohttp.ClientError, OSError) as error:
            raise NoAnswer(error) from error

    async def send(
        self, method: str, path: str, silence: float, headers: Mapping[str, str], **options: Any
    ) -> Answer:
        async with self.stream(method, path, silence, headers, **options) as response:
            return await Answer.of(response)


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp repeats a PUT or a DELETE whose connection broke, which would hide that the first landed."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        if request.method == "GET":
            raise
        raise NoAnswer(error) from error


def _proxy_for(url: str) -> str | None:
    with contextlib.suppress(ValueError):  # a bad address is reported by the first request
        host, scheme = urlsplit(url).hostname or "", urlsplit(url).scheme
        if host not in ("localhost", "127.0.0.1", "::1") and not urllib.request.proxy_bypass(host):
            proxies = urllib.request.getproxies()
            if found := proxies.get(scheme) or proxies.get("all"):
                return found if "://" in found else f"http://{found}"
    return None
