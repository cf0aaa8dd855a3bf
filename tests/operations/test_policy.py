"""Who may do what, checked at the request, at each click and just before applying."""

import pytest

from bot.sandbox.workspace import ALICE, BOB, CAROL, DAVE, ONCALL


@pytest.mark.parametrize(
    ("user", "reason"),
    [
        ("dave", "Only @oncall"),
        ("alice", "someone else must approve"),
        ("guest", "Guests"),
        ("outsider", "other organisations"),
        ("gone", "deactivated"),
        ("alertbot", "Bots"),
    ],
)
async def test_a_refused_click_is_private_audited_and_leaves_the_card_open(world, user, reason):
    world.slack.workspace.groups[ONCALL].members += ["U0GUEST000", "U0OUTSIDER", "U0GONE0000", "U0OTHERBOT"]
    await world.start()
    card = await world.card("restart checkout")
    refusal = await world.press(user, card, "approve")
    assert reason in refusal.text and refusal.visible_to == world.slack.workspace.person(user).id
    assert "approve" in card.action_ids and not world.platform.writes
    [entry] = await world.audit(event="refused")
    assert (entry.actor, entry.operation, entry.service) == (
        refusal.visible_to,
        card.buttons[0].value,
        "checkout",
    )


@pytest.mark.parametrize("action", ["deny", "cancel"])
async def test_a_bystander_cannot_end_a_card(world, action):
    await world.start()
    card = await world.card("restart checkout")
    assert (await world.press("dave", card, action)).visible_to == DAVE
    assert "cancelled" in (await world.press("alice", card, "cancel")).text


async def test_a_failed_lookup_refuses(world):
    await world.start()
    card = await world.card("restart checkout")
    world.slack.faults.next("usergroups.users.list", "error", 50)
    assert "could not look up the user group" in (await world.press("bob", card, "approve")).text
    assert not world.platform.writes


async def test_a_broken_group_does_not_lock_out_another(world):
    await world.start(production={"approvers": ["S0MISSING0", ONCALL]})
    assert "succeeded" in (await world.change("restart checkout")).text


async def test_readers_requesters_and_channels_are_per_environment_and_overridable(world):
    await world.start(
        production={"readers": [ALICE, BOB], "requesters": [BOB], "channels": ["#ops"]},
        services={"payments-api": {"environments": {"production": {"requesters": [ALICE]}}}},
    )
    assert "Only @alice or @bob may see" in (await world.ask("status checkout", "dave")).text
    assert "is healthy" in (await world.ask("status checkout in staging", "dave")).text
    assert "Only @alice or @bob may see" in (await world.ask("status", "dave")).text
    assert "Only @bob may ask" in (await world.ask("restart checkout")).text
    assert "must be asked for in #ops" in (await world.ask("restart checkout", "bob", "#incident")).text
    await world.card("restart checkout", "bob")
    await world.card("restart payments")
    assert "Nothing is waiting" in (await world.ask("pending", "dave")).text
    assert "restart" not in (await world.ask("audit", "dave")).text.replace("may ask", "")


async def test_a_quorum_needs_distinct_people(world):
    await world.start(production={"approvals": 2})
    card = await world.card("restart checkout")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Needs 1 more", thread=card)
    assert "someone else too" in (await world.press("bob", card, "approve")).text
    assert not world.platform.writes
    assert "succeeded" in (await world.approve(card, "carol")).text
    assert [entry.actor for entry in await world.audit(event="approved")] == [BOB, CAROL]


async def test_self_approval_goes_by_action_and_covers_only_the_default_rollback(world):
    await world.start(
        production={"self_approval": ["rollback", "scale-up"]}, verify={"stable_after": "200ms"}
    )
    for revision in ("v1", "v2", "v3"):
        world.platform.deploy("checkout", revision=revision)
        await world.recorded(revision, "stable")
    for request in ("scale checkout to 2", "restart checkout", "rollback checkout to v1"):
        assert "someone else" in (await world.press("bob", await world.card(request, "bob"), "approve")).text
    for request in ("scale checkout to 4", "rollback checkout"):
        assert "succeeded" in (await world.approve(await world.card(request, "bob"), "bob")).text
    # Self-approval is for approvers only.
    assert (
        "Only @oncall"
        in (await world.press("alice", await world.card("scale checkout to 5"), "approve")).text
    )


async def test_an_approval_lapses_if_its_giver_loses_the_right_before_the_write(world):
    await world.start(production={"approvals": 2})
    card = await world.card("restart checkout")
    await world.slack.click("bob", card, "approve")
    await world.slack.wait_for("Needs 1 more", thread=card)
    await world.reconfigure(production={"approvers": [CAROL, DAVE]})
    assert "@U0BOB00000" not in (verdict := await world.approve(card, "carol")).text
    assert "denied" in verdict.text and "@bob may no longer approve" in verdict.text
    assert not world.platform.writes


async def test_break_glass_lets_a_named_person_act_alone_with_a_reason_and_loudly(world):
    await world.start(production={"approvals": 2, "break_glass": [ALICE]})
    card = await world.card("scale checkout to 0")
    assert "Only @alice may break glass" in (await world.press("bob", card, "break_glass")).text
    await world.slack.click("alice", card, "break_glass")
    form = await world.slack.wait_for_modal("alice")
    await world.slack.submit("alice", form, {"reason": "leaking cards <!channel>", "confirm": "checkout"})
    assert "succeeded" in (await world.verdict(card)).text
    for channel in ("#ops", "#audit"):
        loud = await world.slack.wait_for(
            lambda m: "alone approved" in m.text and not m.thread, channel=channel
        )
        assert "leaking cards" in loud.text and "channel" not in loud.mentions
    assert ONCALL in (await world.slack.wait_for("alone approved", channel="#ops")).mentions
    assert "break-glass" in await world.events()


async def test_read_only_previews_and_never_applies(world):
    await world.start()
    earlier = await world.card("restart checkout")
    await world.reconfigure(defaults={"read_only": True})
    preview = await world.ask("deploy checkout v2 to production")
    assert "v1 → v2" in preview.text and "Read-only" in preview.text and not preview.buttons
    assert "read-only" in (await world.press("bob", earlier, "approve", stale=True)).text
    assert not world.platform.writes


async def test_with_no_approvers_a_change_is_refused_with_the_key_to_set(world):
    await world.start(production={"approvers": []})
    assert "environments.production.approvers" in (await world.ask("restart checkout")).text


async def test_logs_stay_out_of_shared_channels_unless_allowed(world):
    await world.start()
    refusal = await world.ask("logs checkout", channel="#partners")
    assert refusal.visible_to and "outside the organisation" in refusal.text
    verdict = await world.approve(
        await world.card("deploy checkout crash to production", channel="#partners")
    )
    assert "Logs are withheld" in verdict.text and "DATABASE_URL" not in verdict.text

    await world.reconfigure(defaults={"logs_in_shared_channels": True})
    assert "DATABASE_URL" in (await world.ask("logs checkout", channel="#partners")).text


async def test_another_bot_can_ask_for_nothing(world):
    await world.start()
    await world.slack.post_as_bot("#ops", "<@U0HANDRAIL> restart checkout")
    await world.quiet()
    assert not world.slack.messages(by="Handrail", ephemeral=None)


async def test_a_card_says_when_too_few_people_are_left_to_approve_it(world):
    await world.start(production={"approvals": 2, "approvers": [ALICE, "U0BOB00000"]})
    assert "@bob. That is too few" in (await world.card("restart checkout")).text
    assert "too few" not in (await world.card("restart payments", "carol")).text
