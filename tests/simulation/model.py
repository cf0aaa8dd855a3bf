"""What each field must be. This is the specification, so it shares no code with the bot."""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from tests.simulation.estate import START


@dataclass(eq=False)
class Decision:
    """A lasting value, or with `until` an override or a lock. Times are in seconds."""

    value: object
    by: str | None = None
    until: float | None = None
    lasts: float | None = None
    began: int = 0  # the first state of the past that an override lay on
    # A rollback may change the lasting value under an override, which nobody sees until that ends.
    or_else: frozenset = frozenset()
    unsure_from: int = 0  # the first state of the past that would have that other value


class State(NamedTuple):
    """The lasting values, from some moment between `earliest` and `latest` on.

    There are several versions of them where an override that was in force then has since been made to last.
    """

    earliest: float
    latest: float
    versions: list


class Model:
    def __init__(self):
        self.stacks = {field: [Decision(value)] for field, value in START.items()}  # the lasting value first
        self.locks = {}
        self.past = [State(-inf, -inf, [self.lasting()])]
        self._decided = {field: list(stack) for field, stack in self.stacks.items()}

    def top(self, field):
        return self.stacks[field][-1]

    def overrides(self, field):
        return self.stacks[field][1:]

    def values(self):
        return {field: stack[-1].value for field, stack in self.stacks.items()}

    def lasting(self):
        return {field: stack[0].value for field, stack in self.stacks.items()}

    def ever_lasting(self, field):
        return frozenset(state[field] for state in self.states())

    def is_locked(self, field):
        return field.name != "silenced" and any(service in self.locks for service in field.services)

    def write(self, field, value):
        """A lasting write, whoever makes it, ends every override of the field."""
        self._decide(field, Decision(value))

    def make_last(self, field):
        """The override on top stays the same decision, and counts as lasting from its start."""
        self._decide(field, kept := self.top(field))
        for state in self.past[kept.began :]:
            state.versions.extend([each | {field: kept.value} for each in state.versions])

    def _decide(self, field, decision):
        decision.or_else = frozenset()  # its value shows now
        self.stacks[field] = [decision]
        self._decided[field].append(decision)

    def override(self, field, value, by, now, lasts):
        self.stacks[field].append(Decision(value, by, now + lasts, lasts, len(self.past)))

    def go_back(self, field, value, *, still_timed):
        """An undo uncovers an older override or an earlier decision. Otherwise it is a lasting write."""
        stack = self.stacks[field]
        older = [at for at, each in enumerate(stack) if at and each.value == value]
        if older and (still_timed or value not in self.ever_lasting(field)):
            del stack[older[-1] + 1 :]
        else:
            earlier = (each for each in reversed(self._decided[field]) if each.value == value)
            self._decide(field, next(earlier, Decision(value)))

    def doubt(self, field):
        """A rollback has left the field's override in force, and may have changed what lies under it."""
        base = self.stacks[field][0]
        base.unsure_from = base.unsure_from if base.or_else else len(self.past)
        base.or_else = self.ever_lasting(field)

    def learn(self, values):
        for field, stack in self.stacks.items():
            if values.get(field) in (top := stack[-1]).or_else:
                top.value, top.or_else = values[field], frozenset()
                for state in self.states(top.unsure_from):
                    state[field] = top.value

    def next_end(self):
        """When the next lock or override ends. An override that is due waits for any lock on its field."""
        free = [each for field in self.stacks if not self.is_locked(field) for each in self.overrides(field)]
        return min((each.until for each in (*free, *self.locks.values())), default=inf)

    def expire(self, now):
        """Returns the overrides that have ended, each with its field."""
        self.locks = {service: lock for service, lock in self.locks.items() if lock.until > now}
        ended = [
            (field, each)
            for field in self.stacks
            for each in self.overrides(field)
            if each.until <= now and not self.is_locked(field)
        ]
        for field, each in ended:
            self.stacks[field].remove(each)
        return ended

    def note_state(self, earliest, latest):
        self.past.append(State(earliest, latest, [self.lasting()]))

    def states(self, first=0):
        return [each for state in self.past[first:] for each in state.versions]

    def states_at(self, moment):
        ends = [each.latest for each in self.past[1:]] + [inf]
        spans = zip(self.past, ends, strict=True)
        return [each for state, end in spans if state.earliest <= moment <= end for each in state.versions]
