"""Numbers, durations and times of day, read from the start of a run of words.

Each reader returns the value and how many words it used, or None.
"""

import re
from collections.abc import Sequence

from bot.domain.quantities import parse_duration

_SMALL = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
).split()
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_NUMBERS = {word: n for n, word in enumerate(_SMALL)} | {word: 20 + 10 * n for n, word in enumerate(_TENS)}
_GROUPS = {"dozen": 12, "hundred": 100, "thousand": 1000}
_DIGITS = re.compile(r"[0-9]{1,6}|[0-9]{1,3},[0-9]{3}")
_CLOCK = re.compile(r"([0-9]{1,2})(?:[:.]([0-9]{2}))?(am|pm)?")
_STATUS_CODES = re.compile(r"[45][0-9]{2}s")
_WHOLE_UNITS = ("minute", "hour", "day", "week", "hr")


def number(keys: Sequence[str]) -> tuple[int, int] | None:
    first, second, third = (*keys, "", "")[:3]
    if (first, second, third) == ("half", "a", "dozen"):
        return 6, 3
    if first == "a" and second in _GROUPS:
        return _GROUPS[second], 2
    if first == "single":
        return 1, 1
    tens, _, units = first.partition("-")
    if _DIGITS.fullmatch(first):
        value = int(first.replace(",", ""))
    elif tens in _TENS and units in _SMALL[1:10]:
        value = _NUMBERS[tens] + _NUMBERS[units]
    elif first in _TENS and second in _SMALL[1:10]:
        return _NUMBERS[first] + _NUMBERS[second], 2
    elif first in _NUMBERS:
        value = _NUMBERS[first]
    else:
        return None
    return (value * _GROUPS[second], 2) if second in _GROUPS else (value, 1)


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
    if _STATUS_CODES.fullmatch(first) and before not in ("since", "last", "past"):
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
    """As HH:MM. A bare "8" is left alone: it may be morning, evening or a count."""
    first, second = (*keys, "")[:2]
    if first in ("noon", "midday", "midnight"):
        return ("00:00" if first == "midnight" else "12:00"), 1
    apart = second.replace(".", "") in ("am", "pm")
    found = _CLOCK.fullmatch(first + (second.replace(".", "") if apart else ""))
    if not found or not (found[3] or ":" in first):
        return None
    hour, minute = int(found[1]), int(found[2] or 0)
    if minute > 59 or hour > (12 if found[3] else 23):
        return None
    if found[3]:
        hour = hour % 12 + (12 if found[3] == "pm" else 0)
    return f"{hour:02}:{minute:02}", 1 + apart
