import httpx
import pytest
from aiohttp import web

from backends.proxies import Routing, proxy_for
from tests.lab.loopback import serving


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.mark.parametrize(
    ("no_proxy", "direct", "proxied"),
    [
        ("10.96.0.0/12", "10.111.0.1", "10.112.0.1"),
        ("10.96.0.1/12", "10.96.0.9:6443", "kubernetes.test"),
        ("fd00::/8", "[fd00::1]:6443", "10.0.0.1"),
        ("a.test:6443", "api.a.test:6443", "a.test"),
        ("a.test:443", "a.test", "a.test:6443"),
        ("10.0.0.1:6443", "10.0.0.1:6443", "10.0.0.1"),
        ("[fd00::1]:443", "[fd00:0::1]", "[fd00::1]:6443"),
        ("fd00::1", "[fd00::1]:6443", "[fd00::2]"),
        (" x , A.Test ,,", "b.a.TEST", "ba.test"),
        (".a.test", "b.a.test", "a.test"),
        ("*.a.test", "b.a.test", "a.test"),
        ("0.1", "127.0.0.2", "10.0.0.1"),
        ("a/b,:80", "localhost:1", "a"),
    ],
)
def test_no_proxy_is_read_as_go_reads_it(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert proxy_for(f"https://{direct}") is None
    assert proxy_for(f"https://{proxied}") == "http://proxy.test:3128"
    monkeypatch.setenv("NO_PROXY", "x,*")
    assert proxy_for(f"https://{proxied}") is None


def test_a_cluster_ignores_all_proxy_as_kubectl_does(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://proxy.test")
    assert proxy_for("https://a.test") == "socks5://proxy.test"
    assert proxy_for("https://a.test", all_proxy=False) is None


async def test_httpx_follows_the_same_rules(monkeypatch):
    async def proxy(request):
        return web.Response(text=request.host)

    async with serving(proxy) as address:
        monkeypatch.setenv("HTTP_PROXY", address)
        monkeypatch.setenv("NO_PROXY", "fd00::/8")
        async with httpx.AsyncClient(transport=Routing()) as client:
            assert (await client.get("http://registry.test/v2")).text == "registry.test"
