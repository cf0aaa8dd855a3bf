"""The HTTP client of the busy paths. aiohttp parses in C, at a quarter of httpx's cost for a call."""

import contextlib
import email.utils
import json
import socket
import ssl
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import aiohttp
import aiohttp_socks
from multidict import CIMultiDictProxy

from backends.limits import TooMuch, read_answer
from backends.proxies import proxy_for

CONNECT_SECONDS = 3
SOCKS = ("socks5", "socks5h")
_SOCKS_ERRORS = (
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
)
_PROXY_ERRORS = (aiohttp.ClientProxyConnectionError, aiohttp.ClientHttpProxyError, *_SOCKS_ERRORS)
# The kernel asks a quiet peer after 10 s, and gives up after 25 s. macOS lacks the first option.
_KEEPALIVE = {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class NoAnswer(Exception):
    """`sent` is false only if the request cannot have left."""

    def __init__(self, error: Exception) -> None:
        self.timed_out = isinstance(error, TimeoutError)
        never = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL)
        self.sent = not isinstance(error, (*never, *_PROXY_ERRORS))
        if isinstance(error, aiohttp.ClientHttpProxyError):  # Its own text has the proxy's password.
            super().__init__(f"its proxy answered {error.status}")
        elif isinstance(error, _PROXY_ERRORS):
            super().__init__(f"its proxy failed: {error}")
        else:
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
        try:
            return json.loads(self.content)
        except RecursionError:
            raise TooMuch("is nested too deep") from None


class Client:
    """For one server. It follows no redirect, keeps no cookie, and never sends a write twice."""

    def __init__(
        self, url: str, trust: ssl.SSLContext, *, proxy: str | None = None, connections: int = 0
    ) -> None:
        """With no `proxy` the environment names one. An empty one means a direct connection."""
        self._url = url.rstrip("/")
        self.in_flight = 0
        proxy = proxy_for(url) if proxy is None else proxy
        options: dict[str, Any] = {"ssl": trust, "limit": connections, "keepalive_timeout": 60}
        connector: aiohttp.TCPConnector
        if proxy and (via := urlsplit(proxy)).scheme in SOCKS:
            login = {"username": unquote(via.username or ""), "password": unquote(via.password or "")}
            options |= {key: value for key, value in login.items() if value}
            # The proxy resolves the name, since it is often one that only its own network knows.
            connector = aiohttp_socks.ProxyConnector(
                via.hostname or "", via.port or 1080, rdns=True, **options
            )
            proxy = None
        else:
            connector = aiohttp.TCPConnector(**options)
        self._session = aiohttp.ClientSession(
            connector=connector,
            headers={"User-Agent": "handrail"},
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=[_only_once],
            proxy=proxy or None,
        )

    async def close(self) -> None:
        await self._session.close()

    @contextlib.asynccontextmanager
    async def stream(
        self, method: str, path: str, silence: float, headers: Mapping[str, str], **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """`path` is already quoted. Raises NoAnswer, also while the body is read."""
        timeout = aiohttp.ClientTimeout(connect=silence, sock_connect=CONNECT_SECONDS, sock_read=silence)
        self.in_flight += 1
        try:
            async with self._session.request(
                method, self._url + path, headers=headers, timeout=timeout, allow_redirects=False, **options
            ) as response:
                yield response
        except (aiohttp.ClientError, OSError, *_SOCKS_ERRORS) as error:
            raise NoAnswer(error) from error
        finally:
            self.in_flight -= 1

    async def send(
        self, method: str, path: str, silence: float, headers: Mapping[str, str], **options: Any
    ) -> Answer:
        """Raises TooMuch if the answer is past a limit."""
        async with self.stream(method, path, silence, headers, **options) as response:
            content = await read_answer(response.content.iter_any())
            return Answer(response.status, response.reason or "", response.headers, content)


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


def keep_probing(response: aiohttp.ClientResponse) -> None:
    """Turns on TCP keepalive, so that a quiet stream breaks soon after its peer or its route is gone."""
    transport = response.connection and response.connection.transport
    if line := transport and transport.get_extra_info("socket"):
        with contextlib.suppress(OSError):  # It may have closed already.
            line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    line.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for. It may give a number or a date."""
    said = headers.get("Retry-After", "").strip()
    if said.isdecimal() and len(said) < 10:
        return float(said)
    with contextlib.suppress(ValueError, OverflowError):
        return max(0.0, email.utils.parsedate_to_datetime(said).timestamp() - time.time())
    return None
