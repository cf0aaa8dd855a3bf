"""The ledger's words: what was written to which field, by whom, and what went out together. No I/O.

A write is stored as JSON, so a new field needs a default.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import Field

from backends.contract import REPLICAS, SUSPENDED, Address, ConfigEdit, Difference, Json, Value
from bot.domain.history import PeriodKey, fields
from bot.domain.replies import Refusal, Text, code, flat, listed, member, text, when

Kind = Literal[
    "image", "edit", "replicas", "config", "secret", "restart", "run", "schedule", "silence", "other"
]
# A timed write lays an override on a field, and a lift takes one off. Neither changes its lasting value.
Life = Literal["lasting", "timed", "lift"]
Aspect = Literal["replicas", "schedule", "silence", "state"]  # each takes an operation of its own to undo
ASPECTS: tuple[Aspect, ...] = ("replicas", "schedule", "silence", "state")
UNWELL = ("down", "failing")
# A value of config is kept as a reference. It starts with one of these.
INLINE, STORED, UNKEPT = "=", "#", "!"
_FINAL = {
    "secret": "I never read a Secret's values, so I cannot put them back.",
    "restart": "A restart leaves nothing to undo.",
    "run": "A run cannot be taken back.",
    "other": "I cannot undo that kind of change.",
}


class Write(Value):
    """The fields of one object that changed at one moment. Each reader of a ConfigMap has a copy."""

    service: str
    environment: str
    at: datetime
    kind: Kind
    before: str = ""  # a revision or a count
    after: str = ""  # likewise, or the name of a ConfigMap or Secret
    differences: tuple[Difference, ...] = ()  # of the template
    config: tuple[ConfigEdit, ...] = ()  # whose values are references
    values: str = ""  # as our card showed them: "POOL=5 → POOL=10"
    more_keys: int = 0  # changed too, but too many to list
    tool: str | None = None
    bundle: str | None = None  # the Helm release or the like that the workload is part of
    operation: str | None = None
    user: str | None = None
    kept_by: str | None = None  # who made a timed write last
    seen_at: datetime | None = None  # when it was recorded; `at` can be earlier
    revert: bool = False  # it went back to something
    undoes: tuple[int, ...] = ()  # the writes that it took back
    until: datetime | None = None  # when a silence ends by itself
    deleted: bool = False  # the ConfigMap or Secret
    autoscaled: bool = False  # `before` and `after` are an autoscaler's range
    state_before: str = "unknown"
    left: PeriodKey | None = None  # the period whose snapshot has the template's old values
    undo: Json | None = None  # a backend's own record, where undoing takes one
    # These are filled in when it is read.
    id: int = Field(0, exclude=True)
    change_set: str = Field("", exclude=True)
    life: Life = Field("lasting", exclude=True)
    in_force: frozenset[Address] = Field(frozenset(), exclude=True)  # the fields that it still overrides
    state_after: str = Field("unknown", exclude=True)  # as the next change found it, or else now

    @property
    def shown(self) -> tuple[Difference, ...]:
        return (*self.differences, *(each.shown() for each in self.config))

    @property
    def addresses(self) -> list[Address]:
        if self.kind in ("replicas", "schedule"):
            return [REPLICAS if self.kind == "replicas" else SUSPENDED]
        image = [IMAGE] if self.kind == "image" else []
        named = [
            *image,
            *(each.address for each in self.differences),
            *(each.address for each in self.config),
        ]
        return list(dict.fromkeys(named))

    @property
    def aspect(self) -> Aspect:
        return next((each for each in ASPECTS if each == self.kind), "state")

    @property
    def counts(self) -> bool:
        """Whether it can still matter. An override that has ended cannot, and nor can its put-back."""
        return self.life == "lasting" or bool(self.in_force)

    def stands_on(self, address: Address) -> bool:
        return address in self.in_force or (self.life == "lasting" and address in self.addresses)

    def is_of(self, kind: str) -> bool:
        """An image or an edit can also be a change of env or of resources."""
        return kind == self.kind or any(each.address.kind == kind for each in self.differences if self.left)

    def has_ended(self, now: datetime) -> bool:
        return self.until is not None and now >= self.until

    @property
    def why_final(self) -> str | None:
        """Why it cannot be undone, whatever has happened since."""
        if self.kind == "silence" and self.revert:
            return "A silence that was lifted is gone. Ask for a new one."
        if self.more_keys:
            return "Too many keys changed at once, so I did not keep their values."
        if any(
            (each.before or "").startswith(UNKEPT) or (each.after or "").startswith(UNKEPT)
            for each in self.config
        ):
            return "A value is binary or too large, so I did not keep it."
        if self.autoscaled and not self.undo:
            return (
                f"I put back an autoscaler's range only where I had set it. Set it yourself: {self.before}."
            )
        return _FINAL.get(self.kind)

    @property
    def in_plain_text(self) -> str:
        return ChangeSet([self]).in_plain_text

    @property
    def author(self) -> Text:
        if self.user:
            return text(" by ", member(self.user))
        return text(f" with {self.tool}" if self.tool else "" if self.operation else " outside Handrail")

    @property
    def happening(self) -> Text:
        return ChangeSet([self]).happening

    @property
    def deed(self) -> Text:
        others = [each for each in self.differences if not each.address.is_image]
        if self.kind == "image":
            verb = "rolled back " if self.revert else "deployed "
            also = f" and {_edited(others)}" if others else ""
            return text(verb, code(self.before), " → ", code(self.after), also)
        if self.deleted:
            return text(f"{self.after} deleted")
        keys = [each.model_copy(update={"field": each.address.path}) for each in self.shown]
        scaled = f"{self.before} → {self.after}" if self.autoscaled else f"from {self.before} to {self.after}"
        what = {
            "edit": _edited(self.differences),
            "replicas": f"scaled {scaled}",
            "config": f"{fields(keys, more=self.more_keys)} of {self.after} changed",
            "secret": f"{self.after} changed",
            "restart": self.after or "restarted",
            "run": "run once",
            "silence": "silence lifted" if self.revert else self.after,
        }
        return text(what.get(self.kind, self.after))


IMAGE = Address.in_template("image")


@dataclass(frozen=True)
class ChangeSet:
    """Writes that went out together: a card, a `helm upgrade`, or an edit of config and a Reloader's hash."""

    writes: Sequence[Write]  # newest first

    @property
    def told(self) -> list[Write]:
        """Oldest first, and without restarts that only bring its other writes to the instances."""
        moved = {(each.service, each.environment) for each in self.writes if each.kind != "restart"}
        return [
            e for e in self.writes[::-1] if e.kind != "restart" or (e.service, e.environment) not in moved
        ]

    @property
    def lead(self) -> Write:
        """The write that best says what the set was."""
        return min(self.told, key=lambda each: (each.kind != "image", each.why_final is not None))

    @property
    def health(self) -> tuple[str, str]:
        """Of one service, before and after. Ids give the order, since a platform's times are rounded."""
        ordered = sorted(self.writes, key=lambda each: each.id)
        return ordered[0].state_before, ordered[-1].state_after

    @property
    def undoable(self) -> list[Write]:
        return [each for each in self.writes if each.counts and not each.why_final]

    @property
    def credit(self) -> Text:
        return next((each for each in (self.lead, *self.told) if each.user or each.tool), self.lead).author

    @property
    def timing(self) -> str:
        lives = {each.life for each in self.told}
        if lives == {"lift"} and not self.lead.user:
            return ", as its time was up"
        if self.lead.undoes and self.lead.kind != "image":
            return ", to undo an earlier change"
        return ", for a set time" if lives == {"timed"} else ""

    @property
    def circumstances(self) -> Text:
        """All that follows its deeds."""
        keepers = listed(map(member, dict.fromkeys(e.kept_by for e in self.told if e.kept_by)), "and")
        kept = text(", for a set time, then made to last by ", keepers) if keepers else ""
        return text(self.credit, self.timing, kept)

    @property
    def deeds(self) -> Text:
        return listed(dict.fromkeys(each.deed for each in (self.lead, *self.told)), "and")

    @property
    def happening(self) -> Text:
        return text(self.deeds, self.circumstances)

    @property
    def in_plain_text(self) -> str:
        """For where a person cannot be mentioned."""
        told = [each.model_copy(update={"user": None}) for each in self.writes]
        return flat(text(self.deeds, ChangeSet(told).credit, self.timing))

    def by_service(self) -> dict[tuple[str, str], "ChangeSet"]:
        found: dict[tuple[str, str], list[Write]] = {}
        for each in self.writes:
            found.setdefault((each.service, each.environment), []).append(each)
        return {key: ChangeSet(found[key]) for key in sorted(found, key=lambda key: found[key][-1].id)}


def change_sets(writes: Iterable[Write]) -> list[ChangeSet]:
    """Both are newest first."""
    found: dict[str, list[Write]] = {}
    for each in writes:
        found.setdefault(each.change_set, []).append(each)
    return [ChangeSet(each) for each in found.values()]


def with_outcomes(writes: Sequence[Write], states: Mapping[tuple[str, str], str]) -> list[Write]:
    """`states` is each service's state now. A restart only brings out what came before it."""
    states, found = dict(states), {}
    for write in sorted(writes, key=lambda each: -each.id):
        key = write.service, write.environment
        found[write.id] = write.model_copy(update={"state_after": states.get(key, "unknown")})
        if write.kind != "restart":
            states[key] = write.state_before
    return [found[each.id] for each in writes]


def decisions(writes: Sequence[Write]) -> list[Write]:
    """The writes that gave a field a value which still counts."""
    return [each for each in writes if each.counts and each.kind not in ("restart", "run", "other")]


class Overtaken(Refusal):
    """The answer to a button, or to an undo of the `chosen` writes, that a later decision has overtaken."""

    def __init__(self, later: Write, chosen: Collection[int] | None = None) -> None:
        undid = later.revert if chosen is None else not set(chosen).isdisjoint(later.undoes)
        if undid and later.user:
            super().__init__(member(later.user), " has undone this already, at ", when(later.at), ".")
        else:
            super().__init__(
                f"That has been replaced by a later change to {later.service} in {later.environment}: ",
                later.happening, ", at ", when(later.at),
                ". Nothing was changed. To do it anyway, ask for the value or revision that you want.",
            )  # fmt: skip
        # A card that goes on without it cannot mention anyone there.
        self.plainly = (
            "It is undone already." if undid else f"A later change replaced it: {later.in_plain_text}."
        )


def decided_since(moment: datetime, writes: Sequence[Write]) -> list[Write]:
    """The decisions in change sets of which nothing was known at that moment."""
    known = {each.change_set for each in writes if (each.seen_at or each.at) <= moment}
    return [each for each in decisions(writes) if each.change_set not in known]


def _edited(differences: Sequence[Difference]) -> str:
    """A container that came or went is named once, and not field by field."""
    whole = {
        each.field.removesuffix("image"): "added" if each.before is None else "removed"
        for each in differences
        if each.field.endswith(": image") and None in (each.before, each.after)
    }
    rest = [each for each in differences if not each.field.startswith(tuple(whole))]
    told = [f"container {name.removesuffix(': ')} {how}" for name, how in whole.items()]
    return ", ".join([*told, *([f"{fields(rest)} edited"] if rest or not told else [])])
