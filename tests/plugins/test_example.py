"""The shipped example, through every way in and every guard."""

import ast

import pytest

from tests.mcp.test_mcp import MCP, TOKENS, connect, result
from tests.plugins.conftest import EXAMPLE

pytestmark = pytest.mark.usefixtures("example")


def paused(world):
    return bool(world.platform.workload("checkout", "production").fields.get(("spec", "paused")))


async def test_it_is_short_and_imports_only_the_public_module():
    source = (EXAMPLE / "handrail_pause.py").read_text()
    imported = {node.module for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)}
    assert imported == {"datetime", "typing", "bot.api"}
    assert len(source.splitlines()) + len((EXAMPLE / "pyproject.toml").read_text().splitlines()) < 100


async def test_a_command_is_previewed_approved_applied_once_verified_and_recorded(world):
    await world.start()
    card = await world.card("pause checkout")
    assert "Pause the rollout of checkout in production" in card.text and not paused(world)
    assert "someone else must approve" in (await world.press("alice", card, "approve")).text
    await world.slack.click("carol", card, "approve")
    assert "Pause of checkout in production succeeded" in (await world.approve(card)).text
    assert paused(world) and len(world.platform.writes) == 1
    events = [event for event in await world.events(action="pause") if event != "refused"]
    assert events == ["requested", "previewed", "approved", "started", "succeeded"]
    await world.quiet()  # the second click has its own answer
    assert "nothing to change" in (await world.ask("pause checkout")).text
    assert "3 of 3 pods ready" in (await world.change("unpause checkout")).text and not paused(world)


async def test_it_is_in_help_the_form_and_mcp(world):
    world.environ |= TOKENS
    await world.start(mcp=MCP)
    assert "pause checkout [for 2h]" in (await world.ask("help")).text
    await world.slack.command("alice", "#ops", "")
    answers = {"action": "pause", "service": "payments-api", "environment": "staging"}
    await world.slack.submit("alice", await world.slack.wait_for_modal("alice"), answers)
    await world.slack.wait_for("Pause the rollout of payments-api in staging", button="approve")
    async with connect(world) as client:
        [tool] = [each for each in (await client.list_tools()).tools if each.name == "pause"]
        assert tool.input_schema["properties"]["duration_seconds"]["description"] == "Unpause after this"
        handle = await result(client, "pause", service="checkout")
        assert (handle["state"], paused(world)) == ("previewed", False)
        await world.approve(await world.slack.wait_for("agent agent", button="approve"))
        assert (await result(client, "operation", operation=handle["operation"]))["state"] == "succeeded"


async def test_a_missing_service_is_asked_for(world):
    await world.start()
    question = await world.ask("pause for 1h")
    assert "Which service should I pause?" in question.text
    await world.slack.click("alice", question, "choose")
    await world.slack.wait_for("After 1 h it is put back", button="approve")


async def test_a_timed_pause_ends_by_itself(world):
    await world.start()
    await world.change("pause checkout for 20s")
    await world.slack.wait_for("Put-back of checkout in production succeeded", timeout=60)
    await world.slack.wait_for("End the pause of checkout in production")
    assert not paused(world)


async def test_a_lock_stops_it_before_the_card_and_after_it(world):
    await world.start()
    card = await world.card("pause checkout")
    await world.ask("lock checkout", user="carol")
    assert "is locked by" in (await world.ask("pause checkout")).text
    assert "is locked by" in (await world.press("bob", card, "approve")).text
    assert not world.platform.writes


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"freezes": [{"from": "2000-01-01", "to": "2100-01-01", "timezone": "UTC"}]}, "change freeze"),
        ({"requesters": ["U0CAROL000"]}, "may ask for changes"),
        ({"channels": ["C0INCIDENT"]}, "must be asked for in"),
        ({"read_only": True}, "cannot be applied"),
    ],
)
async def test_policy_applies(world, rules, words):
    await world.start(production=rules)
    answer = await world.ask("pause checkout")
    assert words in answer.text and "approve" not in answer.action_ids


async def test_self_approval_goes_by_its_own_name(world):
    await world.start(production={"self_approval": ["pause", "rollback"]})
    assert "succeeded" in (await world.approve(await world.card("pause checkout", "bob"))).text
    card = await world.card("unpause checkout", "bob")
    assert "someone else must approve" in (await world.press("bob", card, "approve")).text


async def test_what_moved_after_the_preview_is_not_overwritten(world):
    await world.start()
    card = await world.card("pause checkout")
    world.platform.set_fields("checkout", fields={("spec", "paused"): True})
    assert ": stale." in (await world.approve(card)).text and not world.platform.writes
