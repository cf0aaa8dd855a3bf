"""People's actions, through a real Bolt app over Socket Mode and over signed HTTP."""

import pytest

from bot.sandbox.workspace import BOB, OTHER_TEAM


async def card_in(slack, channel="#ops"):
    asked = await slack.say("alice", channel, "@Handrail roll back")
    return await slack.wait_for(button="approve", thread=asked)


async def test_a_mention_arrives_twice_and_is_answered_in_its_thread(slack, bot):
    card = await card_in(slack)
    await slack.delivered()
    [mention] = bot.events("app_mention")
    assert mention["event"]["text"] == f"<@{slack.bot_user}> roll back"
    assert [body["event"]["ts"] for body in bot.events("message")] == [card.thread]
    assert slack.transcript() == (
        "== #ops\nalice: @Handrail roll back\n    Handrail: Roll back checkout?\n      [Approve] [Deny]\n"
    )
    assert len(slack.ack_latencies) == len(slack.acks) == 3  # The third is the bot's own message.


async def test_a_dm_is_never_a_mention(slack, bot):
    await slack.dm("bob", "@Handrail a < b")
    reply = await slack.wait_for("you said", channel="bob")
    assert reply.text == "You said @Handrail a < b"
    assert not bot.events("app_mention")


async def test_a_command_is_answered_privately_even_where_the_bot_is_not(slack, bot):
    assert (await slack.command("alice", "#random", "/ops status"))["text"] == "On it"
    await slack.wait_for("Ran status", to="alice")
    assert len(slack.ephemerals("alice")) == 2
    assert not slack.ephemerals("bob") and not slack.messages()


async def test_responding_to_a_click_replaces_the_card(slack, bot):
    card = await card_in(slack)
    await slack.click("bob", card, "deny")
    assert await slack.wait_for("Denied by @bob") is card
    assert card.mentions == {BOB} and card.changed_at > card.posted_at
    with pytest.raises(LookupError, match="no 'deny' button"):
        await slack.click("carol", card, "deny")
    await slack.click("carol", card, "Deny", stale=True)
    await slack.wait_for("Denied by @carol")


async def test_a_modal_shows_errors_and_then_closes(slack, bot):
    await slack.click("bob", await card_in(slack), "approve")
    form = await slack.wait_for_modal("bob")
    assert "required" in (await slack.submit("bob", form))["errors"]["confirm"]
    assert (await slack.submit("bob", form, {"confirm": "x"}))["errors"] == {"confirm": "Type checkout."}
    assert [option["value"] for option in await slack.options("bob", form, "service", "se")] == ["search"]
    assert await slack.submit("bob", form, {"confirm": "checkout", "environment": "staging"}) == {}
    values = bot.received[-1]["view"]["state"]["values"]
    assert values["environment"]["environment"]["selected_option"]["value"] == "staging"
    assert slack.modal("bob") is None and not slack.violations


async def test_app_home_and_its_buttons(slack, bot):
    await slack.click("carol", await slack.open_home("carol"), "approve")
    assert "Confirm" in (await slack.wait_for_modal("carol")).text


async def test_a_shortcut_on_another_bots_message(slack, bot):
    alert = await slack.post_as_bot("#ops", "FIRING", attachments=[{"title": "checkout", "text": "5xx"}])
    await slack.shortcut("alice", alert, "note")
    await slack.wait_for("Write: FIRING")
    await slack.delivered()
    assert alert.text == "FIRING\ncheckout\n5xx"
    assert bot.events("message")[0]["event"]["bot_id"]


async def test_a_resend_keeps_its_event_id_and_an_edit_does_not(slack, bot):
    asked = await slack.say("alice", "#ops", "@Handrail one")
    await slack.resend(asked)
    await slack.delivered()
    await slack.edit(asked, "@Handrail two")
    await slack.delivered()
    first, again, edited = bot.events("app_mention")
    assert first["event_id"] == again["event_id"] != edited["event_id"]
    assert edited["event"]["ts"] == asked.ts and edited["event"]["edited"]


async def test_outsiders_show_in_events_and_clicks(slack, bot):
    await slack.click("outsider", await card_in(slack, "#partners"), "deny")
    assert bot.events("app_mention")[0]["is_ext_shared_channel"]
    assert next(body for body in bot.received if "actions" in body)["user"]["team_id"] == OTHER_TEAM


async def test_nothing_arrives_from_a_channel_without_the_bot(slack, bot):
    await slack.say("alice", "#random", "@Handrail hello")
    await slack.delivered()
    assert not bot.received


async def test_a_time_out_shows_the_conversation(slack):
    await slack.say("alice", "#ops", "anyone?")
    with pytest.raises(TimeoutError, match=r"(?s)'yes'.*alice: anyone\?"):
        await slack.wait_for("yes", timeout=0.01)
