"""What goes into understanding a message, and what comes out."""

from typing import Any, Literal

from pydantic import Field

from backends.contract import Value
from bot.domain.calls import Call, Options
from bot.domain.doubts import Doubt

By = Literal["command", "default", "strong", "embedded"]
Arguments = dict[str, Any]
MOST_PROPOSED = 10  # calls from one message; more are refused unchecked


class Draft(Value):
    """A call that may still lack arguments."""

    action: str
    arguments: Arguments = Field(default_factory=dict)
    doubts: tuple[Doubt, ...] = ()
    from_context: tuple[str, ...] = ()
    note: str | None = None  # a part of the request that was not used
    corrects: bool = False
    card: str | None = None  # the operation that it corrects
    options: Options = Options()
    wave: int = 0
    spares: tuple[str, ...] = ()  # names that the words leave out; those that it covers become `excluding`

    @property
    def parts(self) -> list["Draft"]:
        """As in `Call.parts`."""
        names = {
            key: str(self.arguments[key]) for key in ("service", "environment") if self.arguments.get(key)
        }
        return [
            self.model_copy(update={"arguments": self.arguments | part.arguments, "wave": part.wave})
            for part in Call(action=self.action, arguments=names).parts
        ]


class Question(Value):
    text: str
    choices: tuple[str, ...] = ()
    draft: Draft | None = None  # its first doubt is the one asked about
    # The other requests of the same message, which wait for the answer.
    before: tuple[Draft, ...] = ()
    after: tuple[Draft, ...] = ()
    in_order: bool = False
    words: str | None = None  # the message that a model asked about; the answer is read together with it


class Card(Value):
    operation: str
    call: Call
    state: str
    own: bool = True  # the person who is speaking asked for it

    @property
    def waiting(self) -> bool:
        return self.state in ("previewed", "approved")


class Context(Value):
    service: str | None = None
    environment: str | None = None
    previous: Call | None = None
    question: Question | None = None
    cards: tuple[Card, ...] = ()  # of this thread, newest first
    alert: str | None = None  # the name of the one that the thread hangs under
    timezone: str = "UTC"
    addressed: bool = True  # False for a reply with no mention


class Usage(Value):
    model: str
    input_tokens: int = 0
    cached_tokens: int = 0  # those of the input that the provider read from its cache
    output_tokens: int = 0
    cost: float | None = None  # US dollars; None when the model has no published price
    seconds: float = 0


class Proposal(Value):
    """A reader's calls. None of it is trusted until it is checked against the words."""

    drafts: tuple[Draft, ...] = ()
    question: str | None = None


class Understanding(Value):
    calls: tuple[Call, ...] = ()
    question: Question | None = None
    message: str | None = None
    remarks: tuple[str, ...] = ()  # for the cards: how the words were read, and what was left out
    in_order: bool = False
    by: By = "command"
    stood_in: str | None = None
    from_context: tuple[str, ...] = ()
    corrects: bool = False
    card: str | None = None  # the operation that the first change corrects, or that is to be cancelled
    usage: tuple[Usage, ...] = ()
