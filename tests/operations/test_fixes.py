"""The whole loop of each fix, on the simulated platform."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from backends.contract import Run, Schedule
from bot.config.problems import ConfigError
from bot.domain.schedules import effects
from tests.mcp.test_mcp import MCP, TOKENS, connect, refusal, result

CHECKOUT = {
    "resources": {"memory": {"min": "128Mi", "max": "4Gi"}, "cpu": {"max": 4}},
    "settings": {"NEW_CART": [True, False], "POOL_SIZE": {"min": 1, "max": 50}, "UNREAD": ["a"]},
}


@pytest.fixture
async def world(world):
    world.platform.seed("checkout", env={"NEW_CART": "true"})
    world.platform.add_config("checkout", name="shop", values={"POOL_SIZE": "hunter2"})
    world.platform.schedule("invoices")
    world.environ |= TOKENS
    await world.start(
        services={"checkout": CHECKOUT, "invoices": {"settings": {"REGION": ["eu", "us"]}}}, mcp=MCP
    )
    await world.recorded("v1")
    return world


def state(world):
    app, job = world.platform.workload("checkout"), world.platform.workload("invoices")
    values = app.live.template.env | app.reads["ConfigMap shop"].values
    return app.live.template.sizes | values | {"suspended": job.schedule.suspended}


FIXES = {
    "resize checkout memory 1Gi cpu 2": {"memory": "1Gi", "cpu": "2"},
    "set checkout NEW_CART=off": {"NEW_CART": "false"},
    "set checkout pool_size=20": {"POOL_SIZE": "20"},
    "suspend invoices": {"suspended": True},
}


@pytest.mark.parametrize("words", FIXES)
async def test_a_fix_is_applied_once_audited_and_undone(world, words):
    before = state(world)
    assert "succeeded" in (await world.change(words)).text
    assert state(world) == before | FIXES[words] and len(world.platform.writes) == 1
    assert await world.events() == ["requested", "previewed", "approved", "started", "succeeded"]
    assert "by @alice" in (await world.ask("history")).text
    assert "succeeded" in (await world.change(f"undo {words.split()[1]}")).text and state(world) == before
    assert "hunter2" not in world.slack.transcript() + str(await world.audit())


@pytest.mark.parametrize("words", FIXES)
async def test_a_timed_fix_is_put_back(world, words):
    before, card = state(world), await world.card(f"{words} for 2h")
    await world.approve(card)
    assert state(world) != before and "Timed changes" in (await world.ask("handover")).text
    world.skip(hours=2)
    await world.slack.until(
        lambda: sum("succeeded" in each.text for each in world.slack.replies(card.thread)) == 2
    )
    assert state(world) == before


async def test_a_put_back_leaves_what_someone_has_changed_since(world):
    await world.change("set checkout NEW_CART=false for 1h")
    world.platform.edit_env("checkout", env={"NEW_CART": "beta"})
    await world.slack.wait_for("has ended early")
    world.skip(hours=1)
    await asyncio.sleep(10)
    assert state(world)["NEW_CART"] == "beta"


@pytest.mark.parametrize("words", [*FIXES, "run invoices"])
async def test_a_lock_holds_a_fix(world, words):
    await world.ask("lock production for 1h the audit", "carol")
    assert "the audit" in (await world.ask(words)).text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("resize checkout memory 512", "512 of what?"),
        ("resize checkout", "To how much?"),
        ("resize checkout memory 8Gi", "may have 128Mi to 4Gi of memory, and you asked for 8Gi"),
        ("resize checkout cpu 500", "up to 4"),
        ("resize checkout cpu 0", "up to 4"),
        ("resize checkout memory 256Mi", "already has memory 256Mi"),
        ("resize payments memory 1Gi", "Set services.payments-api.resources.memory"),
        ("set checkout PASSWORD=x", "I may set: NEW_CART, POOL_SIZE, UNREAD"),
        ("set checkout NEW_CART=maybe", "may be true or false"),
        ("set checkout POOL_SIZE=51", "a whole number from 1 to 50"),
        ("set checkout POOL_SIZE=1e1", "a whole number from 1 to 50"),
        ("set checkout UNREAD=a", "reads no UNREAD"),
        ("run invoices REGION=mars", "may be eu or us"),
        ("run checkout", "is no scheduled job"),
        ("resume invoices", "is not suspended"),
        (
            "restart checkout instance payments-api-0",
            "is no pod of checkout in production. Which one do you mean?",
        ),
        ("restart ghost-7f95b-9qz74", "has an instance called ghost-7f95b-9qz74"),
        ("silence checkout for 1h", "alerts.alertmanager.url"),
    ],
)
async def test_bad_input_gets_what_is_allowed_and_no_card(world, words, said):
    answer = await world.ask(words)
    assert said in answer.text and "approve" not in answer.action_ids


async def test_a_bare_number_is_asked_about_and_a_cut_needs_the_name(world):
    question = await world.ask("resize checkout memory 200")
    card = await world.press("alice", question, "choose")
    assert "memory 256Mi → memory 200Mi" in card.text and "This cuts its memory" in card.text
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for_modal("bob")
    assert not world.platform.writes


async def test_bounds_that_shrink_after_the_preview_stop_it(world):
    card = await world.card("resize checkout memory 2Gi")
    await world.reconfigure(services={"checkout": {"resources": {"memory": {"max": "1Gi"}}}})
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("may have 128Mi to 1Gi")
    assert not world.platform.writes


async def test_a_pods_name_finds_its_service_and_environment(world):
    pod = world.live("payments-api", "staging").instances[1].name
    assert "Restart of payments-api in staging succeeded" in (await world.change(f"restart {pod}")).text
    assert [each.payload["pod"] for each in world.platform.writes] == [pod]


async def test_a_run_whose_answer_is_lost_runs_once(world):
    world.platform.lose_next_answer(landed=True)
    assert "succeeded" in (await world.change("run invoices REGION=eu")).text
    assert [each.payload["parameters"] for each in world.platform.writes] == [{"REGION": "eu"}]
    assert "run once by @alice" in (await world.ask("history")).text


@pytest.mark.parametrize(
    ("action", "service", "detail", "title"),
    [
        ("resize", "checkout", "512Mi", "Resize checkout in production to memory 512Mi"),
        ("resize", "checkout", "cpu 2 for 4h", "to cpu 2 for 4 h"),
        (
            "set",
            "checkout",
            "NEW_CART=false for 1h",
            "Set NEW_CART of checkout in production to false for 1 h",
        ),
        ("run", "invoices", "REGION=us", "once, now, REGION=us"),
        ("suspend", "invoices", "6h", "Suspend invoices in production for 6 h"),
        ("diagnose", "checkout", "", "I found no fault"),
    ],
)
async def test_the_form(world, action, service, detail, title):
    await world.slack.command("alice", "#ops", "")
    values = {"action": action, "service": service, "detail": detail}
    await world.slack.submit("alice", await world.slack.wait_for_modal("alice"), values)
    assert title in (await world.slack.wait_for(channel="#ops")).text


async def test_agents_get_a_diagnosis_and_previews(world):
    world.platform.deploy("checkout", revision="oom")
    await asyncio.sleep(2)
    async with connect(world) as client:
        [cause] = (await result(client, "diagnose", service="checkout"))["causes"]
        assert [each["action"] for each in cause["fixes"]] == ["rollback", "resize"]
        calls = [(each["action"], each["arguments"]) for each in cause["fixes"]] + [
            ("set", {"service": "checkout", "name": "NEW_CART", "value": False}),
            ("resize", {"service": "checkout", "cpu": 2}),
            ("run", {"service": "invoices", "parameters": {"REGION": "eu"}}),
            ("suspend", {"service": "invoices", "duration_seconds": 60}),
            ("restart", {"instance": world.live("payments-api").instances[0].name}),
        ]
        assert {(await result(client, tool, **given))["state"] for tool, given in calls} == {"previewed"}
        assert "needs its unit" in await refusal(client, "resize", service="checkout", memory=512)
    assert not world.platform.writes


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"resources": {"memory": {"max": 512}}}, "no unit"),
        ({"resources": {"cpu": {"min": 4, "max": "500m"}}}, "Swap them"),
        ({"settings": {"POOL": {"min": 5}}}, "is no range"),
        ({"settings": {"a b": ["x"]}}, "is not the name of a variable"),
    ],
)
async def test_bad_bounds_are_config_errors(world, keys, said):
    with pytest.raises(ConfigError, match=said):
        world.config(services={"payments-api": keys})


MONDAY = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
GOING = Run(name="a", revision="v1", state="running", began=MONDAY, current=True)


@pytest.mark.parametrize(
    ("schedule", "hours", "said"),
    [
        ({"when": "0 3 * * *"}, 6, "none is missed, and none starts"),
        (
            {"when": "@hourly"},
            2,
            "2 runs: Mon 02 Mar 10:00 UTC, Mon 02 Mar 11:00 UTC. One run starts at once",
        ),
        ({"when": "@hourly", "latest_start": timedelta(minutes=5)}, 2, "None starts on resuming"),
        ({"when": "0 12 * * * Europe/Berlin", "zone": "Europe/Berlin"}, 2, "1 run: Mon 02 Mar 12:00 CET"),
        ({"when": "* * * * *"}, 48, "1,000 runs or more"),
        ({"when": "0 0 L * *"}, 2, "cannot read the schedule"),
        ({"when": "0 3 * * *", "last_due": MONDAY - timedelta(hours=1)}, None, "No run was missed"),
        (
            {"when": "0 3 * * *", "last_due": MONDAY - timedelta(days=1)},
            None,
            "at once on resuming, for Mon 02 Mar 03:00",
        ),
        (
            {"when": "@hourly", "last_due": MONDAY - timedelta(days=1), "overlaps": False, "runs": [GOING]},
            None,
            "once the present",
        ),
    ],
)
def test_what_a_suspension_misses_and_resuming_starts(schedule, hours, said):
    lasts = hours and timedelta(hours=hours)
    assert said in " ".join(effects(Schedule(**schedule), MONDAY, resume=not hours, lasts=lasts))


def test_a_schedule_that_is_far_off_or_never_due_is_told_plainly():
    def said(when):
        return " ".join(effects(Schedule(when=when), MONDAY, resume=False, lasts=None))

    assert "Tue 29 Feb 2028 03:00 UTC" in said("0 3 29 2 *")
    assert said("0 0 30 2 *") == "No run is ever due, so none is missed, and none starts on resuming."
