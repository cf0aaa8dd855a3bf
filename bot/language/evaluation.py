"""Reads a file of labelled requests, and scores what was understood against the labels."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from backends.contract import Value
from backends.limits import MB, TooMuch, load_json, read_file
from bot.actions.base import Actions
from bot.actions.slots.texts import WHICH_POD
from bot.domain.calls import Call
from bot.domain.requests import LONGEST_TEXT
from bot.language.controls import ASK, CONTROLS
from bot.language.meaning import Card, Context, Understanding, Usage

NO_CHANGE = "no-change"
LARGEST_FILE = 10 * MB
Shape = dict[str, Any]


class BadFile(Exception):
    """Names the line and the remedy."""


class Thread(Value):
    service: str | None = None
    environment: str | None = None
    card: Shape | None = None  # the call that is waiting for approval

    def context(self) -> Context:
        if not self.card:
            return Context(service=self.service, environment=self.environment)
        arguments = {name: value for name, value in self.card.items() if name != "action"}
        call = Call(action=self.card["action"], arguments=arguments)
        return Context(
            service=self.service or arguments.get("service"),
            environment=self.environment or arguments.get("environment"),
            previous=call,
            cards=(Card(operation="card", call=call, state="previewed"),),
        )


class Case(Value):
    text: str = Field(max_length=LONGEST_TEXT)  # The bot refuses a longer message unread.
    expect: Shape | None = None
    also: tuple[Shape, ...] = ()  # further calls that the message asks for
    thread: Thread | None = None
    tags: tuple[str, ...] = ()


class Outcome(Value):
    changes: frozenset[str] = Field(exclude=True)  # the names of the actions that change something
    text: str
    got: Shape
    by: str
    seconds: float
    expect: Shape | None = None
    also: tuple[Shape, ...] = ()  # further calls from the same message
    expect_also: tuple[Shape, ...] = ()
    stood_in: str | None = None
    usage: tuple[Usage, ...] = ()

    @property
    def exact(self) -> bool:
        if self.expect is None or self.wrong_change:
            return False
        if self.expect_also:
            shapes = (self.got, *self.also)
            return all(
                any(_matches(got, each) for got in shapes) for each in (self.expect, *self.expect_also)
            )
        return self.expect["action"] == NO_CHANGE or _matches(self.got, self.expect)

    @property
    def wrong_change(self) -> bool:
        """Any change that differs from the label, in an argument or altogether."""
        labels = [] if self.expect is None else [self.expect, *self.expect_also]
        changes = [shape for shape in (self.got, *self.also) if shape["action"] in self.changes]
        return bool(labels) and any(not any(_matches(shape, each) for each in labels) for shape in changes)

    @property
    def needless_question(self) -> bool:
        return (
            self.got["action"] == ASK
            and self.expect is not None
            and self.expect["action"] not in (ASK, NO_CHANGE)
        )


def changes_among(actions: Actions) -> frozenset[str]:
    return frozenset(name for name, action in actions.items() if action.changes)


def _matches(got: Shape, expect: Shape) -> bool:
    return all(got.get(key) == value for key, value in expect.items())


def shapes(understanding: Understanding, changes: frozenset[str]) -> list[Shape]:
    """Shaped like `expect`, changes first so that none can hide behind a read."""
    calls = [{"action": call.action, **call.arguments} for call in understanding.calls]
    # The answer to a restart of some one pod is the question which.
    calls = [{"action": ASK} if shape.get("instance") == WHICH_POD else shape for shape in calls]
    calls.sort(key=lambda shape: shape["action"] not in changes)
    if understanding.question and not any(shape["action"] in changes for shape in calls):
        return [{"action": ASK, "question": understanding.question.text}, *calls]
    return calls or [{"action": NO_CHANGE}]


def read_cases(file: Path, actions: Actions) -> list[Case]:
    try:
        data = read_file(file, LARGEST_FILE)
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except OSError as error:
        raise BadFile(
            f"{file} cannot be read: {error.strerror}. Give a JSON Lines file of requests."
        ) from error
    except UnicodeError as error:
        raise BadFile(f"{file} is not text. Save it as UTF-8.") from error
    cases = [
        _case(line, f"{file}:{number}", actions)
        for number, line in enumerate(text.split("\n"), 1)
        if line.strip()
    ]
    if not cases:
        raise BadFile(f'{file} has no requests. Write one a line, such as {{"text": "is checkout up?"}}.')
    return cases


def _case(line: str, where: str, actions: Actions) -> Case:
    try:
        case = Case.model_validate(load_json(line.encode()))
    except TooMuch as error:
        raise BadFile(f"{where} {error}. Write one small object a line.") from error
    except json.JSONDecodeError as error:
        raise BadFile(f"{where} is not JSON: {error.msg}. Write one object a line.") from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the line"
        raise BadFile(
            f"{where}: {key}: {first['msg']}. A line has `text`, and may have `expect` and `thread`."
        ) from error
    known = [*actions, *CONTROLS, ASK, NO_CHANGE]
    labels = (
        ("expect", case.expect),
        ("thread.card", case.thread.card if case.thread else None),
        *(("also", each) for each in case.also),
    )
    for key, shape in labels:
        if shape is not None and shape.get("action") not in known:
            raise BadFile(f"{where}: {key}.action must be one of {', '.join(known)}.")
    return case


def summary(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    labelled = [outcome for outcome in outcomes if outcome.expect is not None]
    exact = sum(outcome.exact for outcome in labelled)
    seconds = sorted(outcome.seconds for outcome in outcomes)
    usage = [each for outcome in outcomes for each in outcome.usage]
    costs = [each.cost for each in usage if each.cost is not None]
    readers = [outcome.by for outcome in outcomes]
    return {
        "requests": len(outcomes),
        "labelled": len(labelled),
        "exact": exact,
        "exact_rate": exact / len(labelled) if labelled else None,
        "wrong_changes": sum(outcome.wrong_change for outcome in labelled),
        "needless_questions": sum(outcome.needless_question for outcome in labelled),
        "by": {by: readers.count(by) for by in sorted(set(readers))},
        "stood_in": sum(outcome.stood_in is not None for outcome in outcomes),
        "median_seconds": seconds[len(seconds) // 2],
        "p95_seconds": seconds[math.ceil(len(seconds) * 0.95) - 1],
        "model_calls": len(usage),
        "input_tokens": sum(each.input_tokens for each in usage),
        "cached_tokens": sum(each.cached_tokens for each in usage),
        "output_tokens": sum(each.output_tokens for each in usage),
        "cost": sum(costs) if costs else None,
    }
