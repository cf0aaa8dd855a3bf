"""What went out together is one row, and goes back together. No old button undoes a later change."""

import asyncio

import pytest

from backends.demo import Behaviour
from bot.store import config_values
from bot.store.tables import ConfigValue
from tests.operations.night import do, helm, later, value

CRASH = Behaviour(fault="crash")


def state(world, *fields):
    return {tuple(value(world, field, name) for field in fields) for name in ("web", "worker")}


async def test_a_groups_rollback_gives_a_shared_key_one_value(orders):
    await do(orders, "set web POOL=20", "restart orders", "set web POOL=25")
    await helm(orders, "v2", POOL="10")
    await do(orders, "rollback orders")
    assert state(orders, "revision", "POOL") == {("v1", "25")}


@pytest.mark.parametrize("pause", [0, 300], ids=["in the same upgrade", "later"])
async def test_a_member_whose_config_goes_back_gets_the_template_that_ran_with_it(orders, pause):
    """Web's release is an edit to worker, whose own release comes later."""
    orders.platform.edit_config("orders", values={"POOL": "40"}, tool="helm")
    orders.platform.deploy("web", revision="v2", tool="helm")
    if pause:
        await asyncio.sleep(5)
        await later(orders, seconds=pause)
    orders.platform.edit_env("worker", env={"NEW_CART": "false"}, tool="helm")
    await asyncio.sleep(5)
    await later(orders, minutes=5)
    await helm(orders, "v2", services=["worker"])
    await do(orders, "rollback orders")
    assert state(orders, "revision", "POOL", "NEW_CART") == {("v1", "10", "true")}


async def test_a_member_whose_template_of_that_time_failed_keeps_its_fix_and_is_warned(orders):
    orders.platform.edit_env("worker", env={"NEW_CART": "broken"}, behaviour=CRASH)
    await asyncio.sleep(5)
    await later(orders, minutes=5)
    orders.platform.edit_env("worker", env={"NEW_CART": "false"}, behaviour=Behaviour(), tool="helm")
    await helm(orders, "v2", services=["web"], POOL="40")
    await later(orders, minutes=5)
    await helm(orders, "v2", services=["worker"])
    card = await orders.card("rollback orders")
    assert "worker: POOL gets its value from before the release. v1 may not have run with that" in card.text
    await orders.approve(card)
    assert [value(orders, each, "worker") for each in ("revision", "NEW_CART")] == ["v1", "false"]


async def test_undoing_a_rollback_restores_the_state_that_it_left(orders):
    await helm(orders, "v2", POOL="40")
    await do(orders, "rollback orders")
    assert state(orders, "revision", "POOL") == {("v1", "10")}
    await do(orders, "undo orders")
    assert state(orders, "revision", "POOL") == {("v2", "40")}


async def test_an_upgrade_is_one_row_whose_button_undoes_all_of_it(orders):
    await helm(orders, "v2", POOL="40")
    feed = await orders.ask("history")
    row = "web and worker in production: deployed v1 → v2 and POOL of ConfigMap orders changed with helm"
    assert "1 change " in feed.text and row in feed.text
    await orders.approve(await orders.press("alice", feed, "undo"))
    assert state(orders, "revision", "POOL") == {("v1", "10")}
    await asyncio.sleep(5)
    assert "@alice has undone this already" in (await orders.press("carol", feed, "undo")).text


async def test_a_rollback_names_an_autoscalers_range_that_stays(orders):
    orders.platform.set_autoscaler("web", bounds=(2, 10))
    await asyncio.sleep(5)
    orders.platform.set_autoscaler("web", bounds=(1, 2))
    await helm(orders, "v2", services=["web"])
    card = await orders.card("rollback web")
    assert "and stays: scaled HPA web (2 to 10) → HPA web (1 to 2)" in card.text


async def test_an_old_manifest_that_sticks_is_rolled_back_to_what_serves(orders):
    await do(orders, "deploy web v2 to production")
    orders.platform.edit_config("orders", values={"MODE": "broken"}, behaviour=CRASH)
    orders.platform.deploy("web", revision="v1")
    await asyncio.sleep(12)
    await do(orders, "rollback web")
    assert [value(orders, each) for each in ("revision", "MODE")] == ["v2", "safe"]


@pytest.mark.parametrize("way", ["undo web", "rollback web", "button"])
async def test_a_reloaders_hash_goes_back_with_its_key(orders, way):
    orders.platform.edit_config("orders", values={"MODE": "broken"}, behaviour=CRASH)
    await asyncio.sleep(3)
    orders.platform.edit_env("web", env={"STAKATER_ORDERS_CONFIGMAP": "3f9c2ab"}, tool="Reloader")
    await asyncio.sleep(12)
    assert "1 change " in (await orders.ask("history")).text
    if way == "button":
        await orders.approve(await orders.press("alice", await orders.ask("diagnose web"), "rollback"))
    else:
        await do(orders, way)
    assert value(orders, "MODE") == "safe" and len(orders.live("web").ready) == 3


async def test_two_authors_make_two_change_sets_however_close(orders):
    orders.platform.edit_config("orders", values={"POOL": "15"})
    await asyncio.sleep(0.5)
    await helm(orders, "v2", POOL="40")
    assert "2 changes" in (await orders.ask("history")).text
    card = await orders.card("rollback web")
    assert "Keeps" not in card.text and "POOL: 40 → 15" in card.text
    assert "may not have run with that" not in card.text
    await orders.approve(card)
    assert value(orders, "POOL") == "15"


async def test_each_of_our_changes_is_one_row_with_its_person(orders):
    pod = orders.live("worker").instances[0].name
    await do(orders, f"restart worker instance {pod}", "set web POOL=30", "restart orders")
    feed = (await orders.ask("history")).text
    assert "3 changes" in feed and feed.count("by @alice") == 3
    assert f"{pod} restarted by @alice" in feed and "POOL of ConfigMap orders changed by @alice" in feed
    assert not [each for each in await orders.audit(event="observed") if "ConfigMap" in each.detail]


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        ("set web POOL=30", "POOL=30 → POOL=10"),
        ("set web NEW_CART=false", "NEW_CART=false → NEW_CART=true"),
        ("resize web memory 1Gi", "memory 1Gi → memory 256Mi"),
    ],
)
async def test_an_undo_shows_the_values_that_may_be_shown(orders, words, shown):
    await do(orders, words)
    card = await orders.card("undo web")
    assert shown in card.text and "hidden" not in card.text


async def test_what_a_later_change_has_taken_stays_and_is_named(orders):
    await helm(orders, POOL="40", MODE="fast")
    feed = await orders.ask("history")
    await do(orders, "set web POOL=30")
    card = await orders.press("alice", feed, "undo")
    assert "POOL stays, since it was changed again" in card.text
    await orders.approve(card)
    assert [value(orders, each) for each in ("POOL", "MODE")] == ["30", "safe"]


async def test_a_change_can_be_undone_once_the_later_one_has_been(orders):
    await do(orders, "set web POOL=20")
    feed = await orders.ask("history")
    await do(orders, "set web POOL=30", "undo web")
    await orders.approve(await orders.press("alice", feed, "undo"))
    assert value(orders, "POOL") == "10"


@pytest.mark.parametrize(
    ("listing", "action"), [("history", "undo"), ("history", "rollback"), ("handover", "suspend")]
)
async def test_an_old_list_does_not_lift_a_later_suspension(orders, listing, action):
    await do(orders, "suspend invoices")
    old = await orders.ask(listing)
    await asyncio.sleep(1)
    await do(orders, "resume invoices")
    await orders.approve(await orders.card("suspend invoices", "carol"))
    await orders.ask(listing)
    told = await orders.press("alice", old, action)
    assert "replaced by a later change to invoices in production: suspended by @carol" in told.text
    assert not told.buttons


async def test_an_old_handover_does_not_lift_a_later_lock(orders):
    await orders.ask("lock web for 1h")
    old = await orders.ask("handover")
    await orders.ask("unlock web")
    await asyncio.sleep(1)
    await orders.ask("lock web for 2h the audit", "carol")
    fresh = await orders.ask("handover")
    assert "replaced by a later one" in (await orders.press("bob", old, "unlock")).text
    assert "unlocked web" in (await orders.press("bob", fresh, "unlock")).text


@pytest.mark.parametrize(
    ("fix", "said"),
    [
        ("deploy web v2 to production", "deployed crash → v2 by @carol"),
        ("rollback web", "@carol has undone this"),
    ],
)
async def test_an_old_verdicts_button_leaves_the_fix_that_followed(orders, fix, said):
    failed = await orders.change("deploy web crash to production")
    await asyncio.sleep(1)
    await orders.approve(await orders.card(fix, "carol"))
    told = await orders.press("alice", failed, "rollback")
    assert said in told.text and not told.buttons


async def test_long_values_are_stored_once_within_a_budget(orders, monkeypatch):
    monkeypatch.setattr(config_values, "MOST_BYTES", 1000)
    await helm(orders, MODE="a" * 100)
    feed = await orders.ask("history")
    for letter in "bcdefg":
        await helm(orders, MODE=letter * 100)
    async with orders.bot.runtime.store.read() as tx:
        assert await tx.count(ConfigValue) == 3
    assert "replaced by" in (await orders.press("alice", feed, "undo")).text
    await do(orders, "undo web")
    assert value(orders, "MODE") == "f" * 100
    await later(orders, hours=1)
    await helm(orders, MODE="h" * 100)
    for letter in "ijkl":
        await helm(orders, MODE=letter * 100)
    assert "I no longer have its old value" in (await orders.ask("rollback since 30m")).text


async def test_a_lock_follows_a_service_that_keeps_its_old_name_as_an_alias(orders):
    await orders.ask("lock invoices for 1h month end", "carol")
    services = dict(orders.settings["services"], billing={"aliases": ["invoices"]})
    del services["invoices"]
    orders.settings = orders.settings | {"services": services}
    await orders.reconfigure()
    assert "month end" in (await orders.ask("deploy billing v2 to production")).text
    assert "billing in production is locked" in (await orders.ask("locks")).text


@pytest.mark.parametrize("words", ["set web POOL=25", "resize web memory 1Gi"])
async def test_an_edit_that_was_undone_keeps_no_part_of_a_release(orders, words):
    orders.platform.edit_config("orders", values={"POOL": "40"}, tool="helm")
    workload = orders.platform.workload("web")
    release = {
        "revision": "v2",
        "digest": orders.platform.digest("web", "v2"),
        "resized": {"memory": "512Mi"},
    }
    template = workload.live.template.model_dump() | release
    orders.platform.enact(workload, {"kind": "edit", "template": template}, "helm")
    await asyncio.sleep(12)
    await do(orders, words, "undo web", "rollback web")
    assert [value(orders, each) for each in ("revision", "POOL", "memory")] == ["v1", "10", "256Mi"]


async def test_a_lock_on_a_group_leaves_out_a_member(orders):
    await orders.ask("lock orders except web for 2h because month end")
    await orders.quiet()
    locks = (await orders.ask("locks")).text
    assert "worker in production" in locks and "web" not in locks and "except" not in locks
    assert "does not include it" in (await orders.ask("lock worker except web")).text
    assert "covers all its services" in (await orders.ask("lock production except web")).text


@pytest.mark.parametrize("reason", ["because the release without web broke", "but web is the cause"])
async def test_a_member_in_a_locks_reason_is_locked_too(orders, reason):
    await orders.ask(f"lock orders {reason}")
    await orders.quiet()
    assert "web in production is locked" in (await orders.ask("locks")).text


async def test_the_feed_has_the_values_that_our_cards_showed(orders):
    await do(orders, "set web POOL=20", "undo web", "resize web memory 1Gi for 10m")
    await later(orders, minutes=10)
    await helm(orders, MODE="secret-mode")
    await do(orders, "undo web")
    feed = (await orders.ask("history")).text
    assert [each for each in feed.splitlines() if "→" in each and not each.startswith("Health")] == [
        "memory 1Gi → memory 256Mi",
        "memory 256Mi → memory 1Gi",
        "POOL=20 → POOL=10",
        "POOL=10 → POOL=20",
    ]
    assert "changed by @alice, to undo an earlier change" in feed and "secret-mode" not in feed


async def test_a_rollback_warns_of_a_value_that_its_target_has_not_run_with(orders):
    await helm(orders, "v2")
    await later(orders, minutes=5)
    await do(orders, "set web POOL=20")
    await helm(orders, "v3", POOL="40")
    card = await orders.card("rollback web to v1")
    assert "POOL: 40 → 20" in card.text and "v1 may not have run with that" in card.text


async def test_an_outside_edit_of_a_range_just_after_our_scale_is_in_the_feed(orders):
    orders.platform.set_autoscaler("web", bounds=(2, 4))
    await asyncio.sleep(2)
    await orders.change("scale web to 4")
    orders.platform.set_autoscaler("web", bounds=(4, 6))
    await asyncio.sleep(12)
    feed = (await orders.ask("history")).text
    assert "2 changes" in feed and "(4 to 6) outside Handrail" in feed


async def test_a_scale_under_an_autoscaler_records_the_health_before_it(orders):
    orders.platform.set_autoscaler("web", bounds=(2, 4))
    await asyncio.sleep(2)
    await orders.slack.click("bob", card := await orders.card("scale web to 0"), "approve")
    await orders.slack.submit("bob", await orders.slack.wait_for_modal("bob"), {"confirm": "web"})
    await orders.verdict(card)
    assert "healthy → stopped" in (await orders.ask("history web since 1h")).text


async def test_an_undo_of_an_older_change_names_the_later_ones_that_stay(orders):
    await do(orders, "set web POOL=20", "resize web memory 1Gi")
    assert (
        "This keeps the later changes to resources.limits.memory"
        in (await orders.card("rollback web to last-config-change")).text
    )


async def test_a_groups_rollback_of_a_shared_key_reaches_every_reader(orders):
    await orders.stop()
    await orders.start(verify={"stable_after": "1h"})
    await do(orders, "set orders POOL=20", "set web NEW_CART=false", "undo web")
    card = await orders.card("rollback orders")
    assert "web: POOL=20 → POOL=10" in card.text and "worker: POOL=20 → POOL=10" in card.text
    assert "succeeded" in (await orders.approve(card)).text and value(orders, "POOL") == "10"


async def test_a_rollback_names_a_key_that_it_keeps_once(orders):
    await helm(orders, "v2")
    await later(orders, minutes=5)
    await do(orders, "set web POOL=20", "set web POOL=30")
    assert (await orders.card("rollback web to v1")).text.count("Keeps this: POOL") == 1


async def test_a_row_of_different_changes_says_whose_values_it_shows(orders):
    await do(orders, "set web NEW_CART=false", "resize worker memory 1Gi", "rollback since 1m")
    feed = (await orders.ask("history")).text
    assert "web: NEW_CART=false → NEW_CART=true" in feed and "worker: memory 1Gi → memory 256Mi" in feed


async def test_a_slow_upgrade_that_scales_too_is_one_row(orders):
    for name in ("web", "worker"):
        workload = orders.platform.workload(name)
        workload.bundle = "Helm release orders"
        orders.platform.enact(workload, {"kind": "scale", "replicas": 2, "autoscaler": None}, "helm")
        await asyncio.sleep(4)
    feed = (await orders.ask("history")).text
    assert "1 change " in feed and "scaled from 3 to 2 with helm" in feed
