"""Which events a new or changed message sets off."""

from bot.sandbox.delivery import Delivery
from bot.sandbox.records import Json, Message
from bot.sandbox.state import State
from bot.sandbox.workspace import BOT_USER


class Events:
    def __init__(self, state: State, delivery: Delivery, *, channel_messages: bool, echo: bool) -> None:
        self._state = state
        self._delivery = delivery
        self._channel_messages = channel_messages
        self._echo = echo
        self._sent: dict[Message, list[Json]] = {}

    def posted(self, message: Message) -> None:
        self._announce(message, message.payload(), message.ts)

    def changed(self, message: Message) -> None:
        self._revised(message, {"subtype": "message_changed", "message": message.payload()})

    def deleted(self, message: Message) -> None:
        self._revised(message, {"subtype": "message_deleted", "deleted_ts": message.ts})

    def _revised(self, message: Message, how: Json) -> None:
        ts, previous = self._state.new_ts(), message.earlier[-1].payload()
        event = {"type": "message", "hidden": True, "ts": ts, "previous_message": previous}
        self._announce(message, event | how, ts)

    def resend(self, message: Message) -> None:
        if not self._sent.get(message):
            raise LookupError(f"No event was sent for {message!r}. Is the bot in that channel?")
        for payload in self._sent[message]:
            self._delivery.publish(payload, first_attempt=1)

    def _announce(self, message: Message, event: Json, ts: str) -> None:
        channel = self._state.workspace.channels[message.channel]
        if not channel.is_member or message.visible_to:
            return
        where = {"channel": channel.id, "event_ts": ts}
        events = []
        mentions = f"<@{BOT_USER}>" in message.raw_text and not message.deleted
        if mentions and not (channel.user or message.from_bot or message.me):
            events.append(message.payload() | where | {"type": "app_mention"})
        if channel.user or self._channel_messages:
            kind = (
                "im"
                if channel.user
                else "mpim"
                if channel.group_dm
                else "group"
                if channel.private
                else "channel"
            )
            events.append(event | where | {"channel_type": kind})
        if not message.from_bot:
            self._sent[message] = [self._delivery.wrap(each) for each in events]
            for payload in self._sent[message]:
                self._delivery.publish(payload)
        elif self._echo and self._delivery.reachable:
            for each in events:
                self._delivery.publish(self._delivery.wrap(each), resend=False)
