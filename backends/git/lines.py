"""Taking back part of an edit, and merging two, line by line. No I/O.

`git merge-file` would do, but it refuses changes on neighbouring lines, such as an image and its env.
"""

from collections.abc import Iterator
from difflib import SequenceMatcher

Hunk = tuple[int, int, tuple[str, ...]]  # the base's lines from and to, and what replaces them


def hunks(base: str, other: str) -> Iterator[Hunk]:
    old, new = base.splitlines(keepends=True), other.splitlines(keepends=True)
    for kind, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if kind == "replace" and end - start == last - first:
            yield from ((at, at + 1, (new[first + at - start],)) for at in range(start, end))
        elif kind != "equal":
            yield start, end, tuple(new[first:last])


def applied(base: str, *edits: Hunk) -> str | None:
    """None if two of them touch the same lines."""
    lines = base.splitlines(keepends=True)
    later: tuple[int, int] | None = None
    for start, end, new in sorted(set(edits), reverse=True):
        if later and (end > later[0] or (start, end) == later):
            return None
        lines[start:end], later = new, (start, end)
    return "".join(lines)


def merged(base: str, one: str, other: str) -> str | None:
    return applied(base, *hunks(base, one), *hunks(base, other))
