"""Resize, set, one pod's restart, run and suspend on the real cluster, with only the chart's rights."""

from contextlib import asynccontextmanager

import pytest

from backends.kubernetes.permissions import chart_rules, role_rules
from tests.backends.git.estate import CHART, text_of
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import eventually

JOB = "cronjob/invoices"
ALLOWED = {
    "resources": {"memory": {"max": "900Gi"}, "cpu": {"max": 4}},
    "settings": dict.fromkeys(("MODE", "FLAG", "APP_POOL", "TOKEN", "FILE"), ("a", "b")),
}


@asynccontextmanager
async def running(cluster, folder, rules=None, **service):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "bot"}}
    subject = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    await cluster.apply(
        rbac | {"kind": "Role", "rules": rules or role_rules()},
        rbac | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "bot"}, "subjects": [subject]},
    )
    kubeconfig = await cluster.kubeconfig_for("default", folder / "kubeconfig")
    async with on_cluster(cluster, folder, kubeconfig=kubeconfig) as world:
        world.settings["services"] = {"invoices" if service else "checkout": ALLOWED | service}
        yield await world.start(verify={"hold": "1s"})


async def app_of(cluster):
    return (await cluster.get("deployment/checkout"))["spec"]["template"]["spec"]["containers"][0]


async def test_a_resize_keeps_requests_consistent_and_is_put_back(cluster, tmp_path):
    resources = {"requests": {"memory": "32Mi", "cpu": "10m"}, "limits": {"memory": "32Mi", "cpu": "500m"}}
    await cluster.create("checkout", container={"resources": resources})
    async with running(cluster, tmp_path) as world:
        card = await world.card("resize checkout memory 64Mi cpu 1 for 1h")
        assert "Not checked: whether it fits a node" in card.text
        assert "succeeded" in (await world.approve(card)).text
        wanted = {"requests": {"memory": "64Mi", "cpu": "10m"}, "limits": {"memory": "64Mi", "cpu": "1"}}
        assert (await app_of(cluster))["resources"] == wanted
        world.skip(hours=1)
        await world.hears("Put-back of checkout in production succeeded")
        assert (await app_of(cluster))["resources"] == resources


async def test_a_resize_is_checked_against_the_quota_the_limit_range_and_the_nodes(cluster, tmp_path):
    await cluster.create("checkout")
    await cluster.kubectl("create", "quota", "team", "--hard=limits.memory=100Mi")
    limits = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
    await cluster.apply(
        {"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "caps"}, "spec": limits}
    )

    async def counted():
        return (await cluster.get("quota/team"))["status"].get("used")

    await eventually(counted)
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(defaults=ALLOWED)
        assert "⚠" not in (await world.card("resize checkout memory 64Mi")).text
        assert "The rollout may stall" in (await world.card("resize checkout memory 96Mi")).text
        refusal = await world.ask("resize checkout memory 800Gi")
        assert all(f"won't fit {what}" in refusal.text for what in ("the quota", "LimitRange caps"))
        assert "approve" not in refusal.action_ids
        await cluster.kubectl("delete", "quota/team", "limitrange/caps")
        assert "won't fit any node" in (await world.card("resize checkout memory 800Gi")).text


async def test_a_setting_is_changed_where_the_app_reads_it(cluster, tmp_path):
    container = {
        "env": [
            {"name": "MODE", "value": "hunter2"},
            {"name": "FLAG", "valueFrom": {"configMapKeyRef": {"name": "app", "key": "flag"}}},
            {"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "db", "key": "t", "optional": True}}},
        ],
        "envFrom": [{"prefix": "APP_", "configMapRef": {"name": "app"}}],
    }
    await cluster.apply(cluster.config_map("app", flag="a", POOL="a", FILE="a"))
    await cluster.create("checkout", container=container)

    async def seen():
        [pod] = await cluster.pods("checkout")
        return await cluster.kubectl(
            "exec", pod["metadata"]["name"], "--", "sh", "-c", "echo -n $MODE $FLAG $APP_POOL"
        )

    async with running(cluster, tmp_path) as world:
        await world.recorded("v1")
        assert "from a Secret" in (await world.ask("set checkout TOKEN=a")).text
        assert "reads no FILE" in (await world.ask("set checkout FILE=b")).text
        assert "ConfigMap app POOL: a → b" in (await world.card("set checkout APP_POOL=b")).text
        for words in ("set checkout MODE=b", "set checkout FLAG=b"):
            assert "succeeded" in (await world.change(words)).text
        assert await seen() == "b b a"
        assert "succeeded" in (await world.change("undo checkout")).text and await seen() == "b a a"
        assert "hunter2" not in world.slack.transcript()


async def test_one_pod_is_evicted_only_as_its_budget_allows(cluster, tmp_path):
    spec = {"selector": {"matchLabels": {"app": "checkout"}}, "minAvailable": 2}
    await cluster.apply(
        {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "two"}, "spec": spec}
    )
    await cluster.create("statefulset/checkout", replicas=2, spec={"podManagementPolicy": "Parallel"})

    async def uids():
        return [pod["metadata"]["uid"] for pod in await cluster.pods("checkout")]

    before = await uids()
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"workload": "statefulset/checkout"}})
        assert (
            "A disruption budget forbids evicting pod checkout-1"
            in (await world.ask("restart checkout-1")).text
        )
        await cluster.kubectl("delete", "pdb/two")
        assert "succeeded" in (await world.change("restart checkout-1")).text
        after = await uids()
        assert after[0] == before[0] and after[1] != before[1]


async def test_a_job_is_run_once_judged_by_its_end_and_suspended(cluster, tmp_path):
    script = 'echo "mode $MODE"; [ "$MODE" != b ] || sleep 600; [ "$MODE" != a ]'
    manifest = cluster.cron_job("invoices", command=["sh", "-c", script])
    manifest["spec"]["concurrencyPolicy"] = "Forbid"
    await cluster.apply(manifest)

    async def jobs():
        return (await cluster.get("jobs"))["items"]

    async with running(cluster, tmp_path, workload=JOB) as world:
        assert "has completed" in (await world.change("run invoices")).text
        failed = (await world.change("run invoices MODE=a")).text
        assert "failed after" in failed and "mode a" in failed and len(await jobs()) == 2
        assert "v1 failed" in (await world.ask("status invoices")).text
        assert "mode a" in (await world.ask("logs invoices")).text

        late, long = await world.card("run invoices"), await world.card("run invoices MODE=b")
        await world.slack.click("bob", long, "approve")
        await world.hears("has not ended yet")
        assert "forbids runs side by side" in (await world.ask("run invoices")).text
        await world.slack.click("bob", late, "approve")
        await world.hears(
            lambda each: "is busy with" in each.text or "since the preview" in each.text, after=long
        )
        assert len(await jobs()) == 3

        card = await world.card("suspend invoices")
        assert "It misses every run until it is resumed" in card.text and "run invoices-manual" in card.text
        await world.approve(card)
        assert (await cluster.get(JOB))["spec"]["suspend"]
        card = await world.card("undo invoices")
        assert "No run was missed" in card.text
        await world.approve(card)
        assert not (await cluster.get(JOB))["spec"]["suspend"]


async def test_missing_rights_give_a_partial_diagnosis_and_are_named(cluster, tmp_path):
    await cluster.create("checkout", "crash", wait=False)
    async with running(cluster, tmp_path, chart_rules()["services"]) as world:
        await world.recorded("crash", "failed")
        answer = (await world.ask("diagnose checkout")).text
        assert "DATABASE_URL is not set" in answer and "Handrail may not read Ingresses" in answer
        pod = (await cluster.pods("checkout"))[0]["metadata"]["name"]
        assert "lacks a permission" in (await world.ask(f"restart {pod}")).text
        fleet = world.bot.runtime.fleet
        findings = await fleet.backends["main"].check(
            [each.target for each in fleet.config.services.values()]
        )
    advice = " ".join(each.detail for each in findings)
    assert all(each.ok for each in findings)
    assert all(f"rbac.{switch}" in advice for switch in ("diagnose", "evictPods", "readNodes"))


def layouts(cluster):
    app = cluster.manifest("checkout", env={"MODE": "a", "OTHER": "a"})
    images = {"images": [{"name": f"{cluster.registry}/demo", "newTag": "v1"}]}
    overlay = text_of({"resources": ["../base"]} | images)
    template = text_of(app).replace("32Mi", "{{ .Values.resources.limits.memory }}")
    template = template.replace("value: a", "value: {{ .Values.mode | quote }}", 1).replace(
        ":v1", ":{{ .Values.image.tag }}"
    )
    return {
        "plain": (".", "apps.yaml", {"apps.yaml": text_of(cluster.manifest("other", replicas=0), app)}),
        "kustomize": ("prod", "prod/kustomization.yaml", {
            "base/kustomization.yaml": "resources: [app.yaml]\n", "base/app.yaml": text_of(app),
            "prod/kustomization.yaml": overlay, "stage/kustomization.yaml": overlay,
        }),
        "helm": (".", "values.yaml", {
            "Chart.yaml": CHART, "templates/app.yaml": template,
            "values.yaml": "image: {tag: v1}\nmode: a # the usual\nresources:\n  limits: {memory: 32Mi}\n",
        }),
    }  # fmt: skip


@pytest.mark.parametrize("layout", ["plain", "kustomize", "helm"])
async def test_on_a_workload_that_git_owns_they_are_commits(cluster, tmp_path, layout):
    folder, path, files = layouts(cluster)[layout]
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster, folder),
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        await world.start(
            services={"checkout": ALLOWED | {"git": {**remote.source, "path": path}}}, verify={"hold": "1s"}
        )
        await world.recorded("v1")
        for words in ("set checkout MODE=b", "resize checkout memory 64Mi for 1h"):
            assert "succeeded" in (await world.change(words)).text
        app = await app_of(cluster)
        assert ([each["value"] for each in app["env"]], app["resources"]["limits"]["memory"]) == (
            ["b", "a"],
            "64Mi",
        )
        world.skip(hours=1)
        await world.hears("Put-back of checkout in production succeeded")
        assert (await app_of(cluster))["resources"]["limits"]["memory"] == "32Mi"
        assert len(await remote.subjects()) == 4
        assert [name for name, text in files.items() if await remote.read(name) != text] == [path]
        if layout == "helm":
            assert "I can't make that cpu 1 by a commit" in (await world.ask("resize checkout cpu 1")).text


async def test_a_suspension_and_a_key_are_commits_too(cluster, tmp_path):
    job = cluster.cron_job("invoices", envFrom=[{"configMapRef": {"name": "app"}}])
    files = {"jobs.yaml": text_of(cluster.config_map("app", MODE="a"), job)}
    async with (
        Remote(tmp_path, files) as remote,
        Sync(remote, cluster),
        on_cluster(cluster, tmp_path) as world,
    ):
        world.environ = remote.environ
        world.settings["services"] = {
            "invoices": ALLOWED | {"workload": JOB, "git": {**remote.source, "path": "jobs.yaml"}}
        }
        await world.start()
        for words, line in (
            ("suspend invoices", "suspend: true"),
            ("set invoices MODE=b", "MODE: b"),
            ("resume invoices", "suspend: false"),
        ):
            assert "succeeded" in (await world.change(words)).text and line in await remote.read("jobs.yaml")
        assert (await cluster.get("configmap/app"))["data"] == {"MODE": "b"}
