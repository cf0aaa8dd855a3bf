"""How many replicas, for how long and from when."""

from collections.abc import Sequence
from itertools import pairwise

from bot.actions import slots
from bot.domain.doubts import Doubt, choice
from bot.language import vocabulary as v
from bot.language.clauses import Message, keys_of, of_kind
from bot.language.cues import Cue, object_of
from bot.language.spelling import FORMS
from bot.language.words import Word

Count = int | str
_ROUGHLY = v.words("a an about around exactly just only like say least total of the")
_AFTER_A_COUNT = v.REPLICAS | v.MORE | v.FEWER
_VAGUE = v.words("few several some couple bunch lot lots")


def replicas_of(cue: Cue, message: Message) -> Count | Doubt | None:
    readings = _readings(cue.words, cue, message) or _readings(cue.shared, cue, message)
    # A number in another clause may be a second thought: "scale auth to 5, hmm, 6 is better".
    elsewhere = [word for word in message.words if word not in cue.words and word not in cue.shared]
    offered = []
    for word in of_kind(elsewhere, "number"):
        clause = message.clause_of(word)
        if clause.words[0].start > cue.clause.words[0].start and keys_of(clause.words) & (
            v.CORRECTIONS | v.HEDGES
        ):
            readings.append(word.value)
        elif not readings and keys_of(clause.words) & v.WANTING and message.after(word) not in v.FOREIGN:
            offered.append(word.value)
    if offered and not readings:
        return choice("replicas", "To how many replicas?", offered)
    readings = list(dict.fromkeys(readings))
    if len(readings) > 1:
        return choice("replicas", "How many replicas do you mean?", readings)
    return readings[0] if readings else None


def _direction(words: Sequence[Word]) -> str:
    keys = {FORMS[key][0] if key in FORMS else key for key in keys_of(words)}
    if "up" in keys or "down" in keys:
        return "" if {"up", "down"} <= keys else "+" if "up" in keys else "-"
    inward = "scale" in keys and any(
        (word.key, after.key) in (("in", "by"), ("scale", "in")) for word, after in pairwise(words)
    )
    up, down = (
        bool(keys & v.UP - ({"out"} if keys & {"take", "pull"} else set())),
        bool(keys & v.DOWN) or inward,
    )
    return "" if up == down else "+" if up else "-"


def _factor(value: float) -> str:
    return f"x{round(value, 3):g}"


def _readings(words: Sequence[Word], cue: Cue, message: Message) -> list[Count]:
    """Every count that the words could mean. More than one is a question."""
    sign = _direction(cue.words) or _direction([*cue.words, *cue.shared])
    keys = keys_of(words)
    found: list[Count] = []
    for word in words:
        # In "auth is at 3 pods scale it to 6", only what follows the verb counts.
        ahead = cue.verb is not None and word.start < cue.verb.start and message.clause_of(word) is cue.clause
        if message.excluded(word) or (ahead and cue.clause.statement and not keys & v.WANTING):
            continue
        before = message.before(word, _ROUGHLY)
        if word.kind == "number":
            found += _number(word, cue, message, sign)
        elif word.kind == "step":
            found += [word.value, int(word.value[1:])] if before == "to" else [word.value]
        elif word.kind == "factor" and word.value:
            found.append(_factor(1 / word.value if sign == "-" and word.value > 1 else word.value))
        elif word.kind == "percent" and before in ("by", "to", "up", "down", "add"):
            share = word.value / 100
            signs = "" if before == "to" else sign or "+-"
            found += [_factor(f) for s in signs if (f := 1 + share if s == "+" else 1 - share) > 0]
            found += [_factor(share)] if before == "to" else []
    if not found:
        for key in keys:
            if factor := v.FACTORS.get(FORMS[key][0] if key in FORMS else key):
                return [_factor(1.5 if key == "half" and sign == "+" else factor)]
        single = keys & {"pod", "replica", "instance", "worker", "copy"} and keys & {"a", "an", "another"}
        if single and sign and not keys & (_VAGUE | {"to", "count"} - ({"to"} if "add" in keys else set())):
            return [f"{sign}1"]
    elif "or" in keys and "double" in keys:
        found.append("x2")
    return found


def _number(word: Word, cue: Cue, message: Message, sign: str) -> list[Count]:
    count: int = word.value
    following = message.following(word)
    before, after = message.before(word, _ROUGHLY), message.after(word)
    noun = next((w.key for w in following if w.kind not in ("service", "environment")), "")
    if before == "from" or (after in ("->", "to") and following[1:2] and following[1].kind == "number"):
        return [] if before == "from" or after == "->" else [count]
    if following and following[0].strange and before not in ("to", "by"):
        return []  # "3 times", "500 customers"
    if word in cue.words and word not in object_of(cue) and cue.verb and word.start > cue.verb.start:
        return []
    if before in ("for", "currently") or (before == "at" and _has_target(word, cue, message)):
        return []
    if after in v.MORE or noun in v.MORE or before in v.MORE | {"plus"}:
        return [f"+{count}"]
    if after in v.FEWER or before == "minus":
        return [f"-{count}"]
    if before == "by":
        if "multiply" in keys_of(cue.words):
            return [f"x{count}"]
        return [f"{sign}{count}"] if sign else [f"+{count}", f"-{count}", f"x{count}"]
    if (
        before in ("to", "->", "=", "at")
        or message.before(word) in ("like", "say")
        or "total" in keys_of(following)
    ):
        return [count]
    verb = FORMS[cue.verb.key][0] if cue.verb and cue.verb.key in FORMS else ""
    if verb in ("add", "remove") or (verb in v.words("drop cut take shed shave trim knock") and sign == "-"):
        return [f"{sign or '+'}{count}"]
    if sign or verb in v.words("throw start take provision allocate") or verb in v.FACTORS:
        return [count, f"{sign or '+'}{count}"]  # "scale up 3", "spin up 3 pods"
    if verb in ("", "scale", "rescale", "resize", "set", "make") or noun in _AFTER_A_COUNT:
        return [count]
    return []


def _has_target(word: Word, cue: Cue, message: Message) -> bool:
    """With another number about, the one after "at" is a time or the present count."""
    return any(other is not word for other in of_kind(cue.words, "number", "step", "factor"))


def canary_of(cue: Cue, message: Message) -> int | Doubt | None:
    if not any(word.key in ("canary", "canaries") and not message.excluded(word) for word in cue.words):
        return None
    sizes = of_kind(cue.words, "number")
    if (
        not sizes
        and cue.verb
        and cue.verb.key == "promote"
        and message.after(cue.verb, v.ARTICLES) == "canary"
    ):
        return None  # the canary is what is promoted
    if len(sizes) == 1:
        return int(sizes[0].value)
    if (
        not sizes
        and not of_kind(cue.words, "percent")
        and any(word.key == "canary" and message.before(word) == "a" for word in cue.words)
    ):
        return 1
    return choice("canary", "How many canary instances?", (1, 2, 3))


def duration_of(cue: Cue, message: Message) -> int | Doubt | None:
    for words in (cue.words, cue.shared, message.words[message.words.index(cue.words[-1]) :]):
        for word in of_kind(words, "duration"):
            before = message.before(word, v.words("the next about around just only another"))
            lasts = before == "for" and (word in cue.words or not message.clause_of(word).statement)
            if lasts or (word in cue.words and before != "in" and message.after(word) != "ago"):
                return int(word.value)
    ends = any(c.opener in ("until", "till") and of_kind(c.words, "time", "number") for c in message.clauses)
    if ends or any(word.key == "for" and message.after(word, _VAGUE | {"a"}) in ("hours", "minutes", "days")
                   for word in cue.words):  # fmt: skip
        options = {f"{hours}h": {"duration_seconds": hours * 3600} for hours in (1, 2, 4, 8)}
        return Doubt(
            about="duration_seconds",
            text="For how long?",
            options={**options, "No limit": {"duration_seconds": None}},
        )
    return None


def start_of(cue: Cue, message: Message) -> str | bool:
    """A time to schedule for, True for some other time than now, or False for now."""
    words = [*cue.words, *cue.shared]
    later = [
        word
        for word in words
        if word.kind == "word"
        and word.key in v.LATER
        and message.before(word, v.words("the this next black cyber"))
        not in ("for", "of", "from", "over", "during")
        and message.before(word) not in ("black", "last")
    ]
    times = [
        word for word in of_kind(words, "time") if message.before(word, v.ARTICLES) not in ("from", "for")
    ]
    times = [word for word in times if message.after(word) not in v.words("deploy release sale rush peak")]
    times += [
        w
        for w in of_kind(words, "time")
        if message.before(w) == "from" and not message.actions[cue.action].slot(slots.Target)
    ]
    days = {word.key for word in later} - v.words("morning afternoon evening tonight schedule scheduled")
    if len(times) == 1 and days <= {"tomorrow", "tmrw", "tmr"}:
        hour = times[0].value
        if (
            keys_of(later) & {"tonight", "evening", "afternoon"}
            and "01" <= hour < "12"
            and "m" not in times[0].key
        ):
            return True
        return ("tomorrow " if days else "") + str(hour)
    delayed = any(
        message.before(word, _ROUGHLY) == "in" or message.after(word) in ("from", "later")
        for word in of_kind(words, "duration")
    )
    bare_hour = any(
        message.before(word) == "at"
        and message.before(word, {"at"}) not in ("its", "it", "currently")
        and message.after(word) not in v.REPLICAS
        and (not message.actions[cue.action].slot(slots.Replicas) or _has_target(word, cue, message))
        for word in of_kind(words, "number")
    )
    in_a_while = any(w.key == "in" and message.after(w, _VAGUE | {"a"}) in _SOON for w in words)
    return bool(later or times or delayed or bare_hour or in_a_while)


_SOON = v.words("bit while moment minutes mins hours days sec second")
