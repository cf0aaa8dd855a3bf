import asyncio
import io
import re
from datetime import timedelta

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from backends.kubernetes import discovery
from backends.kubernetes.discovery import Autoscaler, Survey, Workload
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref
from bot.app.registry import built_in
from bot.cli import init
from bot.cli.init_draft import draft
from bot.cli.init_layout import arrange
from bot.config.loading import json_schema, load, parse
from bot.config.placeholder import PLACEHOLDER
from tests.lab.cluster import Cluster

UNASKED = {"namespaces": (), "contexts": (), "approvers": (), "force": False, "interactive": False}


def workload(where, kind="Deployment", **fields):
    namespace, name = where.split("/")
    return Workload(kind, namespace, name, "app", **fields)


def text_of(*workloads, approvers=()):
    return draft(
        {"main": Survey("arn:aws:eks:eu-west-1:1:cluster/a", "https://k8s", workloads)},
        arrange(workloads),
        approvers,
    )


def config_of(*workloads, **options):
    return parse(text_of(*workloads, **options), built_in())


@pytest.mark.parametrize(
    ("workloads", "expected", "default"),
    [
        (
            "shop/web shop-staging/web shop/db",
            "production:shop/web staging:shop-staging/web production:shop/db",
            "production",
        ),
        ("shop/web billing/api", "production:shop/web production:billing/api", "production"),
        (
            "prod/web pre-prod/web dev2/web",
            "production:prod/web preprod:pre-prod/web development:dev2/web",
            "production",
        ),
        ("eu/web us/web", "eu:eu/web us:us/web", None),
        ("devices/web", "production:devices/web", "production"),
        ("qa/web", "qa:qa/web", "qa"),
    ],
)
def test_namespaces_become_environments(workloads, expected, default):
    config = config_of(*map(workload, workloads.split()))
    placed = {f"{s.environment}:{s.target.placement.namespace}/{s.name}" for s in config.services.values()}
    assert (placed, config.catalogue.default_environment) == (set(expected.split()), default)


NAMESPACES = [
    "shop",
    "prod",
    "production",
    "shop-prod",
    "stage",
    "staging",
    "dev",
    "default",
    "1",
    "no",
    "web",
]
NAMES = ["web", "web-statefulset", "null", "on", "007", "1e3", "a.b", "0x1f", "prod", "x" * 70, "x" * 71]
KINDS_OF = ["Deployment", "StatefulSet", "DaemonSet"]


@given(
    st.sets(st.tuples(*map(st.sampled_from, (KINDS_OF, NAMESPACES, NAMES))), min_size=1), st.text(max_size=30)
)
def test_any_cluster_gives_a_config_that_names_each_workload_once(refs, owner):
    found = [workload(f"{namespace}/{name}", kind, owner=owner) for kind, namespace, name in refs]
    named = [tuple(Location.of(service.target).workload) for service in config_of(*found).services.values()]
    assert sorted(named) == sorted(refs)


def test_bounds_come_from_the_autoscaler_or_leave_room():
    config = config_of(
        workload("shop/web", replicas=5, autoscaler=Autoscaler("HPA web (3 to 12)", 3, 12)),
        workload("shop-dev/web", replicas=0),
        workload("shop/api", replicas=6),
        workload("shop/db", "StatefulSet", replicas=3),
        workload("shop/agent", "DaemonSet", replicas=None),
    )
    bounds = {
        str(s): s.rules.replicas and (s.rules.replicas.min, s.rules.replicas.max)
        for s in config.services.values()
    }
    assert bounds == {
        "web in production": (3, 12),
        "web in development": (0, 10),
        "api in production": (1, 24),
        "db in production": (3, 6),
        "agent in production": None,
    }


@pytest.mark.parametrize(("given", "written"), [((), (PLACEHOLDER,)), (["U0123"], ("U0123",))])
def test_someone_alone_on_call_can_rescue_but_not_deploy(given, written):
    [service] = config_of(workload("shop/web"), approvers=given).services.values()
    assert service.rules.approvers == written
    assert service.rules.self_approval == ("rollback", "restart", "scale-up")


def test_every_suggestion_loads_once_uncommented():
    text = text_of(workload("shop/web", owner="Argo CD application shop"))
    jsonschema.validate(yaml.safe_load(text), json_schema(built_in()))
    assert not parse(text, built_in()).services["web", "production"].target.placement.emergency_pause
    text = re.sub(r"(?m)^( *)# ( *[a-z_]+:( |$))", r"\1\2", text).replace(
        "REPOSITORY", "https://git.example/ops"
    )
    service = parse(text.replace("FILE", "web.yaml"), built_in()).services["web", "production"]
    assert service.target.placement.emergency_pause and service.target.placement.git
    assert service.rules.verify.error_rate and service.rules.verify.hold == timedelta(seconds=30)


@pytest.mark.parametrize(
    ("containers", "annotations", "app"),
    [
        ("istio-proxy=istio/proxyv2 server=acme/shop", {}, "server"),
        ("nginx=nginx php=acme/shop", {}, "php"),
        ("cache=redis worker=acme/checkout", {}, "worker"),
        ("db=gcr.io/cloud-sql-proxy:2 web=acme/shop", {}, "web"),
        ("app=acme/shop checkout=acme/shop", {}, "checkout"),
        ("checkout=acme/a other=acme/b", {"kubectl.kubernetes.io/default-container": "other"}, "other"),
        ("one=acme/a two=acme/b", {}, "one"),
    ],
)
def test_the_app_is_found_among_its_sidecars(containers, annotations, app):
    listed = [dict(zip(("name", "image"), each.split("="), strict=True)) for each in containers.split()]
    item = {"spec": {"template": {"metadata": {"annotations": annotations}, "spec": {"containers": listed}}}}
    assert discovery.describe(Ref("Deployment", "shop", "checkout"), item, []).container == app


@pytest.fixture
def two_namespaces(monkeypatch):
    async def survey(*_):
        return Survey("lab", "https://k8s", [workload("shop/web"), workload("shop-dev/web")])

    monkeypatch.setattr(discovery, "survey", survey)


def test_a_config_is_replaced_only_when_forced(two_namespaces, tmp_path):
    (path := tmp_path / "handrail.yaml").write_text("mine")
    with pytest.raises(init.BadUsage, match="--force"):
        init.run(path, {}, **UNASKED)
    assert path.read_text() == "mine"
    init.run(path, {}, **UNASKED | {"force": True})
    assert len(load(path, built_in()).services) == 2


def test_at_a_terminal_it_asks_until_the_answers_are_good(two_namespaces, tmp_path, monkeypatch, capsys):
    (path := tmp_path / "handrail.yaml").write_text("mine")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\nshpo\nshop\n@alice\nU0123, S0456\n"))
    init.run(path, {}, **UNASKED | {"interactive": True})
    [service] = load(path, built_in()).services.values()
    assert (service.target.placement.namespace, service.rules.approvers) == ("shop", ("U0123", "S0456"))
    assert "Not among them: shpo" in capsys.readouterr().out


async def test_a_real_cluster_is_read(cluster, tmp_path, capsys):
    checkout = cluster.manifest("checkout", replicas=0)
    checkout["spec"]["template"]["spec"]["containers"].insert(
        0, {"name": "envoy", "image": cluster.image("v1")}
    )
    search = cluster.manifest("statefulset/search", replicas=0)
    search["metadata"]["labels"] = {"kustomize.toolkit.fluxcd.io/name": "apps"}
    agent = cluster.manifest("daemonset/agent", pod={"nodeSelector": {"no": "node"}})
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "checkout"}
    hpa = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "auto"},
        "spec": {"scaleTargetRef": target, "minReplicas": 2, "maxReplicas": 9},
    }
    await cluster.apply(
        checkout, search, agent, hpa, cluster.manifest("checkout-handrail-canary", replicas=0)
    )
    operated = cluster.manifest("operated", replicas=0)
    parent = {"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "controller": True}
    uid = (await cluster.get("serviceaccount/default"))["metadata"]["uid"]
    operated["metadata"]["ownerReferences"] = [parent | {"uid": uid}]
    await cluster.apply(operated)

    path, environ = tmp_path / "handrail.yaml", {"KUBECONFIG": cluster.kubeconfig}
    async with Cluster(f"{cluster.namespace}-staging") as staging:
        await staging.apply(staging.manifest("checkout", replicas=0))
        both = {"namespaces": [cluster.namespace, staging.namespace]}
        await asyncio.to_thread(init.run, path, environ, **UNASKED | both)

    services = load(path, built_in()).services
    assert set(services) == {
        ("agent", "test"),
        ("checkout", "test"),
        ("checkout", "staging"),
        ("search", "test"),
    }
    main = services["checkout", "test"]
    assert (main.target.placement.container, main.rules.replicas.min, main.rules.replicas.max) == (
        "app",
        2,
        9,
    )
    assert services["agent", "test"].target.placement.workload == "daemonset/agent"
    assert "# Flux Kustomization apps manages it" in path.read_text()
    assert "Left out Deployment operated" in capsys.readouterr().out


async def test_a_login_for_one_namespace_needs_no_option(cluster, tmp_path, capsys):
    await cluster.apply(cluster.manifest("checkout", replicas=0))
    kubeconfig, path = await cluster.kubeconfig_for("default", tmp_path / "kubeconfig"), tmp_path / "c.yaml"
    login = Cluster(cluster.namespace)
    login.kubeconfig = kubeconfig
    await login.kubectl("config", "set-context", "--current", f"--namespace={cluster.namespace}")
    with pytest.raises(init.NothingRead, match="may not list workloads"):
        await asyncio.to_thread(init.run, path, {"KUBECONFIG": kubeconfig}, **UNASKED)
    assert not path.exists()

    await cluster.kubectl("create", "role", "list", "--verb=list", "--resource=deployments")
    account = f"--serviceaccount={cluster.namespace}:default"
    await cluster.kubectl("create", "rolebinding", "list", "--role=list", account)
    await asyncio.to_thread(init.run, path, {"KUBECONFIG": kubeconfig}, **UNASKED)
    assert list(load(path, built_in()).file.services) == ["checkout"]
    assert f"only {cluster.namespace} was read" in capsys.readouterr().out
