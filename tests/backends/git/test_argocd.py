"""What an Application says at preview, with no controller. benchmarks/drills/argocd.py has the real one."""

from datetime import UTC, datetime

import pytest

from backends.contract import Deploy, Owned, Refused, Resize, Scale
from backends.git.controllers.sync_windows import closed
from tests.backends.git.estate import CHART, named, said, text_of
from tests.backends.kubernetes.rig import define
from tests.backends.kubernetes.test_gitops import ARGO, AUTOMATED, application, tracked

V2, URL = Deploy(revision="v2"), "git@git.example:acme/ops.git"
MONDAY_NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


def window(kind, schedule, duration="2h", **more):
    return {"kind": kind, "schedule": schedule, "duration": duration, "applications": ["sh*"]} | more


@pytest.mark.parametrize(
    ("windows", "until"),
    [
        ([window("deny", "0 11 * * *")], "2026-01-05 13:00"),
        ([window("deny", "0 12 * * *", "1h30m")], "2026-01-05 13:30"),
        ([window("deny", "0 10 * * *")], None),
        ([window("deny", "0 11 * * *", applications=["cart"])], None),
        ([window("deny", "0 11 * * *", applications=[], namespaces=["prod"])], "2026-01-05 13:00"),
        ([window("deny", "0 11 * * *", namespaces=["dev"], andOperator=True)], None),
        ([window("deny", "0 6 * * *", timeZone="America/New_York")], "2026-01-05 13:00"),
        ([window("allow", "0 9 * * 2")], "2026-01-06 09:00"),
        ([window("allow", "0 9 * * 2"), window("allow", "0 11 * * mon")], None),
        ([window("allow", "0 11 * * *"), window("deny", "30 11 * * *", "1h")], "2026-01-05 12:30"),
    ],
)
def test_sync_windows(windows, until):
    project = {"metadata": {"name": "shops"}, "spec": {"syncWindows": windows}}
    found = closed(project, application("shop", {"destination": {"namespace": "prod"}}), MONDAY_NOON)
    assert (found and found.words[-21:-5]) == until


async def start(estate):
    cluster = estate.cluster
    await define(cluster, (ARGO, "Application"), (ARGO, "AppProject"))
    jobs = text_of(estate.workload("jobs", "{{ .Values.image.tag }}"))
    await estate.start(
        {
            "chart/Chart.yaml": CHART,
            "chart/values.yaml": "image: {tag: v1}\n",
            "chart/templates/shop.yaml": text_of(estate.workload("shop", "{{ .Values.image.tag }}")),
            "chart/templates/jobs.yaml": f"{{{{ if .Values.jobs }}}}\n{jobs}{{{{ end }}}}",
            "envs/values.yaml": "image: {tag: v1}\n",
            "envs/hotfix.yaml": "image: {tag: v1}\n",
            "plain/shop.yaml": text_of(estate.workload("shop")),
            "plain/kustomization.yaml": estate.kustomization("shop.yaml"),
            "updated/kustomization.yaml": estate.kustomization("../plain"),
            "updated/.argocd-source-shop.yaml": f"kustomize: {{images: ['{estate.repository}:v1']}}\n",
        },
        estate.workload("shop", metadata={"annotations": tracked(cluster, "shop", "shop")}),
    )

    async def set_to(name="shop", namespace=cluster.namespace, **spec):
        await cluster.kubectl("delete", f"applications.argoproj.io/{name}", "--ignore-not-found")
        await cluster.apply(
            application(name, {"syncPolicy": AUTOMATED, "destination": {"namespace": namespace}} | spec)
        )

    return set_to


def chart_with(**helm):
    return {"repoURL": URL, "path": "chart", "helm": {"valueFiles": ["../envs/values.yaml"], **helm}}


async def test_the_build_has_the_applications_files_and_parameters(estate):
    set_to, shop = await start(estate), estate.bind("envs/values.yaml")
    await set_to(source=chart_with())
    assert named(await shop.prepare(V2)) == []
    await set_to(source=chart_with(parameters=[{"name": "jobs", "value": "true"}]))
    assert named(await shop.prepare(V2)) == ["Deployment jobs"]

    from_ref = chart_with(valueFiles=["$ops/envs/values.yaml"])
    await set_to(sources=[from_ref, {"repoURL": URL, "ref": "ops"}])
    await set_to("shop-eu", "eu", source=chart_with())
    plan = await shop.prepare(V2)
    assert [each.name for each in plan.also] == ["Deployment shop in eu, from Argo CD application shop-eu"]

    remote_chart = {"repoURL": "https://charts.example", "chart": "web", "helm": from_ref["helm"]}
    await set_to(sources=[remote_chart, {"repoURL": URL, "ref": "ops"}])
    plan = await shop.prepare(V2)
    assert "since the chart is not in this repository" in said(plan) and "@" not in plan.version.artifact


async def test_an_override_or_a_pin_is_refused_by_name(estate):
    set_to, plain = await start(estate), {"repoURL": URL, "path": "plain"}
    later = ["../envs/values.yaml", "../envs/hotfix.yaml"]
    cases = [
        (
            "envs/values.yaml",
            chart_with(parameters=[{"name": "image.tag", "value": "v1"}]),
            "helm.parameters",
        ),
        ("envs/values.yaml", chart_with(valuesObject={"image": {"tag": "v1"}}), "helm.valuesObject"),
        ("envs/values.yaml", chart_with(values="image: {tag: v1}"), "helm.values"),
        ("envs/values.yaml", chart_with(valueFiles=later), "its values file envs/hotfix.yaml"),
        ("chart/values.yaml", chart_with(), "its values file envs/values.yaml"),
        ("updated/kustomization.yaml", plain | {"path": "updated"}, "kustomize.images"),
        ("plain/kustomization.yaml", plain | {"targetRevision": "1.4.0"}, "pinned to the revision 1.4.0"),
        ("envs/values.yaml", plain, "does not read envs/values.yaml"),
    ]
    for path, source, cause in cases:
        await set_to(source=source)
        with pytest.raises(Owned, match=cause):
            await estate.bind(path).prepare(V2)
    await set_to(source=plain | {"kustomize": {"replicas": [{"name": "shop", "count": 1}]}})
    with pytest.raises(Owned, match=r"kustomize\.replicas"):
        await estate.bind("plain/kustomization.yaml").prepare(Scale(replicas=2))


async def test_a_sync_that_runs_a_migration_or_has_other_changes_is_left_to_people(estate):
    set_to, shop = await start(estate), estate.bind("plain/kustomization.yaml")
    await set_to(source={"repoURL": URL, "path": "plain"}, syncPolicy={})
    result = {"revision": "a" * 40, "resources": [{"hookType": "PreSync", "hookPhase": "Running"}]}
    status = {"sync": {"status": "OutOfSync"}, "operationState": {"phase": "Running", "syncResult": result}}
    await estate.cluster.patch("applications.argoproj.io/shop", {"status": status}, "merge")
    plan = await shop.prepare(V2)
    assert len(plan.steps) == 1 and "argocd app terminate-op shop" in said(plan)
    assert "Someone must sync it after the commit, since a sync could ship other changes too." in said(plan)


async def test_a_charts_own_failure_is_given_as_the_cause(estate):
    set_to, shop = await start(estate), estate.bind("envs/values.yaml")
    await set_to(source=chart_with())

    async def fails_if(condition):
        check = f'{{{{ if {condition} }}}}{{{{ fail "not allowed" }}}}{{{{ end }}}}'
        await estate.remote.commit({"chart/templates/check.yaml": check})

    await fails_if('hasPrefix "v2" .Values.image.tag')
    with pytest.raises(Refused, match=r"would no longer build: .*not allowed"):
        await shop.prepare(V2)
    await fails_if(".Values.resources")
    with pytest.raises(Refused, match=r"with that in envs/values.yaml, the build fails: .*not allowed"):
        await shop.prepare(Resize(memory="64Mi"))
    await fails_if("true")
    with pytest.raises(Refused, match=r"does not build: .*not allowed"):
        await shop.prepare(V2)

    await fails_if('not (.Capabilities.APIVersions.Has "example.org/v1")')
    assert "not allowed), perhaps for lack of facts about the cluster" in said(await shop.prepare(V2))
    status = {"conditions": [{"type": "ComparisonError"}]}
    await estate.cluster.patch("applications.argoproj.io/shop", {"status": status}, "merge")
    with pytest.raises(Refused, match=r"does not build: .*not allowed"):
        await shop.prepare(V2)
