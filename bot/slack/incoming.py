"""Slack's payloads as neutral requests. No I/O."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

from backends.contract import Json
from bot.domain.requests import LONGEST_TEXT, Incoming
from bot.language import plain_text
from bot.slack.api import Identity

PEOPLES_MESSAGES = (None, "thread_broadcast", "file_share", "me_message")
_LINK = re.compile(r"<(https?://[^\s<>|]{1,1000})\|([^<>]{1,300})>")
MOST_LINKS = 20
_WORDY = ("text", "fallback", "pretext", "title", "value")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
Redact = Callable[[str], str]


def from_event(event: Json, us: Identity, redact: Redact) -> Incoming | None:
    """None for what is neither for us nor context."""
    if event.get("subtype") in ("message_changed", "message_deleted"):
        return _revised(event, us, redact)
    where = {"channel": event.get("channel", ""), "ts": event.get("ts"), "thread": event.get("thread_ts")}
    if event.get("user") == us.user or (us.bot and event.get("bot_id") == us.bot):
        return None
    if event.get("bot_id") or event.get("subtype") == "bot_message":
        if event.get("thread_ts") not in (None, event.get("ts")):
            return None
        return Incoming(
            kind="post", user=event.get("user") or "", text=_clean(words_of(event), redact), **where
        )
    if event.get("subtype") not in PEOPLES_MESSAGES or not event.get("user"):
        return None
    words, mentions = re.subn(rf"<@{us.user}(?:\|[^>]*)?>[:,]?", " ", event.get("text") or "")
    addressed = bool(mentions) or event["type"] == "app_mention" or where["channel"].startswith("D")
    if not (addressed or where["thread"]):
        return None
    edit = (event.get("edited") or {}).get("ts")
    return Incoming(
        kind="message",
        user=event["user"],
        addressed=addressed,
        outsider=_foreign(event.get("user_team"), us),
        sent_at=_time(edit or event["ts"]),
        edit=edit,
        **where,
        **_typed(words, redact),
    )


def _revised(event: Json, us: Identity, redact: Redact) -> Incoming | None:
    """A request that was deleted, or edited so that it is no longer for us, comes with no text."""
    where = {"channel": event.get("channel", ""), "type": "message"}
    old, new = (
        from_event((event.get(name) or {}) | where, us, redact) for name in ("previous_message", "message")
    )
    if new and new.kind == "message" and new.addressed:
        return new if new.edit else None  # Slack also sends this when it unfurls a link
    if old and old.kind == "message" and old.addressed:
        return old.model_copy(update={"text": "", "edit": event["ts"], "sent_at": _time(event["ts"])})
    return None


def from_command(command: Json, redact: Redact) -> Incoming:
    return Incoming(
        kind="command",
        user=command["user_id"],
        channel=command["channel_id"],
        trigger=command.get("trigger_id"),
        response_url=command.get("response_url"),
        **_typed(command.get("text") or "", redact),
    )


def from_click(body: Json, us: Identity) -> Incoming:
    action = body["actions"][0]
    return Incoming(
        kind="click",
        action=action["action_id"].partition(":")[0],
        value=_storable(action.get("value") or ""),
        **_interaction(body, us),
    )


def from_shortcut(body: Json, us: Identity, redact: Redact) -> Incoming:
    message = body["message"]
    words = message.get("text") or words_of(message)
    return Incoming(
        kind="shortcut",
        text=_clean(words, redact),
        links=_links(words, redact),
        author=message.get("user"),
        **_interaction(body, us),
    )


def from_form(body: Json, us: Identity, redact: Redact) -> tuple[Incoming, dict[str, str]]:
    """Also what is wrong with the answers, by input."""
    view = body["view"]
    purpose = json.loads(view.get("private_metadata") or "{}")
    answers = {
        name: _storable((control.get("selected_option") or control).get("value") or "").strip()
        for name, controls in view["state"]["values"].items()
        for control in controls.values()
    }
    expected = purpose.get("expected", {})
    errors = {
        name: f'Type "{value}" exactly.' for name, value in expected.items() if answers.get(name) != value
    }
    safe = {name: redact(answer) for name, answer in answers.items()}
    return Incoming(
        kind="form", value=purpose.get("offer", ""), answers=safe, **_interaction(body, us)
    ), errors


def words_of(message: Json) -> str:
    """All that a reader of the message would see, attachments included."""
    return "\n".join(_strings({name: message.get(name) for name in ("text", "blocks", "attachments")}))[
        : 4 * LONGEST_TEXT
    ]


def _strings(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _strings(item)
    elif isinstance(node, dict) and node.get("type") != "button":
        for name, value in node.items():
            yield from [value] if isinstance(value, str) and name in _WORDY else _strings(value)


def _interaction(body: Json, us: Identity) -> Json:
    container, message = body.get("container") or {}, body.get("message") or {}
    ts = None if container.get("is_ephemeral") else message.get("ts") or container.get("message_ts")
    thread = message.get("thread_ts") or container.get("thread_ts")
    return {
        "user": body["user"]["id"],
        "outsider": _foreign(body["user"].get("team_id"), us),
        "channel": (body.get("channel") or {}).get("id") or container.get("channel_id") or "",
        "ts": ts,
        "thread": None if thread == ts else thread,  # a message with replies names itself as its thread
        "trigger": body.get("trigger_id"),
        "response_url": body.get("response_url"),
    }


def _foreign(team: str | None, us: Identity) -> bool:
    # In an Enterprise Grid, colleagues have other teams' ids, and the look-up decides.
    return bool(team) and team != us.team and not us.enterprise


def _typed(words: str, redact: Redact) -> Json:
    plain = plain_text(_storable(words[: 10 * LONGEST_TEXT]))
    return (
        {"too_long": True}
        if len(plain) > LONGEST_TEXT
        else {"text": redact(plain), "links": _links(words, redact)}
    )


def _links(words: str, redact: Redact) -> tuple[tuple[str, str], ...]:
    found = (
        (plain_text(label), url.replace("&amp;", "&"))
        for url, label in _LINK.findall(_storable(words[: 10 * LONGEST_TEXT]))
    )
    # Slack also makes a link of whatever looks like a host's name.
    return tuple((redact(label), redact(url)) for label, url in found if label and not url.endswith(label))[
        :MOST_LINKS
    ]


def _clean(words: str, redact: Redact) -> str:
    return redact(plain_text(_storable(words[: 4 * LONGEST_TEXT])))[:LONGEST_TEXT]


def _storable(words: str) -> str:
    return _UNSTORABLE.sub("", words)


def _time(ts: str) -> datetime:
    return datetime.fromtimestamp(float(ts), UTC)
