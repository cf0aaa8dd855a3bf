"""The values that a message's own words give to a slot. Both readers are held to these."""

import re
from collections.abc import Callable
from typing import Any

from bot.actions import slots
from bot.actions.slots import Slot
from bot.actions.slots.revisions import FLOATING
from bot.language import fix_values, markers, undoing
from bot.language import vocabulary as v
from bot.language.controls import Until
from bot.language.fix_values import Finder, Found
from bot.language.message import Message, keys_of, of_kind
from bot.language.spelling import FORMS
from bot.language.words import Word

_ROUGHLY = v.words("a an about around exactly just only like say least total of the next")
_LABELS = (
    v.ARTICLES | v.REVISION_LABELS | v.words("old new previous good stable known last la le die versión")
)


def values(slot: Slot, message: Message) -> list[tuple[Any, Word]]:
    """Each with the word that it comes from. A word may have several readings."""
    find = next((_FINDERS[kind] for kind in type(slot).__mro__ if kind in _FINDERS), _as_typed)
    return [(value, word) for value, word in find(slot, message) if not message.excluded(word)]


def leaves(word: Word, message: Message) -> bool:
    """It is the value to move away from: "from 6 to 14"."""
    arrow = message.after(word) == "->" and of_kind(message.tail(word)[1:2], word.kind)
    return bool(arrow or markers.FROM.fullmatch(message.before(word, _LABELS | _ROUGHLY)))


def counts_pods(word: Word, message: Message) -> bool:
    following = [each for each in message.tail(word) if each.kind not in ("service", "environment")]
    return any(markers.PODS.match(each.key) for each in following[:2])


def _as_typed(slot: Slot, message: Message) -> Found:
    return ((value, word) for word in message.words if (value := slot.read(word.text)) is not None)


def _named(kind: Any, keep: Callable[[Word, Message], object]) -> Finder:
    return lambda _, message: ((w.value, w) for w in of_kind(message.words, kind) if keep(w, message))


def _revisions(slot: Slot, message: Message) -> Found:
    for word in message.words:
        labelled = message.before(word, {"="}) in v.REVISION_LABELS - {"release"}
        unusual = word.strange and word.key.isascii() and not word.key.endswith("ing")
        tag = unusual and re.fullmatch(r"(?!us-|eu-)[a-z].*[-_./].*", word.key) and re.search(r"\d", word.key)
        build = word.kind == "number" and (labelled or len(word.key) > 3)
        token = word.kind == "quote" and " " not in word.text
        fits = (
            word.kind == "revision" or token or tag or build or (labelled and unusual) or word.text == "HEAD"
        )
        if (fits or word.key in FLOATING) and not leaves(word, message):
            yield word.text, word


def _targets(slot: Slot, message: Message) -> Found:
    """ "v3 broke it, roll back" names the release to leave, so one to return to must be aimed at."""
    numbered = [
        (word.text, word)
        for word in of_kind(message.words, "number")
        if message.before(word) == "to" and message.after(word)[:-1] not in v.RELEASES
    ]
    for value, word in (*_revisions(slot, message), *numbered):
        before = message.before(word, _LABELS)
        said = keys_of(message.tail(word)[:3])
        praised = said & v.WELL and not said & v.NEGATIONS and word.kind == "revision"
        corrected = not message.lead(word) or keys_of(message.lead(word)[-1:]) & v.CORRECTIONS
        if praised or (corrected and not message.tail(word) and word.clause and word.kind == "revision"):
            yield value, word
            continue
        before = "a" if not message.english and "a" in keys_of(message.lead(word)[-3:]) else before
        aimed = markers.TO.fullmatch(before) or (markers.TO.fullmatch(before[-1:]) and not before.isascii())
        suffixed = re.match(r"'|\s?(?:[にへま로으]|sürüm|versiyon)", message.text[word.end :])
        restored = keys_of(message.lead(word)) & {"restore", "put", "bring"}
        if (aimed or suffixed or restored) and not (
            word.key in FLOATING and keys_of(message.words) & v.EARLIER
        ):
            yield value, word


def _direction(word: Word, message: Message) -> str:
    keys = {FORMS[key][0] if key in FORMS else key for key in keys_of(message.clauses[word.clause])}
    if keys & {"up", "down"}:
        return "" if {"up", "down"} <= keys else "+" if "up" in keys else "-"
    inward = any(each.key == "scale" and message.after(each) == "in" for each in message.lead(word))
    up, down = bool(keys & v.UP - ({"out"} if "take" in keys else set())), bool(keys & v.DOWN) or inward
    return "" if up == down else "+" if up else "-"


def _forms(word: Word, message: Message) -> list[int | str]:
    """Whether a number is the count to reach or a step. Outside English, that is the model's to say."""
    count, before, sign = word.value, message.before(word, _ROUGHLY), _direction(word, message)
    near = {each.key for each in message.tail(word)[:3]}
    if not message.english:
        return [count, f"+{count}", f"-{count}"]
    if before in ("to", "->", "=", "at") and not near & (v.MORE | v.FEWER):
        return [count]
    if message.after(word) in v.MORE | v.FEWER or before in v.MORE:
        return [f"{'-' if near & v.FEWER else '+'}{count}"]
    if (
        before in ("by", "plus", "minus")
        or keys_of(message.lead(word)) & v.STEPS
        or near & {"off", "away", "from"}
    ):
        return [f"{each}{count}" for each in sign or "+-"]
    return [count, f"{sign}{count}"] if sign and before in v.UP | v.DOWN else [count]


def _one_pod(word: Word, message: Message) -> bool:
    following = message.tail(word)[:3]
    return bool(keys_of(following) & v.ONE_POD) and not of_kind(following, "number")


def _replicas(slot: Slot, message: Message) -> Found:
    for word in message.words:
        before, sign = message.before(word, _ROUGHLY), _direction(word, message)
        if word.kind == "number" and not leaves(word, message):
            yield from ((form, word) for form in _forms(word, message))
        elif word.kind == "step":
            yield from ((form, word) for form in (word.value, *[int(word.value[1:])] * (before == "to")))
        elif word.kind == "factor" and word.value:
            yield f"x{round(1 / word.value if sign == '-' and word.value > 1 else word.value, 3):g}", word
        elif word.kind == "percent" and (before in ("by", "to", "up", "down", "add") or not message.english):
            share = word.value / 100
            factors = [share] if before == "to" else [1 + share * int(f"{each}1") for each in sign or "+-"]
            yield from ((f"x{round(factor, 3):g}", word) for factor in factors if factor > 0)
        elif word.key in ("a", "an", "another") and sign and _one_pod(word, message):
            yield f"{sign}1", word
    for factor, marker in markers.FACTORS.items():
        for word in of_kind(message.marked(marker), "word"):
            if not (
                word.key.endswith("ed")
                or re.fullmatch(r"check(ing)?|charg.*|bill(ed|ing)?", message.after(word))
            ):
                yield f"x{1.5 if factor < 1 and _direction(word, message) == '+' else factor:g}", word


def _canaries(slot: Slot, message: Message) -> Found:
    named = message.marked(markers.CANARY)
    for word in message.words:
        if word.kind == "factor" and message.before(word) == "canary":
            yield int(word.value), word
        elif word.kind == "number" and (named or counts_pods(word, message)):
            yield word.value, word
        elif word.key in ("a", "one") and _one_pod(word, message):
            yield 1, word


def _lasts(word: Word, message: Message) -> bool:
    if message.before(word) == "next" and "the" not in keys_of(message.lead(word)):
        return False
    starts = message.before(word, _ROUGHLY) in (
        "in",
        "since",
        "last",
        "past",
        "dans",
        "через",
        "tra",
        "fra",
        "dentro",
    )
    return (
        not starts and message.after(word) not in ("ago", "later") and message.openers[word.clause] != "after"
    )


def _ends(word: Word, message: Message) -> bool:
    """ "Until 18:00", or the second time of "from 9:00 to 17:00"."""
    marks, times = message.marked(markers.UNTIL), of_kind(message.words, "time")
    joined = (message.before(word) or message.openers[word.clause]) in ("to", "and", "-", "a", "à")
    return any(each in marks for each in (*message.lead(word)[-2:], word)) or (joined and times[1:] == [word])


def _durations(slot: Slot, message: Message) -> Found:
    yield from ((word.value, word) for word in of_kind(message.words, "duration") if _lasts(word, message))
    if len(times := of_kind(message.words, "time")) == 2 and _ends(times[1], message):
        start, end = (60 * int(word.value[:2]) + int(word.value[3:5]) for word in times)
        yield (end - start) % 1440 * 60, times[1]


def _times(slot: Slot, message: Message) -> Found:
    day = "tomorrow " if message.marked(markers.TOMORROW) else ""
    for word in message.words:
        if word.kind == "time" and message.before(word) not in ("since", "before", "by"):
            if _ends(word, message) == isinstance(slot, Until):
                yield day + word.value, word
        elif word.kind == "number" and 12 < word.value < 24 and message.before(word) in ("las", "alle", "om"):
            yield f"{day}{word.value}:00", word


def _since(slot: Slot, message: Message) -> Found:
    return iter(undoing.since_words(message))


_FINDERS: dict[type, Finder] = {
    slots.Service: _named("service", lambda word, message: True),
    slots.Environment: _named("environment", lambda word, message: True),
    slots.Source: _named(
        "environment", lambda w, m: m.before(w, v.ARTICLES) not in ("to", "->", "into", "onto")
    ),
    slots.Revision: _revisions,
    slots.Target: _targets,
    slots.Replicas: _replicas,
    slots.Canary: _canaries,
    slots.Count: _named("number", lambda word, message: True),
    slots.Lookback: _named("duration", lambda word, message: True),
    slots.Duration: _durations,
    slots.Time: _times,
    slots.Since: _since,
    **fix_values.FINDERS,
}
