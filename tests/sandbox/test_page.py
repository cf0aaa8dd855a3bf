import struct
import zlib

import aiohttp
import pytest
from playwright.async_api import expect

from bot.sandbox import Sandbox
from bot.sandbox.workspace import ALICE, AUDIT, BOB, ONCALL, OPS
from tests.browser import DESKTOP, PHONE, open_chat
from tests.sandbox.tiny_bot import TinyBot, button, client_for, plain, section

MARKUP = "<img src=x onerror=alert(1)>"


def png(width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(b"\0" + bytes([240 - y]) * width for y in range(height))
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", header)
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )


def rich(kind, *elements, **more):
    return {"type": f"rich_text_{kind}", "elements": list(elements), **more}


def words(text, **style):
    return {"type": "text", "text": text, "style": style}


EVERY_BLOCK = [
    {"type": "header", "text": plain(":rewind: Roll back checkout in production")},
    section(
        "`v1.4.3` → `v1.4.2`, *stable* for _3 days_ in snake_case_name\n&gt; 5xx &amp;lt; 12%",
        accessory=button("logs", "Logs"),
    ),
    {
        "type": "section",
        "fields": [
            {"type": "mrkdwn", "text": f"*{k}*\n{v}"}
            for k, v in [("Asked by", f"<@{ALICE}>"), ("Approvers", f"<!subteam^{ONCALL}>")]
        ],
    },
    {"type": "divider"},
    {
        "type": "rich_text",
        "elements": [
            rich(
                "section",
                words("Last lines ", bold=True),
                {"type": "emoji", "name": "fire"},
                {"type": "channel", "channel_id": AUDIT},
            ),
            rich("preformatted", words(f"GET /cart {MARKUP} *500* @here\n" + "x" * 120)),
            rich(
                "list",
                rich("section", {"type": "user", "user_id": BOB}),
                rich("section", {"type": "link", "url": "javascript:alert(1)", "text": "runbook"}),
                style="bullet",
            ),
            rich("quote", {"type": "date", "timestamp": 1_700_049_600, "format": "since {date_short}"}),
        ],
    },
    {
        "type": "context",
        "elements": [{"type": "mrkdwn", "text": "Expires <!date^1700049600^{date_num}|soon>"}],
    },
    {
        "type": "actions",
        "elements": [button("approve", "Approve", style="primary"), button("deny", "Deny", style="danger")],
    },
]


@pytest.fixture
async def slack():
    async with Sandbox(
        rate_limits=False,
        banner="A simulated workspace. Nothing here is real.",
        suggestions=["@Handrail roll back checkout", "/ops status"],
        shortcuts={"note": "Add to timeline"},
    ) as sandbox:
        yield sandbox


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.server
async def test_a_conversation_in_the_browser(slack, viewport):
    client, width = client_for(slack), viewport["width"]
    async with TinyBot(slack).running() as bot, open_chat(slack.url, viewport) as chat:
        await expect(chat.page.locator("#banner")).to_contain_text("simulated")
        alert = {
            "color": "danger",
            "title": "FIRING: checkout",
            "text": "5xx above *2%*",
            "footer": "Alertmanager",
        }
        await slack.post_as_bot("#ops", attachments=[alert])
        await chat.shortcut("FIRING", "Add to timeline")
        await expect(await chat.sees("Write:")).to_contain_text("Only visible to you")

        await chat.send_suggestion("roll back")
        await expect(chat.thread).to_contain_text("Roll back checkout?")
        card = await slack.wait_for(button="approve")
        await client.chat_update(channel=OPS, ts=card.ts, text="Roll back?", blocks=EVERY_BLOCK)
        await client.chat_postMessage(channel=AUDIT, text="Recorded")
        drawn = await chat.sees("Expires 2023-11-1")
        for text in (
            MARKUP + " *500* @here",
            "snake_case_name",
            "5xx &lt; 12%",
            "@oncall",
            "since Nov 1",
            "⏪",
        ):
            await expect(drawn).to_contain_text(text)
        await expect(drawn.locator("em")).to_have_text(["3 days"])
        await expect(drawn.locator("a")).to_have_text(["#audit"])
        await expect(drawn.locator(".content img")).to_have_count(0)
        await expect(chat.page.locator("#sidebar .unread")).to_contain_text("audit")
        assert await chat.fits()
        await chat.screenshot(f"sandbox-card-{width}")

        await chat.switch_to("bob")
        await expect(chat.channel).not_to_contain_text("Write:")
        await chat.press("Approve")
        await chat.submit(confirm="search", environment="staging", service="che")
        await expect(chat.modal).to_contain_text("Type checkout.")
        await chat.screenshot(f"sandbox-modal-{width}")
        await chat.submit(confirm="checkout")
        await expect(chat.modal).to_be_hidden()
        submitted = [body for body in bot.received if body.get("type") == "view_submission"][-1]
        assert submitted["user"]["id"] == BOB
        assert (
            submitted["view"]["state"]["values"]["service"]["service"]["selected_option"]["value"]
            == "checkout"
        )

        await chat.type("/ops status", in_thread=True)
        await expect(chat.page.locator("#toast")).to_contain_text("does not allow /ops in a thread")
        await chat.open("Handrail")
        await chat.type(MARKUP)
        await chat.sees("You said " + MARKUP)
        dm = slack.workspace.channel("bob").id
        await client.files_upload_v2(channel=dm, filename="errors.png", content=png(600, 160))
        await client.files_upload_v2(channel=dm, filename="postmortem.md", content="# Draft\nIt broke.")
        await expect(await chat.sees("It broke.")).to_be_in_viewport(ratio=0.9)
        await expect(chat.channel.locator(".picture")).to_have_js_property("naturalWidth", 600)
        assert await chat.fits()
        await chat.screenshot(f"sandbox-files-{width}")

        await chat.open("App Home")
        await chat.press("approve")
        await chat.press("Cancel")
        await expect(chat.modal).to_be_hidden()
        await chat.open("#ops")
        await chat.open_thread("roll back checkout")
        await chat.press("deny")
        await chat.sees("Denied by @bob")
    assert not slack.violations


async def test_other_web_pages_cannot_drive_it(slack):
    say = {"user": "alice", "channel": "#ops", "text": "hello"}
    token = {"X-Sandbox-Token": slack.page.token}
    async with aiohttp.ClientSession(slack.url) as http:
        for headers in (
            {},
            {"X-Sandbox-Token": "guess"},
            token | {"Origin": "https://example.org"},
            token | {"Origin": "http://127.0.0.1:1"},
            token | {"Origin": "null"},
            token | {"Host": "rebound.example.org"},
        ):
            assert (await http.post("/page/say", json=say, headers=headers)).status == 403
            assert (await http.get("/page/state", headers=headers)).status == 403
        assert (await http.get("/", headers={"Host": "rebound.example.org"})).status == 403
        assert "frame-ancestors 'none'" in (await http.get("/")).headers["Content-Security-Policy"]
        assert not slack.messages()
        assert (await http.post("/page/say", json=say, headers=token)).status == 200


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"user": "zed"}, "Nobody is called"), ({"text": 3}, "wrong type"), ({"text": "x" * 40_001}, "Shorten")],
    ids=["person", "type", "length"],
)
async def test_a_bad_request_gets_its_cause(slack, change, cause):
    async with aiohttp.ClientSession(slack.url, headers={"X-Sandbox-Token": slack.page.token}) as http:
        response = await http.post(
            "/page/say", json={"user": "alice", "channel": "#ops", "text": "a"} | change
        )
        assert response.status == 400 and cause in await response.text()


async def test_a_private_page_opens_only_at_its_own_address():
    async with Sandbox(private=True) as slack, aiohttp.ClientSession() as http:
        assert (await http.get(slack.url.partition("?")[0])).status == 403
        assert (await http.get(slack.url)).status == 200
