"""Today's code carries on from the database that the release left, on SQLite and on PostgreSQL.

Each test takes several situations, since restoring and starting cost more than the rest. history.py
says how each came about.
"""

import pytest

from tests.alerts.webhooks import alert, send
from tests.released.installation import ENVIRON, Installation
from tests.released.surface import verified_audit_entries


@pytest.fixture
async def old(world, database_url):
    return Installation(world, database_url, "61f3cc9")


def writes(world):
    return [(write.service, write.kind) for write in world.platform.writes]


async def test_an_open_card_of_each_kind_runs_the_plan_that_was_stored(world, old):
    plans = old.plans()
    await old.start()
    assert "11 pending" in (await world.ask("pending")).text
    cards = {
        "deploy": ("checkout", "deploy", "v3", 3),
        "canary deploy": ("billing", "canary", "v1", 3),
        "routine rollback": ("search", "restore", "v2", 3),
        "chosen rollback": ("auth", "restore", "v1", 3),
        "canary removal": ("frontend", "remove-canary", "v1", 3),
        "restart": ("images", "restart", "v1", 3),
        "scale-up": ("reports", "scale", "v1", 4),
        "scale-down": ("exports", "scale", "v1", 2),
    }
    for name in cards:
        await world.slack.click("bob", old.messages[name], "approve")
    for name, (service, _, revision, replicas) in cards.items():
        card, verdict = old.messages[name], await world.verdict(old.messages[name])
        assert "succeeded" in verdict.text and verdict.thread == card.thread, name
        assert (world.live(service).version.revision, world.live(service).desired) == (revision, replicas)
    await world.slack.until(lambda: all("Succeeded" in old.messages[name].text for name in cards))
    assert sorted(writes(world)) == sorted(expected[:2] for expected in cards.values())
    assert old.plans() == plans


async def test_the_put_back_and_the_scheduled_scale_run_at_their_times_and_open_cards_expire(world, old):
    plans = old.plans()
    assert world.live("cart").desired == 6
    await old.start_later(minutes=10)
    await old.says("3 of 3 pods ready", thread=old.messages["timed scale"])
    assert "Scale mailer" in (await world.ask("scheduled")).text
    assert writes(world) == [("cart", "scale")] and world.live("cart").desired == 3

    await world.stop()  # so that the jump ends no lease under a worker that holds it
    await old.start_later(minutes=19, seconds=30)
    await old.says("8 of 8 pods ready", thread=old.messages["scheduled scale"])
    assert writes(world) == [("cart", "scale"), ("mailer", "scale")] and world.live("mailer").desired == 8
    assert "expired" in (await world.verdict(old.messages["deploy"])).text
    assert plans.items() < old.plans().items()


async def test_locks_hold_and_only_the_routine_rollback_passes_them(world, old):
    await old.start()
    refusal = await world.ask("restart payments", "dave")
    assert "locked by @alice" in refusal.text and "database migration" in refusal.text
    as_ci = {"Authorization": f"Bearer {ENVIRON['HANDRAIL_CI_TOKEN']}"}
    assert (await world.http.get("/locks/payments-api", headers=as_ci)).status_code == 423
    assert "unlocked payments-api" in (await world.ask("unlock payments")).text

    await world.ask("lock production", "carol")
    await world.slack.click("bob", old.messages["chosen rollback"], "approve")
    await old.says("locked by @carol", thread=old.messages["chosen rollback"])
    assert "succeeded" in (await world.approve(old.messages["routine rollback"])).text
    assert writes(world) == [("search", "restore")]


async def test_the_history_the_incident_and_the_alert_carry_on(world, old):
    await old.start()
    history = (await world.ask("history checkout")).text
    releases = (
        "15:15 UTC: rolled back to v2 by @alice\nHealthy",
        "15:15 UTC: crash deployed by @alice\nFailed",
        "14:34 UTC: env POOL_SIZE edited on v2 with kubectl\nStable",
        "14:00 UTC: v2 deployed by @alice\nStable",
        "v1 was already running\nStable",
    )
    assert [release for release in releases if release not in history] == []
    assert "v3 → v2" in (await world.card("rollback auth")).text

    post = old.messages["alert"]
    await send(world, alert("resolved", service="checkout", environment="production"))
    await old.says("Resolved after", thread=post)
    await world.slack.until(lambda: "HighErrorRate resolved" in post.text)

    timeline = (await world.ask("incident timeline", channel="#incident")).text
    facts = ("500s at payment", "HighErrorRate firing", "the pool is exhausted", "HighErrorRate resolved")
    assert [fact for fact in facts if fact not in timeline] == []
    assert "checkout in production" in (await world.card("restart", channel="#incident")).text
    await world.slack.say("bob", "#incident", "@Handrail incident end")
    draft = (await world.slack.wait_for_file("postmortem-checkout")).content.decode()
    assert "The rollback succeeded" in draft and "from the first alert to the verified rollback" in draft


async def test_the_old_buttons_keep_their_meanings(world, old):
    await old.start()
    slack, messages = world.slack, old.messages

    await slack.click("alice", messages["question"], "+2")
    assert "3 replicas → 5 replicas" in (await old.says("Scale reports", thread=messages["question"])).text

    await slack.click("alice", messages["canary verdict"], "promote")
    await old.says("Promote the canary of frontend", thread=messages["canary verdict"], button="approve")

    await slack.click("alice", messages["routine rollback"], "instead")
    await old.says("v3 → v1", thread=messages["routine rollback"], button="approve")
    assert "A newer preview replaces it" in (await world.verdict(messages["routine rollback"])).text

    logs = messages["logs"]
    assert "order 119" in logs.text
    await slack.click("alice", logs, "logs_next")
    await slack.until(lambda: "logs_prev" in logs.action_ids)
    assert "order 119" not in logs.text and "accepted from the queue" in logs.text
    await slack.click("alice", logs, "logs_file")
    assert (await slack.wait_for_file(".log")).content.count(b"accepted from the queue") == 120

    await slack.click("alice", messages["status"], "chart")
    assert (await slack.wait_for_file("payments-api-error-rate", timeout=60)).mimetype == "image/png"

    await slack.click("alice", messages["incident"], "incident_hold")
    await old.says("Deploys of checkout in production are held", channel="#incident")

    await slack.click("alice", messages["rolled back"], "lock")
    await old.says("rolled back to v2, and the next deploy would undo that", channel="#ops")

    await slack.click("bob", messages["paused sync"], "resume")
    await old.says("Automatic sync is on again", thread=messages["paused sync"])

    await slack.click("bob", messages["extend"], "extend")
    await slack.until(lambda: "keeps 6 replicas until 2026-01-12 16:00" in messages["extend"].text)
    assert writes(world) == [("ledger", "resume")]


async def test_open_forms_are_submitted_and_the_question_is_answered_in_words(world, old):
    await old.start()
    slack, messages = world.slack, old.messages

    await slack.submit("bob", old.forms["approve"], {"confirm": "exports"})
    assert "succeeded" in (await world.verdict(messages["scale to zero"])).text

    await slack.submit("carol", old.forms["break glass"], {"reason": "nobody else is awake"})
    assert "succeeded" in (await world.verdict(messages["restart"])).text
    assert writes(world) == [("exports", "scale"), ("images", "restart")]

    request = {"action": "scale", "service": "billing", "environment": "production", "detail": "7"}
    await slack.submit("alice", old.forms["request"], request)
    assert "3 replicas → 7 replicas" in (await old.says("Scale billing", button="approve")).text

    await slack.say("alice", "#ops", "-2", messages["question"])
    assert "3 replicas → 1 replica" in (await old.says("Scale reports", thread=messages["question"])).text


async def test_the_keyed_chain_verifies_before_and_after_new_entries(world, old):
    before = await verified_audit_entries(old)
    assert before[-1]["hash"] == old.audit_head
    await old.start()
    await world.approve(old.messages["deploy"])
    await world.stop()
    after = await verified_audit_entries(old)
    assert after[: len(before)] == before
    added = [entry for entry in after[len(before) :] if entry["event"] != "observed"]
    assert [entry["event"] for entry in added] == ["configured", "approved", "started", "succeeded"]
    assert {entry["time"][:15] for entry in added} == {before[-1]["time"][:15]}  # at the fixture's time
