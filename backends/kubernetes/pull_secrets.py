"""The logins that the kubelet would pull a workload's image with."""

import base64
import contextlib
from fnmatch import fnmatchcase

from backends.contract import Host, Json, Refused, Unreachable
from backends.docker_credentials import DOCKER_HUB, HUB_ALIASES, Login, stored_login
from backends.kubernetes.api import Api, Forbidden
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.location import holder_of
from backends.kubernetes.objects import Ref
from backends.limits import load_json
from backends.oci import Image


async def logins(api: Api, host: Host, ref: Ref, image: Image) -> list[Login]:
    """The closest match first. Read at each challenge, since such Secrets are often rotated."""
    entries: list[tuple[str, Json]] = []
    closed = []
    try:
        names = await _names(api, ref)
    except Refused as error:
        raise Unreachable(f"The pull secrets of {ref} could not be listed. {error}") from None
    for name in names:
        try:
            secret = await api.find(ref.beside("Secret", name))
        except Forbidden:
            closed.append(name)
        else:
            entries += _entries(secret) if secret else ()
    found = []
    for key, entry in sorted(entries, key=lambda each: -len(each[0])):
        with contextlib.suppress(ValueError, AttributeError):
            if covers(key, image) and (login := stored_login(entry)):
                host.secret(login.secret)
                host.secret(login.basic)
                found.append(login)
    if closed and not found:
        raise Unreachable(
            f"Handrail may not read the pull secret {closed[0]} in {ref.namespace}. "
            "Add it to `rbac.pullSecrets` in the chart, or grant `get` on it."
        )
    return found


def covers(key: str, image: Image) -> bool:
    """As the kubelet matches: a `*` stands within one part of the host, and a path is a prefix."""
    address, _, path = key.split("://")[-1].partition("/")
    if path.partition("/")[0] in ("v1", "v2"):
        path = path.partition("/")[2]
    (wanted, _, port), (host, _, own_port) = (
        each.partition(":") for each in (DOCKER_HUB if address in HUB_ALIASES else address, image.registry)
    )
    patterns, parts = wanted.split("."), host.split(".")
    same_host = len(patterns) == len(parts) and all(map(fnmatchcase, parts, patterns))
    return same_host and port == own_port and image.repository.startswith(path.rstrip("/"))


async def _names(api: Api, ref: Ref) -> list[str]:
    """A pod that names none gets those of its service account."""
    item = await api.get(ref)
    if holder := holder_of(ref, item):
        ref, item = holder, await api.get(holder)
    source = WORKLOAD_KINDS[ref.kind].template(item)["spec"]
    if not source.get("imagePullSecrets"):
        account = ref.beside("ServiceAccount", source.get("serviceAccountName") or "default")
        source = await api.find(account) or {}
    return [each["name"] for each in source.get("imagePullSecrets") or () if each.get("name")]


def _entries(secret: Json) -> list[tuple[str, Json]]:
    """One that cannot be read is skipped, as the kubelet skips it."""
    data = secret.get("data") or {}
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        if ".dockercfg" in data:
            return list(load_json(base64.b64decode(data[".dockercfg"])).items())
        return list(load_json(base64.b64decode(data[".dockerconfigjson"]))["auths"].items())
    return []
