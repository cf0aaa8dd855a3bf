"""What goes into understanding a message, and what comes out."""

from typing import Any, Literal

from pydantic import Field

from backends.contract import Value
from bot.domain.calls import Call
from bot.domain.doubts import Doubt

By = Literal["command", "default", "strong", "embedded"]
Arguments = dict[str, Any]


class Draft(Value):
    """A call that may still lack arguments."""

    action: str
    arguments: Arguments = Field(default_factory=dict)
    doubts: tuple[Doubt, ...] = ()
    from_context: tuple[str, ...] = ()
    note: str | None = None  # a part of the request that was not used
    corrects: bool = False


class Question(Value):
    text: str
    choices: tuple[str, ...] = ()
    draft: Draft | None = None  # its first doubt is the one asked about


class Context(Value):
    service: str | None = None
    environment: str | None = None
    previous: Call | None = None
    question: Question | None = None


class Usage(Value):
    model: str
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None  # US dollars; None when the model has no published price
    seconds: float = 0


class Proposal(Value):
    """A model's reading of a message. None of it is trusted until it is grounded."""

    action: str | None  # None: the message asks for none of the actions
    service: str | None = None
    filter: str | None = None


class Understanding(Value):
    calls: tuple[Call, ...] = ()
    question: Question | None = None
    message: str | None = None
    by: By = "command"
    stood_in: str | None = None
    from_context: tuple[str, ...] = ()
    corrects: bool = False
    usage: tuple[Usage, ...] = ()
