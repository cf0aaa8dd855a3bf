"""Stop a release that its controller runs in steps, and go back to the stable instances.

Of a scheduled job, it clears a run that cannot start.
"""

from backends.contract import Abort
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import afterwards, traits
from bot.domain.calls import call_on
from bot.domain.plans import Plan
from bot.domain.replies import NotApplicable, call_button


async def plan(arguments: ServiceArguments, view: CoreView) -> Plan:
    service = view.service
    if (seen := await view.observe()).schedule:
        prepared = await view.prepare(Abort())
        clearing = Plan(title="", prepared=prepared, traits=traits.abort(prepared))
        return clearing.titled(f"Clear the stuck run of {service.name}", noun="Clearing the stuck run")
    if not seen.stage:
        raise NotApplicable(
            f"{service} has no staged release to abort. A rollback stops a rollout or removes a canary.",
            buttons=[call_button("rollback", "Preview rollback", call_on(service.target, "rollback"))],
        )
    prepared = await view.prepare(Abort())
    abort = Plan(
        title=f"Abort the release of {service.name}", prepared=prepared, traits=traits.abort(prepared)
    )
    return afterwards.of_abort(abort, seen)


ACTION = ChangeAction(
    name="abort",
    summary="Stop an Argo Rollout under way and go back to its stable pods, or clear a stuck CronJob run",
    arguments=ServiceArguments,
    embedded=False,
    plan=plan,
)
