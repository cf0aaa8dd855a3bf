"""How the core treats a plan. Policy, verification and cards read these, never the action's name."""

from typing import Any, Literal, get_args

from backends.contract import Prepared, Value

Role = Literal["release", "canary", "growth", "other", "run", "silence"]
ASIDE = ("run", "silence")  # these hold up only their own kind


class Traits(Value):
    """Stored with the plan, so a new field needs a default."""

    noun: str  # for the verdict: "Scale of checkout succeeded"

    # What may stop it
    self_approval: tuple[str, ...]  # any of these, in the config, lets the requester approve
    blocked_by: tuple[Literal["lock", "freeze", "incident"], ...] = ("lock", "freeze")

    # How it takes the service's one slot
    role: Role = "other"
    runs_beside: tuple[Role, ...] = ()
    interrupts: bool = False  # the others, instead of waiting for them

    # How it is verified
    verify: Literal["rollout", "canary", "count", "write"]
    shrinks: bool = False  # a count is reached only when the surplus is gone
    of_workload: bool = True  # otherwise its verdict needs no sight of the workload
    done: str = "The platform shows the change."  # for a `write`; {revision} is the live one

    # What follows it
    in_history: bool = False  # what it puts live is a period of the release history, credited to it
    goes_back: bool = False
    noted_as: Literal["run", "silence", "restart"] | None = None  # a change that no observation shows
    reminders: tuple[Literal["canary", "paused"], ...] = ()

    @property
    def is_scale(self) -> bool:
        return self.verify == "count" or "scale" in self.self_approval

    @property
    def is_suspension(self) -> bool:
        return "suspend" in self.self_approval


def ordinary(name: str, prepared: Prepared, **changes: Any) -> Traits:
    """A change that locks and freezes block, and that waits for the slot. `changes` say how one differs."""
    usual: dict[str, Any] = {"noun": name.capitalize(), "self_approval": (name,), "verify": prepared.verify}
    reminders = ["paused"] if prepared.resume else []
    if prepared.verify == "canary":
        changes |= {"noun": "Canary", "role": "canary"}
        reminders.insert(0, "canary")
    return Traits(**usual | changes, reminders=tuple(reminders))


def deploy(prepared: Prepared) -> Traits:
    return ordinary(
        "deploy",
        prepared,
        blocked_by=("lock", "freeze", "incident"),
        role="release",
        in_history=prepared.verify == "rollout",
    )


def rollback(prepared: Prepared, *, routine: bool) -> Traits:
    """Only the routine one, which nobody had to choose, may be self-approved and pass a lock or a freeze."""
    removes_canary = prepared.verify == "write"
    return ordinary(
        "rollback",
        prepared,
        self_approval=("rollback",) if routine else (),
        blocked_by=() if routine else ("lock", "freeze"),
        role="release",
        runs_beside=("release", "growth", "other") if removes_canary else ("growth",),
        interrupts=True,
        in_history=prepared.verify == "rollout",
        goes_back=True,
        **({"done": "The canary is gone. The main workload stays on {revision}."} if removes_canary else {}),
    )


def undo(prepared: Prepared, *, routine: bool) -> Traits:
    if prepared.verify != "write":
        return rollback(prepared, routine=routine)
    as_rollout = rollback(prepared.model_copy(update={"verify": "rollout"}), routine=routine)
    return as_rollout.model_copy(
        update={"verify": "write", "in_history": False, "done": "The config is put back."}
    )


def reader(lead: Traits) -> Traits:
    """Of a service that reads config which another's change puts back. It has a say, and keeps its slot."""
    return lead.model_copy(update={"runs_beside": get_args(Role), "interrupts": False})


def member(lead: Traits, *, routine: bool) -> Traits:
    """Of a service that another's change moves. A rollback may be routine for only one of the two."""
    if routine or not lead.goes_back:
        return lead
    return lead.model_copy(update={"self_approval": (), "blocked_by": ("lock", "freeze")})


def promote(prepared: Prepared) -> Traits:
    return ordinary(
        "promote",
        prepared,
        noun="Promotion",
        self_approval=("promote", "deploy"),
        blocked_by=("lock", "freeze", "incident"),
        role="release",
        runs_beside=("release", "growth"),
    )


def abort(prepared: Prepared) -> Traits:
    """As safe as the routine rollback, and treated like it."""
    return ordinary(
        "abort",
        prepared,
        self_approval=("abort", "rollback"),
        blocked_by=(),
        role="release",
        runs_beside=("growth",),
        interrupts=True,
    )


def restart(prepared: Prepared) -> Traits:
    return ordinary("restart", prepared, role="release", noted_as="restart")


def fix(name: str, prepared: Prepared, **changes: Any) -> Traits:
    """Of a change to what the instances are started with."""
    return ordinary(name, prepared, role="release", in_history=prepared.verify == "rollout", **changes)


def run(prepared: Prepared) -> Traits:
    return ordinary("run", prepared, role="run", done="The run has completed.", noted_as="run")


def suspension(prepared: Prepared, *, resume: bool) -> Traits:
    done = "It starts its runs again." if resume else "It starts no run until it is resumed."
    return ordinary("suspend", prepared, noun="Resuming" if resume else "Suspension", done=done)


def silence(prepared: Prepared, *, lift: bool = False) -> Traits:
    """It leaves the service alone, so no lock or freeze holds it."""
    return ordinary(
        "silence",
        prepared,
        noun="Lifting the silence" if lift else "Silence",
        blocked_by=(),
        role="silence",
        runs_beside=get_args(Role),
        of_workload=False,
        noted_as="silence",
        goes_back=lift,
    )


def scale(prepared: Prepared, *, up: bool) -> Traits:
    if up:
        names, beside = ("scale", "scale-up"), ("release", "canary")
        return ordinary("scale", prepared, self_approval=names, role="growth", runs_beside=beside)
    return ordinary("scale", prepared, self_approval=("scale", "scale-down"), shrinks=True)


def resume_sync(prepared: Prepared) -> Traits:
    done = "Automatic sync is on again, so what is in Git will be applied."
    # Where Git differs, the sync is a deploy, which an incident's hold stops.
    blocked_by = ("lock", "freeze", "incident") if prepared.losses else ("lock", "freeze")
    return ordinary(
        "resume", prepared, noun="Resuming sync", self_approval=(), blocked_by=blocked_by, done=done
    )


def put_back(prepared: Prepared, timed: Traits) -> Traits:
    """The end of a change that was made for a while."""
    if timed.is_scale:
        return scale(prepared, up=timed.shrinks)
    if timed.is_suspension:
        return suspension(prepared, resume=True).model_copy(update={"noun": "Put-back"})
    return ordinary("put-back", prepared, self_approval=(), in_history=prepared.verify == "rollout")


def of_format_1(kind: str, routine: bool, prepared: Prepared) -> Traits:
    if kind == "rollback":
        return rollback(prepared, routine=routine)
    if kind in ("scale-up", "scale-down"):
        return scale(prepared, up=kind == "scale-up")
    return {"deploy": deploy, "restart": restart, "resume": resume_sync}[kind](prepared)
