"""What the sandbox remembers, in the shape that tests read it."""

from dataclasses import dataclass, field
from typing import Any

from bot.sandbox.elapsed import loop_time
from bot.sandbox.text import flatten, nodes, notified, readable
from bot.sandbox.workspace import APP, BOT, BOT_USER, TEAM, Workspace

Json = dict[str, Any]


class SlackError(Exception):
    """Answered as `ok: false`."""

    def __init__(self, code: str, *details: str) -> None:
        super().__init__(code)
        self.code = code
        self.details = details


@dataclass(frozen=True)
class Button:
    action_id: str
    label: str
    value: str | None
    style: str | None


@dataclass
class Call:
    """A request from the bot. `outcome` is `ok`, an error code, or the injected fault."""

    method: str
    arguments: Json
    outcome: str = "ok"
    at: float = field(default_factory=loop_time)


@dataclass
class File:
    id: str
    name: str
    title: str
    url: str
    content: bytes | None = field(default=None, repr=False)
    alt_text: str = ""
    completed: bool = False
    channel: str | None = None
    thread: str | None = None

    @property
    def mimetype(self) -> str:
        signatures = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
        content = self.content or b""
        return next((kind for start, kind in signatures.items() if content.startswith(start)), "text/plain")

    def payload(self) -> Json:
        return {
            "id": self.id,
            "name": self.name,
            "title": self.title,
            "mimetype": self.mimetype,
            "size": len(self.content or b""),
            "alt_txt": self.alt_text,
            "url_private": self.url,
            "permalink": self.url,
        }


def controls(blocks: list[Json]) -> list[tuple[Json, Json]]:
    """Each interactive element with its block."""
    return [(block, node) for block in blocks for node in nodes(block) if "action_id" in node]


def _buttons(blocks: list[Json]) -> list[Button]:
    return [
        Button(node["action_id"], node["text"]["text"], node.get("value"), node.get("style"))
        for _, node in controls(blocks)
        if node["type"] == "button"
    ]


@dataclass(eq=False, repr=False)
class Message:
    """Live: an update changes this object. Times are `loop_time()`."""

    workspace: Workspace
    channel: str
    ts: str
    user: str
    raw_text: str = ""
    blocks: list[Json] = field(default_factory=list)
    attachments: list[Json] = field(default_factory=list)
    thread: str | None = None
    metadata: Json | None = None
    files: list[File] = field(default_factory=list)
    visible_to: str | None = None
    """Set on an ephemeral message."""
    broadcast: bool = False
    me: bool = False
    """Typed with `/me`."""
    edited: str | None = None
    deleted: bool = False
    posted_at: float = field(default_factory=loop_time)
    updated_at: list[float] = field(default_factory=list)
    earlier: list["Message"] = field(default_factory=list)
    """Its former versions, oldest first."""

    @property
    def text(self) -> str:
        """What a person reads: the blocks if there are any, else the top-level text."""
        body = (
            flatten(self.blocks, self.workspace) if self.blocks else readable(self.raw_text, self.workspace)
        )
        return "\n".join(filter(None, [body, flatten(self.attachments, self.workspace)]))

    @property
    def all_blocks(self) -> list[Json]:
        return [*self.blocks, *(block for each in self.attachments for block in each.get("blocks") or [])]

    @property
    def buttons(self) -> list[Button]:
        return _buttons(self.all_blocks)

    @property
    def action_ids(self) -> list[str]:
        return [button.action_id for button in self.buttons]

    @property
    def mentions(self) -> set[str]:
        """Whom it pings: user ids, group ids, `here`, `channel`, `everyone`."""
        return notified(self.raw_text, self.all_blocks)

    @property
    def from_bot(self) -> bool:
        return self.user == BOT_USER

    @property
    def changed_at(self) -> float:
        return self.updated_at[-1] if self.updated_at else self.posted_at

    def payload(self, *, metadata: bool = True) -> Json:
        author = self.workspace.people[self.user]
        optional = {
            "blocks": self.blocks,
            "attachments": self.attachments,
            "thread_ts": self.thread,
            "metadata": self.metadata
            and (self.metadata if metadata else {"event_type": self.metadata["event_type"]}),
            "files": [file.payload() for file in self.files],
            "edited": self.edited and {"user": self.user, "ts": self.edited},
            "bot_id": author.bot and author.bot_id,
            "app_id": self.from_bot and APP,
            "user_team": author.team != TEAM and author.team,
            "subtype": "thread_broadcast"
            if self.broadcast
            else "me_message"
            if self.me
            else self.files and "file_share",
        }
        always = {"type": "message", "ts": self.ts, "user": self.user, "text": self.raw_text}
        return always | {"team": author.team} | {key: value for key, value in optional.items() if value}

    def __str__(self) -> str:
        notes = [
            f"only {self.workspace.name(self.visible_to)} sees this" if self.visible_to else "",
            "edited" if self.earlier else "",
            "deleted" if self.deleted else "",
        ]
        lines = [
            self.text,
            " ".join(f"[{button.label}]" for button in self.buttons),
            *(f"(file {file.name})" for file in self.files),
        ]
        author = self.workspace.name(self.user) + "".join(f" ({note})" for note in notes if note)
        return f"{author}: " + "\n".join(filter(None, lines)).replace("\n", "\n  ")

    def __repr__(self) -> str:
        return f"<Message {self.channel} {self.ts} {str(self)!r}>"


@dataclass(eq=False)
class View:
    """A modal or a person's App Home."""

    workspace: Workspace = field(repr=False)
    id: str
    user: str
    definition: Json
    open: bool = True
    errors: dict[str, str] = field(default_factory=dict)
    version: int = 1
    changed_at: float = field(default_factory=loop_time)

    @property
    def blocks(self) -> list[Json]:
        return list(self.definition["blocks"])

    @property
    def text(self) -> str:
        return flatten([self.definition.get("title"), *self.blocks], self.workspace)

    @property
    def buttons(self) -> list[Button]:
        return _buttons(self.blocks)

    @property
    def action_ids(self) -> list[str]:
        return [button.action_id for button in self.buttons]

    def payload(self, values: Json | None = None) -> Json:
        return {
            "callback_id": "",
            "private_metadata": "",
            **self.definition,
            "id": self.id,
            "team_id": TEAM,
            "app_id": APP,
            "bot_id": BOT,
            "hash": f"{self.id}.{self.version}",
            "state": {"values": values or {}},
        }
