"""What a value looks like, apart from whatever names it."""

import re
from functools import lru_cache
from typing import Literal

# `random` is mixed-case noise, and `composed` is how people make passwords: Winter2024! or s3cr3t-Pa55.
# `opaque` could be a hash or an id. `weak`, such as hunter2 or blue-velvet-harbor, could be a name.
Look = Literal["random", "composed", "opaque", "weak"]

_LONGEST_HEAD = 120
_WORDS = re.compile(rb"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")
_UNSPEAKABLE = re.compile(rb"(?i)^[^aeiouy]+$|[^aeiouy]{5}|q[^ul]|[jxz][^aeiouyptmwcs]")
_CAMEL_CASE = re.compile(rb"(?:[A-Z]{2,}+\d{1,3})?(?>(?:[A-Z]*+[a-z]{2,}+)+)[A-Z]*\d*")
_ODD_CASE = re.compile(rb"[a-z][A-Z]{2,}[a-z]?[A-Z]|[A-Z][a-z][A-Z][a-z]?[A-Z]|[a-z][A-Z]$")
_LONG_WORD = re.compile(rb"[A-Za-z]\w{7,}")
_ENGLISH = re.compile(
    rb".*(?:ed|ing|[st]ions?|ures?|ments?|ness|[ai]ble|it(?:y|ies)|ive|[ae]nce|ous|ly|match|name|word|out)|[^a-z]*"
)
_CLASSES = tuple(map(re.compile, (rb"[a-z]", rb"[A-Z]", rb"\d")))
_SYMBOL = re.compile(rb"[!@#$%^&*?]")
_DIGIT_FOR_A_LETTER = re.compile(rb"(?<=[A-Za-z])[013457@$](?=[a-z])")
_KNOWN = re.compile(
    rb"[\w.+-]+@[a-z0-9-]+(?:\.[a-z0-9-]+)+"  # An address
    rb"|[\w.$/]+@[0-9a-f]{5,16}|[\w.]+(?:\$+\w+)+(?:[./][\w$]+)*"  # What Java calls objects and inner classes
    rb"|\*?[a-z][a-z\d./-]*\.[A-Z][A-Za-z]+"  # A type in Go
    rb"|[\w./-]+[@#]v?\d[\w.+-]*|[\w./-]+@sha\d+"  # A version, or an issue's number
    rb"|\d{4}-\d\d-\d\d.*|[\d.]+[a-zA-Z]{1,3}(?:/s)?|0x[0-9a-fA-F]+"  # A time, an amount, an address
    rb"|[a-z]+(?:\.[a-z][a-z\d]*)+(?:\.[A-Z][\w$]*)+(?:\.[\w$]+)?"  # A class or a method in Java
    rb"|.*\*{4}.*"  # Masked already
    rb"|(?:[\w./+-]*%[0-9A-F]{2})+[a-z\d./+_-]*"  # Ordinary text, URL-encoded
)
UUID = re.compile(rb"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WEAK = re.compile(
    rb"[A-Za-z][A-Za-z._-]{2,}\d[\w-]*|[A-Za-z]{3,}(?:[-.][A-Za-z]{3,}){2,}"
    rb"|[A-Za-z]{3,}(?:[-._][A-Za-z]{2,})*[-._]\d{1,4}|[A-Z][a-z]?[013457][a-z]{2,}[\w.-]*"
)


def look(value: bytes) -> Look | None:
    return _look(value[:_LONGEST_HEAD])


@lru_cache(maxsize=8192)
def _look(value: bytes) -> Look | None:
    lower, upper, digit = (bool(each.search(value)) for each in _CLASSES)
    if len(value) < 6 or not (lower or upper) or _KNOWN.fullmatch(value):
        return None
    letters = len(re.sub(rb"[^A-Za-z]", b"", value))
    spoken = sum(len(word) for word in _WORDS.findall(value) if not _UNSPEAKABLE.search(word))
    # The names of classes and objects are mostly words, with a digit or two at most.
    is_noise = spoken < letters * (0.7 if digit or _SYMBOL.search(value) or _ODD_CASE.search(value) else 0.45)
    # A tag such as JIRA-12-a1b2c3d has both cases too, but no part of it jumbles them.
    is_jumbled = not all(map(_is_orderly, re.split(rb"[-_.+/]", value)))
    is_jumbled = is_jumbled and not _is_a_class(value)
    if is_jumbled and lower and upper and is_noise and len(value) >= 12:
        return "random"
    if len(value) >= 8 and lower and (digit or upper):
        disguised = len(_DIGIT_FOR_A_LETTER.findall(value)) >= 2 and upper
        if (digit and _SYMBOL.search(value)) or (
            is_jumbled and (disguised or (digit and upper and is_noise))
        ):
            return "composed"
    if UUID.fullmatch(value) or (digit and len(value) >= 16 and value.isalnum() and not (lower and upper)):
        return "opaque"
    return "weak" if _WEAK.fullmatch(value) else None


def could_be_a_password(word: bytes) -> bool:
    """For a word with no look, in a place where only a password or a part of a sentence can stand."""
    return bool(_LONG_WORD.fullmatch(word)) and not _ENGLISH.fullmatch(word)


def _is_a_class(value: bytes) -> bool:
    """Such as PyJWKClientError, which is mostly capitalised words."""
    spoken = [each for each in re.findall(rb"[A-Z][a-z]{2,}", value) if not _UNSPEAKABLE.search(each)]
    return value.isalnum() and len(spoken) > 1 and sum(map(len, spoken)) > 0.55 * len(value)


def _is_orderly(part: bytes) -> bool:
    if part in (part.lower(), part.upper()):
        return True
    return bool(_CAMEL_CASE.fullmatch(part)) and not any(
        map(_UNSPEAKABLE.search, re.findall(rb"[A-Z]?[a-z]{2,}", part))
    )
