"""The objects in which a controller keeps a workload's templates. Each kind says which it uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from backends.contract import Json
from backends.kubernetes.objects import (
    Path,
    annotations_of,
    controller_of,
    created,
    dig,
    labels_of,
    name_of,
    uid_of,
)
from backends.kubernetes.rbac import Rule

REVISION_LABEL = "controller-revision-hash"


class Revisions(Protocol):
    kind: str
    api_version: str
    template_path: Path
    own_pods: bool  # they create the pods; otherwise the workload does
    rule: Rule

    def pods_of(self, revision: Json, pods: Sequence[Json]) -> list[Json]: ...

    def number(self, revision: Json) -> int:
        """Higher for a later rollout."""

    def wants_pods(self, revision: Json) -> bool: ...

    def is_empty(self, revision: Json) -> bool:
        """Known to have no pods, so that the watch need not keep its template."""

    def may_be_reused(self, revision: Json) -> bool:
        """Whether a rollback may have brought it back, so that its own age says nothing."""


@dataclass
class ReplicaSets(Revisions):
    annotation_prefix: str  # under which the workload's controller numbers them

    kind = "ReplicaSet"
    api_version = "apps/v1"
    template_path = ("spec", "template")
    own_pods = True
    rule = Rule("apps", "replicasets", ("list", "watch"), "tell releases apart")

    def pods_of(self, revision: Json, pods: Sequence[Json]) -> list[Json]:
        return [pod for pod in pods if controller_of(pod)["uid"] == uid_of(revision)]

    def number(self, revision: Json) -> int:
        return int(annotations_of(revision).get(f"{self.annotation_prefix}revision", 0))

    def wants_pods(self, revision: Json) -> bool:
        return bool(dig(revision, "spec", "replicas"))

    def is_empty(self, revision: Json) -> bool:
        return not (self.wants_pods(revision) or dig(revision, "status", "replicas"))

    def may_be_reused(self, revision: Json) -> bool:
        return f"{self.annotation_prefix}revision-history" in annotations_of(revision)


class ControllerRevisions(Revisions):
    kind = "ControllerRevision"
    api_version = "apps/v1"
    template_path = ("data", "spec", "template")
    own_pods = False
    rule = Rule("apps", "controllerrevisions", ("list", "watch"), "tell releases apart")

    def pods_of(self, revision: Json, pods: Sequence[Json]) -> list[Json]:
        names = {name_of(revision), labels_of(revision).get(REVISION_LABEL, "")}
        return [pod for pod in pods if labels_of(pod).get(REVISION_LABEL) in names]

    def number(self, revision: Json) -> int:
        return int(revision.get("revision") or 0)

    def wants_pods(self, revision: Json) -> bool:
        return False

    def is_empty(self, revision: Json) -> bool:
        return False

    def may_be_reused(self, revision: Json) -> bool:
        return True


class Jobs(Revisions):
    kind = "Job"
    api_version = "batch/v1"
    template_path = ("spec", "template")
    own_pods = True
    rule = Rule("batch", "jobs", ("list", "watch"), "see how runs end")

    def pods_of(self, revision: Json, pods: Sequence[Json]) -> list[Json]:
        return [pod for pod in pods if controller_of(pod)["uid"] == uid_of(revision)]

    def number(self, revision: Json) -> int:
        return int(created(revision).timestamp())

    def wants_pods(self, revision: Json) -> bool:
        return bool(dig(revision, "status", "active"))

    def is_empty(self, revision: Json) -> bool:
        return False

    def may_be_reused(self, revision: Json) -> bool:
        return False
