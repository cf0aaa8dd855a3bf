"""Run a scheduled job now, once."""

from typing import Annotated

from backends.contract import RunNow
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.plans import Plan
from bot.domain.replies import NotApplicable, Refusal, call_button
from bot.domain.summaries import stuck_run


class Arguments(ServiceArguments):
    parameters: Annotated[dict[str, str] | None, slots.Parameters()] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service = view.service
    parameters = dict(service.setting(*pair)[:2] for pair in (arguments.parameters or {}).items())
    if not (schedule := (await view.observe()).schedule):
        raise NotApplicable(
            f"{service} is no scheduled job, so it has no runs. To replace its instances, restart it."
        )
    if schedule.stuck and not schedule.overlaps:
        clear = call_button("abort", "Clear the stuck run", call_on(service.target, "abort"))
        raise Refusal(f"{service} runs one at a time. {stuck_run(schedule.stuck, schedule)}", buttons=[clear])
    prepared = await view.prepare(RunNow(parameters=parameters))
    return Plan(
        title=f"Run {service.name}",
        prepared=prepared,
        traits=traits.run(prepared),
        scope=", ".join(["once, now", *map("=".join, parameters.items())]),
        settings=parameters,
        notes=("Its schedule is suspended, and stays so.",) if schedule.suspended else (),
    )


EXAMPLES = (
    "run the mailer job now",
    "rerun last night's mailer with REGION=eu",
    "kick off the mailer cron job",
    "trigger mailer manually",
    "the mailer run failed, retry it",
    "run mailer again",
)

ACTION = ChangeAction(
    name="run",
    summary="Start one run of a CronJob now",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=RunNow,
    is_set_up=lambda config: config.has_jobs,
    plan=plan,
)
