"""The shape of `handrail.yaml`.

A service key may be set in `defaults`, on an environment, on a service, and on a service's
environment. The later wins, and blocks such as `verify` merge key by key. Keys that these models do
not know, such as `namespace`, belong to the service's backend.
"""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from backends.contract import Settings, amount
from bot.config.freezes import Freeze
from bot.domain.plans import Plan
from bot.domain.quantities import Duration, Share
from bot.domain.traits import Traits


def _matching(pattern: str, remedy: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f'"{value}" {remedy}')
        return value

    return AfterValidator(check)


def _listed(value: object) -> object:
    return [value] if isinstance(value, str | int) and not isinstance(value, bool) else value


Name = Annotated[
    str,
    _matching(r"\w[\w.-]{0,62}", "is not a name. Use up to 63 letters, digits, dots, dashes or underscores"),
]
Channel = Annotated[
    str,
    _matching(
        r"[CGD][A-Z0-9]{2,}|#[^\s#A-Z]+",
        'is not a Slack channel. Give its id, such as C0123456789, or its name in quotes, such as "#ops"',
    ),
]
Member = Annotated[
    str,
    _matching(
        r"[UWS][A-Z0-9]{2,}",
        "is not a Slack user or user group id. Names can be changed by their owners, so give an id such as "
        'U0123456789 ("Copy member ID" on a profile) or S0123456789',
    ),
]
Members = Annotated[tuple[Member, ...], BeforeValidator(_listed)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_listed)]
_PORT = r"[0-5]?\d{1,4}|6[0-4]\d{3}|65[0-4]\d\d|655[0-2]\d|6553[0-5]"
Address = Annotated[
    str, _matching(rf"\S+:({_PORT})", "is not an address. Give a host and a port, such as 127.0.0.1:8080")
]
Size = Annotated[
    str,
    _matching(
        r"[0-9]{1,12}(\.[0-9]{1,3})?(m|k|[MGT]|[KMGT]i)?", "is not a size. Write it like 512Mi, 2 or 500m"
    ),
]
Url = Annotated[str, _matching(r"https?://\S+", "is not a URL. Start it with http:// or https://")]


def _a_change(name: str, info: ValidationInfo) -> str:
    """The loader gives the names as the context, since plug-ins add to them."""
    if info.context and name not in info.context:
        raise PydanticKnownError("literal_error", {"expected": ", ".join(map(repr, info.context))})
    return name


SelfApproved = Annotated[str, AfterValidator(_a_change)]


class ErrorRate(Settings):
    max: Share = 0.02
    min_requests: int = Field(20, ge=1)
    requests: str | None = None  # PromQL; not needed where the platform has its own metrics
    errors: str | None = None

    @model_validator(mode="after")
    def _both_queries(self) -> Self:
        if (self.requests is None) != (self.errors is None):
            raise ValueError("needs both queries. Set `requests` and `errors`")
        return self


class Gate(Settings):
    query: str
    max: float | None = None
    min: float | None = None

    @model_validator(mode="after")
    def _has_threshold(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError("has no threshold. Set `max`, `min` or both")
        if self.max is not None and self.min is not None and self.min > self.max:
            raise ValueError("has `min` above `max`, so it can never pass. Swap them")
        return self


class Verify(Settings):
    timeout: Duration = timedelta(minutes=10)
    hold: Duration = timedelta(seconds=30)
    stable_after: Duration = timedelta(minutes=15)
    watch: Duration = timedelta(minutes=15)
    on_failure: Literal["offer-rollback", "rollback"] = "offer-rollback"
    error_rate: ErrorRate | None = None
    gates: dict[str, Gate | None] = {}  # by name; null switches an inherited one off

    @model_validator(mode="after")
    def _can_succeed(self) -> Self:
        if self.hold >= self.timeout:
            raise ValueError("has a `hold` that does not fit in its `timeout`. Raise `timeout`")
        return self


class Replicas(Settings):
    min: int = Field(1, ge=0)
    max: int = Field(ge=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"has `min` {self.min} above `max` {self.max}. Swap them")
        return self


class Sizes(Settings):
    min: Size | None = None
    max: Size

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if (amount(self.min) or 0) > (amount(self.max) or 0):
            raise ValueError(f"has `min` {self.min} above `max` {self.max}. Swap them")
        return self


class Resources(Settings):
    memory: Sizes | None = None
    cpu: Sizes | None = None

    @field_validator("memory")
    @classmethod
    def _has_units(cls, sizes: Sizes | None) -> Sizes | None:
        if sizes and not all(each[-1] in "ikMGT" for each in (sizes.min, sizes.max) if each):
            raise ValueError("has a size with no unit. Write it like 512Mi or 4Gi")
        return sizes


class Range(Settings):
    min: int | float
    max: int | float

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min > self.max:
            raise ValueError(f"has `min` {self.min} above `max` {self.max}. Swap them")
        return self


def _setting(given: object) -> object:
    if isinstance(given, dict):
        try:
            return Range.model_validate(given)
        except ValidationError:
            raise ValueError("is no range. Give a number as `min`, and a larger one as `max`") from None
    values = given if isinstance(given, list | tuple) else [given]
    if not values or not all(isinstance(each, str | int | float) for each in values):
        raise ValueError("has no plain values. List them, such as [true, false], or give a `min` and a `max`")
    return tuple(str(each).lower() if isinstance(each, bool) else str(each) for each in values)


Setting = Annotated[tuple[str | bool, ...] | Range, BeforeValidator(_setting)]
SettingName = Annotated[
    str,
    _matching(r"[A-Za-z_][\w.-]{0,127}", "is not the name of a variable or a key. Write it like NEW_CART"),
]


class Server(Settings):
    url: Url
    token_env: str | None = None
    token_file: str | None = None
    username: str | None = None
    password_env: str | None = None
    tenant: str | None = None  # sent as X-Scope-OrgID
    ca_file: str | None = None


class MetricsSource(Server):
    kind: Literal["prometheus"] = "prometheus"


class Rules(Settings):
    """Every service key that is not a backend's."""

    backend: str | None = None  # may be left out when there is only one
    channel: Channel | None = None  # where news of the service goes
    replicas: Replicas | None = None
    resources: Resources = Resources()  # without bounds, no `resize`
    settings: dict[SettingName, Setting | None] = {}  # all that `set` and `run` may set
    verify: Verify = Verify()
    metrics: MetricsSource | None = None
    charts: bool = True
    readers: Members | None = None  # None is every full member
    requesters: Members | None = None
    approvers: Members = ()
    approvals: int = Field(1, ge=1)
    self_approval: Annotated[bool | tuple[SelfApproved, ...], BeforeValidator(_listed)] = False
    approval_expiry: Duration = timedelta(minutes=15)
    channels: Annotated[tuple[Channel, ...] | None, BeforeValidator(_listed)] = None
    break_glass: Members = ()
    freezes: tuple[Freeze, ...] = ()
    read_only: bool = False
    logs_in_shared_channels: bool = False
    second_opinion: bool = False
    reminder_every: Duration = timedelta(minutes=30)  # for a forgotten canary or a paused sync

    def may_self_approve(self, traits: Traits) -> bool:
        if isinstance(self.self_approval, bool):
            return self.self_approval
        return any(name in self.self_approval for name in traits.self_approval)

    def for_plan(self, plan: Plan) -> Self:
        """The stricter of these rules and those that its card showed."""
        if not (basis := plan.basis):
            return self
        own = basis.self_approval and self.may_self_approve(plan.traits)
        # If anyone may have asked, one of the approvals may be the requester's own.
        needed = max(self.approvals, basis.approvals) + (basis.holders is None and not own)
        return self.model_copy(update={"approvals": needed, "self_approval": own})


class Model(Settings):
    provider: Literal["anthropic", "openai", "google", "bedrock", "openai-compatible"]
    name: str
    base_url: Url | None = None
    api_key_env: str | None = None  # the provider's usual variable when left out
    region: str | None = None  # Bedrock
    timeout: Duration = timedelta(seconds=30)
    # When left out, a hosted model has tools and no guard, and a compatible server the reverse.
    guarded: bool | None = None  # a change needs the embedded reader's agreement too
    tool_calling: bool | None = None  # without it, the same calls come through a JSON schema

    @property
    def hosted(self) -> bool:
        return self.provider != "openai-compatible"

    @property
    def is_guarded(self) -> bool:
        return not self.hosted if self.guarded is None else self.guarded

    @property
    def calls_tools(self) -> bool:
        return self.hosted if self.tool_calling is None else self.tool_calling


class EmbeddedModel(Settings):
    enabled: bool = True
    folder: str | None = None  # load from here instead of downloading


class Models(Settings):
    default: Model | None = None
    strong: Model | None = None
    embedded: EmbeddedModel = EmbeddedModel()
    calls_per_minute: int = Field(20, ge=1)  # for each person


class Slack(Settings):
    command: Annotated[str, _matching(r"/[\w-]{1,31}", "is not a slash command. Write it like /ops")] = "/ops"
    audit_channel: Channel | None = None


class AlertsIn(Settings):
    channel: Channel
    service_label: str = "service"
    environment_label: str = "environment"
    alertmanager: Server | None = None  # for `silence`


class McpClient(Settings):
    token_env: str
    environments: Names
    # The people who have its token. Empty if no person drives it; when left out, anyone might.
    holders: Members | None = None


class Mcp(Settings):
    channel: Channel
    clients: dict[Name, McpClient]
    origins: Annotated[tuple[Url, ...], BeforeValidator(_listed)] = ()  # of web pages, besides loopback


class Redaction(Settings):
    patterns: tuple[str, ...] = ()


class Retention(Settings):
    requests: Duration = timedelta(days=30)
    logs: Duration = timedelta(days=1)
    # These three are kept for good when left out.
    operations: Duration | None = None
    log_tails: Duration | None = None
    alerts: Duration | None = None


class Layer(Settings):
    """Holds service keys, which are checked once the layers are merged."""

    model_config = ConfigDict(extra="allow")


class EnvironmentLayer(Layer):
    aliases: Names = ()
    default: bool = False


class ServiceLayer(Layer):
    aliases: Names = ()
    only_in: Names | None = None  # the environments that it runs in; all of them when left out
    environments: dict[Name, Layer] = {}


class Group(Settings):
    services: Names = Field(min_length=1)  # in deploy order
    aliases: Names = ()


class Pipeline(Settings):
    waves: tuple[Annotated[Names, Field(min_length=1)], ...] = Field(min_length=1)  # of environments
    aliases: Names = ()


class BackendBlock(Layer):
    kind: str


class ConfigFile(Settings):
    database: str = "sqlite:///handrail.db"
    listen: Address = "127.0.0.1:8080"
    plugins: Names = ()  # no other is ever loaded
    slack: Slack = Slack()
    models: Models = Models()
    backends: dict[Name, BackendBlock] = Field(min_length=1)
    metrics: MetricsSource | None = None
    alerts: AlertsIn | None = None
    mcp: Mcp | None = None
    redaction: Redaction = Redaction()
    retention: Retention = Retention()
    environments: dict[Name, EnvironmentLayer] = Field(min_length=1)
    defaults: Layer = Layer()
    services: dict[Name, ServiceLayer] = Field(min_length=1)
    groups: dict[Name, Group] = {}
    pipelines: dict[Name, Pipeline] = {}
