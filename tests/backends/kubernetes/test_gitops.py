"""Against the owners' object shapes on a real API server. No Argo CD or Flux controller runs."""

import json

import pytest

from backends.contract import Deploy, Owned, Restart, Scale, Stale, StartCanary, Undo
from tests.backends.kubernetes.rig import NO_NODE, define

ARGO, HELM = "argoproj.io/v1alpha1", "helm.toolkit.fluxcd.io/v2"
AUTOMATED = {"automated": {"selfHeal": True, "prune": True}}
RELEASE = {"interval": "5m", "chartRef": {"kind": "OCIRepository", "name": "shop"}}
V2 = Deploy(revision="v2")


def workload(cluster, name, **metadata):
    return cluster.manifest(name, pod=NO_NODE) | {"metadata": {"name": name, **metadata}}


def tracked(cluster, by, name, kind="apps/Deployment"):
    return {"argocd.argoproj.io/tracking-id": f"{by}:{kind}:{cluster.namespace}/{name}"}


def application(name, spec=None, **metadata):
    spec = {"syncPolicy": AUTOMATED} if spec is None else spec
    return {"apiVersion": ARGO, "kind": "Application", "metadata": {"name": name, **metadata}, "spec": spec}


async def test_an_owned_workload_is_refused_but_may_be_restarted(cluster, rig):
    await cluster.apply(
        workload(cluster, "argo", annotations=tracked(cluster, "shop", "argo")),
        workload(cluster, "flux", labels={"kustomize.toolkit.fluxcd.io/name": "apps"}),
        workload(
            cluster,
            "copy",
            annotations=tracked(cluster, "shop", "argo"),
            labels={"app.kubernetes.io/instance": "x"},
        ),
    )
    for name, owner in (("argo", "Argo CD application shop"), ("flux", "Flux Kustomization apps")):
        service = rig.service(name)
        assert (await service.observe()).owner == owner
        for change in (V2, Scale(replicas=2), StartCanary(revision="v2", count=1)):
            with pytest.raises(Owned, match=owner) as refusal:
                await service.prepare(change, pause_sync=True)
            assert not refusal.value.can_pause
        await service.change(Restart())

    copy = rig.service("copy")
    plan = await copy.prepare(V2)
    await cluster.kubectl("label", "deployment/copy", "kustomize.toolkit.fluxcd.io/name=apps")
    with pytest.raises(Stale, match="owner"):
        await copy.apply(plan)


async def test_an_emergency_plan_pauses_the_owner_until_it_is_resumed(cluster, rig):
    await define(cluster, (ARGO, "Application"), (HELM, "HelmRelease"))
    await cluster.apply(
        application("shop"),
        {"apiVersion": HELM, "kind": "HelmRelease", "metadata": {"name": "shop"}, "spec": RELEASE},
        workload(cluster, "argo", annotations=tracked(cluster, "shop", "argo")),
        workload(cluster, "flux", labels={"kustomize.toolkit.fluxcd.io/name": "apps"}),
        workload(cluster, "chart", labels={"helm.toolkit.fluxcd.io/name": "shop"}),
    )
    switches = {
        "argo": ("applications.argoproj.io/shop", "{.spec.syncPolicy.automated}", ""),
        "flux": (
            "deployment/flux",
            r"{.metadata.annotations.kustomize\.toolkit\.fluxcd\.io/reconcile}",
            "disabled",
        ),
        "chart": ("helmrelease/shop", "{.spec.suspend}", "true"),
    }
    for name, (holder, path, paused) in switches.items():
        service, read = rig.service(name, emergency_pause=True), ("get", holder, "-o", f"jsonpath={path}")
        usual = await cluster.kubectl(*read)
        with pytest.raises(Owned) as refusal:
            await service.prepare(V2)
        assert refusal.value.can_pause

        plan = await service.change(V2, pause_sync=True)
        assert (await cluster.kubectl(*read), await cluster.tag_of(name)) == (paused, "v2")
        second = await service.change(Scale(replicas=2))
        assert (second.resume, "not syncing" in second.warnings[0]) == (None, True)

        await service.change(Undo(record=plan.resume))
        assert await cluster.kubectl(*read) == usual != paused
        with pytest.raises(Stale):
            await service.prepare(Undo(record=plan.resume))


async def test_nothing_is_paused_for_a_stale_plan_or_where_a_parent_would_undo_it(cluster, rig):
    await define(cluster, (ARGO, "Application"), (ARGO, "ApplicationSet"))
    ignoring = {"ignoreApplicationDifferences": [{"jsonPointers": ["/spec/syncPolicy"]}]}
    owners = {}
    for name, spec in (("strict", {}), ("lenient", ignoring)):
        await cluster.apply(
            {"apiVersion": ARGO, "kind": "ApplicationSet", "metadata": {"name": name}, "spec": spec}
        )
        uid = (await cluster.get(f"applicationset/{name}"))["metadata"]["uid"]
        owners[name] = [
            {"apiVersion": ARGO, "kind": "ApplicationSet", "name": name, "uid": uid, "controller": True}
        ]
    causes = {
        "generated": "ApplicationSet strict",
        "child": "parent application root",
        "absent": "has no Application",
    }
    await cluster.apply(
        application("root"),
        application("child", annotations=tracked(cluster, "root", "child", "argoproj.io/Application")),
        application("generated", ownerReferences=owners["strict"]),
        application("free", ownerReferences=owners["lenient"]),
        *(workload(cluster, name, annotations=tracked(cluster, name, name)) for name in (*causes, "free")),
    )
    for name, cause in causes.items():
        with pytest.raises(Owned, match=cause) as refusal:
            await rig.service(name, emergency_pause=True).prepare(V2, pause_sync=True)
        assert not refusal.value.can_pause

    free = rig.service("free", emergency_pause=True)
    plan = await free.prepare(V2, pause_sync=True)
    await cluster.set_image("free", "v3")
    with pytest.raises(Stale):
        await free.apply(plan)
    assert (await cluster.get("applications.argoproj.io/free"))["spec"]["syncPolicy"] == AUTOMATED


async def test_argo_cd_before_3_is_known_by_its_field_manager(cluster, rig):
    for name, manager in (("old", "argocd-controller"), ("chart", "helm")):
        labelled = workload(cluster, name, labels={"app.kubernetes.io/instance": "shop"})
        await cluster.kubectl("apply", f"--field-manager={manager}", "-f", "-", stdin=json.dumps(labelled))
    with pytest.raises(Owned, match="Argo CD application shop manages Deployment old"):
        await rig.service("old").prepare(V2)
    await rig.service("chart").change(V2)
