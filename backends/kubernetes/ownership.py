"""Which owner has an object. No I/O."""

from backends.contract import Json
from backends.kubernetes.api_versions import API_VERSIONS
from backends.kubernetes.objects import Ref
from backends.kubernetes.owners import OWNERS
from backends.kubernetes.owners.base import Owner


def owner_of(ref: Ref, item: Json) -> Owner | None:
    group = API_VERSIONS[ref.kind].rpartition("/")[0]
    return next(filter(None, (owner.of(ref, group, item) for owner in OWNERS)), None)


def sync_owner_of(ref: Ref, item: Json) -> Owner | None:
    """Only one that would undo a direct change by itself."""
    owner = owner_of(ref, item)
    return owner if owner and owner.syncs else None
