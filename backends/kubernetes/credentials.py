"""What a kubeconfig's user logs in with: a token, a password, a certificate, or what a plugin gives."""

import asyncio
import base64
import binascii
import contextlib
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from backends.contract import Json
from backends.kubernetes.kubeconfig import Cluster, Plugin, Provider, Unusable, User
from backends.limits import load_json, read_file
from backends.redaction import shortened

PLUGIN_SECONDS = 20
PLUGIN_EXTENSION = "client.authentication.k8s.io/exec"


class PluginFailed(Exception):
    """Says why, as a clause. It may work when it is tried again."""


@dataclass(frozen=True)
class Credentials:
    scheme: str = "Bearer"
    secret: str = ""
    certificate: bytes = b""
    key: bytes = b""
    expires: datetime | None = None


async def credentials_of(user: User, cluster: Cluster, environ: Mapping[str, str]) -> Credentials:
    written = await asyncio.to_thread(_written, user)
    # As in kubectl, a plugin is not run for a user who has other credentials.
    if user.plugin and written == Credentials():
        return await _ask(user.plugin, user.folder, cluster, environ)
    return written


def authority_of(cluster: Cluster) -> bytes:
    data, file = cluster.certificate_authority_data, cluster.certificate_authority
    return _pem("certificate-authority", data, file, cluster.folder)


def _pem(key: str, data: str, file: str, folder: Path) -> bytes:
    if not data:
        return read_file(folder / file) if file else b""
    try:
        return data.encode() if "-----" in data else base64.b64decode(data)
    except (binascii.Error, ValueError):
        raise Unusable(f"`{key}-data` is not base64") from None


def _written(user: User) -> Credentials:
    certificate = _pem(
        "client-certificate", user.client_certificate_data, user.client_certificate, user.folder
    )
    key = _pem("client-key", user.client_key_data, user.client_key, user.folder)
    if certificate and not key:
        raise Unusable("it has a `client-certificate` and no `client-key`")
    if user.username or user.password:
        pair = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        return Credentials("Basic", pair, certificate, key)
    token = user.token
    if user.token_file:  # The file is the one that rotates, so it wins.
        with contextlib.suppress(OSError) if token else contextlib.nullcontext():
            token = read_file(user.folder / user.token_file).decode(errors="replace")
    if not token and user.auth_provider:
        token = _id_token(user.auth_provider)
    return Credentials("Bearer", token.strip(), certificate, key)


def _id_token(provider: Provider) -> str:
    token, expired = str(provider.config.get("id-token") or ""), False
    with contextlib.suppress(IndexError, KeyError, TypeError, ValueError):
        expired = load_json(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"] < time.time()
    if expired or not token:
        raise Unusable(
            "`auth-provider` oidc has no current `id-token`, and Handrail does not refresh one, "
            "so use an `exec` plugin such as kubelogin"
        )
    return token


async def _ask(plugin: Plugin, folder: Path, cluster: Cluster, environ: Mapping[str, str]) -> Credentials:
    spec: Json = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = await asyncio.to_thread(_described, cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {**os.environ, **environ, **{each.name: each.value for each in plugin.env}}
    variables["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)
    # A bare name is looked for on PATH, and a relative path beside the kubeconfig.
    command = os.path.join(folder, plugin.command) if os.sep in plugin.command else plugin.command
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            command, *plugin.args, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=variables
        )
    except OSError as error:
        hint = f" {' '.join(plugin.install_hint.split())[:300].rstrip('.')}" if plugin.install_hint else ""
        raise Unusable(
            f"its `exec` plugin {plugin.command} could not be run ({error.strerror}){hint and '.'}{hint}"
        ) from None
    try:
        async with asyncio.timeout(PLUGIN_SECONDS):
            out, err = await process.communicate()
    except TimeoutError:
        raise PluginFailed(f"it gave no answer in {PLUGIN_SECONDS} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
    if process.returncode:
        said = shortened(err.decode(errors="replace"), 300).rstrip(".")
        raise PluginFailed(said or f"it exited with code {process.returncode}")
    return _issued(out)


def _described(cluster: Cluster) -> Json:
    keys = {"server", "tls_server_name", "insecure_skip_tls_verify", "proxy_url", "disable_compression"}
    described = cluster.model_dump(include=keys, by_alias=True, exclude_defaults=True)
    if authority := authority_of(cluster):
        described["certificate-authority-data"] = base64.b64encode(authority).decode()
    ours = [each.get("extension") for each in cluster.extensions if each.get("name") == PLUGIN_EXTENSION]
    return described | {"config": next(iter(ours), None)}


def _issued(answer: bytes) -> Credentials:
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        status = load_json(answer)["status"]
        token, certificate, key, until = (
            status.get(name) or ""
            for name in ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
        )
        if token or (certificate and key):
            expires = datetime.fromisoformat(until).astimezone() if until else None
            return Credentials("Bearer", token.strip(), certificate.encode(), key.encode(), expires)
    raise PluginFailed("it did not print an ExecCredential with a token or a certificate")
