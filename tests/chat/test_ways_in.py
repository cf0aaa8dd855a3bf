"""Mentions, DMs, the slash command, its form and App Home."""

import pytest

from bot.app.registry import built_in
from bot.chat import listings
from bot.chat.forms import as_command


async def test_a_resent_mention_is_answered_once(world):
    await world.start()
    asked = await world.slack.say("alice", "#ops", "@Handrail restart checkout")
    await world.slack.resend(asked)
    await world.quiet()
    assert len(world.slack.replies(asked)) == 1


async def test_an_old_request_is_not_acted_on(world):
    await world.start()
    asked = await world.slack.say("alice", "#ops", "@Handrail restart checkout", age=3600)
    assert not (await world.slack.wait_for("1 h late", thread=asked)).buttons


async def test_a_dm_needs_no_mention_and_remembers_its_subject(world):
    await world.start()
    await world.slack.dm("alice", "status checkout in staging")
    await world.slack.wait_for("checkout in staging is healthy", channel="alice")
    await world.slack.dm("alice", "restart")
    card = await world.slack.wait_for("Restart checkout in staging", channel="alice")
    assert (await world.approve(card, "alice")).thread == card.ts


async def test_a_slash_commands_card_starts_a_thread_that_has_context(world):
    await world.start()
    await world.slack.command("alice", "#ops", "scale payments to 4")
    card = await world.slack.wait_for(button="approve")
    assert card.thread is None and (await world.approve(card)).thread == card.ts
    assert "History of payments-api" in (await world.ask("history", thread=card)).text


async def test_a_slash_commands_question_is_answered_under_it(world):
    await world.start()
    await world.slack.command("alice", "#ops", "deploy checkout v2")
    question = await world.slack.wait_for(button="choose")
    await world.slack.say("alice", "#ops", "staging", question)
    assert (await world.slack.wait_for(button="approve")).thread == question.ts


async def test_where_the_bot_cannot_post_it_says_so_and_nothing_waits(world):
    await world.start()
    await world.slack.command("alice", "#random", "restart checkout")
    await world.slack.wait_for("/invite", to="alice")
    await world.quiet()
    assert (await world.events())[-1] == "cancelled"


@pytest.mark.parametrize("words", ["help", "", "HELP?"])
async def test_help_lists_every_command(world, words):
    await world.start()
    reply = await world.ask(words)
    assert all(
        verb in reply.text
        for verb in (
            "deploy",
            "rollback",
            "scale",
            "restart",
            "logs",
            "status",
            "history",
            "lock",
            "incident",
        )
    )


async def test_the_bare_command_opens_a_form_that_leads_to_a_card(world):
    await world.start()
    await world.slack.command("alice", "#ops", "")
    form = await world.slack.wait_for_modal("alice")
    await world.slack.submit(
        "alice", form, {"action": "deploy", "service": "checkout", "environment": "staging", "detail": "v2"}
    )
    assert "Deploy checkout in staging" in (await world.slack.wait_for(button="approve", channel="#ops")).text


@pytest.mark.parametrize(
    ("action", "detail", "command"),
    [
        ("scale", "8", "scale a to 8 in b"),
        ("scale", "+3", "scale a by +3 in b"),
        ("logs", "x y", 'logs a filter "x y" in b'),
        ("rollback", "", "rollback a in b"),
        ("status", "x", "status a in b"),
    ],
)
def test_the_form_stands_for_an_exact_command(action, detail, command):
    answers = {"service": "a", "environment": "b", "detail": detail}
    assert as_command(built_in().actions[action], answers) == command


async def test_home_shows_what_waits_for_me_what_runs_locks_and_trouble(world):
    await world.start()
    card = await world.card("scale checkout to 4")
    await world.ask("lock payments in staging a load test")
    await world.recorded("v1", service="payments-api")
    world.platform.deploy("payments-api", revision="crash")
    await world.recorded("crash", "failed", service="payments-api")

    assert not (await world.slack.open_home("alice")).buttons
    assert "Guests" in (await world.slack.open_home("guest")).text
    home = await world.slack.open_home("bob")
    for shown in ("3 replicas → 4 replicas", "a load test", "payments-api in production crash"):
        assert shown in home.text
    await world.slack.click("bob", home, "approve")
    assert "succeeded" in (await world.verdict(card)).text
    await world.slack.until(lambda: "approve" not in [b.action_id for b in world.slack.home("bob").buttons])


async def test_the_overview_is_worst_first_and_short_at_500_services(world):
    world.platform.deploy("service-499", revision="crash")
    world.skip(seconds=5)
    await world.start(services={f"service-{number}": {"only_in": ["production"]} for number in range(500)})
    overview = await world.ask("status")
    assert overview.text.split("\n")[1] == "Failing" and overview.text.split("\n")[2].startswith(
        "service-499"
    )
    assert "477 more" in overview.text


async def test_audit_answers_in_chat(world):
    await world.start()
    await world.change("scale checkout to 4")
    trail = (await world.ask("audit checkout")).text
    for told in ('@alice asked: "scale checkout to 4"', "@bob approved the scale", "The scale succeeded"):
        assert told in trail


async def test_a_double_click_on_an_offer_makes_one_card(world):
    await world.start()
    verdict = await world.change("deploy checkout crash to production")
    await world.press("alice", verdict, "rollback")
    assert "already waiting" in (await world.press("alice", verdict, "rollback")).text


async def test_an_unexpected_error_still_gets_an_answer_with_a_reference(world, monkeypatch, caplog):
    async def broken(*_, **__):
        raise RuntimeError("expected by the test")

    monkeypatch.setattr(listings, "pending", broken)
    await world.start()
    reference = (await world.ask("pending")).text.rstrip(".").split()[-1]
    assert reference in caplog.text
