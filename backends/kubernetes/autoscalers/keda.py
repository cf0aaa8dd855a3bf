"""KEDA, which owns its HPA, and holds a count by an annotation on the ScaledObject."""

from backends.contract import Json
from backends.kubernetes.autoscalers.base import Autoscaler, ScalePlan, ScaleRequest
from backends.kubernetes.objects import Path, Ref, controller_of, labels_of
from backends.kubernetes.plans import Edit, Patch, UndoRecord
from backends.kubernetes.rbac import Rule

_PAUSED_REPLICAS: Path = ("metadata", "annotations", "autoscaling.keda.sh/paused-replicas")


class Keda(Autoscaler):
    kind = "ScaledObject"
    api_version = "keda.sh/v1alpha1"
    tool = "keda"
    rules = (Rule("keda.sh", "scaledobjects", ("get", "list", "patch"), "scale under KEDA"),)
    paths = (_PAUSED_REPLICAS,)

    def name_behind(self, hpa: Json) -> str | None:
        parent = controller_of(hpa)
        return f"KEDA {parent['name']}" if parent.get("kind") == self.kind else None

    def is_expected(self, workload: Json, hpa: Json | None) -> bool:
        # KEDA deletes its HPA while it holds a count.
        return bool((hpa and self.name_behind(hpa)) or labels_of(workload).get("scaledobject.keda.sh/name"))

    def plan(self, ref: Ref, item: Json, request: ScaleRequest) -> ScalePlan:
        count = request.count
        edit = Edit.of(ref, item, _PAUSED_REPLICAS, str(count))
        was = f"a hold at {edit.before}" if edit.before else "KEDA's own count"
        return ScalePlan(
            (Patch(item, (edit,), f"Hold {ref} at {request.after}"),),
            UndoRecord(edits=(edit,), before=was, after=f"a hold at {count}"),
            notes=(f"KEDA holds the count at {count} and stops autoscaling until this is undone.",),
        )
