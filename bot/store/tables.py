"""Every table. A change here needs a migration; a test compares the two."""

from datetime import datetime
from typing import Any

from sqlalchemy import Index
from sqlmodel import Field, SQLModel

from backends.contract import ConfigSource, Json
from bot.domain.alerts import Alerts
from bot.domain.calls import Call
from bot.domain.changes import Noted
from bot.domain.history import Period
from bot.domain.meanings import Meaning
from bot.domain.people import Actor
from bot.domain.place import Place
from bot.domain.plans import BatchPlan, Plan
from bot.domain.progress import BatchProgress, Outcome, Progress, Watch
from bot.domain.replies import Text
from bot.domain.requests import Incoming
from bot.store.columns import document, moment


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


class Operation(Queued, table=True):
    __tablename__ = "operations"
    __table_args__ = (Index("ix_operations_service", "service", "environment", "created_at"),)

    id: str = Field(primary_key=True)
    origin: str = Field(unique=True)  # what asked for it, so that asking again finds this row
    parent: str | None = None  # whose approval covers it
    batch: str | None = Field(default=None, index=True)  # it shares that one's card, and keeps its own policy
    service: str
    environment: str
    state: str = Field(index=True)
    call: Call = document(Call)
    plan: Plan = document(Plan)
    requester: Actor = document(Actor)
    place: Place = document(Place)  # where its card is
    remarks: tuple[str, ...] = document(tuple[str, ...], default=())  # how the request was understood
    break_glass: str | None = None  # the reason given
    reminded: bool = False
    progress: Progress = document(Progress, default=Progress())
    outcome: Outcome | None = document(Outcome, default=None, nullable=True)
    ending: str | None = None  # why it ended early
    ended_by: str | None = None
    expires_at: datetime = moment()
    approved_at: datetime | None = moment(default=None)
    started_at: datetime | None = moment(default=None)
    ended_at: datetime | None = moment(default=None)

    @property
    def card(self) -> str:
        """The key of its card, and the start of its other messages' keys."""
        return f"op:{self.id}"

    @property
    def shown_on(self) -> str:
        return f"op:{self.batch or self.id}"

    @property
    def puts_back(self) -> bool:
        return self.origin.startswith(f"{self.parent}:revert")

    @property
    def thread(self) -> Place:
        return self.place.under(self.shown_on)


class Batch(Queued, table=True):
    """Several operations on one card. Its worker makes each due in its turn."""

    __tablename__ = "batches"

    id: str = Field(primary_key=True)
    origin: str = Field(unique=True)
    state: str  # as an operation's
    call: Call = document(Call)
    plan: BatchPlan = document(BatchPlan)
    requester: Actor = document(Actor)
    place: Place = document(Place)
    progress: BatchProgress = document(BatchProgress, default=BatchProgress())
    reminded: bool = False
    expires_at: datetime = moment()  # of the preview, and once approved, of the approval
    ended_at: datetime | None = moment(default=None)

    @property
    def card(self) -> str:
        return f"op:{self.id}"

    @property
    def thread(self) -> Place:
        return self.place.under(self.card)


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
    waiting: Text | None = document(Text, default=None, nullable=True)  # why it is overdue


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
    generation: int
    replicas: int
    watch: Watch = document(Watch)
    state: str | None = None  # as `status` would give it, but for the error rate


class ChangeRow(Row, table=True):
    __tablename__ = "changes"
    __table_args__ = (Index("ix_changes_service", "service", "environment", "id"),)

    id: int | None = Field(default=None, primary_key=True)
    service: str
    environment: str
    at: datetime = moment(index=True)
    operation: str | None = Field(default=None, index=True)
    change: Noted = document(Noted)

    @property
    def noted(self) -> Noted:
        return self.change.model_copy(update={"id": self.id})


class ConfigState(Row, table=True):
    """What a service's config was when it was last read."""

    __tablename__ = "config_states"

    service: str = Field(primary_key=True)
    environment: str = Field(primary_key=True)
    sources: tuple[ConfigSource, ...] = document(tuple[ConfigSource, ...])


class PeriodRow(Row, table=True):
    __tablename__ = "stints"
    __table_args__ = (Index("ix_stints_service", "service", "environment", "id"),)

    id: int | None = Field(default=None, primary_key=True)
    service: str
    environment: str
    period: Period = document(Period, sa_column_kwargs={"name": "stint"})

    def amend(self, **changes: Any) -> None:
        self.period = self.period.model_copy(update=changes)


class Snapshot(Row, table=True):
    """Redacted logs, kept so that their pages stay the same while someone reads."""

    __tablename__ = "log_snapshots"

    id: str = Field(primary_key=True)
    report: Json = document(Json)
    content: bytes  # compressed
    created_at: datetime = moment()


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
    owner: str  # who started it, and later whoever last held its deploys
    holds_deploys: bool = False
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
