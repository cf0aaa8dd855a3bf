"""One RBAC rule, with the reason that `handrail doctor` gives for it."""

from dataclasses import dataclass

from backends.contract import Json

READ = ("get", "list", "watch")


@dataclass(frozen=True)
class Rule:
    group: str
    resource: str
    verbs: tuple[str, ...]
    purpose: str
    optional: bool = False  # `doctor` names its lack, and does not fail on it
    switch: str | None = None  # the chart's value under `rbac` that grants it
    cluster_wide: bool = False

    def as_rbac(self) -> Json:
        return {"apiGroups": [self.group], "resources": [self.resource], "verbs": list(self.verbs)}
