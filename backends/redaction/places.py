"""Passwords that only their position gives away: after a user's name, a protocol's verb or a mere hint."""

import re
from collections.abc import Iterator
from typing import Literal

from backends.redaction import words
from backends.redaction.harmless import NO_VALUE
from backends.redaction.looks import UUID, Look, could_be_a_password, look
from backends.redaction.spans import Span, searcher
from backends.redaction.words import CHARACTER, HINTS, Label

_STRENGTHS = ("word", "weak", "opaque", "composed", "random")
_QUOTE = r"(?:\\?[\"'])"
_USER = rf"{_QUOTE}?[a-zA-Z][\w.@\\-]{{0,60}}{_QUOTE}?"
_SLACK = 80  # bytes that a lead may run past where RE2 ended it


class _Place:
    """What leads to a password, and the weakest value that counts as one there."""

    def __init__(self, lead: str, weakest: Look | Literal["word"], *, only_in_a_login: bool = False) -> None:
        # RE2 passes over most plain words, which spares a long log a step of Python for each.
        value = (
            rf"{CHARACTER}{{8}}" if weakest == "word" else rf"{CHARACTER}+(?:[\dA-Z]|[-.]{CHARACTER}+[-.])"
        )
        self.pattern = rf"(?:{lead}){value}"
        self._finder, self._lead = (
            searcher(self.pattern),
            re.compile(rf"(?:{lead})(?={CHARACTER}{{8}})".encode()),
        )
        self._enough, self._only_in_a_login = _STRENGTHS[_STRENGTHS.index(weakest) :], only_in_a_login

    def values(self, data: bytes) -> Iterator[Span]:
        for match in self._finder.finditer(data):
            lead = self._lead.match(data, match.start(), match.end() + _SLACK)
            value = words.VALUE.match(data, lead.end()) if lead else None
            if not value or ("word" not in self._enough and not words.NO_WORD.search(value[0], 0, _SLACK)):
                continue
            start, end = words.trimmed(data, *value.span())
            text = data[start:end]
            in_a_sentence = data[start - 1 : start] == b" " and words.GOES_ON.match(data, end)
            is_word = could_be_a_password(text) and not (in_a_sentence or NO_VALUE.fullmatch(text))
            counts = start == value.start() and (look(text) or (is_word and "word")) in self._enough
            if counts and not (self._only_in_a_login and _is_something_else(data, start, end)):
                yield start, end


def _is_something_else(data: bytes, start: int, end: int) -> bool:
    label, is_a_key = Label.before(data, start), data.startswith((b":", b'":'), end)
    is_an_id = UUID.fullmatch(data, start, end) or (label.joint == b":" and label.identifies(b""))
    return bool(is_a_key or is_an_id) or not words.is_about_logging_in(data, start, end)


_PLACES = (
    # A name that only hints, a name in another script, and an address that is its own key
    _Place(rf"(?i:(?:\b|_)(?:{HINTS})){_QUOTE}? ?[:=] ?{_QUOTE}?", "opaque"),
    _Place(rf"(?i:\b(?:pin|otp)|_auth|[\x80-\xff]+\w*){_QUOTE}? ?[:=] ?{_QUOTE}?", "weak"),
    _Place(r"(?i:/(?:web)?hooks?|/invit\w+|/reset|/verify|/share)(?:/[\w-]{1,12})?/", "opaque"),
    # Protocols and config files
    _Place(rf"\b(?:AUTH|PASS){_QUOTE}? {_QUOTE}?", "word"),
    _Place(rf"\b(?:AUTH|LOGIN|IDENTIFY){_QUOTE}? {_USER} {_QUOTE}?", "word"),
    _Place(
        rf"(?i:\b(?:user(?:name)?|login)[ =]{_USER},?(?: \w{{1,12}}){{0,2}}? (?:password|secret|pass) )"
        rf"(?:\d )?{_QUOTE}?",
        "word",
    ),
    _Place(r"[\w.*-]:[\d*]{1,5}:[\w*-]{1,30}:\w{1,30}:", "word"),  # host:port:database:user:
    # Any program's command line that names a user
    _Place(r"(?i:\b(?:login|unseal|identify) )", "composed"),
    _Place(rf"(?i:\b(?:login|credentials|creds)(?::| are| is)? {_USER} / )", "word"),
    _Place(rf"(?i:\b(?:auth|login|credentials?)[ =]){_USER}:", "word"),
    _Place(rf"\b(?:echo|printf)(?: -n)? {_QUOTE}?(?:[a-z]{{2,30}}:)?", "word", only_in_a_login=True),
    _Place(rf" (?:-[uU]|--user(?:name)?)[ =]?\S{{1,80}}(?: \S{{1,60}}){{0,4}}? -[pPw] {_QUOTE}?", "word"),
    _Place(rf" (?:-u|-U|--user|--auth|-a)[ =]{_USER}[,:%]|/user:{_USER} ", "word"),
    # The arguments of a call, and user:password
    _Place(
        rf"(?i:(?:auth|login|credentials?|bind)\w{{0,20}}{_QUOTE}? ?[=:]? ?[(\[]b?{_USER}), ?b?{_QUOTE}",
        "word",
    ),
    _Place(
        rf"(?i:construct|connect)\w{{0,20}}\({_QUOTE}[^\n'\"]{{1,200}}{_QUOTE}, ?{_USER}, ?{_QUOTE}", "word"
    ),
    _Place(rf"[A-Za-z.]{_QUOTE}(?:, ?| )b?{_QUOTE}", "weak", only_in_a_login=True),
    _Place(r"[\s'\"\[(][a-z][\w.-]{1,30}:", "opaque", only_in_a_login=True),
)
_ANY = searcher("|".join(each.pattern for each in _PLACES))


def passwords(data: bytes) -> Iterator[Span]:
    for place in _PLACES if _ANY.search(data) else ():
        yield from place.values(data)
