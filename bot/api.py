"""Handrail's one public module. A plug-in imports from here alone; see docs/plugins.md.

What is named here keeps working in later releases. Every other module is internal.
"""

from typing import TYPE_CHECKING, Any

from backends.contract import (
    Abort,
    Allowed,
    AlsoMoved,
    Attempt,
    Backend,
    BackendError,
    BackendKind,
    Binding,
    Cause,
    Change,
    ChangeStatus,
    Check,
    Clock,
    Cohort,
    Coverage,
    Deploy,
    Difference,
    Evidence,
    Facts,
    FieldPath,
    Finding,
    Fix,
    Host,
    Inspection,
    Instance,
    Json,
    Logs,
    LogSnapshot,
    LogStream,
    Metrics,
    Observation,
    Observer,
    Owned,
    Planner,
    Prepared,
    Promote,
    PromoteCanary,
    Recorder,
    Refused,
    RemoveCanary,
    Resize,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    SetFields,
    Settings,
    SetValue,
    Stage,
    Stale,
    StartCanary,
    Step,
    Suspend,
    Target,
    Traffic,
    Trouble,
    TroubleKind,
    Unclear,
    Undo,
    UnknownRevision,
    Unreachable,
    Version,
    WatchEvent,
    Writer,
)
from bot.actions import slots
from bot.actions.base import Report, ServiceArguments
from bot.actions.from_plugins import ChangeAction, ProposedChange, ReadAction
from bot.actions.view import ServiceView
from bot.domain.replies import Refusal, Reply, block, bold, code, line, note, say, warning

if TYPE_CHECKING:
    from backends.testing import BackendContract as BackendContract
    from backends.testing import World as World

__all__ = [  # noqa: RUF022
    # Declaring an action, for the entry point `handrail.actions`
    "ChangeAction", "ProposedChange", "ReadAction", "Report", "ServiceArguments", "ServiceView", "slots",
    # Answering. A plain string is always shown as plain text.
    "Refusal", "Reply", "block", "bold", "code", "line", "note", "say", "warning",
    # Changes that an action may propose. It may also subclass Change, for a backend of its own.
    "Change", "Deploy", "FieldPath", "Restart", "Scale", "SetFields", "StartCanary",
    # What a platform shows
    "Cohort", "Difference", "Evidence", "Instance", "LogSnapshot", "LogStream", "Observation", "Traffic",
    "Coverage", "Stage", "Trouble", "TroubleKind", "Version",
    # Declaring a backend, for the entry point `handrail.backends`
    "Backend", "BackendKind", "Binding", "Clock", "Finding", "Host", "Logs", "Metrics", "Observer",
    "Settings", "Target", "WatchEvent", "Writer",
    # Writing. Only the built-in actions ask for the last six changes.
    "AlsoMoved", "Attempt", "ChangeStatus", "Json", "Planner", "Prepared", "Recorder", "Step",
    "Abort", "Promote", "PromoteCanary", "RemoveCanary", "Restore", "Undo",
    # The fixes that a backend may handle too. Only the built-in actions ask for them.
    "Allowed", "Resize", "RestartInstance", "RunNow", "SetValue", "Suspend",
    # Declaring a check, for the entry point `handrail.checks`
    "Cause", "Check", "Facts", "Fix", "Inspection",
    # What a backend raises
    "BackendError", "Owned", "Refused", "Stale", "Unclear", "UnknownRevision", "Unreachable",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """The contract tests for a backend. They need pytest, so they are imported only when asked for."""
    if name not in ("BackendContract", "World"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from backends import testing

    return getattr(testing, name)
