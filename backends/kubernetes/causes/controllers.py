"""The autoscaler, disruption budgets and the sync."""

from collections.abc import Iterator

from backends.contract import Cause, Facts, Fix
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.causes.base import SYNC, objects, template
from backends.kubernetes.objects import Ref, condition, labels_of, name_of, one_line, selects
from backends.kubernetes.ownership import sync_owner_of


def _scaling(count: int) -> Fix:
    return Fix(label=f"Scale to {count}", action="scale", arguments={"replicas": count})


def autoscaler(facts: Facts) -> Iterator[Cause]:
    for hpa in objects(facts, HPA):
        active, limited, most = (
            condition(hpa, "ScalingActive"),
            condition(hpa, "ScalingLimited"),
            hpa["spec"]["maxReplicas"],
        )
        if active.get("status") == "False" and active.get("reason") != "ScalingDisabled":
            yield Cause(
                kind="autoscaler-metrics",
                summary=f"HPA {name_of(hpa)} has no metrics, so it cannot add pods.",
                weight=35,
                evidence=(one_line(active.get("message")),),
                advice="Check the metrics server or adapter, and that the pods have requests.",
                fields={"resources.requests": "down"},
            )
        elif limited.get("reason") == "TooManyReplicas" and most > hpa["spec"].get("minReplicas", 1):
            yield Cause(
                kind="autoscaler-ceiling",
                summary=f"HPA {name_of(hpa)} is at its ceiling of {most} pods, and wants more.",
                weight=58,
                evidence=(one_line(limited.get("message")),),
                fixes=(_scaling(most + max(1, most // 2)),),
            )


def budgets(facts: Facts) -> Iterator[Cause]:
    """One that would allow an eviction once the pods are well only follows from some other cause."""
    labels, every = labels_of(template(facts)), objects(facts, "PodDisruptionBudget")
    ours = [
        each for each in every if "selector" in each["spec"] and selects(each["spec"]["selector"], labels)
    ]
    if len(ours) > 1:
        yield Cause(
            kind="disruption-budget",
            summary=f"Its pods are under several disruption budgets ({', '.join(map(name_of, ours))}), so "
            f"Kubernetes refuses every eviction.",
            weight=29,
            advice="Keep only one.",
        )
    for budget in ours:
        needed, pods = (budget.get("status", {}).get(key, 0) for key in ("desiredHealthy", "expectedPods"))
        if not 0 < pods <= needed:
            continue
        by_count = isinstance(budget["spec"].get("minAvailable"), int) and pods == facts.seen.live.desired
        yield Cause(
            kind="disruption-budget",
            summary=f"PodDisruptionBudget {name_of(budget)} allows no eviction, so it blocks node drains "
            f"and pod restarts.",
            weight=30,
            evidence=(f"It needs {needed} healthy pods, of {pods}.",),
            advice="Run more pods than it needs, or loosen it.",
            fixes=(_scaling(needed + 1),) if by_count else (),
            fields={"replicas": "down"},
        )


def paused(facts: Facts) -> Iterator[Cause]:
    """A pause in the middle of a rollout is the workload's trouble, which the core names."""
    seen = facts.seen
    if seen.paused and not (seen.trouble and seen.trouble.kind == "paused"):
        yield Cause(
            kind="paused",
            summary="Its rollouts are paused, so no deploy, rollback or restart can go out.",
            weight=28,
            advice="Resume it with `kubectl rollout resume`.",
        )


def sync(facts: Facts) -> Iterator[Cause]:
    if not objects(facts, SYNC):
        return
    workload, reporter = objects(facts, SYNC)
    owner = sync_owner_of(
        Ref(workload["kind"], workload["metadata"]["namespace"], name_of(workload)), workload
    )
    if owner and (stuck := owner.why_stuck(reporter, facts.now)):
        yield Cause(
            kind="sync",
            summary=f"{owner} {stuck[0]}, so commits do not reach the cluster.",
            weight=50,
            evidence=(one_line(stuck[1]),),
            advice="Fix that in Git, or end the sync in the controller.",
        )
