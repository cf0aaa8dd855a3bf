"""Values that stand where a secret could, and are plainly something else."""

import base64
import re

from backends.redaction.looks import look
from backends.redaction.names import Name

WORD = re.compile(rb"[A-Za-z][a-z]*+(?>(?:[-_'/][a-z]++)*)|\d{1,5}(?:/\d+|\.\d+)?(?:%|[a-z]{1,2})?")
TAG = re.compile(rb"v?\d++(?>(?:\.\d++)+)[\w.+-]*+(?:@sha256:\w+)?|v\d+|latest|\d{1,5}")
NO_VALUE = re.compile(
    rb"(?i)|true|false|yes|no|on|off|ok|null|nil|none|undefined|empty|unset|set|not|is|a|an|the|missing"
    rb"|required|invalid|expired|incorrect|wrong|valid|unknown|denied|failed|error|enabled|disabled|must"
    rb"|cannot|too|malformed"
    rb"|unavailable|unreachable|unauthorized|forbidden|revoked|rejected|unchanged|timeout|and|or|to|for|in|with|was|has|can|may|flag|option|requires|needs"
    rb"|\*+|<[a-z _-]+>?|\$\{\w+\}?|\$\(\w+\)?|[{\[(=?.<>`]+|\$\d\d?|%s|\[filtered\]?"
    rb"|(?:true|false),\w+:.*"  # In a Go struct, with no space before the next field
)
_STATE = re.compile(rb"(?:[A-Z][a-z]{2,}+){2,}")
_CODE = re.compile(
    rb"[a-z_.]+\([a-z_]*"  # A call, in a stack trace's line of source
    rb"|[a-z][a-z-]*(?:/[a-z]+(?:[-_][a-z]+)*)+"  # A namespace and a name, or a path in a vault
    rb"|(?:[a-z]+_)*(?:invalid|expired|revoked|missing|denied|inactive|not)(?:_[a-z]+)*"  # An error code
)
_PATH = re.compile(rb"[.~]?(?:/[a-z_.][a-z0-9_.-]*+){2,}|arn:aws\S+|https?://[\w.:/-]+")
_PHRASE = re.compile(rb"(?>(?>(?:[A-Za-z][a-z]*+|\d++|[A-Z]++)(?:[-_.:/]++|$))+)")  # orders-12, app.mode
_IDENTIFIER = re.compile(rb"(?>(?>[A-Z][a-z]++|[a-z]{2,}+|[A-Z]{2,}(?![a-z])|[vV]\d|[xX]|[-_.])+)")
_OBJECT = re.compile(rb"[a-z0-9][a-z0-9.-]*+(?>(?:[/:][a-z0-9.-]++)+)")  # shop/web-7d9f8, cart:12
_LOWER_CASE_ID = re.compile(rb"[a-z0-9][a-z0-9.:/@-]*")
_CAUSE = re.compile(rb"[A-Za-z]++(?>(?:[-_.'][A-Za-z]++)*)|[a-z]{1,6}\d{1,3}")  # timeout, NotFound, x509
_FAILED_TO = re.compile(
    rb"(?i)(?:\b(?:to|not|cannot|can't|couldn't|error|failed|while)"
    rb"(?: (?!for |with |using )[a-z'-]{1,20}){1,4} |/)$"
)
_FAILED = re.compile(rb"(?i)(?:fail(?:ed|ure)?|error|exception|invalid|unexpected|missing|bad):? $")
_GOES_ON = re.compile(rb":? (?:[A-Za-z(]+(?:[\s,.:;)}]|$)|[a-z]+\d+ [a-z])")
_NEW_PHRASE = re.compile(rb" (?:from|for|on|at|to|in|as|is|was|and|but|or|with|user\w*|host|via)\b")
_SOURCE = re.compile(
    rb"[a-z_]+(?:\.[a-zA-Z_]+)*[(\[].*|(?:self|this|[a-z_]*(?:conf|env|set|arg|opt)[a-z]*)\.[\w.]+"
)
_MESSAGE = re.compile(
    rb"(?i)(?:^| )(?:is|be|must|should|cannot|can't|does|may|required|too|not) .*\w|^\w+ is \w+$|can't be "
)


def is_a_cause(before: bytes, value: bytes, after: bytes) -> bool:
    """Errors are joined by colons, so in "could not read password: EOF" the name ends a clause."""
    if not _CAUSE.fullmatch(value) or (value[-1:].isdigit() and not after.startswith(b": ")):
        return False
    if len(value) >= 12 and look(value):
        return False
    goes_on = bool(_GOES_ON.match(after))
    # A plain YAML value may be several words too, but its key starts the line.
    if (
        goes_on
        and value.islower()
        and not _NEW_PHRASE.match(after)
        and (before.strip(b" \t+-") or is_a_message(value + after))
    ):
        return True
    return bool(_FAILED_TO.search(before)) or (
        goes_on and (after[:1] == b":" or bool(_FAILED.search(before)))
    )


def is_source_code(value: bytes) -> bool:
    """A stack trace quotes the line that reads a password, and not the password."""
    return bool(_SOURCE.fullmatch(value))


def is_a_state(value: bytes) -> bool:
    """What a sentence says of a setting: "DB_PASSWORD unchanged"."""
    return bool(
        NO_VALUE.fullmatch(value) or value.endswith((b"ed", b"ing", b"able", b"match", b"ure", b"tion"))
    )


def is_a_message(value: bytes) -> bool:
    """What a form says about a field: {"password": "is too short"}."""
    return bool(_MESSAGE.search(value))


def _fits(value: bytes, *shapes: re.Pattern[bytes]) -> bool:
    return any(each.fullmatch(value) for each in shapes)


def is_harmless(name: Name, value: bytes, *, in_sentence: bool = False) -> bool:
    """`in_sentence`: a colon comes before it, and more words after it."""
    is_word = bool(WORD.fullmatch(value))
    if name.kind == "password" and name.ends:
        return False
    if _fits(value, _CODE, _PATH):
        return True
    if name.kind == "rare":
        return len(value) < 16 or _describes_service(value) or _fits(value, _PHRASE, _IDENTIFIER, _OBJECT)
    if name.kind == "possible":
        return len(value) < 6 or _fits(value, _PHRASE, _OBJECT, TAG)
    if name.kind == "password":
        return is_word and (in_sentence or value[:1].isdigit())
    return (is_word and (in_sentence or value[:1].isdigit())) or bool(TAG.fullmatch(value))


def looks_generated(name: Name, value: bytes) -> bool:
    """For a value that only a space parts from its name, where most are the next word of a sentence."""
    if len(value) < 8 or b"****" in value or _fits(value, _PHRASE, _STATE, _CODE, _PATH, TAG):
        return False
    if re.search(rb"^(?:[(\[<{`]|--)|\w=[^=]|://", value) or name.kind == "rare":
        return False
    # "token 3f9c2ab" and "secret db-creds-7f9h2k" name things.
    is_noun = (name.alone and name.kind != "password") or not name.ends
    return not (is_noun and _LOWER_CASE_ID.fullmatch(value) and len(value) < 32)


def is_login(value: bytes) -> bool:
    try:
        decoded = base64.b64decode(value[: len(value) // 4 * 4], validate=True)
    except ValueError:
        return False
    return b":" in decoded and decoded.isascii()


def _describes_service(value: bytes) -> bool:
    """A state, version, commit or image after `auth:`, which is as often a service's name as a field's."""
    if _fits(value, _STATE, TAG):
        return True
    return b":" in value or not value.strip(b"0123456789abcdef-")
