"""The plan that changes one setting where the app reads it, and the one that puts it back."""

import copy
from contextlib import suppress
from dataclasses import dataclass, replace

from backends.contract import Allowed, ConfigEdit, Difference, Json, Prepared, Refused, SetValue, Stale, Undo
from backends.kubernetes import config_restore
from backends.kubernetes.config_sources import ConfigSources
from backends.kubernetes.objects import Ref, dig, uid_of, without_hashes
from backends.kubernetes.plans import Goal
from backends.kubernetes.promises import Promise
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import config_uses, container_of

UNDO_KEY = "value"


@dataclass(frozen=True)
class _Source:
    value: str | None
    config_map: Ref | None = None  # None for a literal in the app's env
    key: str = ""
    doubt: str = ""  # why the app may get another value all the same

    def __str__(self) -> str:
        return f"{self.config_map} {self.key}" if self.config_map else "env"


async def set_value(builder: PlanBuilder, change: SetValue) -> Prepared:
    source = await _source(builder, change.name)
    if source.doubt:
        builder.draft.warnings.append(f"{source.doubt} So this can end as unverified at best.")
    plan = await _plan(builder, change.name, source, change.value, change.allowed)
    return Promise(variable=change.name, doubt=source.doubt).on(plan)


async def put_back(builder: PlanBuilder, undo: Undo) -> Prepared:
    """It writes the key that was set, even if the workload reads another by now."""
    main, record, source = builder.state.main, undo.record[UNDO_KEY], None
    name, before = record["name"], (undo.record | (undo.back_to or {}))[UNDO_KEY]["before"]
    if record.get("config_map"):
        source = await _key_of(builder, _successor(main.template, record["config_map"]), record["key"])
    else:
        with suppress(Refused):  # the variable is gone, or comes from a Secret now
            source = await _source(builder, name)
    if not source or (not source.config_map, source.value) != (record["in_env"], record["after"]):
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


async def _key_of(builder: PlanBuilder, config_map: str, key: str) -> _Source:
    ref = builder.state.main.ref.beside("ConfigMap", config_map)
    return _Source(dig(await builder.api.find(ref), "data", key), ref, key)


async def _source(builder: PlanBuilder, name: str) -> _Source:
    """As in the container: `env` wins over `envFrom`, and a later entry over an earlier one."""
    main = builder.state.main
    app = container_of(main.template, builder.state.container)
    if variable := next((each for each in reversed(app.get("env", ())) if each["name"] == name), None):
        if reference := dig(variable, "valueFrom", "configMapKeyRef"):
            return await _key_of(builder, reference["name"], reference["key"])
        if "valueFrom" in variable:
            raise Refused(
                f"{main.ref} takes {name} from a Secret or a field, which I never set. Change it there."
            )
        return _Source(variable.get("value", ""))
    unread: list[str] = []
    for entry in reversed(app.get("envFrom", ())):
        if not name.startswith(prefix := entry.get("prefix", "")):
            continue
        key = name.removeprefix(prefix)
        if "configMapRef" not in entry:
            secret = main.ref.beside("Secret", dig(entry, "secretRef", "name"))
            if (keys := await ConfigSources(builder.api).keys_of_secret(secret)) is None:
                unread.append(str(secret))
            elif key in keys:
                raise Refused(f"{main.ref} takes {name} from {secret}, which I never set. Change it there.")
        elif (source := await _key_of(builder, entry["configMapRef"]["name"], key)).value is not None:
            doubt = (
                f"If {' or '.join(unread)} has {name} too, the app gets that value, since it comes later in "
                "`envFrom`. I cannot see its keys, which takes `rbac.watchSecrets` in the chart."
            )
            return replace(source, doubt=doubt if unread else "")
    for config_map, key in _mounted(main.template, app, name):
        if (source := await _key_of(builder, config_map, key)).value is not None:
            return source
    raise Refused(
        f"{main.ref} reads no {name} from its env or a ConfigMap, so setting it would do nothing. "
        "Add it to the workload first."
    )


def _mounted(template: Json, app: Json, name: str) -> list[tuple[str, str]]:
    """Each ConfigMap and key that would reach the app as a file of that name."""
    found = []
    for volume in template["spec"].get("volumes", ()):
        parts = [
            each.get("subPath") for each in app.get("volumeMounts", ()) if each["name"] == volume["name"]
        ]
        for source in (volume, *(dig(volume, "projected", "sources") or ())):
            for item in dig(source, "configMap", "items") or [{"key": name, "path": name}]:
                wanted = name in (item["key"], item["path"]) and {None, item["path"]} & set(parts)
                found += (
                    [(source["configMap"]["name"], item["key"])] if wanted and "configMap" in source else []
                )
    return found


async def _plan(
    builder: PlanBuilder,
    name: str,
    source: _Source,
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
            variable |= {"value": value} if variable["name"] == name else {}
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
