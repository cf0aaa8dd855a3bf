"""What is wrong with a service, and how that is told. `diagnose`, `status`, alerts and verdicts share it."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from backends.contract import Json, Value
from bot.domain.calls import Call, Options
from bot.domain.ledger import Write, change_sets
from bot.domain.quantities import span
from bot.domain.replies import Button, Part, bold, call_button, line, logs, text

LATELY = timedelta(hours=6)
MOST_CHANGES = 5
HARMLESS = 40  # a cause that weighs less fails no request yet


class Remedy(Value):
    """A request that would open a fix's preview. An agent calls the tool `action` with `arguments`."""

    label: str
    action: str
    arguments: Json
    options: Options = Options()

    @classmethod
    def of(cls, label: str, call: Call) -> "Remedy":
        return cls(label=label, action=call.action, arguments=call.arguments, options=call.options)

    def button(self, *, first: bool = False) -> Button:
        call = Call(action=self.action, arguments=self.arguments, options=self.options)
        return call_button(self.action, self.label[:75], call, "primary" if first else None)


class Found(Value):
    """A cause, with the change behind it and the fixes that the config allows. Stored with a verdict."""

    kind: str
    summary: str
    weight: int
    evidence: tuple[str, ...] = ()
    log: str = ""
    change: str = ""  # what it has to do with a change, in full sentences
    blamed: int | None = None  # that change, where there is evidence against it
    advice: str = ""
    fixes: tuple[Remedy, ...] = ()  # the likeliest to help comes first


class Diagnosis(Value):
    causes: tuple[Found, ...] = ()  # the likeliest first
    changes: tuple[str, ...] = ()  # of the last hours, newest first
    checked: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # what was not checked, and why


def recent(past: Sequence[Write], now: datetime) -> tuple[str, ...]:
    young = change_sets(each for each in past if now - each.at < LATELY)[:MOST_CHANGES]
    return tuple(f"{span(now - each.lead.at)} ago: {each.in_plain_text}" for each in young)


def fix_buttons(fixes: Sequence[Remedy]) -> list[Button]:
    return [each.button(first=not at) for at, each in enumerate(fixes)]


def cause_parts(cause: Found, label: str = "Likeliest cause") -> list[Part]:
    told = line(bold(label), "\n", "\n".join((cause.summary, *cause.evidence)))
    after = text(" ".join(filter(None, (cause.change, cause.advice))))
    return [told, *([logs(cause.log)] if cause.log else []), *([line(after)] if after else [])]
