"""Whether the new pods fit the namespace's limit ranges and quotas, and a node."""

from collections.abc import Iterator
from decimal import Decimal

from backends.cancellation import gather
from backends.contract import BackendError, Json, amount, spelled_size
from backends.kubernetes.foresight.effect import Effect
from backends.kubernetes.objects import Ref, dig, name_of
from backends.kubernetes.observation import ServiceState
from backends.kubernetes.pod_sizes import SIDES, admitted, altered, of_a_pod, rules_of
from backends.kubernetes.rollouts import PlanBuilder
from backends.kubernetes.templates import RESOURCES, containers


async def check(builder: PlanBuilder, effect: Effect) -> tuple[list[str], list[str]]:
    """Why admission is sure to refuse the pods, and then warnings. Usage and nodes may yet change."""
    state, doubts = builder.state, list[str]()
    if effect.scales and not effect.starts_pods:
        return [], []
    sides = [(side, name) for side in SIDES for name in RESOURCES]
    old, new = ({each: of_a_pod(t, *each) for each in sides} for t in (state.main.template, effect.template))
    requests = [name for name in RESOURCES if new["requests", name] > old["requests", name]]

    async def listed(ref: Ref, what: str) -> list[Json] | None:
        try:
            return (await builder.api.listing(ref, cached=True))[0]
        except BackendError:
            doubts.extend([f"Not checked: whether it fits {what}. I cannot list {ref}."] * (old != new))
            return None

    ranges, quotas = await gather(
        listed(state.main.ref.beside("LimitRange"), "the namespace's limit ranges"),
        listed(state.main.ref.beside("ResourceQuota"), "the quota"),
    )
    pod = admitted(effect.template, ranges or ())
    sure = list(dict.fromkeys(_outside_ranges(ranges or [], pod)))
    for quota in quotas or ():
        if not (dig(quota, "spec", "scopes") or dig(quota, "spec", "scopeSelector")):
            for is_sure, words in _against_quota(state, effect, quota, pod):
                (sure if is_sure and ranges is not None else doubts).append(words)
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
        return [], [*sure, *doubts]
    return sure, doubts


def _outside_ranges(ranges: list[Json], pod: Json) -> Iterator[str]:
    for name in RESOURCES:
        each_one = [[amount(dig(c, "resources", side, name)) for side in SIDES] for c in containers(pod)]
        in_all = [[of_a_pod(pod, side, name) or None for side in SIDES]]
        for kind, sizes in (("Container", each_one), ("Pod", in_all)):
            for holder, rule in rules_of(ranges, kind):
                for request, limit in sizes:
                    if bound := _broken(rule, name, request, limit):
                        size = rule[bound][name]
                        yield f"It won't fit LimitRange {holder}, whose {bound} of {name} is {size}."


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


def _against_quota(state: ServiceState, effect: Effect, quota: Json, pod: Json) -> Iterator[tuple[bool, str]]:
    """Each misfit, and whether it is sure: the workload would not fit even with the quota to itself."""
    hard, used = (dig(quota, "status", part) or {} for part in ("hard", "used"))
    serving, count, holder = state.serving, max(effect.count, 1), f"ResourceQuota {name_of(quota)}"
    replaced = serving.active if effect.scales or effect.rolls_out else []
    for key, most in hard.items():
        side, _, name = key.rpartition(".")
        side, counts = side or "requests", key in ("pods", "count/pods")
        if not counts and (side not in SIDES or name not in RESOURCES):
            continue
        if not counts and (bare := [c for c in containers(pod) if not dig(c, "resources", side, name)]):
            yield True, f"{holder} demands {side}.{name} of every container, and {bare[0]['name']} sets none."
            continue
        one, *present = (Decimal(1) if counts else of_a_pod(each, side, name) for each in (pod, *replaced))
        limit = amount(most) or Decimal()
        free, more = limit - (amount(used.get(key)) or Decimal()), one * count - sum(present)

        def spelled(size: Decimal, counts: bool = counts, name: str = name) -> str:
            return str(int(size)) if counts else spelled_size(name, size)

        left = f"{holder} has {spelled(max(free, Decimal()))} of {key} left"
        if more > 0 and one * count > limit:
            yield (
                True,
                f"It won't fit the quota: {holder} allows {most} of {key}, "
                f"and this takes {spelled(one * count)}.",
            )
        elif more > max(free, Decimal()):
            yield False, f"It won't fit the quota: {left}, and this takes {spelled(more)} more."
        elif one > free and effect.rolls_out and replaced and serving.kind.surges(serving.workload):
            yield False, f"The rollout may stall: {left}, too little for a new pod beside the old ones."
