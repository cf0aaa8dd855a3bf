"""Silence one service's alerts in Alertmanager, for a day at most."""

from datetime import timedelta
from typing import Annotated

from backends.contract import Silence, Undo
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.plans import Plan
from bot.domain.quantities import span
from bot.domain.replies import Refusal, code


class Arguments(ServiceArguments):
    duration_seconds: Annotated[int, slots.Duration(most=timedelta(hours=24), sample="1h", hint="a duration")]
    alert: Annotated[
        str | None, slots.AlertName(description="Only the alerts of this name", sample="HighErrorRate")
    ] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service, lasts = view.service, timedelta(seconds=arguments.duration_seconds)
    if not view.handles(Silence):
        raise Refusal("I know no Alertmanager to silence that in. Set ", code("alerts.alertmanager.url"), ".")
    if view.options.lift:
        lifting = await view.prepare(Undo(record={"silence": view.options.lift}))
        return Plan(
            title=f"Lift a silence of {service.name}",
            prepared=lifting,
            traits=traits.silence(lifting, lift=True),
        )
    prepared = await view.prepare(Silence(lasts=lasts, alert=arguments.alert))
    return Plan(
        title=f"Silence {arguments.alert or 'the alerts'} of {service.name}",
        prepared=prepared,
        traits=traits.silence(prepared),
        scope=f"for {span(lasts)}",
        notes=("Nobody is paged for these until then. It ends by itself, or when it is undone.",),
    )


EXAMPLES = (
    "mute the checkout alerts for an hour",
    "snooze HighLatency on the api for 30 minutes",
    "silence cart for 2h",
    "stop paging me about mailer for 4 hours",
    "silence this alert",
)

ACTION = ChangeAction(
    name="silence",
    summary="Mute one service's alerts for a while",
    arguments=Arguments,
    examples=EXAMPLES,
    is_set_up=lambda config: bool(config.file.alerts and config.file.alerts.alertmanager),
    set_up_with="alerts.alertmanager.url",
    plan=plan,
)
