"""Values near a telling name, in notations that no rule knows."""

import re
from collections.abc import Iterator

from backends.redaction import names, words
from backends.redaction.harmless import NO_VALUE
from backends.redaction.looks import UUID, could_be_a_password, look
from backends.redaction.spans import MARK, Span, searcher
from backends.redaction.words import LINE, NO_WORD, VALUE, Label

_REACH = 80  # bytes between a name and its value
_NAME = searcher(rf"(?i)[\w.-]*(?:{names.STEMS})[\w.-]*")
_WORD_BEFORE = re.compile(rb"[A-Za-z]{1,12} $")
# After these, a weak value is mostly the name of an object or of an audience.
_NAMES_OBJECTS = re.compile(rb"(?i).*(?:secret|credentials)|token")
# As in "password for deploy: …" and "key (hex) = …", where the sign belongs to the name.
_QUALIFIER = re.compile(
    rb""" ?(?:(?:is \w+ed )?(?:for|of|from) [^=\n]{1,60}|\([^()\n]{1,30}\)) ?(?::| =|=>| is) ["']?"""
    rb"|[^\n]{0,60}:\s*\n\s*"
)
_SCHEME = re.compile(rb"""["']?[:=] ?["']?[A-Za-z]{3,20}(?= )""")
_FILLER = re.compile(rb"(?i)[.*#~\d-]+|0x\w+|string|str|text|char|varchar|bytes|value|sensitive|s")
# A word that quotes, a table or a blank line set apart, with only marks and types before it.
_SET_APART = re.compile(
    rb"""(?:[\s\]"'=>:(),\d]|string|0x\w{1,16}){0,30}?(?:[ (]["']|\r?\n\r?\n| \| | \xe2\x94\x82 )(\w+)"""
    rb"""(?=["'][^:]|["']?\r?$| \|| \xe2\x94\x82)""",
    re.MULTILINE,
)
_ABOUT_A_SECRET = searcher(
    r"(?i)passw|secret|credential|(?:api|hmac|private|access|signing|encryption).?key|api.?token|_token"
    r"|parameter|securestring"
)
_QUOTED = re.compile(rb"['\"\[(](?:[a-z]{2,30}:)?([\w.!@#$%*-]{8,100})['\"\])]| ([\w.!@#$%*-]{8,100})\([A-Z]")


def after_names(data: bytes) -> Iterator[Span]:
    """The first value after a telling name that is no word, whatever stands between the two."""
    done = 0
    for match in _NAME.finditer(data):
        start, end = match.span()
        end = start + len(data[start:end].partition(b"..")[0])  # dots may lead from a name to its value
        start = max(start, end - names.LONGEST)
        spelled = data[start:end]
        if data.startswith(b"@", end):
            continue  # a module and its version
        if end <= done or not (name := names.read(spelled)) or words.is_in_an_arn(data, start):
            continue
        if name.alone and (word := _WORD_BEFORE.search(data[max(0, start - 13) : start])):
            name = names.read(word[0] + spelled)  # "API key", "next token"
        if not (name and name.ends and name.kind in ("password", "secret", "authorization")):
            continue
        if name.kind == "authorization" and (scheme := _SCHEME.match(data, end)):
            end = scheme.end()
        if span := _first_value(data, end, may_be_weak=not _NAMES_OBJECTS.fullmatch(spelled)):
            done = span[1]
            yield span


def _first_value(data: bytes, at: int, *, may_be_weak: bool) -> Span | None:
    """The weaker a value looks, the more directly the name must lead to it."""
    if may_be_weak and (alone := _SET_APART.match(data, at, at + _REACH)) and _is_a_word(alone[1]):
        return alone.span(1)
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
    """A value that a line about a secret or about parameters quotes with no name."""
    done = 0
    for word in _ABOUT_A_SECRET.finditer(data):
        at, about_a_password = word.start(), word.group().lower().startswith((b"passw", b"param", b"secure"))
        first = max(done, data.rfind(b"\n", max(0, at - LINE), at), at - LINE)
        done = at + len(data[at : at + LINE].partition(b"\n")[0])
        # A validator names the field on one line, and quotes its value on the next.
        for match in _QUOTED.finditer(data, first, at + LINE):
            start, end = match.span(match.lastindex or 0)
            label, found = Label.before(data, match.start() + 1), look(data[start:end])
            if start > done and not label.word.endswith(b"value"):
                continue
            # A weak one is more often the name of a user, a host or a Secret.
            if found and found != "weak":
                counts = label.says_nothing
            elif found:
                counts = about_a_password and (label.introduces or not label.word)
            else:
                counts = about_a_password and label.introduces and _is_a_word(data[start:end])
            if counts:
                yield start, end


def _is_a_word(value: bytes) -> bool:
    return could_be_a_password(value) and not (
        NO_VALUE.fullmatch(value) or _NAME.search(value) or b"_" in value
    )
