"""The table of workload kinds. A new kind is one file here and one line below."""

from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.kinds.cronjob import CronJob
from backends.kubernetes.kinds.daemonset import DaemonSet
from backends.kubernetes.kinds.deployment import Deployment
from backends.kubernetes.kinds.rollout import Rollout
from backends.kubernetes.kinds.statefulset import StatefulSet

DEFAULT_KIND: WorkloadKind = Deployment()  # of a workload that names none, and of every canary
WORKLOAD_KINDS: dict[str, WorkloadKind] = {
    kind.name: kind
    for kind in (
        DEFAULT_KIND,
        StatefulSet(),
        DaemonSet(),
        Rollout(),
        CronJob(),
    )
}


def kind_spelled(spelling: str) -> WorkloadKind | None:
    """By any name that kubectl takes for it."""
    return next((kind for kind in WORKLOAD_KINDS.values() if spelling.lower() in kind.spellings), None)


def any_of(words: list[str]) -> str:
    """One word for each kind, as a message lists them."""
    return f"{', '.join(words[:-1])} or {words[-1]}"
