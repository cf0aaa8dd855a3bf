"""Replace every instance, or one, with a fresh one of the same release."""

from datetime import datetime
from typing import Annotated

from backends.contract import Instance, Observation, Restart, RestartInstance, Trouble
from bot.actions import base, slots
from bot.actions.base import ChangeAction
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.plans import Alternative, Plan
from bot.domain.redaction import redact_evidence
from bot.domain.replies import NotApplicable, Piece, Refusal, code, listed
from bot.domain.summaries import recurring, trouble_in

MOST_NAMED = 10


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(unless=slots.Pod)] = None
    environment: Annotated[str | None, slots.Environment(overall=True)] = None
    instance: Annotated[str | None, slots.Pod()] = None


async def plan(arguments: Arguments, view: CoreView) -> Plan:
    service, seen = view.service, await view.observe()
    if arguments.instance:
        return await _one(arguments.instance, seen, view)
    if seen.schedule:
        raise NotApplicable(
            f"{service} is a scheduled job, so it has nothing to restart. To start a run now: ",
            code(f"run {service.name} in {service.environment}"),
        )
    if seen.live.desired == 0:
        raise NotApplicable(
            f"{service} is scaled to zero, so there is nothing to restart. Scale it up instead."
        )
    prepared = await view.prepare(Restart())
    scope = f"its one {seen.noun}" if seen.live.desired == 1 else f"all {seen.live.desired} {seen.noun}s"
    restart = Plan(
        title=f"Restart {service.name}", prepared=prepared, traits=traits.restart(prepared), scope=scope
    )
    instances = tuple(
        each.model_copy(update={"trouble": _loop(each, view.now)}) for each in seen.live.instances
    )
    looping = [each for each in instances if each.trouble]
    if not looping:
        return restart
    cause = trouble_in(seen.live.model_copy(update={"instances": instances}), seen.noun)
    evidence = redact_evidence(await view.explain(looping[0]), view.redact)
    return restart.model_copy(
        update={
            "confirm": f"{cause} They already restart by themselves, so this is unlikely to help, and it "
            "erases the evidence.",
            "log_tail": evidence.log_tail,
            "alternatives": (
                Alternative(label="Roll back instead", call=call_on(service.target, "rollback")),
            ),
        }
    )


async def _one(name: str, seen: Observation, view: CoreView) -> Plan:
    service, noun = view.service, seen.noun
    if not view.handles(RestartInstance):
        raise Refusal(
            f"{service} runs on {service.backend}, where I cannot restart one {noun}. Restart it whole."
        )
    known = {each.name: each for each in seen.instances}
    if name not in known:
        names: list[Piece] = [
            *map(code, list(known)[:MOST_NAMED]),
            *(["more"] if len(known) > MOST_NAMED else []),
        ]
        raise Refusal(f"{name} is no {noun} of {service}. It has ", listed(names or ["none"], "and"), ".")
    prepared = await view.prepare(RestartInstance(name=name))
    serving = [each.name for each in known.values() if each.ready]
    return Plan(
        title=f"Restart one {noun} of {service.name}",
        prepared=prepared,
        traits=traits.restart(prepared),
        confirm=f"It is the only ready {noun}, so nothing serves until a new one is."
        if serving == [name]
        else None,
        notes=(f"Its log goes with it. The other {noun}s are left alone.",),
    )


def _loop(instance: Instance, now: datetime) -> Trouble | None:
    """Why it keeps dying. Between two crashes it may well be ready."""
    if instance.trouble and instance.trouble.kind in ("crash", "oom", "init"):
        return instance.trouble
    if instance.trouble and instance.trouble.kind == "probe" and instance.trouble.hopeless:
        return instance.trouble
    return recurring(instance, now)


EXAMPLES = (
    "bounce the mailer pods",
    "cart is stuck, give it a kick",
    "do a rolling restart of the api",
    "reboot checkout in staging",
    "restart cart",
    "recycle the api pods",
    "mailer needs a restart",
    "turn checkout off and on again",
    "cycle the cart instances",
    "kick the api",
    "roll the checkout pods",
    "mailer is hung restart it",
    "can you get cart restarted?",
    "the api is leaking memory, bounce it",
    "relaunch mailer",
    "refresh the pods of checkout",
    "restart it so it picks up the new config",
    "try restarting cart",
    "power cycle the api",
    "checkout is wedged please restart",
    "reload mailer",
    "we changed its password, so restart the api",
    "cart can't reach the broker any more, restart it",
    "let's bounce it and see if that helps",
    "restart mailer to load the new settings",
    "kill the cart pods so they come back fresh",
)

ACTION = ChangeAction(
    name="restart",
    summary="Replace every instance, or one pod, with a fresh one of the same release",
    arguments=Arguments,
    examples=EXAMPLES,
    needs=Restart,
    plan=plan,
)
