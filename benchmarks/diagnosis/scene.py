"""One generated workload on the real cluster, with what people and CI do to it."""

import asyncio
from dataclasses import dataclass, field
from random import Random

from backends.kubernetes.permissions import role_rules
from tests.end_to_end.rig import PATIENCE
from tests.lab.cluster import Cluster, eventually

# NEEDS and UPSTREAM come from a Secret, which stands for the world outside: Handrail cannot see it change.
START = """
[ -e /etc/app/MODE ] && MODE=$(cat /etc/app/MODE)
echo "INFO: starting in $HOSTNAME"; echo "ERROR: no cache at /var/cache/$$, going on without"
[ "$MODE" = fast ] && { echo "FATAL: MODE is not one of safe or slow"; echo "shutting down"; exit 1; }
[ "$UPSTREAM" = down ] && { echo "panic: dial tcp 10.0.0.9:5432: refused"; echo "goroutine 1:"; exit 2; }
dd if=/dev/zero of=/dev/null bs=${NEEDS}M count=1 2>/dev/null || exit 137
"""
SERVE = """
[ "$TAG" = v3 ] && for n in 1 2 3 4; do echo "ERROR: order $n has no price"; done
exec /bin/app
"""
RUN = '[ "$TAG" != crash ] || { echo "FATAL: DATABASE_URL is not set"; exit 1; }'
NAMES = ("checkout", "ledger", "media-api", "orders-v2", "auth")
MEMORY = 48  # Mi, of which the app needs 24


@dataclass
class Scene:
    cluster: Cluster
    dice: Random
    kind: str
    world: object = None
    past: list = field(default_factory=list)

    def __post_init__(self):
        pick = self.dice.choice
        self.name, self.container = pick(NAMES), pick(("app", "server"))
        self.replicas = 1 if self.kind in ("daemonset", "cronjob") else pick((1, 2, 2, 3))
        self.reads = pick(("envFrom", "key", "volume"))
        self.sidecar = self.kind != "cronjob" and self.dice.random() < 0.3
        self.workload, self.kubectl, self.tag = f"{self.kind}/{self.name}", self.cluster.kubectl, "v1"

    def __str__(self):
        sidecar = ", a sidecar" * self.sidecar
        return (
            f"{self.kind} × {self.replicas}, config by {self.reads}{sidecar}; "
            f"{', '.join(self.past) or 'no past'}"
        )

    def _app(self):
        source = {"name": self.name}
        app = {
            "name": self.container,
            "command": ["sh", "-c", START + (RUN if self.kind == "cronjob" else SERVE)],
            "resources": {"limits": {"memory": f"{MEMORY}Mi"}},
            "envFrom": [{"secretRef": {"name": "outside"}}]
            + [{"configMapRef": source}] * (self.reads == "envFrom"),
        }
        if self.reads == "key":
            app["env"] = [{"name": "MODE", "valueFrom": {"configMapKeyRef": source | {"key": "MODE"}}}]
        if self.reads == "volume":
            app["volumeMounts"] = [{"name": "config", "mountPath": "/etc/app"}]
        return app

    async def build(self):
        cluster, name = self.cluster, self.name
        if self.kind == "cronjob":
            manifest = cluster.cron_job(name)
            pod = manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]
        else:
            manifest = cluster.manifest(self.workload, replicas=self.replicas)
            pod = manifest["spec"]["template"]["spec"]
        pod["containers"][0] |= self._app()
        pod["volumes"] = [{"name": "config", "configMap": {"name": name}}] * (self.reads == "volume")
        if self.sidecar:
            proxy = {"name": "proxy", "image": f"{cluster.registry}/pause:1"}
            pod["containers"].insert(
                self.dice.randrange(2), proxy | {"resources": {"limits": {"memory": "8Mi"}}}
            )
        rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "bot"}}
        subject = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
        await cluster.apply(
            rbac | {"kind": "Role", "rules": role_rules()},
            rbac | {"kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "bot"}, "subjects": [subject]},
            cluster.config_map(name, MODE="safe", BANNER="hello"),
            self._outside(),
            manifest,
            *(() if self.kind == "cronjob" else self._around()),
        )

    def _outside(self, **changes):
        data = {"NEEDS": "24", "UPSTREAM": "up"} | changes
        return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "outside"}, "stringData": data}

    def _around(self):
        """Each is sound, or is wrong in a way that is not this service's."""
        others = [
            self.ingress(self.name, self.name),
            self.ingress("docs", "handbook"),
            self.cluster.service(f"{self.name}-canary", {self.cluster.label: self.name, "track": "canary"}),
            self.cluster.service("retired", {self.cluster.label: "retired"}),
            self.budget("spare", maxUnavailable=1),
        ]
        return [self.cluster.service(self.name), *(each for each in others if self.dice.random() < 0.4)]

    def ingress(self, name, service):
        spec = {"defaultBackend": {"service": {"name": service, "port": {"number": 80}}}}
        return {
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": {"name": name},
            "spec": spec,
        }

    def budget(self, name, **rule):
        spec = {"selector": {"matchLabels": {self.cluster.label: self.name}}} | rule
        return {
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": name},
            "spec": spec,
        }

    async def outside(self, **changes):
        await self.cluster.apply(self._outside(**changes))

    async def edit(self, *, pod=None, metadata=None, **app):
        spec = {"containers": [{"name": self.container} | app]} | (pod or {})
        patch = {"spec": {"template": {"metadata": metadata or {}, "spec": spec}}}
        await self.cluster.patch(
            self.workload, {"spec": {"jobTemplate": patch}} if self.kind == "cronjob" else patch
        )

    async def release(self, tag):
        self.tag = tag
        await self.edit(image=self.cluster.image(tag))

    async def configure(self, **data):
        await self.cluster.patch(f"configmap/{self.name}", {"data": data})

    async def restart(self):
        await self.kubectl("rollout", "restart", self.workload)

    async def scale(self, count):
        self.replicas = count
        await self.kubectl("scale", self.workload, f"--replicas={count}")

    async def run(self):
        job = f"run-{self.dice.getrandbits(24):06x}"
        await self.kubectl("create", "job", job, f"--from={self.workload}")

        async def ended():
            return (await self.cluster.get(f"job/{job}"))["status"].get("conditions", [])[1:]

        await eventually(ended, PATIENCE, every=1.5)

    async def pods(self):
        return [
            each
            for each in (await self.cluster.get("pods"))["items"]
            if "deletionTimestamp" not in each["metadata"]
        ]

    async def until(self, holds):
        """Until some pod shows it."""

        async def look():
            return any(map(holds, await self.pods()))

        await eventually(look, PATIENCE, every=1.5)

    async def serves(self):
        """It rolls out, and serves for what stands for the minutes between real changes."""
        await (self.run() if self.kind == "cronjob" else self.cluster.ready(self.workload, PATIENCE))
        await asyncio.sleep(1)
        await self.world.recorded(self.tag, "stable", service=self.name)

    async def is_well(self):
        """By the cluster alone: its last run has completed, or it has rolled out and stays ready."""
        if self.kind == "cronjob":
            jobs = (await self.cluster.get("jobs"))["items"]
            return bool(
                max(jobs, key=lambda job: job["metadata"]["creationTimestamp"])["status"].get("succeeded")
            )
        await self.cluster.ready(self.workload, 40)
        looks = []
        for pause in (3, 0):
            pods = await self.pods()
            looks.append(
                [
                    (s["ready"], s["restartCount"])
                    for pod in pods
                    for s in pod["status"].get("containerStatuses", ())
                ]
            )
            await asyncio.sleep(pause)
        return bool(looks[0]) and looks[0] == looks[1] and all(ready for ready, _ in looks[0])


async def new_release(scene):
    await scene.release("v2")


async def new_variable(scene):
    await scene.edit(env=[{"name": "GREETING", "value": "hello"}])


async def new_annotation(scene):
    await scene.edit(metadata={"annotations": {"team": "payments"}})


async def more_memory(scene):
    await scene.edit(resources={"limits": {"memory": f"{MEMORY + 8}Mi"}})


async def new_banner(scene):
    await scene.configure(BANNER="welcome")


async def one_more_pod(scene):
    if scene.kind in ("deployment", "statefulset"):
        await scene.scale(scene.replicas + 1)


INNOCENT = (new_release, new_variable, new_annotation, more_memory, new_banner, one_more_pod)
