"""The checker must notice each kind of damage, or the drills prove nothing."""

from copy import deepcopy

import pytest

from benchmarks.drills.end_state import EndState, compare


def pod(name):
    return {
        "kind": "Pod",
        "metadata": {"name": name, "uid": name},
        "spec": {"containers": [{}]},
        "status": {
            "conditions": [{"type": "Ready", "status": "True"}],
            "containerStatuses": [{"imageID": "demo@one", "restartCount": 0}],
        },
    }


BEFORE = [
    {
        "kind": "Deployment",
        "metadata": {"name": "checkout", "uid": "a", "generation": 1},
        "spec": {"replicas": 1, "template": {"spec": {"containers": [{"image": "demo:v1"}]}}},
        "status": {"observedGeneration": 1, "updatedReplicas": 1},
    },
    pod("checkout-a"),
    pod("neighbour-a"),
    {"kind": "Service", "metadata": {"name": "checkout", "uid": "b"}, "spec": {"port": 80}},
]
STATUS = ("status", "containerStatuses", 0)


@pytest.mark.parametrize(
    ("path", "value", "fault"),
    [
        ((0, "spec", "template", "spec", "containers", 0, "image"), "demo:v1@one", None),
        ((0, "spec", "paused"), True, "Deployment/checkout spec.paused changed"),
        ((0, "metadata", "uid"), "z", "Deployment/checkout uid changed"),
        ((0, "status", "updatedReplicas"), 0, "the rollout has not finished"),
        ((1, *STATUS, "imageID"), "demo@two", "a pod does not run v1"),
        ((1, "status", "conditions"), [], "0 of 1 pods are ready, not 1"),
        ((1, "spec", "containers", 0, "env"), [{"name": "A"}], "a pod has the variables ['A'], not []"),
        ((1, "metadata", "uid"), "z", "healthy pods were replaced"),
        ((2, *STATUS, "restartCount"), 1, "the neighbour was disturbed"),
        ((3, "spec", "port"), 81, "Service/checkout spec.port changed"),
    ],
)
def test_damage_is_found(path, value, fault):
    after = holder = deepcopy(BEFORE)
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    found = compare("deployment/checkout", EndState("v1", same_pods=True), "one", BEFORE, after)
    assert found == ([fault] if fault else [])
