"""Secrets in notations that no rule knows. The less a value's surroundings tell, the more its look must."""

import re
from collections.abc import Iterator

from backends.redaction import names
from backends.redaction.harmless import NO_VALUE
from backends.redaction.looks import UUID, look
from backends.redaction.spans import MARK, Span, searcher

_REACH = 80  # bytes between a name and its value
_LINE = 200  # bytes on either side of a value that say what its line is about
_LONGEST = 4096
_C = r"[\w+/.!$%^*~@#&?-]"  # what a value is made of
_VALUE = re.compile(rb"%b{1,%d}(?:={1,2}(?![\w\"'\[({]))?" % (_C.encode(), _LONGEST))
# Only a value that mixes cases, digits or symbols can go by its look alone.
_MIXED = searcher(
    rf"{_C}*(?:[a-z\d][A-Z]{_C}*[a-z]|[a-z]{_C}*[A-Z\d][A-Z]|[A-Z]{_C}*[a-z]\d+[A-Za-z]|[A-Z]\d+[a-z]"
    rf"|[a-z]\d[a-z]{_C}*[A-Z!@#$%^&*]|[A-Za-z]\d+[!@#$%^&*]|[A-Za-z][!@#$%^&*]{_C}*\d){_C}*={{0,2}}"
)
_NAME = searcher(rf"(?i)[\w.-]*(?:{names.STEMS})[\w.-]*")
_NO_WORD = re.compile(rb"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]|[A-Za-z][-_.!@#$%^&*]\d|[a-z][-.][a-z]+[-.][a-z]")
_WORD_BEFORE = re.compile(rb"[A-Za-z]{1,12} $")
# These, and names in other scripts, name a secret only if its value looks like one.
_HINTS = r"code|sid|session|ticket|salt|seed|pin|otp|licen[cs]e|community|signature"
_Q = r"\\?[\"']"
_USER = rf"(?:{_Q})?[a-zA-Z][\w.@\\-]{{0,60}}(?:{_Q})?"
# Where a password stands by its position. Each has the weakest value that counts there, and says whether its
# line must be about logging in.
_PLACES = (
    (rf"(?i:\b(?:{_HINTS}))(?:{_Q})? ?[:=] ?(?:{_Q})?", "opaque", False),
    (r"(?i:/(?:web)?hooks?|/invit\w+|/reset|/verify|/share)(?:/[\w-]{1,12})?/", "opaque", False),
    (rf"(?i:\b(?:pin|otp)|[\x80-\xff]+\w*)(?:{_Q})? ?[:=] ?(?:{_Q})?", "weak", False),
    (rf"\b(?:AUTH|PASS)(?:{_Q})? (?:{_Q})?", "word", False),
    (rf"\b(?:AUTH|LOGIN|IDENTIFY)(?:{_Q})? {_USER} (?:{_Q})?", "word", False),
    (rf"(?i:\b(?:login|unseal|identify) (?:{_USER} ?/ ?)?)", "composed", False),
    (
        rf"(?i:\b(?:user(?:name)?|login)[ =]{_USER},? (?:and |with )?(?:password|secret|pass) )(?:{_Q})?",
        "word",
        False,
    ),
    (rf" (?:-u|-U|--user|--auth|-a)[ =]{_USER}[,:%]", "word", False),
    (rf"(?i:(?:auth|login|credentials?|bind)\w{{0,20}} ?=? ?[(\[]b?{_USER}), ?b?{_Q}", "word", False),
    (rf"[A-Za-z]{_Q}(?:, ?| )b?{_Q}", "weak", True),
    (r"[\s'\"\[(][a-z][\w.-]{1,30}:", "opaque", True),
)
_STRENGTHS = ("word", "weak", "opaque", "composed", "random")
_LEADS = [
    (searcher(rf"(?:{lead}){_C}{{8}}"), re.compile(rf"(?:{lead})(?={_C}{{8}})".encode()), *rest)
    for lead, *rest in _PLACES
]
_A_WORD = re.compile(rb"[a-z]{8,}(?<!ed)(?<!ing)(?<!tion)(?<!ure)|[A-Z][a-z]+(?:[A-Z][a-z]+)+\d*")
_GOES_ON = re.compile(rb" (?:[a-z]{2,}|ID)[ :.,]|:")
_QUOTED = re.compile(rb"['\"\[(]([\w.!@#$%*-]{8,100})['\"\])]| ([\w.!@#$%*-]{8,100})\([A-Z]")
_PATH = re.compile(rb"/*(?:[a-z][a-z._-]*\d{0,4}/)*")
_NEXT_FIELD = re.compile(rb"[&?][\w.-]+=?$")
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
_PREFIXED_ID = re.compile(rb"[a-z]{1,8}_[A-Za-z0-9]{10,}|sha\d+-.*")  # cus_Nq3Xk9Lm2Zp8Wv
_LOGS_IN = re.compile(rb"(?i)pass|secret|cred|auth|token|log ?[io]n|connect|unseal|bind|param|userinfo|PDO")
_ABOUT_A_SECRET = searcher(r"(?i)passw|secret|credential|api.?(?:key|token)|parameter")
_QUALIFIER = re.compile(rb""" ?(?:(?:for|of|from) [^=\n]{1,60}|\([^()\n]{1,30}\)) ?(?::| =|=>| is) ["']?""")
_NOISE_BEFORE = re.compile(rb"(%b+)[;:|<>(){}\[\],]{1,2}$" % _C.encode())
_NOISE_AFTER = re.compile(rb"[;:|=<>(){}\[\],]{1,2}(%b+)" % _C.encode())
_PLAIN = re.compile(rb"[\W\d_]*(?:[a-z\d\W_]*|[A-Z\d\W_]*|(?>(?:[A-Z]*+[a-z]{2,}+[\W\d_]*+)+)[A-Z]*\d*)")
_VALUE_OF = re.compile(rb"(?i).*value|got|given|provided|entered|tried|parsing|input")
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
        is_a_name = (
            data[start:end].lower().endswith((b"secret", b"credentials"))
        )  # of an object that holds one
        if span := _first_value(
            data, end, may_be_weak=name.kind == "password" or not (name.alone or is_a_name)
        ):
            done = span[1]
            yield span


def _first_value(data: bytes, at: int, *, may_be_weak: bool) -> Span | None:
    """A value on the next line counts only if nothing but the name ends this one."""
    if not _NO_WORD.search(data, at, at + _REACH + 8):
        return None
    adjacent, before = True, at
    for match in _VALUE.finditer(data, at, at + _REACH):
        gap, entire = data[before : match.start()], _VALUE.match(data, match.start()) or match
        if data.startswith(MARK, match.start() - 1) or (b"\n" in gap and not adjacent):
            return None
        if (len(entire[0]) >= 6 and not entire[0].isalpha()) or _NO_WORD.search(entire[0]):
            span = _trimmed(data, *entire.span())
            if _is_the_value(data, span, at, gap, adjacent=adjacent, may_be_weak=may_be_weak):
                return span
        adjacent &= (
            not entire[0].strip(b".-*#~0123456789") or entire[0].lower() in _TYPES or entire[0][:2] == b"0x"
        )
        before = entire.end()
    return None


def _is_the_value(
    data: bytes, span: Span, name_end: int, gap: bytes, *, adjacent: bool, may_be_weak: bool
) -> bool:
    value = data[span[0] : span[1]]
    if not (found := look(value)):
        return False
    label = _label(data, span[0], name_end)
    if _is_an_id(value, label) and not adjacent:
        return False
    if found in ("random", "composed"):
        return True
    # As in "password for deploy: …" and "key (hex) = …", where the sign belongs to the name.
    answers = _QUALIFIER.fullmatch(data, name_end, span[0])
    if not (adjacent or answers or (label and _SAYS_NOTHING.fullmatch(label[1]))):
        return False
    if found == "opaque":
        return gap != b" " or not UUID.fullmatch(value)
    in_a_sentence = gap == b" " and _GOES_ON.match(data, span[1])
    return may_be_weak and not in_a_sentence and data[span[0] - 1 : span[0]] != b"/"


def by_position(data: bytes) -> Iterator[Span]:
    """A value where a login has its password, or after a name that only hints at one."""
    for finder, lead, weakest, needs_login in _LEADS:
        for match in finder.finditer(data):
            leading = lead.match(data, match.start(), match.end() + _REACH)
            value = _VALUE.match(data, leading.end()) if leading else None
            if not (leading and value) or (needs_login and not _NO_WORD.search(value[0], 0, _REACH)):
                continue
            start, end = _trimmed(data, *value.span())
            text, follows = data[start:end], _GOES_ON.match(data, end)
            found = look(text) or ("word" if _A_WORD.fullmatch(text) and not follows else None)
            if not found or _STRENGTHS.index(found) < _STRENGTHS.index(weakest) or NO_VALUE.fullmatch(text):
                continue
            named = (
                _IDENTIFIES.fullmatch(leading[0][1:-1])
                or data.startswith((b":", b'":'), end)
                or UUID.fullmatch(text)
            )
            logs_in = _LOGS_IN.search(_line_around(data, start, end).replace(b"auth:", b""))
            if start == value.start() and not (needs_login and (named or not logs_in)):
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


def quoted_values(data: bytes) -> Iterator[Span]:
    """A value that is no word, where a line about a secret or about parameters quotes it with no name."""
    done = 0
    for word in _ABOUT_A_SECRET.finditer(data):
        at = word.start()
        first = max(done, data.rfind(b"\n", max(0, at - _LINE), at), at - _LINE)
        done = at + len(data[at : at + _LINE].partition(b"\n")[0])
        for match in _QUOTED.finditer(data, first, done):
            start, end = match.span(match.lastindex or 0)
            label, found = _label(data, start, 0), look(data[start:end])
            # A weak one is more often the name of a user, a host or a Secret.
            may_be_weak = word.group().lower() in (b"passw", b"parameter") and (
                not label or _VALUE_OF.fullmatch(label[1])
            )
            if (
                found
                and (found != "weak" or may_be_weak)
                and (not label or _SAYS_NOTHING.fullmatch(label[1]))
            ):
                yield start, end


def whole(data: bytes, span: Span) -> Span:
    """A generated password may hold brackets and signs, so a guess takes in the noise on either side of it."""
    start, end = span
    while (left := _NOISE_BEFORE.search(data, max(0, start - 40), start)) and _is_noise(left[1]):
        start = left.start()
    while (right := _NOISE_AFTER.match(data, end, end + 40)) and _is_noise(right[1]):
        end = right.end()
    return start, end


def _is_noise(piece: bytes) -> bool:
    return not _PLAIN.fullmatch(piece)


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
