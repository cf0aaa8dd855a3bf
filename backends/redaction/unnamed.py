"""Secrets with no name and no known shape, which only their look gives away."""

import re
from collections.abc import Iterator

from backends.redaction import names, words
from backends.redaction.looks import look
from backends.redaction.spans import Span, searcher
from backends.redaction.words import Label

_NAMES_MORE = re.compile(rb"=[\w\"']{6}|\w\(\w+\.\w+:\d")  # a field, or a frame of a stack trace
_KEY_LINE = 60  # characters; a private key may be logged line by line, with no BEGIN or END
# A value that mixes cases, digits or symbols. `_` stands for any run of its characters.
_MIXES = (
    "[a-z\\d][A-Z]_[a-z]", "[a-z]_[A-Z\\d][A-Z]", "[A-Z]_[a-z]\\d+[A-Za-z]", "[A-Z]\\d+[a-z]",
    "[a-z]\\d[a-z]_[A-Z!@#$%^&*]", "[A-Za-z]\\d+[!@#$%^&*]", "[A-Za-z][!@#$%^&*]_\\d",
)  # fmt: skip
_MIXED = searcher(f"_(?:{'|'.join(_MIXES)})_={{0,2}}".replace("_", f"{words.CHARACTER}*"))


def by_looks(data: bytes) -> Iterator[Span]:
    """A random value that nothing names, and on a line about logging in, a composed one too."""
    for match in _MIXED.finditer(data):
        start, end = match.span()
        if not 8 <= end - start <= words.LONGEST:
            continue
        start, end = words.trimmed(data, start, end)
        found, label = look(data[start:end]), Label.before(data, start)
        if found not in ("random", "composed") or _is_an_id(data, start, end, label):
            continue
        unnamed = label.says_nothing or label.joint == b":"
        in_prose = label.joint in (b" ", b"(")
        is_long = end - start >= (16 if in_prose else _KEY_LINE)
        if not label.word or (found == "random" and (unnamed or is_long)):
            yield start, end
        elif unnamed or b"=" not in label.joint:
            yield from [(start, end)] if words.is_about_logging_in(data, start, end) else ()


def _is_an_id(data: bytes, start: int, end: int, label: Label) -> bool:
    if data.startswith(b"@", end) or (label == Label(b"user", b":") and end - start >= 24):
        return False  # it is a login's password
    if _NAMES_MORE.match(data, end - 1):
        return True
    in_a_path = data[start - 1 : start] == b"/" and not data.startswith(b"//", start - 2)
    named = label.identifies(data[start:end]) or (label.joint != b" " and names.is_plain(label.word))
    return in_a_path or named or words.is_in_an_arn(data, start)


def repeated(data: bytes, spans: list[Span]) -> Iterator[Span]:
    """An error often quotes a part of a secret again, as a parser does with a URL that it cannot read."""
    for start, end in spans:
        for part in re.split(rb"[#?/:@]", data[start:end]) if end - start < words.LINE else ():
            if (at := data.find(part, end, end + words.LINE)) >= 0 and look(part):
                yield at, at + len(part)
