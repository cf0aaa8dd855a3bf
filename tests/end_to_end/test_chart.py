"""The Helm chart: what it renders, and the bot at work under the service account that it makes."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from backends.kubernetes.permissions import chart_rules, role_rules
from bot.cli import doctor
from tests.end_to_end.rig import on_cluster
from tests.lab.cluster import Cluster, CommandFailed, eventually

MANIFESTS = Path(__file__).parents[2] / "manifests"
CHART, EXAMPLE = MANIFESTS / "chart", MANIFESTS / "handrail.example.yaml"
REQUIRED = (
    "--set",
    "image.repository=example/handrail,existingSecret=tokens",
    "--set-file",
    f"config={EXAMPLE}",
)


def template(*options):
    if not shutil.which("helm"):
        pytest.skip("helm is not installed")
    command = ["helm", "template", "handrail", CHART, "--namespace", "ops", *options]
    return subprocess.run(command, capture_output=True, text=True)


def rendered(*options):
    result = template(*REQUIRED, *options)
    assert result.returncode == 0, result.stderr
    objects = {}
    for each in filter(None, yaml.safe_load_all(result.stdout)):
        objects.setdefault(each["kind"], []).append(each)
    return objects


def test_roles_are_the_backends_rules_in_the_named_namespaces_only():
    objects = rendered("--set", "rbac.namespaces={a,b},rbac.argocdNamespaces={cd},rbac.fluxNamespaces={flux}")
    wanted = {"a": role_rules(), "b": role_rules(), "cd": role_rules("argocd"), "flux": role_rules("flux")}
    given = {role["metadata"]["namespace"]: sorted(role["rules"], key=str) for role in objects["Role"]}
    assert given == {name: sorted(rules, key=str) for name, rules in wanted.items()}
    assert not {"ClusterRole", "ClusterRoleBinding", "Secret"} & set(objects)


def test_the_rights_for_diagnosis_and_fixes_are_optional():
    switches = "rbac.diagnose=false,rbac.evictPods=false,rbac.runJobs=false,rbac.readNodes=true"
    objects = rendered("--set", f"rbac.namespaces={{a}},{switches}")
    assert objects["Role"][0]["rules"] == chart_rules()["services"]
    cluster_wide = [rule["resources"] for rule in objects["ClusterRole"][0]["rules"]]
    assert cluster_wide == [["nodes"], ["priorityclasses"], ["runtimeclasses"]]


def test_only_the_named_pull_secrets_can_be_read():
    [role] = rendered("--set", "rbac.namespaces={a},rbac.pullSecrets={ghcr}")["Role"]
    [rule] = [each for each in role["rules"] if "secrets" in each["resources"]]
    assert (rule["resourceNames"], rule["verbs"]) == (["ghcr"], ["get"])


def test_sqlite_has_a_volume_and_one_process_at_a_time():
    objects = rendered()
    [deployment], [claim] = objects["Deployment"], objects["PersistentVolumeClaim"]
    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]) == (1, {"type": "Recreate"})
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim["metadata"]["name"]}}
    assert volume in deployment["spec"]["template"]["spec"]["volumes"]
    assert objects["ConfigMap"][0]["data"]["handrail.yaml"] == EXAMPLE.read_text()


def test_replicas_share_postgresql_whose_url_stays_in_a_secret():
    objects = rendered("--set", "database.kind=postgresql,replicas=3,nodeSelector.pool=ops")
    spec = objects["Deployment"][0]["spec"]
    assert (spec["replicas"], spec["strategy"]["type"]) == (3, "RollingUpdate")
    reference = {"secretKeyRef": {"name": "tokens", "key": "HANDRAIL_DATABASE_URL"}}
    pod = spec["template"]["spec"]
    assert {"name": "HANDRAIL_DATABASE_URL", "valueFrom": reference} in pod["containers"][0]["env"]
    assert pod["nodeSelector"] == {"pool": "ops"}
    assert "PersistentVolumeClaim" not in objects and "PodDisruptionBudget" in objects


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((*REQUIRED, "--set", "replicas=2"), "SQLite serves one process"),
        ((*REQUIRED, "--set", "database.kind=mysql"), "one of 'sqlite', 'postgresql'"),
        ((*REQUIRED, "--set", "rbac.namespace={shop}"), "'namespace' not allowed"),
        ((*REQUIRED, "--set", "rbac.namespaces=shop"), "/rbac/namespaces"),
        ((*REQUIRED, "--set", "rbac.pullSecrets={*}"), "/rbac/pullSecrets/0"),
        ((*REQUIRED, "--set", "replicas=two"), "/replicas"),
        ((*REQUIRED, "--set", "database.sqlite.size=5GB"), "/database/sqlite/size"),
        ((*REQUIRED, "--set-string", "database.sqlite.persistent=false"), "/database/sqlite/persistent"),
        ((*REQUIRED, "--set", "existingSecret="), "Set existingSecret"),
        (REQUIRED[:2], "--set-file config="),
        ((*REQUIRED[:2], "--set", "config.backends.main.context=laptop"), "the pod has no kubeconfig"),
    ],
)
def test_values_that_cannot_work_are_refused(options, words):
    result = template(*options)
    assert result.returncode and words in result.stderr


async def install(home, cluster, *options):
    """The lab's app stands in for the image, which no test builds. It answers /healthz on the same port."""
    await home.kubectl("label", "namespace", home.namespace, "pod-security.kubernetes.io/enforce=restricted")
    await home.kubectl("create", "secret", "generic", "tokens", "--from-literal", "SLACK_BOT_TOKEN=none")
    values = f"image.repository={home.registry}/demo,image.tag=v1,rbac.namespaces={{{cluster.namespace}}}"
    await home.helm("install", "handrail", CHART, *REQUIRED, "--set", values, *options)


async def test_the_pod_starts_restricted_with_its_config_and_secret(cluster):
    await install(cluster, cluster, "--set", "database.sqlite.persistent=false,resources=null")

    async def started():
        pods = (await cluster.get("pods"))["items"]
        return pods and pods[0]["status"].get("containerStatuses", [{}])[0].get("started")

    await eventually(started, 120, every=1)
    script = "id -u; echo $SLACK_BOT_TOKEN; touch /tmp/a /data/a && head -n1 /etc/handrail/handrail.yaml"
    printed = await cluster.kubectl(
        "exec", "deploy/handrail", "--", "sh", "-c", f"{script}; cat /proc/mounts"
    )
    lines = printed.splitlines()
    assert lines[:3] == ["10001", "none", EXAMPLE.read_text().splitlines()[0]]
    assert [line.split()[3][:3] for line in lines[3:] if line.split()[1] == "/"] == ["ro,"]


@pytest.fixture
async def world(cluster, tmp_path):
    """The chart in a namespace of its own, and the bot signed in as its service account."""
    async with Cluster() as home:
        await install(home, cluster, "--set", "replicas=0")
        kubeconfig = await home.kubeconfig_for("handrail", tmp_path / "kubeconfig")
        async with on_cluster(cluster, tmp_path, kubeconfig=kubeconfig) as world:
            world.as_the_bot = Cluster(cluster.namespace)
            world.as_the_bot.kubeconfig = kubeconfig
            yield world


async def test_a_bad_release_under_the_charts_service_account(world, cluster):
    await cluster.create("checkout")
    await world.start()
    assert "succeeded after" in (await world.change("deploy checkout v2 to production")).text
    verdict = await world.change("deploy checkout crash to production")
    assert "failed after" in verdict.text and "DATABASE_URL is not set" in verdict.text
    assert "DATABASE_URL is not set" in (await world.ask("logs checkout")).text
    assert "succeeded after" in (await world.change("rollback checkout")).text
    assert await cluster.tag_of("checkout") == "v2"
    assert "crash" in (await world.ask("history checkout")).text


async def test_a_canary_a_restart_and_an_hpa_under_that_account(world, cluster, capsys):
    hpa = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "checkout"},
        "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "checkout"},
            "minReplicas": 1,
            "maxReplicas": 5,
        },
    }
    await cluster.apply(cluster.service("checkout"), hpa)
    await cluster.create("checkout")
    await world.start()
    assert await doctor.run(world.bot.runtime.config, world.registry, {}), capsys.readouterr().out
    await world.recorded("v1")

    assert "succeeded after" in (await world.change("deploy checkout v3 to production canary 1")).text
    assert await cluster.tag_of("checkout-handrail-canary") == "v3"
    assert "succeeded after" in (await world.change("rollback checkout")).text
    assert await cluster.kubectl("get", "deployments", "-o", "name") == "deployment.apps/checkout\n"

    assert "succeeded after" in (await world.change("restart checkout")).text
    assert "restartedAt" in json.dumps((await cluster.pods("checkout"))[0]["metadata"]["annotations"])
    assert "succeeded after" in (await world.change("scale checkout to 2")).text
    assert (await cluster.get("hpa/checkout"))["spec"]["minReplicas"] == 2
    assert "2 of 2 pods" in (await world.ask("status checkout")).text


async def test_other_kinds_under_that_account_and_nothing_more(world, cluster):
    await cluster.create("statefulset/search")
    await cluster.create("daemonset/agent")
    services = {"search": {"workload": "statefulset/search"}, "agent": {"workload": "daemonset/agent"}}
    world.settings = world.settings | {"services": services}
    await world.start()
    await world.recorded("v1", service="search")

    card = await world.card("deploy search crash to production")
    assert "failed after" in (await world.confirm(card, "search")).text  # Its only pod stops first.
    assert "succeeded after" in (await world.change("rollback search")).text  # has to delete the stuck pod
    assert await cluster.tag_of("statefulset/search") == "v1"
    card = await world.card("deploy agent v2 to production")
    assert "succeeded after" in (await world.confirm(card, "agent")).text  # The lab has one node.
    assert await cluster.tag_of("daemonset/agent") == "v2"

    assert await world.as_the_bot.kubectl("auth", "can-i", "patch", "deployments") == "yes\n"
    for question in ("get secrets", "list secrets", "create pods --subresource exec", "list pods -A"):
        with pytest.raises(CommandFailed):  # its answer of "no" is exit code 1
            await world.as_the_bot.kubectl("auth", "can-i", *question.split())
