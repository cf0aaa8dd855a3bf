"""Which versions of a group's services ran together. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta

from bot.domain.going_back import WITH_A_RELEASE
from bot.domain.history import GOOD, History, Release
from bot.domain.ledger import Write

SAME_NAME_WITHIN = timedelta(hours=1)  # one revision reaching several services is one release


def releases(changes: Sequence[Write], settled: timedelta) -> list[list[Write]]:
    """The group's changes of image, oldest first, as the releases that they were parts of.

    A pipeline may deploy one service after another, each as a change set of its own. The mixture of
    versions in the middle of such a release served too, but nobody meant it to.
    """
    found: list[list[Write]] = []
    for change in sorted((each for each in changes if each.kind == "image"), key=lambda c: (c.at, c.id)):
        last = found[-1][-1] if found else None
        if last and all(each.service != change.service for each in found[-1]):
            window = SAME_NAME_WITHIN if change.after == last.after else settled
            if _one_release(change, last, window):
                found[-1].append(change)
                continue
        found.append([change])
    return found


def way_back(histories: Mapping[str, History], past: Sequence[Sequence[Write]]) -> dict[str, Release] | None:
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
    live: dict[str, str], past: Sequence[Sequence[Write]], histories: Mapping[str, History]
) -> Iterator[dict[str, str]]:
    for release in reversed(past):
        left = ((each.service, histories[each.service].period(each.left)) for each in release)
        live = live | {name: period.release for name, period in left if period}
        yield live


def alongside(newest: Write, others: Sequence[Write]) -> list[Write]:
    """`newest`, and those of the other services' last changes that were one change with it."""

    def belongs(other: Write) -> bool:
        window = SAME_NAME_WITHIN if other.kind == "image" and other.after == newest.after else WITH_A_RELEASE
        same = other.kind == newest.kind and (other.kind != "config" or other.after == newest.after)
        return other.change_set == newest.change_set or (same and _one_release(newest, other, window))

    return list(filter(belongs, others))


def _one_release(later: Write, earlier: Write, window: timedelta) -> bool:
    """A card of several changes is a release by itself, which nothing else joins."""
    of_a_group = any(each.operation not in (None, each.change_set) for each in (later, earlier))
    return later.change_set == earlier.change_set or (not of_a_group and later.at - earlier.at < window)
