"""Where in chat something is said."""

from backends.contract import Value


class Place(Value):
    channel: str
    # A Slack `ts`, or the key of one of our own messages, which may not have been posted yet.
    thread: str | None = None

    @property
    def direct(self) -> bool:
        """A DM, by its own id or by the person's."""
        return self.channel.startswith(("D", "U", "W"))

    def under(self, key: str) -> "Place":
        """Where replies to the message `key`, posted here, belong."""
        return Place(channel=self.channel, thread=self.thread or key)
