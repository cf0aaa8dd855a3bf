"""Argo Rollouts: like a Deployment, but its controller runs a release in steps."""

from typing import Any

from backends.contract import Json, Stage
from backends.kubernetes.kinds.base import WorkloadKind, replica_set_pods
from backends.kubernetes.kinds.revisions import ReplicaSets
from backends.kubernetes.objects import counted, dig, is_observed, labels_of, one_line
from backends.kubernetes.rbac import READ, Rule

CONTROLLER = "Argo Rollouts"
POD_HASH = "rollouts-pod-template-hash"
_ANNOTATIONS = "rollout.argoproj.io/"
_ANALYSES = (
    ("canary", "currentStepAnalysisRunStatus"),
    ("canary", "currentBackgroundAnalysisRunStatus"),
    ("blueGreen", "prePromotionAnalysisRunStatus"),
    ("blueGreen", "postPromotionAnalysisRunStatus"),
)


class Rollout(WorkloadKind):
    name = "Rollout"
    short_name = "ro"
    api_version = "argoproj.io/v1alpha1"
    tool = CONTROLLER
    revisions = ReplicaSets(_ANNOTATIONS)
    annotation_prefixes = (_ANNOTATIONS,)
    added_labels = (POD_HASH,)
    restart_path = ("spec", "restartAt")
    rules = (
        Rule("argoproj.io", "rollouts", (*READ, "patch"), "follow and change Rollouts"),
        Rule("argoproj.io", "rollouts/status", ("patch",), "promote and abort Rollouts"),
        Rule("argoproj.io", "analysisruns", ("list",), "report a Rollout's analysis"),
        revisions.rule,
    )

    def pod_pattern(self, name: str) -> str:
        return replica_set_pods(name)

    def replicas(self, workload: Json) -> int:
        count = dig(workload, "spec", "replicas")
        return 1 if count is None else int(count)

    def template_holder(self, workload: Json) -> tuple[str, str] | None:
        named = dig(workload, "spec", "workloadRef")
        return (named.get("kind", ""), named.get("name", "")) if named else None

    def is_made_from(self, stored: Json, template: Json) -> bool:
        # The API server fills in a ReplicaSet's defaults, but not a Rollout's.
        return _covers(stored, template)

    def is_current(self, workload: Json, revision: Json) -> bool:
        current = dig(workload, "status", "currentPodHash")
        return is_observed(workload) and current is not None and labels_of(revision).get(POD_HASH) == current

    def is_standby(self, workload: Json, revision: Json) -> bool:
        """Where a Service or a router directs the traffic, pods outlive it by `scaleDownDelaySeconds`.

        The pods of an aborted release do so by `abortScaleDownDelaySeconds`, and for good where that is 0.
        """
        strategy, status = dig(workload, "spec", "strategy") or {}, workload.get("status") or {}
        own, stable = labels_of(revision).get(POD_HASH), status.get("stableRS")
        routed = "blueGreen" in strategy or dig(strategy, "canary", "trafficRouting") is not None
        if not (routed and stable) or own in (stable, dig(status, "blueGreen", "activeSelector")):
            return False
        if own != status.get("currentPodHash"):
            return True
        # Anyone may set `abort`. These two show that the controller has acted on it.
        aborted = status.get("abort") and (status.get("abortedAt") or status.get("phase") == "Degraded")
        return bool(aborted) and not dig(status, "canary", "weights", "canary", "weight")

    def stage(self, workload: Json) -> Stage:
        status, steps = workload.get("status") or {}, steps_of(workload)
        if not is_observed(workload):
            return _stage("running", "has not taken up the latest change yet.", steerable=False)
        if status.get("abort") or str(status.get("message")).startswith("InvalidSpec"):
            why = one_line(str(status.get("message") or "").removeprefix("RolloutAborted:"))
            return _stage("aborted", f"stopped the release{f': {why}' if why else ''}.", steerable=False)
        if status.get("stableRS") in (None, status.get("currentPodHash")):
            return _stage("idle", "finished the release.", steerable=False)
        index = status.get("currentStepIndex") or 0
        where = "is switching to the new pods"
        if index < len(steps):
            where = f"is at step {index + 1} of {len(steps)} ({describe_step(steps[index])})"
        elif not steps and dig(status, "blueGreen", "activeSelector") != status.get("currentPodHash"):
            where = "has not switched to the new pods yet"
        runs = filter(None, (dig(status, *path) for path in _ANALYSES))
        analysis = "".join(f" Analysis {run.get('name')} is {run.get('status')}." for run in runs)
        if _waits_for_a_person(workload, steps[index] if index < len(steps) else {}):
            return _stage("waiting", f"{where}, and waits for someone to promote it.{analysis}")
        return _stage("running", f"{where}.{analysis}")


def steps_of(workload: Json) -> list[Json]:
    return dig(workload, "spec", "strategy", "canary", "steps") or []


def describe_step(step: Json) -> str:
    kind, value = next(iter(step.items()), ("nothing", None))
    if kind == "setWeight":
        return f"weight {value}%"
    if kind == "pause" and (duration := dig(value, "duration")):
        return f"pause for {duration}{'s' if str(duration).isdecimal() else ''}"
    if kind == "setCanaryScale" and (count := dig(value, "replicas")) is not None:
        return counted(count, "new pod")
    return kind


def _stage(state: Any, words: str, *, steerable: bool = True) -> Stage:
    return Stage(controller=CONTROLLER, state=state, detail=f"{CONTROLLER} {words}", steerable=steerable)


def _waits_for_a_person(workload: Json, step: Json) -> bool:
    blue_green = dig(workload, "spec", "strategy", "blueGreen") or {}
    timed = {
        "CanaryPauseStep": dig(step, "pause", "duration") is not None,
        "BlueGreenPause": blue_green.get("autoPromotionEnabled") is not False,
    }
    pauses = dig(workload, "status", "pauseConditions") or ()
    return bool(dig(workload, "spec", "paused")) or not all(timed.get(each.get("reason")) for each in pauses)


def _covers(stored: Any, given: Any) -> bool:
    if isinstance(given, dict):
        return isinstance(stored or {}, dict) and all(_covers(dig(stored, k), v) for k, v in given.items())
    if isinstance(given, list):
        return len(stored or ()) == len(given) and all(map(_covers, stored or (), given))
    return str(stored) == str(given) or not (stored or given)
