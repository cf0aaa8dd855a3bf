from datetime import timedelta

from backends.contract import Prepared
from bot.domain import traits
from bot.domain.calls import Call
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import CardPlan, Plan
from bot.domain.requests import Incoming
from bot.store.tables import Card, Operation

OPS = Place(channel="C0OPS00000")


def operation(name, now, **changes):
    prepared = Prepared(steps=(), before="v1", after="v2", verify="rollout")
    usual = {
        "id": name,
        "origin": name,
        "card": name,
        "service": "checkout",
        "environment": "production",
        "state": "previewed",
        "call": Call(action="deploy", arguments={"service": "checkout"}),
        "plan": Plan(title="Deploy checkout", prepared=prepared, traits=traits.deploy(prepared)),
        "requester": Actor(user="U0ALICE000"),
        "place": OPS,
        "created_at": now,
        "expires_at": now + timedelta(minutes=15),
    }
    return Operation(**usual | changes)


def card_of(operation):
    same = ("id", "origin", "state", "call", "requester", "place", "created_at", "expires_at", "ended_at")
    plan = CardPlan(title=operation.plan.title, waves=((operation.id,),))
    return Card(**{name: getattr(operation, name) for name in same}, plan=plan)


def mention(words="status", thread="1.0"):
    return Incoming(
        kind="message", user="U0ALICE000", channel=OPS.channel, ts="2.0", thread=thread, text=words
    )
