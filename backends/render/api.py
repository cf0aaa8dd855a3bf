"""HTTP to Render or Bex: credentials, rate limits, and what each failure means for a write."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.contract import Host, Json, Refused, Unclear, Unreachable
from backends.proxies import Oversized, Routing
from backends.redaction import shortened
from backends.render.settings import ApiSettings, BexSettings, RenderSettings

LONGEST_WAIT = 10  # seconds; past this, say so instead of keeping a person waiting
_MINUTE = timedelta(minutes=1)
_PER_MINUTE = {"deploys": 10, "writes": 30, "logs": 30}
_NOT_SENT = (
    httpx.ConnectError,
    httpx.ConnectTimeout,
    httpx.PoolTimeout,
    httpx.ProxyError,
    httpx.LocalProtocolError,
)


class Rejected(Refused):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class RateLimit:
    """A sliding minute of calls, closed for a while when the server says so."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute = per_minute
        self.closed_until: datetime | None = None
        self._calls: deque[datetime] = deque()

    def used(self, now: datetime) -> float:
        while self._calls and self._calls[0] <= now - _MINUTE:
            self._calls.popleft()
        return len(self._calls) / self.per_minute

    def wait(self, now: datetime) -> float:
        free = self._calls[0] + _MINUTE if self.used(now) >= 1 else now
        return (max(free, self.closed_until or now) - now).total_seconds()

    def spend(self, now: datetime) -> None:
        self._calls.append(now)


class Api:
    def __init__(self, settings: ApiSettings, host: Host) -> None:
        self.settings = settings
        self.name = settings.platform
        self.clock = host.clock
        self.reads = RateLimit(settings.reads_per_minute)
        self._host = host
        self._rate_limits = {"reads": self.reads}
        self._token: tuple[str, datetime] | None = None
        self._signing_in = asyncio.Lock()

    @cached_property
    def _http(self) -> httpx.AsyncClient:
        return httpx.AsyncClient(
            transport=Routing(),
            event_hooks=CLIENT_HOOKS,
            timeout=httpx.Timeout(20, connect=5),
            headers={"Accept": "application/json"},
        )

    async def close(self) -> None:
        if "_http" in self.__dict__:
            await self._http.aclose()

    async def get(self, path: str, params: Mapping[str, Any] | None = None, *, limit: str = "reads") -> Any:
        response = await self._call("GET", path, limit, None, params=params)
        try:
            return response.json()
        except ValueError:
            raise Unreachable(f"{self.name} did not answer in JSON. Check the backend's `url`.") from None

    async def write(
        self, method: str, path: str, body: Json | None, *, limit: str, before: Callable[[], Awaitable[None]]
    ) -> Json:
        """`before` runs ahead of each try, once all waiting is over, so that its checks are fresh."""
        response = await self._call(method, path, limit, before, json=body)
        try:
            answer = response.json()
        except ValueError:
            return {}  # a 202 has no body
        return answer if isinstance(answer, dict) else {}

    async def _call(
        self, method: str, path: str, limit: str, before: Callable[[], Awaitable[None]] | None, **content: Any
    ) -> httpx.Response:
        if limit not in self._rate_limits:
            self._rate_limits[limit] = RateLimit(_PER_MINUTE[limit.partition(" ")[0]])
        rate_limit, renewed = self._rate_limits[limit], False
        for _ in range(4):
            await self._take(rate_limit)
            token = await self._credential()
            if before:
                await before()
            response = await self._send(method, path, token, content)
            if response.status_code == 429:
                rate_limit.closed_until = self.clock.now() + self._retry_after(response)
            elif response.status_code == 401 and isinstance(self.settings, BexSettings) and not renewed:
                renewed = True
                if self._token and self._token[0] == token:
                    self._token = None
            else:
                return self._checked(response, method, path)
        raise Unreachable(
            f"{self.name} keeps answering that its rate limit is used up. Try again in a minute."
        )

    async def _take(self, rate_limit: RateLimit) -> None:
        deadline = self.clock.now() + timedelta(seconds=LONGEST_WAIT)
        while (wait := rate_limit.wait(now := self.clock.now())) > 0:
            if now + timedelta(seconds=wait) > deadline:
                raise Unreachable(f"{self.name}'s rate limit is used up. Try again in {wait:.0f} s.")
            await self.clock.sleep(wait)
        rate_limit.spend(now)

    async def _send(self, method: str, path: str, token: str, content: Json) -> httpx.Response:
        try:
            headers = {"Authorization": f"Bearer {token}"}
            return await self._http.request(method, self.settings.url + path, headers=headers, **content)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = str(error) if isinstance(error, Oversized) else type(error).__name__
            if method == "GET" or isinstance(error, (*_NOT_SENT, httpx.InvalidURL)):
                message = (
                    f"{self.name} cannot be reached at {self.settings.url} ({cause}). Try again shortly."
                )
                raise Unreachable(message) from None
            raise Unclear(
                f"{self.name}'s answer was lost ({cause}). Check its dashboard before retrying."
            ) from None

    def _checked(self, response: httpx.Response, method: str, path: str) -> httpx.Response:
        status = response.status_code
        if response.is_success:
            return response
        try:
            said = f"{status}: {shortened(str(response.json()['message']), 300).rstrip('.')}"
        except (ValueError, LookupError, TypeError):
            said = str(status)
        if status >= 500 or status == 408:
            if method == "GET":
                raise Unreachable(f"{self.name} is having trouble ({said}). Try again shortly.")
            raise Unclear(f"{self.name} failed while writing ({said}). Check its dashboard before retrying.")
        if status in (401, 403):
            remedy = f"Check that {self._variables()} can reach this service."
        elif status in (404, 410) and method == "GET":
            remedy = "Check `service_id` in the config."
        else:
            remedy = "Check the service in its dashboard."
        raise Rejected(f"{self.name} refused {method} {path} ({said}). {remedy}", status)

    def _retry_after(self, response: httpx.Response) -> timedelta:
        header = response.headers.get("Retry-After", "60")
        try:
            seconds = float(header)
        except ValueError:
            try:
                seconds = (parsedate_to_datetime(header).astimezone(UTC) - self.clock.now()).total_seconds()
            except ValueError:
                seconds = 60
        return timedelta(seconds=min(3600, max(0, seconds)))

    def _variables(self) -> str:
        if isinstance(self.settings, BexSettings):
            return f"the client in {self.settings.client_id_env} and {self.settings.client_secret_env}"
        assert isinstance(self.settings, RenderSettings)
        return f"the key in {self.settings.api_key_env}"

    def _variable(self, name: str, *, secret: bool = True) -> str:
        value = self._host.environ.get(name, "").strip()
        if not value or not value.isascii() or not value.isprintable():
            state = "holds characters that no credential has" if value else "is not set"
            raise Refused(f"{name} {state}. Set it to the {self.name} credential, and restart.")
        if secret:
            self._host.secret(value)
        return value

    async def _credential(self) -> str:
        async with self._signing_in:
            if self._token is None or self._token[1] <= self.clock.now():
                if isinstance(self.settings, RenderSettings):
                    self._token = self._variable(self.settings.api_key_env), datetime.max.replace(tzinfo=UTC)
                else:
                    assert isinstance(self.settings, BexSettings)
                    self._token = await self._sign_in(self.settings)
            return self._token[0]

    async def _sign_in(self, settings: BexSettings) -> tuple[str, datetime]:
        url = settings.token_url or "https://oauth.bex.co/oauth2/token"
        form = {
            "grant_type": "client_credentials",
            "client_id": self._variable(settings.client_id_env, secret=False),
            "client_secret": self._variable(settings.client_secret_env),
        }
        try:
            response = await self._http.post(url, data=form)
            if response.is_client_error and response.status_code != 429:
                raise Refused(f"Bex gave no token ({response.status_code}). Check {self._variables()}.")
            grant = response.raise_for_status().json()
            token, lasts = str(grant["access_token"]), float(grant.get("expires_in", 900))
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError) as error:
            raise Unreachable(
                f"Bex gave no token at {url} ({type(error).__name__}). Try again shortly."
            ) from None
        self._host.secret(token)
        return token, self.clock.now() + timedelta(seconds=lasts * 0.9)
