"""Remembers the buttons that the bot has shown, and the decisions that stood when each one appeared."""

from dataclasses import dataclass

from bot.sandbox.records import Button
from tests.simulation import wording
from tests.simulation.estate import JOB, SERVICES, START, Field


@dataclass(frozen=True)
class Offer:
    kind: str
    message: object
    button: Button
    where: str  # for the transcript
    about: dict  # each field that it may change, or the locked service, with its decision at the time
    until: float | None = None  # when the override was to end
    change: object = None  # what an open card asks for


class Offers:
    def __init__(self, model, step):
        self._model, self._offers = model, {}
        self._lag = step + 1  # the model's timers end up to a step later than the bot's

    def pick(self, kinds, back, *, standing=False):
        """With `standing`, a button whose fields have not been decided again goes before any other."""
        some = [each for each in self._offers.values() if each.kind in kinds]
        if standing:
            top = self._model.top
            some = [each for each in some if all(top(f) is was for f, was in each.about.items())] or some
        return some[-1 - back % len(some)] if some else None

    def waiting(self):
        """The cards that wait for approval, oldest first."""
        cards = (each for each in self._offers.values() if each.kind == "approve")
        return [each for each in cards if wording.is_waiting(each.message)]

    def add_card(self, card, change):
        about = {field: self._model.top(field) for field in change.values}
        where = f'the card for "{change.words}"'
        self._offers[card] = Offer(
            "approve", card, wording.button(card, "approve"), where, about, change=change
        )

    def add_feed_row(self, message, row, fields):
        """`fields` are those that the row's change set wrote."""
        about = {field: self._model.top(field) for field in fields}
        for kind, button in _buttons(row):
            if kind == "undo":
                self._add(kind, message, button, row.text, about)

    def add_feed(self, message):
        if button := wording.button(message, "undo all"):
            about = {field: self._model.top(field) for field in START}
            self._add("undo all", message, button, "an earlier history", about)

    def add_messages(self, messages):
        for message in messages:
            for row in wording.rows(message):
                for kind, button in _buttons(row):
                    if about := self._about(kind, row, message):
                        self._add(kind, message, button, row.text, about)

    def _about(self, kind, row, message):
        model = self._model
        if kind == "unlock":
            return {service: model.locks[service] for service in row.services if service in model.locks}
        if kind in ("keep", "extend"):
            stacks = [(field, model.overrides(field)) for field in row.fields if field in START]
            # With several overrides on a field, the wording would have to say which one is meant.
            only = {field: stack[0] for field, stack in stacks if len(stack) == len(stacks) == 1}
            # The row may be of an override that has ended since, so it must give this one's end.
            return {f: each for f, each in only.items() if row.at and 0 <= each.until - row.at <= self._lag}
        fields = {
            "resume": [Field(JOB, "suspended")],
            "lift": [Field(service, "silenced") for service in row.services],
            "roll back": [Field(service, "image") for service in SERVICES],
        }
        return {field: model.top(field) for field in fields.get(kind, ()) if field in START}

    def _add(self, kind, message, button, where, about):
        until = next(iter(about.values())).until if kind == "extend" else None
        offer = Offer(kind, message, button, where.partition("\n")[0].strip(), about, until)
        self._offers.setdefault((kind, until, frozenset(about.items())), offer)


def _buttons(row):
    for each in row.buttons:
        label = each["text"]["text"]
        yield wording.kind_of(label), Button(each["action_id"], label, each.get("value"), None)
