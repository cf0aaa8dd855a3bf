"""The estate in a namespace of the test cluster, on real time. Outside writes are kubectl's."""

import asyncio
import json
from contextlib import asynccontextmanager

from tests.end_to_end.rig import PATIENCE, ClusterWorld
from tests.lab.cluster import Cluster, eventually
from tests.simulation.estate import APPS, BAD_IMAGE, CONFIG_MAP, GROUP, HASH, JOB, STABLE_AFTER, START, Field
from tests.simulation.pace import REAL


class OnCluster:
    quiet, patience, pace = 2, PATIENCE, REAL

    def __init__(self, world, cluster):
        self.world, self._cluster = world, cluster

    async def read(self):
        found = {}
        for item in (await self._cluster.get("deployments,cronjobs,configmaps"))["items"]:
            if (owner := item["metadata"]["name"]) in (*APPS, JOB, CONFIG_MAP):
                found |= {Field(owner, name): value for name, value in _values(item).items()}
        return found

    async def write(self, tool, owner, values):
        """One patch of one object, under the tool's name, which is all that Kubernetes keeps of it."""
        container = {"name": "app"}
        if image := values.get("image"):
            container["image"] = self._cluster.image(image)
        if memory := values.get("memory"):
            container["resources"] = {"limits": {"memory": memory}}
        if env := [{"name": name, "value": values[name]} for name in ("MODE", HASH) if name in values]:
            container["env"] = env
        spec = {"template": {"spec": {"containers": [container]}}} if len(container) > 1 else {}
        if owner == CONFIG_MAP:
            kind, patch = "configmap", {"data": values}
        elif owner == JOB:
            suspend = {"suspend": values["suspended"]} if "suspended" in values else {}
            kind, patch = "cronjob", {"spec": suspend | ({"jobTemplate": {"spec": spec}} if spec else {})}
        else:
            count = {"replicas": values["replicas"]} if "replicas" in values else {}
            kind, patch = "deployment", {"spec": spec | count}
        await self._cluster.kubectl("patch", kind, owner, f"--field-manager={tool}", "-p", json.dumps(patch))

    async def pod(self, service):
        return (await self._cluster.pods(service))[0]["metadata"]["name"]

    async def settle(self):
        """Wait for every rollout that can end."""

        async def rolled_out():
            return all(map(_is_rolled_out, (await self._cluster.get("deployments"))["items"]))

        await eventually(rolled_out, PATIENCE, every=1)

    async def pause(self, seconds):
        await asyncio.sleep(seconds)

    skip = pause  # the cluster stamps its objects by its own clock, so the bot's must not run ahead


def _values(item):
    if item["kind"] == "ConfigMap":
        return item["data"]
    spec = item["spec"]
    [app] = spec.get("jobTemplate", item)["spec"]["template"]["spec"]["containers"]
    image = {"image": app["image"].partition("@")[0].rpartition(":")[2]}
    if item["kind"] == "CronJob":
        return image | {"suspended": spec["suspend"]}
    env = {each["name"]: each["value"] for each in app["env"]}
    return image | env | {"memory": app["resources"]["limits"]["memory"], "replicas": spec["replicas"]}


def _is_rolled_out(deployment):
    status, values = deployment["status"], _values(deployment)
    counts = {status.get(name, 0) for name in ("replicas", "updatedReplicas", "readyReplicas")}
    is_seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return is_seen and (values["image"] == BAD_IMAGE or counts == {values["replicas"]})


@asynccontextmanager
async def on_cluster(folder):
    async with Cluster(scraped=False) as cluster:

        def app(service):
            first = {field.name: value for field, value in START.items() if field.owner == service}
            container = {
                "envFrom": [{"configMapRef": {"name": CONFIG_MAP}}],
                "resources": {"requests": {"memory": "16Mi"}, "limits": {"memory": first["memory"]}},
            }
            env = {name: first[name] for name in ("MODE", HASH)}
            # All new pods start at once, so that a rollout fits into a step.
            spec = {"strategy": {"rollingUpdate": {"maxSurge": "100%", "maxUnavailable": 0}}}
            return cluster.manifest(
                service, replicas=first["replicas"], env=env, container=container, spec=spec
            )

        config = cluster.config_map(CONFIG_MAP, POOL=START[Field(CONFIG_MAP, "POOL")])
        objects = (config, *map(app, APPS), cluster.cron_job(JOB))
        for each in objects:
            each["metadata"] |= {
                "labels": {"app.kubernetes.io/managed-by": "Helm"},
                "annotations": {"meta.helm.sh/release-name": GROUP},
            }
        await cluster.apply(*objects)
        world = ClusterWorld(cluster, folder)
        world.settings.pop("metrics", None)
        world.settings["defaults"] = {"charts": False, "verify": {"hold": "1s", "timeout": "90s"}}
        stage = OnCluster(world, cluster)
        await stage.settle()
        await stage.pause(REAL.minute * STABLE_AFTER)  # as the simulated first release is stable too
        yield stage
