"""An Application on the lab's real Argo CD, its repository and the bot. Git and kubectl judge verdicts."""

import asyncio
import json
import os
import time
from contextlib import AsyncExitStack

from benchmarks.drills.players import start_alone, verdict_word
from tests.backends.git.estate import text_of
from tests.backends.git.remote import Remote
from tests.end_to_end.rig import PATIENCE, on_cluster
from tests.lab.cluster import Cluster, eventually

PATH = "app/kustomization.yaml"
AUTOMATED = {"automated": {"prune": True, "selfHeal": True}}
LINGER = 8  # seconds; longer than Argo CD waits before its first retry or self-heal


class FalseSuccess(AssertionError):
    pass


class ArgoStage(AsyncExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.verdicts = folder, []
        self.argocd = Cluster(os.environ["HANDRAIL_TEST_ARGOCD"])

    async def __aenter__(self):
        self.folder.mkdir(parents=True)
        self.cluster = await self.enter_async_context(Cluster(scraped=False))
        self.name, self.url = self.cluster.namespace, f"file://{self.folder}/{self.cluster.namespace}/ops.git"
        self.application = f"applications.argoproj.io/{self.name}"
        return self

    def kustomization(self, tag, *more):
        resources = ", ".join(("checkout.yaml", *more))
        return f"resources: [{resources}]\nimages:\n- name: {self.cluster.registry}/demo\n  newTag: {tag}\n"

    def files(self, **more):
        """checkout on v1, with one more object for each keyword."""
        objects = {"checkout": self.cluster.manifest("checkout")} | more
        files = {f"app/{name}.yaml": text_of(item) for name, item in objects.items()}
        return files | {PATH: self.kustomization("v1", *(f"{name}.yaml" for name in more))}

    def hook(self, phase, script="true"):
        """Runs the release's own image, whose tag is in $TAG."""
        container = {"name": "hook", "image": self.cluster.image("v1"), "command": ["sh", "-c", script]}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": phase.lower(), "annotations": {"argocd.argoproj.io/hook": phase}},
            "spec": {
                "backoffLimit": 0,
                "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
            },
        }

    def spec(self, **changes):
        destination = {"server": "https://kubernetes.default.svc", "namespace": self.name}
        usual = {"project": "default", "destination": destination, "syncPolicy": AUTOMATED}
        source = {} if "sources" in changes else {"source": {"repoURL": self.url, "path": "app"}}
        return usual | source | changes

    def object(self, kind, spec, name=None):
        metadata = {"name": name or self.name, "namespace": self.argocd.namespace}
        return {"apiVersion": "argoproj.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}

    async def start(self, files, *objects, services=None, **service):
        await self.install(files, *objects)
        await self.start_bot(services or {"checkout": service})

    async def install(self, files, *objects):
        """Returns once Argo CD has synced v1."""
        self.remote = await self.enter_async_context(Remote(self.folder, files, owner=self.name))
        objects = objects or [self.object("Application", self.spec())]
        doomed = [f"{each['kind']}.argoproj.io/{each['metadata']['name']}" for each in objects]
        self.push_async_callback(
            self.argocd.kubectl, "delete", *doomed, self.application, "--ignore-not-found", "--wait=false"
        )
        await self.argocd.apply(*objects)
        await self.sync_ends("Succeeded")
        await self.cluster.ready("checkout", PATIENCE)

    async def start_bot(self, services=None):
        """Returns once it counts v1 as stable."""
        self.world = await self.enter_async_context(on_cluster(self.cluster, self.folder))
        self.world.environ = self.remote.environ
        git, services = {**self.remote.source, "path": PATH}, services or {"checkout": {}}
        await start_alone(
            self.world,
            backends={"main": {"argocd_namespace": self.argocd.namespace}},
            services={name: own | {"git": git | own.get("git", {})} for name, own in services.items()},
        )
        for name in services:
            await self.world.recorded("v1", "stable", service=name)

    async def state(self):
        found = await self.argocd.kubectl("get", self.application, "--ignore-not-found", "-o", "json")
        return json.loads(found or "{}")

    async def sync_ends(self, phase):
        async def ended():
            return (await self.state()).get("status", {}).get("operationState", {}).get("phase") == phase

        await eventually(ended, PATIENCE, every=1)

    async def edit(self, spec):
        await self.argocd.patch(self.application, {"spec": spec}, "merge")

    async def refresh(self, application=None):
        """As a webhook would."""
        note = "argocd.argoproj.io/refresh=normal"
        await self.argocd.kubectl("annotate", "--overwrite", application or self.application, note)

    async def approve(self, card, expected, runs=None, workloads=("checkout",), *, in_sync=True):
        """The verdict. Whatever was `expected`, a success must be true, and stay so."""
        verdict = await self.world.approve(card)
        self.verdicts.append(word := verdict_word(verdict))
        if word == "succeeded":
            until = time.monotonic() + LINGER
            while time.monotonic() < until:
                if wrong := await self._untrue(runs, workloads, in_sync):
                    raise FalseSuccess(f"{wrong}\n{verdict.text}")
                await asyncio.sleep(2)
        assert word == expected, f"{card.text}\n{verdict.text}"
        return verdict

    async def _untrue(self, tag, workloads, in_sync):
        if tag is None:
            return "nothing could have succeeded"
        for workload in workloads:
            if not await self.runs(tag, workload):
                return f"{workload} does not serve {tag} alone"
        status = (await self.state())["status"]
        phase = status["operationState"]["phase"]
        if phase in ("Running", "Terminating") or (in_sync and phase != "Succeeded"):
            return f"the last sync is {phase}"
        tip = (await self.remote.git("rev-parse", "main")).strip()
        if in_sync and tip not in json.dumps(status["operationState"]["syncResult"]):
            return "the last sync was of another commit"
        return None

    async def runs(self, tag, workload="checkout"):
        digest, pods = await self.cluster.digest(tag), await self.cluster.pods(workload)
        statuses = [pod["status"].get("containerStatuses", [{}])[0] for pod in pods]
        return pods and all(each.get("ready") and each["imageID"].endswith(digest) for each in statuses)
