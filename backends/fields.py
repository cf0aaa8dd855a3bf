"""The rules and the wording of `SetFields`, for workloads laid out as on Kubernetes. No I/O."""

import json
from collections.abc import Iterable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

from backends.contract import Difference, FieldPath, Refused

_OWN_PREFIX = "handrail/"
_KEYED = ("labels", "annotations")
_MOST_NAMED = 3  # in the card's one line; its differences list them all
# The server stores no false for these. Other switches may default to true.
FALSE_WHEN_ABSENT = frozenset({"paused", "hostNetwork", "hostPID", "hostIPC"})


class FieldEdit(NamedTuple):
    path: FieldPath
    before: Any  # None for an absent value
    after: Any


def dotted(path: FieldPath) -> str:
    return ".".join(path)


def is_within(path: FieldPath, outer: FieldPath) -> bool:
    return path[: len(outer)] == outer


def check_paths(paths: Iterable[FieldPath], template: FieldPath) -> None:
    """Raises Refused unless `SetFields` may set them all. `template` is where the pod template is."""
    paths = list(paths)
    if not paths or not all(path and all(path) for path in paths):
        raise Refused("A field to set has no name. Give each one's whole path, such as spec.paused.")
    for inner, outer in permutations(paths, 2):
        if is_within(inner, outer):
            raise Refused(f"{dotted(inner)} is part of {dotted(outer)}, which is set too. Set only one.")
    for path in paths:
        _check_path(path, template)


def _check_path(path: FieldPath, template: FieldPath) -> None:
    name, pod_metadata = dotted(path), (*template, "metadata")
    identity = f"{name} is part of the workload's identity or status, which Handrail does not set. "
    identity += "Choose a label, an annotation or a setting under spec."
    containers = "belongs to the containers, whose changes have checks of their own. Use deploy or rollback."
    reserved = {
        ("spec", "replicas"): f"{name} is the replica count, which has checks of its own. Use scale.",
        (*template, "spec", "containers"): f"{name} {containers}",
        (*template, "spec", "initContainers"): f"{name} {containers}",
        (*template, "spec", "ephemeralContainers"): f"{name} {containers}",
        (*pod_metadata, "annotations", "kubectl.kubernetes.io/restartedAt"): (
            f"{name} restarts the pods, which has checks of its own. Use restart."
        ),
        **dict.fromkeys((("spec", "selector"), ("status",), ("kind",), ("apiVersion",)), identity),
    }
    for field, refusal in reserved.items():
        if is_within(path, field):
            raise Refused(refusal)
    keyed = [(*metadata, kind) for metadata in (("metadata",), pod_metadata) for kind in _KEYED]
    if any(is_within(field, path) for field in (*reserved, *keyed)):
        raise Refused(f"{name} holds fields that must not be replaced. Set the ones inside it one by one.")
    if is_within(path, ("metadata",)) or is_within(path, pod_metadata):
        if path[:-1] not in keyed:
            raise Refused(identity)
        if path[-1].startswith(_OWN_PREFIX):
            raise Refused(f"{path[-1]} is Handrail's own. Choose a name outside {_OWN_PREFIX}.")


def ignored(workload: str, field: str) -> Refused:
    return Refused(
        f"The server ignores {field} on {workload}, so setting it would change nothing. "
        "Check its spelling, and that this kind of workload has it."
    )


def changed_since(workload: str, path: FieldPath) -> str:
    return f"Someone changed the {path[-1]} of {workload} after Handrail set it."


def field_differences(edits: Sequence[FieldEdit], template: FieldPath) -> tuple[Difference, ...]:
    return tuple(_difference(edit, template) for edit in edits if edit.before != edit.after)


def before_and_after(edits: Sequence[FieldEdit], template: FieldPath) -> tuple[str, str]:
    """The card's words: of what changes, or with no change, of what was asked for."""
    shown = field_differences(edits, template) or [_difference(edit, template) for edit in edits]
    named, rest = shown[:_MOST_NAMED], len(shown) - _MOST_NAMED
    more = f" and {rest} more" if rest > 0 else ""

    def line(values: Iterable[str | None]) -> str:
        pairs = zip(named, values, strict=True)
        return ", ".join(each.beside(value or "unset") for each, value in pairs) + more

    return line(each.before for each in named), line(each.after for each in named)


def _difference(edit: FieldEdit, template: FieldPath) -> Difference:
    before, after = _shown(edit.path, edit.before), _shown(edit.path, edit.after)
    if before == after and edit.before != edit.after:
        after = "(hidden, changed)"
    return Difference(field=_name(edit.path, template), before=before, after=after)


def _name(path: FieldPath, template: FieldPath) -> str:
    if is_within(path, template):
        return "pod " + _name(path[len(template) :], template)
    if path[0] == "metadata":
        return f"{path[1].removesuffix('s')} {path[2]}"
    return dotted(path[1:] if path[0] == "spec" else path)


def _shown(path: FieldPath, value: Any) -> str | None:
    """An annotation, a list or a map can hold anything. Other values are names, numbers and switches."""
    if value is None:
        return "false" if path[-1] in FALSE_WHEN_ABSENT and path[-2:-1] == ("spec",) else None
    if "annotations" in path[:-1] or isinstance(value, list | dict):
        return "(hidden)"
    return value if value and isinstance(value, str) else json.dumps(value)
