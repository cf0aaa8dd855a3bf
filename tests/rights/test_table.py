"""Every command, button and tool, against every kind of person and policy, through the real app."""

import ast
import re
from itertools import count
from pathlib import Path
from typing import get_args

import pytest

from bot.app.registry import built_in
from bot.chat import bot_commands, buttons, incident_commands
from bot.domain import meanings
from bot.mcp.tools import tools
from bot.sandbox.workspace import ALICE, BOB, CAROL, DAVE, ENGINEERS, Person
from tests.alerts.webhooks import TOKEN
from tests.mcp.test_mcp import MCP, TOKENS, connect
from tests.rights import ways

ERIN, FRANK = "U0ERIN0000", "U0FRANK000"
# Alice asks, Bob and Carol approve, Dave may ask too, Erin only reads, and Frank is on no list.
MEMBERS = {"alice", "bob", "carol", "dave", "erin", "frank"}
PEOPLE = ["guest", "outsider", "gone", "frank", "erin", "dave", "alice", "bob", "carol"]
LISTS = {"readers": [ENGINEERS, DAVE, ERIN], "requesters": [ALICE, DAVE]}
POLICIES = {"default": {}, "lists": LISTS, "two approvals": LISTS | {"approvals": 2}}
WAYS = ways.of_actions(built_in().actions) | ways.OTHERS
BY_THE_GATE = re.compile(
    r"Only .* may |cannot use Handrail|someone else must approve|names no person|holds the token|may not act"
)
SOURCE = Path(__file__).parents[2] / "bot"


def holders_of(right, policy):
    """Whose attempt has its effect."""
    approvers = {"bob", "carol"}
    readers, askers = (MEMBERS, MEMBERS) if policy == "default" else (MEMBERS - {"frank"}, {"alice", "dave"})
    return {
        "member": MEMBERS,
        "see": readers,
        "ask": askers,
        "lead": askers | approvers,
        "lift": {"alice"} | approvers,
        "withdraw": {"alice"} | approvers,
        "approve": approvers,
        "steer": set() if policy == "two approvals" else approvers,
        "break glass": {"carol"},
    }[right]


def cases():
    """What can be done only once gets a world for each person who may. The others try first."""
    for name, way in WAYS.items():
        for policy in POLICIES if way.right in ("approve", "steer") else ("default", "lists"):
            allowed = sorted(holders_of(way.right, policy))
            refused = [each for each in PEOPLE if each not in allowed]
            # Carol is like Bob, and under the default policy Erin and Frank are like Dave.
            distinct = [each for each in allowed if each in ("alice", "bob", "dave")] or allowed
            for last in [[each] for each in distinct] if way.event and allowed else [allowed]:
                yield pytest.param(way, policy, refused, last, id=f"{name}, {policy}, {'+'.join(last)}")
                refused = []


async def start(world, policy, **changes):
    for person in (Person(ERIN, "erin"), Person(FRANK, "frank")):
        world.slack.workspace.people[person.id] = person
    world.approvals = POLICIES[policy].get("approvals", 1)
    world.platform.seed("checkout", env={"POOL": "5"})
    service = {"settings": {"POOL": {"min": 1, "max": 9}}, "resources": {"memory": {"max": "1Gi"}}}
    rules = POLICIES[policy] | {"break_glass": [CAROL]}
    world.environ["HANDRAIL_ALERTS_TOKEN"] = TOKEN
    # Any server will do as Alertmanager, since only the gate's answer matters here.
    alerts = {"channel": "C0OPS00000", "alertmanager": {"url": world.slack.url}}
    await world.start(production=rules, services={"checkout": service}, alerts=alerts, **changes)


def said(world, user):
    views = [view for view in [world.slack.home(user)] if view]
    messages = [each for each in world.slack.messages(ephemeral=None) if each.from_bot]
    return {(id(each), each.text): each for each in (*messages, *views)}


@pytest.mark.parametrize(("way", "policy", "refused", "allowed"), list(cases()))
async def test_in_chat(world, way, policy, refused, allowed):
    await start(world, policy)
    attempt = await way.prepare(world)
    for user in (*refused, *allowed):
        await world.quiet()
        last, before, files = (await world.audit())[-1].seq, said(world, user), len(world.slack.files)
        writes, person = len(world.platform.writes), world.slack.workspace.person(user).id
        await attempt(user)
        await world.quiet()
        entries = [each for each in await world.audit() if each.seq > last and each.actor == person]
        news = [message for key, message in said(world, user).items() if key not in before]
        stopped = any(
            each.event == "refused" and BY_THE_GATE.search(each.details["reason"]) for each in entries
        )
        events = {each.event for each in entries}
        if way.shows:
            assert any(way.shows in each.text for each in news) == (user in allowed), user
        elif user in allowed:
            assert not stopped and (
                way.event in events if way.event else news or world.slack.files[files:]
            ), user
        elif way.right == "steer" and user in ("alice", "bob"):
            assert events == {"proposed"} and len(world.platform.writes) == writes, user
        elif (way.right, user) == ("steer", "carol"):  # the second of two
            assert way.event in events
        else:
            assert stopped and events == {"refused"}, user
            assert len(world.platform.writes) == writes and not world.slack.files[files:], user
            assert [each.text for each in news if each.visible_to != person] == [], user


# The holders of the token, the user that the call names, and whether it may see and may ask under the lists.
AGENTS = [
    (None, None, False, False),
    ([], None, False, False),
    (None, ALICE, True, True),
    ([], ERIN, True, False),
    ([], FRANK, False, False),
    ([ALICE, DAVE], None, True, True),
    ([ALICE, BOB], None, True, False),
    ([ENGINEERS], ALICE, True, False),
    ([FRANK], ALICE, False, False),
    ([ALICE], FRANK, False, False),
]


@pytest.mark.parametrize("policy", ["default", "lists"])
async def test_over_mcp(world, policy):
    world.environ |= TOKENS
    await start(world, policy, mcp=MCP)
    numbers = count()
    async with connect(world) as agent, connect(world, "OTHER_TOKEN") as elsewhere:

        async def gets_through(client, name, user):
            arguments = {"service": "checkout", **ways.arguments(name)}
            if world.registry.actions[name].changes:
                arguments["request_id"] = str(next(numbers))
            answer = await client.call_tool(name, arguments | ({"user": user} if user else {}))
            assert "do not fit" not in answer.content[0].text
            if name in ways.ACROSS_ENVIRONMENTS and not answer.is_error:
                return "production" in answer.content[0].text
            return not (answer.is_error and BY_THE_GATE.search(answer.content[0].text))

        for holders, user, sees, asks in AGENTS:
            await world.reconfigure(mcp={"clients": {"agent": {"holders": holders}}})
            for name, action in world.registry.actions.items():
                expected = policy == "default" or (asks if action.changes else sees)
                assert await gets_through(agent, name, user) == expected, (holders, user, name)
        for name in world.registry.actions:
            assert not await gets_through(agent, name, "U0GUEST000")
            assert not await gets_through(elsewhere, name, ALICE)


async def test_a_handle_is_read_only_by_those_who_may_still_see_its_service(world):
    world.environ |= TOKENS
    await start(world, "default", mcp=MCP)
    async with connect(world) as agent:
        handle = (await agent.call_tool("restart", {"service": "checkout"})).structured_content["operation"]
        await world.reconfigure(production=LISTS)
        answer = await agent.call_tool("operation", {"operation": handle, "wait_seconds": 0})
    assert answer.is_error and BY_THE_GATE.search(answer.content[0].text)


ROUTES = {"/alerts": "HANDRAIL_ALERTS_TOKEN", "/locks/checkout": "HANDRAIL_CI_TOKEN", "/mcp": "AGENT_TOKEN"}
OPEN_ROUTES = {"/healthz", "/readyz", "/metrics"}


async def test_each_route_takes_only_its_own_token(world):
    world.environ |= TOKENS | {"HANDRAIL_CI_TOKEN": "ci-token-for-tests"}
    await start(world, "lists", mcp=MCP)
    for path, own in ROUTES.items():
        for variable in (None, *ROUTES.values()):
            headers = {"Authorization": f"Bearer {world.environ[variable]}"} if variable else {}
            answer = await world.http.request("GET" if "locks" in path else "POST", path, headers=headers)
            assert (answer.status_code == 401) == (variable != own), (path, variable)


def calls_of(name):
    for path in SOURCE.rglob("*.py"):
        for node in () if "sandbox" in path.parts else ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", None) == name:
                yield node


def test_every_way_in_has_a_rule():
    """A new command, button, tool or route fails here until it has a row."""
    given = ({each.arg: each.value for each in node.keywords} for node in calls_of("Button"))
    plain = {ast.literal_eval(each["action"]) for each in given if "meaning" not in each}
    kinds = (*get_args(meanings.ButtonMeaning), *get_args(meanings.FormMeaning))
    offered = {
        *(f"message {name}" for name in (*built_in().actions, *bot_commands.VERBS)),
        *(f"incident {name}" for name in incident_commands.VERBS),
        *(f"press {name}" for name in (*plain, *buttons.ON_A_CARD)),
        *(f"meaning {each.model_fields['kind'].default}" for each in kinds),
    }
    assert offered - {*WAYS, *(name for way in WAYS.values() for name in way.covers)} == set()
    assert set(tools(built_in().actions)) == {*ways.CALLS, "operation"}
    routes = {ast.literal_eval(node.args[0]).replace("{service}", "checkout") for node in calls_of("Route")}
    assert routes == {*ROUTES, *OPEN_ROUTES, "/slack/events"}


def test_only_the_gate_asks_who_is_in_a_user_group():
    asking = {path.name for path in SOURCE.rglob("*.py") if "directory.members(" in path.read_text()}
    # The other one finds people to tell, and decides nothing.
    assert asking == {"policy.py", "rerouting.py"}
