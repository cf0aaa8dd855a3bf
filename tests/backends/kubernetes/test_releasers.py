"""What counts as Flagger's copy of a pod template, and which pods a Rollout keeps on purpose."""

import copy

import pytest

from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.templates import patched


def template(suffix="", host="db"):
    app = {
        "name": "app",
        "env": [{"name": "HOST", "value": host}],
        "envFrom": [{"secretRef": {"name": f"keys{suffix}"}}],
    }
    spread = {"labelSelector": {"matchLabels": {"app": f"web{suffix}"}}}
    spec = {
        "containers": [app],
        "volumes": [{"name": "config", "configMap": {"name": f"web{suffix}"}}],
        "topologySpreadConstraints": [spread],
    }
    annotations = {"flagger-id": "1"} if suffix else {"kustomize.toolkit.fluxcd.io/checksum": "2"}
    return {"metadata": {"labels": {"app": f"web{suffix}"}, "annotations": annotations}, "spec": spec}


@pytest.mark.parametrize(
    ("edit", "same"),
    [
        ({}, True),
        ({"metadata": {"annotations": {"team": "a"}}}, False),
        ({"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "2027"}}}, False),
        ({"metadata": {"labels": {"tier": "web"}}}, False),
        ({"spec": {"nodeSelector": {"pool": "big"}}}, False),
        ({"spec": {"volumes": [{"name": "config", "configMap": {"name": "other"}}]}}, False),
    ],
)
def test_any_field_of_the_template_makes_a_release_for_flagger(edit, same):
    assert RELEASERS["Canary"].same(template("-primary"), patched(template(), edit)) == same


def test_a_value_that_ends_like_flaggers_copies_is_still_a_change():
    assert not RELEASERS["Canary"].same(template("-primary", host="db-primary"), template(host="db"))


def test_a_daemon_set_that_flagger_has_put_to_rest_has_the_same_template():
    awake = {"spec": {"template": template()}}
    resting = copy.deepcopy(awake)
    resting["spec"]["template"]["spec"]["nodeSelector"] = {"flagger.app/scale-to-zero": "true"}
    kind = WORKLOAD_KINDS["DaemonSet"]
    assert kind.template(resting) == kind.template(awake)


@pytest.mark.parametrize(
    ("strategy", "status", "standby"),
    [
        ("blueGreen", {"stableRS": "new", "blueGreen": {"activeSelector": "new"}}, ["old"]),
        ("blueGreen", {"stableRS": "new", "blueGreen": {"activeSelector": "old"}}, []),
        ("blueGreen", {"stableRS": "old", "blueGreen": {"activeSelector": "new"}}, []),
        ("blueGreen", {"stableRS": "old", "abort": True}, []),
        ("blueGreen", {"stableRS": "old", "abort": True, "abortedAt": "2027-01-01T00:00:00Z"}, ["new"]),
        ("canary", {"stableRS": "new"}, []),
    ],
)
def test_which_pods_of_a_rollout_are_on_standby(strategy, status, standby):
    rollout = {"spec": {"strategy": {strategy: {}}}, "status": {"currentPodHash": "new", **status}}
    sets = {name: {"metadata": {"labels": {"rollouts-pod-template-hash": name}}} for name in ("old", "new")}
    assert [
        name for name, each in sets.items() if WORKLOAD_KINDS["Rollout"].is_standby(rollout, each)
    ] == standby
