import pytest

from backends.contract import Scale, Stale, Undo
from tests.backends.kubernetes.rig import NO_NODE, define, hpa


async def bounds(cluster):
    spec = (await cluster.get("hpa/web"))["spec"]
    return spec["minReplicas"], spec["maxReplicas"], await cluster.replicas_of("web")


async def test_a_scale_is_undone_only_while_it_stands(cluster, rig):
    await cluster.create("web", pod=NO_NODE, wait=False)
    web = rig.service()
    assert (await web.prepare(Scale(replicas=1))).steps == ()
    plan = await web.change(Scale(replicas=3))
    assert (plan.before, plan.after, await cluster.replicas_of("web")) == ("1 replica", "3 replicas", 3)
    await web.change(Undo(record=plan.undo))
    assert await cluster.replicas_of("web") == 1

    plan, other = await web.prepare(Scale(replicas=0)), await web.prepare(Scale(replicas=4))
    receipts = await web.apply(plan)
    assert (await web.settled()).live.desired == 0
    await cluster.kubectl("scale", "deployment/web", "--replicas=2")
    assert (await web.change_status(plan, receipts)).state == "superseded"
    with pytest.raises(Stale):
        await web.prepare(Undo(record=plan.undo))
    with pytest.raises(Stale, match="replicas"):
        await web.apply(other)


async def test_under_an_hpa_the_range_moves(cluster, rig):
    await cluster.apply(cluster.manifest("web", replicas=2, pod=NO_NODE), hpa(low=2, high=4))
    web = rig.service()
    assert (await web.observe()).autoscaler == "HPA web (2 to 4)"

    plan = await web.prepare(Scale(replicas=3))
    await cluster.kubectl("scale", "deployment/web", "--replicas=4")  # as the autoscaler would
    assert (await web.change_status(plan, await web.apply(plan))).state == "live"
    assert await bounds(cluster) == (3, 4, 4)

    plan = await web.change(Scale(replicas=6))
    assert (await bounds(cluster), "from 3–4 to 6–6" in plan.notes[0]) == ((6, 6, 6), True)
    await web.change(Undo(record=plan.undo))
    assert (await bounds(cluster))[:2] == (3, 4)

    await web.change(Scale(replicas=1))
    assert await bounds(cluster) == (1, 1, 1)
    assert "stays off" in (await web.change(Scale(replicas=0))).warnings[0]
    assert await bounds(cluster) == (1, 1, 0)
    plan = await web.change(Scale(replicas=2))
    assert await bounds(cluster) == (2, 2, 2)
    await web.change(Undo(record=plan.undo))
    assert await bounds(cluster) == (1, 1, 0)


async def test_under_keda_the_count_is_held(cluster, rig):
    await define(cluster, ("keda.sh/v1alpha1", "ScaledObject"))
    scaled = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "queue"}}
    await cluster.apply(
        cluster.manifest("web", pod=NO_NODE), scaled | {"spec": {"scaleTargetRef": {"name": "web"}}}
    )

    async def held():
        annotations = (await cluster.get("scaledobject/queue"))["metadata"]["annotations"]
        return annotations.get("autoscaling.keda.sh/paused-replicas")

    web = rig.service()
    plan = await web.prepare(Scale(replicas=3))
    receipts = await web.apply(plan)
    assert (await held(), await cluster.replicas_of("web")) == ("3", 1)
    assert (await web.change_status(plan, receipts)).state == "pending"
    await cluster.kubectl("scale", "deployment/web", "--replicas=3")  # as KEDA would
    assert (await web.change_status(plan, receipts)).state == "live"
    await web.change(Undo(record=plan.undo))
    assert await held() is None


async def test_a_put_back_says_what_stays_of_a_range_that_someone_has_edited(cluster, rig):
    await cluster.apply(cluster.manifest("web", replicas=2, pod=NO_NODE), hpa(low=2, high=4))
    web = rig.service()
    plan = await web.change(Scale(replicas=5))
    assert plan.undone == "2–4 replicas"
    await cluster.kubectl("patch", "hpa/web", "-p", '{"spec": {"maxReplicas": 6}}')
    with pytest.raises(Stale) as stale:
        await web.prepare(Undo(record=plan.undo))
    assert stale.value.stays == "minReplicas stays at 5; it was 2."
    assert "Its range stays 5–6" in (await web.prepare(Scale(replicas=0))).warnings[0]


async def test_a_count_is_not_put_back_under_an_hpa_that_came_later(cluster, rig):
    await cluster.create("web", pod=NO_NODE, wait=False)
    plan = await rig.service().change(Scale(replicas=2))
    await cluster.apply(hpa(low=2, high=3))
    with pytest.raises(Stale, match="has decided the count since"):
        await rig.service().prepare(Undo(record=plan.undo))
