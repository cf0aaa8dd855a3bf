"""What the bot says, free of any chat system's markup.

A plain string is always plain text. Only the functions here make a mention, a link or bold type, so
nothing that came from a user, a log or an alert can.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Literal, Self

from backends.contract import Address, Json, Value
from bot.domain.calls import Call
from bot.domain.meanings import ButtonMeaning, MakeCall

OWN_MESSAGE = "message/"
Tone = Literal["plain", "waiting", "working", "good", "bad", "unsure", "ended", "alarm", "locked"]


class Span(Value):
    # `member` notifies a user or group. `time` holds an ISO time, shown in each reader's own zone.
    kind: Literal["text", "bold", "code", "member", "channel", "time", "link"] = "text"
    text: str
    url: str | None = None


Text = tuple[Span, ...]
Piece = str | Span | Text


def text(*pieces: Piece) -> Text:
    spans: list[Span] = []
    for piece in pieces:
        spans += (
            [Span(text=piece)] if isinstance(piece, str) else piece if isinstance(piece, tuple) else [piece]
        )
    return tuple(span for span in spans if span.text)


def prose(words: str) -> Text:
    """One of our own sentences, in which backticks mark code."""
    return text(*(code(piece) if number % 2 else piece for number, piece in enumerate(words.split("`"))))


def bold(words: str) -> Span:
    return Span(kind="bold", text=words)


def code(words: str) -> Span:
    return Span(kind="code", text=words)


def member(user_or_group: str) -> Span:
    return Span(kind="member", text=user_or_group)


def channel(id_or_name: str) -> Span:
    return Span(kind="text" if id_or_name.startswith("#") else "channel", text=id_or_name)


def when(moment: datetime) -> Span:
    return Span(kind="time", text=moment.astimezone(UTC).isoformat())


def link(words: str, url: str) -> Span:
    return (
        Span(kind="link", text=words, url=url)
        if url.startswith(("https://", "http://"))
        else Span(text=words)
    )


def link_to(words: str, key: str) -> Span:
    """To one of our own messages, which may not have been posted yet."""
    return Span(kind="link", text=words, url=OWN_MESSAGE + key)


def listed(pieces: Iterable[Piece], last: str = "or") -> Text:
    """ "a, b or c"."""
    *rest, final = list(pieces) or [""]
    return text(joined(rest, ", "), f" {last} " if rest else "", final)


def named(members: Iterable[str]) -> Text:
    return listed(map(member, members))


def joined(pieces: Iterable[Piece], between: str = "\n") -> Text:
    return text(*(text(between if number else "", piece) for number, piece in enumerate(pieces)))


def flat(spans: Text) -> str:
    """For the audit log, MCP clients and documents."""

    def spell(span: Span) -> str:
        if span.kind == "time":
            return f"{datetime.fromisoformat(span.text):%Y-%m-%d %H:%M} UTC"
        return {"member": "@", "channel": "#"}.get(span.kind, "") + span.text

    return "".join(map(spell, spans))


class Button(Value):
    action: str
    label: str
    value: str = ""  # an opaque id; the outbox makes one for `meaning`
    meaning: ButtonMeaning | None = None  # what pressing it means; kept in the database, never sent
    style: Literal["primary", "danger"] | None = None


def call_button(
    action: str, label: str, call: Call, style: Literal["primary", "danger"] | None = None
) -> Button:
    """Pressing it is the same as asking for `call`."""
    return Button(action=action, label=label, meaning=MakeCall(call=call), style=style)


class Part(Value):
    # `logs` is a workload's own output, which is withheld from channels shared with outsiders.
    kind: Literal["line", "heading", "warning", "note", "block", "logs"]
    text: Text
    buttons: tuple[Button, ...] = ()


def line(*pieces: Piece, buttons: Iterable[Button] = ()) -> Part:
    return Part(kind="line", text=text(*pieces), buttons=tuple(buttons))


def heading(words: str) -> Part:
    return Part(kind="heading", text=text(words))


def warning(*pieces: Piece) -> Part:
    return Part(kind="warning", text=text(*pieces))


def note(*pieces: Piece) -> Part:
    return Part(kind="note", text=text(*pieces))


def block(content: str) -> Part:
    return Part(kind="block", text=text(content))


def logs(content: str) -> Part:
    return Part(kind="logs", text=text(content))


class Reply(Value):
    title: Text
    tone: Tone = "plain"
    facts: tuple[tuple[str, Text], ...] = ()
    parts: tuple[Part, ...] = ()
    buttons: tuple[Button, ...] = ()

    def plus(self, *parts: Part, buttons: Iterable[Button] = ()) -> Self:
        return self.model_copy(update={"parts": (*self.parts, *parts), "buttons": (*self.buttons, *buttons)})

    def rewritten(self, words: Callable[[str], str], button: Callable[[Button], Button]) -> "Reply":
        """A copy with every visible string passed through `words`."""

        def span(old: Span) -> Span:
            if old.kind in ("member", "channel", "time"):  # made by us, and unreadable if altered
                return old
            return Span(kind=old.kind, text=words(old.text), url=old.url and words(old.url))

        def spans(old: Text) -> Text:
            return tuple(map(span, old))

        def buttons(old: tuple[Button, ...]) -> tuple[Button, ...]:
            return tuple(button(b.model_copy(update={"label": words(b.label)})) for b in old)

        return Reply(
            title=spans(self.title),
            tone=self.tone,
            facts=tuple((words(label), spans(value)) for label, value in self.facts),
            parts=tuple(
                Part(kind=p.kind, text=spans(p.text), buttons=buttons(p.buttons)) for p in self.parts
            ),
            buttons=buttons(self.buttons),
        )

    def __str__(self) -> str:
        facts = [f"{label}: {flat(value)}" for label, value in self.facts]
        return "\n".join([flat(self.title), *facts, *(flat(part.text) for part in self.parts)])


def say(*pieces: Piece, tone: Tone = "plain") -> Reply:
    return Reply(title=text(*pieces), tone=tone)


class Input(Value):
    id: str
    label: str
    options: tuple[str, ...] = ()
    optional: bool = False
    hint: str = ""
    must_be: str | None = None  # lets the form say at once that the answer is wrong; checked again later


class Form(Value):
    title: str
    submit: str
    intro: Text = ()
    inputs: tuple[Input, ...]
    purpose: Json = {}  # handed back with the answers; the outbox puts its meaning's id here


class Chart(Value):
    points: tuple[tuple[datetime, float], ...]
    limit: float
    markers: tuple[tuple[datetime, str], ...]


class Upload(Value):
    name: str
    title: str
    content: str = ""
    chart: Chart | None = None  # drawn as a picture, in place of `content`
    logs: bool = False


class Refusal(Exception):
    """An expected "no". It names the cause and the next step."""

    def __init__(self, *pieces: Piece, buttons: Iterable[Button] = (), private: bool = False) -> None:
        self.reply = say(*pieces).plus(buttons=buttons)
        self.private = private  # about the person, so only they should see it
        super().__init__(str(self.reply))

    def plus(self, *parts: Part) -> Self:
        self.reply = self.reply.plus(*parts)
        self.args = (str(self.reply),)
        return self

    @property
    def in_short(self) -> str:
        """Its first sentence, for a card that goes on without what was refused."""
        return flat(self.reply.title).partition(". ")[0].removesuffix(".") + "."


class NotApplicable(Refusal):
    """The action means nothing for this service. Among several changes, it is passed over."""


class NothingToDo(Refusal):
    """It is as asked already. Among several changes, that stops none of the others."""

    def __init__(
        self, *pieces: Piece, buttons: Iterable[Button] = (), fields: Iterable[Address] = ()
    ) -> None:
        super().__init__(*pieces, buttons=buttons)
        self.fields = tuple(fields)  # that were to be set; an override may be why they are as asked
