"""What every rule shares: spans of UTF-8 bytes, and their replacement."""

import re
from typing import Any

import re2

REDACTED = "[redacted]"
MARK = REDACTED.encode()
TIMESTAMP = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) ")

Span = tuple[int, int]


def searcher(pattern: str, *, utf8: bool = False) -> Any:
    """RE2, which searches in linear time. `re` is quicker to call, and only ever reads from a known place."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    if not utf8:
        options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(pattern.encode(), options)


# No alternative may read far ahead and then fail, or repeated searches would take quadratic time.
_SHAPES = [
    r"\b(?:xox[abcdeoprs]|xapp|xwfp)[-.][\w.-]{8,}[\w-]",  # Slack
    r"\b(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt|ptt|cbt)-[\w-]{16,})",
    r"\b(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    r"\b(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})",
    r"\bsk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    r"\b(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{12,}",
    r"\b(?:npm|hf|rnd|gsk|shpat|shpss|do[opr]_v1|lin_api|sbp)_[A-Za-z0-9]{24,}",
    r"\b(?:pypi-AgE|dckr_pat_|glsa_|glc_|hv[sbr]\.|ATATT3|sntry[su]_|tskey-|AGE-SECRET-KEY-1)[\w=+-]{20,}",
    r"\bSG\.[\w-]{20,24}\.[\w-]{20,}",
    r"\beyJ[\w-]{8,}(?:\.[\w-]+){0,4}",  # JWTs, whole or cut short
    r"hooks\.slack\.com/(?:services|workflows|triggers|actions|commands)/[\w/-]{12,}",
    r"discord(?:app)?\.com/api/webhooks/[\w/-]{12,}",
    r"\bLS0tLS1CRUdJTi[A-Za-z0-9+/]{40,}=*",  # PEM in base64, as in a kubeconfig
]
_SHAPE = searcher("|".join(_SHAPES))
_URL_LOGIN = searcher(r"""://[^\s/:@"']*:[^\s/"]+(?:/[^\s/@"]*){0,3}@""")
_PORT = searcher(r"\d{2,5}[/?,]")
_GO_DSN = searcher(r"\w:[^\s:]{1,100}@(?:tcp|unix)\(")

_PASSWORD = r"pass(?:word|wd|phrase)|(?:\b|_)(?:pass|pwd)"
_NAME = (
    rf"(?:{_PASSWORD}|secret|token|credentials?|(?:\b|_)auth|session[_-]?id|sessid|secret_key_base"
    r"|(?:api|access|secret|private|signing|encryption|master|account|license|client|app|auth|audit)"
    r"[_.-]?key(?:-data)?|dockerconfigjson|authorization|cookie|(?-i:[A-Z]_KEY))"
    r"(?:[_-]?\d{1,2}|[_-](?:old|new|prod|production|staging|b64|base64|value))?"
)
_QUOTE = r"""\\{0,3}["']"""
_LABEL = searcher(
    rf"(?i){_NAME}(?:{_QUOTE})?\]?[ \t]{{0,8}}(?:=>|:=|[:=]|%3D)[ \t]*"
    rf"|--(?:[a-z]{{1,12}}-){{0,3}}{_NAME} +"
    rf"|{_NAME}(?:{_QUOTE})?[,\s][\s+-]{{0,40}}(?:{_QUOTE})?value(?:{_QUOTE})?: *"  # A pod's env
    r"|<(?:password|secret|token|apikey)>|\b(?:mysql|mysqldump|mariadb)(?: [^\s]{1,40}){0,6}? (?-i:-p)"
    r"|\b(?:bearer|basic) +|(?:password|passphrase|token|secret|api key) (?:is|was) +"
    r"|[?&](?:sig|signature|x-amz-signature|x-goog-signature|key)=|\s(?:-u|--user) +[\w.@-]{1,64}:"
)
_IS_PASSWORD = searcher(rf"(?i){_PASSWORD}")
_OPENING = searcher(rf"(?:\[|[bu])?{_QUOTE}")
_QUOTED = {
    b'"': searcher(r'(?:[^"\\\r\n]|\\[^\r\n])*'),
    b"'": searcher(r"(?:[^'\\\r\n]|\\[^\r\n]|'')*"),
    b"\\": searcher(r"""(?:[^"\\\r\n]|\\+[^"'\\\r\n])*"""),
}
_BARE = searcher(r"\S*")
_IN_QUERY = searcher(r"""[^\s&"']*""")
_IN_ELEMENT = searcher(r"[^<\r\n]*")
_COOKIES = searcher(r"[^\s;]*(?:; ?[^\s;]+)*")
_REST_OF_LINE = searcher(r"[^\r\n]*")
_NEXT_FIELD = searcher(r"""["'][,}\])]|[,;&][\w.-]{2,40}=""")
_SCHEME = searcher(r"(?i)(?:bearer|basic|token|bot|apikey|negotiate|ntlm|digest|oauth|aws4-hmac-sha256) +")
_ARROW = searcher(r"""(?:\\{0,3}["'])? (?:->|\xe2\x86\x92) """)
_YAML_KEY = searcher(r"""[ \t+-]*["']?[\w.-]*""")
_MORE_WORDS = searcher(r" [a-z(]+(?:[\s,.:;)]|$)")
_WORD = searcher(r"[A-Za-z][a-z]*(?:[-_'/][a-z]+)*|\d{1,5}(?:/\d+|\.\d+)?(?:%|[a-z]{1,2})?")
_STATE = searcher(r"(?:[A-Z][a-z]{2,}){2,}")
_TAG = searcher(r"v?\d+(?:\.\d+)+[\w.+-]*(?:@sha256:\w+)?|v\d+|latest|\d{1,5}(?:/\S*)?")
_NOT_A_SECRET = searcher(
    r"[a-z_.]+\([a-z_]*"  # A call, in a stack trace's line of source
    r"|[a-z][a-z-]*/[a-z]+(?:-[a-z]+)*"  # A Kubernetes namespace and name
    r"|(?:[a-z]+_)*(?:invalid|expired|revoked|missing|denied|inactive|not)(?:_[a-z]+)*"  # An error code
)
_NO_VALUE = searcher(
    r"(?i)|true|false|yes|no|on|off|ok|null|nil|none|undefined|empty|unset|set|not|is|a|an|the|missing"
    r"|required|invalid|expired|incorrect|wrong|valid|unknown|denied|failed|error|enabled|disabled|must"
    r"|cannot|too|\*+|<[a-z _-]+>?|\$\{\w+\}?|\$\(\w+\)?|[{\[(=]+"
)

_KEY_EDGE = searcher(r"-{4,5} ?(?:BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)? ?-{4,5}")
_KEY_BODY = searcher(r"[A-Za-z0-9+/]{40}|Proc-Type:|DEK-Info:")
_KEY_SCRAP = searcher(r"\s*[A-Za-z0-9+/]*=*\s*")
TIMESTAMP = searcher(r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) ")


def replace(data: bytes, spans: list[Span]) -> bytes:
    merged: list[list[int]] = []
    for start, end in sorted(_widen(data, *span) for span in spans if span[0] < span[1]):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    pieces: list[bytes] = []
    done = 0
    for start, end in merged:
        secret = data[start:end]
        blanked = b"\n".join(map(_blank, secret.split(b"\n"))) if b"\n" in secret else MARK
        pieces += (data[done:start], blanked)
        done = end
    return b"".join([*pieces, data[done:]])


def _widen(data: bytes, start: int, end: int) -> Span:
    """Never cut a character or an earlier mark in two."""
    reach = len(MARK) - 1
    if (mark := data.find(MARK, max(0, start - reach), start + reach)) >= 0 and mark < start:
        start = mark
    if (mark := data.find(MARK, max(0, end - reach), end + reach)) >= 0 and mark < end:
        end = mark + len(MARK)
    while start > 0 and data[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return start, end


def _blank(line: bytes) -> bytes:
    """One line of a long secret. Its timestamp stays, since logs are merged by it."""
    stamp = TIMESTAMP.match(line)
    body = line[stamp.end() if stamp else 0 :]
    if not body.strip():
        return line
    return line[: len(line) - len(body.lstrip())] + MARK + (b"\r" if line.endswith(b"\r") else b"")
