"""Flux's objects on the real API server. No controller runs: each test writes the status that one would."""

import pytest

from backends.contract import Deploy, Owned, Refused, Restore
from tests.backends.git.estate import CHART, said, text_of
from tests.backends.kubernetes.rig import define, set_status

V2, PATH = Deploy(revision="v2"), "apps/kustomization.yaml"
VERSIONS = {
    "GitRepository": "source.toolkit.fluxcd.io/v1",
    "Kustomization": "kustomize.toolkit.fluxcd.io/v1",
    "HelmRelease": "helm.toolkit.fluxcd.io/v2",
    "ImageUpdateAutomation": "image.toolkit.fluxcd.io/v1",
}
SOURCE = {"kind": "GitRepository", "name": "ops"}
APPLIED_BY = {"kustomize.toolkit.fluxcd.io/name": "apps"}


def flux(kind, name, labels=None, **spec):
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": VERSIONS[kind],
        "kind": kind,
        "metadata": metadata,
        "spec": {"interval": "10m", **spec},
    }


def ready(status, reason, message="as the controller says"):
    return [
        {
            "type": "Ready",
            "status": status,
            "reason": reason,
            "message": message,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
    ]


async def start(estate, files, labels, *objects):
    await define(estate.cluster, *((version, kind) for kind, version in VERSIONS.items()))
    await estate.start(
        files,
        estate.workload("shop", metadata={"labels": labels}),
        flux("GitRepository", "ops", url="https://git.example/acme/ops", ref={"branch": "main"}),
        flux("Kustomization", "apps", path="./apps", prune=True, sourceRef=SOURCE),
        *objects,
    )
    await applied(estate, "main")


async def applied(estate, commit, conditions=None):
    revision = f"main@sha1:{(await estate.remote.git('rev-parse', commit)).strip()}"
    status = {} if conditions else {"lastAppliedRevision": revision}
    conditions = conditions or ready("True", "ReconciliationSucceeded")
    await set_status(
        estate.cluster, "kustomization/apps", lastAttemptedRevision=revision, conditions=conditions, **status
    )


def kustomized(estate, tag="v1"):
    return {
        "apps/shop.yaml": text_of(estate.workload("shop")),
        PATH: estate.kustomization("shop.yaml", tag=tag),
    }


def follower(estate, plan, *arguments, **git):
    binding = estate.bind(*arguments, **git)

    async def status():
        return await binding.writer.change_status(
            plan.goal, estate.receipts, await binding.observer.observe()
        )

    return status


async def test_a_kustomization_is_asked_to_reconcile_and_has_the_last_word(estate):
    cluster = estate.cluster
    await start(estate, kustomized(estate), APPLIED_BY)
    plan, _ = await estate.commit(PATH, V2)
    status = follower(estate, plan, PATH)
    assert not plan.warnings and "Flux Kustomization apps has applied" in (await status()).detail
    for name in ("gitrepository/ops", "kustomization/apps"):
        assert "reconcile.fluxcd.io/requestedAt" in (await cluster.get(name))["metadata"]["annotations"]

    await applied(estate, "main", ready("False", "BuildFailed"))
    assert (await status()).state == "failed"
    await cluster.set_image("shop", plan.version.artifact)
    await applied(estate, "main", ready("Unknown", "Progressing"))
    assert (await status()).unfinished
    await applied(estate, "main", ready("False", "HealthCheckFailed", "timeout waiting for Job/smoke"))
    assert (await status()).failure.endswith("(HealthCheckFailed): timeout waiting for Job/smoke.")

    await estate.remote.commit({"README.md": "A later commit has ours too."})
    await applied(estate, "main")
    done = await status()
    assert (done.state, done.unfinished, done.failure) == ("live", None, None) and "applied" in done.result


async def test_a_helm_release_is_found_by_its_label_and_judged_by_its_conditions(estate):
    cluster, chart = (
        estate.cluster,
        {"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "all"}}},
    )
    releases = [
        flux("HelmRelease", name, APPLIED_BY, chart=chart, values={"image": {"tag": "v1"}})
        for name in ("shop", "store")
    ]
    await start(
        estate, {"apps/all.yaml": text_of(*releases)}, {"helm.toolkit.fluxcd.io/name": "store"}, *releases
    )
    await set_status(
        cluster, "helmrelease/store", observedGeneration=1, conditions=ready("False", "UpgradeFailed")
    )
    plan, text = await estate.commit("apps/all.yaml", V2, format="helm")
    releases[1]["spec"]["values"]["image"]["tag"] = "v2"
    assert text == text_of(*releases)

    status = follower(estate, plan, "apps/all.yaml", format="helm")
    await applied(estate, "main")
    assert "has not taken up the new values" in (await status()).detail  # that failure is an earlier one
    await cluster.apply(releases[1])
    await cluster.set_image("shop", "v2")
    await set_status(
        cluster, "helmrelease/store", observedGeneration=2, conditions=ready("False", "TestFailed")
    )
    assert "Flux HelmRelease store failed (TestFailed)" in (await status()).failure
    await set_status(cluster, "helmrelease/store", conditions=ready("True", "UpgradeSucceeded"))
    assert (await status()).result == "Flux HelmRelease store is ready."


async def test_what_would_keep_the_commit_from_landing_is_said_at_preview(estate):
    cluster = estate.cluster
    marker = f'v3 # {{"$imagepolicy": "{cluster.namespace}:app:tag"}}'
    await start(
        estate,
        kustomized(estate, marker),
        APPLIED_BY,
        flux("ImageUpdateAutomation", "bumps", sourceRef=SOURCE),
    )
    shop = estate.bind(PATH)
    old = (await shop.observer.observe()).live.version
    await cluster.set_image("shop", "v3")
    assert "will undo this. Suspend it first: `flux -n" in said(await shop.prepare(Restore(version=old)))
    assert "suspend image update bumps`" in said(await shop.prepare(V2))

    await cluster.patch("kustomization/apps", {"spec": {"suspend": True}}, "merge")
    assert "Kustomization apps is suspended" in said(await shop.prepare(V2))
    await cluster.patch(
        "kustomization/apps", {"spec": {"images": [{"name": estate.repository, "newTag": "v3"}]}}, "merge"
    )
    with pytest.raises(Refused, match=r"spec.images of Flux Kustomization apps overrides it"):
        await shop.prepare(V2)
    await cluster.patch("gitrepository/ops", {"spec": {"ref": {"tag": "1.0"}}}, "merge")
    with pytest.raises(Owned, match=r"pinned to 1\.0"):
        await shop.prepare(V2)


async def test_a_commit_to_a_chart_that_flux_would_not_package_again_is_refused(estate):
    template = text_of(estate.workload("shop")).replace(":v1", ":{{ .Values.image.tag }}")
    files = {
        "charts/shop/Chart.yaml": CHART,
        "charts/shop/templates/app.yaml": template,
        "charts/shop/values.yaml": "image: {tag: v1}\n",
    }
    release = flux("HelmRelease", "shop", chart={"spec": {"chart": "./charts/shop", "sourceRef": SOURCE}})
    await start(estate, files, {"helm.toolkit.fluxcd.io/name": "shop"}, release)
    shop = estate.bind("charts/shop/values.yaml")
    with pytest.raises(Owned, match=r"until the version in its Chart.yaml changes.*reconcileStrategy"):
        await shop.prepare(V2)
    strategy = {"spec": {"chart": {"spec": {"reconcileStrategy": "Revision"}}}}
    await estate.cluster.patch("helmrelease/shop", strategy, "merge")
    assert (await shop.prepare(V2)).steps
