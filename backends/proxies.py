"""Which proxy a request goes through. The variables are read as Go reads them, and so as kubectl does."""

import contextlib
import ipaddress
import os
import re
import ssl
from typing import Any
from urllib.parse import urlsplit

import httpx

from backends.limits import TooMuch, read_answer

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str, *, all_proxy: bool = True) -> str | None:
    """`all_proxy` falls back on ALL_PROXY, which curl reads and kubectl does not."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    except ValueError:  # A bad address is reported by the first request.
        return None
    proxy = _variable(f"{parts.scheme}_proxy") or (_variable("all_proxy") if all_proxy else "")
    if not proxy or is_loopback(host):
        return None
    entries = _variable("no_proxy").lower().split(",")
    if any(_exempts(entry.strip(), host, port) for entry in entries):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"


class Oversized(httpx.ReadError):
    """An answer is past a limit. Like any that is lost, it does not say whether a write landed."""


class Routing(httpx.AsyncBaseTransport):
    """Gives httpx the same rules. Its own reading of NO_PROXY knows no ranges, and fails on an IPv6 one.

    Every answer passes through here, a redirect's too, so this is also where their limits are kept.
    """

    def __init__(self, trust: ssl.SSLContext | None = None, **options: Any) -> None:
        self._options: dict[str, Any] = options | {"verify": trust or httpx.create_ssl_context()}
        self._routes: dict[str | None, httpx.AsyncHTTPTransport] = {}

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if (proxy := proxy_for(str(request.url))) not in self._routes:
            try:
                self._routes[proxy] = httpx.AsyncHTTPTransport(proxy=proxy, **self._options)
            except (ValueError, httpx.InvalidURL):  # Its message would quote the proxy's password.
                raise httpx.ConnectError("the proxy's address is not an HTTP or SOCKS5 URL") from None
        return await _within_limits(await self._routes[proxy].handle_async_request(request))

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()


async def _within_limits(response: httpx.Response) -> httpx.Response:
    try:
        body = await read_answer(response.aiter_bytes())
    except TooMuch as error:
        raise Oversized(f"its answer {error}") from None
    finally:
        await response.aclose()
    response.headers.pop("Content-Encoding", None)  # The body is decompressed already.
    return httpx.Response(
        response.status_code,
        headers=response.headers,
        stream=httpx.ByteStream(body),
        extensions=response.extensions,
    )


def _variable(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name.lower(), "")


def _address(host: str) -> Address | None:
    with contextlib.suppress(ValueError):
        address = ipaddress.ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def _exempts(entry: str, host: str, port: int | None) -> bool:
    """No name is resolved, so a range exempts only a host that is written as an address."""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        return False
    if with_port := re.fullmatch(r"(\[.+\]|[^:]+):(\d{1,5})", entry):
        if int(with_port[2]) != port:
            return False
        entry = with_port[1].strip("[]")
    if address or _address(entry):
        return address == _address(entry)
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))
