import json

import httpx
import pytest
import yaml

from bot.app.reloading import Reloader
from tests.cli.program import PATIENCE, page_of, running
from tests.lab.cluster import eventually
from tests.postgres import free_port
from tests.world import CONFIG, merged

WITH_SEARCH = yaml.safe_dump(merged(CONFIG, {"services": {"search": {}}}))


@pytest.fixture
async def save(world):
    """Writes the file, and lets the running bot look at it that many times."""
    path = world.folder / "handrail.yaml"
    path.write_text(yaml.safe_dump(CONFIG))
    await world.start()
    for service, environment in world.bot.runtime.config.services:
        await world.recorded("v1", service=service, environment=environment)
    reloader = Reloader(world.bot, path, world.registry, world.bot.runtime.config)

    async def save(text, looks=2):
        path.unlink() if text is None else path.write_text(text)
        for _ in range(looks):
            await reloader.look()
        await world.quiet()

    return save


async def test_a_good_change_applies_to_open_cards_too(world, save):
    card = await world.card("scale checkout to 4")
    await save(WITH_SEARCH.replace("S0ONCALL00", "U0CAROL000"), looks=4)
    assert "search" in world.bot.runtime.config.catalogue.services
    assert "may approve" in (await world.press("bob", card, "approve")).text
    assert "succeeded" in (await world.approve(card, "carol")).text
    assert len(await world.audit(event="configured")) == 2


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (WITH_SEARCH + "servces: {}\n", "servces"),
        ("", "is empty"),
        (None, "no such file"),
        ("a: [", "handrail.yaml"),
        (yaml.safe_dump(CONFIG | {"database": "handrail.db"}), "The database URL cannot be read"),
    ],
)
async def test_a_bad_one_is_reported_once_and_the_old_one_stays(world, save, text, words):
    before = world.bot.runtime.config
    await save(text, looks=4)
    [report] = [each for each in world.slack.messages() if "keeping the old one" in each.text]
    assert words in report.text and report.channel == "C0AUDIT000" and world.bot.runtime.config is before
    await save(WITH_SEARCH)
    assert "search" in world.bot.runtime.config.catalogue.services


async def test_a_file_that_is_still_being_written_is_neither_used_nor_reported(world, save):
    before = world.bot.runtime.config
    for length in (0, 40, WITH_SEARCH.index("  payments-api")):  # the last one would load
        await save(WITH_SEARCH[:length], looks=1)
    assert world.bot.runtime.config is before and not world.slack.messages()
    await save(WITH_SEARCH)
    assert len(world.bot.runtime.config.catalogue.services) == 3


async def test_what_needs_a_restart_is_said_until_it_happens(world, save):
    for extra in ("", "# again\n"):
        await save(yaml.safe_dump(CONFIG | {"database": "sqlite:///other.db"}) + extra)
    entries = await world.audit(event="configured")
    assert ["database will apply after a restart" in each.detail for each in entries] == [False, True, True]


@pytest.mark.real_time
@pytest.mark.server
async def test_serve_reloads_and_logs_json_with_the_operation_and_no_secret(world, tmp_path):
    path, port, secret = tmp_path / "handrail.yaml", free_port(), "hunter2" + "-of-our-own"
    path.write_text(yaml.safe_dump(CONFIG))
    (tmp_path / "token").write_text(world.slack.bot_token + "\n")
    environ = world.slack.environment | {"HANDRAIL_LISTEN": f"127.0.0.1:{port}", "MY_PASSWORD": secret}
    environ["SLACK_BOT_TOKEN_FILE"], _ = "token", environ.pop("SLACK_BOT_TOKEN")
    async with running(tmp_path, "serve", **environ) as output:
        await world.slack.connected(timeout=PATIENCE)
        path.write_text(WITH_SEARCH + f"{secret}: 1\n")
        await eventually(lambda: "keeping the old one" in output.read_text())
        path.write_text(WITH_SEARCH)
        await eventually(lambda: "The config was reloaded." in output.read_text())
        verdict = await world.change("scale search to 4", timeout=PATIENCE)
        async with httpx.AsyncClient(trust_env=False) as http:
            assert (await http.get(f"http://127.0.0.1:{port}/readyz")).status_code == 200
    lines = [json.loads(line) for line in output.read_text().splitlines()]
    assert secret not in output.read_text() and "after a restart" not in output.read_text()
    [ended] = [line for line in lines if line["message"] == "Verdict: succeeded"]
    assert verdict.text.endswith(ended["operation"]) and ended["level"] == "info"


@pytest.mark.server
async def test_the_sandbox_opens_as_an_approver_and_learns_of_new_ones(tmp_path):
    path = tmp_path / "handrail.yaml"
    path.write_text(WITH_SEARCH.replace("S0ONCALL00", "U0FIRST"))
    async with running(tmp_path, "sandbox", "--no-browser") as output, page_of(output) as page:
        assert (await page.state())["me"] == "U0FIRST"
        path.write_text(WITH_SEARCH.replace("S0ONCALL00", "U0SECOND"))
        await page.sees("The config was reloaded")
        assert "U0SECOND" in (await page.state())["people"]
