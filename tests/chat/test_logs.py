import re

SECRET = "hunter2" * 3


async def test_pages_go_back_in_time_and_stay_the_same_while_new_lines_arrive(world):
    world.platform.say(
        "checkout", lines=[f"order {number:04} accepted from the queue" for number in range(300)]
    )
    await world.start()
    logs = await world.ask("logs checkout filter accepted")
    newest = logs.text
    assert "order 0299" in newest and "logs_prev" not in logs.action_ids
    world.platform.say("checkout", lines=["order 9999 accepted"])

    seen = re.findall(r"order (\d+)", newest)
    while "logs_next" in logs.action_ids:
        before = logs.text
        await world.slack.click("bob", logs, "logs_next")
        await world.slack.until(lambda before=before: logs.text != before)
        seen = re.findall(r"order (\d+)", logs.text) + seen
    assert seen == [f"{number:04}" for number in range(300)]
    await world.slack.click("bob", logs, "logs_prev")
    await world.slack.wait_for(button="logs_next")


async def test_a_filter_cannot_guess_a_secret_and_the_file_is_redacted_too(world):
    world.platform.say("checkout", lines=[f"login password={SECRET} <!channel> @here *now*"])
    await world.start()
    assert "No lines" in (await world.ask('logs checkout filter "hunter2"')).text
    logs = await world.ask('logs checkout filter "LOGIN"')
    assert "password=[redacted] <!channel> @here *now*" in logs.text and not logs.mentions
    await world.slack.click("alice", logs, "logs_file")
    content = (await world.slack.wait_for_file(".log")).content.decode()
    assert "password=[redacted]" in content and SECRET not in content


async def test_paging_checks_the_reader(world):
    await world.start(production={"readers": ["U0ALICE000"]})
    assert "Only @alice" in (await world.press("dave", await world.ask("logs checkout"), "logs_file")).text
    assert not world.slack.files


async def test_status_and_verdicts_carry_a_chart(world):
    await world.start(verify={"error_rate": {"max": "2%"}})
    status = await world.ask("status checkout")
    await world.slack.click("alice", status, "chart")
    assert (await world.slack.wait_for_file(".png", timeout=60)).mimetype == "image/png"
    verdict = await world.change("deploy checkout v2 to production")
    await world.slack.until(lambda: [file for file in world.slack.files if file.thread == verdict.thread])


async def test_the_teams_patterns_apply_everywhere_and_break_no_card(world):
    world.platform.say("checkout", lines=["card 4111 accepted"])
    await world.start(redaction={"patterns": [r"\d{4}"]})
    assert "card [redacted] accepted" in (await world.ask("logs checkout filter card")).text
    assert "@alice" in (await world.card("restart checkout")).text
