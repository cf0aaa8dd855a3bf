"""Serves the browser page, tells it what one person can see, and acts for it."""

import contextlib
import secrets
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from aiohttp import web

from backends.limits import TooMuch, check_json
from bot.sandbox.delivery import Delivery, NotAcknowledged
from bot.sandbox.people import People
from bot.sandbox.records import Json, Message, View
from bot.sandbox.state import State
from bot.sandbox.workspace import BOT_USER, TEAM, Person

_POLL_SECONDS = 25
_MOST_MESSAGES = 1000
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' blob:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Page:
    def __init__(
        self,
        state: State,
        delivery: Delivery,
        people: People,
        banner: str,
        suggestions: Sequence[str],
        shortcuts: Mapping[str, str],
        private: bool,
    ) -> None:
        self.token = secrets.token_urlsafe(24)
        self._state = state
        self._delivery = delivery
        self._people = people
        self._private = private
        self._settings = {"banner": banner, "suggestions": list(suggestions), "shortcuts": dict(shortcuts)}
        self._static = {file.name: file for file in (files("bot.sandbox") / "static").iterdir()}

    @property
    def url(self) -> str:
        return self._state.origin + (f"/?token={self.token}" if self._private else "/")

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._index),
            web.get("/archives/{channel}/{message}", self._index),
            web.get("/static/{name}", self._asset),
            web.get("/page/state", self._snapshot),
            web.get("/files/{id}", self._file),
            web.post("/page/{action}", self._act),
        ]

    def _check(self, token: str) -> None:
        if not secrets.compare_digest(token.encode(errors="replace"), self.token.encode()):
            raise web.HTTPForbidden(
                text="The page's token is missing or old. Open the address that was printed."
            )

    async def _index(self, request: web.Request) -> web.Response:
        if self._private:
            self._check(request.query.get("token", ""))
        # Other sites can request this page but not read it, so they never learn the token.
        html = self._static["index.html"].read_text("utf-8").replace("{token}", self.token)
        return web.Response(text=html, content_type="text/html", headers=_HEADERS)

    async def _asset(self, request: web.Request) -> web.Response:
        name = request.match_info["name"]
        if name not in self._static:
            raise web.HTTPNotFound
        kind = _TYPES.get(name.rpartition(".")[2], "text/plain")
        return web.Response(text=self._static[name].read_text("utf-8"), content_type=kind, headers=_HEADERS)

    async def _file(self, request: web.Request) -> web.Response:
        self._check(request.headers.get("X-Sandbox-Token", ""))
        file = self._state.files.get(request.match_info["id"])
        if not file or not file.completed:
            raise web.HTTPNotFound
        return web.Response(body=file.content, content_type=file.mimetype, headers=_HEADERS)

    async def _snapshot(self, request: web.Request) -> web.Response:
        """Answers once there is something newer than the version that the page has seen."""
        self._check(request.headers.get("X-Sandbox-Token", ""))
        with contextlib.suppress(TimeoutError):
            await self._state.until(
                lambda: str(self._state.version) != request.query.get("seen"), _POLL_SECONDS
            )
        workspace = self._state.workspace
        humans = [person for person in workspace.people.values() if not person.bot and not person.deleted]
        me = next((person for person in humans if person.id == request.query.get("user")), humans[0])
        channels = [
            *(channel for channel in workspace.channels.values() if not channel.user),
            workspace.dm(me),
        ]
        readable = {channel.id for channel in channels}
        messages = [
            message
            for message in self._state.messages.values()
            if message.channel in readable and message.visible_to in (None, me.id) and not message.deleted
        ]
        modals, home = self._state.open_modals(me.id), self._state.homes.get(me.id)
        snapshot = self._settings | {
            "version": self._state.version,
            "connected": self._delivery.reachable,
            "command": self._people.slash_command,
            "me": me.id,
            "bot": BOT_USER,
            "people": {person.id: self._describe(person) for person in workspace.people.values()},
            "groups": {group.id: group.handle for group in workspace.groups.values()},
            "channels": [channel.payload() for channel in channels],
            "messages": [
                message.payload() | {"channel": message.channel, "ephemeral": bool(message.visible_to)}
                for message in messages[-_MOST_MESSAGES:]
            ],
            "modal": modals[-1].payload() | {"errors": modals[-1].errors} if modals else None,
            "home": home.payload() if home else None,
        }
        return web.json_response(snapshot, headers=_HEADERS)

    def _describe(self, person: Person) -> Json:
        groups = [
            f"@{group.handle}"
            for group in self._state.workspace.groups.values()
            if person.id in group.members
        ]
        role = "guest" if person.guest else "another company" if person.team != TEAM else " ".join(groups)
        return {
            "name": person.name,
            "bot": person.bot,
            "deleted": person.deleted,
            "role": role or "in no group",
        }

    async def _act(self, request: web.Request) -> web.Response:
        self._check(request.headers.get("X-Sandbox-Token", ""))
        try:
            check_json(await request.read())
            result = await self._perform(request.match_info["action"], await request.json())
        except TooMuch as error:
            raise web.HTTPBadRequest(text=f"The request {error}.") from None
        except NotAcknowledged as error:
            raise web.HTTPGatewayTimeout(text=str(error)) from None
        except (KeyError, TypeError, AttributeError) as error:
            raise web.HTTPBadRequest(
                text=f"The request lacks a field, or has one of the wrong type: {error}"
            ) from None
        except (LookupError, ValueError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        return web.json_response(result, headers=_HEADERS)

    async def _perform(self, action: str, body: Json) -> Any:
        people, user = self._people, body["user"]
        match action:
            case "say":
                return await self._say(user, body["channel"], body["text"].strip(), body.get("thread"))
            case "click":
                surface = self._view(body) if "view" in body else self._message(body)
                details = {key: body.get(key) for key in ("value", "block_id", "values")}
                return await people.click(user, surface, body["action_id"], stale=True, **details)
            case "submit":
                return await people.submit(user, self._view(body), body["values"])
            case "close":
                return await people.close_modal(user, self._view(body))
            case "options":
                return await people.options(user, self._view(body), body["action_id"], body["text"])
            case "shortcut":
                return await people.shortcut(user, self._message(body), body["callback_id"])
            case "home":
                return await people.visit_home(user)
        raise web.HTTPNotFound

    async def _say(self, user: str, channel: str, text: str, thread: str | None) -> Json:
        command = self._people.slash_command
        if not text:
            raise ValueError("Type a message first.")
        if not text.startswith("/"):
            return {"ts": (await self._people.say(user, channel, text, thread)).ts}
        if (typed := text.split()[0]) != command:
            raise ValueError(f"{typed} is not a command here. Try {command}.")
        if thread:
            raise ValueError(f"Slack does not allow {command} in a thread. Mention the bot instead.")
        await self._people.command(user, channel, text.removeprefix(command))
        return {}

    def _message(self, body: Json) -> Message:
        if message := self._state.messages.get((body["channel"], body["ts"])):
            return message
        raise LookupError("That message is gone.")

    def _view(self, body: Json) -> View:
        for view in (*self._state.modals, *self._state.homes.values()):
            if view.id == body["view"]:
                return view
        raise LookupError("That form is gone. Open it again.")
