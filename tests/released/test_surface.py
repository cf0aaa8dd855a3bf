"""Nothing that the release offered is gone or stricter. Additions pass."""

import pytest
from pydantic import create_model

from tests.released import LATEST, folder_of, snapshot, surface
from tests.released.api import describe, public_api
from tests.released.schemas import losses

RELEASES = sorted(each.name.removeprefix("commit_") for each in folder_of(LATEST).parent.glob("commit_*"))


def of_each_release(name):
    """Gives a test, as `old`, the snapshot of that name from each release that has one."""
    found = {release: old for release in RELEASES if (old := snapshot(release, name))}
    assert LATEST in found
    return pytest.mark.parametrize("old", list(found.values()), ids=list(found))


def differences(old, new, at=""):
    """Where `new` lacks a key of `old`, or has another value for it. A `required` list may only shrink."""
    if at.endswith("/required") and isinstance(old, list):
        return [f"{at} now has {name}" for name in new if name not in old]
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{at} was {old!r} and is {new!r}"]
    return [
        line
        for key, value in old.items()
        for line in (differences(value, new[key], f"{at}/{key}") if key in new else [f"{at}/{key} is gone"])
    ]


@pytest.fixture
async def world(make_world):
    world = await make_world(http=True)
    await surface.start(world)
    return world


@of_each_release("config")
def test_the_config_schema(old):
    assert losses(old, surface.config_schema()) == []


@of_each_release("command_line")
def test_the_commands_and_their_flags(old):
    new = surface.command_line()
    assert [line for name in old for line in losses(old[name], new.get(name, False), name)] == []


@of_each_release("chart")
def test_the_charts_values_and_their_defaults(old):
    assert differences(old, surface.chart_values()) == []


@of_each_release("chart_schema")
def test_what_the_chart_accepts(old):
    assert losses(old, surface.chart_schema()) == []


@of_each_release("api")
def test_the_api_for_plug_ins(old):
    assert differences(old, public_api()) == []


@of_each_release("routes")
async def test_the_routes(world, old):
    assert await surface.routes(world, old) == old


@of_each_release("mcp")
async def test_the_mcp_tools(world, old):
    new = await surface.mcp_tools(world)
    assert old.keys() - new.keys() == set()
    for name, tool in old.items():
        assert new[name]["read_only"] == tool["read_only"], name
        assert losses(tool["input"], new[name]["input"], name) == []
        assert losses(tool["output"], new[name]["output"], name, output=True) == []


@of_each_release("chat")
async def test_the_exact_chat_commands(world, old):
    assert differences(old, await surface.chat(world, old)) == []


@of_each_release("audit_export")
async def test_the_audit_exports_columns(world, old):
    await world.ask("status checkout")
    new = await surface.audit_columns(world.folder, world.settings)
    assert new["csv"][: len(old["csv"])] == old["csv"]  # a script may read them by position
    assert set(old["jsonl"]) <= set(new["jsonl"])


def test_a_lost_or_changed_meaning_is_noticed_and_an_added_one_is_not():
    old = {"logs": {"since": 900, "filter": "x"}}
    new = {"logs": {"since": 15, "instance": "a"}, "versions": {}}
    assert differences(old, new) == ["/logs/since was 900 and is 15", "/logs/filter is gone"]


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        (lambda name, size=1, colour=None, *, loud=False: None, []),
        (lambda name="", size=1: None, []),
        (lambda name: None, ["/parameters/size is gone"]),
        (lambda name, size=2: None, ["/parameters/size/default was '1' and is '2'"]),
        (lambda name, colour=None, size=1: None, ["/parameters/size/position was 1 and is 2"]),
        (lambda name, size=1, *, loud: None, ["/required now has loud"]),
    ],
)
def test_a_signature_may_grow_only_in_ways_that_break_no_caller(new, lost):
    assert differences(describe(lambda name, size=1: None), describe(new)) == lost


@pytest.mark.parametrize(
    ("fields", "lost"),
    [
        ({"name": str | None, "size": (int, 1)}, []),
        ({}, ["/fields/name is gone"]),
        ({"name": int}, ["/fields/name/type/str is gone"]),
        ({"name": str, "size": int}, ["/required now has size"]),
    ],
)
def test_a_model_may_gain_only_optional_fields(fields, lost):
    old, new = create_model("Fix", name=str), create_model("Fix", **fields)
    assert differences(describe(old), describe(new)) == lost
