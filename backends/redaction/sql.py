"""Passwords in SQL, where a keyword or a column's position stands for the name."""

import re
from collections.abc import Iterator

from backends.redaction import extents, pairs
from backends.redaction.harmless import NO_VALUE
from backends.redaction.spans import Span, searcher

_KEYWORDS = searcher(
    r"(?i)\bidentified (?:with \w{1,40} )?by (?:password )?|\bset password for [^\s=]{1,80} ?= ?"
    r"|\b(?:password|crypt)\("
)
_COLUMNS = searcher(r"""(?i)\([\w\s"`\\,]+\)\s*values\s*\(""")
_CELL = re.compile(rb"\s*+(?:N?'((?:[^'\\\r\n]++|\\.|'')*+)'?|[^,()'\r\n]*+(?:\([^()\r\n]*+\))?)\s*+")
_NEXT_ROW = re.compile(rb"\)\s*,\s*\(")


def passwords(data: bytes) -> Iterator[Span]:
    done = 0
    for match in _KEYWORDS.finditer(data):
        if match.start() < done:
            continue
        span = extents.quoted(data, match.end())
        if not span and match.group().startswith(
            b"IDENTIFIED"
        ):  # Oracle's has no quotes; prose is lower case
            span = extents.bare(data, match.end())
        if span:
            done = span[1]
            yield from () if NO_VALUE.fullmatch(data, *span) else (span,)
    yield from _inserted(data)


def _inserted(data: bytes) -> Iterator[Span]:
    at = 0
    for match in _COLUMNS.finditer(data):
        if match.start() < at:
            continue
        columns = [each.strip(b'\\"` \t\r\n') for each in match.group()[1:].partition(b")")[0].split(b",")]
        at, index = match.end(), 0
        while index < len(columns) and (cell := _CELL.match(data, at)):
            if cell[1] and pairs.is_secret(columns[index], cell[1]):
                yield cell.span(1)
            at = cell.end()
            if data.startswith(b",", at):
                at, index = at + 1, index + 1
            elif row := _NEXT_ROW.match(data, at):
                at, index = row.end(), 0
            else:
                break
