"""Slack's published rate limits."""

import math
from collections import defaultdict, deque
from collections.abc import Callable

from bot.sandbox.elapsed import loop_time

POST_BURST = 5  # Slack allows "short bursts" and gives no figure.
PER_MINUTE = {
    "chat.update": 50,
    "chat.delete": 50,
    "chat.postEphemeral": 100,
    "usergroups.list": 20,
    "usergroups.users.list": 20,
    "users.info": 100,
    "users.conversations": 50,
    "auth.teams.list": 20,
    "views.open": 100,
    "views.push": 100,
    "views.update": 100,
    "views.publish": 100,
    "files.getUploadURLExternal": 100,
    "files.completeUploadExternal": 100,
    "conversations.list": 20,
    "conversations.info": 50,
    "conversations.open": 50,
    "conversations.history": 50,
    "conversations.replies": 50,
}


class RateLimits:
    def __init__(self, enabled: bool = True, clock: Callable[[], float] = loop_time) -> None:
        self.enabled = enabled
        self.per_minute = dict(PER_MINUTE)
        self._clock = clock
        self._calls: defaultdict[str, deque[float]] = defaultdict(deque)
        self._busy_until: dict[str, float] = {}

    def retry_after(self, method: str, channel: str = "") -> int:
        """Count a call. Zero lets it through; otherwise it is refused for that many seconds."""
        if not self.enabled:
            return 0
        now = self._clock()
        if method == "chat.postMessage":
            backlog = max(0.0, self._busy_until.get(channel, now) - now)
            if backlog > POST_BURST - 1:
                return math.ceil(backlog - POST_BURST + 1)
            self._busy_until[channel] = now + backlog + 1
        elif method in self.per_minute:
            calls = self._calls[method]
            while calls and calls[0] <= now - 60:
                calls.popleft()
            if len(calls) >= self.per_minute[method]:
                return math.ceil(calls[0] + 60 - now)
            calls.append(now)
        return 0
