"""Secrets that need no name: tokens of a known shape, and the logins in addresses."""

import re
from collections.abc import Iterator

from detect_secrets.plugins.discord import DiscordBotTokenDetector
from detect_secrets.plugins.github_token import GitHubTokenDetector
from detect_secrets.plugins.gitlab_token import GitLabTokenDetector
from detect_secrets.plugins.mailchimp import MailchimpDetector
from detect_secrets.plugins.pypi_token import PypiTokenDetector
from detect_secrets.plugins.sendgrid import SendGridDetector
from detect_secrets.plugins.square_oauth import SquareOAuthDetector
from detect_secrets.plugins.telegram_token import TelegramBotTokenDetector

from backends.redaction.looks import look
from backends.redaction.spans import Span, searcher

# The library's other detectors need look-around or quadratic time, or match less than the shapes below.
_DETECTORS = (
    DiscordBotTokenDetector, GitHubTokenDetector, GitLabTokenDetector, MailchimpDetector, PypiTokenDetector,
    SendGridDetector, SquareOAuthDetector, TelegramBotTokenDetector,
)  # fmt: skip
# No alternative may read far ahead and then fail, or repeated searches would take quadratic time.
_OWN_SHAPES = (
    r"\b(?:xox[abcdeoprs]|xapp|xwfp)[-.][\w.-]{8,}[\w-]",  # Slack
    r"\b(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,})",
    r"\b(?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}\b",
    r"\b(?:AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,})",
    r"\bsk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})",
    r"\b(?:[sr]k_(?:live|test)_|whsec_)[A-Za-z0-9]{12,}",
    r"\b(?:npm|hf|rnd|gsk|shpat|shpss|do[opr]_v1|lin_api|sbp)_[A-Za-z0-9]{24,}",
    r"\b(?:pypi-AgE|dckr_pat_|glsa_|glc_|hv[sbr]\.|ATATT3|sntry[su]_|tskey-|AGE-SECRET-KEY-1)[\w=+-]{20,}",
    r"\beyJ[\w-]{8,}(?:\.[\w-]+){0,4}",  # JWTs, whole or cut short
    r"hooks\.slack\.com/(?:services|workflows|triggers|actions|commands)/[\w/-]{12,}",
    r"discord(?:app)?\.com/api/webhooks/[\w/-]{12,}",
    r"\bLS0tLS1CRUdJTi[A-Za-z0-9+/]{40,}=*",  # PEM in base64, as in a kubeconfig
)


def _library_shapes() -> Iterator[str]:
    """The library only has to find a token. Hiding one takes all the rest of it too, so it has no end."""
    for detector in _DETECTORS:
        for rule in detector().denylist:
            start = (
                re.sub(r"\{(\d+),\d+\}", r"{\1,}", rule.pattern) if "(?!" in rule.pattern else rule.pattern
            )
            yield "(?:" + start.removesuffix(r"(?!\w)") + r")[\w-]*"


_SHAPE = searcher("|".join((*_OWN_SHAPES, *_library_shapes())))
_URL_LOGIN = searcher(r"""://[^\s/:@"']*(?:@[\w.-]+\.[a-z]+)?:[^\s/"]+(?:/[^\s/@"]*){0,3}@""")
# A token often takes the user's place. A person's name there is short, or has no digit.
_URL_TOKEN = searcher(r"https?://[\w%~.+=-]{8,}(?::|:x-oauth-basic)?@")
_A_PERSON = re.compile(rb"[a-zA-Z][a-z._-]{0,30}\d{0,4}(?:%40.*)?")
_PORT = re.compile(rb"\d{2,5}[/?,]")
_GO_DSN = searcher(r"\w:[^\s:]{1,100}@(?:tcp|unix)\(")
_BARE_LOGIN = searcher(r"""\w:[^\s:"']{6,100}@[a-z][\w-]*(?:\.[a-z][\w.-]*|:\d)""")  # with no scheme
_ORACLE_DSN = searcher(r"(?:jdbc:oracle:\w{1,8}:|\bsqlplus (?:-\w{1,10} ){0,3})\w{1,30}/[^\s@]{1,100}@")


def tokens(data: bytes) -> Iterator[Span]:
    for match in _SHAPE.finditer(data):
        start, end = match.span()
        if data.startswith((b"hooks.", b"discord"), start):
            start = data.index(b"/", start) + 1
        yield start, end


def logins(data: bytes) -> Iterator[Span]:
    if b"@" not in data:
        return
    for match in _URL_LOGIN.finditer(data):
        start = data.index(b":", match.start() + 1) + 1
        # An image's digest follows an @ too, and its registry's port a colon.
        if data.startswith(b"sha256:", match.end()) and (at := data.find(b"@", start, match.end() - 1)) > 0:
            yield start, at
        elif not _PORT.match(data, start):
            yield start, match.end() - 1
    for match in _URL_TOKEN.finditer(data):
        start = data.index(b"//", match.start()) + 2
        user = data[start : match.end() - 1].partition(b":")[0]
        if not _A_PERSON.fullmatch(user):
            yield start, start + len(user)
    for match in _GO_DSN.finditer(data):
        yield match.start() + 2, data.rindex(b"@", *match.span())
    for match in _BARE_LOGIN.finditer(data):
        start, end = match.start() + 2, data.rindex(b"@", *match.span())
        # In `user:dana2@example.org` it is an address, and no port or path follows.
        found = None if data.startswith(b"//", start) else look(data[start:end])
        if found and (found != "weak" or b":" in data[end : match.end() + 1]):
            yield start, end
    for match in _ORACLE_DSN.finditer(data):
        yield data.index(b"/", *match.span()) + 1, match.end() - 1
