"""The HorizontalPodAutoscaler, whose range is moved to take in the count."""

from dataclasses import replace

from backends.contract import Json
from backends.kubernetes.autoscalers.base import Autoscaler, ScalePlan, ScaleRequest
from backends.kubernetes.objects import Path, Ref, name_of, tool_named, writers_of
from backends.kubernetes.plans import Bound, Edit, Patch, UndoRecord
from backends.kubernetes.rbac import READ, Rule

HPA = "HorizontalPodAutoscaler"
_MINIMUM: Path = ("spec", "minReplicas")
_MAXIMUM: Path = ("spec", "maxReplicas")


class Hpa(Autoscaler):
    kind = HPA
    api_version = "autoscaling/v2"
    tool = None
    rules = (Rule("autoscaling", "horizontalpodautoscalers", (*READ, "patch"), "scale under an HPA"),)
    paths = (_MINIMUM, _MAXIMUM)

    def name_behind(self, hpa: Json) -> str:
        return f"HPA {name_of(hpa)}"

    def is_expected(self, workload: Json, hpa: Json | None) -> bool:
        return True

    def plan(self, ref: Ref, item: Json, request: ScaleRequest) -> ScalePlan:
        count, (low, high) = request.count, range_of(item)
        if not count:
            # With an autoscaler at work, the count that it leaves behind is no reason to ask again.
            off = f"At zero, HPA {ref.name} stays off until someone scales this up again."
            return replace(request.direct("at most"), warnings=(f"{off} Its range stays {low}–{high}.",))
        bound: Bound = "at least" if count >= request.now else "at most"
        new = (count, max(high, count)) if bound == "at least" else (min(low, count), count)
        edits = (Edit.of(ref, item, _MINIMUM, new[0]), Edit.of(ref, item, _MAXIMUM, new[1]))
        after, direct = f"{new[0]}–{new[1]} replicas", request.direct(bound)
        patches: tuple[Patch, ...] = (Patch(item, edits, f"Set HPA {ref.name} to {after}"),)
        if count != request.now:  # an HPA acts only every 15 s, and never from zero
            patches += direct.patches
        undo = UndoRecord(edits=edits, before=f"{low}–{high} replicas", after=after)
        if not request.now:  # the HPA was off, so putting things back means zero again
            undo = direct.undo.model_copy(update={"edits": (*edits, *direct.undo.edits)})
        note = f"HPA {ref.name} decides the count, so its range goes from {low}–{high} to {new[0]}–{new[1]}."
        return ScalePlan(patches, undo, bound, notes=(note,))


def range_of(hpa: Json) -> tuple[int, int]:
    return hpa["spec"].get("minReplicas", 1), hpa["spec"]["maxReplicas"]


def trim_hpa(hpa: Json) -> Json:
    metadata = {
        key: value for key, value in hpa["metadata"].items() if key in ("name", "uid", "ownerReferences")
    }
    last = max(writers_of(hpa, _MINIMUM, _MAXIMUM), key=lambda entry: entry.get("time", ""), default={})
    return {
        "metadata": metadata,
        "tool": tool_named(last),
        "spec": {key: value for key, value in hpa["spec"].items() if key != "metrics"},
    }
