"""What reading a config needs to know of the registry, which lives above this package."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

from backends.contract import BackendKind


class BadPlugin(Exception):
    """Names the plug-in, the cause and the next step."""


class Installed(Protocol):
    @property
    def backends(self) -> Mapping[str, BackendKind]: ...

    @property
    def self_approvable(self) -> Sequence[str]: ...

    def with_plugins(self, names: Iterable[str]) -> "Installed": ...
