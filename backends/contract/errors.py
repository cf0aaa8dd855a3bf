"""Each message is a full sentence for a person: the cause, then the next step."""

from collections.abc import Sequence

from backends.contract.observations import Evidence


class BackendError(Exception):
    """Anything that a platform call is expected to raise."""


class Unreachable(BackendError):
    """Temporary, and nothing was written."""


class Unclear(BackendError):
    """A write was sent and its answer was lost. Ask `landed` before sending it again."""


class Stale(BackendError):
    """Something that the step was planned against has moved, so nothing was written.

    The message gives only the cause. The core knows whether a fresh preview follows.
    """

    def __init__(self, *message: object, stays: str = "") -> None:
        super().__init__(*message)
        self.stays = stays  # from an `Undo`: full sentences on what is left of our change


class Refused(BackendError):
    """Permanent, and nothing was written: no permission, no such workload, an admission rule."""

    def __init__(self, *message: object, evidence: Evidence | None = None) -> None:
        super().__init__(*message)
        self.evidence = evidence or Evidence()  # for the verdict, where a step was refused


class UnknownRevision(Refused):
    def __init__(self, message: str, known: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.known = tuple(known)


class Owned(Refused):
    """A GitOps controller would revert the write."""

    def __init__(self, message: str, *, can_pause: bool = False) -> None:
        super().__init__(message)
        self.can_pause = can_pause  # the same change with `pause_sync` may be prepared
