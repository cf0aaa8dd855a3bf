"""Limits on the files, JSON and YAML that others hand us. Each is checked before any object is built."""

import asyncio
import errno
import json
import re
from collections.abc import AsyncIterable, Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import yaml

MB = 1_000_000
LARGEST_ANSWER = 20 * MB
DEEPEST = 64
MOST_CONTAINERS = 60_000
MOST_VALUES = 600_000  # keys included
MOST_DIGITS = 100
DEEPEST_YAML = 100
_ANSWER_SCALE = 5  # a range query has a list for each sample
_SMALL = 100_000  # bytes that are checked too quickly to hold up an ack
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_TAG = "tag:yaml.org,2002:"


class TooMuch(ValueError):
    """Its message follows the name of what was read: "The body …"."""


def read_file(path: Path, largest: int = MB) -> bytes:
    """A file that is too large raises OSError, so that it is reported like any that cannot be read."""
    with path.open("rb") as file:  # A pipe or a device does not know its size.
        data = file.read(largest + 1)
    if len(data) > largest:
        raise OSError(errno.EFBIG, f"it is over {largest / MB:g} MB", str(path))
    return data


async def read_answer(chunks: AsyncIterable[bytes]) -> bytes:
    """The body of a server's answer. The chunks come decompressed, so the limit is on what they expand to."""
    body = bytearray()
    async for chunk in chunks:
        if len(body) + len(chunk) > LARGEST_ANSWER:
            raise TooMuch(f"is over {LARGEST_ANSWER // MB} MB")
        body += chunk
    await check_json_aside(answer := bytes(body), _ANSWER_SCALE)
    return answer


def check_json(document: bytes, scale: int = 1) -> None:
    """`scale` multiplies the limits on counts."""
    most_values, most_containers = scale * MOST_VALUES, scale * MOST_CONTAINERS
    outline, end = bytearray(), 0  # what is left without the strings
    for string in islice(_STRING.finditer(document), most_values + 1):
        outline += document[end : string.start()]
        end = string.end()
    outline += document[end:]
    if b'"' in outline or outline.count(b",") + outline.count(b":") > most_values:
        raise TooMuch(f"has more than {most_values:,} keys and values")
    brackets = outline.translate(None, _NOT_BRACKETS)
    if len(brackets) > 2 * most_containers:
        raise TooMuch(f"has more than {most_containers:,} objects and lists")
    if max(accumulate(1 if each in b"[{" else -1 for each in brackets), default=0) > DEEPEST:
        raise TooMuch(f"is nested more than {DEEPEST} deep")
    if b"0" * (MOST_DIGITS + 1) in outline.translate(_AS_ZEROS):
        raise TooMuch(f"has a number of more than {MOST_DIGITS} digits")


async def check_json_aside(document: bytes, scale: int = 1) -> None:
    """Keeps the event loop free while a large document is checked."""
    if len(document) > _SMALL:
        await asyncio.to_thread(check_json, document, scale)
    else:
        check_json(document, scale)


def load_json(document: bytes) -> Any:
    check_json(document)
    return json.loads(document)


class _Loader(yaml.CSafeLoader):
    """As Kubernetes reads it: a date, or anything else that JSON lacks, is text."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        # Python takes quadratic time to read a very long number, and then refuses to print it.
        if kind is yaml.ScalarNode and len(value) > MOST_DIGITS:
            return _TAG + "str"
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]


for _name in ("timestamp", "value", "binary"):
    _Loader.add_constructor(_TAG + _name, lambda _, node: node.value)


def load_yaml(text: str | bytes, most_values: int) -> list[Any]:
    """Its documents. Raises TooMuch or YAMLError."""
    check_yaml(text, most_values)
    try:
        return list(yaml.load_all(text, _Loader))
    except (ValueError, LookupError) as error:  # PyYAML lets these out for a value such as `!!bool maybe`.
        raise yaml.YAMLError from error


def check_yaml(text: str | bytes, most_values: int) -> None:
    """Deep nesting overflows the C stack, and aliases multiply, so both limits count what those stand for."""
    count = deepest = 0
    anchors: dict[str | None, tuple[int, int]] = {}  # each with its count of values and of levels
    opened: list[tuple[str | None, int, int]] = []
    for event in _events(text, most_values):
        if isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MOST_DIGITS and event.tag in (_TAG + "int", _TAG + "float"):
                raise TooMuch(f"has a number of more than {MOST_DIGITS} digits")
            # A long text weighs more, or one alias of it after another would fill the memory.
            anchors[event.anchor] = (weight := 1 + len(event.value) // 100), 0
            count += weight
        elif isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = most_values, 0  # An alias inside its own anchor has no end.
            opened.append((event.anchor, count, deepest))
            count, deepest = count + 1, len(opened)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_before, deepest_before = opened.pop()
            anchors[anchor] = count - count_before, deepest - len(opened)
            deepest = max(deepest, deepest_before)
        elif isinstance(event, yaml.AliasEvent):
            values, levels = anchors.get(event.anchor, (1, 0))
            count, deepest = count + values, max(deepest, len(opened) + levels)
        if deepest > DEEPEST_YAML or count > most_values:
            raise too_much_yaml(most_values)


def _events(text: str | bytes, most_values: int) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(text, _Loader)
    except yaml.MarkedYAMLError as error:
        # libyaml reads ahead, and so can reach its own limit before it gives the first event.
        if "nesting depth" in (error.problem or ""):
            raise too_much_yaml(most_values) from None
        raise


def too_much_yaml(most_values: int) -> TooMuch:
    return TooMuch(f"has more than {most_values:,} values or {DEEPEST_YAML} levels")
