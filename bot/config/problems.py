"""Says what is wrong with a config in the file's own terms: line, key, cause and remedy."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from backends.redaction import Redactor
from bot.config.shape import suggest
from bot.config.yaml_tree import Block, Items, Place, Problem

MOST_SHOWN = 40
_BLOCK = "must be a block of keys. Indent them under it, or write {{key: value}}"
_WHOLE = "{value} is not a whole number. Write one such as 3"
_NUMBER = "{value} is not a number. Write one such as 0.5, with a dot and no unit"
_SWITCH = "{value} is not true or false. Write one of them"
_MESSAGES = {
    **dict.fromkeys(("model_type", "dict_type", "model_attributes_type"), _BLOCK),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float", "int_parsing_size"), _WHOLE),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), _NUMBER),
    **dict.fromkeys(("bool_parsing", "bool_type"), _SWITCH),
    **dict.fromkeys(("tuple_type", "list_type"), "must be a list. Write it like [one, two]"),
    "string_type": "must be one piece of text. Put it in quotes if it holds brackets or a colon",
    "too_short": "is empty. Add at least one entry",
    "greater_than_equal": "{value} is too small. Use {ge} or more",
    "less_than_equal": "{value} is too large. Use {le} or less",
    "extra_forbidden": "is not a known key. Remove it",
}


class ConfigError(Exception):
    """Its text is meant for the user: one line for each problem."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        # By position, not path: an anchor's mistake is one mistake wherever it is used.
        once: dict[tuple[int, int, str], Problem] = {}
        for problem in problems:
            once.setdefault((problem.place.line, problem.place.column, problem.message), problem)
        self.problems = sorted(once.values(), key=lambda problem: problem.place[:2])
        lines = [_line(name, problem) for problem in self.problems[:MOST_SHOWN]]
        if len(self.problems) > MOST_SHOWN:
            lines.append(f"{name}: {len(self.problems) - MOST_SHOWN} more problems follow. Fix these first.")
        super().__init__("\n".join(lines))


def _line(name: str, problem: Problem) -> str:
    line, _, path = problem.place
    redact = Redactor()  # each part alone, or `auth: is …` would read as a labelled secret
    message = redact(problem.message)
    message = message if len(message) < 600 else f"{message[:200]}…{message[-300:]}"
    where = f"{name}:{line}" if line else name
    subject = redact(path)[:200]
    if subject:
        subject += " " if message[0].islower() else ": "
    return f"{where}: {subject}{message}" + ("" if message.endswith((".", "?")) else ".")


@dataclass(frozen=True)
class Fault:
    problem: Problem
    keys: tuple[str | int, ...]
    of_block: bool  # about how keys go together, so any of the merged layers may be to blame


def faults(error: ValidationError, tree: Block, place: Place) -> Iterator[Fault]:
    found = [(detail, *_locate(detail["loc"], tree, place)) for detail in error.errors(include_url=False)]
    for detail, value, at, keys in found:
        of_key = "[key]" in detail["loc"]
        of_block = isinstance(value, Block) and detail["type"] in ("missing", "value_error") and not of_key
        if (of_block or detail["type"] == "too_short") and getattr(value, "spoiled", False):
            continue
        deeper = any(len(other) > len(keys) and other[: len(keys)] == keys for *_, other in found[:500])
        if deeper and not of_block and not of_key:
            continue  # one arm of a union, where another arm got further
        yield Fault(Problem(at, _message(detail)), keys, of_block)


def _locate(
    location: Sequence[str | int], value: Any, place: Place
) -> tuple[Any, Place, tuple[str | int, ...]]:
    keys: list[str | int] = []
    for step in location:  # steps that are not in the file name the arms of unions
        in_block = isinstance(value, Block) and step in value
        if in_block or (isinstance(value, Items) and isinstance(step, int) and step < len(value)):
            value, place = value[step], value.places[step]
            keys.append(step)
    return value, place, tuple(keys)


def _message(detail: Any) -> str:
    kind, context, given = detail["type"], detail.get("ctx", {}), detail["input"]
    value = f'"{given[:80]}"' if isinstance(given, str) else "This"
    if kind == "missing":
        return (
            f"needs `{detail['loc'][-1]}`. Add it"
            if detail["loc"][1:]
            else f"`{detail['loc'][-1]}` is missing. Add it"
        )
    if kind == "value_error":
        return str(context["error"])
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", context["expected"])
        return f"{value} is not one of its choices. {suggest(str(given), choices)}"
    if kind in _MESSAGES:
        return _MESSAGES[kind].format(value=value, **context)
    return f"{value} is not valid. {detail['msg']}"
