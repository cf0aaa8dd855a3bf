"""The values of names that tell of a secret, in the notations that programs print pairs in."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from backends.redaction import extents, harmless, names
from backends.redaction.extents import QUOTE, bare, quoted
from backends.redaction.harmless import NO_VALUE, TAG, WORD, is_harmless
from backends.redaction.looks import look
from backends.redaction.names import Name
from backends.redaction.spans import Span, searcher

_CANDIDATE = searcher(rf"(?i)[\w.-]*(?:{names.STEMS}|basic)[\w.-]*")
_LONGEST_HEAD = 200  # Only this much is judged, so that a harmless value costs little however long it is.
_AFTER_QUOTE = rb"(?:" + QUOTE + rb")?"
_SCHEME = re.compile(
    rb"(?i)\[?(?:bearer|basic|token|bot|apikey|negotiate|ntlm|digest|oauth|aws4-hmac-sha256)(?: +|%20|\+)"
)
_CHALLENGE = re.compile(rb"[a-z_]+=(?:\\?\"|[a-z])")  # Bearer realm="api"
_ENDS_SETTING = re.compile(rb" ?(?:[;}\r\n]|\Z)")
_ARROW = re.compile(_AFTER_QUOTE + rb" (?:->|\xe2\x86\x92) ")
_YAML_KEY = re.compile(rb"""[ \t+-]*["']?""")
_MORE_WORDS = re.compile(rb' (?:[a-z(]+(?:[\s,.:;)]|$)|\\?")')
_BLOCK = re.compile(rb"[|>][-+]?(?=[\r\n])")
_PORT_OR_TAG = re.compile(rb"\d{2,5}/\S*|" + TAG.pattern)
_WORD_BEFORE = re.compile(rb"[A-Za-z]{1,12} $")
_OPENS_PAIR = re.compile(rb"[(\[{] ?(?:<<|[bu])?" + _AFTER_QUOTE + rb":?$")
_CLOSES_PAIR = re.compile(QUOTE + rb"(?:>>)? ?[)\]}]")
_OPENS_ELEMENT = re.compile(rb"<(?:\w{1,20}:)?$|(?:name|key)=" + QUOTE + rb"$")


@dataclass(frozen=True)
class _Found:
    """A telling name, and what joins it to the value that starts `at`."""

    data: bytes
    name: Name
    spelled: bytes
    before: bytes  # the end of its line so far
    joint: bytes
    at: int

    def head(self, shape: re.Pattern[bytes] = extents.BARE) -> tuple[bytes, int]:
        end = bare(self.data, self.at, shape, self.at + _LONGEST_HEAD)[1]
        whole = self.data[self.at : end]
        return whole.rstrip(b".,:;!?)`*\"'") or whole, end


def values(data: bytes) -> Iterator[Span]:
    done = 0
    for match in _CANDIDATE.finditer(data):
        start, end = match.span()
        if end <= done:
            continue
        for span in _spans(data, max(start, end - names.LONGEST), end):
            yield span
            done = max(done, span[1])
        if done > end and (arrow := _ARROW.match(data, done)):  # A diff shows the old secret and the new.
            yield (span := quoted(data, arrow.end()) or bare(data, arrow.end()))
            done = span[1]


def is_secret(name: bytes, value: bytes) -> bool:
    """For a pair that is already apart, such as an environment variable."""
    read = names.read(name[-names.LONGEST :])
    head = value[:_LONGEST_HEAD]
    return bool(read and not NO_VALUE.fullmatch(head) and not is_harmless(read, head))


def _spans(data: bytes, start: int, end: int) -> Sequence[Span]:
    if data[start - 1 : start] == b"%":  # An encoded character comes first.
        start += 4 if data.startswith(b"25", start) else 2
    elif data[start - 1 : start] == b"\\":  # or an escaped one
        start += 5 if data.startswith(b"u00", start) else data[start : start + 1] in b"nrt"
    elif data.startswith(b"-D", start):  # a Java option
        start += 2
    spelled = data[start:end]
    if spelled.lower() in (b"bearer", b"basic") and data[end : end + 1] == b" ":
        return _after_scheme(data, spelled.lower(), end + 1)
    if not (name := names.read(spelled)):
        return ()
    before = data[max(0, start - 80) : start].rpartition(b"\n")[2]
    if name.alone and (word := _WORD_BEFORE.search(before[-13:])):  # "API key", "next token"
        longer = names.read(word[0] + spelled)
        if not longer or longer.kind == "secret":
            name = longer and replace(longer, alone=name.kind != "rare")
    for joint, reader in _NOTATIONS if name else ():
        if name and (joined := joint.match(data, end)):
            spans = reader(_Found(data, name, spelled, before, joined[0], joined.end()))
            if spans is not None:
                return spans
    return ()


def _after_scheme(data: bytes, scheme: bytes, at: int) -> Sequence[Span]:
    head = data[at : bare(data, at, limit=at + _LONGEST_HEAD)[1]].rstrip(b".,:;!?)`*\"'")
    if scheme == b"basic":
        return [bare(data, at)] if len(head) >= 6 and harmless.is_login(head) else ()
    is_plain = len(head) < 6 or WORD.fullmatch(head) or NO_VALUE.fullmatch(head) or _CHALLENGE.match(head)
    return () if is_plain else [bare(data, at)]


def _strings(found: _Found) -> Sequence[Span] | None:
    """None if the value is not quoted."""
    data, spans = found.data, list[Span]()
    for start, end in extents.quoted_items(data, found.at):
        if found.name.kind == "authorization" and (scheme := _SCHEME.match(data, start, end)):
            start = scheme.end()
        head = data[start : min(end, start + _LONGEST_HEAD)]
        doubtful = found.name.kind in ("possible", "rare")
        if harmless.is_a_message(head):
            return spans or [(start, start)]
        if NO_VALUE.fullmatch(head) or (doubtful and (b" " in head or is_harmless(found.name, head))):
            return spans
        spans.append((start, end))
    return spans or None


def _assigned(found: _Found) -> Sequence[Span]:
    if (spans := _strings(found)) is not None:
        return spans
    data, name, at, joint = found.data, found.name, found.at, found.joint.strip()
    if name.kind == "authorization" and (scheme := _SCHEME.match(data, at)):
        has_fields = scheme[0].lower().startswith((b"digest", b"oauth", b"aws4"))
        at = scheme.end()
        return [(at, extents.end_of(extents.REST_OF_LINE, data, at)) if has_fields else bare(data, at)]
    is_yaml = joint.endswith(b":") and bool(_YAML_KEY.fullmatch(found.before))
    if joint.endswith(b":") and (below := _below(found, is_yaml)) is not None:
        return below

    word_before = found.before.rpartition(b" ")[2]
    in_query = b"?" in word_before or b"&" in word_before
    shape = extents.IN_ENCODED_QUERY if b"%" in joint else extents.IN_QUERY if in_query else extents.BARE
    head, head_end = found.head(shape)
    if NO_VALUE.fullmatch(head) or head.startswith((b'{"', b"{'", b"[{")) or data.startswith(b"::", at - 1):
        return ()
    after = data[at + len(head) : at + len(head) + 40]
    if found.joint == b": " and harmless.is_a_cause(found.before, head, after):
        return ()
    if found.joint == b" = " and harmless.is_source_code(head):
        return ()
    is_word = bool(WORD.fullmatch(head))
    if name.kind == "cookie":
        return [bare(data, at, extents.COOKIES)] if b"=" in head or not is_word else ()
    is_password, tight_colon = name.kind == "password" and name.ends, found.joint == b":"
    if is_password:
        # A working directory, and a count of tests.
        is_plain = (found.spelled.lower() in (b"pwd", b"oldpwd") and head.startswith(b"/")) or (
            is_word
            and found.spelled.lower() == b"pass"
            and (head.isdigit() or (joint == b":" and not (tight_colon and len(head) > 5)))
        )
    elif tight_colon and (b"/" in word_before or word_before.endswith(b":") or _PORT_OR_TAG.fullmatch(head)):
        is_plain = True  # An image reference, a host and port, or an ARN.
    elif in_query and name.kind == "rare":
        is_plain = is_word or len(head) < 16
    else:
        in_sentence = joint.endswith(b":") and bool(_MORE_WORDS.match(data, head_end, head_end + 40))
        is_plain = is_harmless(name, head, in_sentence=in_sentence)
    if is_plain:
        return ()
    if is_password and is_yaml and not tight_colon:  # A plain YAML value may hold spaces.
        return [(at, extents.end_of(extents.REST_OF_LINE, data, at))]
    return [bare(data, at, shape)]


def _below(found: _Found, is_yaml: bool) -> Sequence[Span] | None:
    data, at, indent = found.data, found.at, len(found.before) - len(found.before.lstrip(b" -+"))
    if block := _BLOCK.match(data, at):
        lines = list(extents.lines_below(data, block.end(), indent, items=False))
        return [(lines[0][0], lines[-1][1])] if lines else ()
    if not is_yaml or data[at : at + 1] not in (b"\r", b"\n"):
        return None
    items = extents.lines_below(data, at, indent, items=True)
    return [(a, b) for a, b in items if is_secret(found.spelled, data[a:b])]


def _in_element(found: _Found) -> Sequence[Span] | None:
    if found.joint.startswith(b"</") or _OPENS_ELEMENT.search(found.before):
        data, at = found.data, found.at
        end = extents.end_of(extents.IN_ELEMENT, data, at)
        if found.joint.endswith(b"[CDATA["):
            end = extents.end_of(extents.IN_CDATA, data, at)
        if data.startswith(b" ", at - 1) and not data.startswith(b"<", end):
            return ()  # a placeholder, as in "AUTH <password> is required"
        if found.name.kind != "cookie" and not is_secret(found.spelled, data[at:end]):
            return ()
        return [(at, end)]
    return None


def _listed(found: _Found) -> Sequence[Span] | None:
    """The second of a pair, or the argument after a flag. In a longer list, the next item is another name."""
    spans = _strings(found)
    if found.spelled.startswith(b"-"):
        return spans
    is_pair = spans and _OPENS_PAIR.search(found.before) and _CLOSES_PAIR.match(found.data, spans[-1][1])
    return spans if is_pair else ()


def _in_prose(found: _Found) -> Sequence[Span]:
    head = found.head()[0]
    if found.name.kind not in ("password", "secret"):
        return ()
    if (spans := _strings(found)) is not None:
        return spans
    return (
        ()
        if len(head) < 6 or (WORD.fullmatch(head) and not look(head)) or NO_VALUE.fullmatch(head)
        else [bare(found.data, found.at)]
    )


def _after_space(found: _Found) -> Sequence[Span]:
    name, is_flag = found.name, found.spelled.startswith(b"-") and found.before[-1:] in b" \t\"'`"
    if is_flag:
        return () if found.data.startswith((b"-", b"("), found.at) else _assigned(found)
    # Messages quote the name of a secret, as in `secret "db-creds" not found`.
    is_key = (name.ends and (name.kind == "password" or not name.alone)) or found.before.endswith(b":")
    if quoted(found.data, found.at):
        return (_strings(found) or ()) if is_key else ()
    head, end = found.head()
    # In a config file's `auth_pass word`, the name is an identifier, and nothing follows the value.
    is_setting = (
        name.kind == "password" and name.ends and not name.alone and _ENDS_SETTING.match(found.data, end)
    )
    is_value = is_setting and len(head) >= 8 and not harmless.is_a_state(head)
    return [bare(found.data, found.at)] if is_value or harmless.looks_generated(name, head) else ()


_VALUE = rb"(?:[A-Za-z]{0,12}V|v)alue" + _AFTER_QUOTE + rb" ?[:=] *"
_ELEMENT = rb"(?: [^<>\r\n]{0,200})?>\s{0,80}(?:<!\[CDATA\[)?"
# What joins a name to its value, and who reads that. None from a reader lets the next one try.
_NOTATIONS: tuple[tuple[re.Pattern[bytes], Callable[[_Found], Sequence[Span] | None]], ...] = tuple(
    (re.compile(joint), reader)
    for joint, reader in (
        # The name and the value are fields of one record: a pod's env, XML attributes, {"value": …}.
        (_AFTER_QUOTE + rb"(?:[,\s][\s+-]{0,40}| ?[:=] ?\{\s{0,40})" + _AFTER_QUOTE + _VALUE, _assigned),
        (rb"</(?:name|key|Name|Key)>\s{0,80}<(?:string|[vV]alue)" + _ELEMENT, _in_element),
        (_AFTER_QUOTE + _ELEMENT, _in_element),
        (
            _AFTER_QUOTE
            + rb"(?:\]|>>|%5[Dd])?[ \t]{0,80}(?:=>|->|:=|[:=]|%(?:25)?3[ADad]|\\u003d)(?:[ \t]|%20)*",
            _assigned,
        ),
        (_AFTER_QUOTE + rb"(?:>>)?,\s{0,40}", _listed),
        (rb" (?:is|was|set to|changed to):? +", _in_prose),
        (rb"[ \t]+", _after_space),
    )
)
