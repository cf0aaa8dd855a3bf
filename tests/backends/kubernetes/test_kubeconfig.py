"""Each feature of a kubeconfig works as in kubectl, or is refused by name."""

import asyncio
import base64
import contextlib
import json
import sys

import pytest
from aiohttp import web

from backends.contract import Refused, Unreachable
from backends.kubernetes import KIND
from backends.kubernetes.api import Api
from backends.kubernetes.objects import Ref
from tests.backends.kubernetes.rig import host
from tests.backends.kubernetes.test_api import WEB, kubeconfig, opened
from tests.lab.loopback import serving
from tests.postgres import free_port

V1 = "client.authentication.k8s.io/v1"
PLUGIN = f"""#!{sys.executable}
import json, os, pathlib
here = pathlib.Path(__file__)
here.with_name("asked").write_text(os.environ["KUBERNETES_EXEC_INFO"])
status = {{"token": here.with_name("token").read_text(), "expirationTimestamp": os.environ["UNTIL"]}}
print(json.dumps({{"status": status}}))
"""


@pytest.fixture
async def server():
    async def handle(request):
        handle.headers = request.headers
        return web.json_response({"metadata": {}})

    async with serving(handle) as handle.address:
        yield handle


async def get(folder, settings, environ=None, ref=WEB):
    async with opened(Api(settings, host(environ, folder=folder))) as api:
        return await api.get(ref)


@contextlib.asynccontextmanager
async def socks_proxy(port):
    """Takes any name to that port of loopback. Yields its own port, and the names that were asked for."""

    async def pump(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)

    async def connect(reader, writer):
        tasks.append(asyncio.current_task())
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\x05\x00")
        by_name = (await reader.readexactly(4))[3] == 3
        size = (await reader.readexactly(1))[0] if by_name else 4
        names.append((await reader.readexactly(size + 2))[:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        back, onward = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, onward), pump(back, writer))

    names, tasks = [], []
    async with await asyncio.start_server(connect, "127.0.0.1", 0) as proxy:
        yield proxy.sockets[0].getsockname()[1], names
        await asyncio.gather(*tasks)


async def test_impersonation_is_sent(tmp_path, server):
    user = {"token": "t", "as": "jo", "as-uid": 7, "as-groups": ["a", "b"]}
    user["as-user-extra"] = {"acme.com/project": ["x", "y"]}
    await get(tmp_path, kubeconfig(tmp_path, server.address, user))
    assert [(k, v) for k, v in server.headers.items() if k.startswith("Impersonate")] == [
        ("Impersonate-User", "jo"),
        ("Impersonate-Uid", "7"),
        *(("Impersonate-Group", each) for each in "ab"),
        *(("Impersonate-Extra-acme.com%2Fproject", each) for each in "xy"),
    ]


async def test_a_real_cluster_sees_the_impersonated_user_through_a_socks_proxy(cluster, tmp_path):
    config = json.loads(await cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    ours = config["clusters"][0]["cluster"]
    config["users"][0]["user"] |= {"as": "jo", "as-groups": ["nobody"], "as-user-extra": {"a/b": ["c"]}}
    async with socks_proxy(int(ours["server"].rpartition(":")[2])) as (port, names):
        ours["proxy-url"] = f"socks5://127.0.0.1:{port}"
        (tmp_path / "config").write_text(json.dumps(config))
        with pytest.raises(Refused, match='User "jo" cannot get'):
            await get(tmp_path, KIND.settings(kubeconfig="config"), ref=Ref("Pod", cluster.namespace, "a"))
    assert len(names) == 1


async def test_a_socks_proxy_resolves_the_name(tmp_path, server):
    async with socks_proxy(int(server.address.rpartition(":")[2])) as (port, names):
        proxy = {"proxy-url": f"socks5://127.0.0.1:{port}"}
        await get(tmp_path, kubeconfig(tmp_path, "localhost:1", **proxy))
    assert names == [b"localhost"]


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_proxy_that_is_down_is_blamed(tmp_path, server, scheme):
    proxy = {"proxy-url": f"{scheme}://bot:private@127.0.0.1:{free_port()}"}
    with pytest.raises(Unreachable, match="its proxy failed") as failure:
        await get(tmp_path, kubeconfig(tmp_path, server.address, **proxy))
    assert "private" not in str(failure.value)


async def test_a_plugin_is_told_of_the_cluster_and_run_again_when_its_token_expires(tmp_path, server):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/login").write_text(PLUGIN)
    (tmp_path / "bin/login").chmod(0o700)
    plugin = {"apiVersion": V1, "command": "bin/login", "provideClusterInfo": True}
    plugin["env"] = [{"name": "UNTIL", "value": "2020-01-01T00:00:00Z"}]
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}]
    settings = kubeconfig(tmp_path, server.address, {"exec": plugin}, extensions=extensions)
    async with opened(Api(settings, host(folder=tmp_path))) as api:
        for token in ("first", "second"):
            (tmp_path / "bin/token").write_text(token)
            await api.get(WEB)
            assert server.headers["Authorization"] == f"Bearer {token}"
            api._since -= 2
    described = {"server": f"http://{server.address}", "config": {"audience": "shop"}}
    assert json.loads((tmp_path / "bin/asked").read_text()) == {
        "kind": "ExecCredential",
        "apiVersion": V1,
        "spec": {"interactive": False, "cluster": described},
    }


async def test_the_first_file_wins_and_paths_start_beside_the_file_that_has_them(tmp_path, server):
    (tmp_path / "b").mkdir()
    (tmp_path / "b/token").write_text("beside\n")
    kubeconfig(tmp_path / "b", "127.0.0.1:1", {"tokenFile": "token"})
    first = {"clusters": [{"name": "a", "cluster": {"server": server.address, "disable-compression": True}}]}
    (tmp_path / "first").write_text(json.dumps(first | {"users": None}))
    await get(tmp_path, KIND.settings(), {"KUBECONFIG": f"{tmp_path}/first:{tmp_path}/b/config"})
    assert (server.headers["Authorization"], server.headers["Accept-Encoding"]) == (
        "Bearer beside",
        "identity",
    )


async def test_a_password_is_sent_and_spares_the_plugin(tmp_path, server):
    user = {"username": "a", "password": "b", "exec": {"apiVersion": V1, "command": "false"}}
    await get(tmp_path, kubeconfig(tmp_path, server.address, user))
    assert server.headers["Authorization"] == "Basic YTpi"


EXPIRED = "e30." + base64.urlsafe_b64encode(b'{"exp": 1}').decode().rstrip("=") + ".private"


@pytest.mark.parametrize(
    ("user", "cluster", "named"),
    [
        ({"as-groups": ["a"]}, {}, "need `as`"),
        ({"as": "a", "as-groups": "private"}, {}, "`user.as-groups` of a is malformed"),
        ({"token": "private\nvalue"}, {}, "Authorization header"),
        ({"auth-provider": {"name": "gcp"}}, {}, "`auth-provider` gcp"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": EXPIRED}}}, {}, "no current `id-token`"),
        ({"exec": {"apiVersion": V1 + "alpha1", "command": "true"}}, {}, "v1alpha1 is not supported"),
        ({"exec": {"apiVersion": V1, "command": "true", "interactiveMode": "Always"}}, {}, "interactiveMode"),
        ({"exec": {"apiVersion": V1, "command": "./none", "installHint": "Get it."}}, {}, r"run \(.*Get it"),
        ({"client-certificate-data": "cHJpdmF0ZQ=="}, {}, "no `client-key`"),
        ({"client-certificate-data": "YQ==", "client-key-data": "YQ=="}, {}, "PEM pair"),
        ({}, {"certificate-authority-data": "YQ=="}, "not a PEM certificate"),
        ({}, {"certificate-authority": "ca", "insecure-skip-tls-verify": True}, "insecure-skip-tls-verify"),
        ({}, {"proxy-url": "socks4://bot:private@127.0.0.1:1"}, "`proxy-url`"),
        ({}, {"proxy-url": "socks5://127.0.0.1:1", "tls-server-name": "a"}, "`tls-server-name`"),
    ],
)
async def test_what_cannot_work_is_refused_by_name(tmp_path, server, user, cluster, named):
    with pytest.raises(Refused, match=named) as refusal:
        await get(tmp_path, kubeconfig(tmp_path, server.address, user, **cluster))
    assert "private" not in str(refusal.value)
