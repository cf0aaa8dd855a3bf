"""Recorded pod templates, read and combined field by field. No I/O."""

from collections.abc import Mapping
from typing import Any

from backends.contract import Json, Variables, Version
from backends.kubernetes.differences import fields_of, leaves
from backends.kubernetes.merge import carry_edits
from backends.kubernetes.objects import Path, fingerprint
from backends.kubernetes.templates import config_fingerprint, identity_in, variables_of


def variables_in(version: Version) -> Variables:
    return variables_of(version.snapshot["template"]) if "template" in version.snapshot else ()


class Templates:
    def values(self, version: Version) -> Mapping[str, str]:
        snapshot = version.snapshot
        return fields_of(snapshot["template"], snapshot["container"]) if "template" in snapshot else {}

    def blend(self, version: Version, fields: Mapping[str, Version]) -> Version:
        if "template" not in version.snapshot:
            return version
        template, app = version.snapshot["template"], version.snapshot["container"]
        for source in {id(each): each for each in fields.values() if "template" in each.snapshot}.values():
            ours, theirs = fields_of(template, app), self.values(source)
            names = {n for n, each in fields.items() if each is source and ours.get(n) != theirs.get(n)}
            template = _with_fields(template, source.snapshot["template"], app, names) if names else template
        return version.model_copy(
            update={
                "snapshot": version.snapshot | {"template": template},
                "config": config_fingerprint(template, app),
                "rollout": fingerprint(template),
            }
        )


def _with_fields(template: Json, source: Json, app: str, names: set[str]) -> Json:
    """Done as a merge, which knows that a probe has one handler and that half a container is none."""
    without = source
    for path in {path for each in (template, source) for name, path, _ in leaves(each, app) if name in names}:
        without = _with_value(without, template, path)
    return carry_edits({"metadata": {}} | without, source, template)


def _with_value(target: Any, source: Any, path: Path, name: str = "") -> Any:
    """`target`, with what `source` has at that path. None stands for an absent value."""
    if not path:
        return source
    key, listed = path[0], isinstance(target, list) or isinstance(source, list)
    ours, theirs = (
        {str(item[identity_in(name)]): item for item in side or ()} if listed else side or {}
        for side in (target, source)
    )
    value = _with_value(ours.get(key), theirs.get(key), path[1:], key)
    if listed and value and path[1:]:
        value = {identity_in(name): key} | value
    kept = {each: inner for each, inner in (ours | {key: value}).items() if inner is not None}
    return (list(kept.values()) if listed else kept) or None
