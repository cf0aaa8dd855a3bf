"""Stop a scheduled job from starting runs, for good or for a while, or let it start them again."""

from datetime import timedelta
from typing import Annotated

from backends.contract import SUSPENDED, Suspend
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import schedules, traits
from bot.domain.plans import Plan
from bot.domain.replies import NotApplicable, NothingToDo, Refusal


class Arguments(ServiceArguments):
    duration_seconds: Annotated[
        int | None, slots.Duration(description="Resume after this", sample="6h", hint="a duration")
    ] = None
    resume: Annotated[bool | None, slots.Flag(verb="resume", description="True to resume it instead")] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service, resume = view.service, bool(arguments.resume)
    lasts = timedelta(seconds=arguments.duration_seconds) if arguments.duration_seconds else None
    if not (schedule := (await view.observe()).schedule):
        raise NotApplicable(
            f"{service} is no scheduled job, so it has no schedule. To stop it, scale it to 0."
        )
    if resume and lasts:
        raise Refusal("I cannot resume a job for a set time. Resume it, and suspend it again later.")
    await view.history()  # so that the record has the state before this one
    prepared, verb = await view.prepare(Suspend(suspended=not resume)), "Resume" if resume else "Suspend"
    if not prepared.steps:
        raise NothingToDo(
            f"{service} is {'not suspended' if resume else 'suspended already'}.", fields=[SUSPENDED]
        )
    effects = schedules.effects(schedule, view.now, resume=resume, lasts=lasts)
    return Plan(
        title=f"{verb} {service.name}",
        prepared=prepared,
        traits=traits.suspension(prepared, resume=resume),
        notes=tuple(effects) if schedule.suspended == resume else (),  # Otherwise only Git changes.
        revert_after=lasts,
    )


EXAMPLES = (
    "pause the mailer job for 6 hours",
    "resume the mailer cron",
    "disable the mailer schedule",
    "unpause mailer",
    "suspend the mailer cronjob",
)

ACTION = ChangeAction(
    name="suspend",
    summary="Pause a CronJob's schedule, optionally for a while, or resume it",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Suspend,
    is_set_up=lambda config: config.has_jobs,
    plan=plan,
    yields_to=("schedule",),
)
