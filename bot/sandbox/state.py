"""The sandbox's contents, and the rules for changing them that hold whichever way a change comes in."""

import asyncio
import copy
import itertools
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from bot.sandbox import block_kit
from bot.sandbox.elapsed import loop_time
from bot.sandbox.records import Call, File, Json, Message, SlackError, View
from bot.sandbox.text import nodes
from bot.sandbox.workspace import Workspace

T = TypeVar("T")


@dataclass
class Grant:
    """A `trigger_id` or `response_url`: good for a few uses in a short time."""

    user: str
    expires: float
    uses: int
    channel: str = ""
    message: Message | None = None


class State:
    def __init__(self, workspace: Workspace, clock: Callable[[], float]) -> None:
        self.workspace = workspace
        self.clock = clock
        self.origin = ""
        self.messages: dict[tuple[str, str], Message] = {}
        self.files: dict[str, File] = {}
        self.modals: list[View] = []
        self.homes: dict[str, View] = {}
        self.calls: list[Call] = []
        self.violations: list[str] = []
        self.triggers: dict[str, Grant] = {}
        self.response_urls: dict[str, Grant] = {}
        self.trigger_life = 3.0
        self.response_url_life = 1800.0
        self.version = 0
        self._changed = asyncio.Event()
        self._last_ts = 0
        self._serial = itertools.count(1)

    def touch(self) -> None:
        self.version += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def until(self, look: Callable[[], T | None], timeout: float | None) -> T:
        """Look again after each change, until there is something to return."""
        async with asyncio.timeout(timeout):
            while not (found := look()):
                await self._changed.wait()
        return found

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{next(self._serial):09d}"

    def new_ts(self, age: float = 0) -> str:
        self._last_ts = max(self._last_ts + 1, int(self.clock() * 1_000_000))
        seconds, micros = divmod(self._last_ts - int(age * 1_000_000), 1_000_000)
        return f"{seconds}.{micros:06d}"

    def new_trigger(self, user: str) -> str:
        trigger = secrets.token_hex(12)
        self.triggers[trigger] = Grant(user, loop_time() + self.trigger_life, 1)
        return trigger

    def new_response_url(self, user: str, channel: str, message: Message | None = None) -> str:
        key = secrets.token_hex(12)
        self.response_urls[key] = Grant(user, loop_time() + self.response_url_life, 5, channel, message)
        return f"{self.origin}/respond/{key}"

    def find(self, channel: str, ts: str | None) -> Message | None:
        message = self.messages.get((channel, ts or ""))
        return message if message and not message.deleted and not message.visible_to else None

    def post(
        self, channel: str, user: str, *, thread: str | None = None, age: float = 0, **rest: Any
    ) -> Message:
        # A reply to a reply goes under the root, and one to a missing parent goes in the channel.
        parent = self.find(channel, thread)
        root = (parent.thread or parent.ts) if parent else None
        message = Message(self.workspace, channel, self.new_ts(age), user, thread=root, **rest)
        self.messages[channel, message.ts] = message
        self.touch()
        return message

    def update(self, message: Message, **changes: Any) -> None:
        before = copy.copy(message)
        before.earlier, before.updated_at = [], list(message.updated_at)
        message.earlier.append(before)
        message.updated_at.append(loop_time())
        for name, value in changes.items():
            setattr(message, name, value)
        self.touch()

    def open_modal(self, user: str, definition: Json) -> View:
        view = View(self.workspace, self.new_id("V"), user, self._with_ids(definition))
        self.modals.append(view)
        self.touch()
        return view

    def open_modals(self, user: str) -> list[View]:
        return [view for view in self.modals if view.open and view.user == user]

    def redraw(self, view: View, definition: Json) -> None:
        view.definition, view.errors = self._with_ids(definition), {}
        view.version += 1
        view.changed_at = loop_time()
        self.touch()

    def refuse(self, method: str, code: str, problems: Iterable[str]) -> None:
        """Raise if there are problems, and keep them: a bot may swallow the error, but a test should not."""
        if found := list(problems):
            self.violations += (f"{method}: {code}: {problem}" for problem in found)
            self.touch()
            raise SlackError(code, *found)

    def content(self, method: str, arguments: Json) -> Json:
        """A message's checked parts, named as `Message` names them."""
        text = str(arguments.get("text") or "")
        blocks, attachments = arguments.get("blocks") or [], arguments.get("attachments") or []
        if not (text or blocks or attachments):
            self.refuse(method, "no_text", ["a message needs text, blocks or attachments"])
        if len(text) > block_kit.MESSAGE_TEXT:
            problem = f"text has {len(text)} characters; Slack allows {block_kit.MESSAGE_TEXT}"
            self.refuse(method, "msg_too_long", [problem])
        self.refuse(method, "invalid_blocks", block_kit.check_blocks(blocks))
        if not isinstance(attachments, list) or not all(isinstance(each, dict) for each in attachments):
            self.refuse(method, "invalid_attachments", ["attachments must be a list of objects"])
        for index, each in enumerate(attachments):
            problems = block_kit.check_blocks(each.get("blocks", []), at=f"attachments/{index}/blocks")
            self.refuse(method, "invalid_attachments", problems)
        if (size := block_kit.message_size(blocks)) > block_kit.MESSAGE_SIZE:
            problem = f"blocks are {size} characters of JSON; Slack fails near {block_kit.MESSAGE_SIZE}"
            self.refuse(method, "msg_blocks_too_long", [problem])
        content = {
            "raw_text": text,
            "blocks": self._with_ids({"blocks": blocks})["blocks"],
            "attachments": [self._with_ids(each) for each in attachments],
        }
        if metadata := arguments.get("metadata"):
            self.refuse(method, "invalid_metadata_format", block_kit.check_metadata(metadata))
            content["metadata"] = metadata
        return content

    def _with_ids(self, surface: Json) -> Json:
        """Slack makes up the block and action ids that an app leaves out."""
        surface = copy.deepcopy(surface)
        for block in surface.get("blocks", []):
            block.setdefault("block_id", self.new_id("b"))
            if block["type"] in ("actions", "section", "input"):
                for node in nodes([block.get(key) for key in ("elements", "accessory", "element")]):
                    if node.get("type") not in (None, "plain_text", "mrkdwn", "image"):
                        node.setdefault("action_id", self.new_id("a"))
        return surface
