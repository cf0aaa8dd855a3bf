"""Whether everything that the new pods refer to still exists. Optional references are left out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from backends.cancellation import gather
from backends.contract import BackendError, Json
from backends.kubernetes.api import Api
from backends.kubernetes.config_sources import CONFIG_MAP, SECRET, ConfigSources
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.objects import Ref, dig, is_leaving
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.plans import Edit
from backends.kubernetes.templates import ConfigUse, config_uses

CLAIM = "PersistentVolumeClaim"
_OF_THE_CLUSTER = {"priorityClassName": "PriorityClass", "runtimeClassName": "RuntimeClass"}
_BUILT_IN = (
    Ref("PriorityClass", "", "system-cluster-critical"),
    Ref("PriorityClass", "", "system-node-critical"),
)
GONE = "does not exist"
REMEDY = "Create what is missing"


@dataclass(frozen=True)
class Lack:
    ref: Ref
    fact: str  # a sentence without its full stop


def needed(workload: Ref, template: Json, own_claims: Sequence[str] = ()) -> dict[Ref, ConfigUse]:
    """Each object that a pod cannot start without. A StatefulSet supplies the volumes in `own_claims`."""
    spec = template["spec"]
    found = {
        workload.beside(kind, name): use
        for kind in (CONFIG_MAP, SECRET)
        for name, use in config_uses(template, kind).items()
        if use.needed
    }
    # The scheduler waits for every claim, even one that no container mounts.
    volumes = (each for each in spec.get("volumes", ()) if each["name"] not in own_claims)
    claims = (dig(each, "persistentVolumeClaim", "claimName") for each in volumes)
    others = [workload.beside(CLAIM, name) for name in claims if name]
    if (account := spec.get("serviceAccountName", "default")) not in ("", "default"):
        others.append(workload.beside("ServiceAccount", account))
    others += [Ref(kind, "", spec[field]) for field, kind in _OF_THE_CLUSTER.items() if spec.get(field)]
    return found | {ref: ConfigUse() for ref in others if ref not in _BUILT_IN}


async def faults(
    api: Api, wanted: Mapping[Ref, ConfigUse], edits: Sequence[Edit] = ()
) -> dict[Ref, str | None]:
    """What is wrong with each, to follow its name. Empty if it is usable, and None if that cannot be told."""
    sources = ConfigSources(api)

    async def fault(ref: Ref, use: ConfigUse) -> str | None:
        try:
            if ref.kind == CONFIG_MAP:
                return _of_config_map(await api.find(ref), use, [each for each in edits if each.ref == ref])
            return await (_of_secret(sources, ref, use) if ref.kind == SECRET else _of_another(api, ref))
        except BackendError:  # A check that cannot be made must not hold up a rollback.
            return None

    return dict(zip(wanted, await gather(*(fault(*each) for each in wanted.items())), strict=True))


async def lacking(api: Api, state: ServiceState, effect: Effect) -> tuple[list[Lack], list[Ref]]:
    """What is known to be missing, and what could not be checked."""
    if effect.scales and not effect.starts_pods:
        return [], []
    own_claims = state.serving.kind.claim_names(state.serving.workload)
    found = await faults(api, needed(state.main.ref, effect.template, own_claims), effect.edits)
    lacks = [
        Lack(ref, f"{ref}, which {effect.revision} needs, {fault}") for ref, fault in found.items() if fault
    ]
    return lacks, [ref for ref, fault in found.items() if fault is None]


def not_checked(state: ServiceState, unknown: Sequence[Ref], *, stops_all: bool) -> list[str]:
    """What the present pods need too is most likely there, so it is named only if no pod will be left."""
    usual = () if stops_all else needed(state.main.ref, state.main.template)
    if not (names := [str(ref) for ref in unknown if ref not in usual]):
        return []
    them, exist = ("it", "it exists") if len(names) == 1 else ("them", "they exist")
    return [f"Not checked: {', '.join(names)}. The new pods need {them}, and I cannot see whether {exist}."]


def consequence(lacks: Sequence[Lack]) -> str:
    return f"{'. '.join(each.fact for each in lacks)}, so new pods could not start."


def refusal(lacks: Sequence[Lack]) -> str:
    return f"{consequence(lacks)} {REMEDY}, then ask again."


def _without(keys: set[str]) -> str:
    return f"has no key {', '.join(sorted(keys))}" if keys else ""


def _of_config_map(item: Json | None, use: ConfigUse, edits: Sequence[Edit]) -> str:
    if item is None:
        return GONE
    values = (item.get("data") or {}) | {each.path[-1]: each.after for each in edits}
    text = {key for key, value in values.items() if value is not None}
    if absent := use.needed_keys - text - set(item.get("binaryData") or ()):
        return _without(absent)
    binary = ", ".join(sorted(use.text_keys - text))
    return f"has {binary} only in `binaryData`, which env cannot read" if binary else ""


async def _of_secret(sources: ConfigSources, ref: Ref, use: ConfigUse) -> str | None:
    if not (await sources.may_watch_secrets(ref.namespace) and (found := await sources.secret(ref))):
        return None
    if found.order is None:
        return GONE
    keys = await sources.keys_of_secret(ref) if use.needed_keys else None
    return _without(use.needed_keys - keys) if keys else ""


async def _of_another(api: Api, ref: Ref) -> str:
    if not (items := await api.items(ref._replace(name=""), fields=f"metadata.name={ref.name}")):
        return GONE
    if ref.kind == CLAIM and is_leaving(items[0]):
        return "is being deleted"
    return "has lost its volume" if dig(items[0], "status", "phase") == "Lost" else ""
