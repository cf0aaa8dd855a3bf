"""Cuts a possible value out of text whose notation is unknown, and reads the word before it."""

import re
from dataclasses import dataclass

from backends.redaction.spans import Span

CHARACTER = r"[\w+/.!$%^*~@#&?-]"
LONGEST = 4096
LINE = 200  # bytes on either side of a value that say what its line is about
VALUE = re.compile(rb"%b{1,%d}(?:={1,2}(?![\w\"'\[({]))?" % (CHARACTER.encode(), LONGEST))
# Every value that has a look holds one of these, and most words do not.
NO_WORD = re.compile(rb"[A-Za-z]\d|\d[A-Za-z]|[a-z][A-Z]|[A-Za-z][-_.!@#$%^&*]\d|[a-z][-.][a-z]+[-.][a-z]")
GOES_ON = re.compile(rb" (?:[a-z]{2,}|ID)(?:[\s.,]|:(?!//)|$)|:")  # after a word of a sentence
# These name a secret only if its value looks like one.
HINTS = r"code|sid|session|ticket|salt|seed|pin|otp|licen[cs]e|community|signature|encrypt\w*"
# These only lead from a name to its value.
LINKS = re.compile(rb"(?i)is|was|has|been|now|(?:re)?set|changed|rotated|updated|generated|to|from|as|of|be")

_INTRODUCES = re.compile(
    rb"(?i).*value|got|expected|given|provided|entered|received|supplied|sent|tried|input|text|.*str(?:ing)?|fill|type"
    rb"|(?:pars|convert|decod|try|send|typ)ing|echo|printf"
)
_SAYS_NOTHING = re.compile(
    rb"(?i)with|using|used?|and|but|not|args?|argv|params?|parameters?|data|payload|\w|.*[\x80-\xff].*"
    rb"|(?:.*[._-])?(?:old|new|key|dsn|%b)" % HINTS.encode()
)
_IDENTIFIES = re.compile(
    rb"(?i)for|at|in|on|.*(?:(?<!val)(?<!\bs)ids?|etag|hash|sha\d*|h1|md5|digest|sum|fingerprint|thumbprint"
    rb"|trace|span|req(?:uest)?|nonce|state|cursor|name|user|node|cluster|version|revision|commit|bean|class"
    rb"|tenant|account|client|customer|jti|sub|serial|order|upload|document|message|job|task|run|index|shard"
    rb"|item|object|event|transaction|reference|ref|filter|member|consumer|worker|stream|record|device)"
)
_PREFIXED_ID = re.compile(rb"[a-z]{1,8}_[A-Za-z0-9]{10,}|sha\d+-.*")  # cus_Nq3Xk9Lm2Zp8Wv
_LOGS_IN = re.compile(
    rb"(?i)pass|secret|cred|auth|token|log ?[io]n|connect|unseal|bind|param|userinfo|userlist|PDO"
)
_LABEL = re.compile(rb"([A-Za-z\x80-\xff][\w\x80-\xff.-]*)\\?[\"'\]]?( ?[:=] ?| |\()?[\\\"'\[(<]{0,4}$")
_PATH = re.compile(rb"/*(?:[a-z][a-z._-]*\d{0,4}/)*")
_SHORT_FLAG = re.compile(rb" -[A-Za-z]")
_NEXT_FIELD = re.compile(rb"[&?][\w.-]+=?$")
_HOST = re.compile(rb"@(?:[a-z][a-z0-9-]+(?:\.[a-z0-9-]+)*|[A-Z][A-Z0-9_]{3,})(?:/[^@]*)?$")
_NOISE_BEFORE = re.compile(rb"(%b+)[;:|<>(){}\[\],]{1,2}$" % CHARACTER.encode())
_NOISE_AFTER = re.compile(rb"[;:|=<>(){}\[\],]{1,2}(%b+)" % CHARACTER.encode())
_PLAIN = re.compile(rb"[\W\d_]*(?:[a-z\d\W_]*|[A-Z\d\W_]*|(?>(?:[A-Z]*+[a-z]{2,}+[\W\d_]*+)+)[A-Z]*\d*)")
_MOST_PIECES = 4


@dataclass(frozen=True)
class Label:
    """The word before a value, and what joins the two. Both are empty if there is none."""

    word: bytes = b""
    joint: bytes = b""

    @classmethod
    def before(cls, data: bytes, at: int, earliest: int = 0) -> "Label":
        found = _LABEL.search(data[max(earliest, at - 40) : at])
        return cls(found[1], found[2] or b"") if found and found[0] != found[1] else cls()

    @property
    def introduces(self) -> bool:
        """As "got" does, whatever the value is."""
        return bool(_INTRODUCES.fullmatch(self.word))

    @property
    def says_nothing(self) -> bool:
        vague = LINKS.fullmatch(self.word) or _SAYS_NOTHING.fullmatch(self.word)
        return bool(not self.word or vague or self.introduces)

    def identifies(self, value: bytes) -> bool:
        """Whether the value is an id, which an engineer needs to read."""
        return bool(_PREFIXED_ID.fullmatch(value) or _IDENTIFIES.fullmatch(self.word))


def trimmed(data: bytes, start: int, end: int) -> Span:
    """Without a path, a flag or dots before it, and without a host, a field or a full stop after it."""
    if (path := _PATH.match(data, start, end)) and b"/" in path[0][1:]:
        start = path.end()
    elif data.startswith(b"/", start) and data[start - 1 : start].isalpha():
        start += 1
    if _SHORT_FLAG.match(data, max(0, start - 1)):
        start += 2
    if data[start - 1 : start] == b"\\" and data[start : start + 1] in b"nrt":
        start += 1
    if (field := _NEXT_FIELD.search(data, start, end)) and b"=" in data[end - 1 : end + 1]:
        end = field.start()
    elif data[start - 1 : start] in (b":", b"/") and (host := _HOST.search(data, start, end)):
        end = host.start()
    value = data[start:end].rstrip(b".")
    return start + len(value) - len(value.lstrip(b".")), start + len(value)


def whole(data: bytes, span: Span) -> Span:
    """A generated password may hold brackets and signs, so take in the noise on either side of a guess."""
    start, end = span
    for _ in range(_MOST_PIECES):
        if (left := _NOISE_BEFORE.search(data, max(0, start - 40), start)) and not _PLAIN.fullmatch(left[1]):
            start = left.start()
        elif (right := _NOISE_AFTER.match(data, end, end + 40)) and not _PLAIN.fullmatch(right[1]):
            end = right.end()
        else:
            break
    return start, end


def is_in_an_arn(data: bytes, at: int) -> bool:
    return b"arn:" in data[max(0, at - LINE) : at].rpartition(b" ")[2]


def is_about_logging_in(data: bytes, start: int, end: int) -> bool:
    """The line of a value. `auth:` does not count, since it is as often a service's name."""
    before = data[max(0, start - LINE) : start].rpartition(b"\n")[2]
    return bool(_LOGS_IN.search(before.replace(b"auth:", b"") + data[end : end + LINE].partition(b"\n")[0]))
