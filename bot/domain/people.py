"""Who is asking, and what the chat system can tell us about people and channels."""

from dataclasses import dataclass
from typing import Literal, Protocol

from backends.contract import Value
from bot.domain.replies import Text, member, text


class Actor(Value):
    user: str | None = None
    client: str | None = None  # an MCP client, which may act for `user`

    def __str__(self) -> str:
        return f"mcp:{self.client}" if self.client else self.user or "system"

    @property
    def shown(self) -> Text:
        if self.client:
            return text(f"agent {self.client}", *((" for ", member(self.user)) if self.user else ()))
        return text(member(self.user) if self.user else "Handrail")


SYSTEM = Actor()


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    membership: Literal["member", "guest", "outsider", "bot", "deactivated"]
    timezone: str = "UTC"


class LookupFailed(Exception):
    """The chat system did not say. Callers deny."""

    def __init__(self, cause: str, *, temporary: bool, wait: float = 0) -> None:
        super().__init__(cause)
        self.temporary = temporary
        self.wait = wait  # seconds until asking again can help


class Directory(Protocol):
    """`fresh` is for decisions that change something: it allows only a moment's caching."""

    async def person(self, user: str, *, fresh: bool = False) -> Person: ...

    async def members(self, group: str, *, fresh: bool = False) -> frozenset[str]: ...

    async def channel_id(self, id_or_name: str) -> str: ...

    async def channel_name(self, channel: str) -> str | None:
        """With its `#`, if we are in it."""

    async def opening(self, channel: str, thread: str) -> str:
        """The words of a thread's first message, attachments included. Untrusted."""

    async def said_in(self, channel: str, thread: str | None = None) -> list[str]:
        """The words of our own latest messages there, newest first."""

    def link(self, channel: str, ts: str, thread: str | None) -> str: ...

    async def is_shared(self, channel: str) -> bool:
        """Whether people from other organisations can read it."""
