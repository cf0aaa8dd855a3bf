"""Every kind of card, at 390 px in Chromium. HANDRAIL_TEST_SCREENSHOTS keeps the pictures."""

import pytest
from playwright.async_api import expect

from backends.demo import Behaviour
from tests.alerts.webhooks import alert, alerting, send
from tests.browser import PHONE, TIMEOUT, open_chat

pytestmark = [pytest.mark.server, pytest.mark.real_time]


async def test_what_matters_is_on_the_screen_without_scrolling(world):
    await alerting(world, verify={"error_rate": {"max": "2%"}})
    await world.recorded("v1", "stable")
    async with open_chat(world.slack.url, PHONE) as chat:

        async def shows(picture, message, words):
            """Opens its thread, which shows the end."""
            await world.quiet()
            root = (message.thread or message.ts).replace(".", "")
            await chat.page.goto(f"{world.slack.state.origin}/archives/{message.channel}/p{root}")
            await expect(chat.thread.get_by_text(words).last).to_be_in_viewport(ratio=1, timeout=TIMEOUT)
            assert await chat.fits()
            await chat.screenshot(f"phone-{picture}")

        for picture, words, headline in (
            ("deploy", "deploy checkout v2 to production", "Deploy checkout in production"),
            ("canary", "deploy checkout v2 to production canary 2", "v2 on 2 canary pods"),
            ("restart", "restart checkout", "all 3 pods"),
            ("timed", "scale checkout to 6 at 08:00 for 2h", "to 6 replicas for 2 h"),
            ("zero", "scale checkout to 0", "to 0 replicas"),
        ):
            await shows(picture, await world.card(words), headline)
        await shows("succeeded", await world.change("scale checkout to 4 for 2h"), "4 of 4 pods ready")
        await shows(
            "crashed", crashed := await world.change("deploy checkout crash to production"), "failed after"
        )
        await shows("rollback", card := await world.press("alice", crashed, "rollback"), "Roll back checkout")
        await world.approve(card)
        await shows(
            "errors", failed := await world.change("deploy checkout errors to production"), "failed after"
        )
        await world.slack.click("alice", failed, "chart")
        await world.slack.until(lambda: len(world.slack.files) == 2, 60)
        await chat.thread.locator("img[alt^=Error]").last.wait_for()
        await chat.screenshot("phone-chart")
        for words, shown in (
            ("status checkout", "is failing"),
            ("status", "1 failing"),
            ("history checkout", "History"),
            ("scheduled", "2 pending"),
        ):
            await shows(words.replace(" ", "-"), await world.ask(words), shown)

        await send(
            world, alert(service="checkout") | {"annotations": {"runbook_url": "https://wiki.example/errors"}}
        )
        await shows("alert", await world.slack.wait_for("is firing"), "is firing")
        world.platform.misbehave("payments-api", behaviour=Behaviour(fault="unready"))
        await shows(
            "down", await world.slack.wait_for("payments-api in production is down", timeout=60), "is down"
        )


async def test_several_changes_read_on_a_phone(world):
    names = [f"settlement-worker-{number}" for number in range(30)]
    world.platform.add_config("checkout", "payments-api", name="shop", values={"POOL": "10"})
    world.platform.revisions["payments-api:v2"] = Behaviour(fault="crash")
    await world.start(
        services={name: {"only_in": ["production"]} for name in names}, groups={"all": {"services": names}}
    )
    async with open_chat(world.slack.url, PHONE) as chat:

        async def shows(picture, message, words):
            await world.quiet()
            root = (message.thread or message.ts).replace(".", "")
            await chat.page.goto(f"{world.slack.state.origin}/archives/{message.channel}/p{root}")
            await expect(chat.thread.get_by_text(words).last).to_be_in_viewport(ratio=1, timeout=TIMEOUT)
            assert await chat.fits()
            await chat.screenshot(f"phone-{picture}")

        await shows("thirty", await world.card("deploy all v2 to production"), "settlement-worker-29")
        card = await world.card("deploy checkout and payments v2 to staging then production")
        await shows("waves", card, "Wave 1: staging")
        await shows("stopped", await world.approve(card), "Roll back what was done")
        await world.ask("history")
        world.platform.edit_config("shop", values={"POOL": "0"})
        await shows("feed", await world.ask("history since 1h"), "2 changes")
        await shows("config", await world.card("undo checkout"), "Undo a change to checkout")
        await shows("versions", await world.ask("versions checkout and payments"), "Versions")
