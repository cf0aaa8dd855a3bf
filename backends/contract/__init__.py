"""What the bot needs from a platform, in words that fit every platform.

A service binds, per environment, a writer, an observer, and optionally logs and metrics. Backends
report facts and carry out steps. Approval, locking, judging and audit happen above them.

Every model here may be stored as JSON, so a new field needs a default.
"""

from backends.contract.addresses import REPLICAS, SUSPENDED, Address
from backends.contract.base import Clock, FieldPath, Json, SettableClock, Settings, SystemClock, Value
from backends.contract.changes import (
    Abort,
    Allowed,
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
    Resize,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    SetFields,
    SetValue,
    SharedWrite,
    Silence,
    StartCanary,
    Step,
    Suspend,
    Undo,
)
from backends.contract.diagnosis import Cause, Check, Facts, Fix, Inspection, troubles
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
    Silenced,
    Stage,
    Traffic,
    Trouble,
    TroubleKind,
    Variables,
    Version,
)
from backends.contract.protocols import (
    PULL_REQUEST,
    Backend,
    BackendKind,
    Binding,
    Finder,
    Host,
    Logs,
    Metrics,
    Observer,
    PullRequests,
    Silences,
    Snapshots,
    Target,
    WatchEvent,
    Writer,
)
from backends.contract.sizes import amount, spelled_size

__all__ = [
    "PULL_REQUEST",
    "REPLICAS", "SUSPENDED", "Abort", "Address", "Allowed", "AlsoMoved", "Attempt", "Backend", "BackendError",
    "BackendKind", "Binding", "Cause", "Change", "ChangeStatus", "Check", "Clock", "Cohort", "ConfigEdit",
    "ConfigSource", "Coverage", "Deploy", "Difference", "Evidence", "Facts", "FieldPath", "Finder", "Finding",
    "Fix", "Host", "Inspection", "Instance", "Json", "LogSnapshot", "LogStream", "Logs", "Metrics",
    "Observation", "Observer", "Owned", "Planner", "Prepared", "Promote", "PromoteCanary", "PullRequests",
    "Recorder", "Refused", "RemoveCanary", "Resize", "Restart", "RestartInstance", "Restore", "Run", "RunNow",
    "Scale", "Schedule", "SetFields", "SetValue", "SettableClock", "Settings", "SharedWrite", "Silence",
    "Silenced", "Silences",
    "Snapshots", "Stage", "Stale", "StartCanary", "Step", "Suspend", "SystemClock", "Target", "Traffic",
    "Trouble", "TroubleKind", "Unclear", "Undo", "UnknownRevision", "Unreachable", "Value", "Variables",
    "Version", "WatchEvent", "Writer", "amount", "spelled_size", "troubles",
]  # fmt: skip
