"""What every rule shares: spans of UTF-8 bytes, and their replacement."""

import re
from typing import Any

import re2

REDACTED = "[redacted]"
MARK = REDACTED.encode()
TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) ")

Span = tuple[int, int]


def searcher(pattern: str, *, utf8: bool = False) -> Any:
    """RE2, which searches in linear time. `re` is quicker to call, and only ever reads from a known place."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    if not utf8:
        options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern.encode(), options)


def replace(data: bytes, spans: list[Span]) -> bytes:
    merged: list[list[int]] = []
    for start, end in sorted(_widen(data, *span) for span in spans if span[0] < span[1]):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    pieces: list[bytes] = []
    done = 0
    for start, end in merged:
        secret = data[start:end]
        blanked = b"\n".join(map(_blank, secret.split(b"\n"))) if b"\n" in secret else MARK
        pieces += (data[done:start], blanked)
        done = end
    return b"".join([*pieces, data[done:]])


def _widen(data: bytes, start: int, end: int) -> Span:
    """Never cut a character or an earlier mark in two."""
    reach = len(MARK) - 1
    if (mark := data.find(MARK, max(0, start - reach), start + reach)) >= 0 and mark < start:
        start = mark
    if (mark := data.find(MARK, max(0, end - reach), end + reach)) >= 0 and mark < end:
        end = mark + len(MARK)
    while start > 0 and data[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return start, end


def _blank(line: bytes) -> bytes:
    """One line of a long secret. Its timestamp stays, since logs are merged by it."""
    stamp = TIMESTAMP.match(line)
    body = line[stamp.end() if stamp else 0 :]
    if not body.strip():
        return line
    return line[: len(line) - len(body.lstrip())] + MARK + (b"\r" if line.endswith(b"\r") else b"")
