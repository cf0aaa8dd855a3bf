"""Secrets in notations that no rule knows. The less a value's surroundings tell, the more its look must."""

import re
from collections.abc import Iterator

from backends.redaction import names
from backends.redaction.looks import UUID, look
from backends.redaction.spans import MARK, Span, searcher

_REACH = 80  # bytes between a name and its value
_LINE = 200  # bytes on either side of a value that say what its line is about
_LONGEST = 4096
_C = r"[\w+/.!$%^*~@#&-]"  # what a value is made of
_VALUE = re.compile(rb"%b{1,%d}(?:={1,2}(?![\w\"'\[({]))?" % (_C.encode(), _LONGEST))
# Only a value that mixes cases, digits or symbols can go by its look alone.
_MIXED = searcher(
    rf"{_C}*(?:[a-z\d][A-Z]{_C}*[a-z]|[a-z]{_C}*[A-Z\d][A-Z]|[A-Z]{_C}*[a-z]\d+[A-Za-z]|[A-Z]\d+[a-z]"
    rf"|[a-z]\d[a-z]{_C}*[A-Z!@#$%^&*]|[A-Za-z]\d+[!@#$%^&*]|[A-Za-z][!@#$%^&*]{_C}*\d){_C}*={{0,2}}"
)
_NAME = searcher(rf"(?i)[\w.-]*(?:{names.STEMS})[\w.-]*")
_NO_WORD = re.compile(rb"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]|[A-Za-z][-_!@#$%^&*]\d")
_WORD_BEFORE = re.compile(rb"[A-Za-z]{1,12} $")
# These, and names in other scripts, name a secret only if its value looks like one.
_HINTS = r"code|sid|session|ticket|salt|seed|pin|otp|licen[cs]e|community|signature"
# Where a password stands by its position: after a user's name, or after a protocol's verb.
_LEAD = (
    rf"(?i:\b(?:{_HINTS})|[\x80-\xff]+\w*)\\?[\"']? ?[:=] ?\\?[\"']?"
    r"|[A-Za-z]\\?[\"'](?:, ?| )\\?[\"']"
    r"|\b(?:AUTH|LOGIN)\b(?: [a-z][\w.@-]{0,30})? |[\s'\"\[(][a-z][\w.-]{1,30}:"
)
_LEADS_IN = re.compile(_LEAD.encode())
_IN_PLACE = searcher(rf"(?:{_LEAD}){_C}*(?:[A-Za-z!@#$%^&*_-]\d|\d[A-Za-z]|[a-z][A-Z])")
_QUOTED_OPAQUE = re.compile(rb"['\"\[( ][0-9a-f]{20,}['\"\]()]")
_PATH = re.compile(rb"/*(?:[a-z][a-z._-]*\d{0,4}/)*")
_NEXT_FIELD = re.compile(rb"&[\w.-]+=?$")
_HOST = re.compile(rb"@[a-z][a-z0-9-]+(?:\.[a-z0-9-]+)*(?:/[^@]*)?$")
_LABEL = re.compile(rb"([A-Za-z\x80-\xff][\w\x80-\xff.-]*)\\?[\"'\]]?( ?[:=] ?| |\()?[\\\"'\[(<]{0,4}$")
_SAYS_NOTHING = re.compile(
    rb"(?i)with|using|used?|is|was|to|from|as|and|got|expected|but|not|sent|tried|trying|provided|given"
    rb"|entered|received|parsing|echo|string|str|text|args?|argv|params?|parameters?|data|payload|input|\w"
    rb"|(?:.*[._-])?(?:value|old|new|key|dsn|%b)|.*[\x80-\xff].*" % _HINTS.encode()
)
_IDENTIFIES = re.compile(
    rb"(?i).*(?:(?<!val)(?<!\bs)ids?|etag|hash|sha\d*|h1|md5|digest|sum|fingerprint|thumbprint|trace|req(?:uest)?"
    rb"|nonce|state|cursor|name|user|node|cluster|version|revision|commit|bean|class|tenant|account|client"
    rb"|customer|jti|sub|serial)"
)
_PREFIXED_ID = re.compile(rb"[a-z]{1,8}_[A-Za-z0-9]+|sha\d+-.*")  # cus_Nq3Xk9Lm2Zp8Wv
_LOGS_IN = re.compile(rb"(?i)pass|secret|cred|auth|token|log ?[io]n|connect|unseal|bind|param|userinfo|PDO")
_ABOUT_A_SECRET = searcher(r"(?i)passw|secret|credential|api.?(?:key|token)|parameter")
_TYPES = frozenset(b"string str text char varchar bytes value sensitive s".split())


def after_names(data: bytes) -> Iterator[Span]:
    """The first value after a telling name that is no word, whatever stands between the two."""
    done = 0
    for match in _NAME.finditer(data):
        # Dots may lead from a name to its value, as in a table of contents.
        start, end = match.span()
        end = start + len(data[start:end].partition(b"..")[0])
        start = max(start, end - names.LONGEST)
        if end <= done or not (name := names.read(data[start:end])) or _in_an_arn(data, start):
            continue
        if name.alone and (word := _WORD_BEFORE.search(data[max(0, start - 13) : start])):
            name = names.read(word[0] + data[start:end])  # "API key", "next token"
        if not (name and name.ends and name.kind in ("password", "secret", "authorization")):
            continue
        if span := _first_value(data, end, is_password=name.kind == "password"):
            done = span[1]
            yield span


def _first_value(data: bytes, at: int, *, is_password: bool) -> Span | None:
    """A value on the next line counts only if nothing but the name ends this one."""
    if not _NO_WORD.search(data, at, at + _REACH + 8):
        return None
    adjacent, before = True, at
    for match in _VALUE.finditer(data, at, at + _REACH):
        gap, whole = data[before : match.start()], _VALUE.match(data, match.start()) or match
        if data.startswith(MARK, match.start() - 1) or (b"\n" in gap and not adjacent):
            return None
        if (len(whole[0]) >= 6 and not whole[0].isalpha()) or _NO_WORD.search(whole[0]):
            span = _trimmed(data, *whole.span())
            if _is_the_value(data, span, at, gap, adjacent=adjacent, is_password=is_password):
                return span
        adjacent &= not whole[0].strip(b".-*#~0123456789") or whole[0].lower() in _TYPES
        before = whole.end()
    return None


def _is_the_value(
    data: bytes, span: Span, name_end: int, gap: bytes, *, adjacent: bool, is_password: bool
) -> bool:
    value = data[span[0] : span[1]]
    if not (found := look(value)):
        return False
    label = _label(data, span[0], name_end)
    if _is_an_id(value, label):
        return False
    if found in ("random", "composed"):
        return True
    # As in "password for deploy: …", where the colon belongs to the name.
    answers = label and label[2] == b": " and data.startswith(b" for ", name_end)
    if not (adjacent or answers or (label and _SAYS_NOTHING.fullmatch(label[1]))):
        return False
    if found == "opaque":
        return gap != b" " or not UUID.fullmatch(value)
    return is_password and b"\n" not in gap and data[span[0] - 1 : span[0]] != b"/"


def by_position(data: bytes) -> Iterator[Span]:
    """A value that is no word, where a login has its password, or after a name that only hints at one."""
    for match in _IN_PLACE.finditer(data):
        leading = _LEADS_IN.match(data, *match.span())
        if not (leading and (value := _VALUE.match(data, leading.end()))):
            continue
        start, end = _trimmed(data, *value.span())
        if not (found := look(data[start:end])) or start > value.start() or UUID.fullmatch(data, start, end):
            continue
        lead = leading[0]
        is_argument, is_login = lead[1:2] in b"\"'\\", lead[:1] in b" \t\n'\"[(" and lead.endswith(b":")
        if is_argument or is_login:
            logs_in = _LOGS_IN.search(_line_around(data, start, end).replace(b"auth:", b""))
            named = is_login and (_IDENTIFIES.fullmatch(lead[1:-1]) or data.startswith(b":", end))
            if logs_in and not named and (found != "numbered" or (is_argument and data[start:end].isalnum())):
                yield start, end
        elif found != "numbered" or lead.startswith((b"AUTH", b"LOGIN")):
            yield start, end


def by_looks(data: bytes) -> Iterator[Span]:
    """A random value that nothing names, and on a line about logging in, a composed one too."""
    for match in _MIXED.finditer(data):
        start, end = match.span()
        if not 8 <= end - start <= _LONGEST:
            continue
        start, end = _trimmed(data, start, end)
        if (found := look(data[start:end])) not in ("random", "composed"):
            continue
        label = _label(data, start, 0)
        if _is_an_id(data[start:end], label) or (label and names.is_plain(label[1])):
            continue
        unnamed = not label or bool(_SAYS_NOTHING.fullmatch(label[1])) or label[2] == b":"
        if (data[start - 1 : start] == b"/" and not data.startswith(b"//", start - 2)) or _in_an_arn(
            data, start
        ):
            continue  # a part of a path
        is_a_field = label is not None and b"=" in (label[2] or b"") and not unnamed
        is_enough = unnamed and (found == "random" or not label)
        if is_enough or (not is_a_field and _LOGS_IN.search(_line_around(data, start, end))):
            yield start, end


def quoted_hashes(data: bytes) -> Iterator[Span]:
    """What could be a hash, where a line about a secret or about parameters quotes it with no name."""
    done = 0
    for word in _ABOUT_A_SECRET.finditer(data):
        at = word.start()
        first = max(done, data.rfind(b"\n", max(0, at - _LINE), at), at - _LINE)
        done = at + len(data[at : at + _LINE].partition(b"\n")[0])
        for match in _QUOTED_OPAQUE.finditer(data, first, done):
            start, end = match.start() + 1, match.end() - 1
            label = _label(data, start, 0)
            if (not label or _SAYS_NOTHING.fullmatch(label[1])) and look(data[start:end]):
                yield start, end


def repeated(data: bytes, spans: list[Span]) -> Iterator[Span]:
    """An error often quotes a part of a secret again, as a parser does with a URL that it cannot read."""
    for start, end in spans:
        for part in re.split(rb"[#?/:@]", data[start:end]) if end - start < 200 else ():
            if (at := data.find(part, end, end + 300)) >= 0 and look(part):
                yield at, at + len(part)


def _is_an_id(value: bytes, label: re.Match[bytes] | None) -> bool:
    return bool(_PREFIXED_ID.fullmatch(value) or (label and _IDENTIFIES.fullmatch(label[1])))


def _in_an_arn(data: bytes, at: int) -> bool:
    return b"arn:" in data[max(0, at - _REACH) : at].rpartition(b" ")[2]


def _line_around(data: bytes, start: int, end: int) -> bytes:
    return (
        data[max(0, start - _LINE) : start].rpartition(b"\n")[2] + data[end : end + _LINE].partition(b"\n")[0]
    )


def _trimmed(data: bytes, start: int, end: int) -> Span:
    """Without a path or dots before it, and without a host, the next field or a full stop after it."""
    if (path := _PATH.match(data, start, end)) and b"/" in path[0][1:]:
        start = path.end()
    if data[start - 1 : start] == b"\\" and data[start : start + 1] in b"nrt":
        start += 1
    if (field := _NEXT_FIELD.search(data, start, end)) and b"=" in data[end - 1 : end + 1]:
        end = field.start()
    elif data[start - 1 : start] in (b":", b"/") and (host := _HOST.search(data, start, end)):
        end = host.start()
    value = data[start:end].rstrip(b".")
    return start + len(value) - len(value.lstrip(b".")), start + len(value)


def _label(data: bytes, start: int, earliest: int) -> re.Match[bytes] | None:
    """The word before a value, and what joins the two."""
    found = _LABEL.search(data[max(earliest, start - 40) : start])
    return found if found and found[0] != found[1] else None
