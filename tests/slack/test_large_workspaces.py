"""Large workspaces, Enterprise Grid and a dead socket, with Slack's rate limits on."""

import asyncio

import pytest

from bot.sandbox.workspace import BOB, ENTERPRISE, TEAM, Channel, Group, Person
from bot.slack import checks

OTHER = "T0EUROPE00"


@pytest.fixture
async def world(make_world):
    return await make_world(rate_limits=True)


def crowd(world, *, joined):
    workspace = world.slack.workspace
    workspace.people |= {f"W{n:09}": Person(f"W{n:09}", f"person{n}") for n in range(50_000)}
    many = (
        Channel(f"C{n:09}", f"team-{n}", is_member=n >= 10_000 - joined, archived=n < 3000)
        for n in range(10_000)
    )
    workspace.channels = {each.id: each for each in many} | workspace.channels


def throttled(world, method):
    return [call for call in world.slack.calls(method) if call.outcome == "ratelimited"]


@pytest.mark.parametrize("joined", [50, 10_000])
async def test_channels_are_found_by_name_among_ten_thousand(world, joined):
    crowd(world, joined=joined)
    homes = {f"service-{n}": {"channel": f"#team-{9999 - n}"} for n in range(40)}
    await world.start(services=homes, production={"channels": ["#not-joined", "#team-9999"]})
    world.slack.faults.next("users.conversations", "429", retry_after=7)

    assert "service-0" in (await world.card("restart", channel="C000009999")).text
    assert "must be asked for in" in (await world.ask("restart checkout")).text
    findings = await checks.check(world.bot.runtime.config, world.slack.environment)
    assert [each.subject for each in findings if not each.ok] == ["Channel #not-joined in `channels`"]
    assert not world.slack.calls("conversations.list") and not throttled(world, "users.conversations")


async def test_more_people_than_slack_looks_up_in_a_minute_are_all_answered(world):
    crowd(world, joined=250)
    await world.start()
    for n in range(250):
        await world.slack.say(f"W{n:09}", f"C{9999 - n:09}", "@Handrail status checkout")
    await asyncio.sleep(150)
    answers = [each.text for each in world.slack.messages() if each.from_bot and each.thread]
    assert len(answers) == 250 and all("is healthy" in each for each in answers)
    assert len(throttled(world, "users.info")) < 70  # those already under way, and none during the wait


async def test_an_install_for_a_whole_grid(world):
    workspace = world.slack.workspace
    workspace.grid = [TEAM, OTHER]
    for person in workspace.people.values():
        person.enterprise = ENTERPRISE if person.team == TEAM else "E0PARTNER0"
    workspace.people["W0ERIK0000"] = Person("W0ERIK0000", "erik", team=OTHER, enterprise=ENTERPRISE)
    workspace.groups["S0EUROPE00"] = Group("S0EUROPE00", "eu", ["W0ERIK0000", "U0OUTSIDER"], team=OTHER)
    for name, key in (("ops-eu", "C0OPSEU000"), ("incident", "C0INCEU000")):
        workspace.channels[key] = Channel(key, name, team=OTHER, shared=True)
    await world.start(production={"approvers": ["S0EUROPE00", BOB], "channels": ["#ops-eu", "#incident"]})

    card = await world.card("restart checkout", channel="#ops-eu")
    assert "other organisations" in (await world.press("outsider", card, "approve")).text
    assert "succeeded" in (await world.approve(card, "erik")).text
    assert "must be asked for in" in (await world.ask("restart checkout", channel="C0INCEU000")).text
    [failed] = [f for f in await checks.check(world.bot.runtime.config, world.slack.environment) if not f.ok]
    assert "C0INCIDENT, C0INCEU000" in failed.fix


async def test_look_ups_of_one_group_that_come_together_share_a_call(world):
    groups = [Group(f"S{n:09}", f"team-{n}", [BOB]) for n in range(6)]
    world.slack.workspace.groups |= {each.id: each for each in groups}
    await world.start()
    directory, before = world.bot.runtime.directory, len(world.slack.calls("usergroups.users.list"))
    found = await asyncio.gather(*(directory.members(each.id, fresh=True) for each in groups * 10))
    assert found == [{BOB}] * 60
    assert len(world.slack.calls("usergroups.users.list")) - before == 6
