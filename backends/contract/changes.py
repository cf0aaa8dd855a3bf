"""What a platform is asked to do, and its plan for that."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, Protocol

from pydantic import ConfigDict, JsonValue, field_serializer, field_validator

from backends.contract.base import FieldPath, Json, Value
from backends.contract.observations import ConfigEdit, Difference, Evidence, Version


class Change(Value):
    """Something to ask of a platform. A plug-in may add its own, for a backend that lists it."""


class Deploy(Change):
    revision: str
    release: str | None = None  # use this very digest or commit instead of resolving the revision


class StartCanary(Change):
    """Run a revision on a few instances beside the main ones. `revision` and `release` are as in Deploy."""

    revision: str
    release: str | None = None
    count: int


class Restore(Change):
    version: Version
    keep_edits_since: Version | None = None  # carry over what was edited between this and now
    # Leave the release alone, and undo only this much of what differs from `keep_edits_since`.
    only: Literal["edits", "env", "resources"] | None = None
    config: tuple[ConfigEdit, ...] = ()  # put these back too, and restart what must read them again


class Scale(Change):
    replicas: int


class Restart(Change):
    pass


class RestartInstance(Change):
    """Replace one instance, if the platform's own limits on disruption allow it."""

    name: str


class Resize(Change):
    """Of the app. Each sets its limit, or its request where it has no limit."""

    memory: str | None = None
    cpu: str | None = None


class Allowed(Value):
    """The values of one setting. No other is ever shown."""

    values: tuple[str, ...] = ()
    bounds: tuple[float, float] | None = None
    whole: bool = True  # within the bounds, only whole numbers

    def has(self, value: str) -> bool:
        number = re.fullmatch(r"-?[0-9]{1,15}" + ("" if self.whole else r"(\.[0-9]{1,9})?"), value)
        return value in self.values or bool(
            self.bounds and number and self.bounds[0] <= float(value) <= self.bounds[1]
        )

    def shown(self, value: str | None) -> str:
        return "unset" if value is None else value if self.has(value) else "(hidden)"


class SetValue(Change):
    """Change a variable or a key of config that the app already reads, where it reads it from."""

    name: str
    value: str
    allowed: Allowed


class RunNow(Change):
    """One run of a scheduled workload, with these variables set for it alone."""

    parameters: Mapping[str, str] = {}


class Suspend(Change):
    suspended: bool = True


class Silence(Change):
    """Of the service's alerts, or of those with one name."""

    lasts: timedelta
    alert: str | None = None


class RemoveCanary(Change):
    pass


class PromoteCanary(Change):
    pass


class Promote(Change):
    """Let the controller of a staged release go on to its next step."""


class Abort(Change):
    """Have the controller of a staged release go back to the stable instances, or clear a stuck run."""


class SetFields(Change):
    """Set fields of the workload's own definition, by the platform's own paths. None removes one.

    A map or a list replaces the old one whole. Fields that have a change of their own, such as the
    count and the containers, are refused, as are identity, status and Handrail's own labels.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    fields: Mapping[FieldPath, JsonValue]

    @field_serializer("fields", when_used="json")
    def _as_pairs(self, fields: Mapping[FieldPath, JsonValue]) -> list[tuple[FieldPath, JsonValue]]:
        return list(fields.items())  # a key in JSON can only be text

    @field_validator("fields", mode="before")
    @classmethod
    def _from_pairs(cls, fields: Any) -> Any:
        return {tuple(path): value for path, value in fields} if isinstance(fields, list) else fields


class Undo(Change):
    """Put back what `Prepared.undo` or `Prepared.resume` recorded. Stale if our value is no longer live."""

    record: Json
    # Changes can lie on top of each other. This is the record of an earlier one, whose old values to write.
    back_to: Json | None = None
    only: tuple[str, ...] = ()  # the paths to put back, where the record has several and not all are due


class Step(Value):
    """One write. The first step's precondition covers the whole plan."""

    description: str
    precondition: Json
    payload: Json
    # Removes what it made, if the plan stops before its end.
    # It is described as "Remove Job x", and is safe to repeat.
    cleanup: "Step | None" = None
    # It writes nothing, and passes once the earlier steps have taken effect. `landed` says whether they have.
    waits: bool = False


class SharedWrite(Value):
    """Plans with the same `place` can be made one write, by `Binding.join`."""

    place: str
    steps: int  # how many of a plan's first steps that write stands for


class Prepared(Value):
    steps: tuple[Step, ...]  # empty when the platform is already as asked
    before: str  # for the card: "v1.4.2", "3 replicas"
    after: str
    # What to verify afterwards: the main instances through `hold`, the canary's, only that the count
    # is ready, or only that the write stands.
    verify: Literal["rollout", "canary", "count", "write"]
    goal: Json = {}  # for `Writer.change_status`
    version: Version | None = None  # what will be live; `config` is "" when it cannot be foreseen
    differences: tuple[Difference, ...] = ()
    diff: str = ""  # a file's unified diff, where the change is a commit
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # What it deletes for good, or why nothing serves for a while. The approver then types the service's name.
    losses: tuple[str, ...] = ()
    undo_losses: tuple[str, ...] = ()  # the same of `undo`, which count where the change is a timed one
    replaces_instances: bool | None = None
    undo: Json | None = None  # every scale has one, and whatever else can be made for a while
    undone: str = ""  # what that leaves, where it is not `before`: "2–4 replicas"
    can_pause: bool = False  # automatic sync will undo this, and `pause_sync` would prevent that
    resume: Json | None = None  # set when the plan pauses automatic sync
    # Of the `Undo` of such a pause. Its `losses` are how the sync will change this service.
    in_sync: bool = False  # Git is known to have what runs
    deletes: tuple[str, ...] = ()  # what the sync deletes for good, in sentences; the name is then typed
    syncs_others: bool = False  # it resumes the sync of every service that has the same owner
    also: tuple["AlsoMoved", ...] = ()
    shared: SharedWrite | None = None
    commits: str | None = None  # a link to those between the two versions


class AlsoMoved(Value):
    """Another workload that the same write moves, such as one that shares a tag."""

    name: str  # "Deployment worker in shop"
    addresses: tuple[str, ...]  # it is each configured service whose binding has one of these
    change: Prepared  # with no steps; that service's own writer reads the goal
    certain: bool = True  # False where it only may move
    anonymous: bool = False  # it is the plan's own workload, unless another service has its address
    reads: str | None = None  # it does not move, but reads this config, which the plan changes


class ChangeStatus(Value):
    """Whether the platform has taken up a written change."""

    state: Literal["pending", "live", "superseded", "failed"]
    detail: str = ""  # a full sentence: "Committed as 3f9c2ab, but nothing synced it."
    link: str | None = None  # a pull request or a deploy's page
    may_arrive: bool = False  # it has failed, but the platform keeps the write and may yet carry it out
    # Of a change that is live, in full sentences:
    unfinished: str | None = None  # what is still to come, such as a hook; nothing succeeds till then
    failure: str | None = None  # how it has failed, whatever the instances say
    shortfall: str | None = None  # what healthy instances lack of it; that fails it, and blames no release
    doubt: str | None = None  # why they may lack it, which no waiting will settle
    result: str = ""  # what the verdict should add
    evidence: Evidence | None = None  # of the failure, or of a `failed` state


@dataclass(frozen=True)
class Attempt:
    """One try at one step."""

    operation: str  # 12 lower-case letters and digits
    requester: str
    approvers: Sequence[str]
    record: "Recorder"
    receipts: Sequence[Json] = ()  # of the steps before it


class Recorder(Protocol):
    async def __call__(self, intent: Json, /) -> None:
        """Commit the intent under the worker's lease. Let whatever it raises pass."""


# Takes a change of the type that it is listed under, and whether to pause automatic sync. Plans it against
# what is live, by dry run where there is one, and writes nothing.
Planner = Callable[[Any, bool], Awaitable[Prepared]]
