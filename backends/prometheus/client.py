"""Calls to the query API."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from backends.contract import Host, Json, Refused, Unreachable
from backends.http import Server

_TAG = "handrail_query"


class Sample(NamedTuple):
    labels: Mapping[str, str]
    value: float
    at: float  # by the server's clock
    asked: datetime  # by ours

    @property
    def as_time(self) -> datetime:
        """A value that is a timestamp, by our clock: the server's may differ."""
        return self.asked - timedelta(seconds=max(0, self.at - self.value))


class Prometheus:
    """Raises Unreachable when it cannot be asked, and Refused for a bad query or login."""

    def __init__(self, url: str, host: Host, **login: str | None) -> None:
        self._server, self._host = Server("Prometheus", "metrics.url", url, host, **login), host

    async def close(self) -> None:
        await self._server.close()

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

    async def vectors(self, queries: Sequence[str]) -> list[list[Sample]]:
        """Several queries in one request, and so at one instant. None of them may give a scalar."""
        if not queries:
            return []
        # The line break ends any comment in a query.
        tagged = (f'label_replace({query}\n, "{_TAG}", "{n}", "", "")' for n, query in enumerate(queries))
        found: list[list[Sample]] = [[] for _ in queries]
        asked = self._host.clock.now()
        for series in (await self._ask("query", {"query": " or ".join(tagged)}))["result"]:
            at, text = series.get("value", (0, "NaN"))
            if not math.isnan(number := float(text)):
                found[int(series["metric"][_TAG])].append(Sample(series["metric"], number, at, asked))
        return found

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
        # POST, since a pattern for many pods outgrows a URL.
        response = await self._server.send("POST", f"/api/v1/{path}", data=form)
        status, name = response.status_code, self._server.name
        try:
            answer = response.json()
            if answer["status"] == "success":
                data: Json = answer["data"]
                return data
            if status in (400, 422):
                raise Refused(f"{name} rejected the query: {answer['error']}. Fix it in the config.")
        except (ValueError, KeyError, TypeError):
            pass
        raise Unreachable(f"{name} answered {status} with no result. Check it and `metrics.url`.")
