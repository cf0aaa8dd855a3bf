"""The parts of the API's replies that we read. Little but an `id` is sure to be there."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from pydantic import AwareDatetime, BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from backends.contract import Json, Unreachable
from backends.oci import Image

UNDER_WAY = ("created", "queued", "build_in_progress", "pre_deploy_in_progress", "update_in_progress")
FAILURES = {
    "build_failed": "failed to build",
    "pre_deploy_failed": "failed its pre-deploy command",
    "update_failed": "failed to start",
}
T = TypeVar("T")


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, alias_generator=to_camel, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return (
            {k: v for k, v in data.items() if v is not None and v != ""} if isinstance(data, dict) else data
        )


class Commit(Shape):
    id: str = ""
    message: str = ""


class PulledImage(Shape):
    ref: str = ""
    sha: str = ""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"ref": data} if isinstance(data, str) else data  # older Bex


class DeployRecord(Shape):
    id: str
    status: str = "created"
    trigger: str | None = None
    commit: Commit = Commit()
    image: PulledImage = PulledImage()
    created_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None
    finished_at: AwareDatetime | None = None

    @property
    def artifact(self) -> str:
        return self.commit.id or self.image.ref  # Bex names the built image of a commit too

    @property
    def release(self) -> str | None:
        sha = self.image.sha and "sha256:" + self.image.sha.removeprefix("sha256:")
        return self.commit.id or Image.parse(self.image.ref).digest or sha or None

    @property
    def revision(self) -> str:
        return self.commit.id[:7] or (Image.parse(self.image.ref).revision if self.image.ref else self.id)


class DeployEntry(Shape):
    deploy: DeployRecord
    cursor: str = ""


class Autoscaling(Shape):
    enabled: bool = False
    min: int = 1
    max: int = 1


class Details(Shape):
    num_instances: int = 1
    autoscaling: Autoscaling = Autoscaling()
    disk: Json | None = None


class Service(Shape):
    id: str
    name: str = ""
    type: str = "web_service"
    owner_id: str = ""
    repo: str = ""
    branch: str = "its branch"
    image_path: str = ""
    auto_deploy: str | bool = "no"
    auto_deploy_trigger: str | None = None
    suspended: str = "not_suspended"
    dashboard_url: str = ""
    created_at: AwareDatetime | None = None
    updated_at: AwareDatetime | None = None
    service_details: Details = Details()

    @property
    def identity(self) -> str:
        return f"{self.id} {self.created_at.isoformat()}" if self.created_at else self.id

    @property
    def deploys_on_push(self) -> bool:
        on = (
            self.auto_deploy_trigger != "off"
            if self.auto_deploy_trigger
            else self.auto_deploy in ("yes", True)
        )
        return on and not self.image_path

    @property
    def has_instances(self) -> bool:
        return self.type not in ("static_site", "cron_job")


class RunningInstance(Shape):
    id: str
    created_at: AwareDatetime | None = None


class Event(Shape):
    type: str
    timestamp: AwareDatetime
    details: Json = {}


class EventEntry(Shape):
    event: Event


class Label(Shape):
    name: str = ""  # of a log line
    field: str = ""  # of a series
    value: str = ""


class LogLine(Shape):
    id: str = ""
    message: str = ""
    timestamp: AwareDatetime
    labels: tuple[Label, ...] = ()


class LogPage(Shape):
    logs: tuple[LogLine, ...] = ()
    has_more: bool = False
    next_start_time: str = ""  # kept as text, since it may be finer than a microsecond
    next_end_time: str = ""

    @property
    def oldest_first(self) -> list[LogLine]:
        """`direction` says which lines a page has, and not their order. Lines of one moment keep theirs."""
        descends = self.logs and self.logs[0].timestamp > self.logs[-1].timestamp
        return sorted(reversed(self.logs) if descends else self.logs, key=lambda line: line.timestamp)


class Point(Shape):
    timestamp: AwareDatetime
    value: float = 0


class Series(Shape):
    labels: tuple[Label, ...] = ()
    values: tuple[Point, ...] = ()


@cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


def parse(shape: type[T], data: Any) -> T:
    try:
        parsed: T = _adapter(shape).validate_python([] if data is None else data)  # type: ignore[arg-type]
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"])) or "the reply"
        raise Unreachable(
            f"The platform's answer has an unexpected form at {where}. Check its `url`."
        ) from None
    return parsed


def stamp(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
