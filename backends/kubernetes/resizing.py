"""The plan that gives the app more or less memory or CPU, and the one that puts it back."""

import copy

from backends.contract import Json, Prepared, Refused, Resize, Stale, Undo, amount
from backends.kubernetes.objects import created, uid_of
from backends.kubernetes.pod_sizes import SIDES, Sizes, admitted, differing, shared_sizes, sides_of
from backends.kubernetes.promises import Promise
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import container_of

UNDO_KEY = "sizes"


async def resize(builder: PlanBuilder, change: Resize) -> Prepared:
    main, container, notes = builder.state.main, builder.state.container, builder.draft.notes
    written, in_force = sides_of(main.template, container), await _in_force(builder, main.template)
    wanted: Sizes = {}
    promised: Sizes = {}
    for resource, own in written.items():
        if not (size := getattr(change, resource)):
            continue
        now = own if own["limits"] else in_force[resource]
        request, limit = (amount(now[side]) for side in SIDES)
        if limit is None and (shared := shared_sizes(main.template).get(resource)):
            raise Refused(
                f"{main.ref} gives each pod as a whole {shared} of {resource}, in `spec.resources` of its "
                "pod template, and I resize only a container. Change that size in the workload's manifest."
            )
        if limit is None:
            wanted[resource], promised[resource] = {"requests": size, "limits": None}, {"requests": size}
            notes.append(f"It has no {resource} limit, so this sets its request and adds none.")
            continue
        if not own["limits"]:
            notes.append(
                f"Its pods get a default {resource} limit of {now['limits']}. This sets one of its own."
            )
        # Equal ones stay equal, or the pods would lose their Guaranteed class.
        follows = request is not None and (request == limit or request > (amount(size) or 0))
        wanted[resource] = {"requests": size if follows else now["requests"], "limits": size}
        promised[resource] = {"limits": size}
    plan = await _plan(builder, wanted)
    if not plan.steps and (lacks := differing(promised, builder.state.running(main.template), container)):
        raise Refused(
            f"{lacks} already. An autoscaler or an admission webhook alters the pods. Change it there."
        )
    return Promise(sizes=promised).on(plan, builder.state)


async def _in_force(builder: PlanBuilder, template: Json) -> Sizes:
    """With the defaults of the namespace's limit ranges. A pod shows those too, if they cannot be listed."""
    main, container = builder.state.main, builder.state.container
    try:
        ranges = await builder.api.items(main.ref.beside("LimitRange"))
    except Refused:
        return sides_of(max(builder.state.running(template), key=created, default=template), container)
    return sides_of(admitted(template, ranges), container)


async def put_back(builder: PlanBuilder, undo: Undo) -> Prepared:
    main, record = builder.state.main, undo.record[UNDO_KEY]
    before = record["before"] | (undo.record | (undo.back_to or {}))[UNDO_KEY]["before"]
    now, wanted = sides_of(main.template, builder.state.container), dict[str, dict[str, str | None]]()
    for name, side in ((name, side) for name in record["after"] for side in SIDES):
        if undo.only and f"resources.{side}.{name}" not in undo.only:
            continue
        stands = uid_of(main.workload) == record["uid"] and now[name][side] == record["after"][name][side]
        if not (stands or builder.draft.rehearsal):
            raise Stale(f"Someone has resized {main.ref} since Handrail did, so it is left as it is.")
        wanted.setdefault(name, dict(now[name]))[side] = before[name][side]
    return await _plan(builder, wanted, check_owner=False)


async def _plan(builder: PlanBuilder, wanted: Sizes, *, check_owner: bool = True) -> Prepared:
    main, container = builder.state.main, builder.state.container
    template, now = copy.deepcopy(main.template), sides_of(main.template, container)
    resources = container_of(template, container).setdefault("resources", {})
    for name, side in ((name, side) for name in wanted for side in SIDES):
        if amount(size := wanted[name][side]) != amount(now[name][side]):
            resources[side] = {key: x for key, x in (resources.get(side, {}) | {name: size}).items() if x}
    before, asked = [await _words(builder, each, wanted) for each in (main.template, template)]
    result = await builder.roll_out(template, f"Set {asked} on {main.ref}", check_owner=check_owner)
    stored = main.kind.template(result)
    after = sides_of(stored, container)
    record = {
        "uid": uid_of(main.workload),
        "before": {name: now[name] for name in wanted},
        "after": {name: after[name] for name in wanted},
    }
    plan = builder.finish_rollout(result, builder.live.release, undo={UNDO_KEY: record})
    return plan.model_copy(update={"before": before, "after": await _words(builder, stored, wanted)})


async def _words(builder: PlanBuilder, template: Json, wanted: Sizes) -> str:
    """Each limit, or else its request. One that a limit range supplies is marked as the default."""
    own = sides_of(template, builder.state.container)
    in_force = own if all(own[name]["limits"] for name in wanted) else await _in_force(builder, template)

    def size(name: str) -> str:
        for side in reversed(SIDES):
            if own[name][side] or in_force[name][side]:
                return own[name][side] or f"{in_force[name][side]} (default)"
        return "unset"

    return ", ".join(f"{name} {size(name)}" for name in wanted)
