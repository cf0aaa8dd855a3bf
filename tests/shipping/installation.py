"""The chart and the real image on the test cluster, with the sandbox as Slack.

This runs inside the cluster's network. A sidecar makes the loopback servers that a test started appear on
the pod's own loopback, at the same ports.
"""

import asyncio
import json
import os
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from tests.end_to_end.rig import ERROR_RATE, ClusterWorld
from tests.lab.cluster import Cluster, CommandFailed, eventually
from tests.shipping import relay
from tests.world import merged

CHART = Path(__file__).parents[2] / "manifests/chart"
NODE = "10.244.0.1"


class Installation(ClusterWorld):
    """`home` is the bot's namespace, and `cluster` that of its services."""

    def __init__(self, home, cluster, folder, stack, database):
        super().__init__(cluster, folder)
        self.home, self._stack, self.database = home, stack, database
        self.ports = [urlsplit(url).port for url in (f"//{cluster.registry}", cluster.prometheus)]
        self.values = {"existingSecret": "tokens", "rbac": {"namespaces": [cluster.namespace]}}
        self.settings["backends"] = {"main": {"kind": "kubernetes"}}
        self.settings = merged(
            self.settings,
            {"models": {"embedded": {"enabled": True}}, "defaults": {"verify": {"error_rate": ERROR_RATE}}},
        )

    async def install(self, *, released=False, wait=True):
        home = self.home
        await home.kubectl(
            "label", "namespace", home.namespace, "pod-security.kubernetes.io/enforce=restricted"
        )
        secret = self.slack.environment | {"HANDRAIL_AUDIT_KEY": "audit-key-for-tests"} | self.environ
        if self.database:
            secret["HANDRAIL_DATABASE_URL"] = self.database
            self.ports.append(urlsplit(self.database).port)
            self.values = {"database": {"kind": "postgresql"}, "replicas": 2} | self.values
        else:
            self.values = {"database": {"sqlite": {"storageClass": home.namespace}}} | self.values
            await home.apply(self._volume())
            self._stack.push_async_callback(home.kubectl, "delete", "pv", home.namespace, "--wait=false")
        await home.apply(
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "tokens"}, "stringData": secret}
        )
        await self._helm("install", released, "--set", "replicas=0")
        await home.patch(
            "handrail", {"spec": {"template": {"spec": {"initContainers": [await self._sidecar()]}}}}
        )
        await self.upgrade(released=released, wait=wait)

    async def upgrade(self, *, released=False, wait=True):
        await self._helm("upgrade", released)
        if wait:
            await self.running("released" if released else "current")

    async def running(self, tag):
        wanted = [f"{self.home.registry}/handrail:{tag}"] * self.values.get("replicas", 1)

        async def only_those():
            return [pod["spec"]["containers"][0]["image"] for pod in await self.pods()] == wanted

        await self.home.ready("handrail", timeout=240)
        await eventually(only_those, 90, every=1)
        await self.slack.connected(len(wanted), timeout=30)

    async def pods(self):
        return (await self.home.get("pods"))["items"]

    async def run(self, *command):
        return await self.home.kubectl("exec", "deploy/handrail", "-c", "handrail", "--", *command)

    async def log(self):
        names = [pod["metadata"]["name"] for pod in await self.pods()]
        return "".join([await self.home.kubectl("logs", name, "-c", "handrail") for name in names])

    async def audit(self):
        return [json.loads(line) for line in (await self.run("handrail", "audit", "export")).splitlines()]

    async def doctor(self):
        """Every finding, also when some fail."""
        return json.loads(await self.run("sh", "-c", "handrail doctor --json; true"))["findings"]

    async def _helm(self, command, released, *more):
        image = {"repository": f"{self.home.registry}/handrail", "tag": "released" if released else "current"}
        values = self.values | {"image": image | {"pullPolicy": "Always"}, "config": self.settings}
        (path := self.folder / "values.json").write_text(json.dumps(values))
        chart = Path(os.environ["HANDRAIL_TEST_RELEASED"], "manifests/chart") if released else CHART
        await self.home.helm(command, "handrail", chart, "--values", path, *more)

    def _volume(self):
        """The test cluster has no provisioner."""
        (path := self.folder / "volume").mkdir()
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        return {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": self.home.namespace},
            "spec": {
                "storageClassName": self.home.namespace,
                "capacity": {"storage": "5Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": str(path)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            },
        }

    async def _sidecar(self):
        pairs = []
        for port in (*self.ports, urlsplit(self.slack.api_url).port):
            server = await relay.listen((NODE, 0), ("127.0.0.1", port))
            self._stack.callback(server.close)
            pairs.append(f"127.0.0.1:{port}={NODE}:{server.sockets[0].getsockname()[1]}")
        listening = ["python", "-c", f"import socket; socket.create_connection(('127.0.0.1', {port}))"]
        return {
            "name": "relay",
            "image": f"{self.home.registry}/handrail:current",
            "restartPolicy": "Always",
            "command": ["timeout", "1h", "python", "-c", Path(relay.__file__).read_text(), *pairs],
            "startupProbe": {"exec": {"command": listening}, "periodSeconds": 1, "failureThreshold": 60},
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        }


@asynccontextmanager
async def installation(folder, database=None):
    async with AsyncExitStack() as stack:
        home, cluster = [await stack.enter_async_context(Cluster()) for _ in range(2)]
        made = Installation(home, cluster, folder, stack, database)
        await stack.enter_async_context(made.slack)
        try:
            yield made
        finally:
            try:
                print(await made.log())
            except CommandFailed as error:
                print(error)
            await home.kubectl("delete", "deployment", "--all", "--cascade=foreground")
            await asyncio.sleep(0.5)  # for the relays to see their connections end
        assert not made.slack.violations
