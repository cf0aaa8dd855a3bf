"""Finds the phrases that leave something out of a change: "except invoices", "leave web alone"."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from bot.actions.slots import Covered
from bot.domain.calls import Catalogue
from bot.language import vocabulary as v
from bot.language.words import Word

_NAME = "§"  # stands for the name of a service or an environment


def _any(*listed: str | frozenset[str]) -> str:
    """Phrases between commas, or sets of words. In the text that is searched, a space follows each word."""
    phrases = (each for some in listed for each in (some.split(",") if isinstance(some, str) else some))
    return f"(?:(?:{'|'.join(sorted((each.strip() for each in phrases), key=len, reverse=True))}) )"


_VERBS = _any("roll back, roll out", *v.VERBS.values(), v.words("set run suspend pause resume silence"))
_NOUNS = _any("service, services, job, cronjob, cron job, one, pods, deployment, group", v.ENVIRONMENT_NOUNS)
_ONE = rf"{_any('the, our, in, on, to, for, from, el, la, le, den, die, das')}*{_NAME} {_NOUNS}?"
_ENDS = r"(?=[,;.!?)\n—–-]|$)"
# After a comma, a name may begin the next request: "don't touch search, orders needs a restart".
_LIST = (
    rf"{_ONE}(?:(?:, {_ONE})*(?:, )?{_any('and, or, nor, &, und, et, y')}{_ONE}"
    rf"(?!{_any(v.FINITE, v.WANTING, 'to')}))*"
)
_COMMAS = rf"{_LIST}(?:, {_ONE}{_ENDS})*"
_DONT = _any("dont, do not, never, no need to, not, without, lets not, we cant, we mustnt, nobody")
_EXCEPT = _any(
    """except, excepting, exclude, excluding, skip, skipping, omit, omitting, spare, sparing, without, minus,
    besides, other than, apart from, aside from, save for, bar, barring, with the exception of, leave out,
    leaving out, leave off, hold back, holding back, hold off on, hands off, ignore, ignoring, avoid,
    avoiding, stay away from, pass over, no need for, w/o, ausser, ohne, sauf, sans, excepto, salvo, menos,
    sin, exceto, sem, tranne, senza, behalve, zonder, oprócz, bez, кроме, без"""
)
_TOUCH = _any("touch, touching, include, including, change, changing, disturb, do, mess with, bother with")
_AS_IT_IS = _any(
    r"""alone, out of (?:it|this|that), out, be, untouched, unchanged, as is, as (?:it|they) (?:is|are), put,
    where (?:it|they) (?:is|are), running, for later, on \S*\d\S*, at \S*\d\S*"""
)
_STAYS = _any("stay, stays, remain, remains")
_PHRASES = (
    rf"(?:{_EXCEPT}|{_DONT}{_TOUCH}){_COMMAS}",
    rf"{_any('leave, leaving, keep, keeping, let')}{_COMMAS}{_AS_IT_IS}+",
    rf"leave {_LIST}{_ENDS}",
    rf"{_LIST}{_any('should, must, can, has to, needs to')}?{_STAYS}{_AS_IT_IS}*",
    rf"{_LIST}{_any('excluded, excepted, is excluded, are excluded, can wait, untouched')}",
    rf"(?P<verb>{_DONT}(?P<denied>{_VERBS})){_LIST}",
    rf"(?P<weak>not |never |but |no ){_LIST}",
)
_OPENS = _any("but, and, please, just, though")
_PHRASE = re.compile(rf"(?<![^ ]){_OPENS}*(?:{'|'.join(_PHRASES)})")
_MAY_FOLLOW = v.FILLERS | v.CONJUNCTIONS | v.PREPOSITIONS | v.words("since as its this back")


def phrases(words: Sequence[Word], catalogue: Catalogue) -> Iterator[Sequence[Word]]:
    """One that might mean something else is passed over, and the checks then ask about its names."""
    keys = [_NAME if _is_a_name(word) else word.key.replace(" ", "_") or '"' for word in words]
    text = "".join(f"{key} " for key in keys)
    for found in _PHRASE.finditer(text):
        first, last = text.count(" ", 0, found.start()), text.count(" ", 0, found.end())
        before, after = words[:first], words[last:]
        if found["weak"] == "no " and not _has_a_member(before, words[first:last], catalogue):
            continue  # "restart auth, no search" corrects the name
        if _stands_alone(found, before, after) and not _is_for_one_place(found, before, after):
            yield words[first:last]


def goes_on(phrase: Sequence[Word], words: Sequence[Word]) -> bool:
    """Its list continues with something that is no known name: "skip invoices and the worker"."""
    after = [word for word in words if word.start > phrase[-1].start]
    if not after or after[0].key not in ("and", "or", "nor", "&", ","):
        return False
    item = list(takewhile(lambda word: word.kind != "stop" and word.key not in v.CONJUNCTIONS, after[1:]))
    plain = all(word.kind == "word" and word.key not in v.FINITE | v.STATES for word in item)
    return plain and 0 < len(item) < 4 and (item[0].key in v.ARTICLES or item[0].strange)


def _has_a_member(before: Sequence[Word], phrase: Sequence[Word], catalogue: Catalogue) -> bool:
    reaches = [Covered(catalogue, word.value, None) for word in before if _is_a_name(word)]
    return any(each.has_part(word.value) for each in reaches for word in phrase if _is_a_name(word))


def _is_a_name(word: Word) -> bool:
    return word.kind in ("service", "environment")


def _stands_alone(found: re.Match[str], before: Sequence[Word], after: Sequence[Word]) -> bool:
    previous, ends = before[-1].key if before else "", not after or after[0].kind == "stop"
    if found["verb"]:  # "restart orders but don't restart web" says the verb twice
        return any(word.key == found["denied"].split()[0] for word in (*before, *after))
    if previous in v.AUXILIARIES | v.STATES | v.NEGATIONS - {"no"}:  # "v2 is not in prod", "don't skip web"
        return False
    if found["weak"] == "but ":
        whole = any(word.key in v.EVERYTHING for word in before)
        return ends or (whole and after[0].key in _MAY_FOLLOW) or after[0].key in v.PLEAS
    return ends or after[0].kind != "word" or after[0].key in _MAY_FOLLOW.union(*v.VERBS.values(), {"roll"})


def _is_for_one_place(found: re.Match[str], before: Sequence[Word], after: Sequence[Word]) -> bool:
    """In "…, but skip web in production", the place belongs to the exception and not to the request."""
    placed = len(after) > 1 and after[0].key in ("in", "on") and after[1].kind == "environment"
    apart = found[0].startswith("but ") and found["weak"] != "but "
    apart = apart or not before or before[-1].kind == "stop"
    return placed and (apart or any(word.kind == "environment" for word in (*before, *after[2:])))
