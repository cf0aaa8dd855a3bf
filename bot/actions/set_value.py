"""Set one of a service's allowed settings, where it reads it from, for good or for a while."""

from datetime import timedelta
from typing import Annotated

from backends.contract import SetValue
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.plans import Plan
from bot.domain.replies import NothingToDo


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
        raise NothingToDo(
            f"{service} already has {prepared.after}, so there is nothing to change.",
            " Pods that started before its config changed read it only after a restart."
            if any(each.address.source for each in prepared.differences)
            else "",
            fields=(each.address for each in prepared.differences),
        )
    return Plan(
        title=f"Set {name} of {service.name}",
        prepared=prepared,
        traits=traits.fix("set", prepared, noun="Setting"),
        scope=f"to {value}",
        settings={name: value},
        revert_after=timedelta(seconds=arguments.duration_seconds) if arguments.duration_seconds else None,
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
