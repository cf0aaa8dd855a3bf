from tests.alerts.webhooks import alert, alerting, send


async def test_an_incident_binds_its_channel_under_the_environments_policy(world):
    await world.start(environments={"staging": {"channels": ["C0OPS00000"], "requesters": ["U0ALICE000"]}})
    assert "Only @alice" in (await world.ask("incident start payments in staging", "dave", "#partners")).text
    await world.slack.say("alice", "#partners", "@Handrail incident start payments in staging card errors")
    await world.slack.wait_for("Incident: card errors")
    assert "already has an incident" in (await world.ask("incident start checkout", channel="#partners")).text

    card = await world.card("restart", channel="#partners")
    assert "Restart payments-api in staging" in card.text and "this channel's incident" in card.text
    assert "Only @alice" in (await world.ask("restart", "dave", "#partners")).text
    assert "must be asked for in" in (await world.ask("restart checkout", channel="#partners")).text

    await world.slack.command("alice", "#partners", "incident end")
    await world.slack.wait_for("Incident ended")
    assert (
        "must be asked for in" in (await world.ask("restart payments in staging", channel="#partners")).text
    )
    assert "succeeded" in (await world.approve(card)).text


async def test_it_can_hold_other_peoples_deploys_until_it_ends(world):
    await world.start()
    await world.slack.command("alice", "#incident", "incident start checkout")
    await world.press("alice", await world.slack.wait_for("Incident:"), "incident_hold")
    assert (
        "held by @alice for the incident in #incident"
        in (await world.ask("deploy checkout v2 to prod", "dave")).text
    )
    await world.card("deploy checkout v2 to prod")
    await world.card("restart checkout", "dave")
    await world.slack.command("alice", "#incident", "incident end")
    await world.slack.wait_for("Incident ended")
    await world.card("deploy checkout v2 to prod", "dave")


async def test_changes_from_elsewhere_are_mirrored_in(world):
    await world.start()
    await world.recorded("v1")
    await world.slack.command("alice", "#incident", "incident start checkout")
    await world.slack.wait_for("Incident:")
    await world.change("scale checkout to 4")
    await world.slack.wait_for("Succeeded: Scale checkout in production", channel="#incident")
    world.platform.scale("checkout", replicas=6)
    await world.slack.wait_for("scaled from 4 to 6", channel="#incident")
    world.platform.deploy("checkout", revision="v2", tool="kubectl")
    await world.slack.wait_for("v2 deployed with kubectl", channel="#incident")
    assert not [each for each in world.slack.messages("#incident") if "from 3 to 4" in each.text]


async def test_the_postmortem_lists_the_recorded_facts(world):
    await alerting(world)
    await world.recorded("v1")
    world.platform.deploy("checkout", revision="crash", tool="helm")
    await send(world, alert(service="checkout"))
    world.skip(minutes=4)
    await world.slack.command("alice", "#incident", "incident start checkout 500s at payment")
    await world.slack.wait_for("crash deployed with helm", channel="#incident")
    await world.ask("incident note see ![x](https://example.org/x.png)", "carol", "#incident")
    await world.slack.shortcut(
        "alice", await world.slack.say("dave", "#incident", "the pool is exhausted"), "add_to_timeline"
    )
    await world.slack.wait_for("Added to the timeline", to="alice")
    await world.approve(await world.card("rollback", channel="#incident"))
    await send(world, alert("resolved", service="checkout"))
    assert (
        "@alice quoted @dave: the pool is exhausted"
        in (await world.ask("incident timeline", channel="#incident")).text
    )

    await world.slack.command("bob", "#incident", "incident end")
    draft = (await world.slack.wait_for_file("postmortem-checkout")).content.decode()
    facts = (
        "# Postmortem draft: 500s at payment",
        "Alert HighErrorRate firing",
        "Alert HighErrorRate resolved",
        "crash deployed with helm",
        "Bob approved the rollback",
        "The rollback succeeded",
        "Time to mitigate: 4 min",
        "from the first alert to the verified rollback",
    )
    assert [fact for fact in facts if fact not in draft] == []
    assert "![x](" not in draft


async def test_without_an_incident_its_commands_say_how_to_start_one(world):
    await world.start()
    for words in ("incident end", "incident note x", "incident"):
        assert "incident start" in (await world.ask(words)).text


async def postmortem(world):
    await world.slack.say("carol", "#ops", "@Handrail incident end")
    return (await world.slack.wait_for_file("postmortem")).content.decode()


async def test_the_postmortem_names_who_started_it_and_whom_a_note_mentions(world):
    await world.start()
    opened = await world.slack.wait_for(
        "Incident:", after=await world.slack.say("alice", "#ops", "@Handrail incident start checkout")
    )
    await world.press("bob", opened, "incident_hold")
    note = (
        f"<@{world.slack.bot_user}> incident note <@U0DAVE0000> has "
        "<https://x.example/a_b?c=1&amp;d=2|the graph> and <https://y.example/z>."
    )
    await world.answer_to(await world.slack.say("alice", "#ops", note, raw=True))
    timeline = await world.ask("incident timeline")
    assert "@Dave has the graph" in timeline.text and "U0DAVE0000" not in timeline.mentions
    assert "https://y.example/z" in str(timeline.blocks)
    draft = await postmortem(world)
    assert ", by Alice\n" in draft and "U0" not in draft
    assert "@Dave has the graph (<https://x.example/a_b?c=1&d=2>) and <https://y.example/z>." in draft


async def test_an_ended_incident_takes_no_hold_and_no_later_change_and_a_quote_counts_once(world):
    await world.start()
    opened = await world.slack.wait_for(
        "Incident:", after=await world.slack.say("alice", "#ops", "@Handrail incident start checkout")
    )
    said = await world.slack.say("dave", "#ops", "the cache is cold")
    for user in ("alice", "bob"):
        await world.slack.shortcut(user, said, "add_to_timeline")
    await world.quiet()
    await postmortem(world)
    await world.change("scale checkout to 7")
    timeline = (await world.ask("incident timeline")).text
    assert timeline.count("the cache is cold") == 1 and "7 replicas" not in timeline
    await world.slack.say("carol", "#ops", "@Handrail incident start payments")
    await world.quiet()
    assert "That incident has ended" in (await world.press("bob", opened, "incident_hold")).text
    await world.card("deploy payments v2 to production")
