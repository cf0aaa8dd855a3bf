"""One stored request, and the answers that it has earned so far."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime

from bot.domain.meanings import FormMeaning
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.replies import Form, Refusal, Reply, Upload
from bot.domain.requests import Incoming
from bot.store import outbox
from bot.store.database import Transaction

Effect = Callable[[Transaction], Awaitable[object]]
DONE = "done"  # This starts the key of an answer to a request that took effect with no card.


@dataclass
class Turn:
    """Effects commit together with the request being marked done, so each happens once."""

    key: str
    incoming: Incoming
    place: Place
    repeated: bool  # an earlier try may have got partway
    effects: list[Effect] = field(default_factory=list)
    operation: str | None = None  # whose card was pressed
    as_of: datetime | None = None  # when the button that was pressed was shown
    timezone: str = "UTC"  # the person's
    was_refused: bool = False
    _count: int = 0

    @property
    def user(self) -> str:
        return self.incoming.user

    @property
    def actor(self) -> Actor:
        return Actor(user=self.incoming.user)

    @property
    def unseen(self) -> bool:
        """Whether the request itself left no message in the channel."""
        return self.incoming.kind != "message"

    def next_key(self, prefix: str = "reply") -> str:
        self._count += 1
        return f"{prefix}:{self.key}:{self._count}"

    def answer(self, reply: Reply, *, key: str | None = None, logs_allowed: bool = False) -> str:
        name, url = key or self.next_key(), self.incoming.response_url
        self.effects.append(
            lambda tx: outbox.post(tx, name, self.place, reply, response_url=url, logs_allowed=logs_allowed)
        )
        return name

    def whisper(self, reply: Reply) -> None:
        # Slack shows a private message inside a thread only to someone who has that thread open.
        place = self.place if self.incoming.thread else Place(channel=self.place.channel)
        key, url = self.next_key(), self.incoming.response_url
        self.effects.append(lambda tx: outbox.whisper(tx, key, place, self.user, reply, url))

    def tell(self, reply: Reply) -> None:
        """For what matters only to the asker: it is as visible as their request was."""
        if self.unseen:
            self.whisper(reply)
        else:
            self.answer(reply)

    def refuse(self, refusal: Refusal) -> None:
        self.was_refused = True
        if refusal.private or self.incoming.kind in ("command", "shortcut"):
            self.whisper(refusal.reply)
        else:
            self.answer(refusal.reply)

    def upload(self, file: Upload, place: Place | None = None) -> None:
        key = self.next_key("file")
        self.effects.append(lambda tx: outbox.upload(tx, key, place or self.place, file))

    def open_form(self, form: Form, meaning: FormMeaning) -> None:
        key, trigger = self.next_key("form"), self.incoming.trigger or ""
        self.effects.append(lambda tx: outbox.open_form(tx, key, self.user, trigger, form, meaning))
