"""Bodies that are too large, too deep or too slow are refused before anything is built from them."""

import asyncio
import json
import tracemalloc
from urllib.parse import quote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends.limits import DEEPEST, TooMuch, check_json
from tests.alerts.webhooks import TOKEN, alert, alerting, send
from tests.mcp.test_mcp import MCP, TOKENS

JSON = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
BEARERS = {"/alerts": TOKEN, "/mcp": TOKENS["AGENT_TOKEN"], "/slack/events": ""}
DEEP = '{"a":' + "[" * 5000 + "]" * 5000 + "}"


@pytest.fixture
async def post(make_world):
    world = await make_world(http=True)
    world.environ |= TOKENS
    await alerting(world, mcp=MCP | {"origins": "https://agents.example"})

    async def post(path, body, **headers):
        given = JSON | {"Authorization": f"Bearer {BEARERS[path]}".strip()} | headers
        return await world.http.post(path, content=body, headers=given)

    post.world = world
    return post


async def test_deep_nesting_is_refused_on_every_route(post):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answers = [await post(path, DEEP) for path in BEARERS]
    answers.append(await post("/slack/events", f"a=b&payload={quote(DEEP)}", **form))
    assert {(each.status_code, "nested more than 64 deep" in each.text) for each in answers} == {(400, True)}
    assert (await post("/slack/events", "a=b&" * 200_000, **form)).status_code == 400
    assert (await post("/mcp", " " * 100_001)).status_code == 413


@pytest.mark.parametrize(
    "alerts",
    [
        ["{}"] * 1_600_000,
        ["{}"] * 19_000,
        ["0"] * 2_400_000,
        ["0"] * 500_000,
        ['""'] * 1_600_000,
        ['"' + "\\\\" * 2_000_000],
    ],
    ids=["objects", "fewer objects", "numbers", "fewer numbers", "strings", "an open string"],
)
async def test_a_flood_of_items_costs_little_memory(post, alerts):
    body = ('{"alerts":[' + ",".join(alerts) + "]}").encode()
    tracemalloc.start()
    try:
        assert (await post("/alerts", body)).status_code == 400
        assert tracemalloc.get_traced_memory()[1] < 80_000_000
    finally:
        tracemalloc.stop()


async def test_a_large_honest_group_is_taken(post):
    await send(post.world, *(alert(service="checkout", pod=f"pod-{number}") for number in range(10_000)))
    await post.world.slack.wait_for("10000 firing")


async def test_a_body_that_never_arrives_is_given_up(post):
    reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(post.world.bot.url).port)
    writer.write(b"POST /slack/events HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
    assert b" 408 " in await reader.readline()
    writer.close()
    await writer.wait_closed()


async def test_only_listed_pages_may_call_mcp(post):
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    origins = {"https://evil.example": 403, "null": 403, "http://localhost.evil.example": 403}
    origins |= {"https://agents.example": 200, "http://localhost:6274": 200}
    assert {each: (await post("/mcp", ping, Origin=each)).status_code for each in origins} == origins


@given(st.text(alphabet='[]{}"\\,:a\n', max_size=300), st.integers(DEEPEST - 2, DEEPEST + 2))
def test_only_real_nesting_counts(words, depth):
    document = ("[" * depth + json.dumps(words) + "]" * depth).encode()
    if depth <= DEEPEST:
        assert check_json(document) is None
    else:
        with pytest.raises(TooMuch, match="nested"):
            check_json(document)
