"""What each field must be. This is the specification, so it shares no code with the bot."""

from dataclasses import dataclass

from tests.simulation.estate import START


@dataclass(eq=False)
class Decision:
    """A lasting value, or with `until` an override or a lock. Times are in seconds."""

    value: object
    by: str | None = None
    until: float | None = None
    lasts: float | None = None
    # A rollback may change the lasting value under an override, which nobody sees until that ends.
    or_else: frozenset = frozenset()


class Model:
    def __init__(self):
        self.stacks = {field: [Decision(value)] for field, value in START.items()}  # the lasting value first
        self.locks = {}
        self.past = [(float("-inf"), self.lasting())]  # each lasting state, with the time at which it began

    def top(self, field):
        return self.stacks[field][-1]

    def overrides(self, field):
        return self.stacks[field][1:]

    def values(self):
        return {field: stack[-1].value for field, stack in self.stacks.items()}

    def lasting(self):
        return {field: stack[0].value for field, stack in self.stacks.items()}

    def ever_lasting(self, field):
        return frozenset(state[field] for _, state in self.past)

    def is_locked(self, field):
        return field.name != "silenced" and any(service in self.locks for service in field.services)

    def write(self, field, value):
        """A lasting write, whoever makes it, ends every override of the field."""
        self.stacks[field] = [Decision(value)]

    def override(self, field, value, by, now, lasts):
        self.stacks[field].append(Decision(value, by, now + lasts, lasts))

    def go_back(self, field, value, *, still_timed):
        """An undo either uncovers an older override, or is a lasting write."""
        stack = self.stacks[field]
        older = [at for at, each in enumerate(stack) if at and each.value == value]
        if older and (still_timed or value not in self.ever_lasting(field)):
            del stack[older[-1] + 1 :]
        else:
            self.write(field, value)

    def next_end(self):
        """When the next lock or override ends. An override that is due waits for any lock on its field."""
        free = [each for field in self.stacks if not self.is_locked(field) for each in self.overrides(field)]
        return min((each.until for each in (*free, *self.locks.values())), default=float("inf"))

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

    def note_state(self, now):
        if self.lasting() != self.past[-1][1]:
            self.past.append((now, self.lasting()))

    def states_between(self, start, end):
        ends = [began for began, _ in self.past[1:]] + [float("inf")]
        spans = zip(self.past, ends, strict=True)
        return [state for (began, state), ended in spans if began <= end and ended >= start]
