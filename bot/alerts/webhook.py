"""Reads a webhook's body. Grafana sends Alertmanager's shape with a few more fields. No I/O."""

import hashlib
import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from bot.config.settings import AlertsIn
from bot.domain.alerts import Alerts
from bot.runtime import Fleet

MOST_SUMMARIES = 5
MOST_NAMES = 500
MOST_STARTS = 200
MOST_ALERTS = 20_000
LONGEST_URL = 1000


class Malformed(Exception):
    pass


class _Shape(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


_Pairs = Annotated[dict[str, str], Field(fail_fast=True)]


class _Alert(_Shape):
    status: Literal["firing", "resolved"] | None = None
    labels: _Pairs
    annotations: _Pairs | None = None
    starts_at: datetime | None = Field(None, alias="startsAt")


class Webhook(_Shape):
    status: Literal["firing", "resolved"] = "firing"
    alerts: list[_Alert] = Field(min_length=1, max_length=MOST_ALERTS, fail_fast=True)
    group_key: str | None = Field(None, alias="groupKey")
    group_labels: _Pairs | None = Field(None, alias="groupLabels")
    external_url: str | None = Field(None, alias="externalURL")
    truncated: int | None = Field(None, alias="truncatedAlerts", ge=0, lt=10**9)


def parse(body: bytes) -> Webhook:
    try:
        return Webhook.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the body"
        raise Malformed(
            f"{where}: {first['msg']}. Send an Alertmanager or Grafana webhook as JSON."
        ) from None


def named(hook: Webhook, fleet: Fleet, settings: AlertsIn) -> list[tuple[str, str]]:
    """The services whose secrets it may quote. An alert's place may be unknown, so in every environment."""
    words = dict.fromkeys(alert.labels.get(settings.service_label) for alert in _firing(hook) or hook.alerts)
    names = {fleet.config.catalogue.service(word) for word in list(words)[:MOST_NAMES] if word}
    return [key for key in fleet.config.services if key[0] in names]


def read(hook: Webhook, fleet: Fleet, settings: AlertsIn, redact: Callable[[str], str]) -> tuple[str, Alerts]:
    """The group's key, and what we keep of it."""

    def safe(words: str, most: int = 300) -> str:
        return redact(words[:20_000].replace("\0", ""))[:most]

    firing = _firing(hook)
    shown = firing or hook.alerts
    common = dict(set.intersection(*(set(alert.labels.items()) for alert in hook.alerts)))
    names = list(dict.fromkeys(alert.labels.get("alertname", "Alert") for alert in shown))
    summaries = dict.fromkeys(filter(None, map(_summary, shown)))
    subjects = dict.fromkeys(
        (labels[settings.service_label], labels.get(settings.environment_label), labels.get("namespace"))
        for labels in (alert.labels for alert in shown)
        if settings.service_label in labels
    )
    found = {subject: _service(fleet, *subject) for subject in list(subjects)[:MOST_NAMES]}
    # The oldest alerts are kept, since they are the likeliest to be in the next notification too.
    starts = sorted(
        (
            int(start.timestamp()) if (start := _start(alert)) else 0,
            _hash(json.dumps(sorted(alert.labels.items())), 12),
        )
        for alert in hook.alerts
    )
    group = Alerts(
        name=safe(names[0], 120) + (f" and {len(names) - 1} more" if len(names) > 1 else ""),
        firing=len(firing),
        resolved=len(hook.alerts) - len(firing),
        severity=safe(shown[0].labels.get("severity", ""), 40),
        summaries=tuple(safe(summary) for summary in list(summaries)[:MOST_SUMMARIES]),
        labels=tuple(
            safe(f"{name}={value}", 120)
            for name, value in sorted(common.items())[:12]
            if name not in ("alertname", "severity")
        ),
        services=tuple(dict.fromkeys(filter(None, found.values()))),
        unknown=tuple(
            dict.fromkeys(
                safe(" in ".join(filter(None, (s[0], s[1] or s[2]))), 120)
                for s, key in found.items()
                if not key
            )
        )[:10],
        runbook=next((url for url in map(_runbook, shown) if url and safe(url, LONGEST_URL) == url), None),
        alertname=name if (name := common.get("alertname")) and safe(name, 200) == name else None,
        since=min(filter(None, map(_start, shown)), default=None),
        unseen=hook.truncated or 0,
        source=_hash(hook.external_url or "", 12),
        starts={alert: start for start, alert in starts[:MOST_STARTS]},
    )
    return _hash(hook.group_key or json.dumps(hook.group_labels or common, sort_keys=True), 32), group


def _firing(hook: Webhook) -> list[_Alert]:
    return [alert for alert in hook.alerts if (alert.status or hook.status) == "firing"]


def _hash(words: str, length: int) -> str:
    return hashlib.sha256(words.encode()).hexdigest()[:length]


def _start(alert: _Alert) -> datetime | None:
    start = alert.starts_at
    return start.replace(tzinfo=start.tzinfo or UTC) if start and 2000 < start.year < 3000 else None


def _summary(alert: _Alert) -> str:
    notes = alert.annotations or {}
    return notes.get("summary") or notes.get("description") or notes.get("message") or ""


def _runbook(alert: _Alert) -> str | None:
    notes = alert.annotations or {}
    url = (notes.get("runbook_url") or notes.get("runbook") or "").strip()
    return url if re.fullmatch(r"https?://[^\s<>|]+", url) else None


def _service(
    fleet: Fleet, name: str, environment: str | None, namespace: str | None
) -> tuple[str, str] | None:
    """A label that names somewhere unknown is never read as the default environment."""
    catalogue = fleet.config.catalogue
    service = catalogue.service(name) or ""
    if environment:
        places = [catalogue.environment(environment) or ""]
    elif namespace:
        bound = ((each, fleet.bindings.get((service, each))) for each in catalogue.environments)
        places = [each for each, binding in bound if binding and binding.labels.get("namespace") == namespace]
    else:
        places = [catalogue.default_environment or ""]
    return (
        (service, places[0]) if len(places) == 1 and (service, places[0]) in fleet.config.services else None
    )
