"""Every action and every kind of backend that a bot has. A new built-in one is one line here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from backends import demo, kubernetes, render
from backends.contract import BackendKind
from backends.git import with_git
from bot.actions import deploy, history, logs, restart, rollback, scale, status
from bot.actions.base import Actions


@dataclass(frozen=True)
class Registry:
    """It is passed to whatever needs it, and never changed in place."""

    actions: Actions
    backends: Mapping[str, BackendKind]

    def with_backends(self, **kinds: BackendKind) -> "Registry":
        return replace(self, backends={**self.backends, **kinds})


def built_in() -> Registry:
    actions = (deploy, rollback, scale, restart, logs, status, history)
    return Registry(
        actions={module.ACTION.name: module.ACTION for module in actions},
        backends={
            "kubernetes": with_git(kubernetes.KIND),
            "render": render.RENDER,
            "bex": render.BEX,
            "demo": demo.KIND,
        },
    )
