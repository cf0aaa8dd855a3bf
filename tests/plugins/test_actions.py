"""A plug-in's action cannot choose its guards, and its mistakes stay its own."""

import asyncio
import sys
from datetime import timedelta
from typing import Annotated

import pytest

from bot import api
from bot.api import ChangeAction, ProposedChange, ReadAction, ServiceArguments, slots


@pytest.fixture
def start(install, world):
    async def start(*actions, **changes):
        install("acme", actions={"all": actions})
        await world.start(plugins=["acme"], **changes)
        await world.recorded("v1")

    return start


def proposing(change, arguments=ServiceArguments, **more):
    async def propose(arguments, view):
        return ProposedChange(verb="Boost", change=change, **more)

    return ChangeAction(name="boost", summary="Boost it", arguments=arguments, propose=propose)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (proposing(api.Scale(replicas=400)), "can run 0 to 40 replicas"),
        (proposing(api.SetFields(fields={("spec", "replicas"): 400})), "has checks of its own"),
        (proposing(api.Deploy(revision="latest")), "needs a fixed revision"),
        (proposing(api.Restart(), revert_after=timedelta(hours=1)), "could not put that back"),
        (proposing(api.Change()), "has no Change change"),
    ],
)
async def test_the_guards_of_the_built_in_change_apply(world, start, action, words):
    await start(action)
    answer = await world.ask("boost checkout")
    assert words in answer.text and not answer.buttons


async def test_a_risky_scale_needs_the_name_typed_and_is_not_self_approved_as_a_scale(world, start):
    await start(proposing(api.Scale(replicas=0)), production={"self_approval": ["scale"]})
    card = await world.card("boost checkout", "bob")
    assert "This stops every instance. The approver types" in card.text
    assert "someone else must approve" in (await world.press("bob", card, "approve")).text


@pytest.mark.parametrize(
    "change",
    [api.Deploy(revision="v2"), api.SetFields(fields={("spec", "template", "metadata", "labels", "a"): "b"})],
)
async def test_an_incident_holds_whatever_replaces_the_release(world, start, change):
    await start(proposing(change))
    await world.slack.say("carol", "#ops", "@Handrail incident start checkout")
    await world.slack.wait_for("Incident:")
    await world.ask("incident hold", "carol")
    assert "are held by" in (await world.ask("boost checkout")).text


async def test_a_crashing_deploy_fails_and_is_rolled_back_as_the_config_says(world, start):
    await start(proposing(api.Deploy(revision="crash")), verify={"on_failure": "rollback"})
    assert "failed after" in (await world.change("boost checkout")).text
    await world.slack.wait_for("Rollback of checkout in production succeeded", timeout=30)


async def test_a_time_slot_schedules_it(world, start):
    class Later(ServiceArguments):
        when: Annotated[str | None, slots.Time()] = None

    await start(proposing(api.Restart(), Later))
    card = await world.card("boost checkout tomorrow at 08:00")
    await world.slack.click("bob", card, "approve")
    await world.slack.until(lambda: "Scheduled." in card.text)
    assert not world.platform.writes


async def raises(view):
    raise ValueError("expected by the test, password=hunter2")


async def exits(view):
    sys.exit("expected by the test")


async def cancels_itself(view):
    raise asyncio.CancelledError("expected by the test")


async def gives_nothing(view):
    return None


async def restores_anything(view):
    return ProposedChange(verb="Restore", change=api.Restore(version=(await view.observe()).live.version))


async def reaches_for_a_writer(view):
    return view.prepare


@pytest.mark.parametrize("kind", ["change", "read"])
@pytest.mark.parametrize(
    "mistake", [raises, exits, cancels_itself, gives_nothing, restores_anything, reaches_for_a_writer]
)
async def test_a_mistake_is_named_and_ends_only_its_own_request(world, start, caplog, mistake, kind):
    about = {"name": "boost", "summary": "Boost it"}
    await start(
        ChangeAction(**about, propose=lambda _, view: mistake(view))
        if kind == "change"
        else ReadAction(**about, read=lambda _, view: mistake(view), report=api.Report)
    )
    card = await world.card("scale checkout to 4")
    answer = await world.ask("boost checkout")
    assert "The plug-in acme failed with" in answer.text and "hunter2" not in answer.text
    assert answer.text.split("reference ")[1][:8] in caplog.text
    assert await world.events(action="boost") == ["refused"]
    assert "succeeded" in (await world.approve(card)).text
    caplog.clear()


async def test_one_that_hangs_is_given_up(world, start):
    await start(ChangeAction(name="boost", summary="Boost", propose=lambda *_: asyncio.Event().wait()))
    asked = await world.slack.say("alice", "#ops", "@Handrail boost checkout")
    assert "did not answer in 45 s" in (await world.answer_to(asked, timeout=60)).text


class Echo(api.Report):
    words: str

    def reply(self):
        return api.say(self.words)


@pytest.mark.parametrize(("needs", "words"), [(None, "<!channel> False"), ("logs", "<!channel> True")])
async def test_a_read_is_plain_text_and_gets_logs_only_if_it_declares_them(world, start, needs, words):
    async def read(arguments, view):
        return Echo(words=f"<!channel> {view.logs is not None}")

    await start(ReadAction(name="peek", summary="Peek", needs=needs, read=read, report=Echo))
    assert (await world.ask("peek checkout")).text == words
    assert await world.events(action="peek") == ["read"]
