"""Put a revision live, or on a canary first, or promote what is stable elsewhere."""

from datetime import timedelta
from typing import Annotated

from backends.cancellation import gather
from backends.contract import Deploy, Prepared, PromoteCanary, Restart, StartCanary, Version
from bot.actions import base, slots
from bot.actions.base import ChangeAction
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.history import GOOD, History
from bot.domain.plans import Plan
from bot.domain.quantities import percent
from bot.domain.replies import NotApplicable, NothingToDo, Refusal, call_button, code
from bot.domain.summaries import trouble_in

MOST_CANARIES = 20


class Arguments(base.Arguments):
    service: Annotated[str, slots.Service()]
    revision: Annotated[str | None, slots.Revision()] = None
    environment: Annotated[
        str, slots.Environment(keywords=("to", "in", "on"), sample="production", assumed=False)
    ]
    source: Annotated[
        str | None, slots.Source(description="Instead of a revision: the environment to promote from")
    ] = None
    canary: Annotated[
        int | None, slots.Canary(most=MOST_CANARIES, description="Run only this many new instances")
    ] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service = view.service
    if arguments.canary and not view.handles(StartCanary):
        raise Refusal(f"{service} is on a platform that cannot run a canary. Deploy without one.")
    change, notes = await _change(arguments, view)
    prepared, history = await gather(view.prepare(change), view.records())
    ran_before = prepared.version and history.has_run(prepared.version.release)
    # A barrier or a fallback must be judged on a fresh look. A new release needs neither, and is spared it.
    if ran_before or not history.live or service.rules.verify.on_failure == "rollback":
        history = await view.history()
    if not prepared.steps:
        raise NothingToDo(
            f"{service} already runs {prepared.after}.",
            " To replace its instances, restart it." if view.handles(Restart) else "",
            buttons=[call_button("restart", "Restart", call_on(service.target, "restart"))]
            if view.handles(Restart)
            else [],
        )
    fallback = None
    if service.rules.verify.on_failure == "rollback":
        fallback = _fallback(history)
        if not fallback and not arguments.canary:
            notes += ("No release is known healthy, so a failure cannot be rolled back automatically.",)
    live = history.live.version.revision if history.live else prepared.before
    doubt = view.tags().doubt(prepared.version.revision, live) if prepared.version else None
    verb = "Promote the canary of" if isinstance(change, PromoteCanary) else "Deploy"
    return Plan(
        title=f"{'Deploy a canary of' if arguments.canary else verb} {service.name}",
        prepared=prepared,
        traits=traits.deploy(prepared),
        scope=prepared.after if arguments.canary else "",
        notes=notes,
        warnings=(*filter(None, [doubt]), *_past_of(prepared, history), *await _canary_trouble(change, view)),
        confirm=history.barrier_crossed_by(prepared.version),
        on_failure="remove-canary"
        if arguments.canary and service.rules.verify.on_failure == "rollback"
        else fallback,
    )


async def _change(
    arguments: Arguments, view: CoreView
) -> tuple[Deploy | StartCanary | PromoteCanary, tuple[str, ...]]:
    service = view.service
    if view.options.reading == "promote":
        canary = (await view.observe()).canary
        if not canary or canary.version.revision != arguments.revision:
            raise Refusal(f"{service} has no canary of {arguments.revision} any more. Ask for its status.")
        return PromoteCanary(), ()
    if arguments.source and arguments.revision:
        raise Refusal("Give a revision or an environment to promote from, not both.")
    if arguments.source:
        there = await view.elsewhere(arguments.source)
        release = there.releases[0]
        if release.health == "scheduled":
            raise NotApplicable(
                f"{service.name} has not finished a run of {release.revision} in {arguments.source}, so it "
                "is not promoted. Wait for a run there, or deploy it by name."
            )
        if release.health != "stable" or not there.live or there.live.health == "failed":
            raise Refusal(
                f"{service.name} {release.revision} is not stable in {arguments.source}: it is "
                f"{release.described_health}. Wait until it is, or deploy it by name."
            )
        pinned = _deploy(release.revision, release.version.release, arguments.canary)
        return pinned, (f"This is the very build that is stable in {arguments.source}.",)
    if not arguments.revision or arguments.revision.lower() == "latest":
        raise Refusal(
            "A deploy needs a fixed revision, and ",
            code("latest"),
            " is not one. Name a tag or a commit: ",
            code(f"deploy {service.name} v1.4.2 to {service.environment}"),
        )
    return _deploy(arguments.revision, None, arguments.canary), ()


def _deploy(revision: str, release: str | None, canary: int | None) -> Deploy | StartCanary:
    if canary:
        return StartCanary(revision=revision, release=release, count=canary)
    return Deploy(revision=revision, release=release)


async def _canary_trouble(change: Deploy | StartCanary | PromoteCanary, view: CoreView) -> tuple[str, ...]:
    """A Promote button outlives the verdict that offered it."""
    if not isinstance(change, PromoteCanary) or not (seen := await view.observe()).canary:
        return ()
    if trouble := trouble_in(seen.canary, f"canary {seen.noun}"):
        return (f"The canary is unhealthy now: {trouble}",)
    errors = await view.errors([each.name for each in seen.canary.ready], timedelta(minutes=2))
    if errors and errors.problem:
        return (f"The canary's error rate is unknown now. {errors.problem}",)
    if errors and errors.traffic and errors.too_high:
        rate, limit = percent(errors.traffic.rate), percent(errors.limit)
        return (f"The canary's error rate is {rate} now, above the limit of {limit}.",)
    return ()


def _fallback(history: History) -> Version | None:
    if history.live and history.live.health in GOOD:
        return history.live.version
    return history.last_stable.version if history.last_stable else None


def _past_of(prepared: Prepared, history: History) -> tuple[str, ...]:
    for release in history.releases:
        if prepared.version and release.id == prepared.version.release:
            if release.health == "failed":
                return (f"{release.revision} failed here before: {release.failure}",)
            if release.left:
                return (f"{release.revision} was rolled back from here before.",)
    return ()


EXAMPLES = (
    "ship v2.3.0 of cart to prod",
    "roll the api forward to v1.8.1 in staging",
    "can we get mailer 9c1e4f7 onto staging?",
    "prod: checkout v3.0.2",
    "push checkout v1.2.0 to production",
    "put v5.1 of the api live",
    "release cart 2.4.1 to staging",
    "roll out mailer v0.9.3",
    "upgrade the api to v6.0.0 in prod",
    "update checkout to v2.2.2 on staging",
    "bump cart to v1.7.0",
    "promote checkout from staging to production",
    "promote what's in staging to prod for the api",
    "canary v4.2.0 of checkout on 2 pods",
    "deploy the hotfix v1.0.1 to cart",
    "move mailer to version 3.3.0",
    "switch the api over to v2.0.0",
    "I want checkout v8.1.0 in production",
    "staging should get cart v1.1.0",
    "send build 4f2a9d1 of mailer to staging",
    "go live with checkout v2.0.0",
    "checkout v1.3.0 -> staging",
    "cart v2.5.0 to prod please",
    "tests are green, ship it",
    "v1.6.0 has the fix, get it out to production",
    "set the image of the api to v9.0.1",
    "launch v1.0.0 of mailer in staging",
    "let's try v3.1.0 of cart on staging",
    "deploy the new version",
    "make v2.8.0 the live version of checkout",
    "redeploy the api with v1.2.3",
    "run cart v7.0.0 in staging",
    "api v2.1.0 staging",
    "staging needs mailer v4.4.0",
)

ACTION = ChangeAction(
    name="deploy",
    summary="Put a named revision live, or promote the one that is stable in another environment",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Deploy,
    plan=plan,
    yields_to=("image",),
)
