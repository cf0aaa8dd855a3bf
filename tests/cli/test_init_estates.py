"""`init` over several clusters, with Git, and on a config that exists."""

import asyncio
import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from backends.kubernetes import discovery
from backends.kubernetes.discovery import Survey
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref
from backends.kubernetes.owners.argocd import ArgoCD
from backends.kubernetes.owners.base import Lookup
from backends.kubernetes.owners.flux import Flux
from backends.kubernetes.ownership import sync_owner_of
from bot.app.registry import built_in
from bot.cli import init
from bot.cli.init_draft import draft
from bot.cli.init_layout import arrange, backend_names
from bot.config.loading import load, parse
from tests.backends.kubernetes.rig import define
from tests.cli.test_init import UNASKED, text_of, workload

MINE = """\
# Ours.
backends: {main: {kind: kubernetes}}
environments:
    production: {namespace: shop, default: true, approvers: [U0123]}  # careful
    staging: {namespace: shop-stg, approvers: [U0123]}
services:
    web:   # the front
        aliases: [api]
    db: {only_in: [production], workload: statefulset/pg}
        # more to come

# Kept for a month.
retention: {requests: 30d}
"""


@pytest.fixture
def clusters(monkeypatch):
    """The workloads of each context."""
    held = {}

    async def survey(settings, host, namespaces):
        found = [each for each in held[settings.context] if each.namespace in namespaces or not namespaces]
        return Survey(settings.context, f"https://{(settings.context or '').removesuffix('-admin')}", found)

    monkeypatch.setattr(discovery, "survey", survey)
    return held


def places(config):
    return {
        str(each): f"{each.backend}/{each.target.placement.namespace}" for each in config.services.values()
    }


def test_contexts_become_backends_and_environments(clusters, tmp_path):
    for name in ("arn:aws:eks:eu-west-1:1:cluster/eu", "gke_acme_us-east1_us", "staging", "staging-admin"):
        clusters[name] = [workload("shop/web")]
    init.run(tmp_path / "c.yaml", {}, **UNASKED | {"contexts": list(clusters)})
    config = load(tmp_path / "c.yaml", built_in())
    assert places(config) == {
        "web in eu": "eu/shop",
        "web in us": "us/shop",
        "web in staging": "staging/shop",
    }
    assert config.backends["us"].context == "gke_acme_us-east1_us"


WORDS = st.sampled_from(["a", "b", "dev", "staging", "production", "a-b"])


@given(st.sets(st.tuples(WORDS, WORDS, st.sampled_from(["web", "db"])), min_size=1))
def test_any_clusters_give_a_config_that_names_each_workload_once(refs):
    workloads = [workload(f"{namespace}/{name}", backend=backend) for backend, namespace, name in refs]
    surveys = {backend: Survey(backend, backend, ()) for backend, _, _ in refs}
    services = parse(draft(surveys, arrange(workloads), ()), built_in()).services.values()
    assert sorted((each.backend, *Location.of(each.target).workload[1:]) for each in services) == sorted(refs)


def test_contexts_that_end_alike_keep_more_of_their_names():
    assert backend_names(["eu/prod", "us/prod", "EU:prod", "ü"]) == [
        "eu-prod",
        "us-prod",
        "eu-prod-3",
        "cluster",
    ]


URL = "https://git.example/ops.git"
SOURCE = {"GitRepository": {"spec": {"url": URL, "ref": {"branch": "live"}}}}
FROM_GIT = {"kind": "GitRepository", "name": "x"}
CHART = {"chart": "./c", "sourceRef": FROM_GIT}


def application(kind=None, **source):
    return {"Application": {"spec": {"source": {"repoURL": URL, **source}}, "status": {"sourceType": kind}}}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (application("Kustomize", path="a/web", targetRevision="live"), "a/web/kustomization.yaml live"),
        (application("Helm", path=".", repoURL="https://me:pw@git.example/ops.git"), "values.yaml main"),
        (application("Helm", path="c/web", helm={"valueFiles": ["a.yaml", "../eu.yaml"]}), "c/eu.yaml main"),
        (application("Directory", path="apps"), "the file's name is a guess"),
        (application("Kustomize", path="apps", targetRevision="v1.2.0"), "pinned to v1.2.0"),
        (application("Helm", chart="web"), "url: REPOSITORY"),
        (application("Kustomize", path="../out"), "url: REPOSITORY"),
        (
            {"Application": {"spec": {"sources": [
                {"chart": "web", "helm": {"valueFiles": ["$v/prod/web.yaml"]}}, {"ref": "v", "repoURL": URL},
            ]}}},
            "prod/web.yaml main",
        ),
        (
            {"Kustomization": {"spec": {"path": "./apps", "sourceRef": FROM_GIT}}, **SOURCE},
            "apps/kustomization.yaml live",
        ),
        (
            {
                "HelmRelease": {"metadata": {}, "spec": {"chart": {"spec": CHART}}},
                **SOURCE,
            },
            "c/values.yaml live",
        ),
    ],
)  # fmt: skip
async def test_a_git_block_is_written_only_where_the_owner_names_the_file(objects, expected):
    async def find(ref):
        return objects.get(ref.kind)

    owner = ArgoCD("shop") if "Application" in objects else Flux("shop", next(iter(objects)), "flux")
    origin = await owner.origin(Ref("Deployment", "shop", "web"), Lookup(find, sync_owner_of, "argocd"))
    text = text_of(workload("shop/web", owner=str(owner), origin=origin))
    if git := parse(text, built_in()).services["web", "production"].target.placement.git:
        assert (git.url, f"{git.path} {git.branch}", git.token_env) == (URL, expected, "GIT_TOKEN")
    else:
        assert expected in text


@pytest.mark.parametrize(
    "saved",
    [MINE, "\ufeff" + MINE.replace("\n", "\r\n"), MINE.partition("\n        # more")[0]],
    ids=["plain", "windows", "last"],
)
def test_adding_keeps_every_line_that_was_there(clusters, tmp_path, capsys, saved):
    names = "shop/web shop-stg/web shop/cart shop-stg/cart shop/api shop-stg/db other/thing"
    clusters[None] = [*map(workload, names.split()), workload("shop/pg", "StatefulSet")]
    (real := tmp_path / "real.yaml").write_bytes(saved.encode())
    real.chmod(0o640)
    (path := tmp_path / "handrail.yaml").symlink_to(real)
    before = places(load(path, built_in()))
    init.add(path, {}, built_in(), ())
    assert places(load(path, built_in())) == before | {
        "cart in production": "main/shop",
        "cart in staging": "main/shop-stg",
        "api-shop in production": "main/shop",
    }
    assert "add staging to `services.db.only_in`" in capsys.readouterr().out
    head, _, tail = saved.encode().partition(b"to come")
    text = real.read_bytes()
    assert text.startswith(head) and text.endswith(tail) and real.stat().st_mode & 0o777 == 0o640
    assert text.count(b"\r") in (0, text.count(b"\n"))
    init.add(path, {}, built_in(), ())
    assert real.read_bytes() == text
    init.add(path, {}, built_in(), ["other"])
    assert places(load(path, built_in()))["thing in production"] == "main/other"


@pytest.mark.parametrize(
    "saved", [MINE.encode("utf-16"), json.dumps(yaml.safe_load(MINE), indent=2).encode()]
)
def test_a_file_that_lines_cannot_be_added_to_is_left_alone(clusters, tmp_path, saved):
    clusters[None] = [workload("shop/cart")]
    (path := tmp_path / "handrail.yaml").write_bytes(saved)
    with pytest.raises(init.BadUsage, match=r"yourself:\n  cart:"):
        init.add(path, {}, built_in(), ())
    assert path.read_bytes() == saved


async def test_a_real_application_and_two_real_contexts_are_read(cluster, tmp_path):
    web, name = cluster.manifest("web", replicas=0), f"app-{cluster.namespace}"
    web["metadata"]["labels"] = {"argocd.argoproj.io/instance": name}
    source = {"repoURL": "ssh://git@127.0.0.1:1/ops.git", "path": "web", "kustomize": {"namePrefix": ""}}
    spec = {"project": "none", "source": source, "destination": {"name": "in-cluster"}}
    await define(cluster, ("argoproj.io/v1alpha1", "Application"))
    await cluster.apply(
        web,
        {
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name},
            "spec": spec,
        },
    )
    kubeconfig = json.loads(await cluster.kubectl("config", "view", "--minify", "--flatten", "-o", "json"))
    kubeconfig["contexts"] = [kubeconfig["contexts"][0] | {"name": each} for each in ("one", "two")]
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig | {"current-context": "one"}))
    path, environ = tmp_path / "handrail.yaml", {"KUBECONFIG": str(tmp_path / "kubeconfig")}
    asked = UNASKED | {"namespaces": [cluster.namespace], "contexts": ["one", "two"]}
    await asyncio.to_thread(init.run, path, environ, **asked)
    config = load(path, built_in())
    [service] = config.services.values()
    assert service.target.placement.git.path == "web/kustomization.yaml"
    assert config.backends["one"].argocd_namespace == cluster.namespace

    await cluster.apply(cluster.manifest("statefulset/search", replicas=0))
    await asyncio.to_thread(init.add, path, environ, built_in(), ())
    assert list(load(path, built_in()).file.services) == ["web", "search"]
