"""The check before a preview, against the real API server."""

from datetime import timedelta

import pytest

from backends.contract import (
    Abort,
    Allowed,
    ConfigEdit,
    Deploy,
    Refused,
    Resize,
    Restart,
    Restore,
    RunNow,
    Scale,
    SetValue,
    Stale,
    StartCanary,
)
from backends.kubernetes.kinds import WORKLOAD_KINDS
from tests.backends.kubernetes.rig import NO_NODE, define
from tests.lab.cluster import eventually

SET = SetValue(name="MODE", value="b", allowed=Allowed(values=("a", "b")))
CHANGES = (
    Deploy(revision="v2"),
    Restart(),
    Scale(replicas=2),
    Resize(memory="64Mi"),
    SET,
    StartCanary(revision="v2", count=1),
)
MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}


def volume(**source):
    return {"volumes": [{"name": "data", **source}]}


def limit_range(**rule):
    spec = {"limits": [{"type": "Container", **rule}]}
    return {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "caps"}, "spec": spec}


async def test_no_change_is_previewed_whose_pods_could_not_start(cluster, rig):
    needs = {
        "ConfigMap gone, which v. needs, does not exist": volume(configMap={"name": "gone"}),
        "ConfigMap app, which v. needs, has no key B": volume(
            configMap={"name": "app", "items": [{"key": key, "path": key} for key in "AB"]}
        ),
        "Secret gone": volume(projected={"sources": [{"secret": {"name": "gone"}}]}),
        "Secret db, which v. needs, has no key B": volume(
            secret={"secretName": "db", "items": [{"key": key, "path": key} for key in "AB"]}
        ),
        "PersistentVolumeClaim gone": volume(persistentVolumeClaim={"claimName": "gone"}),
        "ServiceAccount gone": {"serviceAccountName": "gone"},
        "PriorityClass gone": {"priorityClassName": "gone"},
        "RuntimeClass gone": {"runtimeClassName": "gone"},
    }
    workloads = (
        cluster.manifest(
            f"web{at}", env={"MODE": "a"}, pod=pod | NO_NODE, container=MOUNT if "volumes" in pod else {}
        )
        for at, pod in enumerate(needs.values())
    )
    await cluster.apply(cluster.config_map("app", A="1"), *workloads)
    await cluster.kubectl("create", "secret", "generic", "db", "--from-literal=A=1")
    for at, words in enumerate(needs):
        for change in CHANGES:
            with pytest.raises(Refused, match=f"{words}.*new pods could not start"):
                await rig.service(f"web{at}").prepare(change)
        assert (await rig.service(f"web{at}").prepare(Scale(replicas=0))).steps


async def test_a_run_is_checked_too_and_optional_references_are_not(cluster, rig):
    def reading(**more):
        return [{"configMapRef": {"name": "gone", **more}}, {"secretRef": {"name": "gone", **more}}]

    await cluster.apply(
        cluster.cron_job("strict", envFrom=reading()), cluster.cron_job("lax", envFrom=reading(optional=True))
    )
    with pytest.raises(Refused, match=r"ConfigMap gone.*Secret gone.*Create what is missing"):
        await rig.service("strict", workload="cronjob/strict").prepare(RunNow())
    assert (await rig.service("lax", workload="cronjob/lax").prepare(RunNow())).warnings == ()


async def test_pods_that_admission_is_sure_to_refuse_are_refused_first(cluster, rig):
    await cluster.apply(cluster.manifest("web", pod=NO_NODE))
    await cluster.kubectl("create", "quota", "few", "--hard=pods=3")

    async def counted():
        return (await cluster.get("quota/few"))["status"].get("used")

    await eventually(counted)
    assert (await rig.service().prepare(Scale(replicas=3))).steps
    with pytest.raises(Refused, match="ResourceQuota few allows 3 of pods, and this takes 4"):
        await rig.service().prepare(Scale(replicas=4))
    await cluster.apply(limit_range(min={"memory": "64Mi"}))
    with pytest.raises(Refused, match="LimitRange caps, whose min of memory is 64Mi"):
        await rig.service().prepare(Restart())
    assert (await rig.service().prepare(Resize(memory="64Mi"))).steps


async def test_an_outage_is_a_loss_only_while_something_serves(cluster, rig):
    recreate = {"strategy": {"type": "Recreate"}}
    await cluster.apply(cluster.manifest("down", spec=recreate, pod=NO_NODE))
    await cluster.create("web", spec=recreate, env={"MODE": "a"})
    for change in (Deploy(revision="v2"), Restart(), Resize(memory="64Mi"), SET):
        assert (await rig.service().prepare(change)).losses == (
            "Deployment web has the strategy Recreate, so nothing serves until a new pod is ready.",
        )
    assert (await rig.service().prepare(Scale(replicas=2))).losses == ()
    cure = await rig.service("down").prepare(Resize(memory="64Mi"))
    assert cure.losses == () and "stops every pod" in cure.undo_losses[0]


@pytest.mark.parametrize(
    ("replicas", "unavailable", "surge", "stops"),
    [(1, "25%", "25%", False), (1, 1, 1, True), (3, "100%", 0, True), (3, 2, 0, False), (1, "25%", 0, True)],
)
def test_when_a_rolling_update_stops_every_pod(replicas, unavailable, surge, stops):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": unavailable, "maxSurge": surge}}
    why = WORKLOAD_KINDS["Deployment"].why_all_stop({"spec": {"replicas": replicas, "strategy": strategy}})
    assert bool(why) == stops


async def test_others_that_write_the_same_field_are_named(cluster, rig):
    await define(cluster, ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"))
    await cluster.apply(cluster.config_map("parent"))
    uid = (await cluster.get("configmap/parent"))["metadata"]["uid"]
    owned = cluster.manifest("owned", pod=NO_NODE)
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": uid, "controller": True}
    ]
    policy = {"containerPolicies": [{"containerName": "*", "controlledResources": ["memory"]}]}
    vpa = {
        "apiVersion": "autoscaling.k8s.io/v1",
        "kind": "VerticalPodAutoscaler",
        "metadata": {"name": "sizer"},
        "spec": {"targetRef": {"kind": "Deployment", "name": "web"}, "resourcePolicy": policy},
    }
    await cluster.apply(cluster.manifest("web", pod=NO_NODE), owned, vpa)
    (warning,) = (await rig.service().prepare(Resize(memory="64Mi"))).warnings
    assert warning.startswith("VerticalPodAutoscaler sizer sets the memory request and limit")
    assert (await rig.service().prepare(Resize(cpu="100m"))).warnings == ()
    (warning,) = (await rig.service("owned").prepare(Scale(replicas=2))).warnings
    assert warning.startswith("ConfigMap parent controls Deployment owned")


async def test_a_run_whose_pod_is_never_created_is_stuck_and_can_be_cleared(cluster, rig):
    manifest = cluster.cron_job("invoices")
    manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]["serviceAccountName"] = "gone"
    await cluster.apply(manifest)
    await cluster.kubectl("create", "job", "nightly", "--from=cronjob/invoices")
    invoices = rig.service("invoices", workload="cronjob/invoices")
    rig.host.clock.ahead = timedelta(minutes=2)
    assert (await invoices.observe()).schedule.stuck.stuck == "its pod has not been created"
    await invoices.change(Abort())
    assert (await cluster.get("jobs"))["items"] == []


async def test_a_rollback_to_an_image_that_is_gone_and_always_pulled_is_refused(cluster, rig):
    image = await cluster.publish("old", like="v1")
    await cluster.create("web", image, container={"imagePullPolicy": "Always"})
    old = (await rig.service().settled()).live.version
    await cluster.set_image("web", "v2", wait=True)
    await cluster.unpublish("old")
    with pytest.raises(Refused, match="gone from the registry, and its pull policy is Always"):
        await rig.service().prepare(Restore(version=old))


async def test_config_that_is_put_back_restarts_pods_that_have_yet_to_start(cluster, rig):
    reading = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    # Admission refuses its pods, which holds it where a Recreate is only for a moment.
    await cluster.kubectl(
        "label", "namespace", cluster.namespace, "pod-security.kubernetes.io/enforce=restricted"
    )
    await cluster.apply(cluster.config_map("app", PORT="9999"), cluster.manifest("web", container=reading))
    live = (await rig.service().observe()).live.version
    edit = ConfigEdit(source="ConfigMap app", key="PORT", before="8080", after="9999")
    plan = await rig.service().prepare(Restore(version=live, only="edits", config=(edit,)))
    assert (plan.verify, plan.steps[-1].description) == ("rollout", "Restart Deployment web")


async def quota(cluster, hard, **spec):
    async def counted():
        return (await cluster.get("quota/few"))["status"].get("used")

    spec = {"hard": hard, **spec}
    await cluster.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": spec}
    )
    await eventually(counted)


async def test_a_volume_counts_only_if_mounted_and_env_cannot_read_binary_data(cluster, rig):
    variable = {"name": "K", "valueFrom": {"configMapKeyRef": {"name": "blob", "key": "k"}}}
    as_file = volume(configMap={"name": "blob", "items": [{"key": "k", "path": "k"}]})
    await cluster.apply(
        cluster.config_map("blob") | {"binaryData": {"k": "YQ=="}},
        cluster.manifest("unmounted", pod=volume(configMap={"name": "gone"}) | NO_NODE),
        cluster.manifest("file", pod=as_file | NO_NODE, container=MOUNT),
        cluster.manifest("env", pod=NO_NODE, container={"env": [variable]}),
    )
    for name in ("unmounted", "file"):
        assert (await rig.service(name).prepare(Restart())).warnings == ()
    with pytest.raises(Refused, match="has k only in `binaryData`"):
        await rig.service("env").prepare(Restart())


async def test_what_the_pods_need_is_checked_again_at_the_write(cluster, rig):
    reading = {"envFrom": [{"configMapRef": {"name": "app"}}]}
    await cluster.apply(cluster.config_map("app"), cluster.manifest("web", container=reading, pod=NO_NODE))
    web = rig.service()
    restart, scale = await web.prepare(Restart()), await web.prepare(Scale(replicas=2))
    await cluster.kubectl("delete", "configmap/app")
    for plan in (restart, scale):
        with pytest.raises(Stale, match="ConfigMap app, which v1 needs, does not exist"):
            await web.apply(plan)
    assert (await cluster.get("deployment/web"))["metadata"]["generation"] == 1
    await cluster.apply(cluster.config_map("app"))
    assert await web.apply(scale)
    restart = await web.prepare(Restart())
    await cluster.apply(limit_range(min={"memory": "64Mi"}))
    with pytest.raises(Stale, match="LimitRange caps"):
        await web.apply(restart)


async def test_sizes_of_the_whole_pod_count(cluster, rig):
    shared = {"resources": {"limits": {"memory": "64Mi"}}} | NO_NODE
    await cluster.apply(
        cluster.manifest("web", pod=shared, container={"resources": {}}), cluster.manifest("own", pod=shared)
    )
    if "resources" not in (await cluster.get("deployment/web"))["spec"]["template"]["spec"]:
        pytest.skip("This Kubernetes has no pod-level resources.")
    await quota(cluster, {"limits.memory": "300Mi"})
    assert (await rig.service().prepare(Restart())).steps
    with pytest.raises(Refused, match=r"allows 300Mi of limits\.memory, and this takes 320Mi"):
        await rig.service().prepare(Scale(replicas=5))
    with pytest.raises(Refused, match="each pod as a whole 64Mi of memory"):
        await rig.service().prepare(Resize(memory="48Mi"))
    with pytest.raises(Refused, match="pod limits of 64Mi"):
        await rig.service("own").prepare(Resize(memory="128Mi"))
    assert (await rig.service("own").prepare(Resize(memory="48Mi"))).steps


async def test_a_scoped_quota_counts_or_is_said_to_be_unchecked(cluster, rig):
    await cluster.apply(cluster.manifest("web", pod=NO_NODE))
    await quota(cluster, {"limits.memory": "100Mi"}, scopes=["NotBestEffort"])
    with pytest.raises(Refused, match="ResourceQuota few allows 100Mi"):
        await rig.service().prepare(Resize(memory="200Mi"))
    await cluster.kubectl("delete", "quota/few")
    term = {"scopeName": "PriorityClass", "operator": "In", "values": ["usual"]}
    await quota(cluster, {"limits.memory": "100Mi"}, scopeSelector={"matchExpressions": [term]})
    (warning,) = (await rig.service().prepare(Resize(memory="200Mi"))).warnings
    assert warning.startswith("Not checked: whether the scopes of ResourceQuota few")


async def test_a_scale_warns_of_claims_that_the_quota_has_no_room_for(cluster, rig):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}
    await cluster.apply(cluster.manifest("statefulset/db", replicas=0, spec=spec))
    await quota(cluster, {"persistentvolumeclaims": "1"})
    db = rig.service("db", workload="statefulset/db")
    assert (await db.prepare(Scale(replicas=1))).warnings == ()
    (warning,) = (await db.prepare(Scale(replicas=3))).warnings
    assert "has 1 of persistentvolumeclaims left, and this takes 3 more" in warning


async def test_a_new_strategy_is_named_as_such(cluster, rig):
    await cluster.apply(cluster.manifest("web", pod=NO_NODE))
    plan = await rig.service().prepare(Restart())
    await cluster.patch("web", {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    with pytest.raises(Stale, match="The strategy of Deployment web changed"):
        await rig.service().apply(plan)
