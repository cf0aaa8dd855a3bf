"""Numbers, durations and times of day, read from the start of a run of words.

Each reader returns the value and how many words it used, or None.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import cache, lru_cache
from http import HTTPStatus
from zoneinfo import available_timezones

from bot.domain.quantities import parse_duration

LANGUAGES = ("de", "es", "fr", "pt", "it", "nl", "pl", "ru", "uk", "tr", "ja", "zh", "ko")  # and English
_GROUPS = {"dozen": 12, "hundred": 100, "thousand": 1000}
_DIGITS = re.compile(r"[0-9]{1,6}|[0-9]{1,3},[0-9]{3}")
_CLOCK = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2}))?(am|pm)?")
_O_CLOCK = re.compile(r"uhr|時(?!間)|点|시(?!간)")
# As in "throwing 500s". After the standard's codes come those of AWS load balancers, nginx and Cloudflare.
STATUS_CODES = frozenset(
    f"{code:d}s"
    for code in (*HTTPStatus, 460, 463, 464, 444, *range(494, 500), *range(520, 531))
    if code >= 400
)
_WHOLE_UNITS = ("minute", "hour", "day", "week", "hr")
# People write "PST" all year round. Short names with several meanings, such as IST, are left out.
_ZONES = {
    **dict.fromkeys(("utc", "gmt", "z", "zulu"), "UTC"),
    **dict.fromkeys(("pt", "pst", "pdt", "pacific"), "America/Los_Angeles"),
    **dict.fromkeys(("est", "edt", "eastern"), "America/New_York"),
    **dict.fromkeys(("cet", "cest", "mez", "mesz"), "Europe/Berlin"),
    "jst": "Asia/Tokyo",
    "kst": "Asia/Seoul",
}


@cache
def _spelled(*languages: str) -> dict[str, int]:
    """Each way to write a count in words, from Unicode's rules."""
    from unicode_rbnf import RbnfEngine

    found = {}
    for engine in map(RbnfEngine.for_language, languages):
        for count in (*range(100), *range(100, 1000, 50)):
            for text in engine.format_number(count).text_by_ruleset.values():
                found[text.casefold().replace("\xad", "").replace("-", " ")] = count
    return found


def number(keys: Sequence[str], *, foreign: bool = False) -> tuple[int, int] | None:
    first, second, third = (*keys, "", "")[:3]
    if (first, second, third) == ("half", "a", "dozen"):
        return 6, 3
    if first == "a" and second in _GROUPS:
        return _GROUPS[second], 2
    if first == "single":
        return 1, 1
    if _DIGITS.fullmatch(first):
        return int(first.replace(",", "")) * _GROUPS.get(second, 1), 1 + (second in _GROUPS)
    spelled = _spelled(*LANGUAGES, "en") if foreign else _spelled("en")
    for used in range(min(3, len(keys)), 0, -1):
        if (value := spelled.get(" ".join(keys[:used]).replace("-", " "))) is not None:
            group = _GROUPS.get((*keys, "")[used])
            return (value * group, used + 1) if group else (value, used)
    return None


@lru_cache(maxsize=4096)
def foreign_unit(word: str) -> int | None:
    """The seconds in a "Stunde" or a "minuto". The first use takes half a second."""
    import dateparser

    base = datetime(2000, 6, 15)  # noqa: DTZ001
    settings = {"PARSERS": ["relative-time"], "RELATIVE_BASE": base, "TIMEZONE": "UTC"}
    then = dateparser.parse(f"7 {word}", languages=list(LANGUAGES), settings=settings)
    unit = abs(base - then.replace(tzinfo=None)).total_seconds() / 7 if then else 0
    return int(unit) if unit in (1, 60, 3600, 86400, 604800) else None


def foreign_duration(keys: Sequence[str]) -> tuple[int, int] | None:
    if re.fullmatch(r"полчаса|mezzora|demi-heure|halfuur(?:tje)?", keys[0]):
        return 1800, 1
    half = re.fullmatch(r"halben?|media|meia|demi|mezza|half|pół|yarım|半", keys[0])
    size, used = (0.5, 1) if half else number(keys, foreign=True) or (0, len(keys))
    if not (word := (*keys, "")[used].removeprefix("个")).isalpha():
        return None
    # Where no spaces are written, the unit is only the start of what follows.
    for start in (word[:2], word[:1]) if word[0] >= "\u2e80" else (word,) if len(word) > 2 else ():
        if unit := foreign_unit(start):
            return int(size * unit), used + 1
    return None


def zone(word: str) -> str | None:
    """By its name in the time zone database."""
    if offset := re.fullmatch(r"(?:utc|gmt)([+-])0?([0-9]{1,2})(?::?00)?", word):
        word = f"etc/gmt{'-' if offset[1] == '+' else '+'}{offset[2]}"  # whose signs are reversed
    return _zone_names().get(word) if "/" in word else _ZONES.get(word)


@cache
def _zone_names() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}


def seconds(text: str) -> int | None:
    try:
        return int(parse_duration(text).total_seconds()) or None
    except ValueError:
        return None


def duration(keys: Sequence[str], before: str) -> tuple[int, int] | None:
    found = _one_duration(keys, before)
    if found is None:
        return None
    total, used = found
    rest = keys[used:]
    if tuple(rest[:3]) == ("and", "a", "half") and (unit := seconds("1" + keys[used - 1])):
        return total + unit // 2, used + 3
    joined = int(tuple(rest[:1]) == ("and",))
    if rest[joined:] and (more := _one_duration(rest[joined:], "")) and more[0] < total:
        return total + more[0], used + joined + more[1]
    return found


def _one_duration(keys: Sequence[str], before: str) -> tuple[int, int] | None:
    first = keys[0]
    if first in STATUS_CODES and before not in ("since", "last", "past", "next"):
        return None
    if first[:1].isdigit() and (whole := seconds(first.replace("-", ""))) and first.count("-") == 0:
        return whole, 1
    if first in _WHOLE_UNITS and before in ("last", "past", "next", "previous"):
        return seconds("1" + first) or 0, 1
    amounts: list[tuple[float, int]] = []
    for phrase, amount in (
        ("half an", 0.5), ("half a", 0.5), ("a half", 0.5), ("half", 0.5), ("a quarter of an", 0.25),
        ("quarter of an", 0.25), ("a couple of", 2), ("a couple", 2), ("couple of", 2), ("couple", 2),
        ("an", 1), ("a", 1),
    ):  # fmt: skip
        if list(keys[: phrase.count(" ") + 1]) == phrase.split():
            amounts.append((amount, phrase.count(" ") + 1))
    if counted := number(keys):
        amounts.append(counted)
        if tuple(keys[counted[1] : counted[1] + 3]) == ("and", "a", "half"):
            amounts.append((counted[0] + 0.5, counted[1] + 3))
    elif re.fullmatch(r"[0-9]{1,3}\.[0-9]{1,2}", first):
        amounts.append((float(first), 1))
    for size, used in amounts:
        unit = keys[used] if used < len(keys) else ""
        if first == "a" and unit in ("second", "sec"):
            continue
        if unit.isalpha() and (whole := seconds(f"{size}{unit}")):
            return whole, used + 1
    return None


def time_of_day(keys: Sequence[str]) -> tuple[str, int] | None:
    """As HH:MM, with its zone if one follows. A bare "8" is left alone: it may be morning or evening."""
    joined = re.fullmatch(r"([0-9:]+(?:am|pm)?)(utc|z)", keys[0])
    if not (found := _clock([joined[1]] if joined else keys)):
        return None
    clock, used = found
    if joined:
        return f"{clock} UTC", 1
    named = zone((*keys, "")[used])
    return (f"{clock} {named}", used + 1) if named else found


def _clock(keys: Sequence[str]) -> tuple[str, int] | None:
    first, second = (*keys, "")[:2]
    if first in ("noon", "midday", "midnight"):
        return ("00:00" if first == "midnight" else "12:00"), 1
    apart = second.replace(".", "") in ("am", "pm")
    found = _CLOCK.fullmatch(first + (second.replace(".", "") if apart else ""))
    marked = bool(_O_CLOCK.match(second))
    if not found or not (found[3] or ":" in first or marked or zone(second)):
        return None
    hour, minute = int(found[1]), int(found[2] or 0)
    if minute > 59 or hour > (12 if found[3] else 23):
        return None
    if found[3]:
        hour = hour % 12 + (12 if found[3] == "pm" else 0)
    return f"{hour:02}:{minute:02}", 1 + (apart or marked)


_BYTES = {
    **dict.fromkeys(("mi", "mib", "mb", "meg", "megs", "megabytes"), "Mi"),
    **dict.fromkeys(("gi", "gib", "gb", "g", "gig", "gigs", "gigabyte", "gigabytes"), "Gi"),
}


def size(words: Sequence[str]) -> tuple[str, int] | None:
    """Of memory, and how many words it takes. People who write MB mean the Mi of their manifests."""
    for length in (1, 2):
        found = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]{1,3})?) ?([a-z]+)", " ".join(words[:length]))
        if found and found[2] in _BYTES:
            return found[1] + _BYTES[found[2]], length
    return None
