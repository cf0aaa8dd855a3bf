"""What the bot needs from a platform, in words that fit every platform.

A service binds, per environment, a writer, an observer, and optionally logs and metrics. Backends
report facts and carry out steps. Approval, locking, judging and audit happen above them.

Every model here may be stored as JSON, so a new field needs a default.
"""

from backends.contract.base import Clock, FieldPath, Json, Settings, SystemClock, Value
from backends.contract.changes import (
    Abort,
    AlsoMoved,
    Attempt,
    Change,
    ChangeStatus,
    Deploy,
    Planner,
    Prepared,
    Promote,
    PromoteCanary,
    Recorder,
    RemoveCanary,
    Restart,
    Restore,
    Scale,
    SetFields,
    SharedWrite,
    StartCanary,
    Step,
    Undo,
)
from backends.contract.errors import (
    BackendError,
    Owned,
    Refused,
    Stale,
    Unclear,
    UnknownRevision,
    Unreachable,
)
from backends.contract.observations import (
    Cohort,
    ConfigEdit,
    ConfigSource,
    Coverage,
    Difference,
    Evidence,
    Finding,
    Instance,
    LogSnapshot,
    LogStream,
    Observation,
    Run,
    Schedule,
    Stage,
    Traffic,
    Trouble,
    TroubleKind,
    Variables,
    Version,
)
from backends.contract.protocols import (
    Backend,
    BackendKind,
    Binding,
    Host,
    Logs,
    Metrics,
    Observer,
    Target,
    WatchEvent,
    Writer,
)

__all__ = [
    "Abort", "AlsoMoved", "Attempt", "Backend", "BackendError", "BackendKind", "Binding", "Change",
    "ChangeStatus", "Clock", "Cohort", "ConfigEdit", "ConfigSource", "Coverage", "Deploy", "Difference",
    "Evidence", "FieldPath", "Finding", "Host", "Instance", "Json", "LogSnapshot", "LogStream", "Logs",
    "Metrics", "Observation", "Observer", "Owned", "Planner", "Prepared", "Promote", "PromoteCanary",
    "Recorder", "Refused", "RemoveCanary", "Restart", "Restore", "Run", "Scale", "Schedule", "SetFields",
    "Settings", "SharedWrite", "Stage", "Stale", "StartCanary", "Step", "SystemClock", "Target",
    "Traffic", "Trouble", "TroubleKind", "Unclear", "Undo", "UnknownRevision", "Unreachable", "Value",
    "Variables", "Version", "WatchEvent", "Writer",
]  # fmt: skip
