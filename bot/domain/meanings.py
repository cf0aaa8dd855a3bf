"""What pressing a button or submitting a form means. It is stored, and Slack is only given an id.

A stored one lives as long as `retention.requests`, so a new field needs a default.
"""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator

from backends.contract import Value
from bot.domain.calls import Call
from bot.domain.place import Place


class MakeCall(Value):
    kind: Literal["call"] = "call"
    call: Call
    replaces: str | None = None  # the waiting operation that it corrects


class AnswerQuestion(Value):
    kind: Literal["answer"] = "answer"
    answer: str
    key: str  # of the question's message
    place: Place


class ShowLogPage(Value):
    kind: Literal["log-page"] = "log-page"
    snapshot: str
    page: int


class SendLogFile(Value):
    kind: Literal["log-file"] = "log-file"
    snapshot: str


class Extend(Value):
    kind: Literal["extend"] = "extend"
    operation: str
    ends: datetime  # as the button knew it, so that two clicks count once


class RunIncidentCommand(Value):
    kind: Literal["incident"] = "incident"
    incident: str


class RunCommand(Value):
    kind: Literal["command"] = "command"
    text: str  # one of the bot's own, such as "lock checkout for 1h"


class ShowChart(Value):
    kind: Literal["chart"] = "chart"
    service: str
    environment: str


class SubmitRequest(Value):
    kind: Literal["request-form"] = "request-form"
    place: Place


class SubmitApproval(Value):
    kind: Literal["approval-form"] = "approval-form"
    form: str  # the button that opened it
    operation: str
    place: Place
    ends: datetime | None = None  # that of an Extend button


# Schema 0002 stored no tag. The first of these keys that such a meaning has tells its kind.
_UNTAGGED = {
    "call": "call", "answer": "answer", "page": "log-page", "snapshot": "log-file", "ends": "extend",
    "incident": "incident", "service": "chart", "operation": "approval-form", "form": "request-form",
}  # fmt: skip


def _tagged(stored: Any) -> Any:
    if not isinstance(stored, dict) or "kind" in stored:
        return stored
    return stored | {"kind": next((kind for key, kind in _UNTAGGED.items() if key in stored), None)}


ButtonMeaning = (
    MakeCall
    | AnswerQuestion
    | ShowLogPage
    | SendLogFile
    | Extend
    | RunIncidentCommand
    | RunCommand
    | ShowChart
)
FormMeaning = SubmitRequest | SubmitApproval
Meaning = Annotated[ButtonMeaning | FormMeaning, Discriminator("kind"), BeforeValidator(_tagged)]
