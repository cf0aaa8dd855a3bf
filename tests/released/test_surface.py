"""Nothing that the release offered is gone or stricter. Additions pass."""

import json

import pytest

from tests.released import folder_of, surface
from tests.released.schemas import losses


def snapshot(name):
    return json.loads((folder_of("61f3cc9") / "snapshots" / f"{name}.json").read_text("utf-8"))


def differences(old, new, at=""):
    """Where `new` lacks a key of `old`, or has another value for it."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{at} was {old!r} and is {new!r}"]
    return [
        line
        for key, value in old.items()
        for line in (differences(value, new[key], f"{at}/{key}") if key in new else [f"{at}/{key} is gone"])
    ]


def keys(values, at=""):
    nested = (keys(value, f"{at}{key}.") for key, value in values.items() if isinstance(value, dict))
    return {f"{at}{key}" for key in values}.union(*nested)


@pytest.fixture
async def world(make_world):
    world = await make_world(http=True)
    await surface.start(world)
    return world


def test_the_config_schema():
    assert losses(snapshot("config"), surface.config_schema()) == []


def test_the_commands_and_their_flags():
    old, new = snapshot("command_line"), surface.command_line()
    assert [line for name in old for line in losses(old[name], new.get(name, False), name)] == []


def test_the_charts_values():
    assert keys(snapshot("chart")) - keys(surface.chart_values()) == set()


async def test_the_routes(world):
    old = snapshot("routes")
    assert await surface.routes(world, old) == old


async def test_the_mcp_tools(world):
    old, new = snapshot("mcp"), await surface.mcp_tools(world)
    assert old.keys() - new.keys() == set()
    for name, tool in old.items():
        assert new[name]["read_only"] == tool["read_only"], name
        assert losses(tool["input"], new[name]["input"], name) == []
        assert losses(tool["output"], new[name]["output"], name, output=True) == []


async def test_the_exact_chat_commands(world):
    old = snapshot("chat")
    assert differences(old, await surface.chat(world, old)) == []


async def test_the_audit_exports_columns(world):
    await world.ask("status checkout")
    old, new = snapshot("audit_export"), await surface.audit_columns(world.folder, world.settings)
    assert new["csv"][: len(old["csv"])] == old["csv"]  # a script may read them by position
    assert set(old["jsonl"]) <= set(new["jsonl"])


def test_a_lost_or_changed_meaning_is_noticed_and_an_added_one_is_not():
    old = {"logs": {"since": 900, "filter": "x"}}
    new = {"logs": {"since": 15, "instance": "a"}, "versions": {}}
    assert differences(old, new) == ["/logs/since was 900 and is 15", "/logs/filter is gone"]
