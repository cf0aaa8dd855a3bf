"""The Web API's methods, and `response_url`. Transport, tokens and throttling are the server's business."""

import secrets
from collections import Counter
from collections.abc import Callable
from typing import Any

from bot.sandbox import block_kit
from bot.sandbox.delivery import Delivery
from bot.sandbox.elapsed import loop_time
from bot.sandbox.events import Events
from bot.sandbox.records import File, Json, Message, SlackError, View
from bot.sandbox.state import State
from bot.sandbox.workspace import BOT, BOT_USER, ENTERPRISE, TEAM, Channel, Person

SCOPES = (
    *("app_mentions:read", "channels:history", "channels:read", "chat:write", "commands", "files:write"),
    *("groups:history", "groups:read", "im:history", "im:write", "usergroups:read", "users:read"),
    *("mpim:history", "mpim:read"),
)


class WebApi:
    def __init__(self, state: State, delivery: Delivery, events: Events) -> None:
        self._state = state
        self._workspace = state.workspace
        self._events = events
        self.uploads: dict[str, File] = {}
        # Each method with the scope that it needs.
        self.methods: dict[str, tuple[str | None, Callable[[Json], Json]]] = {
            "auth.test": (None, self._auth_test),
            "auth.teams.list": (
                None,
                lambda arguments: _page("teams", [{"id": each} for each in self._workspace.grid], arguments),
            ),
            "apps.connections.open": (None, lambda _: {"url": delivery.socket_url()}),
            "chat.postMessage": ("chat:write", self._post),
            "chat.postEphemeral": ("chat:write", self._post_ephemeral),
            "chat.update": ("chat:write", self._update),
            "chat.delete": ("chat:write", self._delete),
            "chat.getPermalink": (None, self._permalink),
            "users.info": (
                "users:read",
                lambda arguments: {"user": self._person(arguments.get("user")).payload()},
            ),
            "usergroups.list": ("usergroups:read", self._groups),
            "usergroups.users.list": ("usergroups:read", self._group_members),
            "conversations.info": (
                "channels:read",
                lambda arguments: {"channel": self._channel(arguments).payload()},
            ),
            "conversations.list": ("channels:read", self._channels),
            "users.conversations": ("channels:read", lambda arguments: self._channels(arguments, own=True)),
            "conversations.open": ("im:write", self._open_dm),
            "conversations.history": ("channels:history", self._history),
            "conversations.replies": ("channels:history", self._replies),
            "views.open": (None, lambda arguments: self._open_view("views.open", arguments)),
            "views.push": (None, lambda arguments: self._open_view("views.push", arguments)),
            "views.update": (None, self._update_view),
            "views.publish": (None, self._publish_view),
            "files.getUploadURLExternal": ("files:write", self._start_upload),
            "files.completeUploadExternal": ("files:write", self._complete_upload),
        }

    def respond(self, key: str, arguments: Json) -> Json:
        grant = self._state.response_urls.get(key)
        if not grant or loop_time() > grant.expires:
            raise SlackError("expired_url")
        if not grant.uses:
            raise SlackError("used_url")
        grant.uses -= 1
        source = grant.message
        if source and _true(arguments.get("delete_original")):
            self._state.update(source, deleted=True)
            return {}
        content = self._state.content("response_url", arguments)
        if source and source.from_bot and _true(arguments.get("replace_original", True)):
            self._state.update(source, **content)
        else:
            reader = None if arguments.get("response_type") == "in_channel" else grant.user
            thread = arguments.get("thread_ts")
            self._state.post(grant.channel, BOT_USER, thread=thread, visible_to=reader, **content)
        return {}

    def _auth_test(self, _: Json) -> Json:
        return {
            "url": self._state.origin + "/",
            "team": "Sandbox",
            "team_id": TEAM,
            "user": "handrail",
            "user_id": BOT_USER,
            "bot_id": BOT,
            "is_enterprise_install": bool(self._workspace.grid),
        } | (dict.fromkeys(("team_id", "enterprise_id"), ENTERPRISE) if self._workspace.grid else {})

    def _team(self, arguments: Json) -> str:
        if not self._workspace.grid:
            return TEAM
        if (team := arguments.get("team_id")) not in self._workspace.grid:
            raise SlackError("team_access_not_granted" if team else "missing_argument")
        return str(team)

    def _person(self, identifier: Any) -> Person:
        if person := self._workspace.people.get(str(identifier)):
            return person
        raise SlackError("user_not_found")

    def _channel(self, arguments: Json) -> Channel:
        channel = self._workspace.channels.get(str(arguments.get("channel")))
        if not channel or (channel.private and not channel.is_member):
            raise SlackError("channel_not_found")
        return channel

    def _joined(self, arguments: Json) -> Channel:
        channel = self._channel(arguments)
        if not channel.is_member:
            raise SlackError("not_in_channel")
        return channel

    def _destination(self, arguments: Json) -> Channel:
        """Only posting accepts a channel's name or a user id."""
        reference = str(arguments.get("channel"))
        person = self._workspace.people.get(reference)
        found = self._workspace.dm(person) if person else self._workspace.find_channel(reference)
        channel = self._joined({"channel": found and found.id})
        if channel.archived:
            raise SlackError("is_archived")
        return channel

    def _message(self, arguments: Json, key: str = "ts", missing: str = "message_not_found") -> Message:
        if message := self._state.find(self._channel(arguments).id, str(arguments.get(key))):
            return message
        raise SlackError(missing)

    def _post(self, arguments: Json) -> Json:
        message = self._state.post(
            self._destination(arguments).id,
            BOT_USER,
            thread=arguments.get("thread_ts"),
            broadcast=bool(arguments.get("thread_ts")) and _true(arguments.get("reply_broadcast")),
            **self._state.content("chat.postMessage", arguments),
        )
        self._events.posted(message)
        return {"channel": message.channel, "ts": message.ts, "message": message.payload()}

    def _post_ephemeral(self, arguments: Json) -> Json:
        channel, person = self._destination(arguments), self._person(arguments.get("user"))
        if person.deleted or channel.user not in (None, person.id):
            raise SlackError("user_not_in_channel")
        content = self._state.content("chat.postEphemeral", arguments)
        thread = arguments.get("thread_ts")
        message = self._state.post(channel.id, BOT_USER, thread=thread, visible_to=person.id, **content)
        return {"message_ts": message.ts}

    def _update(self, arguments: Json) -> Json:
        message = self._message(arguments)
        if not message.from_bot:
            raise SlackError("cant_update_message")
        content = self._state.content("chat.update", arguments)
        if arguments.get("attachments") is None:  # Unlike blocks, these stay unless they are replaced.
            del content["attachments"]
        self._state.update(message, **content)
        self._events.changed(message)
        return {
            "channel": message.channel,
            "ts": message.ts,
            "text": message.raw_text,
            "message": message.payload(),
        }

    def _delete(self, arguments: Json) -> Json:
        message = self._message(arguments)
        if not message.from_bot:
            raise SlackError("cant_delete_message")
        self._state.update(message, deleted=True)
        return {"channel": message.channel, "ts": message.ts}

    def _permalink(self, arguments: Json) -> Json:
        message = self._message(arguments, "message_ts")
        link = f"{self._state.origin}/archives/{message.channel}/p{message.ts.replace('.', '')}"
        query = f"?thread_ts={message.thread}&cid={message.channel}" if message.thread else ""
        return {"channel": message.channel, "permalink": link + query}

    def _groups(self, arguments: Json) -> Json:
        return {
            "usergroups": [
                {"id": group.id, "handle": group.handle, "name": group.handle, "team_id": group.team}
                | ({"users": group.members} if _true(arguments.get("include_users")) else {})
                for group in self._workspace.groups.values()
                if group.team == self._team(arguments)
            ]
        }

    def _group_members(self, arguments: Json) -> Json:
        group = self._workspace.groups.get(str(arguments.get("usergroup")))
        if group and group.team == self._team(arguments):
            return {"users": group.members}
        raise SlackError("no_such_subteam")

    def _channels(self, arguments: Json, *, own: bool = False) -> Json:
        team = self._team(arguments)
        kinds = str(arguments.get("types") or "public_channel").split(",")
        channels = [
            channel.payload()
            for channel in self._workspace.channels.values()
            if ("im" if channel.user else "private_channel" if channel.private else "public_channel") in kinds
            and (channel.is_member or not (own or channel.private))
            and channel.team == team
        ]
        page = _page("channels", channels, arguments)
        if _true(arguments.get("exclude_archived")):  # after paging, so a page can be short or empty
            page["channels"] = [each for each in page["channels"] if not each["is_archived"]]
        return page

    def _open_dm(self, arguments: Json) -> Json:
        users = arguments.get("users")
        person = self._person(users[0] if isinstance(users, list) and users else users)
        if person.deleted:
            raise SlackError("user_disabled")
        return {"channel": self._workspace.dm(person).payload()}

    def _visible(self, arguments: Json) -> list[Message]:
        channel = self._joined(arguments).id
        found = (m for m in self._state.messages.values() if m.channel == channel)
        return sorted((m for m in found if not m.deleted and not m.visible_to), key=lambda m: float(m.ts))

    def _history(self, arguments: Json) -> Json:
        everything = self._visible(arguments)
        listed = [message for message in reversed(everything) if not message.thread or message.broadcast]
        return _listing([m for m in listed if _in_range(m, arguments)], everything, arguments)

    def _replies(self, arguments: Json) -> Json:
        everything = self._visible(arguments)
        root = self._message(arguments, missing="thread_not_found")
        replies = [m for m in everything if m.thread == root.ts and _in_range(m, arguments)]
        return _listing([root, *replies], everything, arguments)

    def _view(self, method: str, arguments: Json, kind: str) -> Json:
        self._state.refuse(method, "invalid_arguments", block_kit.check_view(arguments.get("view"), kind))
        return dict(arguments["view"])

    def _open_view(self, method: str, arguments: Json) -> Json:
        definition = self._view(method, arguments, "modal")
        grant = self._state.triggers.get(str(arguments.get("trigger_id")))
        if not grant:
            raise SlackError("invalid_trigger_id")
        if not grant.uses:
            raise SlackError("exchanged_trigger_id")
        if loop_time() > grant.expires:
            raise SlackError("expired_trigger_id")
        grant.uses = 0
        if method == "views.open":
            for view in self._state.open_modals(grant.user):
                view.open = False
        return {"view": self._state.open_modal(grant.user, definition).payload()}

    def _update_view(self, arguments: Json) -> Json:
        definition = self._view("views.update", arguments, "modal")
        view = next((v for v in self._state.modals if v.open and v.id == arguments.get("view_id")), None)
        if not view:
            raise SlackError("not_found")
        if arguments.get("hash") not in (None, view.payload()["hash"]):
            raise SlackError("hash_conflict")
        self._state.redraw(view, definition)
        return {"view": view.payload()}

    def _publish_view(self, arguments: Json) -> Json:
        definition = self._view("views.publish", arguments, "home")
        user = self._person(arguments.get("user_id")).id
        view = self._state.homes.setdefault(user, View(self._workspace, self._state.new_id("V"), user, {}))
        self._state.redraw(view, definition)
        return {"view": view.payload()}

    def _start_upload(self, arguments: Json) -> Json:
        name = str(arguments.get("filename") or "")
        if not name or int(arguments.get("length") or 0) < 1:
            self._state.refuse(
                "files.getUploadURLExternal", "invalid_arguments", ["a file needs a name and content"]
            )
        identifier, key = self._state.new_id("F"), secrets.token_hex(12)
        file = File(identifier, name, name, f"{self._state.origin}/files/{identifier}")
        file.alt_text = str(arguments.get("alt_txt") or "")
        self._state.files[identifier] = self.uploads[key] = file
        return {"file_id": identifier, "upload_url": f"{self._state.origin}/upload/{key}"}

    def _complete_upload(self, arguments: Json) -> Json:
        reference = arguments.get("channel_id") or arguments.get("channels")
        channel = self._joined({"channel": reference}) if reference else None
        files = []
        for entry in arguments["files"]:
            file = self._state.files.get(entry["id"])
            if not file or file.content is None or file.completed:
                raise SlackError("file_not_found")
            file.title = entry.get("title") or file.title
            files.append(file)
        comment = {"text": arguments.get("initial_comment"), "blocks": arguments.get("blocks")}
        content = (
            self._state.content("files.completeUploadExternal", comment) if any(comment.values()) else {}
        )
        thread = arguments.get("thread_ts")
        for file in files:
            file.completed, file.channel, file.thread = True, channel.id if channel else None, thread
        if channel:
            self._events.posted(self._state.post(channel.id, BOT_USER, thread=thread, files=files, **content))
        self._state.touch()
        return {"files": [file.payload() for file in files]}


def _true(value: Any) -> bool:
    return value in (True, "1", "true", "True")


def _in_range(message: Message, arguments: Json) -> bool:
    oldest, latest = float(arguments.get("oldest") or 0), float(arguments.get("latest") or "inf")
    ts = float(message.ts)
    return oldest < ts < latest or (_true(arguments.get("inclusive")) and ts in (oldest, latest))


def _listing(listed: list[Message], everything: list[Message], arguments: Json) -> Json:
    replies = Counter(message.thread for message in everything)
    metadata = _true(arguments.get("include_all_metadata"))
    page = _page("messages", listed, arguments)
    page["messages"] = [
        message.payload(metadata=metadata)
        | ({"thread_ts": message.ts, "reply_count": replies[message.ts]} if replies[message.ts] else {})
        for message in page["messages"]
    ]
    return page


def _page(key: str, items: list[Any], arguments: Json) -> Json:
    start = int(arguments.get("cursor") or 0)
    end = start + min(int(arguments.get("limit") or 100), 1000)
    more = end < len(items)
    return {
        key: items[start:end],
        "has_more": more,
        "response_metadata": {"next_cursor": str(end) if more else ""},
    }
