"""Word forms and slips of the finger. Only vocabulary is ever corrected, never a name or a value."""

from functools import lru_cache
from typing import Literal

from bot.language import vocabulary as v

Form = Literal["base", "past", "gerund", "plural"]
_STRONG = frozenset().union(*v.VERBS.values())


def _forms() -> dict[str, tuple[str, Form]]:
    forms: dict[str, tuple[str, Form]] = {}
    verbs = _STRONG.union(v.LIGHT_VERBS, *v.FIX_VERBS.values())
    for verb in verbs:
        for stem in (verb.removesuffix("e"), verb + verb[-1]):
            forms[stem + "ed"] = (verb, "past")
            forms[stem + "ing"] = (verb, "gerund")
        forms[verb + "s"] = forms[verb + "es"] = (verb, "plural")
        forms |= dict.fromkeys(v.IRREGULAR_PAST.get(verb, "").split(), (verb, "past"))
    return forms | {verb: (verb, "base") for verb in verbs}


FORMS = _forms()
# Past forms come first, so that "deployd" is a report rather than an order.
_CORRECTABLE = (
    *("deployed", "restarted", "reverted", "scaled", "rolled", "dont"),
    *("deploy", "rollback", "revert", "restart", "scale", "release", "promote", "upgrade", "reboot"),
    *("bounce", "roll", "back", "status", "history", "logs", "replicas", "please", "healthy", "show", "pods"),
)
_SHORT_FORMS = {"rb": "rollback", "w/": "with", "&": "and", "→": "->", "=>": "->", "-->": "->", "teh": "the"}


def ordinary(key: str) -> bool:
    if key in v.ORDINARY or key in FORMS:
        return True
    if key in ("orders", "events", "messages", "rates", "pricing", "records", "sales", "lists"):
        return False  # as likely to be someone's service
    stems = [key.removesuffix(ending) for ending in ("s", "es", "ed", "d", "ing", "ly")]
    return any(stem in v.ORDINARY for stem in (*stems, key.removesuffix("ing") + "e") if len(stem) > 2)


@lru_cache(maxsize=4096)
def corrected(key: str) -> str:
    if key in _SHORT_FORMS:
        return _SHORT_FORMS[key]
    if (joined := key.replace("-", "")) in _STRONG | {"rerun", "reenable", "unpause"}:
        return joined
    if len(key) < 4 or ordinary(key) or key in v.FOREIGN or key in ("fallback", "callback", "font", "dent"):
        return key
    for word in _CORRECTABLE:
        # One wrong letter in a short word is usually another word: "stale", "toll", "pack".
        swapped = sorted(key) == sorted(word)
        swapped = swapped or (len(key) > len(word) and set(key) == set(word) and key[-1] == key[-2])
        if one_slip(key, word) and (swapped or len(word) > 5 or (len(word) == 5 and len(key) != 5)):
            return word
    return key


def one_slip(typed: str, word: str) -> bool:
    """One letter is missing, added, wrong or swapped with its neighbour."""
    if typed == word or abs(len(typed) - len(word)) > 1:
        return False
    at = next((i for i, (a, b) in enumerate(zip(typed, word, strict=False)) if a != b), None)
    if at is None:
        return True
    a, b = typed[at:], word[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
