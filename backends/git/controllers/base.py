"""What a controller tells of a commit, before it is made and after."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, Protocol

from backends.contract import Evidence, Json, Step
from backends.git.builds.base import Build
from backends.git.formats import DesiredState
from backends.git.tree import Tree

HasOurs = Callable[[str], Awaitable[bool]]  # whether a revision is our commit, or one after it


@dataclass
class Outlook:
    """How a commit would fare."""

    build: Build | None = None  # as the controller makes the service's objects from the file
    others: list[Build] = field(default_factory=list)  # of its kind, that read the file too
    not_rendered: str | None = None  # why there is no build, nor any use in guessing one
    cannot_build: bool = False  # the controller itself says that its build fails
    overridden_by: str | None = None  # a setting that may win over the file
    warnings: list[str] = field(default_factory=list)
    remedies: list[Step] = field(default_factory=list)  # to follow the commit
    ships_all: bool = False  # a remedy syncs whatever else the commit's build has gained
    mark: Json = field(default_factory=dict)  # for `progress`


@dataclass(frozen=True)
class Sync:
    """What the controller says of our commit."""

    state: Literal["unseen", "waiting", "done", "failed", "unknown"]  # `unseen` is worth a refresh
    detail: str = ""  # full sentences
    evidence: Evidence | None = None


class Controller(Protocol):
    """Each method raises Refused if the controller's objects cannot be read."""

    async def outlook(self, tree: Tree, desired: DesiredState, now: datetime, *, direct: bool) -> Outlook:
        """Raises Owned if the commit would never land. It is `direct` unless it waits for a merge."""

    async def refresh(self, now: datetime) -> None: ...

    async def progress(self, mark: Json, has_ours: HasOurs, now: datetime) -> Sync: ...
