"""Every way in, with the right that it needs. Alice is the requester and the owner of all that is set up."""

from dataclasses import dataclass
from functools import partial

from bot.domain.calls import Call
from bot.domain.meanings import MakeCall
from bot.domain.place import Place
from bot.domain.replies import Button, say
from bot.store import outbox
from tests.alerts.webhooks import alert, send
from tests.operations import test_restores

# The arguments of each action, as an exact command has them and as a tool takes them.
CALLS = {
    "status": ("", {}),
    "diagnose": ("", {}),
    "history": ("", {}),
    "versions": ("", {}),
    "logs": ("", {}),
    "deploy": ("v2 to production", {"revision": "v2", "environment": "production"}),
    "rollback": ("", {}),
    "scale": ("to 5", {"replicas": 5}),
    "restart": ("", {}),
    "promote": ("", {}),
    "abort": ("", {}),
    "resize": ("memory 256Mi", {"memory": "256Mi"}),
    "set": ("POOL=7", {"name": "POOL", "value": "7"}),
    "run": ("", {}),
    "suspend": ("", {}),
    "silence": ("for 1h", {"duration_seconds": 3600}),
}
ACROSS_ENVIRONMENTS = {"versions"}


def arguments(name):
    return ({} if name in ACROSS_ENVIRONMENTS else {"environment": "production"}) | CALLS[name][1]


@dataclass(frozen=True)
class Way:
    right: str
    prepare: object  # given a world, returns a function that makes one person's attempt
    event: str = ""  # what the audit log gains when it works; it can then be done only once
    shows: str = ""  # of a listing, which leaves out what a person may not see and refuses nobody
    covers: tuple = ()


async def nothing(world):
    return None


def typed(words, before=nothing, channel="#ops"):
    async def prepare(world):
        await before(world)
        return lambda user: world.slack.say(user, channel, f"@Handrail {words}")

    return prepare


def slash(words):
    async def prepare(world):
        return lambda user: world.slack.command(user, "#ops", words)

    return prepare


def pressed(action, message):
    async def prepare(world):
        shown = await message(world)
        return lambda user: world.slack.click(user, shown, action, stale=True)

    return prepare


def filled_in(opening, answers):
    """The right is checked when a form opens, or else when it is sent."""

    async def prepare(world):
        open_form = await opening(world)

        async def attempt(user):
            await open_form(user)
            await world.quiet()
            if form := world.slack.modal(user):
                await world.slack.submit(user, form, answers)

        return attempt

    return prepare


def answer(words, before=nothing, channel="#ops"):
    async def message(world):
        await before(world)
        return await world.ask(words, channel=channel)

    return message


def offering(name):
    """Verdicts, alerts and listings all offer a call by this one kind of button."""

    async def message(world):
        call = Call(action=name, arguments={"service": "checkout", **arguments(name)})
        reply = say("An offer.").plus(
            buttons=[Button(action="offer", label="Go", meaning=MakeCall(call=call))]
        )
        async with world.bot.runtime.store.write() as tx:
            await outbox.post(tx, "offer", Place(channel="C0OPS00000"), reply)
        return await world.slack.wait_for("An offer.")

    return message


async def approve(world, card):
    for user in ("bob", "carol")[: world.approvals]:
        await world.slack.click(user, card, "approve")
    await world.quiet()
    return card


def changed(words):
    async def verdict(world):
        return await world.verdict(await approve(world, await world.card(words)))

    return verdict


async def locked(world):
    await world.ask("lock checkout for 1h")


async def incident(world):
    await world.slack.say("alice", "#incident", "@Handrail incident start checkout")
    return await world.slack.wait_for("bound this channel")


async def held(world):
    await incident(world)
    await world.ask("incident hold", channel="#incident")


async def firing(world):
    await send(world, alert(service="checkout"))
    return await world.slack.wait_for("HighErrorRate", button="logs")


async def long_logs(world):
    world.platform.say(
        "checkout", lines=[f"order {number} was accepted from the queue" for number in range(200)]
    )
    return await world.ask("logs checkout")


async def rolled_back(world):
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="crash")
    return await changed("rollback checkout")(world)


async def paused(world):
    world.platform.set_owner("checkout", owner="Argo CD application shop", can_pause=True)
    card = await world.press("alice", await world.ask("deploy checkout v2 to production"), "pause_sync")
    return await world.verdict(await approve(world, card))


async def unsure(world):
    await world.reconfigure(verify={"error_rate": {"max": "2%"}})
    await approve(world, await world.card("deploy checkout and payments idle to production"))
    return await world.slack.wait_for("so the rest waits", timeout=60)


async def restored(world):
    await TIMED(world)
    await test_restores.back_up(world)
    await changed("restart checkout")(world)
    await test_restores.restore(world, running=True, seconds=1)
    return await world.slack.wait_for("restored", button="confirm")


async def charted(world):
    await world.reconfigure(verify={"error_rate": {"max": "2%"}})
    world.skip(minutes=10)
    return await world.ask("status checkout")


async def question(world):
    return await world.ask("scale checkout")


async def home(world):
    await locked(world)
    return world.slack.visit_home


async def shortcut(world):
    await incident(world)
    message = await world.slack.say("alice", "#incident", "the pool is exhausted")
    return lambda user: world.slack.shortcut(user, message, "add_to_timeline")


async def edited(world):
    async def attempt(user):
        message = await world.slack.say(user, "#ops", "one moment")
        await world.slack.edit(message, "@Handrail restart checkout")

    return attempt


CARD, TIMED = answer("restart checkout"), changed("scale checkout to 6 for 2h")
SEVERAL, TIMERS = answer("restart checkout and payments"), answer("scheduled", TIMED)


def of_actions(actions):
    ways = {}
    for name, action in actions.items():
        right, command = "ask" if action.changes else "see", f"{name} checkout {CALLS[name][0]}"
        way = partial(Way, right, shows="production" if name in ACROSS_ENVIRONMENTS else "")
        answers = {"action": name, "service": "checkout", "environment": "production"}
        ways[f"message {name}"] = way(typed(command))
        ways[f"slash {name}"] = way(slash(command))
        ways[f"button {name}"] = way(pressed("offer", offering(name)), covers=("meaning call",))
        if not CALLS[name][1]:
            ways[f"form {name}"] = way(filled_in(slash(""), answers), covers=("meaning request-form",))
    return ways


OTHERS = {
    "message help": Way("member", typed("help")),
    "message pending": Way("see", typed("pending", CARD), shows="Restart checkout"),
    "message scheduled": Way("see", typed("scheduled", TIMED), shows="6 replicas"),
    "message audit": Way("see", typed("audit", locked), shows="locked it"),
    "message locks": Way("see", typed("locks", locked), shows="locked by"),
    "message handover": Way("see", typed("handover", locked), shows="locked by"),
    "message lock": Way("lead", typed("lock checkout"), "locked"),
    "message unlock": Way("lift", typed("unlock checkout", locked), "unlocked"),
    "message incident": Way("see", typed("incident", incident, "#incident")),
    "incident start": Way("lead", typed("incident start checkout", channel="#incident"), "incident"),
    "incident note": Way("see", typed("incident note a note", incident, "#incident")),
    "incident timeline": Way("see", typed("incident timeline", incident, "#incident")),
    "incident hold": Way("lead", typed("incident hold", incident, "#incident"), "incident"),
    "incident release": Way("lift", typed("incident release", held, "#incident"), "incident"),
    "incident end": Way("lift", typed("incident end", incident, "#incident"), "incident"),
    "kind home": Way("see", home, shows="locked by"),
    "kind shortcut": Way("see", shortcut, "note"),
    "an edit": Way("ask", edited),
    "an alert's logs": Way("see", pressed("logs", firing)),
    "press approve": Way("approve", pressed("approve", CARD), "approved"),
    "press deny": Way("withdraw", pressed("deny", CARD), "denied"),
    "press cancel": Way("withdraw", pressed("cancel", CARD), "cancelled"),
    "press stop": Way("withdraw", pressed("stop", unsure), "cancelled"),
    "press confirm": Way("withdraw", pressed("confirm", restored), "confirmed"),
    "press details": Way("see", pressed("details", SEVERAL)),
    "press break_glass": Way(
        "break glass", filled_in(pressed("break_glass", CARD), {"reason": "now"}), "break-glass"
    ),
    "press continue": Way("steer", pressed("continue", unsure), "continued"),
    "press keep": Way("steer", pressed("keep", TIMERS), "kept"),
    "press resume": Way("steer", pressed("resume", paused), "requested", covers=("press resume_anyway",)),
    "press lock": Way("lead", pressed("lock", rolled_back), "locked"),
    "meaning extend": Way("steer", pressed("extend", TIMERS), "extended"),
    "meaning approval-form": Way(
        "approve",
        filled_in(pressed("approve", answer("scale checkout to 0")), {"confirm": "checkout"}),
        "approved",
    ),
    "meaning answer": Way("ask", pressed("choose", question), "requested"),
    "meaning log-page": Way("see", pressed("logs_next", long_logs)),
    "meaning log-file": Way("see", pressed("logs_file", long_logs)),
    "meaning incident": Way("lead", pressed("incident_hold", incident), "incident"),
    "meaning command": Way("lift", pressed("unlock", answer("locks", locked)), "unlocked"),
    "meaning chart": Way("see", pressed("chart", charted)),
}
