import re
from datetime import timedelta

import pytest

from backends.contract import PromoteCanary, Refused, RemoveCanary, StartCanary
from tests.backends.kubernetes.rig import NO_NODE, attempt
from tests.lab.cluster import eventually


async def deployments(cluster):
    return {each["metadata"]["name"]: each for each in (await cluster.get("deployments"))["items"]}


async def test_a_canary_joins_the_service_and_is_removed_or_promoted(cluster, rig):
    manifest = cluster.manifest("web")
    labels = {"app": "web", "track": "main"}
    manifest["spec"]["selector"]["matchLabels"] = manifest["spec"]["template"]["metadata"]["labels"] = labels
    await cluster.apply(manifest, cluster.service("web"))
    web = rig.service()
    main = await web.settled()
    with pytest.raises(Refused, match="no canary"):
        await web.prepare(RemoveCanary())

    plan = await web.change(StartCanary(revision="v2", count=1))

    seen = await web.until(lambda seen: seen.canary and seen.canary.ready)
    assert (seen.live, seen.settled, seen.canary.version.rollout) == (main.live, True, plan.version.rollout)
    names = {each.name for each in (*seen.live.instances, *seen.canary.instances)}

    async def all_behind_the_service():
        slices = (await cluster.get("endpointslices"))["items"]
        return names == {each["targetRef"]["name"] for one in slices for each in one["endpoints"] or ()}

    await eventually(all_behind_the_service)
    assert len((await cluster.get("pods", "-l", "app=web,track=main"))["items"]) == 1
    assert all(re.fullmatch(web.binding.labels["pods"], name) for name in names)
    assert {
        each.instance for each in (await web.binding.logs.read(timedelta(hours=1), 9999)).streams
    } == names

    await web.change(RemoveCanary())
    left = await deployments(cluster)
    assert (list(left), left["web"]["metadata"]["generation"]) == (["web"], main.generation)

    await web.change(StartCanary(revision="v2", count=1))
    await web.change(StartCanary(revision="v3", count=2))
    await web.change(PromoteCanary())
    assert list(await deployments(cluster)) == ["web"]
    assert await cluster.image_of("web") == f"{cluster.image('v3')}@{await cluster.digest('v3')}"


async def test_each_step_of_a_canary_can_be_taken_over(cluster, rig):
    await cluster.create("web", pod=NO_NODE, wait=False)
    web = rig.service()
    create, scale = (await web.prepare(StartCanary(revision="v2", count=2))).steps
    one, intents = attempt()
    assert await web.writer.landed(create, one.operation, {}) == "no"
    await web.writer.apply(create, one)
    await web.writer.apply(create, one)  # a create that landed late is adopted
    assert isinstance(await web.writer.landed(create, one.operation, intents[0]), dict)
    assert (await cluster.replicas_of("web-handrail-canary"), (await web.observe()).canary) == (0, None)
    assert await web.writer.landed(scale, one.operation, intents[-1]) == "no"
    await web.writer.apply(scale, one)
    assert await cluster.replicas_of("web-handrail-canary") == 2

    (delete,) = (await web.prepare(RemoveCanary())).steps
    assert await web.writer.landed(delete, one.operation, intents[-1]) == "no"
    await web.writer.apply(delete, one)
    assert isinstance(await web.writer.landed(delete, one.operation, intents[-1]), dict)


async def test_the_teams_canary_is_used_and_never_deleted(cluster, rig):
    await cluster.apply(cluster.manifest("web", pod=NO_NODE), cluster.manifest("early", pod=NO_NODE))
    web = rig.service(canary="early")
    assert (await web.observe()).canary is None

    await web.change(StartCanary(revision="v2", count=3))
    assert (await cluster.tag_of("early"), await cluster.replicas_of("early")) == ("v2", 3)
    await web.change(RemoveCanary())
    assert (await cluster.tag_of("early"), await cluster.replicas_of("early")) == ("v1", 1)
    assert (await deployments(cluster))["web"]["metadata"]["generation"] == 1

    await cluster.set_image("early", "v3")
    await web.change(PromoteCanary())
    assert (await cluster.tag_of("web"), await cluster.tag_of("early")) == ("v3", "v3")
    assert (await web.observe()).canary is None
