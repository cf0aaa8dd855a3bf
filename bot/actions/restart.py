"""Replace every instance, or one, with a fresh one of the same release."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated

from backends.contract import Instance, Observation, Restart, RestartInstance, Trouble
from backends.redaction import redact_evidence
from bot.actions import base, slots
from bot.actions.base import ChangeAction
from bot.actions.slots.texts import WHICH_POD
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.plans import Alternative, Plan
from bot.domain.replies import NotApplicable, Refusal, call_button, code
from bot.domain.summaries import recurring, trouble_in

MOST_OFFERED = 20  # buttons, of the 25 that Slack shows together

ONE_POD = "Only this one pod, by its name or as logs show it. The service may then be left out"


class Arguments(base.Arguments):
    service: Annotated[str | None, slots.Service(unless=slots.Pod)] = None
    environment: Annotated[str | None, slots.Environment(overall=True)] = None
    instance: Annotated[str | None, slots.Pod(description=ONE_POD)] = None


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
    if not known:
        raise NotApplicable(f"{service} has no {noun}s, so there is none to restart.")
    if name == WHICH_POD:
        raise _choice(f"Which {noun} of {service} should I restart?", seen.instances, view)
    if not (found := called(name, service.name, seen.instances)):
        raise _choice(f"{name} is no {noun} of {service}. Which one do you mean?", seen.instances, view)
    if len(found) > 1:
        raise _choice(f"Several {noun}s of {service} end in {name}. Which one do you mean?", found, view)
    name = found[0].name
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


def called(name: str, service: str, instances: Sequence[Instance]) -> list[Instance]:
    """Those with this name, or else those that end in it, which is how logs name them."""
    owner, _, name = name.rpartition("/")
    if owner not in ("", service, "pod"):
        return []
    exact = [each for each in instances if each.name == name]
    return exact or [each for each in instances if each.name.endswith(f"-{name}")]


def _choice(question: str, instances: Sequence[Instance], view: CoreView) -> Refusal:
    offered = sorted(instances, key=lambda each: (each.ready, -each.restarts, each.name))[:MOST_OFFERED]
    buttons = [
        call_button(
            "restart",
            each.name[-60:] + ("" if each.ready else " (not ready)"),
            call_on(view.service.target, "restart", instance=each.name),
        )
        for each in offered
    ]
    if len(offered) == len(instances):
        return Refusal(question, buttons=buttons)
    return Refusal(
        f"{question} These are {len(offered)} of {len(instances)}, the least healthy first. For another: ",
        code(f"restart {view.service.name} instance NAME in {view.service.environment}"),
        buttons=buttons,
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
