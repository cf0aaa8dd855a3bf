"""The docs' examples are run."""

import io
import re
from pathlib import Path

import pytest
import typer
from ruamel.yaml import YAML

from bot.app.registry import built_in
from bot.cli.main import app
from bot.config.loading import parse
from tests.world import merged

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/*.md")])
MINIMAL = {
    "backends": {"main": {"kind": "kubernetes"}},
    "environments": {"production": {}},
    "services": {"checkout": {}},
}


def examples(language):
    found = (
        (page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)) for page in PAGES
    )
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page, texts in found
        for number, text in enumerate(texts)
    ]


@pytest.mark.parametrize(
    "text", [each for each in examples("yaml") if not re.match(r"# \S+\.ya?ml", each.values[0])]
)
def test_a_config_example_loads(text):
    yaml, whole = YAML(typ="safe"), io.StringIO()
    shown = yaml.load(text)
    config = merged({name: block for name, block in MINIMAL.items() if name not in shown}, shown)
    if "environments" not in shown and "services" in shown:  # it may speak of any of the usual ones
        config["environments"] = {"production": {}, "staging": {}}
    yaml.dump(config, whole)
    assert parse(whole.getvalue(), built_in()).services


@pytest.mark.parametrize("text", examples("chat"))
async def test_chat_examples_are_understood_with_no_model_and_not_refused(world, text):
    await world.start(verify={"stable_after": "200ms"})
    for environment, revision in (("production", "v3"), ("staging", "v4")):
        await world.recorded("v1", environment=environment)
        world.platform.deploy("checkout", environment, revision=revision)
        await world.recorded(revision, "stable", environment=environment)
    for command in text.splitlines():
        asked = await world.slack.say("bob", "#ops", f"@Handrail {command}")
        await world.slack.wait_for(channel="#ops", after=asked)
        await world.quiet()
    assert not [
        entry.detail for entry in await world.audit() if entry.event in ("refused", "asked", "declined")
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_commands_and_flags_exist(page):
    text = page.read_text()
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [target for target in targets if not (page.parent / target).exists()] == []
    for line in re.findall(r"(?:^|`)handrail ([a-z][^`#|>\n]*)", text, re.M):
        command, words = typer.main.get_command(app), line.split()
        while hasattr(command, "commands") and words:
            command = command.commands[words.pop(0)]
        flags = {
            flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert set(re.findall(r"--[\w-]+", line)) <= flags, line
