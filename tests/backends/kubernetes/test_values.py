"""Where `set` writes, when several sources could supply the value."""

import pytest

from backends.contract import Refused
from tests.backends.kubernetes.rig import NO_NODE
from tests.backends.kubernetes.test_foresight import MOUNT, SET, volume

FIRST, SECOND = {"configMap": {"name": "first"}}, {"configMap": {"name": "second"}}
SECRET = {"secret": {"name": "db"}}


async def test_the_source_that_wins_in_the_pod_is_the_one_that_is_set(cluster, rig):
    def projected(name, *sources):
        return cluster.manifest(name, container=MOUNT, pod=volume(projected={"sources": sources}) | NO_NODE)

    over = {"name": "over", "mountPath": "/data/MODE", "subPath": "MODE"}
    volumes = [{"name": "data", **FIRST}, {"name": "over", **SECOND}]
    optional = {"configMapKeyRef": {"name": "absent", "key": "MODE", "optional": True}}
    backed = {
        "env": [{"name": "MODE", "valueFrom": optional}],
        "envFrom": [{"configMapRef": {"name": "second"}}],
    }
    await cluster.kubectl("create", "secret", "generic", "db", "--from-literal=MODE=a")
    await cluster.apply(
        *(cluster.config_map(name, MODE="a") for name in ("first", "second")),
        projected("maps", FIRST, SECOND),
        projected("early", SECRET, SECOND),
        projected("late", FIRST, SECRET),
        cluster.manifest(
            "over",
            container={"volumeMounts": [over, *MOUNT["volumeMounts"]]},
            pod={"volumes": volumes} | NO_NODE,
        ),
        cluster.manifest("backed", container=backed, pod=NO_NODE),
    )
    for name in ("maps", "early", "over", "backed"):
        plan = await rig.service(name).prepare(SET)
        assert plan.steps[0].description == "Set MODE of ConfigMap second", name
    with pytest.raises(Refused, match="takes MODE from Secret db"):
        await rig.service("late").prepare(SET)


async def test_a_workload_that_updates_on_delete_is_not_said_to_restart(cluster, rig):
    options = {"container": {"envFrom": [{"configMapRef": {"name": "app"}}]}, "pod": NO_NODE}
    manifest = cluster.manifest("statefulset/db", spec={"updateStrategy": {"type": "OnDelete"}}, **options)
    await cluster.apply(cluster.config_map("app", MODE="a"), manifest)
    notes = " ".join((await rig.service("db", workload="statefulset/db").prepare(SET)).notes)
    assert "No pod of StatefulSet db is replaced" in notes and "is restarted" not in notes
