"""A pod is named as `logs` shows it, or is chosen with a button."""

import asyncio
import re

import pytest

from backends.contract import Instance
from bot.actions.restart import called


@pytest.fixture
async def pods(world):
    await world.start(models={"embedded": {"enabled": True}})
    await world.recorded("v1", service="payments-api")
    return [each.name for each in world.live("payments-api").instances]


@pytest.mark.parametrize(
    "words",
    [
        "restart payments instance {}",
        "restart payments pod {}†",
        "restart instance {}",
        "restart instance payments-api/{}",
        "please bounce pod {} of payments",
    ],
)
async def test_the_name_in_the_logs_restarts_that_pod(world, pods, words):
    short = pods[1].rpartition("-")[2]
    assert re.search(rf"(?<!-){short}", (await world.ask("logs payments")).text)
    assert "succeeded" in (await world.change(words.format(short))).text
    assert set(pods) - {each.name for each in world.live("payments-api").instances} == {pods[1]}


@pytest.mark.parametrize(
    "words",
    [
        "restart payments instance",
        "restart payments pod in production",
        "restart one pod of payments",
        "bounce one of the payments pods",
        "restart payments instance zzzzz",
    ],
)
async def test_without_a_known_name_there_is_a_button_for_each_pod(world, pods, words):
    question = await world.ask(words)
    assert sorted(each.label for each in question.buttons) == sorted(pods), question.text
    await world.slack.click("alice", question, pods[2])
    card = await world.slack.wait_for("", button="approve", after=question)
    assert "Restart one" in card.text and pods[2] in card.text


async def test_of_many_pods_the_answer_says_how_many_are_offered(world, pods):
    await world.change("scale payments to 12")
    await world.change("scale payments to 24")
    question = await world.ask("restart payments instance")
    assert len(question.buttons) == 20 and "20 of 24" in question.text


async def test_the_service_is_asked_for_first(world, pods):
    question = await world.ask("restart instance")
    assert "Which service" in question.text
    assert len((await world.ask("payments", thread=question.thread)).buttons) == len(pods)


async def test_a_short_name_that_several_pods_have_is_asked_about(world, pods, monkeypatch):
    """The platform's names are random, so every pod is made to match."""
    monkeypatch.setattr("bot.actions.restart.called", lambda name, service, instances: list(instances)[:2])
    question = await world.ask("restart payments instance b3f44")
    assert "end in b3f44" in question.text and len(question.buttons) == 2


def test_a_whole_name_wins_and_an_end_matches_only_after_a_hyphen():
    instances = [Instance(name=name, ready=True) for name in ("db-0", "old-db-0", "db-10")]
    assert called("db-0", "db", instances) == instances[:1]
    assert called("0", "db", instances) == instances[:2]
    assert called("cache/0", "db", instances) == []


async def test_a_group_and_a_pod_mean_the_member_that_has_it(world):
    await world.start(groups={"shop": {"services": ["checkout", "payments-api"]}})
    await world.recorded("v1", service="payments-api")
    pod = world.live("payments-api").instances[0].name
    assert "succeeded" in (await world.change(f"restart shop instance {pod}")).text
    assert [each.service for each in world.platform.writes] == ["payments-api"]


async def test_a_rollback_does_not_make_a_failed_restart_of_a_pod_a_success(world, pods):
    await world.change("deploy payments crash to production")
    failed = await world.change(f"restart payments instance {world.live('payments-api').instances[0].name}")
    assert "failed" in failed.text and "succeeded" in (await world.change("rollback payments")).text
    await asyncio.sleep(60)
    assert not [each for each in world.slack.messages() if "has recovered" in each.text]
