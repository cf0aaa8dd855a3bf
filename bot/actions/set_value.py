"""Set one of a service's allowed settings, where it reads it from, for good or for a while."""

from datetime import timedelta
from typing import Annotated

from backends.contract import Prepared, SetValue
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.plans import Plan
from bot.domain.quantities import counted
from bot.domain.replies import NothingToDo, call_button, code


class Arguments(ServiceArguments):
    name: Annotated[str, slots.SettingName()]
    value: Annotated[str, slots.SettingValue()]
    duration_seconds: Annotated[int | None, slots.Duration(description="Put it back after this")] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service = view.service
    name, value, allowed = service.setting(arguments.name, arguments.value)
    await view.catch_up()  # so that `undo` knows the value before this one
    prepared = await view.prepare(SetValue(name=name, value=value, allowed=allowed))
    if not prepared.steps:
        raise await _already(prepared, view)
    return Plan(
        title=f"Set {name} of {service.name}",
        prepared=prepared,
        traits=traits.fix("set", prepared, noun="Setting"),
        scope=f"to {value}",
        settings={name: value},
        revert_after=timedelta(seconds=arguments.duration_seconds) if arguments.duration_seconds else None,
    )


async def _already(prepared: Prepared, view: CoreView) -> NothingToDo:
    """Config can have the value while the instances lack it, as after a `set` of another of its readers."""
    service, fields = view.service, [each.address for each in prepared.differences]
    done = f"{service} already has {prepared.after}, so there is nothing to change."
    if not (source := next((each.source for each in fields if each.source), None)):
        return NothingToDo(done, fields=fields)
    seen, writes = await view.observe(), await view.changes()
    changed = max((each.at for each in writes if set(fields) & set(each.addresses)), default=None)
    starts = [each.ready_since for each in seen.instances if each.ready_since]
    # The platform gives a start in whole seconds, so one in the same second may have come after the change.
    older = sum(start + timedelta(seconds=1) <= changed for start in starts) if changed else 0
    if not older:
        hint = " Pods that started before its config changed read it only after a restart."
        return NothingToDo(done, "" if changed else hint, fields=fields)
    # It is one sentence, since the answer for a group shows only the first of each service.
    return NothingToDo(
        f"{source} already has {prepared.after}, but {counted(older, seen.noun)} of {service} started "
        "before that change and may have the old value until you ask for ",
        code(f"restart {service.name} in {service.environment}"),
        ".",
        buttons=[call_button("restart", "Restart", call_on(service.target, "restart"))],
        fields=fields,
    )


EXAMPLES = (
    "turn off NEW_CART on checkout",
    "set POOL_SIZE to 20 on the api for an hour",
    "enable DEBUG_LOGS for mailer",
    "flip NEW_CART to false",
    "cart RATE_LIMIT=100 please",
    "change the api's LOG_LEVEL to debug",
    "disable the NEW_SEARCH flag",
)

ACTION = ChangeAction(
    name="set",
    summary="Change one feature flag, env variable or config key, optionally for a while",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=SetValue,
    is_set_up=lambda config: bool(config.catalogue.settings),
    set_up_with="services.NAME.settings",
    plan=plan,
    yields_to=("edit", "config"),
)
