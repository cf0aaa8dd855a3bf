"""Finds a plug-in by the name that the config gives, imports it, and checks what it offers.

No package that the config does not name is ever imported.
"""

import importlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points

from backends.contract import BackendKind, Change, Check, Settings
from backends.redaction import shortened
from bot.actions import from_plugins, slots
from bot.actions.base import Action, Actions, Arguments
from bot.app import plugin_backends
from bot.chat import bot_commands
from bot.config.installed import BadPlugin
from bot.config.settings import Rules
from bot.language.controls import ASK, CANCEL
from bot.language.evaluation import NO_CHANGE
from bot.language.examples import NONE
from bot.mcp import tools

ACTIONS, BACKENDS, CHECKS = "handrail.actions", "handrail.backends", "handrail.checks"
_RESERVED = {
    *bot_commands.VERBS,
    tools.WAIT,
    ASK,
    CANCEL,
    NO_CHANGE,
    NONE,
    "roll",
    "resume",
    "scale-up",
    "scale-down",
}
_NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")


def load(
    plugin: str, actions: Actions, backends: Mapping[str, BackendKind]
) -> tuple[dict[str, Action], dict[str, BackendKind], list[Check]]:
    """What it adds to those that there are. Raises BadPlugin."""
    new_actions: dict[str, Action] = {}
    new_backends: dict[str, BackendKind] = {}
    new_checks: list[Check] = []
    for point in _entry_points(plugin):
        with _blaming(plugin, f"cannot be imported from {point.value}"):
            offered = point.load()
        with _blaming(plugin, f"offers something unusable at {point.value}"):
            if point.group == BACKENDS:
                _check_free(plugin, "backend kind", point.name, {*backends, *new_backends})
                new_backends[point.name] = plugin_backends.adopted(_checked_backend(offered), plugin)
                continue
            for each in offered if isinstance(offered, list | tuple) else [offered]:
                if point.group == CHECKS:
                    if not (isinstance(each, Check) and isinstance(each.needs, tuple)):
                        raise TypeError("it is not a Check of bot.api, with a tuple as its `needs`")
                    named = replace(each, name=f"{each.name} ({plugin})")  # so it replaces none of ours
                    new_checks.append(plugin_backends.adopted_check(named, plugin))
                    continue
                action = _checked_action(each, plugin)
                _check_free(plugin, "action", action.name, {*_RESERVED, *actions, *new_actions})
                new_actions[action.name] = action
    return new_actions, new_backends, new_checks


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _entry_points(plugin: str) -> Sequence[EntryPoint]:
    """A package's, else those of that name. A package comes first, so that no other can stand in for it."""
    importlib.invalidate_caches()  # it may have been installed since the start
    installed = [point for group in (ACTIONS, BACKENDS, CHECKS) for point in entry_points(group=group)]
    found = [point for point in installed if _package(point) == normalized(plugin)] or [
        point for point in installed if point.name == plugin
    ]
    if len(packages := sorted(set(map(_package, found)))) > 1:
        raise BadPlugin(
            f"The plug-in {plugin} is offered by {' and '.join(packages)}. Name one of them instead"
        )
    if not found:
        others = ", ".join(sorted(set(map(_package, installed))))
        raise BadPlugin(
            f"The plug-in {plugin} is not installed, or has no entry point in {ACTIONS}, {BACKENDS} or "
            f"{CHECKS}. "
            "Install it where Handrail runs, or remove it from the list"
            + (f". Installed: {others}" if others else "")
        )
    return found


def _package(point: EntryPoint) -> str:
    return normalized(point.dist.name) if point.dist else ""


@contextmanager
def _blaming(plugin: str, problem: str) -> Iterator[None]:
    try:
        yield
    except BadPlugin:
        raise
    except (Exception, SystemExit) as error:
        cause = shortened(f"{type(error).__name__}: {error}", 300).rstrip(".")
        raise BadPlugin(
            f"The plug-in {plugin} {problem} ({cause}). Fix it, or remove it from the list"
        ) from error


def _check_free(plugin: str, noun: str, name: str, taken: set[str]) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(f'"{name}" is not a name. Use up to 32 lower-case letters, digits, - or _')
    if name in taken:
        raise BadPlugin(
            f"The plug-in {plugin} calls its {noun} `{name}`, and that name is in use. "
            "Rename it, or remove the plug-in from the list"
        )


def _checked_action(offered: object, plugin: str) -> Action:
    if not isinstance(offered, from_plugins.ChangeAction | from_plugins.ReadAction):
        raise TypeError(f"it is a {type(offered).__name__}, not a ChangeAction or ReadAction of bot.api")
    if not issubclass(offered.arguments, Arguments):
        raise TypeError(f"the arguments of {offered.name} do not extend ServiceArguments")
    if isinstance(offered.examples, str):
        raise TypeError(f"the examples of {offered.name} are one string, not a tuple of them")
    needs: object = offered.needs
    if not (needs in (None, "logs") or (isinstance(needs, type) and issubclass(needs, Change))):
        raise TypeError(f'what {offered.name} needs is not "logs" or a subclass of Change')
    action = from_plugins.adopted(offered, plugin)
    by_name = {slot.name: slot for slot in action.slots}
    if bare := [name for name in action.arguments.model_fields if name not in by_name]:
        raise TypeError(f"the argument {bare[0]} of {action.name} is not annotated with a slot")
    for name, kind in (("service", slots.Service), ("environment", slots.Environment)):
        if type(slot := by_name.get(name)) is not kind or not (slot and slot.required):
            raise TypeError(f"{action.name} needs the `{name}` that ServiceArguments has")
    if taken := sorted(by_name.keys() & tools.OWN_ARGUMENTS):
        raise ValueError(f"the argument {taken[0]} of {action.name} has a name that MCP uses")
    keywords = [keyword for slot in action.slots for keyword in slot.keywords]
    if twice := [keyword for keyword in keywords if keywords.count(keyword) > 1]:
        raise ValueError(f'two arguments of {action.name} follow "{twice[0]}"')
    # Found now, since later it would break `help` or the list of tools for everyone.
    if not (action.usage and all(isinstance(each, str) for each in (action.summary, *action.examples))):
        raise TypeError(f"the summary and examples of {action.name} are not text")
    tools.tool_for(action).inputs.model_json_schema()
    return action


def _checked_backend(offered: object) -> BackendKind:
    if not isinstance(offered, BackendKind):
        raise TypeError(f"it is a {type(offered).__name__}, not a BackendKind")
    if not (issubclass(offered.settings, Settings) and issubclass(offered.placement, Settings)):
        raise TypeError("its settings and placement do not extend Settings")
    if taken := sorted(offered.placement.model_fields.keys() & Rules.model_fields.keys()):
        raise ValueError(f"its key `{taken[0]}` is one of Handrail's own")
    return offered
