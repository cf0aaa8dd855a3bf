import asyncio

from backends.demo import Behaviour

FREEZES = [{"from": "Fri 16:00", "to": "Mon 08:00", "timezone": "UTC", "reason": "the weekend"}]


async def told(world, words, user="carol"):
    first = await world.ask(words, user)
    await world.quiet()
    replies = world.slack.replies(first.thread)
    return "\n".join(each.text for each in replies), {b.label: each for each in replies for b in each.buttons}


async def test_all_that_is_in_force_has_its_button(world):
    world.platform.schedule("invoices")
    world.platform.set_owner("search", owner="Argo CD application shop", can_pause=True)
    await world.start(services={"invoices": {}, "search": {}})
    assert "Nothing is in force" in (await world.ask("handover")).text
    for words in (
        "scale payments to 5 for 2h",
        "deploy checkout v2 to production canary 1",
        "suspend invoices",
    ):
        await world.change(words)
    await world.approve(
        await world.press("alice", await world.ask("deploy search v2 to production"), "pause_sync")
    )
    await world.card("restart payments")
    await world.ask("lock checkout for 3h the migration")
    await world.slack.command("alice", "#incident", "incident start search slow queries")
    await world.quiet()
    world.platform.misbehave("payments-api", "staging", behaviour=Behaviour(fault="crash"))
    words, buttons = await told(world, "handover", "alice")
    for fact in (
        "slow queries",
        "payments-api in staging",
        "Restart payments-api",
        "5 replicas → 3 replicas",
        "a canary of v2",
        "the migration",
    ):
        assert fact in words
    assert set(buttons) == {
        "Status",
        "Diagnose",
        "Cancel",
        "Keep it as it is",
        "Extend by 2 h",
        "Promote",
        "Remove",
        "Resume sync",
        "Resume",
        "Unlock",
    }
    assert "Resume invoices" in (await world.press("alice", buttons["Resume"], "suspend")).text
    await world.press("alice", buttons["Unlock"], "unlock")
    assert "Nothing is locked" in (await world.ask("locks")).text


async def paused_for(world, words):
    world.platform.set_owner("checkout", owner="Argo CD application shop", can_pause=True)
    await world.start()
    await world.approve(await world.press("alice", await world.ask(words), "pause_sync"))
    return (await told(world, "handover"))[0]


async def test_nobody_is_told_to_commit_a_timed_value(world):
    during = await paused_for(world, "scale checkout to 5 for 1m")
    assert "The change to 5 replicas is for a set time" in during
    await asyncio.sleep(90)
    after = (await told(world, "handover"))[0]
    world.skip(minutes=30)
    for words in (after, (await world.slack.wait_for("is still paused")).text):
        assert "The change to 5 replicas is no longer in force" in words and "in Git first" not in words


async def test_git_needs_a_lasting_value_until_another_replaces_it(world):
    assert "Put v2 in Git first" in await paused_for(world, "deploy checkout v2 to production")
    world.platform.deploy("checkout", revision="v3")
    await world.recorded("v3")
    assert "The change to v2 is no longer in force" in (await told(world, "handover"))[0]


async def test_locks_lists_freezes_too_and_only_what_the_asker_may_see(world):
    await world.start(production={"freezes": FREEZES}, environments={"staging": {"readers": ["U0ALICE000"]}})
    await world.ask("lock staging for 1h a secret launch")
    assert "a secret launch" in (await told(world, "locks", "alice"))[0]
    words, _ = await told(world, "locks")
    assert "frozen from 2026-03-06 16:00 UTC (the weekend)" in words and "secret launch" not in words
    assert "frozen" not in (await told(world, "handover"))[0]
    world.skip(days=5)
    assert "frozen until 2026-03-09 08:00 UTC" in (await told(world, "handover"))[0]


async def test_a_long_handover_goes_on_in_more_messages(world):
    await world.start(services={f"app{n}": {"only_in": ["production"]} for n in range(45)})
    for n in range(45):
        world.platform.misbehave(f"app{n}", behaviour=Behaviour(fault="crash"))
    words, _ = await told(world, "handover")
    assert (
        words.count("It is down") == 40 and "more than these 40" in words and "Handover, continued" in words
    )


async def test_plain_words_lead_to_a_timed_change_and_its_extend_button(world):
    await world.start(models={"embedded": {"enabled": True}})
    await world.change("scale checkout to 5 for 30m")
    for words in ("what is still in force?", "anything still in effect?"):
        assert [each.label for each in (await world.ask(words)).buttons] == ["handover"], words
    for words in ("extend checkout by 30m", "can you extend the checkout scale for another hour?"):
        listed = await world.ask(words)
        assert "extended it" in (await world.press("bob", listed, "extend")).text, words
    assert "extend" not in (await world.ask("extend checkout to 8 pods")).action_ids
