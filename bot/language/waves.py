"""Which of several changes go together, where the words put them in order."""

from collections.abc import Sequence
from itertools import pairwise

from bot.actions import slots
from bot.language import markers
from bot.language.message import Message
from bot.language.sources import Sourced


def numbered(calls: Sequence[Sourced], message: Message) -> list[int]:
    """Each has a wave to itself, but for the places of "to staging, then eu and us"."""
    pairs = {(each.value(slots.Service), each.value(slots.Environment)) for each in calls}
    places = {each.value(slots.Environment): each.words.get("environment") for each in calls}
    each_everywhere = len(calls) == len(pairs) == len({service for service, _ in pairs}) * len(places)
    typed = [words[-1] for words in places.values() if words]
    if (
        not each_everywhere
        or len({each.action.name for each in calls}) > 1
        or not 1 < len(typed) == len(places)
    ):
        return list(range(len(calls)))
    waves = {typed[0].value: 0}
    for before, word in pairwise(typed):
        between = message.text[before.end : word.start]
        apart = markers.THEN.search(between) or markers.AFTER.search(between) or "before" in between
        joined = before.start < word.start and len(between.split()) < 4 and not apart
        waves[word.value] = waves[before.value] + (
            not joined or message.after(word) in ("afterwards", "last")
        )
    return [waves.get(each.value(slots.Environment), 0) for each in calls]
