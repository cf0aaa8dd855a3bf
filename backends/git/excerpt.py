"""The card's diff. It has what changes and what says whose value that is: a neighbour may be a secret."""

import difflib
import itertools
import re
from collections import Counter
from collections.abc import Collection

# A quote opens a string only where a scalar starts, and `#` opens a comment only after a space.
_QUOTED = r"""(?:[&!][^][{},\s]*\s+)*(?:"(?:[^"\\]|\\.)*"|'(?:[^']|'')*')(?=\s*(?:[:,\]}#]|$))"""
_SCALAR = rf"(?:{_QUOTED}|(?:[^][{{}},:#]|:(?=\S)|(?<=[^\s{{[,])#)*)"
_PIECE = re.compile(rf"(#.*)|([][{{}},]|[\s\ufeff]*(?:-\s+)*{_SCALAR}(?:\s*:\s*{_SCALAR})?\s*)")
_START = r"[\s\ufeff]*(- +)*"
_NAME = re.compile(_START + r"""["']?(kind|name|namespace|newName|repository|releaseName)["']?:\s*\S""")
_KEY = re.compile(_START + r"""(["']?[\w./-]+["']?:)?\s*(&\S+)?\s*$""")
_METADATA = re.compile(r"""\s*["']?metadata["']?:""")
_OPENERS, _CLOSERS = ("{", "["), ("}", "]")


def changed_lines(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    return [line for _, _, start, end in _hunks(old, new) for line in new[start:end]]


def excerpt(path: str, before: str, after: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    hunks, parents = _hunks(old, new), _parents(new)
    gone = {n: _pieces(old[n]) for start, end, _, _ in hunks for n in range(start, end)}
    come = {n: _pieces(new[n]) for _, _, start, end in hunks for n in range(start, end)}
    removed, added = _only_in(gone, come), _only_in(come, gone)
    rows: dict[tuple[int, int], list[str]] = {}
    for old_start, old_end, start, end in hunks:
        rows[start, 0] = [
            *(f"-{_shown(gone[n], removed[n])}" for n in range(old_start, old_end) if n in removed),
            *(f"+{_shown(come[n], added[n])}" for n in range(start, end) if n in added),
        ]
        for number in _context(new, parents, start if end > start else start - 1) if rows[start, 0] else ():
            if number not in added:
                rows[number, 1] = [f" {_shown(_pieces(new[number]), ())}"]
    header = [f"--- a/{path}", f"+++ b/{path}", f"@@ line {hunks[0][2] + 1} @@"]
    return "\n".join([*header, *(line for key in sorted(rows) for line in rows[key])])


def _pieces(line: str) -> list[str]:
    """Its brackets, its commas and what stands between them, without its comment."""
    return [piece for _, piece in _PIECE.findall(line) if piece]


def _only_in(ours: dict[int, list[str]], theirs: dict[int, list[str]]) -> dict[int, set[int]]:
    """By line, the pieces that the other side lacks. One that has only moved is no change."""

    def flat(lines: dict[int, list[str]]) -> list[tuple[str, int, int]]:
        found = ((piece.strip().lstrip("- "), n, at) for n in lines for at, piece in enumerate(lines[n]))
        return [each for each in found if each[0] not in ("", ",", *_OPENERS, *_CLOSERS)]

    own, other = flat(ours), [text for text, _, _ in flat(theirs)]
    same = 0
    while same < min(len(own), len(other)) and own[same][0] == other[same]:
        same += 1
    left, found = Counter(other[same:]), dict[int, set[int]]()
    for text, number, at in reversed(own[same:]):
        left[text] -= 1
        if left[text] < 0:
            found.setdefault(number, set()).add(at)
    return found


def _shown(pieces: list[str], changed: Collection[int]) -> str:
    """The changed pieces, the blocks that hold them, and the names in those. All else is `…`."""
    stack, inside, ends = [-1], list[int](), set[int]()
    for at, piece in enumerate(pieces):
        inside.append(stack[-1])  # A closing bracket counts as inside its block.
        if piece in _OPENERS:
            stack.append(at)
        elif piece in _CLOSERS and stack[1:]:
            stack.pop()
        elif piece in _CLOSERS:
            ends.add(at)
    # What stands before the end of a block from an earlier line belongs to that block.
    first = max(ends, default=0)
    blocks = {*stack}
    for at in changed:
        while (at := inside[at]) not in blocks:
            blocks.add(at)
    blocks |= {
        at
        for at, piece in enumerate(pieces)
        if at and piece == "{" and inside[at] in blocks and _METADATA.match(pieces[at - 1])
    }

    def is_shown(at: int) -> bool:
        piece, is_key = pieces[at], at + 1 in blocks or len(pieces) == 1
        if at in changed or at in blocks or (is_key and _KEY.match(piece)):
            return True
        return inside[at] in blocks and (piece in _CLOSERS or (at >= first and bool(_NAME.match(piece))))

    line = ""
    for shown, run in itertools.groupby(range(len(pieces)), is_shown):
        text = "".join(pieces[at] for at in run)
        if not shown and text.strip(", \t"):
            start = text[: len(text) - len(text.lstrip(", -\ufeff\t"))]
            text = f"{start}…{',' if text.rstrip().endswith(',') else ''}"
        line += text
    return line.rstrip()


def _hunks(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    if len(old) == len(new):  # the usual case, and matching is slow in a long file of like lines
        return [(n, n + 1, n, n + 1) for n, (a, b) in enumerate(zip(old, new, strict=True)) if a != b]
    return [code[1:] for code in difflib.SequenceMatcher(None, old, new).get_opcodes() if code[0] != "equal"]


def _indent(line: str) -> int:
    """Where its content starts, past any list's dash."""
    return len(line) - len(line.lstrip(" -\ufeff\t"))


def _parents(lines: list[str]) -> list[int | None]:
    """For each line, the one that opens its block or its list item. A document's start is below zero."""
    parents: list[int | None] = []
    stack: list[tuple[float, int]] = [(-1, -1)]
    for number, line in enumerate(lines):
        if line.startswith("---"):
            stack = [(-1, -2 - number)]
        if line.startswith("---") or line.lstrip(" \ufeff")[:1] in ("", "#"):
            parents.append(None)
            continue
        depth = _indent(line) - (0.5 if line.lstrip().startswith("-") else 0)
        while stack[-1][0] >= depth:
            stack.pop()
        parents.append(stack[-1][1])
        stack.append((depth, number))
    return parents


def _context(lines: list[str], parents: list[int | None], number: int) -> set[int]:
    above, at = set[int](), parents[number] if number >= 0 else None
    while at is not None:
        above.add(at)
        at = parents[at] if at >= 0 else None
    above |= {n for n, parent in enumerate(parents) if parent in above and _METADATA.match(lines[n])}
    names = {n for n, parent in enumerate(parents) if parent in above and _NAME.match(lines[n])}
    return {n for n in above if n >= 0} | {n for n in names if not lines[n].lstrip().startswith("-")}
