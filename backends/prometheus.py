"""Readings from Prometheus, or from anything that speaks its query API."""

import asyncio
import math
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from backends.cancellation import CLIENT_HOOKS, gather
from backends.contract import Host, Json, Metrics, Refused, Traffic, Unreachable

TIMEOUT_SECONDS = 5
CHART_POINTS = 120
CHART_WINDOW = timedelta(minutes=1)  # holds the two samples that a rate needs at common scrape intervals

_VARIABLE = re.compile(r"\$(?:([A-Za-z_]\w*)|\{([A-Za-z_]\w*)\})")
_STRING = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`"""
_TOKEN = re.compile(
    rf"(?P<comment>#[^\n]*)|(?P<match>[=!]~\s*)?(?P<string>{_STRING})|\$(?:\w+|\{{\w+\}})", re.DOTALL
)


def literal_pattern(text: str) -> str:
    """An RE2 pattern that matches just this text."""
    return re.sub(r"([\\.+*?()|\[\]{}^$])", r"\\\1", text)


def fill(query: str, variables: Mapping[str, str]) -> str:
    """Put values in for `$name` so that none can end its string or widen a match.

    `$pods` is a pattern already. Names that we do not know stay, since `label_replace` uses `$name` too.
    """

    def token(found: re.Match[str]) -> str:
        if found["comment"]:
            return found[0]
        quote = found["string"][0] if found["string"] else ""

        def variable(use: re.Match[str]) -> str:
            name = use[1] or use[2]
            if name not in variables:
                return use[0]
            value = variables[name]
            if found["match"] and name != "pods":
                value = literal_pattern(value)
            if quote in ('"', "'"):
                return value.replace("\\", "\\\\").replace(quote, "\\" + quote).replace("\n", "\\n")
            if ("`" in value) if quote else not re.fullmatch(r"[\w:]+", value, re.ASCII):
                raise Refused(f"${name} cannot stand where this query has it. Put it inside double quotes.")
            return value

        return _VARIABLE.sub(variable, found[0])

    return _TOKEN.sub(token, query)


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

    def metrics(self, variables: Mapping[str, str], requests: str | None, errors: str | None) -> Metrics:
        return _ServiceMetrics(self, variables, requests, errors)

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


@dataclass(frozen=True)
class _ServiceMetrics:
    source: Prometheus
    variables: Mapping[str, str]
    requests: str | None
    errors: str | None

    async def traffic(self, instances: Sequence[str] | None, window: timedelta) -> Traffic | None:
        if self.requests is None or self.errors is None or (instances is not None and not instances):
            return None
        requests, errors = await gather(
            self.source.instant(self._fill(self.requests, instances, window)),
            self.source.instant(self._fill(self.errors, instances, window)),
        )
        if not requests or not math.isfinite(sum(requests) + sum(errors)):
            return None
        # A counter of errors often has no series until the first error.
        return Traffic(requests=sum(requests), errors=sum(errors))

    async def value(self, query: str, instances: Sequence[str] | None, window: timedelta) -> float | None:
        if instances is not None and not instances:
            return None
        numbers = await self.source.instant(self._fill(query, instances, window))
        if len(numbers) > 1:
            raise Refused(
                f"The query gives {len(numbers)} series, not one. Wrap it in max(), min() or sum()."
            )
        return numbers[0] if numbers else None

    async def error_rates(self, start: datetime, end: datetime) -> Sequence[tuple[datetime, float]]:
        if self.requests is None or self.errors is None or end <= start:
            return []
        step = math.ceil((end - start).total_seconds() / CHART_POINTS)
        window = max(CHART_WINDOW, timedelta(seconds=step))
        requests, errors = await gather(
            self.source.over_time(self._fill(self.requests, None, window), start, end, step),
            self.source.over_time(self._fill(self.errors, None, window), start, end, step),
        )
        return [
            (datetime.fromtimestamp(at, UTC), errors.get(at, 0.0) / count)
            for at, count in sorted(requests.items())
            if count > 0
        ]

    def _fill(self, query: str, instances: Sequence[str] | None, window: timedelta) -> str:
        pods = "|".join(map(literal_pattern, instances)) if instances else self.variables.get("pods", ".*")
        seconds = max(1, math.ceil(window.total_seconds()))
        return fill(query, {**self.variables, "pods": pods, "window": f"{seconds}s"})
