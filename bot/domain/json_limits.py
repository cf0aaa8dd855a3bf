"""Refuses JSON that is too deep or holds too much, from its bytes and before any object is built."""

import re
from itertools import accumulate, islice

DEEPEST = 64
MOST_CONTAINERS = 60_000
MOST_VALUES = 600_000  # keys included
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class TooMuch(ValueError):
    """Its message follows the name of what was read: "The body …"."""


def check_json(document: bytes) -> None:
    outline, end = bytearray(), 0  # what is left without the strings
    for string in islice(_STRING.finditer(document), MOST_VALUES + 1):
        outline += document[end : string.start()]
        end = string.end()
    outline += document[end:]
    if b'"' in outline or outline.count(b",") + outline.count(b":") > MOST_VALUES:
        raise TooMuch(f"has more than {MOST_VALUES:,} keys and values")
    brackets = outline.translate(None, _NOT_BRACKETS)
    if len(brackets) > 2 * MOST_CONTAINERS:
        raise TooMuch(f"has more than {MOST_CONTAINERS:,} objects and lists")
    if max(accumulate(1 if each in b"[{" else -1 for each in brackets), default=0) > DEEPEST:
        raise TooMuch(f"is nested more than {DEEPEST} deep")
