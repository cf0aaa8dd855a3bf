"""Which quotas cover a pod, and what sizes it has, on written objects."""

from decimal import Decimal

import pytest

from backends.kubernetes.foresight import fit, quotas
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.pod_sizes import of_a_pod


def pod(resources=None, **spec):
    return {"spec": {"containers": [{"name": "app", "resources": resources or {}}], **spec}}


def of_class(operator, *values):
    term = {"scopeName": "PriorityClass", "operator": operator, "values": values}
    return {"scopeSelector": {"matchExpressions": [term]}}


SIZED = {"limits": {"memory": "64Mi"}}
SHARED = {"spec": pod()["spec"] | {"resources": SIZED}}


@pytest.mark.parametrize(
    ("spec", "subject", "covered"),
    [
        ({}, pod(), True),
        ({"scopes": ["NotBestEffort"]}, pod(SIZED), True),
        ({"scopes": ["NotBestEffort"]}, SHARED, True),
        ({"scopes": ["NotBestEffort"]}, pod(), False),
        ({"scopes": ["BestEffort", "NotTerminating"]}, pod(), True),
        ({"scopes": ["BestEffort", "NotTerminating"]}, pod(activeDeadlineSeconds=5), False),
        (of_class("In", "high"), pod(priorityClassName="high"), True),
        (of_class("NotIn", "high"), pod(priorityClassName="high"), False),
        (of_class("DoesNotExist"), pod(priorityClassName="high"), False),
        (of_class("In", "high"), pod(), None),
        (of_class("In", "high") | {"scopes": ["Terminating"]}, pod(), False),
        ({"scopes": ["OfALaterKubernetes"]}, pod(), None),
    ],
)
def test_which_pods_a_scoped_quota_covers(spec, subject, covered):
    assert quotas.covers({"spec": spec}, subject) is covered


def test_a_pods_own_limit_counts_in_place_of_its_containers():
    both = {"spec": pod({"requests": {"memory": "16Mi"}})["spec"] | {"resources": SIZED}}
    sizes = [of_a_pod(each, side, "memory") for each in (SHARED, both) for side in ("requests", "limits")]
    assert sizes == [Decimal(each * 2**20) for each in (64, 64, 16, 64)]


def test_a_broken_ratio_is_told_with_its_values_and_a_next_step():
    rule = {"type": "Container", "maxLimitRequestRatio": {"cpu": "2"}}
    ranges = [{"metadata": {"name": "caps"}, "spec": {"limits": [rule]}}]
    subject = pod({"requests": {"cpu": "200m"}, "limits": {"cpu": "800m"}})
    words = fit.refusal(list(fit._outside_ranges(ranges, subject)))
    assert "a request of 200m and a limit of 800m" in words and "or change the LimitRange, then" in words


@pytest.mark.parametrize(
    ("nodes", "unavailable", "stops"), [(1, 1, True), (1, 0, False), (2, 1, False), (0, 1, False)]
)
def test_a_daemon_sets_only_pod_is_an_outage(nodes, unavailable, stops):
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": unavailable}}
    workload = {"spec": {"updateStrategy": strategy}, "status": {"desiredNumberScheduled": nodes}}
    assert bool(WORKLOAD_KINDS["DaemonSet"].why_all_stop(workload)) == stops


def test_containers_must_fit_the_size_of_their_pod():
    subject = {"spec": pod({"requests": {"memory": "128Mi"}})["spec"] | {"resources": SIZED}}
    (misfit,) = fit._outside_its_pod(subject)
    assert "a memory limit of 64Mi, and its containers would take 128Mi" in misfit.fact
    assert not list(fit._outside_its_pod(SHARED))
