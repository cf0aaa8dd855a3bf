"""A login, read by kr8s. That is slow to import, so it is loaded off the event loop on first use."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
from kr8s.asyncio import Api

from backends.cancellation import with_grace
from backends.client import Client
from backends.contract import Host, Json, Refused, Unreachable
from backends.kubernetes.settings import ClusterSettings

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
LOGIN_SECONDS = 20


@dataclass(frozen=True)
class Session:
    server: str
    client: Client
    headers: Mapping[str, str]
    context: str
    namespace: str  # that context's
    server_name: str | None  # to check the certificate against, where that is not the address


async def log_in(settings: ClusterSettings, host: Host) -> Session:
    source = await asyncio.to_thread(_source, settings, host)
    where = source if isinstance(source, str) else "the pod's service account"
    # No fall-back: a kubeconfig that does not load must not send changes to the cluster that we run in.
    api = Api(bypass_factory=True, kubeconfig=source, serviceaccount="", context=settings.context)
    auth = api.auth
    try:
        async with asyncio.timeout(LOGIN_SECONDS):  # Python 3.11's wait_for can swallow a cancellation
            # kr8s leaves the kubeconfig open if it is cancelled while it reads it.
            await with_grace(auth.reauthenticate(), seconds=2)
        trust = await auth.ssl_context()  # type: ignore[no-untyped-call]
        if trust is True:
            trust = await asyncio.to_thread(httpx.create_ssl_context)
        elif not auth.server_ca_file:
            await asyncio.to_thread(trust.load_default_certs)
        if token_file := _entries(api).get("tokenFile"):
            folder = Path(source.split(os.pathsep)[0]).parent if isinstance(source, str) else Path()
            auth.token = await asyncio.to_thread((folder / token_file).read_text)
    except (RuntimeError, TimeoutError) as error:
        cause = " ".join(str(error).split())[:300] or "it timed out"
        raise Unreachable(f"The credential plugin in {where} failed: {cause}. Check its login.") from error
    except Exception as error:  # kr8s raises whatever a malformed file happens to cause
        # A parser's message quotes the file, which holds credentials.
        cause = str(error) if type(error) is ValueError or isinstance(error, OSError) else "it is malformed"
        raise Refused(f"Could not log in with {where}: {cause}. Check `kubeconfig` and `context`.") from None
    finally:
        _remove_copies(api)
    if auth.token:
        auth.token = auth.token.strip()
        host.secret(auth.token)
    headers = {"Authorization": f"Bearer {auth.token}"} if auth.token else {}
    # Not `auth.namespace`, which is the current context's even when another was asked for.
    namespace = auth.kubeconfig.get_context(auth.active_context).get("namespace") or "default"
    return Session(
        auth.server,
        Client(auth.server, trust, proxy=auth.proxy),
        headers,
        auth.active_context,
        namespace,
        auth.tls_server_name,
    )


def _entries(api: Api) -> Json:
    """Those of the context's user and cluster, as far as the kubeconfig could be read."""
    try:
        config = api.auth.kubeconfig
        context = config.get_context(api.auth.active_context)
        return config.get_user(context["user"]) | config.get_cluster(context["cluster"])
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _remove_copies(api: Api) -> None:
    """kr8s copies inline keys to temporary files, and leaves them there."""
    auth, given = api.auth, _entries(api)
    for key, path in (
        ("client-key-data", auth.client_key_file),
        ("client-certificate-data", auth.client_cert_file),
        ("certificate-authority-data", auth.server_ca_file),
    ):
        # A path that the kubeconfig itself names is the user's own file.
        if path and key in given and key.removesuffix("-data") not in given:
            Path(str(path)).unlink(missing_ok=True)


def _source(settings: ClusterSettings, host: Host) -> str | Json:
    environ = host.environ
    if settings.kubeconfig:
        paths = [host.folder / Path(settings.kubeconfig).expanduser()]
    else:
        paths = [Path(path).expanduser() for path in environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    if paths:
        if found := [str(path) for path in paths if path.is_file()]:
            return os.pathsep.join(found)
        raise Refused(f"There is no kubeconfig at {paths[0]}. Check `kubeconfig` or KUBECONFIG.")
    if "HOME" in environ and (usual := Path(environ["HOME"], ".kube", "config")).is_file():
        return str(usual)
    address = environ.get("KUBERNETES_SERVICE_HOST")
    if settings.context or not address or not (SERVICE_ACCOUNT / "token").is_file():
        raise Refused("No Kubernetes credentials were found. Set `kubeconfig` on the backend, or KUBECONFIG.")
    server = httpx.URL(scheme="https", host=address, port=int(environ.get("KUBERNETES_SERVICE_PORT", "443")))
    cluster = {"server": str(server), "certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")}
    return {
        "current-context": "pod",
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}],
        "clusters": [{"name": "pod", "cluster": cluster}],
        "users": [{"name": "pod", "user": {"tokenFile": str(SERVICE_ACCOUNT / "token")}}],
    }
