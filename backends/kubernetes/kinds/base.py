"""What differs between workload kinds. No I/O: each method reads the raw JSON that it is given."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from backends.contract import Json, Schedule, Stage
from backends.kubernetes.kinds.revisions import Revisions
from backends.kubernetes.objects import Path, dig, selector_of
from backends.kubernetes.rbac import Rule

GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"  # the alphabet of generated names
LONGEST_STEM = 58  # of a generated name


def replica_set_pods(name: str) -> str:
    """The pod pattern of a workload that works through ReplicaSets."""
    stem = f"{name}-"
    if len(stem) + 11 <= LONGEST_STEM:
        return f"{stem}{GENERATED}{{1,10}}-{GENERATED}{{5}}"
    return f"{stem[:LONGEST_STEM]}{GENERATED}{{0,10}}-?{GENERATED}{{5}}"


def pods_in(share: int | str, replicas: int, *, round_up: bool = False) -> int:
    """A rolling update gives a number of pods, or a percentage of them."""
    if not str(share).endswith("%"):
        return int(share)
    return (int(str(share)[:-1]) * replicas + (99 if round_up else 0)) // 100


class WorkloadKind(ABC):
    """The defaults fit a kind that has a replica count and replaces its pods by itself."""

    name: str
    short_name: str  # kubectl's
    api_version: str
    revisions: Revisions
    rules: tuple[Rule, ...]
    template_path: Path = ("spec", "template")
    added_labels: tuple[str, ...] = ("pod-template-hash",)  # by controllers, to their copies of a template
    annotation_prefixes: tuple[str, ...] = ()  # of those that its methods read; the watch drops the rest
    why_unscalable: str | None = None  # follows the workload's name
    keeps_stuck_pods: bool = False  # a broken pod blocks the next rollout until someone deletes it
    scheduled: bool = False  # a new template replaces no pod, and is used from the next run
    tool: str | None = None  # the controller to install, for a kind that a cluster may lack
    restart_path: Path | None = None  # where a time asks for a restart; otherwise the template is stamped

    @property
    def spellings(self) -> tuple[str, ...]:
        word, group = self.name.lower(), self.api_version.rpartition("/")[0]
        return word, f"{word}s", f"{word}.{group}", self.short_name

    @abstractmethod
    def pod_pattern(self, name: str) -> str:
        """Matches the names of that workload's pods. The caller escapes the dots."""

    def selector(self, workload: Json) -> str:
        return selector_of(workload)

    def template(self, workload: Json) -> Json:
        """A copy of its pod template, less what controllers add."""
        return self._cleaned(dig(workload, *self.template_path))

    def revision_template(self, revision: Json) -> Json:
        return self._cleaned(dig(revision, *self.revisions.template_path))

    def is_made_from(self, stored: Json, template: Json) -> bool:
        """Whether a revision's template is this one."""
        return stored == template

    def stage(self, workload: Json) -> Stage | None:
        """For a kind whose controller runs a release in steps."""
        return None

    def schedule(
        self, workload: Json, revisions: Sequence[Json], revision_of: Callable[[Json], str]
    ) -> Schedule | None:
        """For a kind that is `scheduled`."""
        return None

    def template_holder(self, workload: Json) -> tuple[str, str] | None:
        """The kind and name of the object that has its template, if it has none of its own."""
        return None

    def is_current(self, workload: Json, revision: Json) -> bool:
        """Whether the controller takes this revision for the live one, although their templates differ."""
        return False

    def is_standby(self, workload: Json, revision: Json) -> bool:
        """Whether its controller keeps this revision's pods on purpose, and sends them no traffic."""
        return False

    def replicas(self, workload: Json) -> int:
        return int(dig(workload, "spec", "replicas") or 0)

    def available(self, workload: Json) -> int:
        """How many pods have been ready for `minReadySeconds`."""
        return int(dig(workload, "status", "availableReplicas") or 0)

    def suggested_bounds(self, replicas: int) -> tuple[int, int]:
        """For `scale`, in a first config."""
        return min(replicas, 1), max(10, 4 * replicas)

    def is_paused(self, workload: Json) -> bool:
        return False

    def updates_on_delete(self, workload: Json) -> bool:
        return False

    def surges(self, workload: Json) -> bool:
        """Whether a rollout must start a new pod before it may stop an old one."""
        return False

    def why_all_stop(self, workload: Json) -> str | None:
        """Why a rollout stops every pod before a new one is ready. It follows the workload's name."""
        return None

    def claim_names(self, workload: Json) -> list[str]:
        """The volumes for which it makes each pod a claim."""
        return []

    def claims_of(self, workload: Json, pods: range) -> dict[str, Json]:
        """The spec of each claim that it makes for these pods, counted from 0, by the claim's name."""
        return {}

    def claims_deleted(self, workload: Json, before: int, after: int) -> list[str]:
        """The volume claims that go with their pods when the count falls."""
        return []

    def starts_pods_in_order(self, workload: Json) -> bool:
        return False

    def partition(self, workload: Json) -> int:
        """How many pods a rollout is told to leave as they are."""
        return 0

    def is_below_partition(self, workload: Json, pod: Json) -> bool:
        return False

    def is_outdated(self, workload: Json, pod: Json) -> bool:
        """Whether deleting the pod would bring it back on another revision. Only for `keeps_stuck_pods`."""
        return False

    def _cleaned(self, stored: Json) -> Json:
        template: Json = json.loads(json.dumps(stored))
        template.pop("$patch", None)
        metadata = template.setdefault("metadata", {})
        metadata.pop("creationTimestamp", None)
        for label in self.added_labels:
            metadata.get("labels", {}).pop(label, None)
        return template
