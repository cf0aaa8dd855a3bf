"""Pod templates as raw JSON, so that fields which we do not know survive."""

import json
from typing import Any

from backends.contract import Json, Refused
from backends.kubernetes.location import Location
from backends.kubernetes.objects import annotations_of, dig, fingerprint
from backends.oci import Image

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
BARRIER = "handrail/rollback-barrier"


def containers(template: Json) -> list[Json]:
    return [*template["spec"]["containers"], *template["spec"].get("initContainers", ())]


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
    return Image.parse(
        next(each.get("image", "") for each in containers(template) if each["name"] == container)
    )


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


def config_maps(template: Json) -> dict[str, bool]:
    """Each ConfigMap that the pods use, and whether they need it."""
    uses: list[Any] = []
    for volume in template["spec"].get("volumes", ()):
        uses += [source.get("configMap") for source in (volume, *(dig(volume, "projected", "sources") or ()))]
    for container in containers(template):
        uses += [source.get("configMapRef") for source in container.get("envFrom", ())]
        uses += [dig(variable, "valueFrom", "configMapKeyRef") for variable in container.get("env", ())]
    needed: dict[str, bool] = {}
    for use in uses:
        if use and use.get("name"):
            needed[use["name"]] = needed.get(use["name"], False) or not use.get("optional")
    return needed


def keyed(field: str, items: Any) -> dict[str, Json] | None:
    """A list whose items have an identity, by that identity. None for any other value."""
    key = {"volumeMounts": "mountPath", "ports": "containerPort"}.get(field, "name")
    if not isinstance(items, list) or not all(isinstance(item, dict) and key in item for item in items):
        return None
    found = {str(item[key]): item for item in items}
    return found if len(found) == len(items) else None
