"""Where a value ends: at its closing quote, or before the next field, in whichever notation it is written."""

import re
from collections.abc import Iterator

from backends.redaction.spans import MARK, Span

# Plain, escaped inside another string any number of times, URL-encoded, or as an entity.
QUOTE = rb"""(?:\\{0,15}["']|%(?:25)?2[27]|&quot;|&#(?:3[49]|x2[27]);|\\{1,4}u002[27])"""
# What languages print around a string: ["…"], Some("…"), b'…', <<"…">>, N'…', s:8:"…".
_OPENING = re.compile(rb"(?:[A-Z]\w{0,20}\(|[\[(] ?|%5B|<<|s:\d{1,6}:|[buN@]){0,3}(" + QUOTE + rb")")
_NEXT_ITEM = re.compile(QUOTE + rb"(?:,|%2C)\s{0,40}")
_QUOTED = {
    b'"': re.compile(rb'(?:[^"\\\r\n]++|\\[^\r\n])*+'),
    b"'": re.compile(rb"(?:[^'\\\r\n]++|\\[^\r\n]|'')*+"),
}
BARE = re.compile(rb"\S*")
IN_QUERY = re.compile(rb"""[^\s&"']*""")
IN_ENCODED_QUERY = re.compile(rb"""[^\s&"']*?(?=%(?:25)?26|[\s&"']|\Z)""")
IN_ELEMENT = re.compile(rb"[^<\r\n]*")
IN_CDATA = re.compile(rb"[^\r\n]*?(?=\]\]>|[\r\n]|\Z)")
COOKIES = re.compile(rb"[^\s;]*+(?:; ?[^\s;]++)*")
REST_OF_LINE = re.compile(rb"[^\r\n]*")
_NEXT_FIELD = re.compile(rb"""["'][,}\])]|[,;&][\w.-]{2,40}=""")
_ITEM = re.compile(rb"\s*(?:- )?")


def quoted(data: bytes, at: int) -> Span | None:
    if not (opening := _OPENING.match(data, at)):
        return None
    mark, start = opening[1], opening.end()
    if not (inside := _QUOTED.get(mark)):
        inside = re.compile(rb"[^\r\n]*?(?=(?<!\\)" + re.escape(mark) + rb"|[\r\n]|\Z)")
    return start, end_of(inside, data, start)


def quoted_items(data: bytes, at: int) -> Iterator[Span]:
    """One string, or each of a list of them."""
    span = quoted(data, at)
    is_list = span and (b"[" in data[at : span[0]] or data.startswith(b"%5B", at))
    while span:
        yield span
        following = _NEXT_ITEM.match(data, span[1]) if is_list else None
        span = quoted(data, following.end()) if following else None


def end_of(shape: re.Pattern[bytes], data: bytes, at: int, limit: int | None = None) -> int:
    found = shape.match(data, at, len(data) if limit is None else limit)
    return found.end() if found else at


def bare(data: bytes, at: int, shape: re.Pattern[bytes] = BARE, limit: int | None = None) -> Span:
    """An unquoted value, without the punctuation or further fields that follow it."""
    # The window grows, so that a line of many short fields is not read to its end for each of them.
    window = 256
    while True:
        edge = limit or at + window
        end = end_of(shape, data, at, edge)
        if shape is not COOKIES and (following := _NEXT_FIELD.search(data, at, end)):
            end = following.start()
            break
        if limit or end < edge - 2:
            break
        window *= 4
    value = data[at:end]
    kept = len(value.rstrip(b",;\"'`)}]\\"))
    if value.startswith(MARK, max(0, kept + 1 - len(MARK))):
        kept += 1
    return at, at + kept


def lines_below(data: bytes, at: int, indent: int, *, items: bool) -> Iterator[Span]:
    """The lines of a YAML block, or with `items`, the plain values that stand under a key."""
    start = data.find(b"\n", at, at + 2) + 1
    while 0 < start < len(data):
        end = end_of(REST_OF_LINE, data, start)
        line = data[start:end]
        if line.strip() and len(line) - len(line.lstrip(b" -+")) <= indent:
            return
        if items and (not line.strip() or b": " in line or line.endswith(b":")):
            return
        yield end_of(_ITEM, data, start, end) if items else start, end
        start = data.find(b"\n", end, end + 2) + 1
