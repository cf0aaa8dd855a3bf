"""Give the app more or less memory or CPU, for good or for a while."""

from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from backends.contract import Address, Resize, amount, spelled_size
from bot.actions import slots
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.plans import Plan
from bot.domain.replies import NothingToDo, Refusal, code


class Arguments(ServiceArguments):
    memory: Annotated[
        str | None,
        slots.Size(
            description='Such as "512Mi", or "x2"', keywords=("memory", "mem"), hint="a size (memory 512Mi)"
        ),
    ] = None
    cpu: Annotated[str | None, slots.Size(description='Cores, such as "2" or "500m"', sample="2")] = None
    duration_seconds: Annotated[int | None, slots.Duration(description="Put it back after this")] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service, asked = view.service, arguments.model_dump(include={"memory", "cpu"}, exclude_none=True)
    if not asked:
        raise Refusal("Give a size, such as ", code(f"resize {service.name} memory 512Mi"), ".")
    if doubt := arguments.memory and slots.Size(name="memory").doubt(arguments.memory):
        raise Refusal(f"Memory needs its unit, such as {' or '.join(doubt.options)}.")
    for resource in asked:
        service.size_bounds(resource)
    now = (await view.inspect()).sizes
    sizes = {resource: _absolute(resource, size, now.get(resource)) for resource, size in asked.items()}
    for resource, size in sizes.items():
        service.check_size(resource, size)
    prepared = await view.prepare(Resize(**sizes))
    if not prepared.steps:
        paths = (f"resources.{side}.{name}" for name in sizes for side in ("limits", "requests"))
        raise NothingToDo(
            f"{service} already has {prepared.after}, so there is nothing to change.",
            fields=map(Address.in_template, paths),
        )
    cuts = [name for name, size in sizes.items() if (amount(size) or 0) < (amount(now.get(name)) or 0)]
    risk = "be killed for lack of memory" if "memory" in cuts else "be throttled"
    return Plan(
        title=f"Resize {service.name}",
        prepared=prepared,
        traits=traits.fix("resize", prepared),
        scope=f"to {prepared.after}",
        confirm=f"This cuts its {' and '.join(cuts)}, so it may {risk}." if cuts else None,
        sizes=sizes,
        revert_after=timedelta(seconds=arguments.duration_seconds) if arguments.duration_seconds else None,
    )


def _absolute(resource: str, size: str, now: str | None) -> str:
    if not size.startswith("x"):
        return size
    if not (current := amount(now)):
        raise Refusal(f"It has no {resource} set, so there is nothing to multiply. Give a size.")
    return spelled_size(resource, current * Decimal(size[1:]))


EXAMPLES = (
    "give checkout 1Gi of memory",
    "bump the api's cpu to 2 for 4 hours",
    "mailer keeps getting OOM killed, double its memory",
    "raise the memory limit of cart to 768Mi",
    "cart needs more memory",
    "the api needs 2 cores",
    "set checkout memory to 2GB",
    "lower mailer cpu to 500m",
)

ACTION = ChangeAction(
    name="resize",
    summary="Change the memory or CPU of each instance, optionally for a while",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Resize,
    is_set_up=lambda config: any(
        each.rules.resources.memory or each.rules.resources.cpu for each in config.services.values()
    ),
    set_up_with="services.NAME.resources",
    plan=plan,
    yields_to=("edit",),
)
