"""Let a release that its controller runs in steps go on."""

from backends.contract import Promote
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import Options, call_on
from bot.domain.plans import Plan
from bot.domain.replies import NotApplicable, Refusal, call_button, code
from bot.domain.summaries import trouble_in


async def plan(arguments: ServiceArguments, view: CoreView) -> Plan:
    service, seen = view.service, await view.observe()
    if seen.canary:
        revision = seen.canary.version.revision
        onward = call_on(service.target, "deploy", Options(reading="promote"), revision=revision)
        raise Refusal(
            f"{service} has a canary of {revision}. Promoting it deploys that everywhere.",
            buttons=[call_button("promote", "Preview that", onward, "primary")],
        )
    if not seen.stage:
        raise NotApplicable(
            f"{service} has no canary or staged release to promote. To take the release of another "
            "environment: ",
            code(f"promote {service.name} from ENVIRONMENT to {service.environment}"),
        )
    prepared, trouble = await view.prepare(Promote()), trouble_in(seen.live, f"new {seen.noun}")
    return Plan(
        title=f"Promote {service.name}",
        prepared=prepared,
        traits=traits.promote(prepared),
        warnings=(f"The release is unhealthy now: {trouble}",) if trouble else (),
    )


ACTION = ChangeAction(
    name="promote",
    summary="Let an Argo Rollout that is under way go on to its next step",
    arguments=ServiceArguments,
    embedded=False,
    plan=plan,
)
