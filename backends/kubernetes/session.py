"""Credentials and transport, by kr8s. Slow to import, so it is loaded off the event loop on first use."""

import asyncio
import os
import ssl
from pathlib import Path

import httpx
from kr8s.asyncio import Api

from backends.cancellation import CLIENT_HOOKS, with_grace
from backends.contract import Host, Json, Refused, Unreachable
from backends.kubernetes.settings import ClusterSettings

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
LOGIN_SECONDS = 20


class Session(Api):
    """One login. kr8s's own pool drops idle connections after 5 s and holds too few for many watches."""

    trust: ssl.SSLContext

    async def _create_session(self) -> None:
        headers = {"User-Agent": "handrail"}
        if self.auth.token:
            headers["Authorization"] = f"Bearer {self.auth.token}"
        self._session = httpx.AsyncClient(
            event_hooks=CLIENT_HOOKS,
            base_url=self.auth.server,
            headers=headers,
            verify=self.trust,
            proxy=self.auth.proxy,
            trust_env=httpx.URL(self.auth.server).host not in ("localhost", "127.0.0.1", "::1"),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=240),
        )

    def twin(self) -> "Session":
        """The same login with a pool of its own."""
        other = Session(bypass_factory=True)
        other.auth, other.trust = self.auth, self.trust
        return other

    async def close(self) -> None:
        if self._session:
            await self._session.aclose()


async def log_in(settings: ClusterSettings, host: Host) -> Session:
    source = await asyncio.to_thread(_source, settings, host)
    where = source if isinstance(source, str) else "the pod's service account"
    # No fall-back: a kubeconfig that does not load must not send changes to the cluster that we run in.
    session = Session(bypass_factory=True, kubeconfig=source, serviceaccount="", context=settings.context)
    auth = session.auth
    try:
        async with asyncio.timeout(LOGIN_SECONDS):  # Python 3.11's wait_for can swallow a cancellation
            # kr8s leaves the kubeconfig open if it is cancelled while it reads it.
            await with_grace(auth.reauthenticate(), seconds=2)
        trust = await auth.ssl_context()  # type: ignore[no-untyped-call]
        session.trust = await asyncio.to_thread(httpx.create_ssl_context) if trust is True else trust
        if trust is not True and not auth.server_ca_file:
            await asyncio.to_thread(session.trust.load_default_certs)
        if token_file := auth._user.get("tokenFile"):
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
        _remove_copies(session)
    if auth.token:
        auth.token = auth.token.strip()
        host.secret(auth.token)
    return session


def _remove_copies(session: Session) -> None:
    """kr8s copies inline keys to temporary files, and leaves them there."""
    auth = session.auth
    for key, path in (
        ("client-key-data", auth.client_key_file),
        ("client-certificate-data", auth.client_cert_file),
        ("certificate-authority-data", auth.server_ca_file),
    ):
        # A path that the kubeconfig itself names is the user's own file.
        given = auth._user | auth._cluster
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
