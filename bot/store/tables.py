"""Every table. A change here needs a migration; a test compares the two."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Index, Integer
from sqlmodel import Field, SQLModel

from backends.contract import Address, ConfigSource, Json, Step
from bot.domain.alerts import Alerts
from bot.domain.calls import Call
from bot.domain.history import Period
from bot.domain.ledger import Write
from bot.domain.meanings import Meaning
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import CardPlan, Plan
from bot.domain.progress import CardProgress, Outcome, Progress, Watch
from bot.domain.replies import Text
from bot.domain.requests import Incoming
from bot.store.columns import document, moment

_LARGE: Any = BigInteger().with_variant(Integer(), "sqlite")


class Row(SQLModel):
    pass


class Queued(Row):
    """A row that workers claim by an expiring lease."""

    due_at: datetime | None = moment(default=None, index=True)  # None when there is nothing to do
    priority: int = 0  # lowest first
    lease: str | None = None
    lease_until: datetime | None = moment(default=None)
    failures: int = 0  # tries in a row that went wrong
    created_at: datetime = moment()


class Request(Queued, table=True):
    __tablename__ = "requests"

    id: int | None = Field(default=None, primary_key=True)
    key: str = Field(unique=True)  # the same for every copy that Slack sends
    lane: str = Field(index=True)  # requests of one lane are answered in order
    body: Incoming = document(Incoming)


class Card(Queued, table=True):
    """What one approval covers: one operation or several. Its worker gives each its turn."""

    __tablename__ = "cards"

    id: str = Field(primary_key=True)  # a card of one has its operation's id
    origin: str = Field(unique=True)  # what asked for it, so that asking again finds this row
    state: str = Field(index=True)  # as an operation's, or "stopped"
    call: Call = document(Call)
    plan: CardPlan = document(CardPlan)
    requester: Actor = document(Actor)
    place: Place = document(Place)
    progress: CardProgress = document(CardProgress, default=CardProgress())
    reminded: bool = False
    expires_at: datetime = moment()  # of the preview, and once approved, of the approval
    ended_at: datetime | None = moment(default=None)

    @property
    def is_single(self) -> bool:
        """Whether one change was asked for. Its write may still move other services."""
        return self.plan.waves == ((self.id,),)

    @property
    def key(self) -> str:
        """The key of its message, and the start of its other messages' keys."""
        return f"op:{self.id}"

    @property
    def thread(self) -> Place:
        return self.place.under(self.key)


class Operation(Queued, table=True):
    """One change to one service."""

    __tablename__ = "operations"
    __table_args__ = (Index("ix_operations_service", "service", "environment", "created_at"),)

    id: str = Field(primary_key=True)
    origin: str = Field(unique=True)
    parent: str | None = None  # whose approval covers it
    card: str | None = Field(default=None, index=True)  # always set; SQLite cannot add that rule to a column
    service: str
    environment: str
    state: str = Field(index=True)
    call: Call = document(Call)
    plan: Plan = document(Plan)
    requester: Actor = document(Actor)
    place: Place = document(Place)  # where its card is
    break_glass: str | None = None  # the reason given
    progress: Progress = document(Progress, default=Progress())
    outcome: Outcome | None = document(Outcome, default=None, nullable=True)
    ending: str | None = None  # why it ended early
    ended_by: str | None = None
    expires_at: datetime = moment()  # its card's, and once its turn has come, the latest that it may start
    approved_at: datetime | None = moment(default=None)
    started_at: datetime | None = moment(default=None)
    ended_at: datetime | None = moment(default=None)

    @property
    def key(self) -> str:
        """The start of its messages' keys."""
        return f"op:{self.id}"

    @property
    def shown_on(self) -> str:
        return f"op:{self.card}"

    @property
    def is_asked(self) -> bool:
        """False where it is on the card only because another operation's write moves it."""
        return self.plan.lead is None

    @property
    def has_company(self) -> bool:
        """Whether several changes were asked for on its card."""
        return self.card not in (self.id, self.plan.lead)

    @property
    def is_written(self) -> bool:
        return self.state == "started" and len(self.progress.receipts) >= len(self.plan.prepared.steps)

    @property
    def puts_back(self) -> bool:
        return self.origin.startswith(f"{self.parent}:revert")

    @property
    def waiting_step(self) -> Step | None:
        """Its next step, if that only waits for the earlier ones to take effect."""
        steps = self.plan.prepared.steps[len(self.progress.receipts) :]
        return steps[0] if steps and steps[0].waits else None

    @property
    def is_on_its_way(self) -> bool:
        """Whether it ended at that step, so that its write may arrive with the later steps undone."""
        return bool(self.outcome and self.outcome.may_arrive and self.waiting_step)

    @property
    def thread(self) -> Place:
        return self.place.under(self.shown_on)


class Approval(Row, table=True):
    __tablename__ = "approvals"

    operation: str = Field(primary_key=True)
    approver: str = Field(primary_key=True)
    at: datetime = moment()


class FollowUp(Queued, table=True):
    """Something to do later on an operation's behalf: a revert, a reminder, a fresh preview."""

    __tablename__ = "errands"

    id: str = Field(primary_key=True)
    kind: str = Field(index=True)
    operation: str
    waiting: Text | None = document(Text, default=None, nullable=True)  # why it is overdue, or off


class Message(Queued, table=True):
    """The outbox. One row is one message, so that edits waiting to be sent merge by themselves."""

    __tablename__ = "outbox"
    __table_args__ = (Index("ix_outbox_posted", "channel", "ts"),)

    id: int | None = Field(default=None, primary_key=True)
    key: str = Field(unique=True)
    kind: (
        str  # post, private, upload, form, home, or copies: delete all but one of the post that `body` names
    )
    channel: str
    thread: str | None = None
    lane: str = Field(index=True)  # first sendings of one lane keep their order
    body: str  # a Reply, Upload or Form as JSON, redacted
    revision: int = 1
    user: str | None = None
    trigger: str | None = None
    response_url: str | None = None
    logs_allowed: bool = False  # even if the channel is shared with outsiders
    ts: str | None = None  # set once it is posted
    error: str | None = None  # why it was given up


class StoredMeaning(Row, table=True):
    """What a button or a form means. Slack is only ever given the id."""

    __tablename__ = "offers"

    id: str = Field(primary_key=True)
    meaning: Meaning = document(Meaning)
    created_at: datetime = moment()


class Thread(Row, table=True):
    """What a thread is about."""

    __tablename__ = "threads"

    id: str = Field(primary_key=True)
    service: str | None = None
    environment: str | None = None
    previous: Call | None = document(Call, default=None, nullable=True)
    operation: str | None = None  # the last one asked for here
    question: Json | None = document(Json, default=None, nullable=True)
    asked: str | None = None  # whom the question is for
    updated_at: datetime = moment()


class Workload(Row, table=True):
    __tablename__ = "workloads"

    service: str = Field(primary_key=True)
    environment: str = Field(primary_key=True)
    identity: str
    generation: int = Field(sa_type=_LARGE)  # a platform with no counter gives a time
    replicas: int
    watch: Watch = document(Watch)
    state: str | None = None  # as `status` would give it, but for the error rate
    autoscaler: str | None = None  # with its range
    addresses: tuple[str, ...] | None = document(
        tuple[str, ...], default=None, nullable=True
    )  # its binding's


class WriteRow(Row, table=True):
    """The ledger."""

    __tablename__ = "changes"
    __table_args__ = (
        Index("ix_changes_service", "service", "environment", "id"),
        Index("ix_changes_service_at", "service", "environment", "at"),
    )

    id: int | None = Field(default=None, primary_key=True)
    service: str
    environment: str
    at: datetime = moment(index=True)
    operation: str | None = Field(default=None, index=True)
    change_set: str | None = None  # ours have their card's id; None for one that went out alone
    life: str | None = None  # None for lasting
    change: Write = document(Write)

    @property
    def write(self) -> Write:
        own = {"id": self.id, "change_set": self.change_set or str(self.id), "life": self.life or "lasting"}
        return self.change.model_copy(update=own | {"service": self.service, "environment": self.environment})


class Override(Row, table=True):
    """A timed value on a field. Those of one field stack on its lasting value, in the order of their ids."""

    __tablename__ = "overrides"

    id: int | None = Field(default=None, primary_key=True)
    operation: str = Field(index=True)
    service: str = Field(index=True)
    environment: str
    address: Address = document(Address)
    lapsed: bool = False  # its time was up while a later one lay on top of it


class ConfigObject(Row, table=True):
    """A ConfigMap or Secret as it was last read, once for all its readers."""

    __tablename__ = "config_objects"

    id: str = Field(primary_key=True)
    source: ConfigSource = document(ConfigSource)  # whose values are references


class ConfigReader(Row, table=True):
    __tablename__ = "config_readers"

    service: str = Field(primary_key=True)
    environment: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    object: str = Field(index=True)
    keys: tuple[str, ...] | None = document(tuple[str, ...], default=None, nullable=True)  # None for all


class ConfigValue(Row, table=True):
    """A long value of config, compressed and stored once. It is loaded only to be put back."""

    __tablename__ = "config_values"

    reference: str = Field(primary_key=True)
    object: str = Field(primary_key=True, index=True)
    size: int
    used_at: datetime = moment()
    content: bytes


class PeriodRow(Row, table=True):
    __tablename__ = "stints"
    __table_args__ = (Index("ix_stints_service", "service", "environment", "id"),)

    id: int | None = Field(default=None, primary_key=True)
    service: str
    environment: str
    period: Period = document(Period, sa_column_kwargs={"name": "stint"})


class Snapshot(Row, table=True):
    """Redacted logs, kept so that their pages stay the same while someone reads."""

    __tablename__ = "log_snapshots"

    id: str = Field(primary_key=True)
    report: Json = document(Json)
    content: bytes  # compressed
    created_at: datetime = moment()


class Rename(Row, table=True):
    """A name that has left the config. The buttons that were shown before then still carry it."""

    __tablename__ = "renames"

    id: int | None = Field(default=None, primary_key=True)
    at: datetime = moment()
    kind: str  # "service" or "environment"
    was: str
    name: str


class Lock(Row, table=True):
    __tablename__ = "locks"

    environment: str = Field(primary_key=True)
    service: str = Field(primary_key=True)  # "" holds the whole environment
    owner: str
    reason: str
    place: Place = document(Place)
    until: datetime = moment()


class AuditEntry(Row, table=True):
    __tablename__ = "audit"
    __table_args__ = (Index("ix_audit_service", "service", "seq"),)

    seq: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    time: str  # text, so that the hashed bytes are the stored bytes
    event: str
    operation: str | None = Field(default=None, index=True)
    action: str | None = None
    service: str | None = None
    environment: str | None = None
    actor: str
    detail: str
    hash: str


class Incident(Row, table=True):
    __tablename__ = "incidents"

    id: int | None = Field(default=None, primary_key=True)
    channel: str = Field(index=True)
    service: str
    environment: str
    title: str
    owner: str  # who started it
    held_by: str | None = None  # the only person who may deploy its service
    began_at: datetime = moment()
    ended_at: datetime | None = moment(default=None, index=True)


class AlertGroup(Queued, table=True):
    """One Alertmanager or Grafana group, from its first firing until it resolves."""

    __tablename__ = "alert_groups"

    id: int | None = Field(default=None, primary_key=True)
    key: str = Field(index=True)
    group: Alerts = document(Alerts)
    revision: int = 1
    storm: int | None = Field(
        default=None, index=True
    )  # the group whose digest lists it, in place of a thread
    resolved_at: datetime | None = moment(default=None)


class Probe(Row, table=True):
    """One row, which the readiness probe overwrites."""

    __tablename__ = "probes"

    id: int = Field(primary_key=True, sa_column_kwargs={"autoincrement": False})
    at: datetime = moment()
