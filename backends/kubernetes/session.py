"""A login to one cluster: its address, its trust, and the headers that each request carries."""

import asyncio
import os
import ssl
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx

from backends.client import SOCKS, Client
from backends.contract import Host, Refused, Unreachable
from backends.kubernetes import kubeconfig
from backends.kubernetes.credentials import Credentials, PluginFailed, authority_of, credentials_of
from backends.kubernetes.kubeconfig import Chosen, Cluster, Unusable, User
from backends.kubernetes.settings import ClusterSettings
from backends.proxies import is_loopback, proxy_for

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


@dataclass(frozen=True)
class Session:
    server: str
    client: Client
    headers: Sequence[tuple[str, str]]  # A name is repeated for each group that is impersonated.
    context: str
    namespace: str  # that context's
    server_name: str | None  # to check the certificate against, where that is not the address
    expires: datetime | None


async def log_in(settings: ClusterSettings, host: Host) -> Session:
    paths = await asyncio.to_thread(_paths, settings, host)
    where = os.pathsep.join(map(str, paths)) or "the pod's service account"
    try:
        # No fall-back: a kubeconfig that does not load must not send changes to the cluster that we run in.
        if paths:
            chosen = await asyncio.to_thread(kubeconfig.read, paths, settings.context)
        else:
            chosen = await asyncio.to_thread(_in_pod, settings, host)
        cluster, server = chosen.cluster, _server(chosen)
        proxy = _proxy(cluster, server)
        address = urlsplit(server)
        login = Credentials()
        # kubectl sends no credentials in plain HTTP. A tunnel that ends on this machine exposes none.
        if address.scheme == "https" or is_loopback(address.hostname or ""):
            login = await credentials_of(chosen.user, cluster, host.environ)
        headers = _headers(chosen, login)
        trust = await asyncio.to_thread(_trust, cluster, login)
    except PluginFailed as error:
        raise Unreachable(f"The credential plugin in {where} failed: {error}. Check its login.") from error
    except (Unusable, OSError) as error:
        raise Refused(f"Could not log in with {where}: {error}. Check `kubeconfig` and `context`.") from None
    for secret in filter(None, (login.secret, chosen.user.password, urlsplit(proxy).password)):
        host.secret(secret)
    client, name = Client(server, trust, proxy=proxy), cluster.tls_server_name or None
    return Session(server, client, headers, chosen.context, chosen.namespace, name, login.expires)


def _server(chosen: Chosen) -> str:
    cluster, user, server = chosen.cluster, chosen.user, chosen.cluster.server
    if "://" not in server:
        certificates = (
            *(cluster.certificate_authority, cluster.certificate_authority_data),
            *(user.client_certificate, user.client_certificate_data),
        )
        server = f"{'https' if any(certificates) or cluster.insecure_skip_tls_verify else 'http'}://{server}"
    _scheme_of(server, "`server`", ("http", "https"))
    return server


def _proxy(cluster: Cluster, server: str) -> str:
    """Empty for a direct connection."""
    if not (proxy := cluster.proxy_url or proxy_for(server, all_proxy=False)):
        return ""
    key = "`proxy-url`" if cluster.proxy_url else f"{urlsplit(server).scheme.upper()}_PROXY"
    if _scheme_of(proxy, key, ("http", "https", *SOCKS)) in SOCKS and cluster.tls_server_name:
        raise Unusable(f"`tls-server-name` is not supported together with a SOCKS5 proxy in {key}")
    return proxy


def _scheme_of(url: str, key: str, allowed: Sequence[str]) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme in allowed and parts.hostname and parts.port != 0:
            return parts.scheme
    except ValueError:
        pass
    raise Unusable(f"{key} is not a URL whose scheme is one of {', '.join(allowed)}")


def _headers(chosen: Chosen, login: Credentials) -> list[tuple[str, str]]:
    user = chosen.user
    headers = [
        ("Authorization", login.secret and f"{login.scheme} {login.secret}"),
        ("Accept-Encoding", "identity" if chosen.cluster.disable_compression else ""),
        ("Impersonate-User", user.as_user),
        ("Impersonate-Uid", user.as_uid),
        *(("Impersonate-Group", group) for group in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if broken := [name for name, value in headers if not value.isprintable()]:
        raise Unusable(f"the value for the {broken[0]} header has a line break or a control character")
    return [(name, value) for name, value in headers if value]


def _trust(cluster: Cluster, login: Credentials) -> ssl.SSLContext:
    authority = authority_of(cluster)
    if authority or cluster.insecure_skip_tls_verify:
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        trust = httpx.create_ssl_context()
        trust.load_default_certs()
    if cluster.insecure_skip_tls_verify:
        trust.check_hostname, trust.verify_mode = False, ssl.CERT_NONE
    try:
        if authority:
            trust.load_verify_locations(cadata=authority.decode("ascii", errors="ignore"))
    except (ssl.SSLError, ValueError):
        raise Unusable("its `certificate-authority` is not a PEM certificate") from None
    if login.certificate:
        with tempfile.NamedTemporaryFile() as file:  # The ssl module reads a key only from a file.
            file.write(login.certificate + b"\n" + login.key)
            file.flush()
            try:
                trust.load_cert_chain(file.name, password="")
            except ssl.SSLError:
                raise Unusable(
                    "its `client-certificate` and `client-key` are not a matching, unencrypted PEM pair"
                ) from None
    return trust


def _paths(settings: ClusterSettings, host: Host) -> list[Path]:
    environ = host.environ
    if settings.kubeconfig:
        paths = [host.folder / Path(settings.kubeconfig).expanduser()]
    else:
        paths = [Path(path).expanduser() for path in environ.get("KUBECONFIG", "").split(os.pathsep) if path]
    if paths:
        if found := [path for path in paths if path.is_file()]:
            return found
        raise Refused(f"There is no kubeconfig at {paths[0]}. Check `kubeconfig` or KUBECONFIG.")
    if "HOME" in environ and (usual := Path(environ["HOME"], ".kube", "config")).is_file():
        return [usual]
    return []


def _in_pod(settings: ClusterSettings, host: Host) -> Chosen:
    address = host.environ.get("KUBERNETES_SERVICE_HOST")
    if settings.context or not address or not (SERVICE_ACCOUNT / "token").is_file():
        raise Refused("No Kubernetes credentials were found. Set `kubeconfig` on the backend, or KUBECONFIG.")
    port = int(host.environ.get("KUBERNETES_SERVICE_PORT", "443"))
    server = str(httpx.URL(scheme="https", host=address, port=port))
    cluster = {"folder": SERVICE_ACCOUNT, "server": server, "certificate-authority": "ca.crt"}
    user = {"folder": SERVICE_ACCOUNT, "tokenFile": "token"}
    return Chosen("pod", "default", Cluster.model_validate(cluster), User.model_validate(user))
