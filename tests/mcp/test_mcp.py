"""The official client against the running bot."""

import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

TOKENS = {"AGENT_TOKEN": "agent-token-for-tests", "OTHER_TOKEN": "other-token-for-tests"}
MCP = {
    "channel": "C0OPS00000",
    "clients": {
        "agent": {"token_env": "AGENT_TOKEN", "environments": ["production"], "holders": []},
        "other": {"token_env": "OTHER_TOKEN", "environments": ["staging"]},
    },
}


@pytest.fixture
async def world(make_world):
    world = await make_world()
    world.environ |= TOKENS
    return await world.start(mcp=MCP)


@asynccontextmanager
async def connect(world, token="AGENT_TOKEN"):
    headers = {"Authorization": f"Bearer {TOKENS[token]}"}
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(f"{world.bot.url}/mcp", http_client=http)) as client,
    ):
        yield client


async def result(client, tool, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert not answer.is_error, answer.content
    return answer.structured_content


async def refusal(client, tool, **arguments):
    answer = await client.call_tool(tool, arguments)
    assert answer.is_error
    return answer.content[0].text


async def test_an_agent_asks_for_a_rollback_a_person_approves_and_the_agent_gets_the_evidence(world):
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="crash")
    async with connect(world) as client:
        handle = await result(client, "rollback", service="checkout", reason="crash loop")
        card = await world.slack.wait_for("agent agent", button="approve", channel="#ops")
        assert (handle["state"], handle["before"], handle["after"]) == ("previewed", "crash", "v1")
        waiting = await result(client, "operation", operation=handle["operation"], wait_seconds=0)
        assert not waiting["finished"] and not world.platform.writes

        await world.slack.click("bob", card, "approve")
        done = await result(client, "operation", operation=handle["operation"])
    assert (done["state"], done["approved_by"]) == ("succeeded", ["U0BOB00000"])
    assert "3 of 3 pods ready" in done["summary"]
    assert [entry.actor for entry in await world.audit(event="requested")] == ["mcp:agent"]


async def test_the_tools_are_the_actions_typed_and_none_approves(world):
    async with connect(world) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert set(tools) == {*world.registry.actions, "operation"}
    assert all(tool.output_schema["type"] == "object" for tool in tools.values())
    assert "environment" in tools["deploy"].input_schema["required"]
    assert {name for name, tool in tools.items() if not tool.annotations.read_only_hint} == {
        "deploy",
        "rollback",
        "scale",
        "restart",
        "promote",
        "abort",
        *("resize", "set", "run", "suspend", "silence"),
    }


async def test_reads_answer_at_once_redacted_and_audited(world):
    world.platform.say("checkout", lines=["password=" + "hunter2" * 3, f"sent {TOKENS['OTHER_TOKEN']}"])
    async with connect(world) as client:
        status = await result(client, "status", service="checkout")
        overview = await result(client, "status")
        logs = await result(client, "logs", service="checkout")
        history = await result(client, "history", service="checkout")
    assert (status["revision"], status["ready"], history["entries"][0]["revision"]) == ("v1", 3, "v1")
    assert {each["environment"] for each in overview["services"]} == {"production"}
    assert "password=[redacted]" in logs["text"] and "sent [redacted]" in logs["text"]
    assert [entry.actor for entry in await world.audit(event="read")] == ["mcp:agent"] * 4


async def test_a_retried_call_yields_the_same_card(world):
    async with connect(world) as client:
        handles = await asyncio.gather(
            *(result(client, "scale", service="checkout", replicas="+1") for _ in range(3))
        )
        await world.approve(await world.slack.wait_for(button="approve"))
        handles.append(await result(client, "scale", service="checkout", environment="prod", replicas="+1"))
        assert len({handle["operation"] for handle in handles}) == 1 and world.live().desired == 4
        world.skip(minutes=2)
        assert (await result(client, "scale", service="checkout", replicas="+1"))["after"] == "5 replicas"


async def test_the_person_it_acts_for_is_the_requester(world):
    await world.reconfigure(production={"requesters": ["U0BOB00000"]})
    async with connect(world) as client:
        assert "may ask for changes" in await refusal(
            client, "restart", service="checkout", user="U0DAVE0000"
        )
        await result(client, "restart", service="checkout", user="U0BOB00000")
    card = await world.slack.wait_for("agent agent for @bob")
    assert "someone else must approve" in (await world.press("bob", card, "approve")).text


async def test_a_client_keeps_to_its_environments_its_operations_and_the_schema(world):
    async with connect(world) as client:
        handle = await result(client, "restart", service="checkout")
        assert "checkout" in await refusal(client, "status", service="chekout")
        assert "replicas" in await refusal(client, "scale", service="checkout", replicas="many")
        assert "pause_sync" in await refusal(client, "restart", service="checkout", pause_sync=True)
        with pytest.raises(MCPError, match="no tool") as unknown:
            await client.call_tool("approve", {"operation": handle["operation"]})
        assert unknown.value.code == -32602
    async with connect(world, "OTHER_TOKEN") as client:
        assert "may not act in production" in await refusal(client, "logs", service="checkout")
        assert "no such operation" in await refusal(client, "operation", operation=handle["operation"])


async def test_it_needs_a_token_and_is_off_unless_configured(world):
    assert (await world.http.post("/mcp", json={})).status_code == 401
    assert (
        await world.http.post("/mcp", json={}, headers={"Authorization": "Bearer wrong"})
    ).status_code == 401
    await world.reconfigure(mcp=None)
    assert (await world.http.post("/mcp", json={})).status_code == 404


async def test_an_agent_asks_for_several_changes_and_reads_the_feed(world):
    await world.reconfigure(groups={"shop": {"services": ["checkout", "payments-api"]}})
    await world.recorded("v1", service="payments-api")
    async with connect(world) as client:
        waves = {"service": "shop", "revision": "v2", "environment": "staging then production"}
        assert "may not act in staging" in await refusal(client, "deploy", **waves)
        asked = waves | {"environment": "production"}
        handle = await result(client, "deploy", **asked)
        assert (await result(client, "deploy", **asked))["operation"] == handle["operation"]
        await world.slack.click("bob", await world.slack.wait_for("2 changes", button="approve"), "approve")
        done = await result(client, "operation", operation=handle["operation"])
        assert [each["state"] for each in (done, *done["members"])] == ["succeeded"] * 3

        feed = await result(client, "history", since_seconds=3600)
        assert [each["service"] for each in feed["changes"]] == ["payments-api", "checkout"]
        versions = await result(client, "versions", service="checkout")
        assert [each["environment"] for each in versions["services"][0]["environments"]] == ["production"]
        assert len((await result(client, "rollback", since="1h"))["members"]) == 2
        assert "Name the service" in await refusal(client, "rollback")
        assert "one card holds 30" in await refusal(client, "restart", service=",".join(map(str, range(400))))


async def with_holders(world, holders, **rules):
    await world.reconfigure(mcp={"clients": {"agent": {"holders": holders}}}, production=rules)


@pytest.mark.parametrize("user", [{}, {"user": "U0ALICE000"}])
async def test_a_holder_of_the_token_cannot_approve_what_it_asks_for(world, user):
    await with_holders(world, ["U0BOB00000"])
    async with connect(world) as client:
        await result(client, "restart", service="checkout", **user)
    card = await world.slack.wait_for("agent agent", button="approve")
    await with_holders(world, [])
    assert "You hold the token" in (await world.press("bob", card, "approve")).text
    assert "succeeded" in (await world.approve(card, "carol")).text


@pytest.mark.parametrize("user", [{}, {"user": "U0ALICE000"}])
async def test_with_no_holders_named_a_card_needs_one_more_approver_and_says_why(world, user):
    await with_holders(world, None)
    async with connect(world) as client:
        await result(client, "restart", service="checkout", **user)
    card = await world.slack.wait_for("Needs 2 more", button="approve")
    assert "mcp.clients.agent.holders" in card.text
    await world.slack.click("bob", card, "approve")
    await world.quiet()
    assert not world.platform.writes
    assert "succeeded" in (await world.approve(card, "carol")).text


async def test_it_needs_no_more_where_the_requester_may_approve_anyway(world):
    await with_holders(world, None, self_approval=["restart"])
    async with connect(world) as client:
        await result(client, "restart", service="checkout")
    card = await world.slack.wait_for("agent agent", button="approve")
    assert "one more approver" not in card.text and "succeeded" in (await world.approve(card)).text


async def test_naming_the_person_who_holds_deploys_does_not_pass_the_hold(world):
    for words in ("incident start checkout", "incident hold"):
        await world.slack.say("carol", "#incident", f"@Handrail {words}")
        await world.quiet()
    deploy = {"service": "checkout", "environment": "production", "revision": "v2"}
    async with connect(world) as client:
        assert "are held by" in await refusal(client, "deploy", **deploy, user="U0CAROL000")
