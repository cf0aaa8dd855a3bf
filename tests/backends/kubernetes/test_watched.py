"""What a read takes from the watch, and when it does not."""

import pytest

from backends.kubernetes import cache
from tests.backends.kubernetes.test_watch import watching
from tests.lab.cluster import eventually


@pytest.fixture
def listed(rig, monkeypatch):
    kinds, listing = [], rig.backend.api.listing

    async def counted(ref, **options):
        kinds.append(ref.kind)
        return await listing(ref, **options)

    monkeypatch.setattr(rig.backend.api, "listing", counted)
    return kinds


async def test_only_what_is_proven_current_comes_from_the_watch(cluster, rig, listed, monkeypatch):
    await cluster.create("web")
    await cluster.apply(cluster.service("web"))
    web = rig.service()

    async def lists_nothing():
        listed.clear()
        seen = await web.binding.glance()
        found = await web.binding.inspect(seen, False)
        return not listed and (seen, found)

    assert not await lists_nothing()
    async with watching(rig, rig.target()):
        seen, found = await eventually(lists_nothing)
        assert seen == await web.observe()
        assert [each["metadata"]["name"] for each in found.objects["Service"]] == ["web"]

        monkeypatch.setattr(cache.CollectionCache, "take", lambda *_: None)  # open, but it hears nothing
        await cluster.set_image("web", "v2")
        assert (await web.binding.glance()).live.version.revision == "v2"
    assert not await lists_nothing()


async def test_a_second_watch_lists_nothing_again_and_outlives_the_first(cluster, rig, listed):
    await cluster.apply(*(cluster.manifest(name, replicas=0) for name in ("web", "db")))
    first = watching(rig, rig.target("web"))
    await first.__aenter__()
    listed.clear()
    async with watching(rig, rig.target("db")) as latest:
        await first.__aexit__(None, None, None)
        await cluster.set_image("db", "v2")
        await eventually(lambda: latest["db"].live.version.revision == "v2")
    assert listed == []
