"""The backend on the test cluster, driven as the workflow drives it."""

import json
import secrets
from datetime import timedelta
from pathlib import Path

from backends.contract import Attempt, Host, Prepared, SystemClock, Target
from backends.kubernetes import KIND
from backends.kubernetes.objects import Ref
from tests.lab.cluster import eventually


class AheadClock(SystemClock):
    """Real time, plus what a test chooses to skip."""

    ahead = timedelta()

    def now(self):
        return super().now() + self.ahead


def host(environ=None, folder=".", seen=None):
    return Host(AheadClock(), environ or {}, Path(folder), (seen if seen is not None else set()).add)


def attempt(record=None):
    async def keep(intent):
        intents.append(json.loads(json.dumps(intent)))
        if record:
            await record(intent)

    intents = []
    return Attempt(secrets.token_hex(6), "U0ALICE000", ["U0BOB00000"], keep), intents


class Rig:
    def __init__(self, cluster, kubeconfig=None):
        self.cluster, self.host = cluster, host()
        settings = KIND.settings(
            kubeconfig=kubeconfig or cluster.kubeconfig, argocd_namespace=cluster.namespace
        )
        self.backend = KIND.open(settings, self.host)

    def target(self, service="web", **placement):
        return Target(service, "test", KIND.placement(namespace=self.cluster.namespace, **placement))

    def service(self, service="web", **placement):
        return Service(self.backend.bind(self.target(service, **placement)))


class Service:
    def __init__(self, binding):
        self.binding, self.writer, self.observer = binding, binding.writer, binding.observer
        self.observe = binding.observer.observe

    async def prepare(self, change, **options):
        plan = await self.binding.prepare(
            type(change).model_validate_json(change.model_dump_json()), **options
        )
        return Prepared.model_validate_json(plan.model_dump_json())  # plans are stored as JSON

    async def apply(self, plan):
        one, _ = attempt()
        return json.loads(json.dumps([await self.writer.apply(step, one) for step in plan.steps]))

    async def change_status(self, plan, receipts):
        return await self.writer.change_status(plan.goal, receipts, await self.observe())

    async def change(self, change, **options):
        plan = await self.prepare(change, **options)
        receipts = await self.apply(plan)
        assert (await self.change_status(plan, receipts)).state == "live"
        return plan

    async def until(self, holds, timeout=60):
        async def probe():
            seen = await self.observe()
            return seen if holds(seen) else None

        return await eventually(probe, timeout, every=0.1)

    async def settled(self):
        return await self.until(lambda seen: seen.settled)

    async def troubled(self, *, hopeless=True):
        """The first live instance in trouble."""

        def found(seen):
            return [
                each for each in seen.live.instances if each.trouble and each.trouble.hopeless == hopeless
            ]

        return found(await self.until(found))[0]


def hpa(name="web", low=2, high=4):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": low, "maxReplicas": high}
    return {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name},
        "spec": spec,
    }


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


NO_NODE = {"nodeSelector": {"pool": "none"}}  # for tests of writes alone, which need no running pod


async def define(cluster, *kinds):
    """Schemaless stand-ins for other projects' resources that the cluster lacks, as (apiVersion, kind)."""
    names = []
    for api_version, kind in kinds:
        group, version = api_version.split("/")
        plural = Ref(kind, "").plural.lower()
        parts = {} if kind == "Application" else {"status": {}}  # as the real ones have
        names.append(f"crd/{plural}.{group}")
        if await cluster.kubectl("get", names[-1], "--ignore-not-found"):
            continue
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [
                {"name": version, "served": True, "storage": True, "schema": schema, "subresources": parts}
            ],
        }
        definition = {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "spec": spec,
        }
        # A group under k8s.io is refused without this annotation.
        approval = {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"}
        metadata = {"name": f"{plural}.{group}", "annotations": approval}
        await cluster.apply(definition | {"metadata": metadata}, server_side=True)

    async def established():
        found = [await cluster.get(name) for name in names]
        conditions = [each.get("status", {}).get("conditions") or () for each in found]
        return all(
            any((c["type"], c["status"]) == ("Established", "True") for c in each) for each in conditions
        )

    await eventually(established)


async def set_status(cluster, what, **status):
    patch = json.dumps({"status": status})
    await cluster.kubectl("patch", what, "--subresource=status", "--type=merge", "-p", patch)
