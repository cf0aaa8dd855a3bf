"""Finds what matters in a log, and tells lines apart by their pattern. No I/O."""

import hashlib
import re
from collections.abc import Iterable, Sequence

LONGEST = 300  # characters of a line
_WRONG = re.compile(
    r"\b(?:FATAL|ERROR|CRITICAL|SEVERE|PANIC|EMERG)\b|\b(?:level|severity|lvl)\W{1,4}(?i:error|fatal|crit|panic)"
    r"|^\W*(?i:fatal|panic|error)\b|^\s*(?:Caused by: |Uncaught )?[\w.$]*(?:Error|Exception)\b|^[EF]\d{4} "
)
# Likeliest first. The last line of a kind counts, since a chain of exceptions ends in its root.
_ENDINGS = (
    re.compile(r"^(?:panic: |fatal error: |thread '.*' panicked)"),
    re.compile(r"^Caused by: "),
    re.compile(
        r"\b(?i:fatal|critical|panic)\b|^(?:Uncaught )?[\w.$]*(?:Error|Exception)\b|^Exception in thread"
    ),
    _WRONG,
    re.compile(
        r"(?i)\b(?:error|failed|cannot|can't|unable|denied|refused|missing|invalid|not (?:found|set))\b"
    ),
)
_VARYING = re.compile(r"[\w.:/@+-]*\d[\w.:/@+-]*|'[^']*'")


def line_that_matters(tail: str) -> str:
    lines = [each[:LONGEST] for each in tail.splitlines() if each.strip()]
    own = [each for each in lines if not each.startswith((" ", "\t"))] or lines  # not a frame of a trace
    found = (each for ending in _ENDINGS for each in reversed(own) if ending.search(each))
    return next(found, own[-1] if own else "")


def error_lines(lines: Iterable[str]) -> list[str]:
    return [each[:LONGEST] for each in lines if _WRONG.search(each[:LONGEST])]


def pattern_of(line: str) -> str:
    """The same for lines that differ only in their numbers, ids and quoted values. It gives away no text."""
    return hashlib.sha256(_VARYING.sub("#", line).encode(errors="replace")).hexdigest()[:8]


def commonest(lines: Sequence[str]) -> list[tuple[str, int]]:
    """The last line of each pattern, and how many have it."""
    found: dict[str, tuple[str, int]] = {}
    for each in lines:
        found[pattern_of(each)] = each, found.get(pattern_of(each), ("", 0))[1] + 1
    return sorted(found.values(), key=lambda pair: -pair[1])
