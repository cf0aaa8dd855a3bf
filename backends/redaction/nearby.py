"""Values near a telling name, in notations that no rule knows."""

import re
from collections.abc import Iterator

from backends.redaction import names, words
from backends.redaction.looks import UUID, look
from backends.redaction.spans import MARK, Span, searcher
from backends.redaction.words import LINE, NO_WORD, VALUE, Label

_REACH = 80  # bytes between a name and its value
_NAME = searcher(rf"(?i)[\w.-]*(?:{names.STEMS})[\w.-]*")
_WORD_BEFORE = re.compile(rb"[A-Za-z]{1,12} $")
# After these, a weak value is mostly the name of an object or of an audience.
_NAMES_OBJECTS = re.compile(rb"(?i).*(?:secret|credentials)|token")
# As in "password for deploy: …" and "key (hex) = …", where the sign belongs to the name.
_QUALIFIER = re.compile(
    rb""" ?(?:(?:for|of|from) [^=\n]{1,60}|\([^()\n]{1,30}\)) ?(?::| =|=>| is) ["']?|[^\n]{0,60}:\s*\n\s*"""
)
_FILLER = re.compile(rb"(?i)[.*#~\d-]+|0x\w+|string|str|text|char|varchar|bytes|value|sensitive|s")
_ABOUT_A_SECRET = searcher(r"(?i)passw|secret|credential|api.?(?:key|token)|_key|_token|parameter")
_QUOTED = re.compile(rb"['\"\[(]([\w.!@#$%*-]{8,100})['\"\])]| ([\w.!@#$%*-]{8,100})\([A-Z]")


def after_names(data: bytes) -> Iterator[Span]:
    """The first value after a telling name that is no word, whatever stands between the two."""
    done = 0
    for match in _NAME.finditer(data):
        start, end = match.span()
        end = start + len(data[start:end].partition(b"..")[0])  # dots may lead from a name to its value
        start = max(start, end - names.LONGEST)
        spelled = data[start:end]
        if end <= done or not (name := names.read(spelled)) or words.is_in_an_arn(data, start):
            continue
        if name.alone and (word := _WORD_BEFORE.search(data[max(0, start - 13) : start])):
            name = names.read(word[0] + spelled)  # "API key", "next token"
        if not (name and name.ends and name.kind in ("password", "secret", "authorization")):
            continue
        if span := _first_value(data, end, may_be_weak=not _NAMES_OBJECTS.fullmatch(spelled)):
            done = span[1]
            yield span


def _first_value(data: bytes, at: int, *, may_be_weak: bool) -> Span | None:
    """The weaker a value looks, the more directly the name must lead to it."""
    if not NO_WORD.search(data, at, at + _REACH + 8):
        return None
    adjacent, linked, before = True, True, at
    for match in VALUE.finditer(data, at, at + _REACH):
        gap, word = data[before : match.start()], VALUE.match(data, match.start()) or match
        answers = bool(_QUALIFIER.fullmatch(data, at, word.start()))
        if data.startswith(MARK, match.start() - 1) or (b"\n" in gap and not (adjacent or answers)):
            return None
        start, end = words.trimmed(data, *word.span()) if NO_WORD.search(word[0]) else (0, 0)
        if found := look(data[start:end]):
            label = Label.before(data, start, at)
            belongs = linked or answers or label.introduces
            if found == "weak":
                in_a_sentence = gap == b" " and words.GOES_ON.match(data, end)
                belongs &= may_be_weak and not in_a_sentence and data[start - 1 : start] != b"/"
            elif found == "opaque":
                belongs &= gap != b" " or not UUID.fullmatch(data, start, end)
            else:
                belongs = adjacent or not label.identifies(data[start:end])
            if belongs:
                return start, end
        is_filler = bool(_FILLER.fullmatch(word[0]))
        adjacent &= is_filler
        linked &= is_filler or bool(words.LINKS.fullmatch(word[0]))
        before = word.end()
    return None


def quoted(data: bytes) -> Iterator[Span]:
    """A value that is no word, where a line about a secret or about parameters quotes it with no name."""
    done = 0
    for word in _ABOUT_A_SECRET.finditer(data):
        at, about_a_password = word.start(), word.group().lower() in (b"passw", b"parameter")
        first = max(done, data.rfind(b"\n", max(0, at - LINE), at), at - LINE)
        done = at + len(data[at : at + LINE].partition(b"\n")[0])
        for match in _QUOTED.finditer(data, first, done):
            start, end = match.span(match.lastindex or 0)
            label, found = Label.before(data, start), look(data[start:end])
            # A weak one is more often the name of a user, a host or a Secret.
            may_be_weak = about_a_password and (label.introduces or not label.word)
            if found and label.says_nothing and (found != "weak" or may_be_weak):
                yield start, end
