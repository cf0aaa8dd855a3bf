import asyncio
import base64
import contextlib
import json
import subprocess
import sys
import tempfile

import pytest
from aiohttp import web

from backends.contract import Refused, Target, Unclear, Unreachable
from backends.kubernetes import KIND, session
from backends.kubernetes.api import Api
from backends.kubernetes.objects import Ref
from tests.backends.kubernetes.rig import NO_NODE, host
from tests.lab.loopback import serving

WEB = Ref("Deployment", "shop", "web")
TARGET = Target("web", "test", KIND.placement())


def kubeconfig(folder, address, user=None, **cluster):
    config = {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": f"http://{address}"} | cluster}],
        "users": [{"name": "a", "user": user or {}}],
    }
    (folder / "config").write_text(json.dumps(config))
    return KIND.settings(kubeconfig="config")


@contextlib.asynccontextmanager
async def opened(thing):
    try:
        yield thing
    finally:
        await thing.close()


def test_the_settings_load_without_the_client():
    probe = "import sys, backends.kubernetes; sys.exit('aiohttp' in sys.modules or 'httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


@pytest.mark.parametrize(
    ("answer", "on_read", "on_write"),
    [
        ("drop", Unreachable, Unclear),
        (504, Unreachable, Unclear),
        (429, Unreachable, Unreachable),
        (422, Refused, Refused),
    ],
)
async def test_a_write_is_unclear_only_when_it_may_have_landed(tmp_path, answer, on_read, on_write):
    methods = []

    async def handle(request):
        methods.append(request.method)
        if answer == "drop":
            request.transport.abort()
        return web.Response(status=200 if answer == "drop" else answer)

    async with serving(handle) as address:
        settings = kubeconfig(tmp_path, address)
        async with opened(Api(settings, host(folder=tmp_path))) as api:
            with pytest.raises(on_read):
                await api.get(WEB)
            with pytest.raises(on_write):
                await api.write("PATCH", WEB, {})
    assert methods.count("PATCH") == 1
    async with opened(Api(settings, host(folder=tmp_path))) as api:
        with pytest.raises(Unreachable, match="could not be reached"):
            await api.write("PATCH", WEB, {})


@pytest.mark.parametrize("source", ["exec", "tokenFile"])
async def test_an_expired_login_is_renewed(tmp_path, source):
    async def handle(request):
        return web.json_response(
            {"metadata": {}}, status=200 if request.headers["Authorization"] == f"Bearer {token}" else 401
        )

    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "cat",
        "args": [str(tmp_path / "login")],
    }
    secrets = set()
    async with serving(handle) as address:
        settings = kubeconfig(tmp_path, address, {source: plugin if source == "exec" else "login"})
        async with opened(Api(settings, host(folder=tmp_path, seen=secrets))) as api:
            for token in ("first", "second"):
                (tmp_path / "login").write_text(
                    json.dumps({"status": {"token": token}}) if source == "exec" else token
                )
                await asyncio.gather(api.get(WEB), api.write("PATCH", WEB, {}))
            token = "never issued"
            with pytest.raises(Refused, match="credentials"):
                await api.get(WEB)
    assert secrets == {"first", "second"}


async def test_a_bad_kubeconfig_is_named(tmp_path):
    kubeconfig(tmp_path, "127.0.0.1:1")
    (tmp_path / "broken").write_text("token: [private")
    for keys, cause in [
        ({}, "No Kubernetes credentials"),
        ({"kubeconfig": "nowhere"}, "no kubeconfig at"),
        ({"kubeconfig": "broken"}, "malformed"),
        ({"kubeconfig": "config", "context": "b"}, "No such context b"),
    ]:
        async with opened(KIND.open(KIND.settings(**keys), host(folder=tmp_path))) as backend:
            (finding,) = await backend.check([TARGET])
            assert (finding.ok, cause in finding.detail, "private" in finding.detail) == (False, True, False)
            async with contextlib.aclosing(backend.watch([TARGET])) as events:
                assert cause in str((await anext(events)).seen)
            assert (await backend.bind(TARGET).observer.explain(None)).events == ()


async def test_a_watch_closes_even_if_a_cancellation_is_lost(monkeypatch):
    async def listing(*_, **__):
        started.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        raise Unreachable("Down.")

    started, before = asyncio.Event(), asyncio.all_tasks()
    monkeypatch.setattr(Api, "listing", listing)
    reading = asyncio.ensure_future(anext(KIND.open(KIND.settings(), host()).watch([TARGET])))
    await started.wait()
    reading.cancel()
    await asyncio.wait([reading], timeout=20)
    assert asyncio.all_tasks() == before


async def test_in_a_pod_its_service_account_is_used(cluster, tmp_path, monkeypatch):
    config = json.loads(await cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))[
        "clusters"
    ][0]["cluster"]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(config["certificate-authority-data"]))
    (tmp_path / "token").write_text(await cluster.kubectl("create", "token", "default"))
    monkeypatch.setattr(session, "SERVICE_ACCOUNT", tmp_path)
    address, _, port = config["server"].removeprefix("https://").rpartition(":")
    environ = {"KUBERNETES_SERVICE_HOST": address, "KUBERNETES_SERVICE_PORT": port}
    async with opened(Api(KIND.settings(), host(environ))) as api:
        with pytest.raises(Refused, match=f"system:serviceaccount:{cluster.namespace}:default"):
            await api.get(WEB)


async def test_no_copy_of_a_credential_is_left_on_disk(cluster, rig, tmp_path, monkeypatch):
    await cluster.create("web", pod=NO_NODE, wait=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    await rig.service().observe()
    assert list(tmp_path.iterdir()) == []
