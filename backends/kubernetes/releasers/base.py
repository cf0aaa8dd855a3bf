"""What the backend needs to know of a controller that runs a workload's releases. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from backends.contract import Json, Stage
from backends.kubernetes.objects import Path, Ref
from backends.kubernetes.rbac import Rule


class Releaser(ABC):
    """The workload holds the template and rests at no pods. `item` is the controller's own object."""

    controller: str
    kind: str  # of its objects
    api_version: str
    targets: tuple[str, ...]  # the workload kinds that it takes
    rules: tuple[Rule, ...]
    seen_path: Path | None = None  # changes once it has noticed a new template, if nothing else tells
    resets_count: bool = False  # it sets the count of the serving pods at each release

    @abstractmethod
    def target_of(self, item: Json) -> tuple[str, str] | None:
        """The kind and name of the workload."""

    @abstractmethod
    def serving(self, workload: Ref, item: Json) -> Ref: ...

    def resolved(self, serving: Json, workload: Json) -> Json:
        """The serving object, with what it takes from the workload."""
        return serving

    @abstractmethod
    def same(self, served: Json, template: Json) -> bool:
        """Whether a template of the serving pods is its copy of the workload's."""

    def on_return(self, stage: Stage) -> str | None:
        """What it does when the workload goes back to the template that serves, if that is no release."""
        return None

    @abstractmethod
    def stage(self, item: Json, workload: Json, revisions: Sequence[Json], *, arrived: bool) -> Stage:
        """`arrived`: the serving object has the workload's template."""


@dataclass(frozen=True)
class Released:
    """One workload's controller."""

    releaser: Releaser
    ref: Ref
    item: Json
