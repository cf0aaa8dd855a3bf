"""Kubeconfig files, merged and checked as kubectl does it. What Handrail cannot do is refused by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from backends.contract import Json
from backends.limits import MB, TooMuch, load_yaml, read_file

EXEC_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
MOST_BYTES = 10 * MB
MOST_VALUES = 300_000


class Unusable(Exception):
    """Says why, as a clause. It never quotes a value that could be a credential."""


class _Entry(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True)

    folder: Path = Path()  # A relative path starts beside the file that has the entry.

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in dict(given).items() if value is not None}


class Context(_Entry):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Cluster(_Entry):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Json] = []


class Variable(_Entry):
    name: str
    value: str = ""


class Plugin(_Entry):
    model_config = ConfigDict(alias_generator=to_camel)

    command: str
    api_version: str
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class Provider(_Entry):
    name: str
    config: Json = {}


class User(_Entry):
    token: str = ""
    token_file: str = Field("", alias="tokenFile")
    username: str = ""
    password: str = ""
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    as_user: str = Field("", alias="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    plugin: Plugin | None = Field(None, alias="exec")
    auth_provider: Provider | None = None


@dataclass(frozen=True)
class Chosen:
    context: str
    namespace: str
    cluster: Cluster
    user: User


_E = TypeVar("_E", bound=_Entry)


def read(paths: Sequence[Path], context: str | None) -> Chosen:
    """The first file that has a name wins. Raises Unusable or OSError."""
    named: dict[str, dict[str, Json]] = {"context": {}, "cluster": {}, "user": {}}
    for path in paths:
        try:
            [file] = [each for each in load_yaml(read_file(path, MOST_BYTES), MOST_VALUES) if each] or [{}]
            context = context or file.get("current-context")
            for kind, entries in named.items():
                for each in file.get(f"{kind}s") or ():
                    entries.setdefault(str(each["name"]), (each.get(kind) or {}) | {"folder": path.parent})
        except TooMuch as error:
            raise Unusable(f"it {error}") from None
        except (yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
            raise Unusable("it is malformed") from None  # A parser's message would quote the file.
    if not context and len(named["context"]) == 1:
        (context,) = named["context"]
    if not context or not isinstance(context, str | int):
        raise Unusable("it has no `current-context`")

    def entry(model: type[_E], name: str) -> _E:
        kind = model.__name__.lower()
        if name not in named[kind]:
            raise Unusable(f"No such {kind} {name}")
        try:
            return model.model_validate(named[kind][name])
        except (ValidationError, TypeError) as error:
            place = error.errors()[0]["loc"][:2] if isinstance(error, ValidationError) else ()
            raise Unusable(f"`{'.'.join(map(str, (kind, *place)))}` of {name} is malformed") from None

    names = entry(Context, str(context))
    cluster, user = entry(Cluster, names.cluster), entry(User, names.user) if names.user else User()
    _check(cluster, user)
    return Chosen(str(context), names.namespace or "default", cluster, user)


def _check(cluster: Cluster, user: User) -> None:
    if not cluster.server:
        raise Unusable("its cluster has no `server`")
    if cluster.insecure_skip_tls_verify and (
        cluster.certificate_authority or cluster.certificate_authority_data
    ):
        raise Unusable("it has both `insecure-skip-tls-verify` and a `certificate-authority`")
    if not user.as_user and (user.as_uid or user.as_groups or user.as_user_extra):
        raise Unusable("`as-uid`, `as-groups` and `as-user-extra` need `as`")
    if user.token and (user.username or user.password):
        raise Unusable("it has both a `token` and a `username`")
    if user.auth_provider and user.auth_provider.name != "oidc":
        raise Unusable(
            f"`auth-provider` {user.auth_provider.name} is not supported, so use its `exec` plugin"
        )
    if user.plugin and user.plugin.api_version not in EXEC_VERSIONS:
        raise Unusable(f"`exec.apiVersion` {user.plugin.api_version} is not supported")
    if user.plugin and user.plugin.interactive_mode == "Always":
        raise Unusable("`exec.interactiveMode: Always` needs a terminal, and Handrail has none")
