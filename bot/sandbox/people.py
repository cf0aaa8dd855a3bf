"""What people do in Slack. The browser page and the tests both act through this."""

import contextlib
from typing import Any

from bot.sandbox import block_kit, forms
from bot.sandbox.delivery import Delivery
from bot.sandbox.events import Events
from bot.sandbox.records import Json, Message, SlackError, View, controls
from bot.sandbox.state import State
from bot.sandbox.text import as_sent
from bot.sandbox.workspace import APP, BOT_USER, OTHER_BOT, TEAM, Person

LONGEST_MESSAGE = 40_000


def thread_of(thread: Message | str | None) -> str | None:
    return (thread.thread or thread.ts) if isinstance(thread, Message) else thread


class People:
    """A `user` is an id or a name. A `channel` is an id, a `#name`, or a person for their DM with the bot."""

    def __init__(self, state: State, delivery: Delivery, events: Events, slash_command: str) -> None:
        self.workspace = state.workspace
        self.slash_command = slash_command
        self._state = state
        self._delivery = delivery
        self._events = events

    async def say(
        self,
        user: str,
        channel: str,
        text: str,
        thread: Message | str | None = None,
        *,
        raw: bool = False,
        broadcast: bool = False,
        age: float = 0,
    ) -> Message:
        """Type a message, such as "@Handrail status". Returns at once; its events follow in the background.

        `raw` skips Slack's rewriting of the text. `age` back-dates it, like an event that arrives late.
        """
        me, text = text.startswith("/me "), text.removeprefix("/me ")
        message = self._state.post(
            self.workspace.channel(channel).id,
            self.workspace.person(user).id,
            me=me,
            raw_text=text if raw else self._typed(text),
            thread=thread_of(thread),
            broadcast=broadcast,
            age=age,
        )
        self._events.posted(message)
        return message

    async def dm(self, user: str, text: str, thread: Message | str | None = None) -> Message:
        return await self.say(user, self.workspace.dm(self.workspace.person(user)).id, text, thread)

    async def post_as_bot(
        self,
        channel: str,
        text: str = "",
        *,
        attachments: list[Json] | None = None,
        blocks: list[Json] | None = None,
        thread: Message | str | None = None,
        bot: str = OTHER_BOT,
    ) -> Message:
        """Post as another app, such as an alerting tool. Its text is sent as it is."""
        content = self._state.content(
            "post_as_bot", {"text": text, "attachments": attachments, "blocks": blocks}
        )
        author = self.workspace.person(bot).id
        message = self._state.post(
            self.workspace.channel(channel).id, author, thread=thread_of(thread), **content
        )
        self._events.posted(message)
        return message

    async def edit(self, message: Message, text: str) -> None:
        self._state.update(message, raw_text=self._typed(text), edited=self._state.new_ts())
        self._events.changed(message)

    async def delete(self, message: Message) -> None:
        self._state.update(message, deleted=True)
        self._events.deleted(message)

    async def resend(self, message: Message) -> None:
        """Send a message's latest events again, with the same `event_id`, as if their acks were lost."""
        self._events.resend(message)

    async def command(self, user: str, channel: str, text: str = "") -> Json:
        """Run "/ops status", or just "status". Returns the ack's body, which is also shown to the person."""
        person, place = self.workspace.person(user), self.workspace.channel(channel)
        name = self.slash_command
        if text.startswith("/"):
            name, _, text = text.partition(" ")
        payload = {
            "command": name,
            "text": self._typed(text.strip()),
            "team_id": TEAM,
            "team_domain": "sandbox",
            "api_app_id": APP,
            "channel_id": place.id,
            "channel_name": "directmessage" if place.user else place.name,
            "user_id": person.id,
            "user_name": person.name,
            "is_enterprise_install": "false",
            "response_url": self._state.new_response_url(person.id, place.id),
            "trigger_id": self._state.new_trigger(person.id),
        }
        ack = await self._delivery.send("slash_commands", payload)
        public = ack.get("response_type") == "in_channel"
        if public:
            self._state.post(place.id, person.id, raw_text=f"{name} {payload['text']}")
        if ack.get("text") or ack.get("blocks"):
            with contextlib.suppress(SlackError):  # Kept in `violations`.
                content = self._state.content("command ack", ack)
                self._state.post(place.id, BOT_USER, visible_to=None if public else person.id, **content)
        return ack

    async def click(
        self,
        user: str,
        surface: Message | View,
        action_id: str,
        *,
        value: Any = None,
        block_id: str | None = None,
        stale: bool = False,
        values: Json | None = None,
    ) -> Json:
        """Press a button, by action id or label, on a message, modal or App Home, and wait for the ack.

        `value` tells like buttons apart, or picks a menu's option. `stale` also finds buttons that have since
        been removed, as on a screen that has not caught up. `values` is what a modal's inputs hold.
        """
        person = self.workspace.person(user)
        shown, block, element = _find_control(surface, action_id, value, block_id, stale)
        action = {
            "action_id": element["action_id"],
            "block_id": block["block_id"],
            "action_ts": self._state.new_ts(),
        }
        if element["type"] == "button":
            action |= {key: element[key] for key in ("type", "text", "value", "style") if key in element}
        else:
            action |= forms.entered(element, value)
        payload = self._interaction("block_actions", person) | {"actions": [action]}
        if isinstance(surface, View):
            payload["container"] = {"type": "view", "view_id": surface.id}
            payload["view"] = surface.payload(forms.fill(surface, values or {})[0])
        else:
            payload |= self._about(surface, person) | {"message": shown.payload(), "state": {"values": {}}}
            payload["container"] = {
                "type": "message",
                "message_ts": surface.ts,
                "channel_id": surface.channel,
                "is_ephemeral": bool(surface.visible_to),
            } | ({"thread_ts": surface.thread} if surface.thread else {})
            if any(each.thread == surface.ts for each in self._state.messages.values()):
                payload |= {"message": shown.payload() | {"thread_ts": surface.ts}}  # as it has replies
            if surface.visible_to:  # Slack does not keep ephemeral messages, so it cannot send one back.
                del payload["message"]
        return await self._delivery.send("interactive", payload)

    async def submit(self, user: str, view: View, values: Json | None = None) -> Json:
        """Submit a modal with values by block id, as in `{"confirm": "checkout"}`.

        Returns the ack: `{}` if the modal closed, else `{"response_action": "errors", "errors": {...}}` or
        the like. A required input left empty gives errors without reaching the bot.
        """
        if not view.open:
            raise LookupError("That modal has been closed. Open it again.")
        state, errors = forms.fill(view, values or {})
        ack: Json = {"response_action": "errors", "errors": errors}
        if not errors:
            payload = self._interaction("view_submission", self.workspace.person(user))
            ack = await self._delivery.send(
                "interactive", payload | {"view": view.payload(state), "response_urls": []}
            )
        with contextlib.suppress(SlackError):  # Kept in `violations`.
            self._follow(view, ack)
        self._state.touch()
        return ack

    def _follow(self, view: View, ack: Json) -> None:
        action = ack.get("response_action")
        view.errors = {}
        if action == "errors":
            inputs = {block["block_id"] for block in view.blocks if block["type"] == "input"}
            strays = (
                f"errors names {key!r}, which is no input block" for key in ack["errors"].keys() - inputs
            )
            self._state.refuse("view_submission ack", "invalid_arguments", strays)
            view.errors = ack["errors"]
        elif action in ("update", "push"):
            problems = block_kit.check_view(ack.get("view"), "modal")
            self._state.refuse("view_submission ack", "invalid_arguments", problems)
            if action == "update":
                self._state.redraw(view, ack["view"])
            else:
                self._state.open_modal(view.user, ack["view"])
        else:
            for each in self._state.open_modals(view.user) if action == "clear" else [view]:
                each.open = False

    async def close_modal(self, user: str, view: View) -> None:
        view.open = False
        self._state.touch()
        if view.definition.get("notify_on_close"):
            payload = self._interaction("view_closed", self.workspace.person(user))
            await self._delivery.send("interactive", payload | {"view": view.payload(), "is_cleared": False})

    async def options(self, user: str, view: View, action_id: str, typed: str = "") -> list[Json]:
        """What the bot offers in an `external_select` for the text typed so far."""
        _, block, element = _find_control(view, action_id, None, None, False)
        payload = self._interaction("block_suggestion", self.workspace.person(user)) | {
            "container": {"type": "view", "view_id": view.id},
            "view": view.payload(),
            "block_id": block["block_id"],
            "action_id": element["action_id"],
            "value": typed,
        }
        ack = await self._delivery.send("interactive", payload)
        with contextlib.suppress(SlackError):  # Kept in `violations`.
            self._state.refuse(
                "block_suggestion ack", "invalid_arguments", block_kit.check_options(ack, "", least=0)
            )
            return block_kit.options_of(ack)
        return []

    async def shortcut(self, user: str, message: Message, callback_id: str) -> Json:
        """Choose one of the app's shortcuts from a message's menu."""
        person = self.workspace.person(user)
        payload = self._interaction("message_action", person) | self._about(message, person)
        payload |= {"callback_id": callback_id, "message": message.payload(), "message_ts": message.ts}
        return await self._delivery.send("interactive", payload | {"action_ts": self._state.new_ts()})

    async def visit_home(self, user: str) -> None:
        """Open the App Home tab without waiting for it to be drawn."""
        person = self.workspace.person(user)
        event: Json = {
            "type": "app_home_opened",
            "user": person.id,
            "channel": self.workspace.dm(person).id,
            "tab": "home",
            "event_ts": self._state.new_ts(),
        }
        if home := self._state.homes.get(person.id):
            event["view"] = home.payload()
        self._delivery.publish(self._delivery.wrap(event))

    def _typed(self, text: str) -> str:
        if len(text) > LONGEST_MESSAGE:
            raise ValueError(
                f"That is {len(text)} characters, and Slack takes {LONGEST_MESSAGE}. Shorten it."
            )
        return as_sent(text, self.workspace)

    def _interaction(self, kind: str, person: Person) -> Json:
        return {
            "type": kind,
            "api_app_id": APP,
            "team": {"id": TEAM, "domain": "sandbox"},
            "user": {"id": person.id, "username": person.name, "name": person.name, "team_id": person.team},
            "enterprise": None,
            "is_enterprise_install": False,
            "trigger_id": self._state.new_trigger(person.id),
        }

    def _about(self, message: Message, person: Person) -> Json:
        channel = self.workspace.channels[message.channel]
        return {
            "channel": {"id": channel.id, "name": "directmessage" if channel.user else channel.name},
            "response_url": self._state.new_response_url(person.id, channel.id, message),
        }


def _find_control(
    surface: Message | View, wanted: str, value: Any, block_id: str | None, stale: bool
) -> tuple[Message | View, Json, Json]:
    earlier = surface.earlier if stale and isinstance(surface, Message) else []
    versions: list[Message | View] = [surface, *reversed(earlier)]
    for version in versions:
        for block, element in controls(
            version.all_blocks if isinstance(version, Message) else version.blocks
        ):
            if (
                wanted in (element["action_id"], element.get("text", {}).get("text"))
                and block_id in (None, block["block_id"])
                and (value is None or element["type"] != "button" or element.get("value") == value)
            ):
                return version, block, element
    raise LookupError(f"There is no {wanted!r} button, only {surface.action_ids}, on: {surface.text}")
