"""What an action may see of one service. Nothing here writes."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime, timedelta

from backends.contract import Change, Evidence, Inspection, Instance, Logs, Observation, Prepared, Snapshots
from bot.config.resolved import Service
from bot.domain.calls import Located, Options
from bot.domain.diagnosis import Diagnosis
from bot.domain.history import History
from bot.domain.ledger import Write
from bot.domain.readings import ErrorsNow
from bot.domain.summaries import ServiceSummary
from bot.domain.tags import Tags


@dataclass(frozen=True)
class SyncPause:
    """An owner's automatic sync is off. The fields are set if an operation of ours did that."""

    operation: str | None = None
    since: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class ServiceView:
    """Each reading is made when it is awaited, so an action pays only for what it reads."""

    service: Service
    now: datetime
    timezone: str  # the requester's
    observe: Callable[[], Awaitable[Observation]]  # the same one each time
    handles: Callable[[type[Change]], bool]
    logs: Logs | None  # only for an action that needs "logs"; unredacted
    redact: Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class CoreView(ServiceView):
    """What the built-in actions see as well."""

    options: Options
    tags: Callable[[], Tags]
    history: Callable[[], Awaitable[History]]  # up to date with `observe`
    records: Callable[[], Awaitable[History]]  # as stored, which works when the platform is down
    changes: Callable[[], Awaitable[list[Write]]]  # as stored, newest first
    values: Callable[[Collection[str]], Awaitable[dict[str, str]]]  # of config, by reference, if still kept
    snapshots: Snapshots | None
    catch_up: Callable[[], Awaitable[History]]  # as `history`, with fresh gates and `changes` too
    elsewhere: Callable[[str], Awaitable[History]]  # the same service in another environment
    # Of these instances, over this long. None when no error rate is configured.
    errors: Callable[[Sequence[str], timedelta], Awaitable[ErrorsNow | None]]
    service_errors: Callable[[], Awaitable[ErrorsNow | None]]  # of all that runs, as the overview reads them
    explain: Callable[[Instance | None], Awaitable[Evidence]]
    sync_pause: Callable[[], Awaitable[SyncPause | None]]
    prepare: Callable[[Change], Awaitable[Prepared]]
    inspect: Callable[[], Awaitable[Inspection]]
    # Given `history` or `catch_up`, the error rate, and whether to be thorough.
    diagnose: Callable[[History, ErrorsNow | None, bool], Awaitable[Diagnosis]]

    def public(self) -> ServiceView:
        return ServiceView(**{each.name: getattr(self, each.name) for each in fields(ServiceView)})


@dataclass(frozen=True, kw_only=True)
class EstateView:
    """Several services, all of which the asker may see."""

    name: str | None  # of the group or list; None for all of them
    environment: str | None
    now: datetime
    timezone: str
    options: Options
    logs: Logs | None  # only for an action that needs "logs"; unredacted
    redact: Callable[[str], str]
    summaries: Callable[[], Awaitable[list[ServiceSummary]]]
    release: Callable[[Located], str | None]  # the live digest or commit, as of `summaries`
    changes: Callable[[datetime, int], Awaitable[list[Write]]]  # since then, so many, newest first
    diagnose: Callable[[Located], Awaitable[Diagnosis]]
    left_out: Mapping[str, Sequence[Service]] = field(default_factory=dict)  # by each name after `except`


@dataclass(frozen=True, kw_only=True)
class CardView:
    """What an action sees when it decides which operations a request comes to."""

    group: str | None  # whose members the services are
    now: datetime
    timezone: str
    handles: Callable[[Service, type[Change]], bool]
    catch_up: Callable[[Service], Awaitable[History]]  # it brings `changes` and `state` up to date
    changes: Callable[[Service], Awaitable[list[Write]]]  # newest first
    changes_since: Callable[
        [Sequence[Service], datetime, int], Awaitable[list[Write]]
    ]  # so many, newest first
    state: Callable[[Service], str]
