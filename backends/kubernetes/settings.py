"""The config keys of a cluster, and of a service that runs on one."""

import re

from pydantic import field_validator

from backends.contract import Settings
from backends.docker_credentials import Cloud
from backends.kubernetes.kinds import DEFAULT_KIND, WORKLOAD_KINDS, any_of, kind_spelled

DEFAULT_ARGOCD = "argocd"
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
NAME = r"[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?"


def _label(value: str | None) -> str | None:
    if value is not None and not re.fullmatch(_LABEL, value):
        raise ValueError(f'"{value}" is not a Kubernetes name. Use lower-case letters, digits and dashes')
    return value


def _workload(value: str) -> str:
    spelling, slash, name = value.rpartition("/")
    kind = kind_spelled(spelling) if slash else DEFAULT_KIND
    if kind is None or not re.fullmatch(NAME, name):
        forms = any_of([f"{each.lower()}/NAME" for each in WORKLOAD_KINDS])
        raise ValueError(f'"{value}" is not a workload. Write {forms}')
    return f"{kind.name.lower()}/{name}"


class ClusterSettings(Settings):
    kubeconfig: str | None = None  # else $KUBECONFIG, ~/.kube/config, or the pod's service account
    context: str | None = None
    docker_config: str | None = None  # else $DOCKER_CONFIG/config.json or ~/.docker/config.json
    insecure_registries: tuple[str, ...] = ()  # spoken to in plain HTTP, as loopback always is
    registry_ca_file: str | None = None
    cloud_registries: dict[str, Cloud] = {}  # by host, where its name does not give its cloud
    pull_secrets: bool = False  # also log in with each workload's own `imagePullSecrets`
    argocd_namespace: str = DEFAULT_ARGOCD

    _names = field_validator("argocd_namespace")(_label)


class Placement(Settings):
    namespace: str = "default"
    workload: str | None = None  # of the default kind and named like the service when left out
    container: str | None = None
    immutable_tags: bool = False  # lets a deploy go ahead when the registry cannot be asked
    canary: str | None = None  # a canary that the team runs
    emergency_pause: bool = False  # lets an approved plan pause Argo CD or Flux

    _names = field_validator("namespace", "container")(_label)

    @property
    def scheduled(self) -> bool:
        kind = kind_spelled((self.workload or "").rpartition("/")[0])
        return bool(kind and kind.scheduled)

    @field_validator("workload")
    @classmethod
    def _known_kind(cls, value: str | None) -> str | None:
        return None if value is None else _workload(value)

    @field_validator("canary")
    @classmethod
    def _canary_kind(cls, value: str | None) -> str | None:
        prefix = f"{DEFAULT_KIND.name.lower()}/"
        if value is not None and not _workload(value).startswith(prefix):
            raise ValueError(f'"{value}" is not a {DEFAULT_KIND.name}. Write {prefix}NAME')
        return None if value is None else _workload(value)
