"""Which versions of a group's services ran together. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from bot.domain.changes import WITH_A_RELEASE, Noted
from bot.domain.history import GOOD, History, Release

SAME_NAME_WITHIN = timedelta(hours=1)  # one revision reaching several services is one release


def releases(changes: Sequence[Noted], cards: Mapping[str, str], settled: timedelta) -> list[list[Noted]]:
    """The group's changes of image, oldest first, as the releases that they were parts of.

    `cards` gives the batch of each operation that had one. The mixture of versions in the middle of a
    release served too, but nobody meant it to.
    """
    found: list[list[Noted]] = []
    for change in sorted((each for each in changes if each.kind == "image"), key=lambda c: (c.at, c.id)):
        last = found[-1][-1] if found else None
        if last and all(each.service != change.service for each in found[-1]):
            card, earlier = cards.get(change.operation or ""), cards.get(last.operation or "")
            window = SAME_NAME_WITHIN if change.after == last.after else settled
            if card == earlier and (card or change.at - last.at < window):
                found[-1].append(change)
                continue
        found.append([change])
    return found


def way_back(histories: Mapping[str, History], past: Sequence[Sequence[Noted]]) -> dict[str, Release] | None:
    """The latest earlier mixture in which every version was good. It has only the services that must move."""
    live = {name: history.periods[-1].release for name, history in histories.items()}
    known = {name: {each.id: each for each in history.releases} for name, history in histories.items()}
    for mixture in _mixtures(live, past, histories):
        then = {name: known[name].get(release) for name, release in mixture.items()}
        moving = {name: each for name, each in then.items() if each and each.id != live[name]}
        good = all(each and each.health in GOOD for each in then.values())
        if moving and good and not any(each.left for each in moving.values()):
            return moving
    return None


def _mixtures(
    live: dict[str, str], past: Sequence[Sequence[Noted]], histories: Mapping[str, History]
) -> Iterator[dict[str, str]]:
    for release in reversed(past):
        live = live | {
            each.service: histories[each.service].as_now(each.left).release for each in release if each.left
        }
        yield live


def alongside(newest: Noted, others: Sequence[Noted], cards: Mapping[str, str]) -> list[Noted]:
    """`newest`, and those of the other services' last changes that were one change with it."""
    card = cards.get(newest.operation or "")

    def belongs(other: Noted) -> bool:
        if card or other.operation in cards:
            return cards.get(other.operation or "") == card
        window = SAME_NAME_WITHIN if other.kind == "image" and other.after == newest.after else WITH_A_RELEASE
        same = other.kind == newest.kind and (other.kind != "config" or other.after == newest.after)
        return same and newest.at - other.at <= window

    return [each for each in others if each is newest or belongs(each)]
