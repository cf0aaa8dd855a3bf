"""A card names what the platform will delete, and what Git cannot bring back is refused."""

from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.backends.kubernetes.rig import NO_NODE
from tests.end_to_end.rig import on_cluster

TYPED = "The approver types the service's name."


async def test_a_scale_that_deletes_volume_claims_needs_the_name_typed(cluster, tmp_path):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    spec = {
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
        "podManagementPolicy": "Parallel",
    }
    await cluster.create("statefulset/checkout", replicas=2, spec=spec, wait=False)
    async with on_cluster(cluster, tmp_path) as world:
        await world.start(services={"checkout": {"workload": "statefulset/checkout"}})
        down = (await world.card("scale checkout to 1 for 1h")).text
        assert "Kubernetes deletes the volume claim data-checkout-1 and its data" in down and TYPED in down
        up = (await world.card("scale checkout to 4 for 1h")).text
        assert "is put back, Kubernetes deletes the volume claims data-checkout-2, data-checkout-3" in up
        assert TYPED in up and TYPED not in (await world.card("scale checkout to 3")).text
        retain = {"spec": {"persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}}}
        await cluster.patch("statefulset/checkout", retain)
        assert "volume claim" not in (await world.card("scale checkout to 1")).text


async def test_a_commit_is_refused_unless_its_sync_brings_what_the_pods_lack(cluster, tmp_path):
    def reading(name):
        return cluster.manifest(name, pod=NO_NODE, container={"envFrom": [{"configMapRef": {"name": name}}]})

    workloads = [reading("checkout"), reading("search")]
    await cluster.apply(*workloads)
    files = {"apps.yaml": text_of(*workloads, cluster.config_map("search", MODE="a"))}
    async with Remote(tmp_path, files) as remote, on_cluster(cluster, tmp_path) as world:
        world.environ, git = remote.environ, {"git": {**remote.source, "path": "apps.yaml"}}
        await world.start(services={"checkout": git, "search": git})
        for words in ("deploy checkout v2 to production", "scale checkout to 2"):
            refusal = await world.ask(words)
            assert "ConfigMap checkout, which" in refusal.text and "approve" not in refusal.action_ids
        assert "only if the sync brings it back" in (await world.card("deploy search v2 to production")).text
