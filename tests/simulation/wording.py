"""All that the simulation takes from the bot's wording. It looks for names and key words, not sentences."""

import re
from dataclasses import dataclass

from bot.sandbox.text import flatten, nodes
from tests.simulation.estate import APPS, CONFIG_MAP, GROUP, HASH, JOB, SERVICES, Field

_WORKING, _WAITING = "⏳", "🟡"  # the marks with which a card begins until it has ended
_FIELDS = {
    "POOL": "POOL",
    "MODE": "MODE",
    HASH: HASH,
    "memory": r"(?i)memory|resources|\dMi\b",
    "replicas": r"(?i)replica|\bscale",
    "suspended": r"(?i)suspen|resum",
    "silenced": r"(?i)silence",
    "image": r"(?i)image|release|\bv\d\b|\bcrash\b",
}
_STAYS = r"(?i)\b(keeps?|kept|stays?|staying|leaves?|left|remains?)\b"
_CUT_SHORT = r"(?i)not shown|did not fit"
_BUTTONS = {
    "undo all": r"(?i)undo.* all",
    "undo": r"Undo$",
    "roll back": r"Roll back$",
    "keep": r"Keep",
    "extend": r"Extend",
    "unlock": r"Unlock",
    "resume": r"Resume",
    "lift": r"Lift",
    "approve": r"Approve",
    "confirm": r"Confirm the put-back",
    "older": r"Older",
}
_HEADINGS = {
    "timed": r"(?i)timed|put.back|override",
    "silenced": r"(?i)silence",
    "suspended": r"(?i)suspended",
    "locked": r"(?i)\block",
    "other": r"",
}
_AUTHORS = r"(?i)@(alice|bob|carol|dave)\b|\b(helm|kubectl|reloader)"
_TIME = re.compile(r"<!date\^(\d+)[^>]*>")


@dataclass(frozen=True)
class Row:
    """One block of a message, with the buttons under it."""

    text: str  # without its times, whose digits could pass for values
    at: int | None  # the first time in it
    under: str | None  # a key of _HEADINGS
    buttons: list

    @property
    def services(self):
        """Those that it names, by themselves or through their group or their ConfigMap."""
        words = set(re.findall(r"\w+", self.text))
        named = words & set(SERVICES)
        return frozenset(SERVICES if GROUP in words else named or (APPS if CONFIG_MAP in words else ()))

    @property
    def fields(self):
        """Those that it is about. A row is taken to be about one kind of field."""
        name = next((name for name, pattern in _FIELDS.items() if re.search(pattern, self.text)), None)
        services = self.services & {JOB} if name == "suspended" else self.services
        return {Field.of(service, name) for service in services} if name else set()

    @property
    def authors(self):
        written = self.text.partition("made to last by")[0]
        return frozenset((person or tool).lower() for person, tool in re.findall(_AUTHORS, written))

    def shows(self, value):
        return isinstance(value, bool) or bool(re.search(rf"\b{value}\b", self.text))


def rows(message):
    found, under = [], None
    for block in message.all_blocks:
        raw = _marked_up(block)
        if block["type"] == "header" or (re.fullmatch(r"\*[^*]+\*", raw) and not _names_a_service(raw)):
            under = next(kind for kind, pattern in _HEADINGS.items() if re.search(pattern, raw))
        elif raw:
            time = _TIME.search(raw)
            text = flatten(_TIME.sub("", raw), message.workspace)
            found.append(Row(text, time and int(time[1]), under, []))
        if found:
            controls = (block.get("elements") if block["type"] == "actions" else block.get("accessory")) or []
            found[-1].buttons.extend(each for each in nodes(controls) if each.get("type") == "button")
    return found


def _marked_up(block):
    """The bot sends rich text in place of a section where a name has a mark in it, such as an underscore."""
    if block["type"] != "rich_text":
        return block.get("text", {}).get("text", "")
    forms = {"text": "{text}", "link": "{text}", "user": "<@{user_id}>", "date": "<!date^{timestamp}>"}
    return "".join(forms.get(each.get("type"), "").format_map({"text": ""} | each) for each in nodes(block))


def _names_a_service(text):
    return any(name in text for name in (*SERVICES, GROUP, CONFIG_MAP))


def listed(messages):
    """The rows of a list that are about a service."""
    return [row for message in messages for row in rows(message) if row.services]


def feed_rows(message):
    return [row for row in listed([message]) if row.at]


def timed_rows(messages):
    return [row for row in listed(messages) if row.under in (None, "timed")]


def is_cut_short(messages):
    return any(re.search(_CUT_SHORT, each.text) for each in messages)


def kind_of(label):
    return next((kind for kind, pattern in _BUTTONS.items() if re.match(pattern, label)), None)


def button(message, kind):
    return next((each for each in message.buttons if kind_of(each.label) == kind), None)


def is_working(message):
    return _opening(message).startswith(_WORKING)


def is_waiting(card):
    return _opening(card).startswith(_WAITING)


def was_cancelled(card):
    return bool(re.search(r"(?i)\bcancelled\b", card.text))


def has_ended(card):
    return not _opening(card).startswith((_WORKING, _WAITING))


def _opening(message):
    return _marked_up(message.blocks[0]) if message.blocks else message.raw_text


def says_it_stays(card_text, field):
    return any(
        re.search(_STAYS, line) and re.search(_FIELDS[field.name], line) for line in card_text.split("\n")
    )


def says_it_is_untried(card_text, field):
    return re.search(rf"{_FIELDS[field.name].removeprefix('(?i)')}.* may not have run with that", card_text)


def refuses_to_return(card_text, service):
    """The card goes on without that service, whose earlier state had failed."""
    reasons = rf"That would return {service} in|{service} in \w+ [\w ]+ before that change( too)?, so undoing"
    return re.search(reasons, card_text.partition("Not on this card")[2])


def confirmation(form):
    """What to submit in the form that asks for a name to be typed."""
    block = next(each for each in form.blocks if each["type"] == "input")
    return {block["block_id"]: re.search(r'["“](.+?)["”]', block["label"]["text"])[1]}


def for_reading(message):
    """A message without the lines that every card and verdict has."""
    routine = r"(?m)^ *((Asked by|Approved by|Who may approve|Expires)\n.*|Change|.*[Aa]udit entr.*)(\n|\Z)"
    return re.sub(routine, "", str(message)).rstrip()
