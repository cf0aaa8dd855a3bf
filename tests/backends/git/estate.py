"""A repository and the real cluster, with no controller between them. Pods are never scheduled."""

import json
from contextlib import AsyncExitStack
from dataclasses import replace

import yaml

from backends import kubernetes
from backends.contract import Target
from backends.git import with_git
from backends.testing import apply
from tests.backends.git.remote import Remote
from tests.backends.kubernetes.rig import NO_NODE, host

KIND = with_git(kubernetes.KIND)
CHART = "apiVersion: v2\nname: shop\nversion: 1.0.0\n"


def text_of(*objects):
    return yaml.safe_dump_all(json.loads(json.dumps(objects)), sort_keys=False, width=1000)


class Estate(AsyncExitStack):
    def __init__(self, cluster, folder):
        super().__init__()
        self.cluster, self.folder = cluster, folder
        self.repository = f"{cluster.registry}/demo"

    def workload(self, name, tag="v1", metadata=None, **options):
        manifest = self.cluster.manifest(name, tag, **{"pod": NO_NODE} | options)
        return manifest | {"metadata": {"name": name, **(metadata or {})}}

    def kustomization(self, *resources, tag="v1"):
        return f"resources: [{', '.join(resources)}]\nimages:\n- name: {self.repository}\n  newTag: {tag}\n"

    async def start(self, files, *live, environ=None):
        self.remote = await self.enter_async_context(Remote(self.folder, files))
        await self.cluster.apply(*live or [self.workload("shop")])
        settings = KIND.settings(kubeconfig=self.cluster.kubeconfig, argocd_namespace=self.cluster.namespace)
        self.backend = KIND.open(settings, replace(host(), environ=self.remote.environ | (environ or {})))
        self.push_async_callback(self.backend.close)

    def target(self, path, service="shop", workload=None, **git):
        source = {**self.remote.source, "path": path, **git}
        placement = KIND.placement(namespace=self.cluster.namespace, workload=workload, git=source)
        return Target(service, "production", placement)

    def bind(self, path, service="shop", **git):
        return self.backend.bind(self.target(path, service, **git))

    async def commit(self, path, change, service="shop", **git):
        """The plan, and the file afterwards."""
        binding = self.bind(path, service, **git)
        plan = await binding.prepare(change)
        self.receipts = await apply(binding, plan)
        return plan, await self.remote.read(path)


def named(plan):
    return [each.name.partition(" in ")[0] for each in plan.also if not each.anonymous]


def said(plan):
    return "\n".join((*plan.warnings, *plan.notes))
