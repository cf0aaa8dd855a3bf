"""Whether the new pods, and the claims that come with them, fit one ResourceQuota. No I/O."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from backends.contract import Json, amount, spelled_size
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.objects import dig, name_of
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.pod_sizes import SIDES, of_a_pod, shared_sizes
from backends.kubernetes.templates import RESOURCES, containers

_OF_A_CLASS = ".storageclass.storage.k8s.io/"


class Misfit(NamedTuple):
    fact: str  # a full sentence
    remedy: str = ""  # a sentence without its full stop. Only a misfit that is sure has one.


def of_pods(state: ServiceState, effect: Effect, quota: Json, pod: Json) -> list[Misfit]:
    """A misfit is sure if the workload would not fit even with the quota to itself."""
    if (applies := covers(quota, pod)) is False:
        return []
    replaced = state.serving.active if effect.scales or effect.rolls_out else []
    counted = [each for each in replaced if not applies or covers(quota, each) is not False]
    found = list(_against(state, effect, quota, pod, counted))
    if applies or not found:
        return found
    doubt = f"Not checked: whether the scopes of ResourceQuota {name_of(quota)} cover these pods. If they do:"
    return [Misfit(" ".join((doubt, *(each.fact for each in found))))]


def covers(quota: Json, pod: Json) -> bool | None:
    """Whether the pod is in all of the quota's scopes. None if the pod alone does not tell."""
    terms = [{"scopeName": each, "operator": "Exists"} for each in dig(quota, "spec", "scopes") or ()]
    terms += dig(quota, "spec", "scopeSelector", "matchExpressions") or ()
    answers = [_in_scope(term, pod) for term in terms]
    return False if False in answers else None if None in answers else True


def _in_scope(term: Json, pod: Json) -> bool | None:
    spec, scope = pod["spec"], term["scopeName"]
    if scope == "PriorityClass":
        if not (name := spec.get("priorityClassName")):  # Admission may give it the cluster's default class.
            return None
        listed = name in term["values"] if term.get("values") else True
        return listed == (term["operator"] in ("In", "Exists"))
    holders = (spec, *containers(pod))
    sized = any(amount(dig(e, "resources", side, x)) for e in holders for side in SIDES for x in RESOURCES)
    ends = spec.get("activeDeadlineSeconds") is not None
    has_affinity = dig(spec, "affinity", "podAffinity") or dig(spec, "affinity", "podAntiAffinity")
    return {
        "BestEffort": not sized,
        "NotBestEffort": sized,
        "Terminating": ends,
        "NotTerminating": not ends,
        "CrossNamespacePodAffinity": None if has_affinity else False,
        "VolumeAttributesClass": False,  # It covers only claims.
    }.get(scope)


def _against(
    state: ServiceState, effect: Effect, quota: Json, pod: Json, replaced: Sequence[Json]
) -> Iterator[Misfit]:
    serving, count, holder = state.serving, max(effect.count, 1), f"ResourceQuota {name_of(quota)}"
    for key, most in (dig(quota, "status", "hard") or {}).items():
        side, _, name = key.rpartition(".")
        side, counts = side or "requests", key in ("pods", "count/pods")
        if not counts and (side not in SIDES or name not in RESOURCES):
            continue
        # Admission demands nothing of the containers of a pod that has sizes of its own.
        bare = (
            [] if shared_sizes(pod) else [c for c in containers(pod) if not dig(c, "resources", side, name)]
        )
        if bare and not counts:
            yield Misfit(
                f"{holder} demands {side}.{name} of every container, and {bare[0]['name']} sets none.",
                "Set that size in the workload's manifest, or as a default in a LimitRange",
            )
            continue
        one, *present = (Decimal(1) if counts else of_a_pod(each, side, name) for each in (pod, *replaced))
        more = one * count - sum(present)
        if more > 0 and one * count > (amount(most) or 0):
            yield Misfit(
                f"It won't fit the quota: {holder} allows {most} of {key}, "
                f"and this takes {_spelled(key, one * count)}.",
                "Run fewer or smaller pods, or raise the quota",
            )
        elif more > _free(quota, key):
            yield _too_little(quota, key, more)
        elif (
            one > _free(quota, key)
            and effect.rolls_out
            and replaced
            and serving.kind.surges(serving.workload)
        ):
            yield Misfit(
                f"The rollout may stall: {_left(quota, key)}, too little for a new pod beside the old ones."
            )


def limits_claims(quota: Json) -> bool:
    keys = dig(quota, "status", "hard") or ()
    return any(key.endswith(("persistentvolumeclaims", "requests.storage")) for key in keys)


def of_claims(quota: Json, claims: Sequence[Json]) -> Iterator[Misfit]:
    """`claims` are the specs of those that a scale will create."""
    for key in dig(quota, "status", "hard") or ():
        storage_class, _, measure = key.rpartition(_OF_A_CLASS)
        covered = [each for each in claims if storage_class in ("", each.get("storageClassName"))]
        sizes = [amount(dig(each, "resources", "requests", "storage")) or Decimal() for each in covered]
        takes = {"persistentvolumeclaims": Decimal(len(covered)), "requests.storage": sum(sizes, Decimal())}
        if (more := takes.get(measure.removeprefix("count/"))) and more > _free(quota, key):
            yield _too_little(quota, key, more)


def _free(quota: Json, key: str) -> Decimal:
    hard, used = (amount(dig(quota, "status", part, key)) or Decimal() for part in ("hard", "used"))
    return max(hard - used, Decimal())


def _left(quota: Json, key: str) -> str:
    return f"ResourceQuota {name_of(quota)} has {_spelled(key, _free(quota, key))} of {key} left"


def _too_little(quota: Json, key: str, more: Decimal) -> Misfit:
    return Misfit(f"It won't fit the quota: {_left(quota, key)}, and this takes {_spelled(key, more)} more.")


def _spelled(key: str, size: Decimal) -> str:
    name = key.rpartition(".")[2]
    return spelled_size(name, size) if name in (*RESOURCES, "storage") else str(int(size))
