"""What must hold after every step. Each check takes the model and the step's outcome, and yields faults."""

from dataclasses import dataclass, field
from math import inf

from tests.simulation import wording
from tests.simulation.estate import APPS, BAD_IMAGE, HASH, JOB, START, Field, state_fields


@dataclass(frozen=True)
class ChangeSet:
    """One thing that happened, and so one row of the feed."""

    what: str
    authors: frozenset  # any of them is true; None stands for a row that names nobody
    services: frozenset
    optional: bool = False  # it changed no value, so the feed may leave it out


@dataclass(frozen=True)
class WayBack:
    """A rollback or an undo that was approved."""

    services: tuple
    card: str
    states: list  # those that it may return to
    before: dict  # the lasting values just before it
    changed: frozenset
    keeps_the_rest: bool  # as a button for one change does, without naming the later ones


@dataclass
class Outcome:
    """What one step did, and what the platform and the bot showed afterwards."""

    ended: float = -inf  # the time at which the step ended
    change_sets: list = field(default_factory=list)
    way_back: WayBack | None = None
    overtaken: list = field(default_factory=list)  # what an old button changed though it was decided since
    unbidden: list = field(default_factory=list)  # what changed during the step, while it had to wait
    unanswered: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    new_rows: list = field(default_factory=list)  # of the feed
    shown: dict = field(default_factory=dict)  # the messages of each list, by its command


def fields(model, outcome):
    """Each field has the latest lasting value, or the newest override that is still in force."""
    yield from outcome.overtaken
    yield from outcome.unbidden
    for each, wanted in model.values().items():
        if (found := outcome.values.get(each)) != wanted:
            why = "the newest override in force" if model.overrides(each) else "the latest lasting value"
            yield f"{each} is {found}, but {why} is {wanted}."


def states(model, outcome):
    """A rollback or an undo ends in a state that really ran, apart from what its card says will stay."""
    if not (way := outcome.way_back):
        return
    lasting = model.lasting()
    for each in sorted(way.changed):
        if not model.overrides(each) and all(state[each] != lasting[each] for state in way.states):
            yield f"{each} is now {lasting[each]} for good, which no state that it could go back to had."
        if each.owner in APPS and lasting[each] == BAD_IMAGE:
            yield f"{each.owner} went back to the image that crashed."
    for service in (each for each in way.services if not wording.refuses_to_return(way.card, each)):
        # Reloader keeps its hash up to date by itself, so the hash counts only where the bot has written it.
        judged = [
            each
            for each in state_fields(service)
            if not model.overrides(each) and (each in way.changed or each.name != HASH)
        ]
        stay = [
            each
            for each in judged
            if lasting[each] == way.before[each]
            and (wording.says_it_stays(way.card, each) or (way.keeps_the_rest and each not in way.changed))
        ]
        stay += [each for each in judged if wording.says_it_is_untried(way.card, each)]
        if way.changed & set(judged) and not any(
            all(state[each] == lasting[each] for each in judged if each not in stay) for state in way.states
        ):
            now = ", ".join(f"{each.name} {lasting[each]}" for each in judged)
            yield f"{service} now has {now}. That is no state that it could go back to."


def feed(model, outcome):
    """The feed has each change set once, with its true author."""
    rows, sets = outcome.new_rows, outcome.change_sets

    def tells_of(row, change):
        return bool(row.services & change.services and (row.authors or {None}) & change.authors)

    for row in rows:
        if not any(tells_of(row, each) for each in sets):
            truth = "; ".join(each.what for each in sets) or "nothing"
            yield f'The feed says "{row.text.splitlines()[0].strip()}", but what happened is: {truth}.'
    for change in sets:
        named = {service for row in rows if tells_of(row, change) for service in row.services}
        if not change.optional and not change.services & named:
            yield f"The feed has no row for this: {change.what}."
    if len(rows) > len(sets) > 0:
        yield f"The feed has {len(rows)} rows for this: {'; '.join(each.what for each in sets)}."


def lists(model, outcome):
    """`scheduled` and `handover` list exactly what is in force."""
    handover = wording.listed(outcome.shown["handover"][1:])
    for command in ("scheduled", "handover"):
        yield from _timed(model, command, outcome.shown[command][1:], outcome.ended)
    values = model.values()
    in_force = {
        "locked": set(model.locks),
        "silenced": {service for service in APPS if values[Field(service, "silenced")]},
        "suspended": {JOB} if values[Field(JOB, "suspended")] else set(),
    }
    for kind, wanted in in_force.items():
        found = {service for row in handover if row.under == kind for service in row.services}
        if kind == "suspended" and model.overrides(Field(JOB, "suspended")):
            found |= wanted  # it is listed as a timed change, which is enough
        yield from (f"`handover` lists {each} as {kind}, which it is not." for each in sorted(found - wanted))
        yield from (f"`handover` does not list {each} as {kind}." for each in sorted(wanted - found))


def _timed(model, command, answer, now):
    rows, is_whole = wording.timed_rows(answer), not wording.is_cut_short(answer)
    for each in START:
        if each.name == "silenced":
            continue
        own, stack = [row for row in rows if each in row.fields], model.overrides(each)
        if len(own) > len(stack):
            yield f"`{command}` lists {len(own)} timed changes to {each}, but {len(stack)} are in force."
        for at, override in enumerate(stack):
            # An override that ends under a newer one will never show again, so it need not be listed.
            # The newer one may be overdue, since a lock makes it wait.
            outlasts = all(override.until > max(newer.until, now) for newer in stack[at + 1 :])
            if is_whole and outlasts and not any(row.shows(override.value) for row in own):
                yield f"`{command}` does not list that {each} is {override.value} for a while."


def answers(model, outcome):
    """Every request is answered, every card ends, and a plain change is refused only for a reason."""
    yield from outcome.unanswered


CHECKS = {check.__name__: check for check in (fields, states, feed, lists, answers)}
EVIDENCE = {"feed": ("history",), "lists": ("scheduled", "handover")}  # the lists that a report shows
