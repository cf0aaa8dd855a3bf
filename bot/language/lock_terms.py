"""What `lock` and `unlock` cover, and for how long, as typed."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.actions import slots
from bot.domain import measures
from bot.domain.replies import Refusal, prose
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.meaning import Context
from bot.language.message import Message, keys_of, of_kind, states
from bot.language.words import Word

_BETWEEN = v.words("in on for the next env environment please pls only just")
_EXCEPT = v.words("except excluding without skip")
_VAGUE = v.LATER | v.words("day night good ever")
_ENDLESS = v.words("forever indefinitely permanently notice unlimited")
_IN_A_LIST = v.words("not for the in on")


@dataclass(frozen=True)
class LockTerms:
    services: tuple[str, ...]  # as typed, so perhaps unknown; none for whole environments
    environments: tuple[str | None, ...]  # None is the default one
    duration: timedelta | None
    reason: str
    excluded: tuple[str, ...] = ()  # services, groups and environments, as typed


def read(message: Message, known: Context, now: datetime) -> LockTerms:
    """After the verb come names, places and a duration. The reason follows, and may hold the last two."""
    verb, *words = message.words
    services: list[str] = []
    places: list[str] = []
    used, spared = [verb], _exceptions(message)
    for word in words:
        if word in spared:
            used.append(word)
            continue
        if message.openers[word.clause] not in ("", "and", ",", "until", "till"):
            break
        if _names_a_service(word, message, first=not services):
            services.append(word.value or word.text)
        elif _names_a_place(word, message):
            places.append(word.value or word.text)
        elif word.kind not in ("duration", "time") and word.key not in _BETWEEN:
            break
        used.append(word)
    while used[-1].kind == "word" and used[-1].key in _BETWEEN:
        used.pop()
    whole = places and not services and words[0].key not in ("in", "on")
    if not (services or whole):
        if not known.service:
            raise Refusal(
                prose(f"Name a service or an environment: `{verb.key} checkout` or `{verb.key} production`.")
            )
        services = [known.service]
    placed = [word for word in of_kind(words, "environment") if message.before(word) in ("in", "on")]
    later = [word.value for word in placed if word not in spared]
    duration, spent = _duration(message, used, known, now) if verb.key == "lock" else (None, None)
    reason = slots.Reason.without_opening(message.text[used[-1].end :].strip(" ,:-"))
    if spent and spent not in used:
        reason = reason.replace(f"for {spent.text}", "")
    return LockTerms(
        services=tuple(dict.fromkeys(services)),
        environments=tuple(dict.fromkeys(places or later[:1])) or (known.environment,),
        duration=duration,
        reason=" ".join(reason.split()).strip(' "')[:300],
        excluded=tuple(_name(word, message) for word in spared if word in used and _name(word, message)),
    )


def _exceptions(message: Message) -> list[Word]:
    """The words of "except web and staging" and "but not in eu".

    `sparing` reads more phrases than these, but after a lock "don't touch web" is the reason for it.
    """
    words, found = message.words, []
    for at, word in enumerate(words):
        after_but = message.openers[word.clause] == "but" and not message.lead(word)
        if word.key in _EXCEPT or after_but:
            end = _end_of_list(message, at + (word.key in _EXCEPT))
            following = message.tail(words[end - 1])[:1] if end else []
            # In "but web is the cause" and "but web keeps crashing", the name opens the reason.
            said = keys_of(following) & v.FINITE if word.key in _EXCEPT else keys_of(following) - _BETWEEN
            found += [] if said else words[at:end]
    return found


def _end_of_list(message: Message, start: int) -> int:
    """The index after the last name of the list that begins at `start`, or 0 if none does."""
    end = 0
    for at, word in enumerate(message.words[start:], start):
        opens_an_item = not end or message.words[end - 1].clause != word.clause
        if not opens_an_item and not _name(word, message):
            break  # in "except web in staging", the place is the lock's
        if end and opens_an_item and states(message.clauses[word.clause][:2]):
            break  # in "except web, staging is next", the reason has begun
        if _name(word, message):
            end = at + 1
        elif word.key not in _IN_A_LIST:
            break
    return end


def _name(word: Word, message: Message) -> str:
    """A misspelt name counts as a name, so that it is refused and not taken for the lock's reason."""
    if word.kind in ("service", "environment"):
        return str(word.value)
    alike = message.names.resembling(word, "service") or message.names.resembling(word, "environment")
    return word.text if alike else ""


def _names_a_service(word: Word, message: Message, *, first: bool) -> bool:
    """A later one must be an item of a list: in "lock auth, search is migrating" it opens the reason."""
    if first:
        return word.kind == "service" or (word is message.words[1] and word.strange)
    bare = keys_of(message.tail(word)) <= _BETWEEN
    listed = not message.lead(word) and (bare or message.openers[word.clause] == "and")
    return listed and (
        word.kind == "service" or (word.strange and bare and message.openers[word.clause] == "and")
    )


def _names_a_place(word: Word, message: Message) -> bool:
    before = message.before(word)
    unknown = before == "in" or (before == "on" and word.key in v.ENVIRONMENT_LIKE)
    return word.kind == "environment" or (word.kind == "word" and word.key not in _BETWEEN and unknown)


def _duration(
    message: Message, used: list[Word], known: Context, now: datetime
) -> tuple[timedelta | None, Word | None]:
    tomorrow = message.marked(markers.TOMORROW)
    vague = None
    for word in message.words:
        after_for = message.before(word, {"the", "next", "rest", "of", "this"}) == "for"
        until = message.openers[word.clause] in ("until", "till") and len(message.lead(word)) < 3
        if word.kind == "duration" and (word in used or after_for):
            return timedelta(seconds=word.value), word
        if word.kind == "time" and until and message.marked(markers.LATER) == tomorrow:
            return slots.Time.next(
                f"{'tomorrow ' if tomorrow else ''}{word.value}", now, known.timezone
            ) - now, word
        if word.key in measures.STATUS_CODES:  # "until the 500s stop" is a reason
            if message.before(word) == "for":
                raise Refusal(
                    prose(
                        f'"{word.key}" could be a status code or a duration. '
                        f"Write `for {word.key[:-1]} seconds`, or `for the {word.key}` as the reason."
                    )
                )
        elif word.kind != "time" and (after_for or until) and _tries_to_be_a_time(word, message, until):
            raise Refusal(
                f'I cannot read "{word.text}" as a duration. Give a number and a unit, such as 90m or 2h.'
            )
        rest = message.words[len(used) :]
        if (word.key in _VAGUE and (after_for or until or rest == [word])) or (
            word.key in _ENDLESS and word in rest[:3]
        ):
            vague = vague or word
    if vague:
        raise Refusal(
            prose(f'I cannot tell how long "{vague.key}" is. Write it like `for 12h` or `until 09:00`.')
        )
    return None, None


def _tries_to_be_a_time(word: Word, message: Message, until: bool) -> bool:
    """As in "for 2hrz" or "until 5th May". In "for 5xx errors" or "for 2fa rollout" it is a reason."""
    number = re.match(r"\d[\d.,]*", word.key)
    if not number or re.fullmatch(r"[45]xx'?s?", word.key):
        return False
    unit, following = word.key[number.end() :], message.words[message.words.index(word) + 1 :]
    if not following:
        return True
    if f"{word.key}s" in measures.STATUS_CODES:
        return following[0].key.startswith(("sec", "min", "hour", "hr"))
    return until or not unit.isalpha() or (unit != "st" and unit[0] in "smhdwy")


def puts_off(message: Message) -> bool:
    """As in "incident end when the graphs are flat"."""
    waits = (
        message.marked(markers.CONDITION) or message.marked(markers.LATER) or message.marked(markers.AFTER)
    )
    timed = [w for w in of_kind(message.words, "time", "duration") if message.before(w) in ("in", "at")]
    return bool(waits or timed or message.asks or keys_of(message.words) & v.words("yet dont wait maybe"))
