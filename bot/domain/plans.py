"""What an approval is bound to. Stored as JSON, so a new field needs a default."""

from datetime import datetime, timedelta
from typing import Any, Literal

from pydantic import model_validator

from backends.contract import REPLICAS, SUSPENDED, Address, Observation, Prepared, Value, Version
from bot.domain.calls import Call
from bot.domain.traits import Traits, of_format_1

Verdict = Literal["succeeded", "failed", "unverified", "superseded"]
EarlyEnd = Literal["denied", "expired", "stale", "cancelled"]
UNSTARTED = ("previewed", "approved")
OPEN_STATES = ("previewed", "approved", "started")
LONGEST_TIMED = timedelta(weeks=1)  # a change that is put back, extensions included


class Alternative(Value):
    label: str
    call: Call


class Basis(Value):
    """What the config said when the card was made. A later one can ask for more, and never for less."""

    workload: str  # a fingerprint of which workload it is
    placement: str  # and one of all that says how to write to it
    approvals: int
    self_approval: bool
    # Who has the token of the agent that asked. None if the config did not say.
    holders: tuple[str, ...] | None = ()


class Member(Value):
    """Another configured service that a plan's write moves."""

    service: str
    environment: str
    plan: "Plan"  # with no steps
    certain: bool = True  # one that only may move has its say, but no operation of its own
    reads: str | None = None  # it only reads this config, which the plan changes
    remark: str = ""  # what becomes of it, where the usual words would not do
    operation: str | None = None  # set where it was asked for too, and the two share a write


class Lift(Value):
    """The end of an operation's override of a field, and of all that lie on top of it."""

    address: Address
    operation: str
    onto: str | None = None  # the override beneath it whose value the plan writes; None for the lasting value


def running_as(seen: Observation, traits: Traits) -> str:
    version, count = (
        seen.live.version,
        seen.live.desired if traits.verify == "count" and not seen.autoscaler else "",
    )
    return f"{seen.identity} {version.rollout or version.artifact} {count}"


def reading(source: str) -> str:
    return f"reads {source} too, and is not restarted"


class Plan(Value):
    format: Literal[2] = 2
    title: str  # "Roll back checkout"
    prepared: Prepared
    traits: Traits
    basis: Basis | None = None
    scope: str = ""  # for the headline, where the title alone does not say how much: "all 3 pods"
    afterwards: str = ""  # what will serve once it is done
    confirm: str | None = None  # why the approver must type the service's name
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    log_tail: str = ""
    alternatives: tuple[Alternative, ...] = ()
    replicas: int | None = None  # the count that a scale must reach
    # These are held to the config once more before the write.
    sizes: dict[str, str] = {}
    settings: dict[str, str] = {}
    run_at: datetime | None = None
    # Follow-ups that the approval covers.
    revert_after: timedelta | None = None
    on_failure: Version | Literal["remove-canary"] | None = None
    relapse: str = ""  # what was wrong before a timed change, and may be again after it
    lifts: tuple[Lift, ...] = ()
    keeps: tuple[Address, ...] = ()  # it writes nothing, and makes the overrides of these fields last
    kept_from: tuple[str, ...] = ()  # the operations whose values those fields had at the preview
    undoes: tuple[int, ...] = ()  # writes of the ledger
    members: tuple[Member, ...] = ()
    strangers: tuple[str, ...] = ()  # workloads that move too, and that the config does not know
    lead: str | None = None  # set where nobody asked for it: the operation whose write moves it
    against: str | None = None  # on a card with others: what ran when it was made, by `running_as`
    written_by: str | None = None  # the operation on its card whose write is this one's too

    @property
    def addresses(self) -> list[Address]:
        """The fields that it writes."""
        if self.keeps:
            return []
        if self.traits.is_scale or self.traits.is_suspension:
            return [SUSPENDED if self.traits.is_suspension else REPLICAS]
        own = self.traits.of_workload and self.traits.role not in ("canary", "run")
        named = [each.address for each in self.prepared.differences if own]
        # A timed change needs a field to override, even if its backend names none.
        return named or ([Address.in_template(self.title)] if self.revert_after else [])

    @property
    def holders(self) -> tuple[str, ...]:
        return (self.basis.holders if self.basis else None) or ()

    def titled(self, title: str, *, noun: str) -> "Plan":
        """The card and its verdict call it by one name."""
        return self.model_copy(
            update={"title": title, "traits": self.traits.model_copy(update={"noun": noun})}
        )

    def is_over(self, now: datetime) -> bool:
        """Whether the whole time that it was scheduled for has passed."""
        return bool(self.run_at and self.revert_after and now >= self.run_at + self.revert_after)

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Only as it is read: the row of a plan that may have been approved is never rewritten."""
        if not isinstance(stored, dict) or stored.get("format") != 1:
            return stored
        prepared = Prepared.model_validate(stored["prepared"])
        return stored | {"format": 2, "traits": of_format_1(stored["kind"], stored["routine"], prepared)}


class CardPlan(Value):
    """What a card says beside its operations' own plans."""

    title: str = ""  # "Roll back orders in production"; a card that had ended by schema 0005 may have none
    name: str = ""  # what the approver types, where an operation has a risk to confirm
    waves: tuple[tuple[str, ...], ...]  # of the operations that were asked for, in order
    left_out: tuple[str, ...] = ()  # what was asked for and is not on the card, and why
    notes: tuple[str, ...] = ()  # such as how the request was understood


Member.model_rebuild()
