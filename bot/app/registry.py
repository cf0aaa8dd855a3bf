"""Every action and every kind of backend that a bot has. A new built-in one is one line here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from backends import demo, kubernetes, render
from backends.contract import BackendKind, Check
from backends.git import with_git
from bot.actions import (
    abort,
    deploy,
    diagnose,
    history,
    logs,
    promote,
    resize,
    restart,
    rollback,
    run,
    scale,
    set_value,
    silence,
    status,
    suspend,
    versions,
)
from bot.actions.base import Actions


@dataclass(frozen=True)
class Registry:
    """It is passed to whatever needs it, and never changed in place."""

    actions: Actions
    backends: Mapping[str, BackendKind]
    plugins: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # each with the names that it added
    checks: tuple[Check, ...] = ()

    @property
    def self_approvable(self) -> list[str]:
        return [*(name for name, action in self.actions.items() if action.changes), "scale-up", "scale-down"]

    def with_plugins(self, names: Iterable[str]) -> "Registry":
        """Raises BadPlugin."""
        registry = self
        for name in names:
            registry = registry._with_plugin(name)
        return registry

    def _with_plugin(self, name: str) -> "Registry":
        from bot.app import plugins  # slow to import, and most configs name none

        if plugins.normalized(name) in map(plugins.normalized, self.plugins):
            return self
        actions, backends, checks = plugins.load(name, self.actions, self.backends)
        return Registry(
            {**self.actions, **actions},
            {**self.backends, **backends},
            {**self.plugins, name: (*actions, *backends, *(each.name for each in checks))},
            (*self.checks, *checks),
        )

    def with_backends(self, **kinds: BackendKind) -> "Registry":
        return replace(self, backends={**self.backends, **kinds})


def built_in() -> Registry:
    actions = (deploy, rollback, scale, restart, promote, abort, logs, status, history, versions, diagnose)
    fixes = (resize, set_value, run, suspend, silence)
    return Registry(
        actions={module.ACTION.name: module.ACTION for module in (*actions, *fixes)},
        backends={
            "kubernetes": with_git(kubernetes.KIND),
            "render": render.RENDER,
            "bex": render.BEX,
            "demo": demo.KIND,
        },
    )
