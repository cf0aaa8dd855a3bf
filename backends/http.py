"""A monitoring server's address and login."""

import asyncio
import re
import ssl
from typing import Any

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.contract import Host, Refused, Unclear, Unreachable

TIMEOUT_SECONDS = 5


class Server:
    """`key` is that of its URL in the config."""

    def __init__(
        self,
        product: str,
        key: str,
        url: str,
        host: Host,
        *,
        token_env: str | None = None,
        token_file: str | None = None,
        username: str | None = None,
        password_env: str | None = None,
        tenant: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        self._url, self.key = url.rstrip("/"), key
        self.name = f"{product} at " + re.sub(r"//[^/]*@", "//", self._url)
        self._host = host
        self._token_env, self._token_file = token_env, token_file
        self._username, self._password_env = username, password_env
        self._tenant = tenant
        self._ca_file = ca_file
        self._client: httpx.AsyncClient | None = None
        self._opening = asyncio.Lock()

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()
            self._client = None

    async def send(self, method: str, path: str, *, writes: bool = False, **options: Any) -> httpx.Response:
        try:
            client = await self._connect()
            headers = {"X-Scope-OrgID": self._tenant} if self._tenant else {}
            if token := await self._token():
                headers["Authorization"] = f"Bearer {token}"
            response = await client.request(method, self._url + path, headers=headers, **options)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = "timed out" if isinstance(error, httpx.TimeoutException) else str(error) or "no answer"
            if writes and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                raise Unclear(f"The answer of {self.name} was lost ({cause}).") from error
            raise Unreachable(f"{self.name} could not be reached ({cause}). Check `{self.key}`.") from error
        except OSError as error:
            raise Refused(f"Could not read the token or CA file of {self.name} ({error}). Fix it.") from error
        if (status := response.status_code) in (401, 403):
            raise Refused(f"{self.name} refused the login ({status}). Check its token, password and tenant.")
        return response

    async def _connect(self) -> httpx.AsyncClient:
        async with self._opening:
            if self._client is None:
                password = self._secret(self._password_env) if self._password_env else ""
                self._client = httpx.AsyncClient(
                    event_hooks=CLIENT_HOOKS,
                    auth=(self._username, password) if self._username else None,
                    verify=await asyncio.to_thread(self._trust),
                    trust_env=httpx.URL(self._url).host not in ("localhost", "127.0.0.1", "::1"),
                    timeout=TIMEOUT_SECONDS,
                    limits=httpx.Limits(max_connections=20, keepalive_expiry=60),
                )
            return self._client

    def _trust(self) -> ssl.SSLContext:
        if self._ca_file:
            return ssl.create_default_context(cafile=self._host.folder / self._ca_file)
        plain = self._url.startswith("http://")  # spares loading the public roots
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx.create_ssl_context()

    async def _token(self) -> str | None:
        if self._token_file:  # read each time, since projected tokens rotate
            token = (await asyncio.to_thread((self._host.folder / self._token_file).read_text)).strip()
            self._host.secret(token)
            return token
        return self._secret(self._token_env) if self._token_env else None

    def _secret(self, variable: str) -> str:
        value = self._host.environ.get(variable, "").strip()
        if not value:
            raise Refused(f"{variable} is not set, and {self.name} needs it. Set it and restart Handrail.")
        self._host.secret(value)
        return value
