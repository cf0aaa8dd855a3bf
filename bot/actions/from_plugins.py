"""The actions that a plug-in offers, and how they become ordinary ones.

A plug-in only proposes a change. The plan and its traits are made here, so it cannot choose its guards.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, fields
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from pydantic import ConfigDict, Field, InstanceOf

from backends import contract
from backends.contract import BackendError, Change, Value
from bot.actions import base, deploy, restart, scale, slots
from bot.actions.base import Action, Arguments, Report
from bot.actions.view import CoreView, ServiceView
from bot.domain import traits
from bot.domain.plans import LONGEST_TIMED, Plan
from bot.domain.plugin_faults import checked, contained
from bot.domain.replies import Refusal, Reply

# Each takes a target from Handrail's own records, which is what makes it safe.
_NOT_FOR_PLUGINS = (contract.Restore, contract.Undo, contract.RemoveCanary, contract.PromoteCanary)
# Each has bounds or guards in its own action.
_FIXES = (
    contract.Resize,
    contract.SetValue,
    contract.RestartInstance,
    contract.RunNow,
    contract.Suspend,
    contract.Silence,
)


class ProposedChange(Value):
    """What a plug-in asks the platform for, and its words for the card."""

    model_config = ConfigDict(extra="forbid")

    verb: str  # "Pause the rollout of"; the title adds the service and the environment
    change: InstanceOf[Change]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    confirm: str | None = None  # why the approver must type the service's name
    # Put it back after this long, unless someone has changed it since.
    revert_after: Annotated[timedelta, Field(gt=timedelta(), le=LONGEST_TIMED)] | None = None
    verify_rollout: bool = False  # also wait for the instances and the gates, where a write would do


@dataclass(frozen=True, kw_only=True)
class ChangeAction(Action):
    """`propose` takes an instance of `arguments`. It must change nothing: nobody has approved yet."""

    propose: Callable[[Any, ServiceView], Awaitable[ProposedChange]]


@dataclass(frozen=True, kw_only=True)
class ReadAction(Action):
    """`read` takes an instance of `arguments`, and gives one of `report`. It must change nothing."""

    read: Callable[[Any, ServiceView], Awaitable[Report]]
    report: type[Report]


def adopted(action: ChangeAction | ReadAction, plugin: str) -> Action:
    shared = {field.name: getattr(action, field.name) for field in fields(Action)}
    shared["examples"] = tuple(action.examples)
    if isinstance(action, ChangeAction):
        return base.ChangeAction(**shared, plan=partial(_plan, action, plugin))
    return base.ReadAction(**shared, read=partial(_read, action, plugin), reports=(action.report,))


def _is_an_answer(error: BaseException) -> bool:
    return isinstance(error, Refusal | BackendError)


async def _read(action: ReadAction, plugin: str, arguments: Arguments, view: CoreView) -> Report:
    with contained(plugin, _is_an_answer):
        report = checked(await action.read(arguments, view.public()), action.report)
        checked(report.reply(), Reply)
    return report


async def _plan(action: ChangeAction, plugin: str, arguments: Arguments, view: CoreView) -> Plan:
    with contained(plugin, _is_an_answer):
        proposed = checked(await action.propose(arguments, view.public()), ProposedChange)
        if isinstance(proposed.change, _NOT_FOR_PLUGINS + _FIXES):
            raise TypeError(f"{type(proposed.change).__name__} is only for the built-in actions")
        built_in = _as_built_in(proposed.change, view)
    plan = await (built_in() if built_in else _ordinary_plan(action.name, proposed, view))
    if proposed.revert_after and not (plan.prepared.undo and view.handles(contract.Undo)):
        raise Refusal(f"I could not put that back later on {view.service}. Ask for a lasting {action.name}.")
    time = action.slot(slots.Time)
    at = time and getattr(arguments, time.name)
    return plan.model_copy(
        update={
            "title": f"{proposed.verb} {view.service.name}",
            "traits": plan.traits.model_copy(update={"self_approval": (action.name,)}),
            "confirm": " ".join(filter(None, (plan.confirm, proposed.confirm))) or None,
            "notes": (*proposed.notes, *plan.notes),
            "warnings": (*plan.warnings, *proposed.warnings),
            "run_at": slots.Time.next(at, view.now, view.timezone) if at else None,
            "revert_after": proposed.revert_after,
        }
    )


def _as_built_in(change: Change, view: CoreView) -> Callable[[], Awaitable[Plan]] | None:
    """A change that has an action of its own is planned by it, and so meets its bounds and warnings."""
    names: dict[str, Any] = {"service": view.service.name, "environment": view.service.environment}
    match change:
        case contract.Scale():
            return partial(scale.plan, scale.Arguments(**names, replicas=change.replicas), view)
        case contract.Restart():
            return partial(restart.plan, restart.Arguments(**names), view)
        case contract.Deploy() | contract.StartCanary():
            if change.release:
                raise ValueError("Give the digest or commit as `revision`, so that the card shows it")
            count = change.count if isinstance(change, contract.StartCanary) else None
            return partial(
                deploy.plan, deploy.Arguments(**names, revision=change.revision, canary=count), view
            )
    return None


async def _ordinary_plan(name: str, proposed: ProposedChange, view: CoreView) -> Plan:
    prepared = await view.prepare(proposed.change)
    if not prepared.steps:
        raise Refusal(f"{view.service} already has {prepared.after}, so there is nothing to change.")
    more: dict[str, Any] = {}
    confirm = None
    if prepared.version:  # it puts something live, as a deploy does
        more = {"blocked_by": ("lock", "freeze", "incident"), "in_history": prepared.verify == "rollout"}
        confirm = (await view.history()).barrier_crossed_by(prepared.version)
    if proposed.verify_rollout and prepared.verify == "write":
        more["verify"] = "rollout"
    return Plan(title="", prepared=prepared, traits=traits.ordinary(name, prepared, **more), confirm=confirm)
