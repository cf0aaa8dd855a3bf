"""A world for each of our backends."""

import json
import re
from pathlib import Path

from backends import kubernetes
from backends.demo import DemoPlatform
from backends.git import with_git
from backends.render import BEX, RENDER
from backends.testing import World
from tests.backends.git.remote import Remote
from tests.backends.git.sync import Sync
from tests.backends.render.server import RenderServer, commit
from tests.lab.cluster import Cluster


class DemoWorld(World):
    async def start(self):
        self.platform = DemoPlatform(startup=0.05)
        self.kind = self.platform.kind
        await self.recreate()

    async def truth(self):
        workload = self.platform.workload("shop")
        return workload.live.template.revision, workload.replicas

    async def deploy(self, name):
        self.platform.deploy("shop", revision=name)

    async def scale(self, count):
        self.platform.scale("shop", replicas=count)

    async def read_field(self):
        return self.platform.workload("shop").value_at(self.field)

    async def write_field(self, value):
        self.platform.set_fields("shop", fields={self.field: value})

    async def delete(self):
        self.platform.delete("shop")

    async def recreate(self):
        self.platform.seed("shop", replicas=1, since=self.platform.clock.now())

    def cut_off(self, dead_url):
        self.platform.unreachable = True
        return self.platform


class RenderWorld(World):
    kind, placement = RENDER, {"service_id": "srv-1"}

    async def start(self):
        self.server = await self.stack.enter_async_context(RenderServer(bex=self.kind is BEX))
        self.settings, self.environ = self.server.settings, self.server.environ
        await self.recreate()

    def revision(self, name):
        return commit(name)[:7] if name != "nope" else name

    async def truth(self):
        service = self.server.services["srv-1"]
        self.server.advance(service)
        names = {commit(name): name for name in ("v1", "v2", "v3")}
        return names[service.live.artifact], service.replicas

    async def deploy(self, name):
        self.server.deploy("srv-1", commit(name))

    async def scale(self, count):
        self.server.scale("srv-1", count)

    async def delete(self):
        del self.server.services["srv-1"]

    async def recreate(self):
        self.server.add("srv-1", replicas=1)

    def cut_off(self, dead_url):
        return self.open(url=dead_url)


class BexWorld(RenderWorld):
    kind = BEX


class KubernetesWorld(World):
    kind = kubernetes.KIND

    async def start(self):
        self.cluster = await self.stack.enter_async_context(Cluster())
        self.settings = {"kubeconfig": self.cluster.kubeconfig}
        self.placement = {"namespace": self.cluster.namespace}
        await self.install()

    async def install(self):
        await self.recreate()

    async def truth(self):
        spec = (await self.cluster.get("deployment/shop"))["spec"]
        image = spec["template"]["spec"]["containers"][0]["image"]
        return image.partition("@")[0].rpartition(":")[2], spec["replicas"]

    async def deploy(self, name):
        await self.cluster.set_image("shop", name)

    async def scale(self, count):
        await self.cluster.kubectl("scale", "deployment/shop", f"--replicas={count}")

    async def read_field(self):
        return (await self.cluster.get("deployment/shop"))["metadata"].get("labels", {}).get("team")

    async def write_field(self, value):
        await self.cluster.kubectl("label", "--overwrite", "deployment/shop", f"team={value}")

    async def delete(self):
        await self.cluster.kubectl("delete", "deployment/shop")

    async def recreate(self):
        await self.cluster.create("shop", wait=False)

    def cut_off(self, dead_url):
        config = re.sub(
            r"(server\"?: *\"?)[^\s\"]+", rf"\g<1>{dead_url}", Path(self.cluster.kubeconfig).read_text()
        )
        assert dead_url in config
        (self.folder / "dead").write_text(config)
        return self.open(kubeconfig="dead")


class GitWorld(KubernetesWorld):
    kind = with_git(kubernetes.KIND)

    def kustomization(self, tag="v1", count=1):
        images = f"images:\n- name: {self.cluster.registry}/demo\n  newTag: {tag}\n"
        replicas = f"replicas:\n- {{name: shop, count: {count}}}\n"
        return {"kustomization.yaml": f"resources: [shop.yaml]\n{images}{replicas}"}

    def files(self):
        return {"shop.yaml": json.dumps(self.cluster.manifest("shop")), **self.kustomization()}

    path = "kustomization.yaml"

    async def install(self):
        self.remote = await self.stack.enter_async_context(Remote(self.folder, self.files()))
        self.sync = await self.stack.enter_async_context(Sync(self.remote, self.cluster))
        self.placement["git"] = {**self.remote.source, "path": self.path}
        self.environ = self.remote.environ

    async def deploy(self, name):
        await self.remote.commit(self.kustomization(tag=name))
        await self.sync.now()

    async def scale(self, count):
        await self.remote.commit(self.kustomization(count=count))
        await self.sync.now()

    async def recreate(self):
        await self.sync.now()
