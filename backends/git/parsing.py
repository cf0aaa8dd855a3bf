"""YAML as plain data, quickly and within limits. `document.py` is for the one file that is edited."""

from typing import Any

import yaml

from backends.contract import Json
from backends.git.programs import BuildFailed
from backends.limits import TooMuch, load_yaml

MOST_VALUES = 1_000_000


def documents(text: str, name: str) -> list[Any]:
    try:
        return load_yaml(text, MOST_VALUES)
    except TooMuch as error:
        raise BuildFailed(f"{name} {error}") from None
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
