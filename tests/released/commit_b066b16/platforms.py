"""The workloads of the backends' fixture, on Kubernetes, in Git and on Render, as they are at its start.

The history and the tests both begin from here. A change to a workload would make the stored plans stale.
"""

import json
import shutil
from contextlib import AsyncExitStack

from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.backends.render.server import RenderServer

PATH = "kustomization.yaml"
DEPLOYMENTS = ("checkout", "search", "mailer", "storefront", "images")
RULES = {
    "mailer": {"settings": {"BATCH": {"min": 1, "max": 500}}},
    "storefront": {"settings": {"NEW_CART": [True, False]}},
    "images": {"resources": {"memory": {"max": "1Gi"}}},
    "invoices": {"workload": "cronjob/invoices"},
}


def on_render(server):
    """The local values of the one Render service."""
    created = server.services["srv-1"].created
    return {"render": server.url, "render's service": f"srv-1 {created.isoformat()}"}


class Platforms(AsyncExitStack):
    def __init__(self, world, cluster):
        super().__init__()
        self.world, self.cluster = world, cluster

    async def start(self):
        world, cluster = self.world, self.cluster
        options = {
            "mailer": {"container": {"envFrom": [{"configMapRef": {"name": "mail"}}]}},
            "storefront": {"env": {"NEW_CART": "true"}},
        }
        await cluster.apply(
            cluster.config_map("mail", BATCH="100"),
            cluster.cron_job("invoices"),
            *(cluster.manifest(name, **options.get(name, {})) for name in DEPLOYMENTS),
        )
        files = {"shop.yaml": json.dumps(cluster.manifest("shop")), **self.kustomization(1)}
        self.remote = await self.enter_async_context(Remote(world.folder, files))
        self.sync = await self.enter_async_context(Sync(self.remote, cluster))
        self.render = await self.enter_async_context(RenderServer(clock=world.clock))
        self.render.add("srv-1")
        # The config names these by relative paths, so that the fixture holds no path of this machine.
        shutil.copy(cluster.kubeconfig, world.folder / "kubeconfig")
        (world.folder / "docker.json").write_text("{}")
        world.environ |= self.remote.environ | self.render.environ
        self.push_async_callback(world.stop)
        await self.ready()

    async def ready(self):
        await self.cluster.kubectl("rollout", "status", "deployment", "--timeout=120s")

    def kustomization(self, replicas):
        images = f"images:\n- name: {self.cluster.registry}/demo\n  newTag: v1\n"
        return {PATH: f"resources: [shop.yaml]\n{images}replicas:\n- {{name: shop, count: {replicas}}}\n"}

    def config(self):
        namespace, files = (
            self.cluster.namespace,
            {"kubeconfig": "kubeconfig", "docker_config": "docker.json"},
        )
        here = {"only_in": ["production"], "backend": "cluster", "namespace": namespace}
        return {
            "backends": {
                "cluster": {"kind": "kubernetes", "argocd_namespace": namespace, **files},
                "render": {"kind": "render", **self.render.settings, "poll_seconds": 0.2},
            },
            "defaults": {"backend": "main", "verify": {"timeout": "2m", "stable_after": "1s"}},
            "services": {
                **{name: here | RULES.get(name, {}) for name in (*DEPLOYMENTS, "invoices")},
                "shop": here | {"git": {**self.remote.source, "path": PATH}},
                "payments-api": {"only_in": ["production"], "backend": "render", "service_id": "srv-1"},
            },
        }

    async def objects(self):
        found = (await self.cluster.get("deployments,cronjobs,configmaps"))["items"]
        named = {f"{each['kind'].lower()}/{each['metadata']['name']}": each for each in found}
        return {name: each for name, each in named.items() if name != "configmap/kube-root-ca.crt"}

    async def local(self):
        """What differs from run to run, by name."""
        cluster, objects = self.cluster, await self.objects()
        found = {name: each["metadata"]["uid"] for name, each in objects.items()}
        found |= {tag: await cluster.digest(tag) for tag in ("v1", "v2")}
        for name in (PATH, "shop.yaml"):
            found[name] = (await self.remote.git("rev-parse", f"main:{name}")).strip()
        return found | {
            "namespace": cluster.namespace,
            "registry": cluster.registry,
            "git": self.remote.moved_to,
            "tip": (await self.remote.git("rev-parse", "main")).strip(),
            "config order": f'"order":{objects["configmap/mail"]["metadata"]["resourceVersion"]},',
            **on_render(self.render),
        }
