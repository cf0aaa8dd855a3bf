import asyncio
import contextlib
from datetime import timedelta

from backends.contract import Observation, Refused
from backends.kubernetes import api, diagnosis, following
from tests.backends.kubernetes.rig import hpa
from tests.lab.cluster import eventually


@contextlib.asynccontextmanager
async def watching(rig, *targets):
    """The latest observation of each service."""
    latest = {}

    async def follow():
        async with contextlib.aclosing(rig.backend.watch(targets)) as events:
            async for event in events:
                latest[event.target.service] = event.seen

    task = asyncio.create_task(follow())
    try:
        await eventually(lambda: len(latest) == len(targets))
        yield latest
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def test_the_watch_sees_what_a_fresh_read_sees(cluster, rig):
    placements = {"web": {}, "db": {"workload": "statefulset/db"}, "agent": {"workload": "daemonset/agent"}}
    async with watching(rig, *(rig.target(name, **keys) for name, keys in placements.items())) as latest:
        assert all(isinstance(seen, Refused) for seen in latest.values())

        async def agrees(name):
            return latest[name] == await rig.service(name, **placements[name]).observe()

        await cluster.apply(*map(cluster.manifest, ("web", "statefulset/db", "daemonset/agent")), hpa(low=1))
        await eventually(
            lambda: all(isinstance(seen, Observation) and seen.settled for seen in latest.values())
        )
        for name in placements:
            await eventually(lambda name=name: agrees(name))

        await cluster.set_image("web", "crash")
        await eventually(
            lambda: any(pod.trouble and pod.trouble.hopeless for pod in latest["web"].live.instances)
        )
        await eventually(lambda: agrees("web"))
        await cluster.kubectl("delete", "deployment/web")
        await eventually(lambda: isinstance(latest["web"], Refused))


async def test_time_alone_makes_a_trouble_hopeless(cluster, rig, monkeypatch):
    monkeypatch.setattr(diagnosis, "CONFIG_PATIENCE", timedelta(seconds=4))
    volume = {"volumes": [{"name": "v", "secret": {"secretName": "db"}}]}
    mount = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    await cluster.create("web", pod=volume, container=mount, wait=False)
    async with watching(rig, rig.target()) as latest:
        await eventually(
            lambda: any(pod.trouble and pod.trouble.hopeless for pod in latest["web"].live.instances), 20
        )


async def test_calls_grow_with_namespaces_and_not_with_services(cluster, rig, monkeypatch):
    names = [f"s{number}" for number in range(20)]
    await cluster.apply(*(cluster.manifest(name, replicas=0) for name in names))
    listed, listing = [], rig.backend.api.listing

    async def counting(ref, **options):
        listed.append(ref.kind)
        return await listing(ref, **options)

    monkeypatch.setattr(rig.backend.api, "listing", counting)
    monkeypatch.setattr(api, "PAGE", 7)
    async with watching(rig, *map(rig.target, names)) as latest:
        assert all(isinstance(seen, Observation) for seen in latest.values())
    kinds = ["Canary", "Deployment", "Event", "HorizontalPodAutoscaler", "Pod", "ReplicaSet", "Rollout"]
    assert sorted(listed) == kinds


async def test_a_probe_tells_a_quiet_watch_from_one_that_missed_a_change(cluster, rig, monkeypatch):
    monkeypatch.setattr(following, "PROBE_EVERY", 1)
    stream, deaf, probes = rig.backend.api.stream, [], []

    def recorded(ref, params, **options):
        if params["allowWatchBookmarks"] == "false":
            probes.append(ref.kind)
        else:  # Nothing has that name, so every long watch is open and hears nothing.
            deaf.append(ref.kind)
            params = params | {"fieldSelector": "metadata.name=nothing"}
        return stream(ref, params, **options)

    monkeypatch.setattr(rig.backend.api, "stream", recorded)
    await cluster.create("web", replicas=0)
    async with watching(rig, rig.target()) as latest:
        await eventually(lambda: probes.count("Pod") >= 2)
        assert deaf.count("Pod") == 1
        await cluster.set_image("web", "v2")
        await eventually(lambda: latest["web"].live.version.revision == "v2")
