"""GitOps: a service with a `git` block is written through commits and observed through Kubernetes."""

from typing import TYPE_CHECKING, Any, cast

from pydantic import create_model

from backends.contract import Backend, BackendKind, Host
from backends.git.settings import GitSource

if TYPE_CHECKING:
    from backends.kubernetes.backend import Kubernetes


def with_git(kind: BackendKind) -> BackendKind:
    """The Kubernetes kind, with `git` as one more placement key."""

    def open_backend(settings: Any, host: Host) -> Backend:
        from backends.git.backend import GitBackend

        return GitBackend(cast("Kubernetes", kind.open(settings, host)), host)

    return BackendKind(
        kind.settings,
        create_model("GitPlacement", __base__=kind.placement, git=(GitSource | None, None)),
        open_backend,
    )
