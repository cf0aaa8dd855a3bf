"""What the backend needs to know of something that decides a workload's count. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from backends.contract import Json
from backends.kubernetes.kinds import DEFAULT_KIND
from backends.kubernetes.objects import Path, Ref, counted, dig
from backends.kubernetes.plans import REPLICAS, Bound, Edit, Patch, UndoRecord
from backends.kubernetes.rbac import Rule


@dataclass(frozen=True)
class ScalePlan:
    patches: tuple[Patch, ...]  # the first is of the object that decides the count
    undo: UndoRecord
    bound: Bound | None = None  # an autoscaler may go past the count in this direction
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScaleRequest:
    ref: Ref
    workload: Json
    now: int
    count: int

    @property
    def before(self) -> str:
        return counted(self.now, "replica")

    @property
    def after(self) -> str:
        return counted(self.count, "replica")

    def direct(self, bound: Bound | None = None) -> ScalePlan:
        """The plan that sets the workload's own count."""
        edits = (Edit.of(self.ref, self.workload, REPLICAS, self.count),)
        patch = Patch(self.workload, edits, f"Scale {self.ref} to {self.after}", bound)
        return ScalePlan((patch,), UndoRecord(edits=edits, before=self.before, after=self.after))


class Autoscaler(Protocol):
    kind: str  # of its objects
    api_version: str
    tool: str | None  # what `role_rules` knows its rules by; None for one that every cluster has
    rules: tuple[Rule, ...]
    paths: tuple[Path, ...]  # that its plans set

    def name_behind(self, hpa: Json) -> str | None:
        """What to call it, if this HPA is its own."""

    def is_expected(self, workload: Json, hpa: Json | None) -> bool:
        """Whether a scale must fail when its objects cannot be listed."""

    def plan(self, ref: Ref, item: Json, request: ScaleRequest) -> ScalePlan:
        """How to make its object, `item`, keep the count."""


def scaled_by(scaler: Json) -> tuple[str, str]:
    """The kind and name of the workload that an autoscaler's object scales."""
    target = dig(scaler, "spec", "scaleTargetRef") or {}
    return target.get("kind", DEFAULT_KIND.name), target.get("name", "")


def scaler_of(workload: Ref, scalers: Iterable[Json]) -> Json | None:
    return next((each for each in scalers if scaled_by(each) == (workload.kind, workload.name)), None)
