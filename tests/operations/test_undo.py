"""The feed of changes, `undo`, config, and `rollback since`."""

import asyncio
from datetime import UTC, datetime

import pytest

from backends.contract import Refused
from backends.demo import Behaviour
from backends.demo.planner import DemoPlanner
from bot.actions.moments import moment_of
from bot.domain.calls import Call
from bot.domain.replies import Refusal

CRASH = Behaviour(fault="crash")


@pytest.fixture
async def shop(world):
    world.platform.add_config("checkout", "payments-api", name="shop", values={"POOL": "ten", "MODE": "safe"})
    await world.start(verify={"hold": "200ms", "timeout": "5s", "stable_after": "1s"})
    await asyncio.sleep(2)
    return world


async def does(world, what, *names, **how):
    getattr(world.platform, what)(*(names or ["checkout"]), **how)
    await asyncio.sleep(3)


def state(world, service="checkout"):
    workload = world.platform.workload(service)
    template, config = workload.live.template, workload.reads["ConfigMap shop"].values
    return template.revision, template.env, workload.replicas, config


BASE = {"POOL": "ten", "MODE": "safe"}
CHANGES = {
    "image": ("deploy", "checkout", {"revision": "v2"}),
    "env": ("edit_env", "checkout", {"env": {"DEBUG": "1"}}),
    "replicas": ("scale", "checkout", {"replicas": 5}),
    "config": ("edit_config", "shop", {"values": {"POOL": "hunter2"}}),
}


def after(*kinds):
    return (
        "v2" if "image" in kinds else "v1",
        {"DEBUG": "1"} if "env" in kinds else {},
        5 if "replicas" in kinds else 3,
        BASE | ({"POOL": "hunter2"} if "config" in kinds else {}),
    )


async def all_of(world, kinds):
    for kind in kinds:
        what, name, how = CHANGES[kind]
        await does(world, what, name, **how)


@pytest.mark.parametrize("last", CHANGES)
async def test_undo_reverts_the_last_change_however_old_and_keeps_the_rest(shop, last):
    others = [kind for kind in CHANGES if kind != last]
    await all_of(shop, [*others, last])
    shop.skip(days=3)
    assert "succeeded" in (await shop.change("undo checkout")).text
    assert state(shop) == after(*others)


@pytest.mark.parametrize("first", CHANGES)
async def test_a_kind_of_change_is_picked_out_from_under_later_ones(shop, first):
    others = [kind for kind in CHANGES if kind != first]
    await all_of(shop, [first, *others])
    assert "succeeded" in (await shop.change(f"rollback checkout to last-{first}-change")).text
    assert state(shop) == after(*others)


async def test_a_bad_config_is_found_in_the_feed_and_undone_and_no_value_shows(shop):
    await does(shop, "edit_config", "shop", values={"POOL": "hunter2"}, tool="helm", behaviour=CRASH)
    await does(shop, "restart")
    feed = await shop.ask("history since 2h")
    assert (
        "checkout and payments-api in production: POOL of ConfigMap shop changed with helm\n"
        "Health of checkout: healthy → failing" in feed.text
    )
    assert feed.text.index("restarted") < feed.text.index("POOL")
    card = await shop.card("rollback checkout")
    assert "payments-api in production: reads ConfigMap shop too" in card.text
    assert "ConfigMap shop POOL (hidden) → (hidden, changed)" in card.text
    assert "succeeded" in (await shop.approve(card)).text and state(shop) == after()
    assert "POOL of ConfigMap shop changed by @alice" in (await shop.ask("history checkout")).text
    everything = [each.text for each in shop.slack.messages()] + [each.detail for each in await shop.audit()]
    assert not [each for each in everything if "hunter2" in each]


async def test_a_lock_on_another_reader_holds_the_undoing_of_shared_config(shop):
    await all_of(shop, ["config"])
    await shop.ask("lock payments for 1h the audit", "carol")
    shop.skip(minutes=5)
    assert "the audit" in (await shop.ask("undo checkout")).text


async def test_a_rollback_says_so_when_the_suspect_config_cannot_be_undone(shop, monkeypatch):
    def refuse(planner, template, edits):
        if edits:
            raise Refused("An operator controls it.")
        return prepare(planner, template, edits)

    prepare = DemoPlanner.with_config
    monkeypatch.setattr(DemoPlanner, "with_config", refuse)
    await all_of(shop, ["image"])
    shop.skip(minutes=10)
    await does(shop, "edit_config", "shop", values={"POOL": "hunter2"}, behaviour=CRASH)
    await does(shop, "restart")
    card = await shop.card("rollback checkout")
    assert "v2 → v1" in card.text and "I cannot undo that. An operator controls it." in card.text


@pytest.mark.parametrize(("apart", "expected"), [(0, after()), (600, after("config"))])
async def test_config_goes_back_with_the_release_that_it_went_out_with(shop, apart, expected):
    await all_of(shop, ["config"])
    shop.skip(seconds=apart)
    await all_of(shop, ["image"])
    card = await shop.card("rollback checkout")
    assert ("Leave the config as it is" in [each.label for each in card.buttons]) == (not apart)
    await shop.approve(card)
    assert state(shop) == expected


async def test_undo_never_returns_to_what_was_failing(shop):
    await does(shop, "deploy", revision="crash")
    await does(shop, "deploy", revision="v2")
    assert "to crash, which failed" in (await shop.ask("undo checkout")).text
    assert "seen no change" in (await shop.ask("undo payments")).text


async def test_an_hour_of_mixed_changes_is_one_card_that_lists_what_it_cannot_undo(shop):
    await does(shop, "scale", "payments-api", replicas=4)
    shop.skip(hours=2)
    await all_of(shop, CHANGES)
    await does(shop, "deploy", "payments-api", revision="v2", barrier="migration 42")
    await does(shop, "deploy", "checkout", "staging", revision="v3")
    feed = await shop.ask("history since 1h")
    assert "6 changes" in feed.text and [each.label for each in feed.buttons].count("Undo") == 6
    card = await shop.card("rollback since 1h")
    assert (
        "payments-api in production: Going back to v1 crosses a rollback barrier (migration 42)" in card.text
    )
    assert "succeeded after" in (await shop.approve(card)).text
    assert state(shop) == after() and state(shop, "payments-api")[::2] == ("v2", 4)
    assert shop.live("checkout", "staging").version.revision == "v3"


async def test_the_feed_pages_and_shows_only_what_the_asker_may_see(shop):
    for count in range(4, 18):
        await does(shop, "scale", replicas=count)
    await does(shop, "scale", "payments-api", replicas=9)
    await shop.reconfigure(services={"payments-api": {"readers": ["U0CAROL000"]}})
    feed = await shop.ask("history")
    assert "14 changes" in feed.text and "payments" not in feed.text and "from 3 to 4" not in feed.text
    assert "from 3 to 4" in (older := await shop.press("alice", feed, "older")).text
    assert "replaced by a later change" in (await shop.press("alice", older, "undo")).text


@pytest.mark.parametrize(
    ("since", "now", "expected"),
    [
        ("14:00", "2026-06-01 13:00", "2026-06-01 12:00"),
        ("14:00 UTC", "2026-06-01 15:00", "2026-06-01 14:00"),
        ("yesterday 23:00", "2026-06-01 01:00", "2026-05-31 21:00"),
        ("90m", "2026-06-01 13:00", "2026-06-01 11:30"),
        ("2:30", "2026-06-01 03:00", "2026-06-01 00:30"),
        ("2:30", "2026-06-01 13:00", ["Since Mon 02:30 CEST", "Since Mon 14:30 CEST"]),
        ("23:00", "2026-06-01 01:00", ["Since Sun 23:00 CEST"]),
        ("02:30", "2026-10-25 05:00", ["Since Sun 02:30 CEST", "Since Sun 02:30 CET"]),
        ("99d", "2026-06-01 13:00", []),
        ("2026-13-01T00:00Z", "2026-06-01 13:00", []),
    ],
)
def test_a_time_is_one_moment_or_a_question(since, now, expected):
    def moment(text):
        return datetime.fromisoformat(text).replace(tzinfo=UTC)

    try:
        found = moment_of(Call(action="rollback", arguments={"since": since}), moment(now), "Europe/Berlin")
    except Refusal as question:
        assert [each.label for each in question.reply.buttons] == expected
    else:
        assert found == moment(expected)


async def test_an_undo_says_what_it_puts_back_and_its_verdict_is_of_an_undo(shop):
    await all_of(shop, ["config"])
    card = await shop.card("undo checkout")
    assert "v1 → v1 with POOL put back" in card.text
    assert "Undo of checkout in production succeeded" in (await shop.approve(card)).text


async def test_no_undo_returns_to_a_stuck_rollout_that_was_rolled_back(shop):
    await shop.reconfigure(verify={"timeout": "5m"})
    await does(shop, "edit_env", env={"PROBE": "/nope"}, behaviour=Behaviour(fault="unready"))
    assert "succeeded" in (await shop.change("rollback checkout")).text
    assert "no way back to health" in (await shop.ask("undo checkout")).text


async def test_an_undo_warns_of_a_state_that_was_never_seen_healthy(shop):
    await shop.reconfigure(verify={"timeout": "5m"})
    await does(shop, "edit_env", env={"PROBE": "/nope"}, behaviour=Behaviour(fault="unready"))
    await does(shop, "edit_env", env={"PROBE": "/healthz"})
    assert "was never seen healthy as it was before that change" in (await shop.card("undo checkout")).text


async def test_a_rollback_takes_back_an_undo_that_broke_the_service(shop):
    await does(shop, "edit_env", env={"DB": "old"})
    await does(shop, "edit_env", env={"DB": "new"})
    await does(shop, "edit_env", "payments-api", env={"DB": "old"}, behaviour=CRASH)  # it has been shut down
    assert "failed" in (await shop.change("undo checkout")).text
    assert "succeeded" in (await shop.change("rollback checkout")).text
    assert state(shop)[1] == {"DB": "new"}


async def test_a_lock_lets_through_the_undo_that_a_rollback_would_choose_and_no_other(shop):
    await does(shop, "scale", replicas=5)
    await shop.ask("lock checkout for 1h the audit", "carol")
    assert "the audit" in (await shop.ask("undo checkout")).text
    await does(shop, "edit_env", env={"POOL": "0"}, behaviour=CRASH)
    card = await shop.press("alice", await shop.ask("diagnose checkout"), "rollback")
    assert "succeeded" in (await shop.approve(card)).text and state(shop)[1] == {}


async def test_a_range_and_another_tools_count_at_one_moment_are_two_changes(shop):
    await does(shop, "set_autoscaler", bounds=(2, 4))
    shop.platform.set_autoscaler("checkout", bounds=(2, 7))
    await does(shop, "scale", "payments-api", replicas=5)
    assert "2 changes" in (await shop.ask("history since 1h")).text
    assert "Set it yourself: HPA checkout (2 to 4)." in (await shop.ask("undo checkout")).text


async def test_the_word_for_a_hidden_value_is_not_redacted_beside_a_secret_name(shop):
    await does(shop, "edit_config", "shop", values={"APP_PASSWORD": "hunter2"}, tool="helm")
    assert "- ConfigMap shop APP_PASSWORD (hidden)\n" in (await shop.card("undo checkout")).text
    await does(shop, "edit_config", "shop", values={"APP_PASSWORD": "hunter3"}, tool="helm")
    assert "APP_PASSWORD (hidden) → (hidden, changed)" in (await shop.card("undo checkout")).text
