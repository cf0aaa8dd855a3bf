"""The card's diff. Its context is only what says whose value this is: a neighbour may be a secret."""

import difflib
import re

from backends.redaction import built_in

LONGEST_LINE = 200
_START = r"[\s\ufeff]*(- +)*"
_NAMES = re.compile(_START + r"""["']?(kind|name|namespace|newName|repository|releaseName)["']?:\s[^{\[]*$""")
_OPENS = re.compile(_START + r"""(["']?[\w./-]+["']?:)?\s*(&\S+)?\s*[{\[]?\s*(#.*)?$""")
_HOLDS_MORE = re.compile(r"\b(?:env|command|args|data|stringData)[\"']?: *[\[{]")
_METADATA = re.compile(r"""\s*["']?metadata["']?:\s*(\{( *(name|namespace): [\w"'.-]+,?)* *\}|\{)?\s*$""")


def changed_lines(before: str, after: str) -> list[str]:
    old, new = before.splitlines(), after.splitlines()
    return [line for _, _, start, end in _hunks(old, new) for line in new[start:end]]


def excerpt(path: str, before: str, after: str) -> str:
    old, new = before.splitlines(), after.splitlines()
    hunks, parents = _hunks(old, new), _parents(new)
    rows: dict[tuple[int, int], list[str]] = {}
    for old_start, old_end, start, end in hunks:
        gone, come = old[old_start:old_end], new[start:end]
        if len(gone) == len(come) == 1 and (len(come[0]) > LONGEST_LINE or _HOLDS_MORE.search(come[0])):
            gone, come = [_around_change(gone[0], come[0])], [_around_change(come[0], gone[0])]
        rows[start, 0] = [*(f"-{line}" for line in gone), *(f"+{line}" for line in come)]
        for number in _context(new, parents, start if come else start - 1):
            if not any(first <= number < last for _, _, first, last in hunks):
                line = new[number]
                shown = _NAMES.match(line) or _OPENS.match(line) or _METADATA.match(line)
                rows[number, 1] = [f" {line if shown else line[: _indent(line)] + '…'}"]
    header = [f"--- a/{path}", f"+++ b/{path}", f"@@ line {hunks[0][2] + 1} @@"]
    return "\n".join([*header, *(line for key in sorted(rows) for line in rows[key])])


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
    names = {n for n, parent in enumerate(parents) if parent in above and _NAMES.match(lines[n])}
    return {n for n in above if n >= 0} | {n for n in names if not lines[n].lstrip().startswith("-")}


def _around_change(line: str, other: str) -> str:
    """Of a file on one line, only the values that differ."""
    parts, others = re.split(r"(?<=[,{])", line), re.split(r"(?<=[,{])", other)
    if len(parts) == len(others):
        return "… " + " … ".join(a.strip() for a, b in zip(parts, others, strict=True) if a != b) + " …"
    same = next((n for n, (a, b) in enumerate(zip(parts, others, strict=False)) if a != b), 0)
    changed = "".join(parts[same : same + 1 + max(0, len(parts) - len(others))])
    return f"… {built_in(changed)[-LONGEST_LINE:]} …"
