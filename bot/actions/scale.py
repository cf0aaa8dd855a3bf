"""Change how many instances run: now or at a set time, for good or for a while."""

import math
from datetime import timedelta
from typing import Annotated

from backends.contract import REPLICAS, Scale
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import afterwards, traits
from bot.domain.plans import Plan
from bot.domain.replies import NotApplicable, NothingToDo


class Arguments(ServiceArguments):
    replicas: Annotated[int | str, slots.Replicas()]
    at: Annotated[str | None, slots.Time()] = None
    duration_seconds: Annotated[int | None, slots.Duration(description="Put it back after this")] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service = view.service
    seen = await view.observe()
    if seen.schedule:
        raise NotApplicable(f"{service} is a scheduled job, so it has no replicas. To stop it, suspend it.")
    current = seen.live.desired
    wanted = count(arguments.replicas, current)
    service.check_replicas(wanted)
    prepared = await view.prepare(Scale(replicas=wanted))
    if not prepared.steps:
        raise NothingToDo(
            f"{service} is already set to {wanted} replicas, so there is nothing to change.",
            fields=[REPLICAS],
        )
    scale = Plan(
        title=f"Scale {service.name}",
        prepared=prepared,
        traits=traits.scale(prepared, up=wanted >= current),
        confirm=afterwards.risk_of_scale(current, wanted, canary=bool(seen.canary)),
        replicas=wanted,
        scope=f"to {prepared.after}",
        run_at=slots.Time.next(arguments.at, view.now, view.timezone) if arguments.at else None,
        revert_after=timedelta(seconds=arguments.duration_seconds) if arguments.duration_seconds else None,
    )
    return afterwards.of_scale_down(scale, seen, wanted) if wanted < current else scale


def count(replicas: int | str, current: int) -> int:
    if isinstance(replicas, int):
        return replicas
    if replicas.startswith("x"):
        return math.ceil(round(current * float(replicas[1:]), 6))
    return current + int(replicas) if replicas[0] in "+-" else int(replicas)


EXAMPLES = (
    "add 2 more pods to cart",
    "bump the api to 12 replicas",
    "mailer can't keep up, double it",
    "take checkout down to 3 in staging",
    "scale cart up to 10",
    "give the api 6 instances",
    "we need more capacity on checkout",
    "remove 2 replicas from mailer",
    "halve the cart pods",
    "shrink the api to 2",
    "run 8 copies of checkout",
    "set mailer replicas to 4",
    "cart replicas=5",
    "checkout to 15 pods for 2 hours",
    "increase the api by 3",
    "reduce cart to 1 pod",
    "spin up another mailer instance",
    "scale checkout to zero",
    "make that 10",
    "I want 7 cart pods",
    "api +2",
    "traffic is spiking, scale out checkout",
    "scale the api to 20 at 08:00 for 3h",
    "the queue is backing up, 5 more mailer workers please",
    "checkout needs 9 replicas",
    "drop cart to 2",
    "triple the api",
    "resize mailer to 3",
    "ramp checkout up to 30 for the sale",
    "scale in the api by 1",
    "cart to 6",
    "checkout is overloaded scale it to 14",
    "mailer should have 4 pods",
    "go to 5 replicas",
)

ACTION = ChangeAction(
    name="scale",
    summary="Set or change the number of replicas, optionally for a while or at a later time",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Scale,
    plan=plan,
    yields_to=("replicas",),
)
