"""What the contract tests need of a platform: one service on it, and ways to change that from outside."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from backends.contract import Backend, BackendKind, Change, FieldPath, Host, SystemClock, Target


class World(ABC):
    """The service `shop` in `production`, on one instance of v1.

    The platform knows the healthy revisions v1, v2 and v3, and `crash`, which exits as it starts.
    It does not know `nope`. Nothing here but `open` and `cut_off` may go through the backend.
    """

    kind: BackendKind
    settings: Mapping[str, Any] = {}  # of its block under `backends:`
    placement: Mapping[str, Any] = {}  # of the service
    environ: Mapping[str, str] = {}
    startup_line = "starting"  # in the last hour of the log of v1
    crash_line = "DATABASE_URL is not set"  # in the log of `crash`
    # For SetFields: a field that takes any word, starts out absent, and replaces no instance.
    field: FieldPath = ("metadata", "labels", "team")
    # One of the backend's own type, if it has any. The promises of a write are then tested with it.
    own_change: Change | None = None

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stack = AsyncExitStack()  # closed when the test ends
        self.secrets: list[str] = []

    async def __aenter__(self) -> Self:
        async with self.stack:
            await self.start()
            self.target = Target("shop", "production", self.kind.placement(**self.placement))
            self.backend = self.open()
            self.binding = self.backend.bind(self.target)
            self.stack = self.stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stack.aclose()

    def open(self, **settings: Any) -> Backend:
        """Another process's backend, with these settings changed."""
        host = Host(SystemClock(), self.environ, self.folder, self.secrets.append)
        backend = self.kind.open(self.kind.settings(**{**self.settings, **settings}), host)
        self.stack.push_async_callback(backend.close)
        return backend

    def revision(self, name: str) -> str:
        """The platform's word for one of the revisions above."""
        return name

    @abstractmethod
    async def start(self) -> None:
        """Bring up the platform and the service. May set `kind`, `settings`, `placement` and `environ`."""

    @abstractmethod
    async def truth(self) -> tuple[str, int]:
        """The name of the revision that the service is set to, and its count."""

    @abstractmethod
    async def deploy(self, name: str) -> None: ...

    @abstractmethod
    async def delete(self) -> None: ...

    @abstractmethod
    async def recreate(self) -> None:
        """Make the deleted service again, as at the start."""

    @abstractmethod
    def cut_off(self, dead_url: str) -> Backend:
        """A backend that cannot reach the platform. Nothing answers at that loopback address."""

    async def scale(self, count: int) -> None:
        raise NotImplementedError("The world of a backend that handles Scale needs `scale`.")

    async def read_field(self) -> str | None:
        raise NotImplementedError("The world of a backend that handles SetFields needs `read_field`.")

    async def write_field(self, value: str) -> None:
        raise NotImplementedError("The world of a backend that handles SetFields needs `write_field`.")

    async def has_own_change(self) -> bool:
        raise NotImplementedError("A world with `own_change` needs `has_own_change`.")

    async def overwrite_own_change(self) -> None:
        """Set what `own_change` sets to another value, a new one each time."""
        raise NotImplementedError("A world with `own_change` needs `overwrite_own_change`.")
