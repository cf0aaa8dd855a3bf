"""The stored form of a plan's steps, and a draft that collects them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field

from backends.contract import Json, Prepared, Stale, Step, Value
from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.objects import Path, Ref, dig, fingerprint, uid_of
from backends.kubernetes.owners import OWNER_MARKS

Bound = Literal["at least", "at most"]
OPERATION = "handrail/operation"  # a label that says which step wrote an object
REPLICAS: Path = ("spec", "replicas")
CLAIM_RETENTION: Path = ("spec", "persistentVolumeClaimRetentionPolicy")
_CALLED: dict[Path, str] = {
    ("spec", "template"): "pod template",
    ("strategy", "type"): "strategy",
    ("spec", "updateStrategy"): "update strategy",
    ("spec", "paused"): "paused state",
}


def rollout_paths(kind: WorkloadKind) -> tuple[Path, ...]:
    """What decides where and whether a new template rolls out."""
    ways = ("spec", "paused"), ("spec", "updateStrategy"), ("spec", "strategy", "type")
    return kind.template_path, *ways, *OWNER_MARKS


class Guard(Value):
    """Fields of one object as a plan saw them. Not its resourceVersion, which every status update moves."""

    ref: Ref
    uid: str | None  # None for an object that an earlier step creates
    fields: tuple[tuple[Path, str], ...] = ()
    wanted: tuple[tuple[Path, str], ...] = ()  # as good as `fields`: another plan may have set them

    @classmethod
    def of(cls, ref: Ref, item: Json, *paths: Path) -> "Guard":
        return cls(
            ref=ref, uid=uid_of(item), fields=tuple((path, fingerprint(dig(item, *path))) for path in paths)
        )

    def moved(self, item: Json) -> str | None:
        if self.uid not in (None, uid_of(item)):
            return f"{self.ref} was deleted and made again"
        for path, seen in self.fields:
            if (now := fingerprint(dig(item, *path))) != seen and (path, now) not in self.wanted:
                what = "owner" if path in OWNER_MARKS else _CALLED.get(path[-2:], path[-1])
                return f"The {what} of {self.ref} changed"
        return None

    def check(self, item: Json | None) -> Json:
        cause = f"{self.ref} was deleted" if item is None else self.moved(item)
        if cause or item is None:
            raise Stale(f"{cause} since the preview.")
        return item


class Write(Value):
    """A step's payload."""

    verb: Literal["patch", "status", "create", "delete", "unstick", "evict", "end-sync", "enlist"]
    ref: Ref
    body: Json = Field(default_factory=dict)  # a merge patch, or the object to create
    # An autoscaler may have gone past our count by then, and must not be pulled back.
    bound: Bound | None = None
    # Whose pod or Job `unstick` deletes. With any other verb, the CronJob that must have no other run.
    workload: Ref | None = None
    besides: tuple[str, ...] = ()  # the runs that may still be going, since a later step stops them
    began: str | None = None  # when the sync that `end-sync` ends began; None for whichever runs


class Edit(Value):
    """One value that a plan sets, kept so that it can be checked and put back."""

    ref: Ref
    uid: str
    path: Path
    before: Any
    after: Any

    @classmethod
    def of(cls, ref: Ref, item: Json, path: Path, value: Any) -> "Edit":
        return cls(ref=ref, uid=uid_of(item), path=path, before=dig(item, *path), after=value)

    def stands(self, item: Json | None) -> bool:
        return item is not None and uid_of(item) == self.uid and bool(dig(item, *self.path) == self.after)

    def reversed(self) -> "Edit":
        return self.model_copy(update={"before": self.after, "after": self.before})


@dataclass(frozen=True)
class Patch:
    """Edits of one object, as it was read, that make one step."""

    item: Json
    edits: tuple[Edit, ...]
    description: str
    bound: Bound | None = None


class UndoRecord(Value):
    """What `Undo` carries: the edits made, and the card's words for before and after them."""

    edits: tuple[Edit, ...]
    before: str
    after: str
    untouched: tuple[Edit, ...] = ()  # an autoscaler's values, which a later record may have changed

    def back_to(self, earlier: Json | None) -> "UndoRecord":
        """As if these edits had replaced what the earlier record's did."""
        if not earlier or "edits" not in earlier:
            return self
        first = UndoRecord.model_validate(earlier)
        edits = {(each.ref, each.path): each for each in self.edits}
        for each in (*first.edits, *(e for e in first.untouched if (e.ref, e.path) in edits)):
            later = edits.get((each.ref, each.path), each)
            edits[each.ref, each.path] = later.model_copy(update={"before": each.before})
        return UndoRecord(edits=tuple(edits.values()), before=first.before, after=self.after)

    def reversed(self) -> "UndoRecord":
        return UndoRecord(
            edits=tuple(edit.reversed() for edit in self.edits), before=self.after, after=self.before
        )


class Goal(Value):
    kind: Literal["rollout", "canary", "no canary", "edits", "aborted", "images", "evicted", "job", "cleared"]
    uid: str  # of the workload; empty where a commit moves one that was not read
    subject: Ref | None = None  # the workload that holds the template
    images: dict[str, str] = {}  # by container; under "", a tag that some container must have
    unnoticed: Edit | None = None  # its controller has not taken the change up while this stands
    rollout: str = ""
    made: Ref | None = None  # the pod that is evicted, or the Job that is run or cleared
    made_uid: str = ""
    edits: tuple[Edit, ...] = ()
    resumes: bool = False  # an owner's sync
    count: int | None = None
    bound: Bound | None = None


def patch_of(edits: Sequence[Edit]) -> Json:
    patch: Json = {}
    for edit in edits:
        inner = patch
        for key in edit.path[:-1]:
            inner = inner.setdefault(key, {})
        inner[edit.path[-1]] = edit.after
    return patch


def _step(description: str, write: Write, own: Guard | None, others: Sequence[Guard] = ()) -> Step:
    precondition = {
        "own": own.model_dump(mode="json") if own else None,
        "others": [guard.model_dump(mode="json") for guard in others],
    }
    return Step(description=description, precondition=precondition, payload=write.model_dump(mode="json"))


@dataclass
class Draft:
    pause_sync: bool = False
    subject: Ref | None = None
    rehearsal: bool = False  # only its words are wanted: the change itself goes through Git
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    resume: UndoRecord | None = None
    _steps: list[tuple[str, Write, Guard | None]] = field(default_factory=list)
    _guards: list[Guard] = field(default_factory=list)
    _cleanups: dict[int, Step] = field(default_factory=dict)  # by the index of the step

    def relies_on(self, guard: Guard) -> None:
        self._guards.append(guard)

    def add(self, description: str, write: Write, guard: Guard | None = None) -> None:
        self._steps.append((description, write, guard))

    def create(self, description: str, write: Write, *idle: tuple[Path, Any]) -> Guard:
        """Draft an object that does nothing while its fields are `idle`, and is removed if it stays so."""
        guard = Guard(ref=write.ref, uid=None, fields=tuple((path, fingerprint(x)) for path, x in idle))
        self._cleanups[len(self._steps)] = _step(
            f"Remove {write.ref}", Write(verb="delete", ref=write.ref), guard
        )
        self.add(description, write)
        return guard

    @property
    def is_empty(self) -> bool:
        return not self._steps

    def finish(self, goal: Goal, **fields: Any) -> Prepared:
        whole = self._guards + [guard for _, _, guard in self._steps if guard and guard.uid]
        steps = []
        for index, (description, write, own) in enumerate(self._steps):
            others = [guard for guard in whole if guard != own] if index == 0 else []
            step = _step(description, write, own, others)
            steps.append(step.model_copy(update={"cleanup": self._cleanups.get(index)}))
        return Prepared(
            steps=tuple(steps),
            goal=goal.model_copy(update={"subject": self.subject}).model_dump(mode="json"),
            notes=tuple(dict.fromkeys(self.notes)),
            warnings=tuple(dict.fromkeys(self.warnings)),
            resume=self.resume.model_dump(mode="json") if self.resume else None,
            **fields,
        )
