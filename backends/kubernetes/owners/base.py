"""What the backend needs to know of a tool that manages an object."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import ClassVar, Self

from backends.contract import Json, Refused
from backends.kubernetes.objects import Path, Ref
from backends.kubernetes.rbac import Rule

LONG_SYNC = timedelta(minutes=5)


@dataclass(frozen=True)
class SyncSwitch:
    """The field that pauses an owner's sync."""

    ref: Ref
    item: Json
    path: Path
    value: str | bool | None  # that pauses it
    is_paused: bool
    can_end_sync: bool = False  # a sync under way outlives a pause, and `end-sync` ends it
    is_syncing: bool = False


@dataclass(frozen=True)
class Origin:
    """Where in Git an owner takes an object from."""

    url: str
    branch: str | None  # None for the repository's default
    path: str
    doubt: str = ""  # why the cluster cannot tell that this is the file to change
    format: str | None = None


@dataclass(frozen=True)
class Lookup:
    """What an owner may read of the cluster."""

    find: Callable[[Ref], Awaitable[Json | None]]
    sync_owner_of: Callable[[Ref, Json], "Owner | None"]
    argocd_namespace: str

    async def get(self, ref: Ref) -> Json:
        if (item := await self.find(ref)) is None:
            raise Refused(f"This cluster has no {ref} in namespace {ref.namespace}.")
        return item


@dataclass(frozen=True)
class Owner(ABC):
    """A subclass is a tool, and an instance is the application or release that has one object."""

    name: str

    tool: ClassVar[str]  # what `role_rules` knows its rules by
    syncs: ClassVar[bool] = True  # it undoes a direct change by itself
    marks: ClassVar[tuple[Path, ...]] = ()  # a plan is stale once one of these fields changes
    api_versions: ClassVar[Mapping[str, str]] = {}  # of its own objects, by kind
    rules: ClassVar[tuple[Rule, ...]] = ()  # to pause it, and to follow a commit through it

    @classmethod
    @abstractmethod
    def of(cls, ref: Ref, group: str, item: Json) -> Self | None:
        """By the object's labels and annotations. `group` is its API group."""

    @abstractmethod
    def __str__(self) -> str: ...

    def warning(self, ref: Ref) -> str:
        """For the card of a direct change, unless it `syncs`."""
        return f"{self} manages {ref}, and may undo this."

    def home(self, argocd_namespace: str) -> str:
        """The namespace of its own objects, if it has any."""
        return ""

    def holder(self, argocd_namespace: str) -> Ref | None:
        """Its own object, if a pause is written there."""
        return None

    def reporter(self, argocd_namespace: str) -> Ref | None:
        """The object that tells how its sync goes."""
        return self.holder(argocd_namespace)

    def why_stuck(self, item: Json, now: datetime) -> tuple[str, str] | None:
        """By that object: what follows its name in a sentence, and its own words."""
        return None

    async def origin(self, ref: Ref, lookup: Lookup) -> Origin | None:
        return None

    async def switch(self, ref: Ref, item: Json, lookup: Lookup) -> SyncSwitch:
        raise Refused(f"{self} has no way to pause.")

    async def check_pause(self, switch: SyncSwitch, lookup: Lookup) -> tuple[str, ...]:
        """Raises Refused if a pause would not last, and warns if it may not."""
        return ()

    def skips(self, item: Json) -> bool:
        """Whether the object tells its sync to leave it alone."""
        return False
