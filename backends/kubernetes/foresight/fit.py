"""Whether the new pods fit the namespace's limit ranges and quotas, and a node."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from backends.cancellation import gather
from backends.contract import BackendError, Json, amount, spelled_size
from backends.kubernetes.api import Api
from backends.kubernetes.foresight import quotas
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.foresight.quotas import Misfit
from backends.kubernetes.objects import Ref, dig, name_of
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.pod_sizes import SIDES, admitted, altered, of_a_pod, of_its_containers, rules_of
from backends.kubernetes.templates import RESOURCES, containers


async def check(api: Api, state: ServiceState, effect: Effect) -> tuple[list[Misfit], list[str]]:
    """Why admission is sure to refuse the pods, and then warnings. Usage and nodes may yet change."""
    doubts = list[str]()
    if effect.scales and not effect.starts_pods:
        return [], []
    sides = [(side, name) for side in SIDES for name in RESOURCES]
    old, new = ({each: of_a_pod(t, *each) for each in sides} for t in (state.main.template, effect.template))
    requests = [name for name in RESOURCES if new["requests", name] > old["requests", name]]

    async def listed(ref: Ref, what: str) -> list[Json] | None:
        try:
            return (await api.listing(ref, cached=True))[0]
        except BackendError:
            doubts.extend([f"Not checked: whether it fits {what}. I cannot list {ref}."] * (old != new))
            return None

    ranges, every_quota = await gather(
        listed(state.main.ref.beside("LimitRange"), "the namespace's limit ranges"),
        listed(state.main.ref.beside("ResourceQuota"), "the quota"),
    )
    pod = admitted(effect.template, ranges or ())
    sure = list(dict.fromkeys((*_outside_its_pod(pod), *_outside_ranges(ranges or [], pod))))
    for misfit in (each for quota in every_quota or () for each in quotas.of_pods(state, effect, quota, pod)):
        if misfit.remedy and ranges is not None:
            sure.append(misfit)
        else:
            doubts.append(misfit.fact)
    doubts += await _of_claims(api, state, effect, every_quota or [])
    nodes = (await listed(Ref("Node", ""), "a node") if requests else None) or []
    for name in requests if nodes else ():
        room = max(amount(dig(node, "status", "allocatable", name)) or Decimal() for node in nodes)
        if (needed := of_a_pod(pod, "requests", name)) > room:
            doubts.append(
                f"It won't fit any node: a pod would request {spelled_size(name, needed)} of {name}, and "
                f"the largest has {spelled_size(name, room)}."
            )
    # Where a webhook is seen to change sizes, the template does not say what admission will judge.
    if altered(state.serving.template, state.running(state.main.template), state.container):
        return [], [*(each.fact for each in sure), *doubts]
    return sure, doubts


def consequence(misfits: Sequence[Misfit]) -> str:
    return f"{' '.join(each.fact for each in misfits)} Kubernetes would refuse the pods."


def refusal(misfits: Sequence[Misfit]) -> str:
    return f"{consequence(misfits)} {'. '.join(dict.fromkeys(e.remedy for e in misfits))}, then ask again."


async def _of_claims(api: Api, state: ServiceState, effect: Effect, every_quota: list[Json]) -> list[str]:
    """A claim that an earlier pod left behind is used again, and takes no more of the quota."""
    serving, limiting = state.serving, list(filter(quotas.limits_claims, every_quota))
    claims = serving.kind.claims_of(serving.workload, range(serving.replicas, effect.count))
    if not (effect.scales and claims and limiting):
        return []
    ref = serving.ref.beside("PersistentVolumeClaim")
    try:
        present = set(map(name_of, await api.items(ref)))
    except BackendError:
        return [f"Not checked: whether its new volume claims fit the quota. I cannot list {ref}."]
    new = [spec for name, spec in claims.items() if name not in present]
    return [each.fact for quota in limiting for each in quotas.of_claims(quota, new)]


def _outside_its_pod(pod: Json) -> Iterator[Misfit]:
    """A dry run misses what the pod gets only at admission: default limits, and requests from limits."""
    for name in RESOURCES:
        request, limit = (dig(pod, "spec", "resources", side, name) for side in SIDES)
        largest = max(
            amount(dig(c, "resources", "limits", name)) or Decimal() for c in pod["spec"]["containers"]
        )
        requested = of_its_containers(pod, "requests", name)
        for side, most, size in (("limit", limit, max(largest, requested)), ("request", request, requested)):
            if most and size > (amount(most) or 0):
                yield Misfit(
                    f"The pod as a whole has a {name} {side} of {most}, and its containers would take "
                    f"{spelled_size(name, size)}.",
                    "Raise `spec.resources` of the pod template in the workload's manifest",
                )
                break


def _outside_ranges(ranges: list[Json], pod: Json) -> Iterator[Misfit]:
    for name in RESOURCES:
        each_one = [[amount(dig(c, "resources", side, name)) for side in SIDES] for c in containers(pod)]
        in_all = [[of_a_pod(pod, side, name) or None for side in SIDES]]
        for kind, sizes in (("Container", each_one), ("Pod", in_all)):
            for holder, rule in rules_of(ranges, kind):
                for request, limit in sizes:
                    if bound := _broken(rule, name, request, limit):
                        has = " and ".join(
                            f"a {side} of {spelled_size(name, size)}" if size else f"no {side}"
                            for side, size in (("request", request), ("limit", limit))
                        )
                        yield Misfit(
                            f"It won't fit LimitRange {holder}, whose {bound} of {name} is "
                            f"{rule[bound][name]}: a {kind.lower()} would have {has}.",
                            "Choose a size that the LimitRange allows, or change the LimitRange",
                        )


def _broken(rule: Json, name: str, request: Decimal | None, limit: Decimal | None) -> str | None:
    least, most, ratio = (amount(dig(rule, key, name)) for key in ("min", "max", "maxLimitRequestRatio"))
    default, given = amount(dig(rule, "default", name)), [each for each in (request, limit) if each]
    broken = {
        "max": most and given and max(given) > most,
        "min": least and given and min(given) < least,
        "maxLimitRequestRatio": ratio and request and limit and limit > request * ratio,
        "default": request and limit and limit == default and request > limit,
    }
    return next((bound for bound, is_broken in broken.items() if is_broken), None)
