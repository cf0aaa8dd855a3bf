"""`Sandbox`: starts the stand-in, acts as its people, and reads what the bot said."""

import re
import secrets
import socket
import textwrap
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar

from aiohttp import web

from bot.sandbox.delivery import Ack, Delivery
from bot.sandbox.elapsed import loop_time
from bot.sandbox.events import Events
from bot.sandbox.faults import Faults
from bot.sandbox.page import Page
from bot.sandbox.people import People, thread_of
from bot.sandbox.rate_limits import RateLimits
from bot.sandbox.records import Call, File, Message, View
from bot.sandbox.server import Server
from bot.sandbox.state import State
from bot.sandbox.web_api import WebApi
from bot.sandbox.workspace import BOT_USER, Workspace

T = TypeVar("T")
Wanted = str | re.Pattern[str] | Callable[[Message], object]


class Sandbox(People):
    """A Slack workspace on a loopback port.

        async with Sandbox() as slack:
            ...  # Start the bot with slack.environment.
            asked = await slack.say("alice", "#ops", "@Handrail rollback checkout")
            card = await slack.wait_for(button="approve", thread=asked)
            await slack.click("bob", card, "approve")
            await slack.wait_for("succeeded", thread=asked)
            assert not slack.violations

    `channel_messages` is the app's subscription to every message in its channels, and `echo` sends it its
    own, as Slack does. `clock` gives the time in a `ts`. `banner`, `suggestions` and `shortcuts` (callback id
    to label) are for the page; with `private`, only `url`, which then holds a token, opens it.
    """

    bot_user = BOT_USER

    def __init__(
        self,
        workspace: Workspace | None = None,
        *,
        port: int = 0,
        rate_limits: bool = True,
        request_url: str | None = None,
        command: str = "/ops",
        banner: str = "",
        suggestions: Sequence[str] = (),
        shortcuts: Mapping[str, str] | None = None,
        private: bool = False,
        channel_messages: bool = True,
        echo: bool = True,
        ack_timeout: float = 3,
        resend_after: Sequence[float] = (0, 60, 300),
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.bot_token = "xoxb-sandbox-" + secrets.token_hex(12)
        self.app_token = "xapp-sandbox-" + secrets.token_hex(12)
        self.signing_secret = secrets.token_hex(16)
        self.faults = Faults()
        self.rate_limits = RateLimits(rate_limits)
        self.state = state = State(workspace or Workspace.default(), clock)
        delivery = Delivery(state, self.signing_secret, ack_timeout, resend_after)
        events = Events(state, delivery, channel_messages=channel_messages, echo=echo)
        super().__init__(state, delivery, events, command)
        api = WebApi(state, delivery, events)
        server = Server(state, delivery, api, self.faults, self.rate_limits, (self.bot_token, self.app_token))
        self.scopes = server.scopes
        """Remove one to see `missing_scope`."""
        self.page = Page(state, delivery, self, banner, suggestions, shortcuts or {}, private)
        app = server.application()
        app.add_routes(self.page.routes())
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        self._port = port
        if request_url:
            self.deliver_to(request_url)

    async def __aenter__(self) -> Self:
        try:
            listener = socket.create_server(("127.0.0.1", self._port))
        except (OSError, OverflowError) as error:
            raise OSError(
                f"The sandbox cannot listen on port {self._port}: {error}. Choose another."
            ) from error
        self.state.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._delivery.close()
        await self._runner.cleanup()

    @property
    def url(self) -> str:
        """The browser page."""
        return self.page.url

    @property
    def api_url(self) -> str:
        return self.state.origin + "/api/"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that point a bot here in Socket Mode."""
        return {
            "SLACK_API_URL": self.api_url,
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_APP_TOKEN": self.app_token,
        }

    @property
    def http_environment(self) -> dict[str, str]:
        """The same for signed HTTP; see `deliver_to`."""
        return {
            "SLACK_API_URL": self.api_url,
            "SLACK_BOT_TOKEN": self.bot_token,
            "SLACK_SIGNING_SECRET": self.signing_secret,
        }

    def deliver_to(self, *urls: str) -> None:
        """Send signed HTTP to these addresses in turn. With none, go back to Socket Mode."""
        self._delivery.request_urls = list(urls)
        self.state.touch()

    @property
    def connections(self) -> int:
        return len(self._delivery.sockets)

    async def connected(self, count: int = 1, timeout: float = 10) -> None:
        await self.until(lambda: self.connections >= count, timeout, f"{count} Socket Mode connection(s)")

    async def disconnect(self, reason: str = "refresh_requested") -> None:
        """Send the `disconnect` frame that Slack sends every few hours."""
        await self._delivery.disconnect(reason)

    async def drop_connections(self) -> None:
        """Close every socket without warning."""
        await self._delivery.drop_sockets()

    def silence_connections(self) -> None:
        """Leave every socket open and say nothing more on it, not even a pong."""
        self._delivery.silence_sockets()

    def slow_pongs(self, seconds: float) -> None:
        """Answer each ping this late, as a congested link does."""
        self._delivery.pong_delay = seconds

    async def go_down(self) -> None:
        """Answer 503 to everything and close the sockets. Events wait for `come_back`."""
        self._delivery.down = True
        await self._delivery.drop_sockets()

    async def come_back(self) -> None:
        self._delivery.down = False
        self.state.touch()

    @property
    def violations(self) -> list[str]:
        """Every payload that broke Slack's rules of shape or size. Tests assert that there are none."""
        return self.state.violations

    @property
    def acks(self) -> list[Ack]:
        return self._delivery.acks

    @property
    def ack_latencies(self) -> list[float]:
        return [ack.seconds for ack in self.acks if ack.seconds is not None]

    @property
    def files(self) -> list[File]:
        return [file for file in self.state.files.values() if file.completed]

    def calls(self, method: str | None = None) -> list[Call]:
        return [call for call in self.state.calls if method in (None, call.method)]

    def messages(
        self,
        channel: str | None = None,
        thread: Message | str | None = None,
        *,
        by: str | None = None,
        ephemeral: bool | None = False,
    ) -> list[Message]:
        """Oldest first, replies included. `thread` gives a root and its replies; `ephemeral=None`, all."""
        place = self.workspace.channel(channel).id if channel else None
        author = self.workspace.person(by).id if by else None
        root = thread_of(thread)
        return [
            message
            for message in self.state.messages.values()
            if (root is None or root == message.thread or root == message.ts)
            and place in (None, message.channel)
            and author in (None, message.user)
            and ephemeral in (None, bool(message.visible_to))
            and not message.deleted
        ]

    def replies(self, thread: Message | str) -> list[Message]:
        """What the bot posted for all to see in a thread."""
        return self.messages(thread=thread, by=BOT_USER)

    def ephemerals(self, user: str | None = None, channel: str | None = None) -> list[Message]:
        reader = self.workspace.person(user).id if user else None
        return [
            message
            for message in self.messages(channel, ephemeral=True)
            if reader in (None, message.visible_to)
        ]

    def modal(self, user: str) -> View | None:
        """The modal on top of that person's screen."""
        return next(reversed(self.state.open_modals(self.workspace.person(user).id)), None)

    def home(self, user: str) -> View | None:
        return self.state.homes.get(self.workspace.person(user).id)

    async def wait_for(
        self,
        wanted: Wanted = "",
        *,
        channel: str | None = None,
        thread: Message | str | None = None,
        button: str | None = None,
        to: str | None = None,
        after: Message | float | None = None,
        timeout: float = 10,
    ) -> Message:
        """The bot's oldest message, ephemeral or not, that now matches, waiting for one if need be.

        `wanted` is part of its text in any case, a pattern or a predicate. `button` is an action id on it.
        `to` takes only ephemerals for that person. `after` takes only what was posted or updated since that
        message was posted, and not that message, or since that `loop_time()`.
        """
        reader = self.workspace.person(to).id if to else None
        since = after.posted_at if isinstance(after, Message) else after or 0

        def matches(message: Message) -> object:
            if message is after or message.changed_at < since or reader not in (None, message.visible_to):
                return False
            if button and button not in message.action_ids:
                return False
            if isinstance(wanted, str):
                return wanted.casefold() in message.text.casefold()
            return wanted.search(message.text) if isinstance(wanted, re.Pattern) else wanted(message)

        return await self.until(
            lambda: next(filter(matches, self.messages(channel, thread, by=BOT_USER, ephemeral=None)), None),
            timeout,
            f"a message matching {wanted!r}" + (f" with a {button!r} button" if button else ""),
        )

    async def wait_for_modal(self, user: str, timeout: float = 10) -> View:
        return await self.until(lambda: self.modal(user), timeout, f"a modal for {user}")

    async def wait_for_file(self, name: str = "", timeout: float = 10) -> File:
        """The first uploaded file whose name holds `name`."""
        return await self.until(
            lambda: next((file for file in self.files if name in file.name), None),
            timeout,
            f"a file {name!r}",
        )

    async def open_home(self, user: str, timeout: float = 10) -> View:
        """Open App Home and wait for the bot to publish it."""
        asked = loop_time()
        await self.visit_home(user)
        return await self.until(
            lambda: home if (home := self.home(user)) and home.changed_at >= asked else None,
            timeout,
            "App Home",
        )

    async def delivered(self, timeout: float = 10) -> None:
        """Wait until every event so far has been acked or given up on."""
        await self.until(lambda: not self._delivery.in_flight, timeout, "the bot to ack every event")

    async def until(self, look: Callable[[], T | None], timeout: float = 10, what: str = "a condition") -> T:
        """Call `look` after each change in the sandbox until it gives something."""
        try:
            return await self.state.until(look, timeout)
        except TimeoutError:
            failed = [f"{call.method}: {call.outcome}" for call in self.state.calls if call.outcome != "ok"]
            unacked = [f"not acknowledged: {ack.kind}" for ack in self.acks if ack.seconds is None]
            notes = "\n".join([*self.violations, *failed[-10:], *unacked[-10:]])
            raise TimeoutError(f"Waited {timeout:g} s for {what}.\n\n{self.transcript()}\n{notes}") from None

    def transcript(self, channel: str | None = None, thread: Message | str | None = None) -> str:
        """The conversation as text, by channel, with replies under their root. It holds no times or ids."""
        channels: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for message in self.messages(channel, thread, ephemeral=None):
            text = textwrap.indent(str(message), "    " if message.thread else "")
            channels[message.channel].setdefault(message.thread or message.ts, []).append(text)
        sections = []
        for identifier, threads in channels.items():
            place = self.workspace.channels[identifier]
            heading = f"DM with {place.name}" if place.user else f"#{place.name}"
            sections.append(
                "\n".join([f"== {heading}", *(text for each in threads.values() for text in each)])
            )
        return "\n\n".join(sections or ["(no messages)"]) + "\n"
