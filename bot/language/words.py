"""Splits a message into words, and marks those that could be an argument."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, Literal

from bot.domain import measures
from bot.domain.calls import Catalogue
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.markers import CJK
from bot.language.spelling import corrected, one_slip, ordinary

Kind = Literal[
    "word", "stop", "quote", "service", "environment", "revision",
    "number", "step", "factor", "percent", "duration", "time", "memory", "cpu",
]  # fmt: skip

_LEVEL = "(?:ERROR|WARN|WARNING|INFO|DEBUG|FATAL)"
# Blocks, quoted lines, struck words, forwards, alerts and log lines are what someone else said.
_PASTED = re.compile(
    r"```.*?(?:```|\Z)|(?<!\S)~[^~\n]+~|^>>>.*|^>[^\n]*"
    r"|^\W*(?i:fwd?:|forwarded (?:message|from)|begin forwarded).*"
    r"|(?<=\n)\W*\[(?:FIRING|RESOLVED)[^\n]*|\A\W*\[(?:FIRING|RESOLVED)[^\n]*(?=\n)"
    r"|(?:^|(?<=: ))(?:\[?\d{4}-\d\d-\d\d[T ]\d|\{\")[^\n]*"
    rf"|(?:(?<=\n)|(?<=: ))\[?{_LEVEL}\b[^\n]*|\A\[?{_LEVEL}[:\]][^\n]*",
    re.DOTALL | re.MULTILINE,
)
_NUMERALS = "零一二两三四五六七八九十百"
_LETTER = rf"[^\W{CJK}]"
_TOKEN = re.compile(
    rf"""(?P<quote>"[^"\n]*"|`[^`\n]*`|(?<!\w)'[^\n]+?'(?!\w)|「[^」\n]*」)
    |(?P<skip>(?<!\w):[a-z_+-][\w+-]*:|(?<!\S)[@\#][A-Za-z][\w.-]*)
    |(?P<stop>[,;.!?:\n()—–、。，！？；：]|(?<!\S)-+(?!\S))
    |(?P<word>-{{1,2}}>|=>|[→&=]|\d{{1,3}},\d{{3}}\b|[{_NUMERALS}]+|(?:(?![{_NUMERALS}、。「])[{CJK}])+
      |(?:(?<!\S)[+-]|[×/])?{_LETTER}(?:(?:(?:{_LETTER}|[.:/@+='-])(?<!->))*{_LETTER})?(?:[ ]?[%％]|×)?)""",
    re.VERBOSE,
)
_REVISION = re.compile(
    r"v\d[\w.+-]*|\d+(?:[.-]\d+)*\.\d+[\w.+-]*|(?=.*\d)[0-9a-f]{7,64}|sha256:[0-9a-f]+|\d{4}-\d\d-\d\d[\w.-]*"
    r"|(?:release|rel|build|pr|rc|sha|git|main|master|hotfix|nightly|commit|r|b)[-_.]?(?=[\w.-]*\d)[\d-][\w.-]*"
    r"|(?:release|hotfix|sha|git|main|master|commit)[-_/](?=[\w.-]*\d)[\w.-]+"
)
_POD_SUFFIX = re.compile(r"-(?=[a-z]*[0-9])[0-9a-z]{4,10}-[0-9a-z]{3,5}(?![\w-])")
_LONGEST_POST = 50_000
_FACTOR = re.compile(r"[x×]([0-9]{1,3}(?:\.[0-9]{1,3})?)|([0-9]{1,3}(?:\.[0-9]{1,3})?)[x×]")
_SETTINGS = v.words("replicas env environment service version tag revision since image namespace canary")
_BEFORE_A_SIZE = v.words("to -> = limit limits request of for on in the up down")
_WORKLOADS = v.words("deployment deploy statefulset sts daemonset svc service")


@dataclass(frozen=True, eq=False)
class Word:
    text: str  # as typed
    key: str
    start: int
    end: int
    kind: Kind = "word"
    value: Any = None
    quoted: bool = False
    clause: int = 0

    @property
    def strange(self) -> bool:
        return self.kind == "word" and not ordinary(self.key)


class Names:
    """The catalogue, indexed for look-ups by any spelling."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self._spellings: dict[str, tuple[Kind, str]] = {}
        self._by_kind: dict[Kind, dict[str, str]] = {}
        kind: Kind
        for kind, names in (("environment", catalogue.environments), ("service", catalogue.services)):
            spelled = {s.casefold(): name for name, aliases in names.items() for s in (*aliases, name)}
            self._by_kind[kind] = spelled
            self._spellings |= {s.replace("_", "-"): (kind, name) for s, name in spelled.items()}
        for kind, spelled in self._by_kind.items():
            self._spellings |= {s: (kind, name) for s, name in spelled.items()}

    def find(self, spelling: str) -> tuple[Kind, str] | None:
        key = spelling.casefold()
        return self._spellings.get(key) or self._spellings.get(key.replace("_", "-"))

    def mentioned(self, text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The services and environments in any text, in order, as in `service:checkout,env:prod`."""
        tokens = [token.strip(".-_") for token in re.findall(r"[\w.-]+", text[:_LONGEST_POST])]
        names = (self.find(token) or self.find(_POD_SUFFIX.sub("", token)) for token in tokens)
        found = list(dict.fromkeys(filter(None, names)))
        return (
            tuple(name for kind, name in found if kind == "service"),
            tuple(name for kind, name in found if kind == "environment"),
        )

    def resembling(self, word: Word, kind: Kind) -> list[str]:
        """Names that the word may be a slip for or a part of. They are only ever offered."""
        if not word.strange or not 3 <= len(word.key) <= 80:
            return []
        spelled, key = self._by_kind[kind], word.key
        parts = set(key.split("-"))
        close = [s for s in spelled if one_slip(key, s) or s in parts or key == s.split("-")[0]]
        if not close and len(key) > 4:
            close = get_close_matches(key, [s for s in spelled if s[0] == key[0]], 3, 0.8)
        return list(dict.fromkeys(spelled[s] for s in close))


def pasted(text: str) -> str:
    return "\n".join(found[0] for found in _PASTED.finditer(text))


def has_a_pod(text: str) -> bool:
    return bool(_POD_SUFFIX.search(text[:_LONGEST_POST]))


def without_pasted(text: str, filler: str | None = None) -> str:
    """Blanks keep the other words' positions; a filler is for showing the text to a model."""
    return _PASTED.sub(lambda found: filler or "\n".ljust(len(found[0])), text)


def unwrapped(text: str) -> str:
    """A message that is all code was formatted that way, not pasted."""
    text = text.strip()
    inner = text.strip("`").strip()
    return inner if text.startswith("`") and text.endswith("`") and not {"`", "\n"} & set(inner) else text


def in_english(words: Sequence[Word]) -> bool:
    plain = [word for word in words if word.kind == "word" and word.key.isalpha()]
    return 2 * sum(word.strange for word in plain) < max(1, len(plain))


def read(text: str, names: Names, *, foreign: bool = False) -> list[Word]:
    """With `foreign`, numbers and units of other languages count too, which can take a second."""
    raw = list(_scan(without_pasted(text), names))
    keys = [word.key for word in raw]
    found: list[Word] = []
    at = 0
    while at < len(raw):
        word, used = raw[at], 1
        if word.kind == "word":
            before = found[-1].key if found else ""
            kind, value, used = _classify(raw[at : at + 8], keys[at : at + 8], before, names)
            if foreign and kind in ("word", "number", "duration"):
                kind, value, used = _in_any_language(keys[at : at + 8], before) or (kind, value, used)
            end = raw[at + used - 1].end
            key = corrected(word.key) if kind == "word" else " ".join(keys[at : at + used])
            if kind == "word" and used > 1:
                key = "please"
            word = Word(text[word.start : end], key, word.start, end, kind, value, word.quoted)
        if word.kind == "word" and word.quoted:
            word = replace(word, kind="quote", key="")
        found.append(word)
        at += used
    return [
        _as_size(word, found[max(0, at - 6) : at], found[at + 1 : at + 4]) for at, word in enumerate(found)
    ]


def _as_size(word: Word, before: Sequence[Word], after: Sequence[Word]) -> Word:
    """Only the words around it tell "cpu to 2" from a count, and "500m cpu" from minutes."""
    if word.kind == "word" or not re.fullmatch(r"[0-9]{1,6}(\.[0-9]{1,3})?m?", word.key):
        return word
    led = [
        each.key
        for each in before
        if each.key not in _BEFORE_A_SIZE and each.kind not in ("service", "environment")
    ]
    keys = [each.key for each in after if each.key != "of"] + ["", ""]
    follows = keys[0] if keys[1] not in v.FINITE | v.OF_USAGE else ""
    for kind, nouns in v.RESOURCES.items():
        timed = bool(before) and before[-1].key == "for"
        if (follows in nouns or (set(led[-1:]) & nouns and keys[0] not in v.REPLICAS)) and not timed:
            return replace(word, kind="memory" if kind == "memory" else "cpu", value=word.key)
    return word


def _scan(text: str, names: Names) -> Iterator[Word]:
    for found in _TOKEN.finditer(text):
        token, start, end = found[0], found.start(), found.end()
        if found["stop"]:
            yield Word(token, token, start, end, "stop")
        elif found["quote"]:
            inner = token[1:-1]
            single = inner and not any(character.isspace() for character in inner)
            parts = list(_parts(inner, start + 1, names)) if single else []
            if len(parts) == 1 or (parts and any(names.find(part.text) for part in parts)):
                yield from (replace(part, quoted=True) for part in parts if part.key != "=")
            elif inner.strip():
                yield Word(inner, "", start + 1, end - 1, "quote", quoted=True)
        elif found["word"]:
            yield from _parts(token, start, names)


def _parts(token: str, start: int, names: Names) -> Iterator[Word]:
    """Opens up `checkout's`, `checkout:v2`, `prod/checkout` and `replicas=7`."""

    def part(first: int, last: int) -> Word:
        text = token[first:last]
        key = unicodedata.normalize("NFKC", text).casefold().replace("'", "").replace(" ", "")
        return Word(text, key, start + first, start + last)

    stem, _, ending = token.partition("'")
    if ending.isalpha() and (names.find(stem) or stem[-1:].isdigit()):  # "auth's", and Turkish cases
        yield part(0, len(stem))
        return
    head, _, noun = token.rpartition("-")
    if noun.istitle() and noun.isalpha() and names.find(head) and not names.find(token):  # "auth-Logs"
        yield from (part(0, len(head)), part(len(head) + 1, len(token)))
        return
    label, equals, value = token.partition("=")
    ours = label.lower() in _SETTINGS | {"memory", "cpu"} and label not in names.catalogue.settings
    if value and (ours or names.find(label)):
        yield from (part(0, len(label)), part(len(label), len(label + equals)))
        yield from _parts(value, start + len(label + equals), names)
        return
    image = re.fullmatch(r"(?:[\w.:-]+/)*([\w.-]+)[:@](.+)", token)
    if image and "://" not in token and names.find(image[1]):
        yield from (part(*image.span(1)), part(*image.span(2)))
        return
    left, slash, right = token.partition("/")
    if names.find(right) and (names.find(left) or left.lower() in _WORKLOADS):
        if names.find(left):
            yield part(0, len(left))
        yield part(len(left + slash), len(token))
        return
    yield part(0, len(token))


def _classify(run: Sequence[Word], keys: Sequence[str], before: str, names: Names) -> tuple[Kind, Any, int]:
    for length in (4, 3, 2, 1):
        if length <= len(run) and (name := names.find("-".join(keys[:length]))):
            return *name, length
    if len(run) > 1 and keys[1].endswith("s") and (name := names.find(f"{keys[0]}-{keys[1][:-1]}")):
        return *name, 2  # "the billing workers"
    if len(run) > 1 and run[0].strange and (name := names.find(keys[0] + keys[1])):
        return *name, 2  # "front end"
    key = keys[0]
    for english, translated in markers.TRANSLATED.items():
        if translated.search(key) and (name := names.find(english) or names.find(english[:4])):
            return *name, 1
    if length := leading(keys, v.COURTESIES):
        return "word", None, length
    if clock := measures.time_of_day(keys):
        return "time", *clock
    if size := measures.size(keys):
        return "memory", *size
    if not (len(key) >= 7 and _REVISION.fullmatch(key)) and (span := measures.duration(keys, before)):
        return "duration", *span
    if re.fullmatch(r"[+-][0-9]{1,6}", key):
        return "step", key, 1
    if factor := _FACTOR.fullmatch(key):
        return "factor", float(factor[1] or factor[2]), 1
    if re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)?%", key):
        return "percent", float(key[:-1]), 1
    pronoun = key == "one" and not (
        before in ("to", "by", "just", "only", "canary", "add", "remove", "")
        or set(keys[1:2]) & (v.REPLICAS | v.MORE | v.FEWER | v.REVISION_LABELS | {"canary"})
    )
    if not pronoun and (counted := measures.number(keys)):
        after = keys[counted[1]] if counted[1] < len(keys) else ""
        if after in ("percent", "times"):
            return ("percent" if after == "percent" else "factor"), counted[0], counted[1] + 1
        if before in v.REVISION_LABELS - {"release"} and key.isdigit() and after not in v.REPLICAS:
            return "revision", run[0].text, 1
        return "number", *counted
    if _REVISION.fullmatch(key):
        return "revision", run[0].text, 1
    return "word", None, 1


def _in_any_language(keys: Sequence[str], before: str) -> tuple[Kind, Any, int] | None:
    hour = re.fullmatch(r"([0-9]{1,2})h([0-9]{2})?", keys[0]) if before in ("à", "às", "vers") else None
    if hour and (clock := measures.time_of_day([f"{hour[1]}:{hour[2] or '00'}", *keys[1:]])):
        return "time", *clock
    if measures.duration(keys, before):
        return None
    if span := measures.foreign_duration(keys):
        return "duration", *span
    if keys[0].isdigit() or not (counted := measures.number(keys, foreign=True)):
        return None
    # "un" is also "a", and a lone syllable may be anything.
    doubtful = counted[0] == 1 or len(keys[0]) == 1 or keys[0] == "on"
    counts = any(map(markers.PODS.match, keys[counted[1] : counted[1] + 2]))
    return ("number", *counted) if counts or not doubtful else None


def leading(keys: Sequence[str], phrases: Iterable[tuple[str, ...]]) -> int:
    """The length of the first phrase that the keys start with, or 0."""
    return next((len(phrase) for phrase in phrases if tuple(keys[: len(phrase)]) == phrase), 0)
