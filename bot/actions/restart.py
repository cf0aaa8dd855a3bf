"""Replace every instance with a fresh one of the same release."""

from datetime import datetime, timedelta

from backends.contract import Instance, Restart, Trouble
from bot.actions.base import ChangeAction, ServiceArguments
from bot.actions.view import CoreView
from bot.domain import traits
from bot.domain.calls import call_on
from bot.domain.plans import Alternative, Plan
from bot.domain.redaction import redact_evidence
from bot.domain.replies import Refusal
from bot.domain.summaries import trouble_in

LATELY = timedelta(minutes=5)


async def plan(arguments: ServiceArguments, view: CoreView) -> Plan:
    service, seen = view.service, await view.observe()
    if seen.live.desired == 0:
        raise Refusal(f"{service} is scaled to zero, so there is nothing to restart. Scale it up instead.")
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


def _loop(instance: Instance, now: datetime) -> Trouble | None:
    """Why it keeps dying. Between two crashes it may well be ready."""
    if instance.trouble and instance.trouble.kind in ("crash", "oom", "init"):
        return instance.trouble
    if instance.trouble and instance.trouble.kind == "probe" and instance.trouble.hopeless:
        return instance.trouble
    lately = instance.ready_since is not None and now - instance.ready_since < LATELY
    return instance.last_exit if lately and instance.restarts >= 2 else None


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
    summary="Replace every instance with a fresh one of the same release",
    arguments=ServiceArguments,
    examples=EXAMPLES,
    needs=Restart,
    plan=plan,
)
