"""A monitoring server's address and login."""

import asyncio
import base64
import re
import ssl
from typing import Any
from urllib.parse import unquote

import httpx

from backends.client import Answer, Client, NoAnswer
from backends.contract import Host, Refused, Unclear, Unreachable
from backends.limits import TooMuch, read_file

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
        self._address = re.sub(r"//[^/]*@", "//", self._url)
        self.name = f"{product} at {self._address}"
        user = re.search(r"//([^/:]*):?([^/]*)@", self._url)
        self._in_url = user and unquote(f"{user[1]}:{user[2]}")
        self._host = host
        self._token_env, self._token_file = token_env, token_file
        self._username, self._password_env = username, password_env
        self._tenant = tenant
        self._ca_file = ca_file
        self._client: Client | None = None
        self._opening = asyncio.Lock()

    async def close(self) -> None:
        if self._client:
            await self._client.close()
            self._client = None

    async def send(self, method: str, path: str, *, writes: bool = False, **options: Any) -> Answer:
        try:
            client = await self._connect()
            headers = {"X-Scope-OrgID": self._tenant} if self._tenant else {}
            if login := await self._login():
                headers["Authorization"] = login
            response = await client.send(method, path, TIMEOUT_SECONDS, headers, **options)
        except NoAnswer as error:
            if writes and error.sent:
                raise Unclear(f"The answer of {self.name} was lost ({error}).") from error
            raise Unreachable(f"{self.name} could not be reached ({error}). Check `{self.key}`.") from error
        except TooMuch as error:
            lost = Unclear if writes else Unreachable
            raise lost(f"The answer of {self.name} {error}. Check it and `{self.key}`.") from error
        except OSError as error:
            raise Refused(f"Could not read the token or CA file of {self.name} ({error}). Fix it.") from error
        if (status := response.status_code) in (401, 403):
            raise Refused(f"{self.name} refused the login ({status}). Check its token, password and tenant.")
        return response

    async def _connect(self) -> Client:
        async with self._opening:
            if self._client is None:
                self._client = Client(self._address, await asyncio.to_thread(self._trust), connections=20)
            return self._client

    async def _login(self) -> str | None:
        token, pair = await self._token(), self._in_url
        if self._username:
            pair = f"{self._username}:{self._secret(self._password_env) if self._password_env else ''}"
        if pair:
            return f"Basic {base64.b64encode(pair.encode()).decode()}"
        return f"Bearer {token}" if token else None

    def _trust(self) -> ssl.SSLContext:
        if self._ca_file:
            return ssl.create_default_context(cafile=self._host.folder / self._ca_file)
        plain = self._url.startswith("http://")  # spares loading the public roots
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else httpx.create_ssl_context()

    async def _token(self) -> str | None:
        if self._token_file:  # read each time, since projected tokens rotate
            data = await asyncio.to_thread(read_file, self._host.folder / self._token_file)
            token = data.decode(errors="replace").strip()
            self._host.secret(token)
            return token
        return self._secret(self._token_env) if self._token_env else None

    def _secret(self, variable: str) -> str:
        value = self._host.environ.get(variable, "").strip()
        if not value:
            raise Refused(f"{variable} is not set, and {self.name} needs it. Set it and restart Handrail.")
        self._host.secret(value)
        return value
