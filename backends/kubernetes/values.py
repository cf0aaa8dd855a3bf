"""The plan that changes one setting where the app reads it, and the one that puts it back."""

import copy
from contextlib import suppress

from backends.contract import Allowed, ConfigEdit, Difference, Json, Prepared, Refused, SetValue, Stale, Undo
from backends.kubernetes import config_restore
from backends.kubernetes.objects import uid_of, without_hashes
from backends.kubernetes.plans import Goal
from backends.kubernetes.promises import Promise
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import config_uses, container_of
from backends.kubernetes.value_sources import Source, key_of, source_of

UNDO_KEY = "value"


async def set_value(builder: PlanBuilder, change: SetValue) -> Prepared:
    source = await source_of(builder, change.name)
    plan = await _plan(builder, change.name, source, change.value, change.allowed)
    return Promise(variable=change.name, doubt=source.doubt).on(plan, builder.state)


async def put_back(builder: PlanBuilder, undo: Undo) -> Prepared:
    """It writes the key that was set, even if the workload reads another by now."""
    main, record, source = builder.state.main, undo.record[UNDO_KEY], None
    name, before = record["name"], (undo.record | (undo.back_to or {}))[UNDO_KEY]["before"]
    if record.get("config_map"):
        source = await key_of(builder, _successor(main.template, record["config_map"]), record["key"])
    else:
        with suppress(Refused):  # the variable is gone, or comes from a Secret now
            source = await source_of(builder, name)
    stands = source and (builder.draft.rehearsal or source.value == record["after"])
    if not (source and stands) or (not source.config_map) != record["in_env"]:
        raise Stale(
            f"Someone has changed {name} of {main.ref} since Handrail set it, so it is left as it is."
        )
    return await _plan(builder, name, source, before, Allowed(**record["allowed"]), check_owner=False)


def _successor(template: Json, config_map: str) -> str:
    """Kustomize gives a generated ConfigMap a new name with each change, ours included."""
    stem = without_hashes(config_map)
    heirs = (
        name for name in config_uses(template, "ConfigMap") if stem != name and without_hashes(name) == stem
    )
    return config_map if stem == config_map else next(heirs, config_map)


async def _plan(
    builder: PlanBuilder,
    name: str,
    source: Source,
    value: str | None,
    allowed: Allowed,
    *,
    check_owner: bool = True,
) -> Prepared:
    main, release = builder.state.main, builder.live.release
    before, after = allowed.shown(source.value), allowed.shown(value)
    if source.value == value:
        plan = builder.finish_rollout(main.workload, release)
    elif source.config_map:
        edit = ConfigEdit(source=str(source.config_map), key=source.key, before=value, after=source.value)
        config = await config_restore.put_back(builder, [edit], verb="Set", check_owner=check_owner)
        reads = source.config_map.name in config_uses(main.template, "ConfigMap")
        if main.kind.scheduled or not (builder.state.serving.replicas and reads):
            when = "reads it when its next pod starts" if reads else f"no longer reads {source.config_map}"
            builder.draft.notes.append(f"{main.ref} {when}.")
            goal = Goal(kind="edits", uid=uid_of(main.workload), edits=tuple(config.edits))
            plan = builder.draft.finish(goal, before="", after="", verify="write", also=config.readers)
        else:
            template = config_restore.restarted(builder, main.template)
            result = await builder.roll_out(template, f"Restart {main.ref}", check_owner=False)
            plan = builder.finish_rollout(result, release, tuple(config.edits), also=config.readers)
    else:
        template = copy.deepcopy(main.template)
        for variable in container_of(template, builder.state.container)["env"]:
            variable |= {"value": value} if variable["name"] == name and "valueFrom" not in variable else {}
        result = await builder.roll_out(template, f"Set {name} on {main.ref}", check_owner=check_owner)
        plan = builder.finish_rollout(result, release)
    record = {
        "name": name,
        "config_map": source.config_map and source.config_map.name,
        "key": source.key,
        "in_env": not source.config_map,
        "allowed": allowed.model_dump(),
    }
    field = str(source) if source.config_map else f"env {name}"
    return plan.model_copy(
        update={
            "before": f"{name}={before}",
            "after": f"{name}={after}",
            "differences": (
                Difference(field=field, before=None if source.value is None else before, after=after),
            ),
            "undo": {UNDO_KEY: record | {"before": source.value, "after": value}},
        }
    )
