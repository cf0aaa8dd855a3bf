"""The Kubernetes backend. Importing this loads only the settings."""

from backends.contract import Backend, BackendKind, Host
from backends.kubernetes.settings import ClusterSettings, Placement


def _open(settings: ClusterSettings, host: Host) -> Backend:
    from backends.kubernetes.backend import Kubernetes

    return Kubernetes(settings, host)


KIND = BackendKind(settings=ClusterSettings, placement=Placement, open=_open)
