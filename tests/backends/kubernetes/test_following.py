"""How much the watches ask of the API server, and how soon they notice trouble. Time is virtual."""

import asyncio
import contextlib
import socket
from types import SimpleNamespace

import pytest

from backends.contract import BackendError, Observation, Target, Unreachable
from backends.kubernetes import KIND, api
from backends.kubernetes.cache import AROUND, MARKS_ONLY
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref
from tests.backends.kubernetes.api_server import ApiServer
from tests.backends.kubernetes.rig import host
from tests.backends.kubernetes.test_api import kubeconfig, opened
from tests.lab.loopback import serving

pytestmark = pytest.mark.usefixtures("virtual_time")
SERVICES = Ref("Service", "n0")


def now():
    return asyncio.get_running_loop().time()


@contextlib.asynccontextmanager
async def estate(folder, namespaces=1, kinds=("Deployment",), server=None):
    server, heard, latest = server or ApiServer(), [], {}
    targets = []
    for name in (f"n{number}" for number in range(namespaces)):
        server.put(name)
        for kind in kinds:
            targets.append(
                Target("web", name, KIND.placement(namespace=name, workload=f"{kind.lower()}/web"))
            )

    async def follow():
        async with contextlib.aclosing(backend.watch(targets)) as events:
            async for event in events:
                heard.append(event.seen)
                latest[event.target.environment] = event.seen

    async with (
        serving(server.handle) as address,
        opened(KIND.open(kubeconfig(folder, address), host(folder=folder))) as backend,
    ):
        task = asyncio.create_task(follow())
        await asyncio.sleep(40)
        try:
            (watch,) = backend._watched.watches
            yield SimpleNamespace(server=server, heard=heard, latest=latest, watch=watch, api=backend.api)
        finally:
            task.cancel()
            await asyncio.wait([task])


def lists(requests):
    return [each for each in requests if not each.seconds and each.plural not in ("canaries", "rollouts")]


@pytest.mark.parametrize("kinds", [("Deployment",), tuple(WORKLOAD_KINDS.keys() - {"Rollout"})], ids=len)
async def test_at_rest_a_namespace_takes_at_most_8_requests_a_minute(tmp_path, kinds):
    async with estate(tmp_path, namespaces=2, kinds=kinds) as it:
        for kind in (*AROUND, MARKS_ONLY[0]) if len(kinds) > 1 else ():
            for namespace in ("n0", "n1"):
                it.watch.around(Ref(kind, namespace))
        await asyncio.sleep(5)
        began, events = now(), len(it.heard)
        await asyncio.sleep(20 * 60)
        asked = it.server.since(began)
        print(f"{len(asked) / 40:.1f} requests a minute for each namespace")
        assert len(asked) <= 8 * 20 * 2
        assert lists(asked) == [] and len(it.heard) == events
        assert all(each.seconds == 1 or 300 <= each.seconds <= 600 for each in asked if each.seconds)


async def test_a_short_overload_hides_no_service_and_brings_no_list(tmp_path):
    async with estate(tmp_path, namespaces=50) as it:
        began, it.server.refusal = now(), (429, {"Retry-After": "8"})
        it.server.tell("break")
        it.server.put("n7", generation=2)
        await asyncio.sleep(12)
        it.server.refusal = None
        await asyncio.sleep(20)
        turned_away = [each for each in it.server.since(began) if each.status == 429]
        assert not [each for each in it.server.since(began) if 1 < each.at - turned_away[0].at < 8]
        assert len(turned_away) < 50 and lists(it.server.since(began)) == []
        assert all(isinstance(seen, Observation) for seen in it.heard)
        assert it.latest["n7"].generation == 2


async def test_a_long_overload_is_reported_within_30_s(tmp_path):
    async with estate(tmp_path) as it:
        it.server.refusal = 429, {"Retry-After": "100"}
        it.server.tell("end")
        await asyncio.sleep(30.5)
        assert "overloaded" in str(it.latest["n0"])
        it.server.refusal = None
        await asyncio.sleep(130)
        assert isinstance(it.latest["n0"], Observation)


async def test_an_outage_is_met_with_back_off_and_then_a_resume(tmp_path):
    async with estate(tmp_path) as it:
        began, it.server.refusal = now(), (503, {})
        it.server.tell("break")
        it.server.put("n0", generation=2)
        await asyncio.sleep(1)
        assert isinstance(it.latest["n0"], Unreachable)
        await asyncio.sleep(60)
        pods = [each.at for each in it.server.since(began) if each.plural == "pods"]
        assert len(pods) <= 10 and pods[-1] - pods[-2] > 7
        it.heard.clear()
        it.server.refusal = None
        await asyncio.sleep(32)
        assert [seen.generation for seen in it.heard if isinstance(seen, Observation)] == [2]
        assert lists(it.server.since(began)) == []


@pytest.mark.parametrize("delay", [0, 4, 9, 13, 20])
async def test_a_silent_server_is_noticed_within_30_s(tmp_path, delay):
    async with estate(tmp_path) as it:
        await asyncio.sleep(delay)
        it.server.frozen = True
        it.server.tell("silent")
        await asyncio.sleep(30)
        assert isinstance(it.latest["n0"], Unreachable)
        it.server.frozen = False
        it.server.put("n0", generation=2)
        await asyncio.sleep(45)
        assert it.latest["n0"].generation == 2


@pytest.mark.parametrize("delay", [0, 4, 9, 13, 20])
async def test_a_change_behind_one_silent_watch_is_seen_within_30_s(tmp_path, delay):
    async with estate(tmp_path) as it:
        await asyncio.sleep(delay)
        it.server.tell("silent", "deployments")
        it.server.put("n0", generation=2)
        await asyncio.sleep(30)
        assert it.latest["n0"].generation == 2
        assert not any(isinstance(seen, BackendError) for seen in it.heard)


async def test_a_watch_whose_bookmarks_stop_is_replaced(tmp_path):
    async with estate(tmp_path) as it:
        await asyncio.sleep(30)
        began = now()
        it.server.tell("silent", "replicasets")
        await asyncio.sleep(77)
        assert [each.seconds > 1 for each in it.server.since(began) if each.plural == "replicasets"] == [0, 1]


async def test_the_kernel_probes_every_watch(tmp_path, monkeypatch):
    def recorded(response):
        keep_probing(response)
        line = response.connection.transport.get_extra_info("socket")
        probed.append(line.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))

    probed, keep_probing = [], api.keep_probing
    monkeypatch.setattr(api, "keep_probing", recorded)
    async with estate(tmp_path):
        assert len(probed) >= 5 and all(probed)


async def test_a_collection_is_served_from_the_watch_only_with_recent_proof(tmp_path):
    async with estate(tmp_path) as it:
        assert it.watch.around(SERVICES) is None
        await asyncio.sleep(1)
        assert it.watch.around(SERVICES) == []
        it.server.tell("silent", "services")
        await asyncio.sleep(30)
        assert it.watch.around(SERVICES) is None
        await asyncio.sleep(3)
        assert it.watch.around(SERVICES) == []


async def test_an_expired_version_brings_one_list(tmp_path):
    async with estate(tmp_path) as it:
        began = now()
        it.server.tell("expire", "deployments")
        it.server.put("n0", generation=2)
        await asyncio.sleep(2)
        assert it.latest["n0"].generation == 2
        assert [each.plural for each in lists(it.server.since(began))] == ["deployments"]


async def test_without_the_right_to_watch_it_polls(tmp_path):
    server = ApiServer()
    server.unwatchable = ("deployments",)
    async with estate(tmp_path, server=server) as it:
        server.put("n0", generation=2)
        await asyncio.sleep(31)
        assert it.latest["n0"].generation == 2
        assert all(isinstance(seen, Observation) for seen in it.heard)


async def test_a_call_waits_out_a_short_retry_after_and_names_a_long_one(tmp_path):
    server = ApiServer()
    async with (
        serving(server.handle) as address,
        opened(api.Api(kubeconfig(tmp_path, address), host(folder=tmp_path))) as client,
    ):
        server.refusal = 429, {"Retry-After": "3"}
        asyncio.get_running_loop().call_later(1, setattr, server, "refusal", None)
        assert await client.items(SERVICES) == []
        first, second = server.requests
        assert second.at - first.at >= 3
        server.refusal = 429, {"Retry-After": "40"}
        for _ in range(2):
            with pytest.raises(Unreachable, match="Try again in 40 s"):
                await client.items(SERVICES)
        assert len(server.requests) == 3
