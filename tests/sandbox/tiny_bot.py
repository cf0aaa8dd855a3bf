"""A small, ordinary Bolt app for the sandbox to talk to."""

from contextlib import asynccontextmanager

from aiohttp import web
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient


def plain(text):
    return {"type": "plain_text", "text": text}


def section(text, **more):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}, **more}


def button(action_id, label, **more):
    return {"type": "button", "action_id": action_id, "text": plain(label), "value": "op-1", **more}


def option(value):
    return {"text": plain(value.title()), "value": value}


def field(name, kind, optional=False, **more):
    element = {"type": kind, "action_id": name, **more}
    return {
        "type": "input",
        "block_id": name,
        "label": plain(name.title()),
        "element": element,
        "optional": optional,
    }


CARD = [
    section("Roll back *checkout*?"),
    {"type": "actions", "elements": [button("approve", "Approve", style="primary"), button("deny", "Deny")]},
]
FORM = {
    "type": "modal",
    "callback_id": "confirm",
    "title": plain("Confirm"),
    "submit": plain("Go ahead"),
    "blocks": [
        field("confirm", "plain_text_input"),
        field(
            "environment", "static_select", optional=True, options=[option("staging"), option("production")]
        ),
        field("service", "external_select", optional=True, min_query_length=0),
    ],
}


def client_for(slack, token=None):
    return AsyncWebClient(token or slack.bot_token, base_url=slack.api_url, retry_handlers=[])


class TinyBot:
    def __init__(self, slack, signing_secret=None):
        self.slack = slack
        self.received = []
        self.app = app = AsyncApp(
            client=client_for(slack), signing_secret=signing_secret or slack.signing_secret
        )

        @app.use
        async def record(body, next):
            self.received.append(body)
            await next()

        @app.event("app_mention")
        async def mention(event, say):
            await say("Roll back?", blocks=CARD, thread_ts=event.get("thread_ts", event["ts"]))

        @app.event("message")
        async def message(event, say):
            if event["channel_type"] == "im" and "subtype" not in event:
                await say("You said " + event["text"])

        @app.event("app_home_opened")
        async def home(event, client):
            await client.views_publish(user_id=event["user"], view={"type": "home", "blocks": CARD})

        @app.command("/ops")
        async def command(ack, command, respond):
            await ack("On it")
            await respond("Ran " + command["text"])

        @app.action("approve")
        async def approve(ack, body, client):
            await ack()
            await client.views_open(trigger_id=body["trigger_id"], view=FORM)

        @app.action("deny")
        async def deny(ack, body, respond):
            await ack()
            await respond(f"Denied by <@{body['user']['id']}>")

        @app.options("service")
        async def services(ack, body):
            await ack(options=[option(name) for name in ("checkout", "search") if body["value"] in name])

        @app.view("confirm")
        async def confirm(ack, view):
            if view["state"]["values"]["confirm"]["confirm"]["value"] == "checkout":
                await ack()
            else:
                await ack(response_action="errors", errors={"confirm": "Type checkout."})

        @app.shortcut({"type": "message_action", "callback_id": "note"})
        async def note(ack, body, respond):
            await ack()
            await respond("Write: " + body["message"]["text"], replace_original=False)

    def events(self, kind):
        return [body for body in self.received if body.get("event", {}).get("type") == kind]

    @asynccontextmanager
    async def running(self, mode="socket"):
        if mode == "socket":
            handler = AsyncSocketModeHandler(self.app, self.slack.app_token)
            before = self.slack.connections
            await handler.connect_async()
            await self.slack.connected(before + 1)
            stop = handler.close_async
        else:
            runner = web.AppRunner(self.app.web_app())
            await runner.setup()
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.slack.deliver_to(f"http://127.0.0.1:{runner.addresses[0][1]}/slack/events")
            stop = runner.cleanup
        try:
            yield self
        finally:
            await stop()
