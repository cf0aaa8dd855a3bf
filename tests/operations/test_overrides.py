"""Timed values stack on a field's lasting value, and the latest decision stands."""

import asyncio

import pytest

from backends.demo import Behaviour
from tests.operations.night import do, helm, in_force, later, value

# The timed request, the same value for good, the old value for good, and the field with its two values.
FIELDS = {
    "suspend": ("suspend invoices", "resume invoices", ("suspended", "invoices"), True),
    "env": ("set web NEW_CART=false", "set web NEW_CART=true", ("NEW_CART",), "false"),
    "key": ("set web POOL=20", "set web POOL=10", ("POOL",), "20"),
    "size": ("resize web memory 1Gi", "undo web", ("memory",), "1Gi"),
    "count": ("scale web to 6", "scale web to 3", ("replicas",), 6),
}


@pytest.mark.parametrize("way", ["by name", "undo", "since"])
@pytest.mark.parametrize("kind", FIELDS)
async def test_an_old_timer_never_undoes_a_later_lasting_change(orders, kind, way):
    words, back, field, wanted = FIELDS[kind]
    await later(orders, hours=1)
    timed = await do(orders, f"{words} for 10m")
    back = {"by name": back, "undo": f"undo {words.split()[1]}", "since": "rollback since 5m"}[way]
    card = await orders.card(back)
    assert "This ends the timed change" in card.text
    await orders.slack.click("bob", card, "approve")
    if "Approve…" in [each.label for each in card.buttons]:
        await orders.slack.submit("bob", await orders.slack.wait_for_modal("bob"), {"confirm": "web"})
    assert "@alice made a later change" in (await orders.slack.wait_for("has ended early", thread=timed)).text
    await asyncio.sleep(5)
    assert value(orders, *field) != wanted and not await in_force(orders)
    await do(orders, words)
    await later(orders, minutes=20)
    assert value(orders, *field) == wanted


@pytest.mark.parametrize("kind", FIELDS)
async def test_asking_for_the_timed_value_makes_it_last(orders, kind):
    words, _, field, wanted = FIELDS[kind]
    await do(orders, f"{words} for 10m")
    assert "That is a timed change, in force until" in (await orders.ask(f"{words} for 1h")).text
    card = await orders.card(words)
    assert "This makes it last" in card.text and "succeeded" in (await orders.approve(card)).text
    await later(orders, minutes=20)
    assert value(orders, *field) == wanted and len(orders.platform.writes) == 1 and not await in_force(orders)
    assert card.text.startswith("✅")
    await do(orders, f"undo {words.split()[1]}")
    assert value(orders, *field) != wanted


async def test_an_upgrade_that_wipes_timed_values_is_told_at_once(orders):
    orders.platform.set_autoscaler("web", bounds=(2, 10))
    timed = [await do(orders, words) for words in ("set web NEW_CART=false for 1h", "scale web to 6 for 1h")]
    assert await in_force(orders) == 2
    orders.platform.edit_env("web", env={"NEW_CART": "true"}, tool="helm")
    orders.platform.set_autoscaler("web", bounds=(2, 10))
    flag, floor = [await orders.slack.wait_for("has ended early", thread=each) for each in timed]
    assert "with helm" in flag.text and "6 replicas" in floor.text
    assert not await in_force(orders)


async def test_an_autoscalers_own_writes_end_nothing(orders):
    orders.platform.set_autoscaler("web", bounds=(2, 10))
    await do(orders, "scale web to 6 for 1h")
    orders.platform.scale("web", replicas=9)
    await asyncio.sleep(5)
    assert await in_force(orders) == 1
    await later(orders, hours=1)
    assert value(orders, "range") == (2, 10)


@pytest.mark.parametrize("way", ["rollback web", "undo web", "rollback web to v1"])
async def test_a_rollback_does_not_bring_back_an_override_that_has_ended(orders, way):
    await do(orders, "set web NEW_CART=false for 10m", "deploy web v2 to production")
    await later(orders, minutes=10)
    await do(orders, way)
    assert [value(orders, each) for each in ("revision", "NEW_CART")] == ["v1", "true"]


async def test_an_automatic_rollback_does_not_either(orders):
    await orders.reconfigure(verify={"on_failure": "rollback"})
    await do(orders, "set web NEW_CART=false for 1m")
    card = await orders.card("deploy web crash to production")
    await later(orders, minutes=1)
    await orders.slack.click("bob", card, "approve")
    fresh = await orders.slack.wait_for("replaces a stale preview", button="approve")
    await orders.approve(fresh)
    await asyncio.sleep(10)
    assert [value(orders, each) for each in ("revision", "NEW_CART")] == ["v1", "true"]


async def test_a_rollback_keeps_an_override_that_is_in_force(orders):
    await do(orders, "deploy web v2 to production", "set web NEW_CART=false for 1h", "rollback web")
    assert [value(orders, each) for each in ("revision", "NEW_CART")] == ["v1", "false"]
    await later(orders, hours=1)
    assert value(orders, "NEW_CART") == "true"


async def test_undoing_a_lasting_write_skips_the_override_that_it_ended(orders):
    await do(orders, "set web POOL=20 for 1h", "set web POOL=30", "undo web")
    assert value(orders, "POOL") == "10"


async def test_undoing_the_newer_of_two_overrides_leaves_the_older_on_its_timer(orders):
    await do(orders, "set web POOL=20 for 1h", "set web POOL=30 for 2h", "undo web")
    assert value(orders, "POOL") == "20" and await in_force(orders) == 1
    await later(orders, hours=1)
    assert value(orders, "POOL") == "10"


@pytest.mark.parametrize(("first", "second", "between"), [(10, 20, "30"), (20, 10, "20")])
async def test_overrides_of_a_shared_key_stack_across_services(orders, first, second, between):
    await do(orders, f"set web POOL=20 for {first}m", f"set worker POOL=30 for {second}m")
    await later(orders, minutes=11)
    assert value(orders, "POOL") == between and await in_force(orders) == 1
    await later(orders, minutes=10)
    assert value(orders, "POOL") == "10" and not await in_force(orders)
    # Pods read config as they start, so each service's must be newer than the last value that it was given.
    assert {each.service for each in orders.platform.writes[2:]} == {"web", "worker"}


async def test_a_timed_setting_on_a_group_that_shares_the_key_is_put_back_once(orders):
    await do(orders, "set orders POOL=20 for 10m")
    await later(orders, minutes=11)
    assert value(orders, "POOL") == "10" and not await in_force(orders)
    assert "ended early" not in orders.slack.transcript()
    assert {each.service for each in orders.platform.writes[2:]} == {"web", "worker"}


async def test_only_the_field_that_was_written_leaves_a_timed_resize(orders):
    await do(orders, "resize web memory 1Gi cpu 2 for 1h", "resize web memory 2Gi")
    await later(orders, hours=1)
    assert [value(orders, each) for each in ("memory", "cpu")] == ["2Gi", "1"]


async def test_another_readers_lock_holds_a_put_back(orders):
    verdict = await do(orders, "set web POOL=20 for 10m")
    await orders.ask("lock worker for 1h the audit", "carol")
    await later(orders, minutes=11)
    assert "the audit" in (await orders.slack.wait_for("and that waits", thread=verdict)).text
    assert value(orders, "POOL") == "20"
    await orders.ask("unlock worker", "carol")
    await asyncio.sleep(10)
    assert value(orders, "POOL") == "10"


async def test_a_timed_cure_warns_on_its_card_and_in_its_reminder(orders):
    await helm(orders, "oom", services=["web"])
    card = await orders.card("resize web memory 1Gi for 1h")
    assert "ran out of memory (limit 256Mi). That may happen again" in card.text
    await orders.approve(card)
    await later(orders, minutes=51)
    assert "That may happen again" in (await orders.slack.wait_for("goes back to", button="extend")).text


async def test_a_put_back_is_not_blamed_for_someone_elses_bad_deploy(orders):
    verdict = await do(orders, "set web POOL=20 for 10m")
    orders.platform.revisions["web:v2"] = Behaviour(fault="crash")
    await helm(orders, "v2", services=["web"])
    await later(orders, minutes=10)
    told = await orders.slack.wait_for("web has POOL=10 again. It was already failing", thread=verdict)
    assert "succeeded" in told.text and value(orders, "POOL") == "10"


async def test_old_timer_buttons_say_what_ended_the_change(orders):
    await do(orders, "scale web to 6 for 30m")
    listed = await orders.ask("scheduled")
    await later(orders, minutes=21)
    reminder = await orders.slack.wait_for("goes back to", button="extend")
    await do(orders, "scale web to 8")
    for message, action in ((reminder, "extend"), (listed, "keep")):
        assert "@alice made a later change" in (await orders.press("bob", message, action)).text


async def test_overrides_that_all_ran_out_while_the_bot_was_down_end_in_one_write(orders):
    await do(orders, "resize web memory 384Mi for 30m", "resize web memory 512Mi for 10m")
    await orders.stop()
    orders.skip(hours=1)
    await orders.start()
    await asyncio.sleep(20)
    assert value(orders, "memory") == "256Mi" and len(orders.platform.writes) == 3


async def test_an_undo_that_uncovers_an_override_which_has_just_run_out_puts_that_back_too(orders):
    await do(orders, "set web POOL=20 for 3m", "set web POOL=30 for 1h")
    card = await orders.card("undo web")
    await later(orders, minutes=3)
    await orders.approve(card)
    await asyncio.sleep(20)
    assert value(orders, "POOL") == "10" and not await in_force(orders)


@pytest.mark.parametrize("way", ["button", "request"])
async def test_the_feed_names_who_made_a_timed_change_last(orders, way):
    await do(orders, "scale web to 6 for 30m")
    if way == "button":
        await orders.press("bob", await orders.ask("scheduled"), "keep")
    else:
        await orders.approve(await orders.card("scale web to 6", "bob"), "carol")
    feed = await orders.ask("history since 10m")
    assert "scaled from 3 to 6 by @alice, for a set time, then made to last by @bob" in feed.text
    assert feed.text.count("scaled from") == 1


async def test_a_reader_that_is_on_a_card_for_its_count_alone_is_said_to_read_the_config(orders):
    await later(orders, hours=1)
    orders.platform.misbehave("worker", behaviour=Behaviour(fault="crash"))
    await later(orders, minutes=1)
    await helm(orders, POOL="20")
    orders.platform.misbehave("worker", behaviour=Behaviour())
    orders.platform.scale("worker", replicas=5)
    await asyncio.sleep(12)
    card = await orders.card("rollback since 5m")
    assert "Not on this card:\nworker in production was down before that change too" in card.text
    assert "worker in production: reads ConfigMap orders too, and is not restarted" in card.text
    assert "succeeded" in (await orders.approve(card)).text and value(orders, "POOL") == "10"


async def test_the_list_says_what_each_end_will_write(orders):
    await do(orders, "set web POOL=20 for 30m", "set worker POOL=30 for 1h")
    listed = await orders.ask("scheduled")
    assert (
        "POOL=20, which a later timed change outlasts" in listed.text and "POOL=30 → POOL=10" in listed.text
    )
    await orders.slack.click("bob", listed, "keep")
    await orders.slack.wait_for("web gets POOL=20 for good when the later timed change ends")


async def test_a_reader_that_started_on_a_timed_value_is_named_at_its_end(orders):
    timed = await do(orders, "set web POOL=20 for 30m")
    await do(orders, "restart worker")
    await later(orders, minutes=30)
    card = await orders.slack.wait_for("Put back the setting", thread=timed)
    assert "It has 3 pods that may still use the timed value" in card.text


async def test_undoing_a_groups_timed_value_on_one_member_warns_of_the_other(orders):
    await do(orders, "set orders POOL=20 for 1h")
    assert '"restart worker in production"' in (await orders.card("undo web")).text
    assert "timed value" not in (await orders.card("undo orders")).text


async def test_a_put_back_names_the_reader_that_it_restarts(orders):
    timed = await do(orders, "set orders POOL=20 for 1h")
    await later(orders, hours=1)
    assert "is restarted next" in (await orders.slack.wait_for("Put back the setting", thread=timed)).text
    assert "2 changes" in (await orders.ask("history")).text


async def test_asking_for_longer_offers_to_extend(orders):
    await do(orders, "suspend invoices for 1h")
    await orders.slack.click("bob", await orders.ask("suspend invoices for 3h"), "extend")
    await orders.slack.wait_for("extended it")
    await later(orders, minutes=90)
    assert value(orders, "suspended", "invoices")


async def test_an_undo_says_which_timed_values_it_passes_over(orders):
    await do(orders, "set web POOL=20 for 1h", "set web POOL=30")
    assert "timed change of POOL has ended" in (await orders.card("undo web")).text
    await do(orders, "resize web memory 1Gi for 1h", "undo web")
    assert "The last undo only ended a timed change" in (await orders.card("undo web")).text


async def test_a_rollback_says_which_timed_values_the_release_had_ended(orders):
    await do(orders, "set web POOL=20 for 1h")
    await helm(orders, "v2", POOL="40")
    card = await orders.card("rollback orders")
    assert "POOL: 40 → 10" in card.text and "timed change of POOL has ended" in card.text


async def test_undoing_an_undo_claims_only_the_fields_that_it_writes(orders):
    await do(orders, "set web POOL=20 for 1h", "set web NEW_CART=false", "rollback since 1m")
    card = await orders.card("undo web")
    assert "ago: env NEW_CART edited with" in card.text and "ConfigMap orders changed" not in card.text
    assert "timed change of POOL has ended" in card.text


async def test_a_job_is_not_said_to_be_as_it_was_during_a_suspension_that_has_ended(orders):
    await do(orders, "suspend invoices for 1h", "resume invoices")
    told = (await orders.ask("undo invoices")).text
    assert "It is not suspended again, since the timed suspension has ended" in told
    assert "as it was" not in told


@pytest.mark.parametrize(
    ("meanwhile", "said"),
    [
        ("lock web for 2h the audit", "Its time is up, and the put-back waits. web in production is locked"),
        ("status web", "Its time was up, and the put-back began at"),
        (None, "@bob has made that change last"),
    ],
)
async def test_a_late_extend_says_what_became_of_the_timer(orders, meanwhile, said):
    await do(orders, "scale web to 6 for 30m")
    await later(orders, minutes=21)
    reminder = await orders.slack.wait_for("goes back to", button="extend")
    if meanwhile:
        await orders.ask(meanwhile)
    else:
        await orders.press("bob", await orders.ask("scheduled"), "keep")
    await later(orders, minutes=10)
    assert said in (await orders.press("bob", reminder, "extend")).text


async def test_scheduled_does_not_speak_for_open_cards(orders):
    await orders.card("scale web to 6")
    assert (await orders.ask("scheduled")).text == "Nothing is scheduled, or due to be put back."


async def test_a_timed_count_that_is_set_back_outside_is_told_once(orders):
    card = await orders.card("scale web to 6 for 1h")
    await orders.approve(card)
    await asyncio.sleep(5)
    orders.platform.scale("web", replicas=3)
    await asyncio.sleep(12)
    said = " ".join(each.text for each in orders.slack.messages(thread=card))
    assert "has ended early" in said and "was reverted" not in said


async def test_a_card_that_makes_a_value_last_does_not_keep_a_later_one(orders):
    await do(orders, "scale web to 6 for 10m")
    card = await orders.card("scale web to 6")
    await do(orders, "scale web to 8 for 10m")
    assert "stale" in (await orders.approve(card)).text
    await later(orders, minutes=20)
    assert value(orders, "replicas") == 3


@pytest.mark.parametrize("asker, other", [("web", "worker"), ("worker", "web")])
async def test_every_reader_has_a_say_in_making_a_shared_key_last(orders, asker, other):
    await do(orders, "set web POOL=20 for 1h")
    await orders.ask(f"lock {other}")
    refusal = await orders.ask(f"set {asker} POOL=20")
    assert f"{other} in production is locked" in refusal.text and not refusal.buttons
    await orders.ask(f"unlock {other}")
    card = await orders.card(f"set {asker} POOL=20")
    assert f"{other} in production: reads ConfigMap" in card.text
    await orders.approve(card)
    await later(orders, hours=2)
    assert value(orders, "POOL") == "20"
