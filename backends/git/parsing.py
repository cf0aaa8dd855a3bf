"""YAML as plain data, quickly and within limits. `document.py` is for the one file that is edited."""

from typing import Any

import yaml

from backends.contract import Json
from backends.git.programs import BuildFailed

MOST_DEPTH = 100
MOST_VALUES = 1_000_000


class _Loader(yaml.CSafeLoader):
    """As Kubernetes reads it: a date, or anything else that JSON lacks, is text."""


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def documents(text: str, name: str) -> list[Any]:
    try:
        _check_size(text, name)
        return list(yaml.load_all(text, _Loader))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BuildFailed(f"{name} is not YAML" + (f" at line {mark.line + 1}" if mark else "")) from None


def objects(text: str, name: str) -> list[Json]:
    """The Kubernetes objects in it, those in a List included."""
    found = [each for each in documents(text, name) if isinstance(each, dict)]
    found += [item for each in found if isinstance(each.get("items"), list) for item in each["items"]]
    return [
        each
        for each in found
        if isinstance(each, dict) and isinstance(each.get("metadata"), dict) and "items" not in each
        if each.get("kind")
    ]


def _check_size(text: str, name: str) -> None:
    """Before loading: deep nesting overflows the C stack, and aliases multiply."""
    count, sizes = 0, dict[str, int]()
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor or ""] = count - start
        elif isinstance(event, yaml.AliasEvent):
            inside = any(anchor == event.anchor for anchor, _ in opened)
            count += MOST_VALUES if inside else sizes.get(event.anchor or "", 0)
        count += 1
        if len(opened) > MOST_DEPTH or count > MOST_VALUES:
            raise BuildFailed(f"{name} has more than {MOST_VALUES:,} values or {MOST_DEPTH} levels")
