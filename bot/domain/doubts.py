"""What only the person who asked can settle. Stored with an open question."""

from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field

from backends.contract import Value
from bot.domain.calls import Catalogue, nearest

CONFIRM = "confirm"  # a doubt about the request as a whole
CANCEL = "Cancel"
MOST_CHOICES = 5
LABEL_LENGTH = 75  # Slack's limit for a button


class Doubt(Value):
    about: str  # an argument's name, or CONFIRM
    text: str
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)  # what each button sets
    unknown: str | None = Field(None, exclude=True)  # the word that names nothing


def choice(about: str, text: str, values: Iterable[object] = ()) -> Doubt:
    options = {str(value)[:LABEL_LENGTH]: {about: value} for value in values}
    return Doubt(about=about, text=text, options=dict(list(options.items())[:MOST_CHOICES]))


def confirmation(text: str = "", label: str = "Yes") -> Doubt:
    """With no text, the question spells out the request once its arguments are known."""
    return Doubt(about=CONFIRM, text=text, options={label: {}, CANCEL: {}})


def not_scheduled(action: str) -> Doubt:
    return confirmation(f"I can't hold a {action} for later. Preview it now instead?", "Preview now")


def unknown(about: str, word: str, catalogue: Catalogue, likely: Sequence[str] = ()) -> Doubt:
    noun, names = (
        ("a service", catalogue.services)
        if about == "service"
        else ("an environment", catalogue.environments)
    )
    text = f'I don\'t know {noun} called "{word[:80]}". Which one do you mean?'
    return choice(about, text, likely or nearest(word, names)).model_copy(update={"unknown": word})
