"""What differs between two pod templates, in a form that is safe to show."""

import json
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any

from backends.contract import Address, Difference, Json
from backends.kubernetes.objects import Path
from backends.kubernetes.templates import RESTARTED_AT, keyed, variables_of, with_annotation
from backends.redaction import built_in, shown_beside, with_variables

_HIDDEN_LISTS = ("env", "httpHeaders")  # their literal values may be secrets of any shape
_SPACED = re.compile(r"""^$|[\s"']""")
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Hidden(str):
    """Compared, and never shown."""


class _Arguments(str):
    """Compared as a shell would spell them. That spelling breaks up quoted secrets, so it is never shown."""

    words: list[str]


def differences(before: Json, after: Json, container: str) -> tuple[Difference, ...]:
    old, new = fields_of(before, container), fields_of(after, container)
    changed = [field for field in old.keys() | new.keys() if old.get(field) != new.get(field)]
    redact = with_variables(built_in, (*variables_of(before), *variables_of(after)) if changed else ())
    found = []
    for field in sorted(changed, key=_images_first):
        was, now = old.get(field), new.get(field)
        both_hidden = isinstance(was, _Hidden) and isinstance(now, _Hidden)
        found.append(
            Difference(
                field=field,
                before=_shown(field, was, redact),
                after="(hidden, changed)" if both_hidden else _shown(field, now, redact),
                address=Address.in_template(field),
            )
        )
    return tuple(found)


def _shown(field: str, value: str | None, redact: Callable[[str], str]) -> str | None:
    if value is None or Address.in_template(field).is_image:
        return value
    if isinstance(value, _Hidden):
        return "(hidden)"
    if isinstance(value, _Arguments):
        # Each alone first, and then on one line, so that the redactor sees a flag beside its value.
        words = map(redact, value.words)
        return redact(" ".join(json.dumps(e, ensure_ascii=False) if _SPACED.search(e) else e for e in words))
    return shown_beside(field, value, redact) if field.startswith("annotation ") else redact(value)


def _images_first(name: str) -> tuple[bool, str]:
    return not Address.in_template(name).is_image, name


def fields_of(template: Json, app: str) -> dict[str, str]:
    """By the names that differences have. Unredacted."""
    return {name: value for name, _, value in leaves(template, app)}


def leaves(template: Json, app: str) -> Iterator[tuple[str, Path, str]]:
    """Each field's name, its path and its value. In a path, a list's item goes by its identity."""
    for group in ("containers", "initContainers"):
        for container in template["spec"].get(group, ()):
            prefix = "" if container["name"] == app else f"{container['name']}: "
            for key, value in container.items():
                if key != "name":
                    yield from _flatten(prefix + key, ("spec", group, container["name"], key), value)
    for key, value in template["spec"].items():
        if key not in ("containers", "initContainers"):
            yield from _flatten(key, ("spec", key), value)
    metadata = with_annotation({"metadata": {}} | template, RESTARTED_AT, None)["metadata"]
    for kind in ("label", "annotation"):
        for key, value in metadata.get(f"{kind}s", {}).items():
            shown = _Hidden(value) if key == _LAST_APPLIED else value
            yield f"{kind} {key}", ("metadata", f"{kind}s", key), shown


def _flatten(name: str, path: Path, value: Any) -> Iterator[tuple[str, Path, str]]:
    key = path[-1]
    if key in _HIDDEN_LISTS and isinstance(value, list):
        for item in value:  # of two with one name the later wins, as in the container
            shown = _source(source) if (source := item.get("valueFrom")) else _Hidden(item.get("value", ""))
            yield f"{name} {item['name']}", (*path, item["name"]), shown
    elif isinstance(value, dict):
        if not value and key not in ("resources", "securityContext"):  # those two default to {}
            yield name, path, "{}"
        for part, inner in value.items():
            yield from _flatten(f"{name}.{part}", (*path, part), inner)
    elif items := keyed(key, value):
        for part, item in items.items():
            shown = json.dumps({k: v for k, v in item.items() if v != part}, sort_keys=True)
            yield f"{name} {part}", (*path, part), shown
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        arguments = _Arguments(shlex.join(value))
        arguments.words = value
        yield name, path, arguments
    else:
        yield name, path, value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _source(source: Json) -> str:
    for key, kind in (("secretKeyRef", "Secret"), ("configMapKeyRef", "ConfigMap")):
        if use := source.get(key):
            optional = " (optional)" if use.get("optional") else ""
            return f"from {kind} {use.get('name')}/{use.get('key')}{optional}"
    return "from " + json.dumps(source, sort_keys=True)
