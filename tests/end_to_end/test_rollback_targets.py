"""Rollbacks to a release whose config or tag is no longer what it was."""

import json

import pytest

from backends.kubernetes.tag_names import TagNames
from tests.end_to_end.rig import PATIENCE, on_cluster
from tests.lab.cluster import MANIFEST, eventually

ALWAYS = {"imagePullPolicy": "Always"}


@pytest.fixture
async def world(cluster, tmp_path):
    async with on_cluster(cluster, tmp_path) as world:
        yield world


def reading(name):
    return {"envFrom": [{"configMapRef": {"name": name}}]}


async def released_with_pruning(world, cluster, tag, *health, **options):
    """As `kubectl apply --prune` does with the output of a `configMapGenerator`."""
    await cluster.apply(cluster.config_map("app-7h2k", MODE="a"), cluster.config_map("app-9t5m", MODE="b"))
    await cluster.create("checkout", container=reading("app-7h2k"), **options)
    await world.start()
    await world.recorded("v1", "stable")
    await cluster.create("checkout", tag, container=reading("app-9t5m"), wait=False, **options)
    await cluster.kubectl("delete", "configmap/app-7h2k")
    await world.recorded(tag, *health)


@pytest.mark.parametrize("strategy", ["Recreate", "RollingUpdate"])
async def test_a_rollback_is_refused_until_a_pruned_config_map_is_back(world, cluster, strategy):
    await released_with_pruning(world, cluster, "v2", "stable", spec={"strategy": {"type": strategy}})
    for words in ("rollback checkout", "rollback checkout to v1", "undo checkout"):
        refusal = await world.ask(words)
        assert "approve" not in refusal.action_ids, refusal.text
        assert "ConfigMap app-7h2k, which v1 needs, does not exist" in refusal.text
        assert "Create what is missing" in refusal.text
    await cluster.apply(cluster.config_map("app-7h2k", MODE="a"))
    approve = world.confirm if strategy == "Recreate" else world.approve
    assert "succeeded" in (await approve(await world.card("rollback checkout"))).text


async def test_a_pruned_config_map_is_only_a_warning_while_the_targets_pods_serve(world, cluster):
    await released_with_pruning(world, cluster, "crash", "failed")
    card = await world.card("rollback checkout")
    assert "app-7h2k" in card.text and "no new one can start" in card.text
    assert "succeeded" in (await world.approve(card)).text and await cluster.tag_of("checkout") == "v1"


async def copied(cluster, tag, like):
    """The same layers and config in another manifest, as a copy between registries can give."""
    async with cluster._registry() as registry:
        image = await cluster.publish(like, like=like)
        manifest = (await registry.get(f"{cluster.namespace}/manifests/{like}")).json()
        await cluster.unpublish(like)
        copy = json.dumps(manifest | {"annotations": {"copied": cluster.namespace}})
        path, headers = f"{cluster.namespace}/manifests/{tag}", {"Content-Type": MANIFEST}
        (await registry.put(path, content=copy, headers=headers)).raise_for_status()
    return f"{image.rpartition(':')[0]}:{tag}", await cluster.digest(tag, cluster.namespace)


async def image_ids(cluster):
    return [pod["status"]["containerStatuses"][0]["imageID"] for pod in await cluster.pods("checkout")]


async def unanswered(*_):
    return None


@pytest.mark.parametrize("registry", ["answers", "is silent", "has moved on"])
async def test_two_builds_of_latest_are_two_releases_when_the_node_names_another_repository(
    world, cluster, monkeypatch, registry
):
    if registry == "is silent":
        monkeypatch.setattr(TagNames, "_own_digest", unanswered)
    await cluster.create("first", "v1")
    await cluster.create("second", "v2")
    image, first = await copied(cluster, "latest", "v1")
    await cluster.create("checkout", image, container=ALWAYS)
    [before] = await image_ids(cluster)
    if registry == "has moved on":
        await copied(cluster, "latest", "v2")
    await world.start()
    await world.recorded("latest", "stable")
    await copied(cluster, "latest", "v2")
    await cluster.kubectl("rollout", "restart", "deployment/checkout")
    await cluster.ready("checkout")
    [after] = await image_ids(cluster)
    assert before != after and f"/{cluster.namespace}@" not in before + after

    async def two_releases():
        return len((await world.recorded("latest")).releases) == 2

    await eventually(two_releases, PATIENCE / 4)
    if registry != "answers":  # Nothing leads to the first build's digest any more.
        assert "Push that build again" in (await world.ask("rollback checkout")).text
        return
    assert "succeeded" in (await world.change("rollback checkout")).text
    assert await cluster.image_of("checkout") == f"{image}@{first}" and await image_ids(cluster) == [before]


async def test_a_tag_that_has_moved_is_pinned_although_the_old_pods_still_serve(world, cluster):
    image = await cluster.publish("main", like="v1")
    good = await cluster.digest("main", cluster.namespace)
    await cluster.create("checkout", image, container=ALWAYS)
    await world.start()
    await world.recorded("main", "stable")
    await cluster.publish("main", like="crash")
    assert "failed" in (await world.change("restart checkout")).text
    card = await world.card("rollback checkout")
    assert "The tag main has moved" in card.text
    assert "succeeded" in (await world.approve(card)).text
    assert await cluster.image_of("checkout") == f"{image}@{good}"
    assert "succeeded" in (await world.change("restart checkout")).text


async def test_a_moved_tag_is_pinned_although_the_registry_was_silent_while_it_ran(
    world, cluster, monkeypatch
):
    monkeypatch.setattr(TagNames, "_own_digest", unanswered)
    await cluster.create("first", "v1")  # so that the node names the image by this one's repository
    image = await cluster.publish("stable", like="v1")
    good = await cluster.digest("stable", cluster.namespace)
    await cluster.create("checkout", image, container=ALWAYS)
    await world.start()
    await world.recorded("stable", "stable")
    await cluster.create("checkout", "v2", container=ALWAYS)
    await cluster.publish("stable", like="v3")
    await world.approve(await world.card("rollback checkout"))
    assert await cluster.image_of("checkout") == f"{image}@{good}"


async def test_a_tag_that_loses_its_pin_is_no_new_release(world, cluster):
    await cluster.create("checkout")
    await world.start()
    await world.recorded("v1", "stable")
    await world.change("deploy checkout v2 to production")
    bare, _, digest = (await cluster.image_of("checkout")).partition("@")
    assert digest
    await cluster.kubectl("set", "env", "deployment/checkout", "BAR=1")
    await cluster.ready("checkout")
    await cluster.kubectl("set", "image", "deployment/checkout", f"app={bare}")
    await cluster.ready("checkout")
    assert "v2 → v2" not in (await world.ask("history")).text
    card = await world.card("rollback checkout to v1")
    assert "Keeps the edit to env BAR" in card.text and "Drops" not in card.text
