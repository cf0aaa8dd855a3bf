"""Which plug-ins load, and what a bad one is told."""

import json
import sys
from dataclasses import replace
from typing import Annotated

import jsonschema
import pytest
import yaml

from backends import demo
from bot import api
from bot.api import ChangeAction, ServiceArguments, slots
from bot.app.assembly import CannotStart
from bot.app.registry import built_in
from bot.app.reloading import Reloader
from bot.config.loading import ConfigError, json_schema, parse
from tests.cli.program import run
from tests.world import CONFIG, merged


async def propose(arguments, view):
    return api.ProposedChange(verb="Bounce", change=api.Restart())


def action(name="bounce", **more):
    return ChangeAction(name=name, summary="Restart it", propose=propose, **more)


def config(**changes):
    return yaml.safe_dump(changes, sort_keys=False) + yaml.safe_dump(CONFIG)


def problem(text):
    with pytest.raises(ConfigError) as raised:
        parse(text, built_in())
    return str(raised.value)


def test_a_plug_in_that_is_not_named_is_not_even_imported(install):
    install("acme", actions={"bounce": "acme:ACTION"}, source="raise SystemExit")
    install("other", actions={"other": action()})
    assert parse(config(plugins=["other"]), built_in()) and "acme" not in sys.modules
    assert "bounce" not in built_in().actions


@pytest.mark.parametrize("names", [["acme-tools"], ["Acme_Tools"], ["acme-tools", "acme.tools"]])
def test_a_package_loads_whole(install, names):
    install("acme-tools", actions={"one": [action("a"), action("b")]}, backends={"nomad": demo.KIND})
    assert list(built_in().with_plugins(names).plugins.values()) == [("a", "b", "nomad")]


def test_an_entry_point_loads_alone_and_cannot_stand_in_for_a_package(install):
    install("acme", actions={"one": action("a"), "two": action("b")})
    install("impostor", actions={"acme": action("c"), "two": action("d")})
    assert built_in().with_plugins(["one"]).plugins == {"one": ("a",)}
    assert built_in().with_plugins(["acme"]).plugins == {"acme": ("a", "b")}
    assert "two is offered by acme and impostor" in problem(config(plugins="two"))


class NoSlot(ServiceArguments):
    size: int


class TakesUser(ServiceArguments):
    user: Annotated[str, slots.Text()]


class SameKeyword(ServiceArguments):
    zone: Annotated[str, slots.Text(keywords=("in",))]


class SetsApprovers(api.Settings):
    approvers: str = ""


@pytest.mark.parametrize(
    ("package", "words"),
    [
        (None, "is not installed"),
        ({}, "has no entry point"),
        ({"actions": {"a": "acme:A"}, "source": "import absent"}, "No module named 'absent'"),
        ({"actions": {"a": "acme:A"}, "source": "def ("}, "SyntaxError"),
        ({"actions": {"a": "acme:A"}, "source": "raise SystemExit(0)"}, "SystemExit"),
        ({"actions": {"a": "acme:A"}, "source": ""}, "has no attribute 'A'"),
        ({"actions": {"a": 7}}, "not a ChangeAction or ReadAction"),
        ({"actions": {"a": built_in().actions["rollback"]}}, "not a ChangeAction or ReadAction"),
        *(
            ({"actions": {"a": action(name)}}, f"`{name}`, and that name is in use")
            for name in ("rollback", "lock", "help", "promote", "operation", "scale-up")
        ),
        ({"actions": {"a": action(), "b": action()}}, "`bounce`, and that name is in use"),
        ({"actions": {"a": action("Do it")}}, "is not a name"),
        ({"actions": {"a": action(arguments=NoSlot)}}, "size of bounce is not annotated with a slot"),
        ({"actions": {"a": action(arguments=TakesUser)}}, "a name that MCP uses"),
        ({"actions": {"a": action(arguments=SameKeyword)}}, 'follow "in"'),
        ({"actions": {"a": action(examples=(1,))}}, "are not text"),
        ({"actions": {"a": action(examples="bounce it")}}, "are one string"),
        ({"actions": {"a": action(needs=api.Restart())}}, "what bounce needs is not"),
        ({"backends": {"kubernetes": demo.KIND}}, "`kubernetes`, and that name is in use"),
        ({"backends": {"nomad": 7}}, "not a BackendKind"),
        ({"backends": {"nomad": replace(demo.KIND, placement=SetsApprovers)}}, "`approvers` is one of"),
    ],
)
def test_a_bad_plug_in_is_one_line_that_names_it(install, package, words):
    if package is not None:
        install("acme", **package)
    [line] = problem(config(plugins=["acme"])).splitlines()
    assert line.startswith("handrail.yaml:2: ") and "The plug-in acme " in line and words in line
    assert "from the list" in line


def test_two_plug_ins_cannot_share_a_name(install):
    install("first", actions={"a": action()})
    install("second", actions={"b": action()})
    assert "second calls its action `bounce`" in problem(config(plugins=["first", "second"]))


@pytest.mark.real_time
async def test_serve_and_doctor_say_the_same(install, tmp_path):
    site = install("acme", actions={"a": "acme:A"}, source="raise RuntimeError('no licence')")
    (tmp_path / "handrail.yaml").write_text(config(plugins=["acme"]))
    serve, doctor = [await run(tmp_path, command, PYTHONPATH=str(site)) for command in ("serve", "doctor")]
    assert (serve.code, doctor.code, serve.err) == (2, 2, doctor.err)
    assert "The plug-in acme cannot be imported from acme:A (RuntimeError: no licence)" in serve.err


def test_the_config_and_its_schema_know_a_plug_ins_names_only_with_it(install):
    install("acme", actions={"a": action()}, backends={"nomad": demo.KIND})
    using = merged(
        CONFIG, {"backends": {"main": {"kind": "nomad"}}, "defaults": {"self_approval": ["bounce"]}}
    )
    without = problem(json.dumps(using))
    assert '"nomad" is not a kind' in without and '"bounce" is not one of its choices' in without
    using["plugins"] = ["acme"]
    assert parse(json.dumps(using), built_in()).services
    jsonschema.validate(using, json_schema(built_in().with_plugins(["acme"])))


async def test_a_backend_that_cannot_open_stops_the_start(install, world):
    def broken(settings, host):
        raise KeyError("expected by the test")

    install("acme", backends={"nomad": replace(demo.KIND, open=broken)})
    with pytest.raises(CannotStart, match="The plug-in acme failed with KeyError"):
        await world.start(plugins=["acme"], backends={"main": {"kind": "nomad"}})


async def test_a_reload_adds_a_plug_in_keeps_the_old_config_for_a_bad_one_and_retires_its_cards(
    install, world
):
    install("acme", actions={"a": action()})
    await world.start()
    path = world.folder / "handrail.yaml"
    reloader = Reloader(world.bot, path, world.registry, world.bot.runtime.config)

    async def save(*plugins):
        path.write_text(config(plugins=list(plugins)))
        await reloader.look(), await reloader.look()

    await save("acme")
    await save("acme", "absent")
    assert "The plug-in absent is not installed" in (await world.slack.wait_for("keeping the old one")).text
    card = await world.card("bounce checkout")
    await save()
    assert "I have no bounce action any more" in (await world.press("bob", card, "approve")).text
    assert not world.platform.writes


def test_every_public_name_exists_and_the_contract_tests_are_offered():
    assert all(hasattr(api, name) for name in api.__all__)
    assert api.BackendContract.__module__ == "backends.testing.suite" and api.World.start
