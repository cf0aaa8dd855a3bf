"""Addresses of API objects, and small readers of their raw JSON."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from backends.contract import Json
from backends.redaction import shortened

Path = tuple[str, ...]  # of a field within an object


class Ref(NamedTuple):
    """An object, or with no name its whole collection. Stored in plans as a list."""

    kind: str
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.name else self.plural

    @property
    def plural(self) -> str:
        if self.kind.endswith("s"):
            return f"{self.kind}es"
        return f"{self.kind[:-1]}ies" if self.kind.endswith("y") else f"{self.kind}s"

    @property
    def path(self) -> str:
        scope = f"namespaces/{quote(self.namespace, safe='')}/" if self.namespace else ""
        return f"{scope}{self.plural.lower()}" + (f"/{quote(self.name, safe='')}" if self.name else "")

    def beside(self, kind: str, name: str = "") -> "Ref":
        return Ref(kind, self.namespace, name)


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def nested(path: Path, value: Any) -> Json:
    """The object that has only this value, at this path."""
    return {path[0]: nested(path[1:], value) if path[1:] else value}


def name_of(item: Json) -> str:
    return str(item["metadata"]["name"])


def uid_of(item: Json) -> str:
    return str(item["metadata"]["uid"])


def labels_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "labels") or {}


def annotations_of(item: Json) -> dict[str, str]:
    return dig(item, "metadata", "annotations") or {}


def controller_of(item: Json) -> Json:
    return next((ref for ref in item["metadata"].get("ownerReferences", ()) if ref.get("controller")), {})


def condition(item: Json, kind: str) -> Json:
    return next((each for each in dig(item, "status", "conditions") or () if each["type"] == kind), {})


def is_observed(workload: Json) -> bool:
    """Whether its controller has seen its latest spec."""
    seen = str(dig(workload, "status", "observedGeneration") or 0)  # a Rollout gives it as text
    return seen.isdecimal() and int(seen) >= workload["metadata"]["generation"]


def is_leaving(item: Json) -> bool:
    return "deletionTimestamp" in item["metadata"]


def moment(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def created(item: Json) -> datetime:
    return datetime.fromisoformat(item["metadata"]["creationTimestamp"])


def last_seen(event: Json) -> datetime:
    text = dig(event, "series", "lastObservedTime") or event.get("lastTimestamp") or event.get("eventTime")
    return moment(text) or created(event)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def selector_of(workload: Json) -> str:
    selector = workload["spec"]["selector"]
    terms = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for term in selector.get("matchExpressions", ()):
        key, values = term["key"], ",".join(term.get("values", ()))
        forms = {"In": f"{key} in ({values})", "NotIn": f"{key} notin ({values})", "Exists": key}
        terms.append(forms.get(term["operator"], f"!{key}"))
    return ",".join(terms)


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(term: Json) -> bool:
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        return found == (term["operator"] in ("In", "Exists"))

    equal = selector.get("matchLabels", {}).items() <= labels.items()
    return equal and all(map(holds, selector.get("matchExpressions", ())))


def without_hashes(text: str) -> str:
    """Less the suffix that Kustomize adds to the name of each ConfigMap or Secret that it generates."""
    return re.sub(r"-[2456789bcdfghkmt]{10}(?![\w.-])", "", text)


def address_of(cluster: str, ref: Ref) -> str:
    """What a binding and a rendered object both know a workload by."""
    return f"{cluster}|{ref.namespace}/{ref.kind}/{ref.name}"


def one_line(message: object, most: int = 300) -> str:
    """A controller's message, fit to end a sentence of ours."""
    return shortened(str(message or ""), most).rstrip(". ")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def writers_of(workload: Json, *paths: Sequence[str]) -> list[Json]:
    """The entries of `managedFields` in which another tool owns something at one of these paths."""
    return [
        entry
        for entry in workload["metadata"].get("managedFields", ())
        if entry.get("manager") != "handrail"
        if any(dig(entry, "fieldsV1", *(f"f:{key}" for key in path)) is not None for path in paths)
    ]


def tool_named(entry: Json) -> str | None:
    """By an entry of `managedFields`."""
    manager: str = entry.get("manager", "")
    return "kubectl" if manager.startswith("kubectl") else manager or None
