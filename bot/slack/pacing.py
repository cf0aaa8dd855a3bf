"""Decides what may be sent now, so that cards and verdicts get Slack's allowance first.

Urgent messages go at once and wait only after a 429. Background messages wait until our own estimate
of the allowance has some to spare.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from bot.store import outbox
from bot.store.tables import Message

_EDITS = ("edit", "background edit")
BACKGROUND_EDITS = 35  # of the 50 in any minute; the rest are kept for cards


@dataclass
class _Allowance:
    per_second: float
    burst: float
    level: float = 0
    at: float = float("-inf")
    strict_until: float = 0  # after a 429, urgent messages keep to the estimate too
    closed_until: float = 0
    busy: bool = False

    def left(self, now: float) -> float:
        return min(self.burst, self.level + (now - self.at) * self.per_second)

    def spend(self, now: float) -> None:
        self.level, self.at = max(self.left(now) - 1, -1), now

    def wait(self, now: float, needed: float | None) -> float:
        """Seconds until a message may go. None needs nothing, unless Slack has pushed back."""
        needed = 1 if needed is None and now < self.strict_until else needed
        short = 0 if needed is None else (needed - self.left(now)) / self.per_second
        return max(self.closed_until - now, short, 0)


@dataclass
class Pacing:
    wake: Callable[[], None]
    _posts: dict[str, _Allowance] = field(default_factory=dict)  # about one a second in each channel
    _edits: _Allowance = field(default_factory=lambda: _Allowance(50 / 60, 30))  # shared by all cards
    _edited: deque[float] = field(default_factory=lambda: deque(maxlen=BACKGROUND_EDITS))
    _closed: dict[str, float] = field(default_factory=dict)  # other kinds of message
    _timer: asyncio.TimerHandle | None = None

    def held(self) -> outbox.Held:
        now = asyncio.get_running_loop().time()
        self._posts = {
            name: a for name, a in self._posts.items() if a.busy or now - a.at < 300 or a.closed_until > now
        }
        channels = {name: each.wait(now, None) for name, each in self._posts.items()}
        paced = {name: each.wait(now, 1.5) for name, each in self._posts.items()}
        kinds = {kind: until - now for kind, until in self._closed.items()}
        spare_in = self._edited[0] + 60 - now if len(self._edited) == BACKGROUND_EDITS else 0
        kinds["edit"] = self._edits.wait(now, None)
        kinds["background edit"] = max(self._edits.wait(now, 15), spare_in)
        if self._timer:
            self._timer.cancel()
        if waits := [wait for held in (channels, paced, kinds) for wait in held.values() if wait > 0]:
            self._timer = asyncio.get_running_loop().call_later(min(waits) + 0.005, self.wake)
        closed = [kind for kind, wait in kinds.items() if wait > 0]
        lists = {
            "channels": [name for name, wait in channels.items() if wait > 0 or self._posts[name].busy],
            "paced": [name for name, wait in paced.items() if wait > 0],
            "kinds": [kind for kind in closed if kind not in _EDITS],
        }
        return {name: each for name, each in lists.items() if each} | {k: () for k in _EDITS if k in closed}

    def begin(self, message: Message) -> None:
        if allowance := self._allowance(message):
            allowance.spend(asyncio.get_running_loop().time())
            allowance.busy = True
        if allowance is self._edits:
            self._edited.append(asyncio.get_running_loop().time())

    def end(self, message: Message) -> None:
        if allowance := self._allowance(message):
            allowance.busy = False

    def throttled(self, message: Message, seconds: float) -> None:
        now = asyncio.get_running_loop().time()
        if allowance := self._allowance(message):
            allowance.closed_until, allowance.strict_until = now + seconds, now + seconds + 30
            allowance.level, allowance.at = 0, now
        else:
            self._closed[message.kind] = now + seconds

    def _allowance(self, message: Message) -> _Allowance | None:
        if message.kind != "post":
            return None
        return self._edits if message.ts else self._posts.setdefault(message.channel, _Allowance(1, 4))
