"""Whether everything that the new pods refer to still exists. Optional references are left out."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from backends.cancellation import gather
from backends.contract import BackendError, ConfigSource, Json
from backends.kubernetes.api import Api
from backends.kubernetes.config_sources import CONFIG_MAP, SECRET, ConfigSources
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.objects import Ref, dig, is_leaving
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import config_uses

CLAIM = "PersistentVolumeClaim"
_OF_THE_CLUSTER = {"priorityClassName": "PriorityClass", "runtimeClassName": "RuntimeClass"}
_BUILT_IN = (
    Ref("PriorityClass", "", "system-cluster-critical"),
    Ref("PriorityClass", "", "system-node-critical"),
)
GONE = "no longer exists"


@dataclass(frozen=True)
class Lack:
    ref: Ref
    fact: str  # a sentence without its full stop


def needed(workload: Ref, template: Json) -> dict[Ref, set[str]]:
    """Each object that a pod cannot start without, and the keys that it must have."""
    spec = template["spec"]
    found = {
        workload.beside(kind, name): use.needed_keys
        for kind in (CONFIG_MAP, SECRET)
        for name, use in config_uses(template, kind).items()
        if use.needed
    }
    claims = (dig(each, "persistentVolumeClaim", "claimName") for each in spec.get("volumes", ()))
    others = [workload.beside(CLAIM, name) for name in claims if name]
    if (account := spec.get("serviceAccountName", "default")) not in ("", "default"):
        others.append(workload.beside("ServiceAccount", account))
    others += [Ref(kind, "", spec[field]) for field, kind in _OF_THE_CLUSTER.items() if spec.get(field)]
    return found | {ref: set() for ref in others if ref not in _BUILT_IN}


async def lacking(builder: PlanBuilder, effect: Effect) -> tuple[list[Lack], list[str]]:
    """What is known to be missing, and warnings of what could not be checked."""
    main = builder.state.main
    if effect.scales and not effect.starts_pods:
        return [], []
    wanted = needed(main.ref, effect.template)
    for name in builder.state.serving.kind.claim_names(builder.state.serving.workload):
        # A StatefulSet puts a claim of its own in place of a volume with that name.
        volume = next((e for e in effect.template["spec"].get("volumes", ()) if e["name"] == name), None)
        wanted.pop(main.ref.beside(CLAIM, dig(volume, "persistentVolumeClaim", "claimName") or ""), None)
    others = [ref for ref in wanted if ref.kind not in (CONFIG_MAP, SECRET)]
    sources, faults = await gather(
        _sources(builder.api, main.ref, effect.template),
        gather(*(_fault(builder.api, ref) for ref in others)),
    )
    found = dict(zip(others, faults, strict=True))
    config = {ref: sources[str(ref)] for ref in wanted if str(ref) in sources}
    checks = (_config_fault(builder.api, ref, source, wanted[ref], effect) for ref, source in config.items())
    found |= zip(config, await gather(*checks), strict=True)
    lacks = [
        Lack(ref, f"{ref}, which {effect.revision} needs, {fault}") for ref, fault in found.items() if fault
    ]
    # What the present template needs too is most likely there, and saying so on every card would be noise.
    unknown = [
        str(ref) for ref in wanted if found.get(ref) is None and ref not in needed(main.ref, main.template)
    ]
    warning = (
        f"Not checked: whether {', '.join(unknown)} still exists. I cannot read it, and the pods need it."
    )
    return lacks, [warning] if unknown else []


def refusal(lacks: Sequence[Lack], effect: Effect) -> str:
    them = "it" if len(lacks) == 1 else "them"
    return (
        f"{'. '.join(each.fact for each in lacks)}, so new pods could not start. "
        f"Apply {them} again from the source of {effect.revision}, then ask again."
    )


async def _sources(api: Api, workload: Ref, template: Json) -> dict[str, ConfigSource]:
    try:
        return {each.name: each for each in await ConfigSources(api).of(workload, template)}
    except BackendError:  # A check that cannot be made must not hold up a rollback.
        return {}


async def _config_fault(api: Api, ref: Ref, source: ConfigSource, keys: set[str], effect: Effect) -> str:
    if source.order is None:
        return GONE
    values = source.values | source.unkept | {e.path[-1]: e.after for e in effect.edits if e.ref == ref}
    has = {key for key, value in values.items() if value is not None}
    if source.secret and keys:
        has = keys
        with contextlib.suppress(BackendError):
            has = await ConfigSources(api).keys_of_secret(ref) or keys
    return f"has no key {', '.join(sorted(keys - has))}" if keys - has else ""


async def _fault(api: Api, ref: Ref) -> str | None:
    """Empty if the object is usable, and None if that cannot be told."""
    try:
        items = await api.items(ref._replace(name=""), fields=f"metadata.name={ref.name}")
    except BackendError:
        return None
    if not items:
        return GONE
    if ref.kind == CLAIM and is_leaving(items[0]):
        return "is being deleted"
    return "has lost its volume" if dig(items[0], "status", "phase") == "Lost" else ""
