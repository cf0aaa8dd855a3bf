"""The one planner of `rollback`, `undo` and `rollback since`: which entries go, and each field's value then.

Every function takes one service's writes, newest first. No I/O.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import dropwhile, takewhile

from backends.contract import Address
from bot.domain.history import GOOD, History, Period
from bot.domain.ledger import UNWELL, Write, decisions

WITH_A_RELEASE = timedelta(minutes=2)  # config that its author changes this close to a release belongs to it
Entry = tuple[Write, Address]


@dataclass(frozen=True)
class Wanted:
    """The value that a field is to have: the one that it had before `source`."""

    source: Write
    latest: Write  # the last write to the field, whose value it has now
    lifts: str | None  # where only overrides go, the operation of the oldest; the lasting value then stays
    onto: str | None  # the operation whose override has that value
    skips: bool  # the value just before was that of an override which has ended


def entries(writes: Iterable[Write]) -> list[Entry]:
    return [(each, address) for each in writes for address in each.addresses if each.stands_on(address)]


def wanted(going: Sequence[Entry], writes: Sequence[Write]) -> dict[Address, Wanted]:
    """One value for each field. It is never that of an override which has ended."""
    found = {}
    for address in dict.fromkeys(address for _, address in going):
        own = [each for each, other in going if other == address]
        source, on_it = min(own, key=lambda each: each.id), [e for e in writes if address in e.addresses]
        oldest, onto = source, None
        before = [each for each in on_it if each.id < oldest.id]
        for earlier in (each for each in before if each.life != "lift"):
            if earlier.stands_on(address):
                onto = earlier.operation if earlier.life == "timed" else None
                break
            source = earlier
        lifts = oldest.operation if all(each.life == "timed" for each in own) else None
        skips = source is not oldest and before[0].life == "timed"
        found[address] = Wanted(source, on_it[0], lifts, onto, skips)
    return found


def overtaker(entry: Entry, going: Collection[int], writes: Sequence[Write]) -> Write | None:
    """The latest decision on that field since, unless it is going too or has itself been undone."""
    write, address = entry
    later = [each for each in writes if each.id > write.id and each.stands_on(address)]
    ids, void = {each.id for each in later}, set[int]()
    for each in later:
        undone = {e.id for e in writes if e.id in each.undoes and address in e.addresses}
        if each.id in void or each.id in going:
            continue
        if not (undone and undone <= ids):
            return each
        void |= undone
    return None


def since(period: Period, history: History, writes: Sequence[Write]) -> list[Write]:
    """The writes from the one that ended a period."""
    if period is history.live:
        return []
    ending = min((each.id for each in writes if each.left and history.period(each.left) is period), default=0)
    return [each for each in writes if each.id >= ending]


def release_of(config: Write, writes: Sequence[Write]) -> Write | None:
    """The change of image that a change of config went out with."""
    releases = [each for each in writes if each.kind == "image"]
    if together := next((each for each in releases if each.change_set == config.change_set), None):
        return together
    near = [e for e in releases if abs(e.at - config.at) <= WITH_A_RELEASE and _same_author(e, config)]
    release = min(near, key=lambda each: abs(each.at - config.at), default=None)
    # If the release before it was restarted on that config, it was a change of its own.
    apart = release and any(each.kind == "restart" and config.id < each.id < release.id for each in writes)
    return None if apart else release


def _same_author(one: Write, other: Write) -> bool:
    if one.operation or other.operation:  # ours are together only on one card
        return False
    return None in (one.tool, other.tool) or one.tool == other.tool


@dataclass(frozen=True)
class Split:
    """What a rollback to an earlier release takes back, and what it leaves."""

    period: Period  # the one to return to
    going: list[Entry]
    kept: list[Write]  # edits and config that changed by themselves
    counts: list[Write]  # changes of count that went out with a release, which are part of no state
    untried: list[Address]  # fields that go back to a value which the target may not have run with


def to_period(
    target: Period, history: History, writes: Sequence[Write], reading: str | None, sets: Collection[str] = ()
) -> Split:
    """The releases since then go, with all that went out with them. So do the change sets in `sets`.

    Edits of the live release stay, and so does config that changed by itself, unless `reading` drops them.
    """
    then = _before(sets, history, writes) or target
    if then.began < target.began and then.release == target.release and then.health in GOOD:
        # The config goes back to that time, so the template that it ran with goes back too.
        target = then
    after = {each.id: each for each in since(target, history, writes)}
    releases = {number: each for number, each in after.items() if each.kind == "image"}
    everything, live_since = reading == "drop-edits", max(releases, default=0)
    going, kept = list[Write](), list[Write]()
    for each in (each for each in writes if each.counts and each.aspect == "state" and each.addresses):
        if each.kind == "config" and releases:
            release = release_of(each, writes)
            belongs = each.change_set in sets or (release is not None and release.id in releases)
            if belongs or (each.id in after and not release):
                goes = everything or (belongs and reading != "keep-config")
                (going if goes and not each.why_final else kept).append(each)
        elif each.kind != "config" and each.id in after:
            goes = everything or not releases or (each.life == "lasting" and each.id <= live_since)
            (going if goes else kept).append(each)
    kept = _without_undone(kept, history)
    # A field that someone has given a lasting value since is theirs.
    taken = [(each, address) for each, address in entries(kept) if each.life == "lasting"]
    free = [(e, a) for e, a in entries(going) if not any(a == b and k.id > e.id for k, b in taken)]
    replaced = {address for _, address in free}
    released = {each.change_set for each in releases.values()}
    untried = [address for _, address in taken if address in replaced]
    if then.began < target.began:  # the config goes further back than the template does
        untried += [address for each, address in free if each.id not in after]
    return Split(
        target,
        free,
        [each for each in kept if each.kind != "restart" and not replaced >= set(each.addresses)],
        [each for each in writes if each.aspect in ("replicas", "schedule") and each.change_set in released],
        list(dict.fromkeys(untried)),
    )


def _before(sets: Collection[str], history: History, writes: Sequence[Write]) -> Period | None:
    """The period that was live when the first of those change sets reached this service."""
    from_it = dropwhile(lambda each: each.change_set not in sets, reversed(writes))
    return history.period(next((each.left for each in from_it if each.left), None))


def _without_undone(kept: Sequence[Write], history: History) -> list[Write]:
    """A change and its undo leave nothing to keep."""
    standing, ids, void = {each.began for each in history.edits}, {each.id for each in kept}, set[int]()
    for each in (each for each in kept if each.life == "lasting" and each.id not in void):
        undone = {address for other in kept if other.id in each.undoes for address in other.addresses}
        if each.kind == "edit" and each.at not in standing:
            void.add(each.id)
        elif each.kind == "config" and undone == set(each.addresses) and ids >= set(each.undoes):
            void |= {each.id, *each.undoes}
    return [each for each in kept if each.id not in void]


def suspects(writes: Sequence[Write], history: History, state: str, young: timedelta) -> list[Write]:
    """The edits and changes of config that a plain rollback undoes in place of a release.

    The last of them is young or did harm, and the service was healthy before the first.
    """
    recent = [each for each in decisions(writes) if each.aspect == "state" and each.kind != "secret"]
    if recent and _undo_did_harm(recent[0], writes, state):
        return with_their_sets(recent[:1], writes)
    own = list(
        takewhile(
            lambda each: (
                not (
                    each.kind == "image"
                    or each.revert
                    or each.why_final
                    or (each.kind == "config" and release_of(each, writes))
                )
            ),
            recent,
        )
    )
    if not (own and history.live):
        return []
    if own[0].kind == "config":
        harmful = state in (*UNWELL, "degraded") and any(each.state_before == "healthy" for each in own)
    else:
        harmful = history.live.health not in GOOD
    if not harmful and history.now - own[0].at >= young:
        return []
    for each in own:
        before = history.period(each.left)
        if (before.health in GOOD and not before.left) if before else each.state_before not in UNWELL:
            return with_their_sets([other for other in own if other.id >= each.id], writes)
    return []


def _undo_did_harm(last: Write, writes: Sequence[Write], state: str) -> bool:
    """Otherwise a rollback never takes back an undo, or two of them would go round in a circle."""
    whole = with_their_sets([last], writes)
    edits_only = not any(each.kind == "image" for each in whole) and not last.why_final
    return last.revert and edits_only and whole[-1].state_before == "healthy" and state in UNWELL


def with_their_sets(chosen: Sequence[Write], writes: Sequence[Write]) -> list[Write]:
    sets = {each.change_set for each in chosen}
    return [each for each in writes if each.change_set in sets]
