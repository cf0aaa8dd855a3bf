"""Calls to the query API."""

import asyncio
import math
import re
import ssl
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import httpx

from backends.cancellation import CLIENT_HOOKS
from backends.contract import Host, Json, Refused, Unreachable

TIMEOUT_SECONDS = 5


class Prometheus:
    """Raises Unreachable when it cannot be asked, and Refused for a bad query or login."""

    def __init__(
        self,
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
        self._url = url.rstrip("/")
        self._name = "Prometheus at " + re.sub(r"//[^/]*@", "//", self._url)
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

    async def instant(self, query: str) -> list[float]:
        """One number for each series that has one."""
        data = await self._ask("query", {"query": query})
        if data["resultType"] == "scalar":
            samples = [data["result"]]
        elif data["resultType"] == "vector":
            samples = [series["value"] for series in data["result"] if "value" in series]
        else:
            raise Refused(f"The query gives a {data['resultType']}, not a number. Wrap it in sum() or max().")
        return [number for _, text in samples if not math.isnan(number := float(text))]

    async def sampled_until(self, selector: str, label: str) -> dict[str, datetime]:
        """The newest sample for each value of the label, by our clock: the server's may differ."""
        asked = self._host.clock.now()
        data = await self._ask("query", {"query": f"max by ({label}) (timestamp({selector}))"})
        return {
            series["metric"].get(label, ""): asked - timedelta(seconds=max(0, at - float(newest)))
            for series in data["result"]
            for at, newest in [series["value"]]
        }

    async def over_time(self, query: str, start: datetime, end: datetime, step: int) -> dict[float, float]:
        """The sum of all series at each step."""
        span = {"start": int(start.timestamp()), "end": int(end.timestamp()), "step": step}
        totals: dict[float, float] = {}
        for series in (await self._ask("query_range", {"query": query, **span}))["result"]:
            for at, text in series.get("values", ()):
                if math.isfinite(number := float(text)):
                    totals[at] = totals.get(at, 0.0) + number
        return totals

    async def _ask(self, path: str, form: Mapping[str, Any]) -> Json:
        try:
            client = await self._connect()
            headers = {"X-Scope-OrgID": self._tenant} if self._tenant else {}
            if token := await self._token():
                headers["Authorization"] = f"Bearer {token}"
            # POST, since a pattern for many pods outgrows a URL.
            response = await client.post(f"{self._url}/api/v1/{path}", data=form, headers=headers)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = "timed out" if isinstance(error, httpx.TimeoutException) else str(error) or "no answer"
            raise Unreachable(f"{self._name} could not be reached ({cause}). Check `metrics.url`.") from error
        except OSError as error:
            raise Refused(
                f"Could not read the token or CA file of {self._name} ({error}). Fix it."
            ) from error
        status = response.status_code
        if status in (401, 403):
            raise Refused(f"{self._name} refused the login ({status}). Check its token, password and tenant.")
        try:
            answer = response.json()
            if answer["status"] == "success":
                data: Json = answer["data"]
                return data
            if status in (400, 422):
                raise Refused(f"{self._name} rejected the query: {answer['error']}. Fix it in the config.")
        except (ValueError, KeyError, TypeError):
            pass
        raise Unreachable(f"{self._name} answered {status} with no result. Check it and `metrics.url`.")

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
            raise Refused(f"{variable} is not set, and {self._name} needs it. Set it and restart Handrail.")
        self._host.secret(value)
        return value
