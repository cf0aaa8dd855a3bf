"""The demo's story, played in Chromium."""

import os

import pytest

from bot.cli.demo import demo
from tests.browser import DESKTOP, PHONE, open_chat


@pytest.mark.parametrize(("name", "viewport"), [("desktop", DESKTOP), ("phone", PHONE)])
@pytest.mark.server
async def test_from_the_alert_to_the_postmortem(name, viewport):
    async with demo(os.environ) as slack, open_chat(slack.url, viewport, scale=2) as chat:

        async def shows(words, picture):
            await (await chat.sees(words)).scroll_into_view_if_needed()
            assert await chat.fits()
            await chat.screenshot(f"demo-{name}-{picture}")

        await chat.page.get_by_text("simulated").first.wait_for()
        await shows("ran out of memory", "0-oom")
        await chat.press("Resize to 512Mi")
        await shows("Who may approve", "0-resize")
        await chat.press("approve")
        await shows("Resize of thumbnails in production succeeded", "0-resized")
        await chat.close_thread()
        await shows("has not been since", "1-alert")
        await chat.press("Preview rollback")
        await chat.thread.get_by_text("Who may approve").wait_for()
        await chat.press("cancel")
        await shows("withdrew it", "1-cancelled")
        await chat.close_thread()
        await chat.send_suggestion("incident start")
        await shows("Incident: 500s at payment", "2-incident")

        await chat.send_suggestion("roll it back")
        await chat.thread.get_by_text("roll it back").wait_for()
        await shows("Who may approve", "3-card")
        await chat.press("approve")
        await shows("Rollback of checkout in production succeeded", "4-verdict")
        await slack.wait_for_file(".png", timeout=60)
        await chat.thread.locator("img").last.scroll_into_view_if_needed()
        await chat.screenshot(f"demo-{name}-5-chart")
        await slack.wait_for("HighErrorRate resolved", timeout=30)

        for words, answer, picture in (
            ("@Handrail logs", "Logs of checkout", "6-logs"),
            ("@Handrail incident timeline", "Timeline:", "7-timeline"),
        ):
            await chat.type(words)
            await shows(answer, picture)
        await chat.type("@Handrail incident end")
        draft = (await slack.wait_for_file("postmortem")).content.decode()
        for fact in (
            "v1.4.2 deployed with GitHub Actions",
            "HighErrorRate resolved",
            "Alice approved the rollback",
        ):
            assert fact in draft

        await chat.type("@Handrail scale search to 30")
        await chat.sees("jump of 5×")
        await chat.press("approve")
        await chat.modal.get_by_text('Type "search" to confirm').wait_for()
        await chat.screenshot(f"demo-{name}-8-confirm")
        await chat.page.keyboard.press("Escape")
        if await chat.thread.is_visible():
            await chat.close_thread()
        await chat.open("App Home")
        await shows("Waiting for your approval", "9-home")
        assert not slack.violations


async def test_the_demo_has_a_group_a_pipeline_and_a_feed():
    async with demo({}) as slack:

        async def ask(words):
            return await slack.wait_for(
                thread=await slack.say("alice", "#ops", f"@Handrail {words}"), timeout=30
            )

        feed = (await ask("what changed?")).text
        assert "3 changes" in feed and "PAGE_SIZE of ConfigMap search" in feed
        assert "Wave 2: production" in (await ask("deploy search v1.4.4 to everywhere")).text
        card = await ask("roll back orders")
        assert card.text.count("v1.4.4 → v1.4.1") == 3
        await slack.click("bob", card, "approve")
        await slack.wait_for("3 of 3 done", timeout=30)
