"""Pod templates as raw JSON, so that fields which we do not know survive."""

import json
from dataclasses import dataclass, field
from typing import Any

from backends.contract import Json, Refused, Variables
from backends.kubernetes.location import Location
from backends.kubernetes.objects import annotations_of, dig, fingerprint
from backends.oci import Image

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
BARRIER = "handrail/rollback-barrier"
RESOURCES = ("memory", "cpu")


def containers(template: Json) -> list[Json]:
    return [*template["spec"]["containers"], *template["spec"].get("initContainers", ())]


def container_of(template: Json, name: str) -> Json:
    return next(each for each in containers(template) if each["name"] == name)


def sizes_of(template: Json, container: str) -> dict[str, str]:
    """Each resource's limit, or else its request."""
    resources = container_of(template, container).get("resources")
    found = {name: dig(resources, "limits", name) or dig(resources, "requests", name) for name in RESOURCES}
    return {name: size for name, size in found.items() if size}


def app_container(template: Json, location: Location, *, strict: bool = True) -> str:
    """The container whose image is the release. An older template may lack the configured one."""
    names: list[str] = [container["name"] for container in template["spec"]["containers"]]
    wanted = location.placement.container
    if wanted and wanted not in names and strict:
        raise Refused(
            f"{location.workload} has no container {wanted}. Set `container` to one of: {', '.join(names)}."
        )
    likely = (
        wanted,
        annotations_of(template).get(DEFAULT_CONTAINER),
        location.service,
        location.workload.name,
        "app",
    )
    return next((name for name in likely if name and name in names), names[0])


def image_of(template: Json, container: str) -> Image:
    return Image.parse(container_of(template, container).get("image", ""))


def with_image(template: Json, container: str, image: str) -> Json:
    """Sidecars and init containers that share the app's image move with it."""
    old = image_of(template, container)
    changed: Json = json.loads(json.dumps(template))
    for each in containers(changed):
        theirs = Image.parse(each.get("image", ""))
        if theirs == old or (old.tag and (theirs.name, theirs.tag) == (old.name, old.tag)):
            each["image"] = image
    return changed


def with_annotation(template: Json, key: str, value: str | None) -> Json:
    annotations = {k: v for k, v in (annotations_of(template) | {key: value}).items() if v is not None}
    metadata = {k: v for k, v in template["metadata"].items() if k != "annotations"}
    return template | {"metadata": metadata | ({"annotations": annotations} if annotations else {})}


def config_fingerprint(template: Json, container: str) -> str:
    return fingerprint(with_annotation(with_image(template, container, ""), RESTARTED_AT, None))


def merge_patch(before: Json, after: Json) -> Json:
    """The JSON merge patch that turns one into the other."""
    patch: Json = {key: None for key in before if key not in after}
    for key, value in after.items():
        if before.get(key) != value:
            both_maps = isinstance(value, dict) and isinstance(before.get(key), dict)
            patch[key] = merge_patch(before[key], value) if both_maps else value
    return patch


def patched(item: Json, patch: Json) -> Json:
    """What a JSON merge patch makes of an object."""
    merged = item | {
        key: patched(item.get(key) or {}, value) if isinstance(value, dict) else value
        for key, value in patch.items()
    }
    return {key: value for key, value in merged.items() if value is not None}


@dataclass
class ConfigUse:
    """How the pods use one ConfigMap or Secret."""

    keys: set[str] | None = field(default_factory=set)  # None for all
    needed: bool = False  # they cannot start without it
    needed_keys: set[str] = field(default_factory=set)  # nor without these
    text_keys: set[str] = field(default_factory=set)  # those that env reads, which ignores `binaryData`
    refreshed: bool = False  # a volume brings its changes into running pods


def config_uses(template: Json, kind: str) -> dict[str, ConfigUse]:
    """By name. `kind` is ConfigMap or Secret."""
    word, found = kind[0].lower() + kind[1:], dict[str, ConfigUse]()

    def add(source: Json | None, keys: list[str], volume: str | None = None) -> None:
        if source and (name := source.get("name") or source.get("secretName")):
            use = found.setdefault(name, ConfigUse())
            use.keys = use.keys | set(keys) if keys and use.keys is not None else None
            use.refreshed |= volume in whole
            # The kubelet ignores a volume that no container mounts.
            if not source.get("optional") and (volume is None or volume in mounted):
                use.needed = True
                use.needed_keys.update(keys)
                use.text_keys.update(() if volume else keys)

    mounts = [mount for container in containers(template) for mount in container.get("volumeMounts", ())]
    mounted = {mount["name"] for mount in mounts}
    whole = {mount["name"] for mount in mounts if not (mount.get("subPath") or mount.get("subPathExpr"))}
    for volume in template["spec"].get("volumes", ()):
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            items = [item["key"] for item in dig(source, word, "items") or ()]
            add(source.get(word), items, volume["name"])
    for container in containers(template):
        for source in container.get("envFrom", ()):
            add(source.get(f"{word}Ref"), [])
        for variable in container.get("env", ()):
            if reference := dig(variable, "valueFrom", f"{word}KeyRef"):
                add(reference, [reference["key"]])
    return found


def identity_in(name: str) -> str:
    """The field that tells apart the items of the list with this name."""
    return {"volumeMounts": "mountPath", "ports": "containerPort"}.get(name, "name")


def keyed(name: str, items: Any) -> dict[str, Json] | None:
    """A list whose items have an identity, by that identity. None for any other value."""
    key = identity_in(name)
    if not isinstance(items, list) or not all(isinstance(item, dict) and key in item for item in items):
        return None
    found = {str(item[key]): item for item in items}
    return found if len(found) == len(items) else None


def variables_of(pod: Json) -> Variables:
    """The literal ones and each command line, which may hold secrets too. Handrail cannot read a Secret."""
    found = []
    for each in containers(pod):
        found += [(one["name"], one["value"]) for one in each.get("env") or () if one.get("value")]
        found.append(("command", " ".join((*(each.get("command") or ()), *(each.get("args") or ())))))
    return tuple(found)
