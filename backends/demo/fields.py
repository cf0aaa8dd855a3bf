"""Which fields a simulated workload has: some of a Deployment's, stored as Kubernetes stores them."""

from collections.abc import Mapping
from typing import Any

from backends.contract import FieldPath, Refused
from backends.fields import FALSE_WHEN_ABSENT, dotted, ignored

TEMPLATE: FieldPath = ("spec", "template")
PAUSED: FieldPath = ("spec", "paused")
_MAPS_OF_TEXT = (
    ("metadata", "labels"),
    ("metadata", "annotations"),
    (*TEMPLATE, "metadata", "labels"),
    (*TEMPLATE, "metadata", "annotations"),
    (*TEMPLATE, "spec", "nodeSelector"),
)
_TYPES: Mapping[FieldPath, type] = {
    PAUSED: bool,
    ("spec", "minReadySeconds"): int,
    ("spec", "progressDeadlineSeconds"): int,
    ("spec", "revisionHistoryLimit"): int,
    (*TEMPLATE, "spec", "priorityClassName"): str,
    (*TEMPLATE, "spec", "terminationGracePeriodSeconds"): int,
}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "text"}


def as_stored(service: str, path: FieldPath, value: Any) -> Any:
    """None for a value that is removed or dropped. Raises Refused for one that does not fit."""
    if value is None:
        return None
    wanted = str if path[:-1] in _MAPS_OF_TEXT else _TYPES.get(path)
    if wanted is None:
        raise ignored(service, dotted(path))
    if type(value) is not wanted:
        raise Refused(f"{dotted(path)} of {service} takes {_TYPE_NAMES[wanted]}. Give it such a value.")
    return None if value is False and path[-1] in FALSE_WHEN_ABSENT else value
