"""The sizes that pods really get, which a limit range or a webhook may decide. No I/O."""

import copy
from collections.abc import Sequence
from decimal import Decimal

from backends.contract import Json, amount
from backends.kubernetes.objects import dig, name_of
from backends.kubernetes.templates import RESOURCES, containers

SIDES = ("requests", "limits")
Sizes = dict[str, dict[str, str | None]]  # by resource, then by side


def sides_of(pod: Json, container: str) -> Sizes:
    """Of a pod or a pod template."""
    resources = next((each.get("resources") for each in containers(pod) if each["name"] == container), None)
    return {name: {side: dig(resources, side, name) for side in SIDES} for name in RESOURCES}


def sizes_in_force(pods: Sequence[Json], container: str) -> dict[str, str]:
    """Each resource's limit, or else its request, in the first of these pods."""
    sides = sides_of(pods[0], container) if pods else {}
    return {name: size for name, each in sides.items() if (size := each["limits"] or each["requests"])}


def shared_sizes(pod: Json) -> dict[str, str]:
    """Each resource's limit, or else its request, where `spec.resources` gives one for the whole pod."""
    sides = dig(pod, "spec", "resources") or {}
    sizes = (sides.get("requests") or {}) | (sides.get("limits") or {})
    return {name: sizes[name] for name in RESOURCES if name in sizes}


def of_a_pod(pod: Json, side: str, resource: str) -> Decimal:
    """The pod's own size wins over its containers'. Its limit stands in for a request that nothing gives."""
    own, limit = (amount(dig(pod, "spec", "resources", each, resource)) for each in (side, "limits"))
    return own or of_its_containers(pod, side, resource) or limit or Decimal()


def of_its_containers(pod: Json, side: str, resource: str) -> Decimal:
    """A request that is left out is as large as the limit. A sidecar counts, since it runs beside the app."""
    sidecars = [e for e in pod["spec"].get("initContainers", ()) if e.get("restartPolicy") == "Always"]
    sizes = (
        dig(each, "resources", side, resource) or dig(each, "resources", "limits", resource)
        for each in (*pod["spec"]["containers"], *sidecars)
    )
    return sum((amount(size) or Decimal() for size in sizes), Decimal())


def rules_of(ranges: Sequence[Json], kind: str) -> list[tuple[str, Json]]:
    """The limit ranges' rules for a Container or a Pod, each with the name of its LimitRange."""
    found = ((name_of(item), rule) for item in ranges for rule in dig(item, "spec", "limits") or ())
    return [(name, rule) for name, rule in found if rule.get("type") == kind]


def admitted(template: Json, ranges: Sequence[Json]) -> Json:
    """The API server first copies a limit to a missing request. A limit range then fills in what is left."""
    pod, rules = copy.deepcopy(template), [rule for _, rule in rules_of(ranges, "Container")]
    for container in containers(pod):
        limits, requests = (dig(container, "resources", side) or {} for side in ("limits", "requests"))
        requests = limits | requests
        for rule in rules:
            limits = (rule.get("default") or {}) | limits
            requests = (rule.get("defaultRequest") or {}) | requests
        container["resources"] = {"limits": limits, "requests": requests}
    return pod


def differing(wanted: Sizes, pods: Sequence[Json], container: str) -> str | None:
    """The first pod that lacks one of these sizes, as a sentence without its full stop."""
    for pod in pods:
        has = sides_of(pod, container)
        for name, side in ((name, side) for name in wanted for side in reversed(SIDES)):
            if (size := wanted[name].get(side)) and amount(size) != amount(has[name][side]):
                what = f"{name} {side.removesuffix('s')}"
                found = f"a {what} of {has[name][side]}" if has[name][side] else f"no {what}"
                return f"Pod {name_of(pod)} has {found}, although its pod template says {size}"
    return None


def altered(template: Json, pods: Sequence[Json], container: str) -> str | None:
    """How pods that were made from this template differ from the sizes that it gives."""
    return differing(sides_of(template, container), pods, container)
