"""Today's code carries on from the database that the release left, on SQLite and on PostgreSQL.

These tests judge a migration, so they read only what people see: messages, buttons and the platform. Each
takes several situations, since restoring and starting cost more than the rest. history.py says how each
came about. The release stopped at 15:22.
"""

import json
import re

import pytest

from tests.lab.cluster import eventually
from tests.lab.loopback import serving
from tests.released.alertmanager import Alertmanager
from tests.released.installation import ENVIRON, Installation
from tests.released.surface import verified_audit_entries

# The services with a timed change that ends at 15:30: what is in force, and what it replaced.
TIMED = {
    "cart": ("replicas", 6, 3),
    "storefront": ("NEW_CART", "false", "true"),
    "mailer": ("BATCH", "10", "100"),
    "images": ("memory", "1Gi", "256Mi"),
    "invoices": ("suspended", True, False),
}


@pytest.fixture
def manager(world):
    return Alertmanager(world.clock)


@pytest.fixture
async def old(world, database_url, manager):
    async with serving(manager.handle) as address:
        installation = Installation(world, database_url, "b066b16", local={"alertmanager": address})
        manager.silences += installation.stored["silences"]
        yield installation
        await world.stop()


def value(world, service, field, environment="production"):
    workload = world.platform.workload(service, environment)
    template = workload.live.template
    fields = {"revision": template.revision, "replicas": workload.replicas, **template.sizes, **template.env}
    for source in workload.reads.values():
        fields |= source.values
    return workload.schedule.suspended if field == "suspended" else fields.get(field)


def writes(world, *services):
    return [
        f"{each.service} in {each.environment}" for each in world.platform.writes if each.service in services
    ]


def missing(text, *patterns):
    return [pattern for pattern in patterns if not re.search(pattern, text)]


async def becomes(world, service, field, wanted):
    await eventually(lambda: value(world, service, field) == wanted, 30)


async def restart_later(old, **after_the_release_stopped):
    """The bot is stopped for the jump, so that no lease ends under a worker that holds it."""
    await old.world.stop()
    await old.start_later(**after_the_release_stopped)


def button_after(message, *words):
    """The first button below the row that has all these words."""
    blocks = iter(message.blocks)
    next(block for block in blocks if all(each in json.dumps(block) for each in words))
    button = next(block for block in blocks if block["type"] == "actions")["elements"][0]
    return {"action": button["action_id"], "value": button["value"]}


async def card_from(old, message, action, user="alice", **options):
    known = set(old.world.slack.messages())
    await old.world.slack.click(user, message, action, **options)
    return await old.world.slack.wait_for(lambda each: each not in known, button="approve")


async def test_timed_changes_are_put_back_at_their_times_and_no_others(world, old):
    await old.start_later(minutes=5)
    listed = (await world.ask("scheduled")).text
    assert (
        missing(listed, r"cart.*6 replicas.*3 replicas.*\n?.*15:30", "storefront", "mailer", "ledger") == []
    )
    assert "archive" not in listed and "thumbnails" not in listed
    assert [name for name, (field, now, _) in TIMED.items() if value(world, name, field) != now] == []

    await restart_later(old, minutes=9)
    for service, (field, _, before) in TIMED.items():
        await becomes(world, service, field, before)
    for name in ("scale", "variable", "key", "resize", "suspension"):
        await old.says("succeeded", thread=old.messages[f"timed {name}"].thread)
    assert value(world, "digest", "BATCH") == "100" and value(world, "queue", "replicas") == 10

    await restart_later(old, minutes=39)
    await becomes(world, "queue", "replicas", 3)
    assert sorted(writes(world, *TIMED)) == sorted(f"{name} in production" for name in TIMED)
    # One was kept, one was put back already, one is lasting, and one waits for a lock.
    assert writes(world, "archive", "thumbnails", "reports", "ledger") == []


async def test_the_lock_holds_a_put_back_until_its_old_button_lifts_it(world, old):
    await old.start()
    refusal = await world.ask("restart ledger", "dave")
    assert "locked by @carol" in refusal.text and "month-end closing" in refusal.text
    as_ci = {"Authorization": f"Bearer {ENVIRON['HANDRAIL_CI_TOKEN']}"}
    assert (await world.http.get("/locks/ledger", headers=as_ci)).status_code == 423
    assert value(world, "ledger", "replicas") == 5

    await world.slack.click("carol", old.messages["unconfirmed answer"], "Unlock")
    await becomes(world, "ledger", "replicas", 3)
    await old.says("succeeded", thread=old.messages["held scale"].thread)
    assert (await world.http.get("/locks/ledger", headers=as_ci)).status_code == 200


async def test_old_buttons_extend_and_keep_timed_changes_and_stop_a_scheduled_group(world, old):
    await old.start()
    reminder, listed = old.messages["reminder of the timed scale"], old.messages["scheduled"]
    await world.slack.click("bob", reminder, "extend")
    await world.slack.wait_for(re.compile(r"cart.*16:00"), thread=reminder.thread)
    keep = button_after(listed, "Put back storefront")
    await world.slack.click("bob", listed, keep["action"], value=keep["value"])
    await old.says("@bob", thread=old.messages["timed variable"].thread)
    await world.slack.click("alice", old.messages["scheduled group"], "Stop")
    await old.says("@alice", thread=old.messages["scheduled group"].thread)

    await restart_later(old, minutes=19)
    await becomes(world, "images", "memory", "256Mi")
    assert value(world, "cart", "replicas") == 6
    await restart_later(old, minutes=39)
    await becomes(world, "cart", "replicas", 3)
    assert writes(world, "storefront", "indexer", "crawler") == []


async def test_open_cards_are_approved_and_do_what_they_showed(world, old):
    await old.start()
    pending = (await world.ask("pending")).text
    assert missing(pending, "worker|orders", "frontend", "search", "exports") == []
    cards = [old.messages[f"{name} card"] for name in ("group", "single", "rollback")]
    for card in cards:
        await world.slack.click("bob", card, "approve")
    half = old.messages["half-approved card"]
    await world.slack.click("carol", half, "approve")  # Bob's approval still counts
    for card in (*cards, half):
        verdict = await world.verdict(card)
        assert "succeeded" in verdict.text and verdict.thread == card.thread
        await world.slack.until(lambda card=card: "approve" not in card.action_ids)
    assert writes(world, "worker", "web") == ["worker in production", "web in production"]
    assert [value(world, name, "revision") for name in ("worker", "web", "frontend")] == ["v2"] * 3
    assert (value(world, "search", "revision"), value(world, "search", "PAGE_SIZE")) == ("v1", "50")
    assert value(world, "exports", "replicas") == 5

    await restart_later(old, minutes=12)
    await becomes(world, "exports", "replicas", 3)


async def test_the_scheduled_group_runs_at_its_time_and_what_waited_for_a_person_expires(world, old):
    await old.start_later(minutes=16)
    for name in ("group card", "single card"):
        assert "expired" in (await world.verdict(old.messages[name])).text
    await old.says("nobody said to go on", thread=old.messages["waiting waves"].thread)
    assert writes(world, "indexer", "crawler") == []

    await restart_later(old, minutes=18, seconds=30)
    await old.says("2 of 2 done", thread=old.messages["scheduled group"].thread)
    assert [value(world, name, "replicas") for name in ("indexer", "crawler")] == [8, 8]
    assert writes(world, "indexer", "crawler", "worker", "web", "frontend", "edge") == [
        "indexer in production",
        "crawler in production",
    ]


async def test_what_was_under_way_gets_its_verdict_with_no_second_write(world, old):
    assert not world.live("catalog").ready
    await old.start_later(minutes=3)
    await old.says("Deploy of catalog in production succeeded", thread=old.messages["rollout"].thread)
    await old.says("3 of 3 done", thread=old.messages["running waves"].thread)
    assert writes(world, "catalog", "gateway") == ["gateway in production"]
    assert value(world, "gateway", "revision") == "v2"
    assert re.search(r"v2.* by @alice", (await world.ask("history catalog")).text)


async def test_stopped_waves_are_continued_finished_and_rolled_back(world, old):
    await old.start()
    await world.slack.click("bob", old.messages["continue"], "Continue")
    await eventually(lambda: writes(world, "edge") == ["edge in eu"], 30)

    rest = await card_from(old, old.messages["stopped waves"], "Preview the rest")
    assert missing(rest.text, "eu", "production", "v1 → v2") == [] and "staging" not in rest.text
    back = await card_from(old, old.messages["stopped waves"], "Roll back what was done")
    assert "succeeded" in (await world.approve(back)).text
    assert writes(world, "router") == ["router in staging"]
    assert value(world, "router", "revision", "staging") == "v1"


async def test_the_outbox_is_delivered_once(world, old):
    card, answer = old.messages["unanswered card"], old.messages["unconfirmed answer"]
    await old.start_later(minutes=1)
    await old.says("Scale of notifier in production succeeded", thread=card.thread)
    await old.says("Scale notifier", channel="#audit")
    await world.slack.until(lambda: "Succeeded" in card.text and "approve" not in card.action_ids)
    await restart_later(old, minutes=2)
    await world.ask("status notifier")
    await world.quiet()
    assert len(old.posted(thread=card.thread)) == 1 and old.posted(thread=answer.thread) == []
    assert sum("notifier" in each.text for each in old.posted(channel="#audit")) == 1
    assert writes(world, "notifier") == []


async def test_the_feed_and_the_histories_tell_the_same_changes(world, old):
    await old.start()
    pages = [await world.ask("history since 2h")]
    while "older" in pages[-1].action_ids:
        await world.slack.click("alice", pages[-1], "older")
        # The old outbox is being delivered meanwhile, so the next message need not be the next page.
        pages.append(await old.says("changes since", after=pages[-1]))
    feed = "\n".join(page.text for page in pages)
    rows = (  # newest first
        r"15:22 UTC notifier in production: scaled from 3 to 4 by @alice",
        r"15:15 UTC router in staging: deployed v1 → v2 by @alice",
        r"15:15 UTC billing in production: deployed v1 → crash by @alice\nHealth: healthy → failing",
        r"15:00 UTC notifier in production: all alerts silenced by @alice",
        r"15:00 UTC queue in production: scaled from 6 to 10 by @alice",
        r"15:00 UTC queue in production: scaled from 3 to 6 by @alice",
        r"15:00 UTC invoices in production: suspended by @alice",
        r"15:00 UTC images in production: .*memory.* by @alice",
        r"15:00 UTC mailer in production: .*BATCH",
        r"15:00 UTC storefront in production: .*NEW_CART.* by @alice",
        r"15:00 UTC cart in production: scaled from 3 to 6 by @alice",
        r"14:41 UTC thumbnails in production: scaled from 4 to 3",
        r"14:25 UTC reports in production: suspended by @alice",
        r"14:25 UTC auth in production: scaled from 3 to 5 outside Handrail",
        r"14:20 UTC checkout.*MODE of ConfigMap shop.* with kubectl",
        r"14:15 UTC auth in production: .*DEBUG.* with kubectl",
        r"14:10 UTC search in production: deployed v1 → v2.* with helm",
        r"14:02 UTC checkout.*POOL_SIZE of ConfigMap shop",
    )
    found = [[each.start() for each in re.finditer(row, feed)] for row in rows]
    assert [row for row, places in zip(rows, found, strict=True) if len(places) != 1] == [], feed
    assert found == sorted(found)

    search = (await world.ask("history search")).text
    assert missing(search, r"14:10 UTC.*v2.* with helm", "PAGE_SIZE", r"v1 was already running\nStable") == []
    assert missing((await world.ask("history billing")).text, r"crash deployed by @alice\nFailed") == []
    assert missing((await world.ask("history payments")).text, "MODE", "POOL_SIZE") == []


async def test_undo_on_an_old_feed_row_takes_back_that_change_alone(world, old):
    await old.start()
    pages = [old.messages[f"feed {number}"] for number in (1, 2, 3)]
    rows = {
        ("auth", "DEBUG"): {"DEBUG": None, "replicas": 5},
        ("checkout", "POOL_SIZE"): {"POOL_SIZE": "10", "MODE": "fast"},
        ("reports", "suspended"): {"suspended": False},
        ("archive", "scaled"): {"replicas": 3},
    }
    for (service, word), wanted in rows.items():
        page = next(each for each in pages if re.search(f"{service} in production: .*{word}", each.text))
        card = await card_from(old, page, **button_after(page, service, word))
        assert "succeeded" in (await world.approve(card)).text
        assert {field: value(world, service, field) for field in wanted} == wanted


async def test_old_changes_are_taken_back_by_new_requests_and_by_a_verdicts_button(world, old, manager):
    await old.start()
    card = await card_from(old, old.messages["failed deploy"], "Roll back")
    assert "crash → v1" in card.text and "succeeded" in (await world.approve(card)).text
    assert value(world, "billing", "revision") == "v1"

    assert "succeeded" in (await world.change("undo checkout")).text
    assert [value(world, "payments-api", key) for key in ("MODE", "POOL_SIZE")] == ["safe", "20"]
    assert "succeeded" in (await world.change("rollback search")).text
    assert (value(world, "search", "revision"), value(world, "search", "PAGE_SIZE")) == ("v1", "50")

    assert manager.states == ["active"]
    page = old.messages["feed 1"]
    card = await card_from(old, page, **button_after(page, "notifier", "silenced"))
    assert "succeeded" in (await world.approve(card)).text and manager.states == ["expired"]


async def test_the_audit_chain_keeps_its_hashes(world, old):
    await old.start()
    assert "succeeded" in (await world.approve(old.messages["single card"])).text
    await world.stop()
    hashes = [entry["hash"] for entry in await verified_audit_entries(old)]
    # Each hash covers the entry before it, so the old head vouches for every old entry.
    assert old.audit_head in hashes[:-1]
    told = re.findall(r"Audit entry (\d+), (?:hash|head) (\w+)", world.slack.transcript())
    assert told and [number for number, start in told if not hashes[int(number) - 1].startswith(start)] == []
