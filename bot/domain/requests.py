"""Something that a person did in chat, as it is stored before the ack."""

from datetime import datetime
from typing import Literal

from backends.contract import Value
from bot.domain.place import Place

LONGEST_TEXT = 4000


class Incoming(Value):
    # `post` is another bot's message, kept only for the names in it.
    kind: Literal["message", "command", "click", "form", "shortcut", "home", "post"]
    user: str
    channel: str = ""
    ts: str | None = None  # the message that was sent, or the one whose button was pressed
    thread: str | None = None
    edit: str | None = None  # Slack's time of the edit or deletion, if the message was sent before
    text: str = ""  # plain and redacted
    links: tuple[tuple[str, str], ...] = ()  # words of the text that stood for a URL, and that URL
    too_long: bool = False
    sent_at: datetime | None = None
    addressed: bool = True  # False for a thread reply with no mention
    outsider: bool = False  # the payload itself says that they belong to another organisation
    action: str = ""
    value: str = ""
    author: str | None = None  # of the message that a shortcut was used on
    answers: dict[str, str] = {}
    trigger: str | None = None  # lets us open a form, for three seconds
    response_url: str | None = None

    @property
    def place(self) -> Place:
        """Where the answer goes: under the message, except at the top of a DM."""
        return Place(channel=self.channel, thread=self.thread or (None if self.direct else self.ts))

    @property
    def direct(self) -> bool:
        return self.channel.startswith("D")
