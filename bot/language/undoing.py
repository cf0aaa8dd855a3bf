"""Which change "undo" or "revert the env change" means. Any reader's rollback is held to it."""

from bot.actions import slots
from bot.actions.slots.revisions import LAST_CHANGE, LAST_OF_KIND
from bot.language import markers
from bot.language import vocabulary as v
from bot.language.meaning import Context
from bot.language.message import Message, keys_of, of_kind
from bot.language.words import Word

_VERBS = v.VERBS["rollback"] | {"roll", "back", "put"}


def named_change(message: Message, context: Context) -> tuple[str, list[Word]] | None:
    """The target that the words ask for, if they ask for a change and not for a release."""
    verb = next((word for word in of_kind(message.words, "word") if word.key in _VERBS), None)
    near = message.tail(verb) if verb and message.english else message.words
    changes = message.marked(markers.CHANGE)
    pronoun = bool(verb) and not keys_of(near) & v.RELEASES and not of_kind(near, "revision")
    for target, kind in LAST_OF_KIND.items():
        marker = markers.KINDS_OF_CHANGE.get(kind)
        found = [word for word in message.marked(marker) if not message.excluded(word)] if marker else []
        told = [w for w in found if any(c.clause == w.clause for c in changes)] if pronoun else []
        own = [
            w
            for w in found
            if w in near and ((verb and message.english) or changes) and _is_the_object(w, message)
        ]
        if own or told:
            return target, own or told
    if any(word in near and message.before(word) in ("last", "latest", "recent") for word in changes):
        return LAST_CHANGE, []
    if not (verb and verb.key == "undo" and pronoun):
        return None
    done = next((card for card in context.cards if not card.waiting), None)
    direct = of_kind(near[:1], "service") or (done and done.call.action not in ("deploy", "rollback"))
    return (LAST_CHANGE, []) if direct else None


def _is_the_object(word: Word, message: Message) -> bool:
    """Not "in the staging env", nor "because of the memory leak"."""
    lead = message.lead(word)
    if of_kind(lead[-1:], "environment") or keys_of(lead) & v.words("since due in on with keep"):
        return False
    following = message.after(word)
    return (
        not message.english or following in v.CHANGE_TAILS or bool(of_kind(message.tail(word)[:1], "service"))
    )


def allows_last_change(message: Message) -> bool:
    return bool(message.marked(markers.CHANGE) or "undo" in keys_of(message.words))


def since_words(message: Message) -> list[tuple[str, Word]]:
    """Each moment that follows "since", or that "the last hour" reaches back to."""
    found = []
    for word in of_kind(message.words, "time", "duration", "number"):
        lead = message.lead(word)
        marked = message.marked(markers.SINCE, [*lead[-3:], word, *message.tail(word)[:1]])
        counts = word.kind == "number" and (
            message.before(word) != "since" or message.after(word) not in ("", "in")
        )
        if (marked or len(message.words) < 3) and not counts:
            typed = slots.Since.typed([f"{word.value}s"] if word.kind == "duration" else word.key.split())
            day = "yesterday " if "yesterday" in keys_of(message.clauses[word.clause]) else ""
            if value := typed[0] if typed else word.value if word.kind == "time" else None:
                found.append((value if word.kind == "duration" else day + value, word))
    return found


def covers_a_period(word: Word, message: Message) -> bool:
    """ "Roll back everything since 14:00" does, and "it has been down since 14:00, roll back" does not."""
    if len(message.words) < 3:
        return True
    lead = keys_of(message.lead(word))
    whole = bool(lead & (v.EVERYTHING | v.CHANGE_NOUNS | {"what", "whatever"}))
    if not message.english:
        return not of_kind(message.words, "service")
    named = of_kind(message.words, "service")
    return bool(lead & _VERBS) and (whole or not (named or lead & {"it", "that"}))
