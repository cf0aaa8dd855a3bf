"""The checks whose faults the one-node test cluster cannot be given, and those that must not cry wolf."""

from datetime import UTC, datetime

import pytest

from backends.contract import Cohort, Facts, Inspection, Instance, Observation, Trouble, Version
from backends.kubernetes.causes import CHECKS
from backends.kubernetes.causes.base import SELECTED, SYNC

NOW = datetime(2026, 3, 2, 9, tzinfo=UTC)
APP = {"name": "app", "ports": [{"name": "http", "containerPort": 8080}]}
TEMPLATE = {"metadata": {"labels": {"app": "shop"}}, "spec": {"containers": [APP]}}
CRASH = Trouble(kind="crash", message="exited with code 1", hopeless=True)


def found(objects, sick=()):
    pods = [each["metadata"]["name"] for each in objects.get("Pod", ())]
    instances = tuple(
        Instance(name=n, ready=n not in sick, trouble=CRASH if n in sick else None) for n in pods
    )
    version = Version(revision="v1", artifact="shop:v1", snapshot={"template": TEMPLATE})
    seen = Observation(
        identity="", generation=1, live=Cohort(version=version, desired=2, instances=instances), settled=True
    )
    facts = Facts(service="shop", now=NOW, seen=seen, platform=Inspection(objects=objects))
    return [cause for check in CHECKS for cause in check.find(facts)]


def item(name, spec=None, **conditions):
    listed = [
        {"type": kind, "status": each[0], "reason": each[1], "message": "Told so."}
        for kind, each in conditions.items()
    ]
    return {"metadata": {"name": name, "uid": name}, "spec": spec or {}, "status": {"conditions": listed}}


def pods(*nodes, sick):
    names = {f"shop-{at}": node for at, node in enumerate(nodes)}
    return [
        item(n, {"nodeName": node, "containers": []}, Ready=(str(n not in sick), ""))
        for n, node in names.items()
    ]


@pytest.mark.parametrize(
    ("nodes", "kinds"),
    [(("a", "a", "b"), ["node"]), (("a", "b", "c"), []), (("a", "a", "a"), []), (("a", "a"), [])],
)
def test_a_node_is_at_fault_only_if_it_has_all_the_sick_pods_and_no_other(nodes, kinds):
    sick = ("shop-0", "shop-1")
    assert [each.kind for each in found({"Pod": pods(*nodes, sick=sick)}, sick)] == kinds


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"Ready": ("Unknown", "")}, "is not ready"),
        ({"Ready": ("True", ""), "DiskPressure": ("True", "")}, "has DiskPressure"),
    ],
)
def test_a_sick_node_is_named(state, words):
    [cause] = found({"Pod": pods("a", "b", sick=["shop-0"]), "Node": [item("a", **state)]}, ["shop-0"])
    assert f"Node a {words}" in cause.summary and cause.fixes[0].arguments == {"instance": "shop-0"}


@pytest.mark.parametrize(
    ("least", "reason", "fixes"),
    [(2, "TooManyReplicas", [15]), (10, "TooManyReplicas", []), (2, "TooFewReplicas", [])],
)
def test_an_autoscaler_is_at_its_ceiling_only_if_it_wants_more_and_may_move(least, reason, fixes):
    hpa = item("shop", {"minReplicas": least, "maxReplicas": 10}, ScalingLimited=("True", reason))
    assert [
        each.fixes[0].arguments["replicas"] for each in found({"HorizontalPodAutoscaler": [hpa]})
    ] == fixes


def service(name, *targets, **selector):
    return item(
        name,
        {"selector": selector or {"app": "shop"}, "ports": [{"port": 80, "targetPort": t} for t in targets]},
    )


@pytest.mark.parametrize(
    ("services", "selected", "kinds"),
    [
        ([service("shop", 8080), service("shop-metrics", 9090)], [], []),
        ([service("shop", 8080), service("shop-admin", "admin")], [], ["service-port"]),
        ([service("shop", 8080, app="shop-green")], [{"metadata": {"labels": {"app": "shop-green"}}}], []),
        ([service("shop", 8080, app="shop-green")], [], ["service-selector"]),
        ([service("front", 8080, app="shop", tier="web")], [], ["service-selector"]),
        ([item("shop", {"type": "ExternalName"})], [], []),
    ],
)
def test_services(services, selected, kinds):
    assert [each.kind for each in found({"Service": services, SELECTED: selected})] == kinds


@pytest.mark.parametrize(
    ("ready", "kinds"),
    [(("False", "BuildFailed"), ["sync"]), (("True", ""), []), (("False", "Progressing"), [])],
)
def test_a_stuck_flux_sync(ready, kinds):
    metadata = {"name": "shop", "namespace": "a", "labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}
    objects = [{"kind": "Deployment", "metadata": metadata}, item("apps", Ready=ready)]
    assert [each.kind for each in found({SYNC: objects})] == kinds
