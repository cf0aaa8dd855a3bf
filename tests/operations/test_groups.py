"""Several changes under one approval: groups, lists and waves."""

import asyncio
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from backends.demo import Behaviour
from bot.sandbox.workspace import CAROL
from tests.lab.cluster import eventually

ORDERS = ("worker", "web", "invoices")
PLACES = ("staging", "eu", "us", "production")
QUICK = {"hold": "200ms", "timeout": "5s", "stable_after": "1s"}


@pytest.fixture
async def shop(world):
    for place in PLACES:
        world.platform.schedule("invoices", place)
    await world.start(
        services={name: {} for name in ORDERS},
        environments={name: {"approvers": ["S0ONCALL00"]} for name in ("eu", "us")},
        groups={"orders": {"services": list(ORDERS), "aliases": ["shop"]}},
        pipelines={"everywhere": {"waves": [["staging"], ["eu", "us"], ["production"]]}},
        verify=QUICK,
    )
    for name in ORDERS[:2]:
        await world.recorded("v1", "stable", service=name)
    return world


def written(world):
    return [f"{each.service} {each.environment} {each.kind}" for each in world.platform.writes]


def running(world, *names, environment="production"):
    return [world.live(name, environment).version.revision for name in names or ORDERS]


async def released(world, revision, *names):
    for name in names or ORDERS:
        world.platform.deploy(name, revision=revision, tool="CI")
        await world.recorded(revision, "stable", "scheduled", "failed", service=name)


async def follow(world, message, action, user="alice"):
    await world.slack.click(user, message, action)
    return await world.slack.wait_for("", button="approve", after=message)


async def test_a_group_has_one_card_and_goes_in_order_each_with_its_own_record(shop):
    card = await shop.card("deploy shop v2 to production")
    assert "Deploy orders in production: 3 changes" in card.text
    assert "worker: v1 → v2\n• web: v1 → v2\n• invoices: v1 → v2" in card.text
    ending = await shop.approve(card)
    assert "succeeded after" in ending.text and "3 of 3 done" in ending.text
    assert written(shop) == [f"{name} production deploy" for name in ORDERS]
    for name in ORDERS:
        assert await shop.events(service=name) == [
            "requested",
            "previewed",
            "approved",
            "started",
            "succeeded",
        ]
    worker, web = [(await shop.audit(service=name))[-2:] for name in ORDERS[:2]]
    assert worker[1].seq < web[0].seq
    assert "has not run yet" in (await shop.slack.wait_for("Deploy of invoices")).text
    assert "already ended" in (await shop.press("carol", card, "approve", stale=True)).text


async def test_a_failure_stops_the_rest_and_what_was_done_goes_back_in_reverse(shop):
    shop.platform.revisions["web:v2"] = Behaviour(fault="crash")
    ending = await shop.change("deploy orders v2 to production")
    for row in ("worker: succeeded, on v2", "web: failed, on v2", "invoices: not started, on v1"):
        assert row in ending.text
    assert (await shop.events(service="invoices"))[-1] == "cancelled"
    card = await follow(shop, ending, "rollback")
    assert "web: v2 → v1\n• worker: v2 → v1" in card.text
    assert "succeeded after" in (await shop.approve(card)).text
    assert running(shop) == ["v1"] * 3 and written(shop)[2:] == [
        "web production restore",
        "worker production restore",
    ]


async def test_the_approval_must_satisfy_every_member(shop):
    await shop.reconfigure(services={"web": {"approvers": [CAROL]}, "worker": {"approvers": ["U0BOB00000"]}})
    card = await shop.card("restart worker and web")
    assert "web: 1 of @carol" in card.text
    assert "Only" in (await shop.press("dave", card, "approve")).text
    await shop.slack.click("bob", card, "approve")
    assert "needs someone else" in (await shop.press("bob", card, "approve")).text
    assert written(shop) == []
    assert "succeeded after" in (await shop.approve(card, "carol")).text
    approved = {each.service: each.actor for each in await shop.audit(event="approved")}
    assert approved == {"worker": "U0BOB00000", "web": CAROL}


async def test_a_press_on_one_member_acts_on_the_whole_card(shop):
    card = await shop.card("restart worker and web")
    listing = await shop.ask("pending")
    await shop.slack.click("alice", listing, "cancel")
    assert "cancelled" in (await shop.verdict(card)).text
    assert [(await shop.events(service=name))[-1] for name in ORDERS[:2]] == ["cancelled"] * 2


async def test_a_held_member_is_named_and_the_rest_is_only_offered(shop):
    earlier = await shop.card("deploy orders v2 to production")
    await shop.ask("lock web for 1h reindexing", "carol")
    assert "reindexing" in (await shop.press("bob", earlier, "approve")).text
    answer = await shop.ask("deploy orders v2 to production")
    assert "approve" not in answer.action_ids and "web in production is locked by @carol" in answer.text
    card = await follow(shop, answer, "preview")
    assert "worker: v1 → v2\n• invoices: v1 → v2" in card.text and "web" not in card.text


async def test_nothing_starts_if_any_member_has_moved(shop):
    card = await shop.card("deploy orders v2 to production")
    await released(shop, "v3", "invoices")
    ending = await shop.approve(card)
    assert ": stale." in ending.text and "invoices" in ending.text and written(shop) == []
    assert "invoices: v3 → v2" in (await shop.slack.wait_for("replaces a stale preview")).text


async def test_a_revision_that_one_member_lacks_refuses_the_card(shop):
    shop.platform.revisions |= {"worker:v9": Behaviour(), "invoices:v9": Behaviour()}
    answer = await shop.ask("deploy orders v9 to production")
    assert "since web in production cannot" in answer.text and "web has no revision v9" in answer.text
    assert not answer.buttons


async def test_a_member_that_is_there_already_is_named_and_stops_nothing(shop):
    await released(shop, "v2", "web")
    card = await shop.card("deploy orders v2 to production")
    assert "2 changes" in card.text and "web in production already runs v2" in card.text


@pytest.mark.parametrize(
    ("past", "expected"),
    [
        ([("v2", ORDERS)], ["v1", "v1", "v1"]),
        ([("v2", ORDERS), ("v3", ORDERS)], ["v2", "v2", "v2"]),
        ([("v2", ORDERS), ("v3", ["web"])], ["v2", "v2", "v2"]),
        ([("v2", ["worker"]), ("v3", ["web"])], ["v2", "v1", "v1"]),
        ([("v2", ORDERS), ("crash", ORDERS[:2]), ("v4", ORDERS)], ["v2", "v2", "v2"]),
    ],
)
async def test_a_groups_rollback_returns_to_versions_that_ran_together(shop, past, expected):
    for revision, names in past:
        await released(shop, revision, *names)
        await asyncio.sleep(2)
    assert "succeeded after" in (await shop.change("rollback orders")).text
    assert running(shop) == expected


async def test_a_mixture_in_which_one_member_failed_is_passed_over(shop):
    shop.platform.revisions["web:v2"] = Behaviour(fault="crash")
    await released(shop, "v2")
    await released(shop, "v3")
    assert "worker: v3 → v2" not in (card := await shop.card("rollback orders")).text
    assert "invoices: v3 → v1\n• web: v3 → v1\n• worker: v3 → v1" in card.text


async def test_waves_go_one_after_another_and_stop_at_a_failure(shop):
    shop.platform.edit_env("web", "us", env={"POOL": "0"})
    await shop.recorded("v1", "stable", service="web", environment="us")
    shop.platform._bad_env["POOL", "0"] = Behaviour(fault="crash")
    card = await shop.card("deploy web v2 to everywhere")
    assert all(f"Wave {each}" in card.text for each in ("1: staging", "2: eu, us", "3: production"))
    ending = await shop.approve(card)
    assert "web in us failed" in ending.text and "web in production: not started, on v1" in ending.text
    assert written(shop) == [f"web {place} deploy" for place in PLACES[:3]]


async def test_an_unverified_wave_waits_for_a_person(shop):
    await shop.reconfigure(verify={"error_rate": {"max": "2%"}})
    card = await shop.card("deploy web idle to staging then eu then us")
    await shop.slack.click("bob", card, "approve")
    asked = await shop.slack.wait_for("web in staging is unverified, so the rest waits", timeout=30)
    await asyncio.sleep(60)
    assert written(shop) == ["web staging deploy"]
    assert "waits for someone else" in (await shop.press("alice", asked, "continue")).text
    assert written(shop) == ["web staging deploy"]
    await shop.slack.click("bob", asked, "continue")
    again = await shop.slack.wait_for("web in eu is unverified, so the rest waits", timeout=30)
    shop.skip(minutes=16)
    assert "nobody said to go on" in (await shop.verdict(card)).text and len(written(shop)) == 2
    assert "not waiting" in (await shop.press("bob", again, "continue")).text


@pytest.mark.parametrize(
    ("meanwhile", "said"),
    [
        ("stop", "@alice stopped it"),
        ("lock", "locked by @carol"),
        ("drift", "has another template"),
        ("expiry", "The approval expired before wave 2"),
    ],
)
async def test_what_happens_during_a_wave_stops_the_next(shop, meanwhile, said):
    expiry = "3s" if meanwhile == "expiry" else "15m"
    await shop.reconfigure(verify={"hold": "4s", "timeout": "20s"}, defaults={"approval_expiry": expiry})
    card = await shop.card("deploy web v2 to staging then eu and us")
    await shop.slack.click("bob", card, "approve")
    progress = await shop.slack.wait_for("(running)", button="stop")
    if meanwhile == "stop":
        await shop.slack.click("alice", progress, "stop")
    elif meanwhile == "lock":
        await shop.ask("lock web in us", "carol")
    elif meanwhile == "drift":
        shop.platform.deploy("web", "us", revision="v3")
    ending = await shop.verdict(card, 30)
    assert said in ending.text and "web in staging: succeeded" in ending.text
    assert written(shop) == ["web staging deploy"] and {"rollback", "preview"} <= set(ending.action_ids)


@pytest.mark.parametrize("previewed", [False, True], ids=["button", "open card"])
@pytest.mark.parametrize("rest", ["eu", "eu and us"])
async def test_the_rest_of_a_stopped_card_needs_its_earlier_waves_to_stand(shop, rest, previewed):
    await shop.reconfigure(verify={"hold": "4s", "timeout": "20s"})
    await shop.recorded("v1", "stable", service="web", environment="staging")
    card = await shop.card(f"deploy web v2 to staging then {rest}")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.click("alice", await shop.slack.wait_for("(running)", button="stop"), "stop")
    ending = await shop.verdict(card, 30)
    onward = await follow(shop, ending, "preview") if previewed else None
    await shop.change("rollback web in staging", 30)
    answer = await (shop.approve(onward) if onward else shop.press("alice", ending, "preview"))
    assert "web in staging no longer has its change" in answer.text
    await asyncio.sleep(10)
    assert running(shop, "web", environment="eu") == ["v1"]
    assert not [each for each in shop.slack.messages() if "approve" in each.action_ids]


async def test_the_rest_of_a_stopped_card_goes_on_while_they_do(shop):
    await shop.reconfigure(verify={"hold": "4s", "timeout": "20s"})
    card = await shop.card("deploy web v2 to staging then eu")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.click("alice", await shop.slack.wait_for("(running)", button="stop"), "stop")
    onward = await follow(shop, await shop.verdict(card, 30), "preview")
    assert "succeeded" in (await shop.approve(onward, timeout=30)).text
    assert running(shop, "web", environment="eu") == ["v2"]


async def test_a_wave_that_was_undone_vouches_for_nothing(shop):
    await shop.reconfigure(verify={"hold": "4s", "timeout": "20s"})
    card = await shop.card("deploy web v2 to everywhere")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.wait_for("Deploy of web in staging succeeded")
    await asyncio.sleep(1)
    shop.platform.deploy("web", "staging", revision="v1")
    assert "web in staging no longer has its change" in (await shop.verdict(card, 30)).text
    assert running(shop, "web") == ["v1"]


async def test_a_restart_of_the_bot_midway_repeats_nothing(shop):
    await shop.reconfigure(verify={"hold": "2s"})
    card = await shop.card("deploy orders v2 to production")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.wait_for("Deploy of worker in production succeeded")
    await shop.stop()
    await shop.start()
    assert "3 of 3 done" in (await shop.verdict(card, 30)).text
    assert written(shop) == [f"{name} production deploy" for name in ORDERS]


async def test_thirty_rows_fit_one_message_and_more_are_refused(world):
    names = [f"payments-settlement-worker-{number}" for number in range(31)]
    await world.start(
        services={name: {} for name in names}, groups={"all": {"services": names[:30]}}, verify=QUICK
    )
    card = await world.card("deploy all v2 to production")
    assert all(f"{name}: v1 → v2" in card.text for name in names[:30]) and "did not fit" not in card.text
    assert "one card holds 30" in (await world.ask(f"restart all and {names[30]}")).text
    assert "30 of 30 done" in (await world.approve(card, timeout=120)).text


async def test_a_risk_is_typed_once_and_glass_breaks_for_all_or_none(shop):
    card = await shop.card("scale worker and web to 0")
    assert "All: This stops every instance." in card.text
    await shop.slack.click("bob", card, "approve")
    await shop.slack.submit("bob", await shop.slack.wait_for_modal("bob"), {"confirm": "worker"})
    assert "2 of 2 done" in (await shop.verdict(card)).text
    await shop.reconfigure(services={"web": {"break_glass": [CAROL]}})
    assert "break_glass" not in (await shop.card("scale worker and web to 1")).action_ids
    await shop.reconfigure(services={"worker": {"break_glass": [CAROL]}})
    await shop.slack.click(
        "carol", card := await shop.card("scale worker and web to 2", "carol"), "break_glass"
    )
    await shop.slack.submit("carol", await shop.slack.wait_for_modal("carol"), {"reason": "alone on call"})
    assert "2 of 2 done" in (await shop.verdict(card)).text
    assert [each.service for each in await shop.audit(event="break-glass")] == ["worker", "web"]


async def test_a_reply_corrects_the_whole_card(shop):
    first = await shop.card("scale worker and web to 5")
    await shop.ask("make that 6", thread=first)
    second = await shop.slack.wait_for("6 replicas", button="approve")
    assert second.text.count("3 replicas → 6 replicas") == 2
    assert "newer preview" in (await shop.verdict(first)).text


async def test_reads_and_locks_take_a_group(shop):
    await released(shop, "v2", "web")
    status = (await shop.ask("status orders")).text
    assert "2 healthy, 1 scheduled" in status and "checkout" not in status
    logs = (await shop.ask("logs orders")).text
    assert "Logs of orders in production" in logs and "[web/" in logs and "[worker/" in logs
    assert "web in production: deployed v1 → v2 with CI" in (await shop.ask("history orders")).text
    versions = (await shop.ask("versions orders")).text
    assert "1 of 3 differs" in versions and "≠ web: v2 in production; v1 in staging, eu, us" in versions
    await shop.ask("lock orders for 1h")
    await shop.quiet()
    assert [each.service for each in await shop.audit(event="locked")] == list(ORDERS)


async def test_a_job_is_judged_by_its_runs(shop):
    assert "No run of v1 has been seen to end" in (await shop.ask("status invoices")).text
    card = await shop.card("deploy invoices crash to production")
    assert "and has not run yet" in (await shop.approve(card)).text
    shop.platform.run("invoices")
    news = await shop.slack.wait_for("invoices crash is failing", thread=card)
    assert "crash → v1" in (await follow(shop, news, "rollback")).text


async def test_a_group_goes_through_the_form_and_app_home(shop):
    await shop.slack.command("alice", "#ops", "")
    answers = {"action": "deploy", "service": "orders", "environment": "everywhere", "detail": "v2"}
    await shop.slack.submit("alice", await shop.slack.wait_for_modal("alice"), answers)
    card = await shop.slack.wait_for("12 changes", button="approve")
    await shop.slack.click("dave", card, "details")
    assert (await shop.slack.wait_for_file("changes-")).content.decode().count("Change: v1 → v2") == 12
    home = await shop.slack.open_home("bob")
    assert "Wave 3: production" in home.text and [each.action_id for each in home.buttons] == [
        "approve",
        "deny",
    ]


async def test_a_service_that_is_named_twice_moves_once(shop):
    assert "3 changes" in (await shop.card("deploy orders and web v2 to production")).text


def in_minutes(world, minutes):
    """In Alice's zone."""
    return (
        f"{(world.clock.now() + timedelta(minutes=minutes)).astimezone(ZoneInfo('America/New_York')):%H:%M}"
    )


async def test_a_group_for_the_same_time_replaces_a_scheduled_change(shop):
    at = in_minutes(shop, 30)
    first = await shop.card(f"scale web to 8 at {at}")
    await shop.slack.click("bob", first, "approve")
    second = await shop.card(f"scale web and worker to 9 at {at}")
    assert "replaces the change to 8 replicas" in second.text
    await shop.slack.click("bob", second, "approve")
    assert "A newer change for the same time replaces it" in (await shop.verdict(first)).text
    shop.skip(minutes=31)
    assert "2 of 2 done" in (await shop.verdict(second)).text
    assert [each.payload["replicas"] for each in shop.platform.writes] == [9, 9]


async def test_a_scheduled_group_keeps_the_members_that_nothing_replaced(shop):
    at = in_minutes(shop, 30)
    group = await shop.card(f"scale web and worker to 9 at {at}")
    await shop.slack.click("bob", group, "approve")
    await shop.slack.click("bob", await shop.card(f"scale web to 8 at {at}"), "approve")
    await shop.quiet()
    shop.skip(minutes=31)
    assert "succeeded after" in (await shop.verdict(group)).text
    await asyncio.sleep(2)
    assert [shop.live(name).desired for name in ("web", "worker")] == [8, 9]


async def test_a_scheduled_group_that_goes_stale_is_offered_for_now(shop):
    card = await shop.card(f"scale web and worker to 9 at {in_minutes(shop, 30)}")
    await shop.slack.click("bob", card, "approve")
    await shop.quiet()
    shop.platform.scale("worker", replicas=5)
    shop.skip(minutes=31)
    fresh = await shop.slack.wait_for("replaces a stale preview", button="approve")
    assert "5 replicas → 9 replicas" in fresh.text and "Runs" not in fresh.text


@pytest.mark.parametrize("where", ["production", "staging then production"])
async def test_a_member_that_fails_after_its_verdict_stops_the_rest_as_failed(shop, where):
    await shop.reconfigure(verify={"hold": "2s", "timeout": "20s"})
    shop.platform.revisions["worker:v2"] = Behaviour(fault="crash", after=3)
    ending = await shop.approve(await shop.card(f"deploy orders v2 to {where}"), timeout=60)
    assert (
        "failed after" in ending.text
        and "worker" in ending.text
        and "failed after its verdict" in ending.text
    )
    assert ending.action_ids == ["rollback"] and running(shop, "invoices") == ["v1"]


async def test_the_rest_of_a_wave_expires_while_the_bot_is_down(shop):
    await shop.reconfigure(verify={"hold": "2s"})
    card = await shop.card("deploy orders v2 to production")
    await shop.slack.click("bob", card, "approve")
    await shop.slack.wait_for("(running)", button="stop")
    await shop.stop()
    shop.skip(minutes=20)
    await shop.start()
    assert "could not start within 15 min" in (await shop.verdict(card, 30)).text
    assert written(shop) == ["worker production deploy"]


async def test_a_wave_that_keeps_moving_outlasts_the_expiry(shop):
    await shop.reconfigure(verify={"hold": "4s", "timeout": "20s"}, defaults={"approval_expiry": "3s"})
    assert "3 of 3 done" in (await shop.change("deploy orders v2 to production", timeout=60)).text


async def test_the_thread_of_a_failed_wave_means_the_place_that_failed(shop):
    card = await shop.card("deploy web crash to staging then production")
    await shop.approve(card)
    assert "Roll back web in staging" in (await shop.card("rollback", thread=card)).text


@pytest.mark.parametrize(
    ("words", "count", "why"),
    [
        ("restart orders", 2, "invoices in production is a scheduled job"),
        ("scale orders to 5", 2, "invoices in production is a scheduled job"),
        ("suspend orders", 1, "web in production is no scheduled job"),
    ],
)
async def test_a_member_that_the_action_does_not_apply_to_is_passed_over_and_named(shop, words, count, why):
    card = await shop.card(words)
    assert why in card.text and "succeeded" in (await shop.approve(card)).text
    assert len(written(shop)) == count


async def test_a_promotion_goes_on_without_a_job_that_has_not_run(shop):
    for name in ORDERS:
        shop.platform.deploy(name, "staging", revision="v2")
    await asyncio.sleep(3)
    card = await shop.card("promote orders from staging to production")
    assert "2 changes" in card.text and "invoices has not finished a run of v2 in staging" in card.text


async def test_a_card_that_cannot_be_posted_is_cancelled(shop):
    await shop.slack.command("alice", "#random", "restart worker and web")
    await eventually(lambda: shop.audit(event="cancelled"), 15)
    assert "Nothing is waiting" in (await shop.ask("pending")).text


@pytest.mark.parametrize("words", ["rollback orders", "undo orders", "rollback web"])
async def test_going_back_in_a_pipeline_passes_over_the_places_that_never_changed(shop, words):
    for name in ORDERS[:2]:
        await shop.recorded("v1", "stable", service=name, environment="staging")
    await shop.change("deploy web v2 to staging")
    card = await shop.card(f"{words} in everywhere")
    assert "in production" in card.text.partition("Not on this card")[2]
    assert "succeeded" in (await shop.approve(card)).text
    assert written(shop) == ["web staging deploy", "web staging restore"]
