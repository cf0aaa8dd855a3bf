"""The plan that gives the app more or less memory or CPU, and the one that puts it back."""

import copy
from decimal import Decimal

from backends.cancellation import gather
from backends.contract import Json, Prepared, Refused, Resize, Stale, Undo, amount, spelled_size
from backends.kubernetes.objects import Ref, dig, name_of, uid_of
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import RESOURCES, container_of, sizes_of

UNDO_KEY = "sizes"
SIDES = ("requests", "limits")
Sizes = dict[str, dict[str, str | None]]  # by resource, then by side


async def resize(builder: PlanBuilder, change: Resize) -> Prepared:
    wanted: Sizes = {}
    for resource, now in _read(builder.state.main.template, builder.state.container).items():
        if not (size := getattr(change, resource)):
            continue
        request, limit = (amount(now[side]) for side in SIDES)
        if limit is None:
            wanted[resource] = {"requests": size, "limits": None}
            builder.draft.notes.append(f"It has no {resource} limit, so this sets its request and adds none.")
            continue
        # Equal ones stay equal, or the pods would lose their Guaranteed class.
        follows = request is not None and (request == limit or request > (amount(size) or 0))
        wanted[resource] = {"requests": size if follows else now["requests"], "limits": size}
    return await _plan(builder, wanted)


async def put_back(builder: PlanBuilder, undo: Undo) -> Prepared:
    main, record = builder.state.main, undo.record[UNDO_KEY]
    before = record["before"] | (undo.record | (undo.back_to or {}))[UNDO_KEY]["before"]
    now, wanted = _read(main.template, builder.state.container), dict[str, dict[str, str | None]]()
    for name, side in ((name, side) for name in record["after"] for side in SIDES):
        if undo.only and f"resources.{side}.{name}" not in undo.only:
            continue
        if uid_of(main.workload) != record["uid"] or now[name][side] != record["after"][name][side]:
            raise Stale(f"Someone has resized {main.ref} since Handrail did, so it is left as it is.")
        wanted.setdefault(name, dict(now[name]))[side] = before[name][side]
    return await _plan(builder, wanted, check_owner=False)


def _read(template: Json, container: str) -> Sizes:
    resources = container_of(template, container).get("resources")
    return {name: {side: dig(resources, side, name) for side in SIDES} for name in RESOURCES}


async def _plan(builder: PlanBuilder, wanted: Sizes, *, check_owner: bool = True) -> Prepared:
    main, container = builder.state.main, builder.state.container
    template, now = copy.deepcopy(main.template), _read(main.template, container)
    resources = container_of(template, container).setdefault("resources", {})
    for name, side in ((name, side) for name in wanted for side in SIDES):
        if amount(size := wanted[name][side]) != amount(now[name][side]):
            resources[side] = {key: x for key, x in (resources.get(side, {}) | {name: size}).items() if x}
    before, asked = (_words(each, container, wanted) for each in (main.template, template))
    result, warnings = await gather(
        builder.roll_out(template, f"Set {asked} on {main.ref}", check_owner=check_owner),
        _misfits(builder, template),
    )
    builder.draft.warnings += warnings
    stored = main.kind.template(result)
    after = _read(stored, container)
    record = {
        "uid": uid_of(main.workload),
        "before": {name: now[name] for name in wanted},
        "after": {name: after[name] for name in wanted},
    }
    plan = builder.finish_rollout(result, builder.live.release, undo={UNDO_KEY: record})
    return plan.model_copy(update={"before": before, "after": _words(stored, container, wanted)})


def _words(template: Json, container: str, wanted: Sizes) -> str:
    return ", ".join(f"{name} {sizes_of(template, container).get(name, 'unset')}" for name in wanted)


def _of_a_pod(template: Json, side: str, resource: str) -> Decimal:
    """A request that is left out is as large as the limit."""
    sizes = (
        dig(each, "resources", side, resource) or dig(each, "resources", "limits", resource)
        for each in template["spec"]["containers"]
    )
    return sum((amount(size) or Decimal() for size in sizes), Decimal())


async def _misfits(builder: PlanBuilder, template: Json) -> list[str]:
    """Admission judges the pods, and so says nothing of these when the workload is dry-run."""
    main, found = builder.state.main, list[str]()

    async def listed(ref: Ref, what: str) -> list[Json]:
        try:
            return (await builder.api.listing(ref, cached=True))[0]
        except Refused:
            found.append(f"Not checked: whether it fits {what}. Handrail may not list {ref}.")
            return []

    def grows(side: str, name: str) -> bool:
        return _of_a_pod(template, side, name) > _of_a_pod(main.template, side, name)

    if template == main.template:
        return []
    larger = [(side, name) for side in SIDES for name in RESOURCES if grows(side, name)]
    requests = [name for side, name in larger if side == "requests"]
    ranges = await listed(main.ref.beside("LimitRange"), "the namespace's limit ranges")
    found += _outside_ranges(ranges, _read(template, builder.state.container))
    for quota in await listed(main.ref.beside("ResourceQuota"), "the quota") if larger else ():
        found += filter(None, (_over_quota(builder, quota, template, *each) for each in larger))
    nodes = await listed(Ref("Node", ""), "a node") if requests else []
    for name in requests if nodes else ():
        room = max(amount(dig(node, "status", "allocatable", name)) or Decimal() for node in nodes)
        if (needed := _of_a_pod(template, "requests", name)) > room:
            found.append(
                f"It won't fit any node: a pod would request {spelled_size(name, needed)} of {name}, and "
                f"the largest has {spelled_size(name, room)}."
            )
    return found


def _outside_ranges(ranges: list[Json], sizes: Sizes) -> list[str]:
    found = []
    rules = [(item, rule) for item in ranges for rule in dig(item, "spec", "limits") or ()]
    for item, rule in rules:
        for name in RESOURCES if rule.get("type") == "Container" else ():
            ours = [size for size in map(amount, sizes[name].values()) if size]
            least, most = (amount(dig(rule, bound, name)) for bound in ("min", "max"))
            if broken := ours and (
                "max" if most and max(ours) > most else "min" if least and min(ours) < least else ""
            ):
                found.append(
                    f"It won't fit LimitRange {name_of(item)}, whose {broken} of {name} is "
                    f"{rule[broken][name]}."
                )
    return found


def _over_quota(builder: PlanBuilder, quota: Json, template: Json, side: str, name: str) -> str | None:
    hard, used = (dig(quota, "status", part) or {} for part in ("hard", "used"))
    key = next((key for key in (f"{side}.{name}", name if side == "requests" else "") if key in hard), None)
    if not key or dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector"):
        return None
    main, new = builder.state.serving, _of_a_pod(template, side, name)
    free = (amount(hard[key]) or Decimal()) - (amount(used.get(key)) or Decimal())
    needed = new * max(main.replicas, 1) - sum(_of_a_pod(pod, side, name) for pod in main.active)
    left = f"ResourceQuota {name_of(quota)} has {spelled_size(name, max(free, Decimal()))} of {key} left"
    if needed > free:
        return f"It won't fit the quota: {left}, and this takes {spelled_size(name, needed)} more."
    if new > free and main.kind.revisions.own_pods and main.active:
        return f"The rollout may stall: {left}, too little for a new pod beside the old ones."
    return None
