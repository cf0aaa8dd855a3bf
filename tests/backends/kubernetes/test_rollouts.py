import asyncio

import pytest

from backends.contract import (
    Abort,
    Deploy,
    Promote,
    Refused,
    Resize,
    Restart,
    RestartInstance,
    Restore,
    Scale,
    SetFields,
    SetValue,
    Undo,
    UnknownRevision,
)
from tests.backends.kubernetes.rig import NO_NODE, config_map

DEAD_REGISTRY = "localhost:1/demo"


async def pod_ids(cluster, app="web"):
    return {pod["metadata"]["uid"] for pod in await cluster.pods(app)}


async def test_a_deploy_is_pinned_and_moves_containers_that_share_the_image(cluster, rig):
    init = {"name": "migrate", "image": cluster.image("v1"), "command": ["true"]}
    manifest = cluster.manifest("web", pod={"initContainers": [init]})
    proxy = {"name": "proxy", "image": cluster.image("v3"), "env": [{"name": "PORT", "value": "9090"}]}
    manifest["spec"]["template"]["spec"]["containers"].insert(0, proxy)
    await cluster.apply(manifest)
    web = rig.service()
    first = (await web.settled()).live.version
    assert (first.revision, first.release, first.tool) == ("v1", await cluster.digest("v1"), "kubectl")
    assert (await web.prepare(Deploy(revision="v1"))).steps == ()

    plan = await web.change(Deploy(revision="v2"))

    pinned = f"{cluster.image('v2')}@{await cluster.digest('v2')}"
    assert [await cluster.image_of("web", name) for name in ("app", "migrate", "proxy")] == [
        *(pinned, pinned),
        cluster.image("v3"),
    ]
    assert (plan.before, plan.after, plan.replaces_instances) == ("v1", "v2", True)
    assert [each.field for each in plan.differences] == ["image", "migrate: image"]
    seen = await web.settled()
    await cluster.ready("web", timeout=10)
    live = seen.live.version
    assert (live.config, live.tool, seen.previous) == (first.config, "handrail", ())
    assert (live.rollout, live.release) == (plan.version.rollout, plan.version.release)

    before = await pod_ids(cluster)
    await web.change(Restart())
    again = (await web.settled()).live.version
    assert (again.release, again.config) == (live.release, live.config)
    assert again.rollout != live.rollout
    assert not before & await pod_ids(cluster)


async def test_deploys_that_are_refused(cluster, rig):
    await cluster.apply(
        cluster.manifest("web", pod=NO_NODE),
        cluster.manifest("dark", f"{DEAD_REGISTRY}:v1", pod=NO_NODE),
        cluster.manifest("held", pod=NO_NODE, spec={"paused": True}),
    )
    with pytest.raises(UnknownRevision) as unknown:
        await rig.service().prepare(Deploy(revision="v22"))
    assert "v2" in unknown.value.known
    for service, revision, cause in [
        (rig.service(), "latest", "fixed tag"),
        (rig.service(), "v2/../x", "not an image tag"),
        (rig.service(container="nope"), "v2", "one of: app"),
        (rig.service("gone"), "v2", "no Deployment gone"),
        (rig.service("held"), "v2", "rollout resume"),
        (rig.service("dark"), "v2", "immutable_tags"),
    ]:
        with pytest.raises(Refused, match=cause):
            await service.prepare(Deploy(revision=revision))

    dark = rig.service("dark", immutable_tags=True)
    old = (await dark.observe()).live.version
    plan = await dark.change(Deploy(revision="v2"))
    assert "v2 was not checked" in plan.warnings[0]
    assert await cluster.image_of("dark") == f"{DEAD_REGISTRY}:v2"
    await rig.service("dark").change(Restore(version=old))  # a dead registry never blocks a rollback
    assert await cluster.image_of("dark") == f"{DEAD_REGISTRY}:v1"


async def test_a_rollback_behind_a_stuck_rollout_keeps_the_healthy_pods(cluster, rig):
    await cluster.create("web", replicas=2)
    web = rig.service()
    good, pods = (await web.settled()).live.version, await pod_ids(cluster)
    await cluster.set_image("web", "crash")
    broken = await web.troubled()
    assert (broken.trouble.kind, broken.trouble.message) == ("crash", "exited with code 1")
    assert "DATABASE_URL is not set" in (await web.observer.explain(broken)).log_tail
    seen = await web.observe()
    assert [(each.version.rollout, len(each.ready)) for each in seen.previous] == [(good.rollout, 2)]
    assert not seen.settled

    plan = await web.change(Restore(version=good))

    assert plan.replaces_instances is False
    await web.settled()
    assert (await cluster.image_of("web"), await pod_ids(cluster)) == (cluster.image("v1"), pods)


async def test_a_rollback_pins_a_moved_tag_and_warns_of_what_changed(cluster, rig):
    image = await cluster.publish("stable", like="v1")
    await cluster.apply(config_map("settings", mode="a"), config_map("same", mode="a"))
    uses = {"envFrom": [{"configMapRef": {"name": name}} for name in ("settings", "same")]}
    await cluster.create("web", image, container=uses)
    web = rig.service()
    good = (await web.settled()).live.version
    await cluster.set_image("web", await cluster.publish("next", like="v2"))
    await cluster.kubectl("annotate", "deployment/web", "handrail/rollback-barrier=drops a column")
    assert (await web.settled()).live.version.barrier == "drops a column"
    plan = await web.prepare(Restore(version=good))
    assert (plan.version.artifact, plan.warnings, plan.replaces_instances) == (image, (), True)

    await cluster.unpublish("stable")
    assert "gone from the registry" in (await web.prepare(Restore(version=good))).warnings[0]

    await cluster.publish("kept", like="v1")
    await cluster.publish("stable", like="v3")
    await asyncio.sleep(1)  # the server's times are whole seconds
    await cluster.apply(config_map("settings", mode="b"))
    plan = await web.change(Restore(version=good))
    assert await cluster.image_of("web") == f"{image}@{await cluster.digest('v1')}"
    assert [warning.partition(" at ")[0] for warning in plan.warnings] == ["ConfigMap settings changed"]
    live = (await web.observe()).live.version
    assert (live.release, live.barrier) == (good.release, None)


async def test_a_rollback_keeps_or_drops_edits_and_never_shows_env_values(cluster, rig):
    await cluster.create("web", env={"OLD": "first-value"}, pod=NO_NODE, wait=False)
    web = rig.service()
    target = (await web.observe()).live.version
    await cluster.create("web", "v2", env={"NEW": "second-value"}, pod=NO_NODE, wait=False)
    released = (await web.observe()).live.version
    await cluster.kubectl("set", "env", "deployment/web", "HOTFIX=third-value")
    edited = (await web.observe()).live.version
    assert [(d.field, d.before, d.after) for d in web.observer.compare(released, edited)] == [
        ("env HOTFIX", None, "(hidden)")
    ]
    dropping = await web.prepare(Restore(version=target))
    assert [each.field for each in dropping.differences] == ["image", "env HOTFIX", "env NEW", "env OLD"]

    plan = await web.change(Restore(version=target, keep_edits_since=released))

    container = (await cluster.get("deployment/web"))["spec"]["template"]["spec"]["containers"][0]
    assert [each["name"] for each in container["env"]] == ["OLD", "HOTFIX"]
    assert container["image"] == cluster.image("v1")
    assert "brings back env OLD" in " ".join(plan.notes)
    assert "-value" not in plan.model_dump_json(exclude={"steps", "version"})


async def test_a_statefulset_is_freed_from_its_stuck_pod(cluster, rig):
    await cluster.create("statefulset/web", replicas=2)
    web = rig.service(workload="statefulset/web")
    good = (await web.settled()).live.version
    await web.change(Deploy(revision="crash"))
    assert (await web.troubled()).name == "web-1"

    plan = await web.change(Restore(version=good))

    assert plan.steps[-1].description == "Delete pod web-1 if it is still stuck"
    await web.settled()
    await cluster.ready("statefulset/web", timeout=10)
    assert {pod["spec"]["containers"][0]["image"] for pod in await cluster.pods("web")} == {
        cluster.image("v1")
    }

    await cluster.patch("statefulset/web", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 1}}}})
    plan = await web.change(Deploy(revision="v2"))
    assert "leaves 1 pod as before" in plan.warnings[0]
    seen = await web.settled()
    assert [[each.name for each in cohort.ready] for cohort in (seen.live, *seen.previous)] == [
        ["web-1"],
        ["web-0"],
    ]

    await cluster.patch("statefulset/web", {"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}})
    with pytest.raises(Refused, match="none of its pods"):
        await web.prepare(Deploy(revision="v3"))

    await cluster.patch(
        "statefulset/web", {"spec": {"updateStrategy": {"type": "OnDelete", "rollingUpdate": None}}}
    )
    with pytest.raises(Refused, match="would replace nothing"):
        await web.prepare(Restart())
    assert "updates on delete" in (await web.change(Deploy(revision="v3"))).warnings[0]
    seen = await web.observe()
    assert (seen.settled, seen.trouble.kind, seen.trouble.hopeless) == (False, "paused", False)


async def test_a_daemonset_rolls_out_and_back(cluster, rig):
    await cluster.create("daemonset/web")
    web = rig.service(workload="daemonset/web")
    assert web.binding.logs
    assert set(web.writer.changes) == {Deploy, Restore, Restart, SetFields, Undo, Promote, Abort} | {
        Resize,
        SetValue,
        RestartInstance,
    }
    with pytest.raises(Refused, match="runs one pod on each node"):
        await web.prepare(Scale(replicas=2))
    good = (await web.settled()).live.version
    await web.change(Deploy(revision="crash"))
    await web.troubled()
    await web.change(Restore(version=good))
    assert (await web.settled()).live.version.release == good.release
    await cluster.ready("daemonset/web", timeout=10)
    assert await cluster.tag_of("daemonset/web") == "v1"
