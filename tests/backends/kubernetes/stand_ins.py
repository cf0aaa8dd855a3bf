"""Stand-ins for the controllers of Argo Rollouts and Flagger, on the real API server and with real pods.

They follow those projects' source for the fields that they write, and for what starts a release or keeps a
pod. The analysis of the tag `errors` fails.
"""

import asyncio
import contextlib
import copy
import hashlib
import json
import math
import secrets
from datetime import UTC, datetime

from tests.backends.kubernetes.rig import define, set_status
from tests.lab.cluster import CommandFailed

ARGO, FLAGGER = "argoproj.io/v1alpha1", "flagger.app/v1beta1"
POD_HASH = "rollouts-pod-template-hash"
NAME = "checkout"


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def hash_of(template):
    return hashlib.sha256(json.dumps(template, sort_keys=True).encode()).hexdigest()[:10]


def child_of(parent, name, **metadata):
    owner = {key: parent[key] for key in ("apiVersion", "kind")} | {"name": NAME, "controller": True}
    return {"name": name, "ownerReferences": [owner | {"uid": parent["metadata"]["uid"]}], **metadata}


def is_ready(item):
    status, wanted = item.get("status", {}), item["spec"]["replicas"]
    counts = [status.get(key, 0) for key in ("replicas", "availableReplicas")]
    counts += [status.get("updatedReplicas", 0)] * (item["kind"] == "Deployment")
    return status.get("observedGeneration") == item["metadata"]["generation"] and set(counts) == {wanted}


def passes(template):
    return ":errors" not in template["spec"]["containers"][0]["image"]


class Controller:
    def __init__(self, cluster, *objects):
        self.cluster, self._objects, self._stop = cluster, objects, asyncio.Event()

    async def __aenter__(self):
        await define(self.cluster, *self.definitions)
        await self.cluster.apply(*self._objects)
        self._task = asyncio.create_task(self._loop())
        return self

    async def __aexit__(self, *_):
        self._stop.set()
        await self._task

    async def _loop(self):
        while not self._stop.is_set():
            items = (await self.cluster.get(f"{self.resource},deployments,replicasets,pods"))["items"]
            self.items = {(each["kind"], each["metadata"]["name"]): each for each in items}
            item = self.items[self.definitions[0][1], NAME]
            status = dict(item.get("status", {}))
            await self.reconcile(item, status)
            if {key: value for key, value in status.items() if value is not None} != item.get("status"):
                await self._save(item, status)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), 0.4)

    async def _save(self, item, status):
        patch = {"metadata": {"resourceVersion": item["metadata"]["resourceVersion"]}, "status": status}
        try:
            await self.cluster.kubectl(
                "patch", self.resource, NAME, "--subresource=status", "--type=merge", "-p", json.dumps(patch)
            )
        except CommandFailed as error:  # like a real controller, it looks again after a conflict
            if "has been modified" not in str(error):
                raise

    async def scaled(self, item, count):
        """Whether it is there yet."""
        if item["spec"]["replicas"] == count:
            return is_ready(item)
        await self.cluster.kubectl("scale", item["kind"], item["metadata"]["name"], f"--replicas={count}")
        return False


def rollout(cluster, steps, *, by_reference=False, **canary):
    """The objects of a Rollout of two pods."""
    deployment = cluster.manifest(NAME, replicas=0)
    spec = deployment["spec"] | {"replicas": 2, "strategy": {"canary": {"steps": steps, **canary}}}
    if by_reference:
        del spec["template"]
        spec["workloadRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}
    item = {"apiVersion": ARGO, "kind": "Rollout", "metadata": {"name": NAME}, "spec": spec}
    return [item, deployment] if by_reference else [item]


class ArgoRollouts(Controller):
    definitions = ((ARGO, "Rollout"), (ARGO, "AnalysisRun"))
    resource = "rollouts.argoproj.io"

    async def reconcile(self, item, status):
        spec, holder = item["spec"], self.items.get(("Deployment", NAME), item)
        template, steps = holder["spec"]["template"], spec["strategy"]["canary"]["steps"]
        current, count = hash_of(template), spec["replicas"]
        sets = {each["metadata"]["labels"].get(POD_HASH): each for each in self._own("ReplicaSet")}
        if current not in sets:
            await self.cluster.apply(self._replica_set(item, template, len(sets) + 1))
            return
        status["observedGeneration"] = str(item["metadata"]["generation"])
        if holder is not item:
            status["workloadObservedGeneration"] = str(holder["metadata"]["generation"])
        if status.get("currentPodHash") != current:
            first = len(steps) if status.setdefault("stableRS", current) == current else 0
            status |= dict.fromkeys(("abort", "abortedAt", "message", "pauseConditions", "controllerPause"))
            status |= {"currentPodHash": current, "currentStepIndex": first}
        index, stable = status["currentStepIndex"], status["stableRS"]
        weights = [0, *(step["setWeight"] for step in steps[: index + 1] if "setWeight" in step)]
        new = count if index == len(steps) else math.ceil(count * weights[-1] / 100)
        wanted = {stable: count} | {current: 0 if status.get("abort") else new}
        if "trafficRouting" in (canary := spec["strategy"]["canary"]):
            # Pods without traffic stay for a delay, which in these tests is longer than the test.
            weight = 0 if status.get("abort") or stable == current else weights[-1]
            status["canary"] = {"weights": {"canary": {"weight": weight}}}
            kept = {key for key in sets if key not in wanted and canary.get("scaleDownDelaySeconds")}
            kept |= {current} if status.get("abort") and "abortScaleDownDelaySeconds" in canary else set()
            wanted |= {key: sets[key]["spec"]["replicas"] for key in kept}
        there = all([await self.scaled(each, wanted.get(key, 0)) for key, each in sets.items()])
        status["availableReplicas"] = sum(
            each.get("status", {}).get("availableReplicas", 0) for each in sets.values()
        )
        if status.get("abort"):
            status |= {"pauseConditions": None, "controllerPause": None, "currentStepIndex": 0}
            status["abortedAt"] = status.get("abortedAt") or now()
            status.setdefault("message", f"RolloutAborted: Rollout aborted update to revision {len(sets)}")
        elif there and index == len(steps):
            status["stableRS"] = current
            await self._restart(spec.get("restartAt"), status)
        elif there:
            await self._take_step(item, steps[index], template, status)

    def _own(self, kind):
        found = (each for (its, _), each in self.items.items() if its == kind)
        return [each for each in found if POD_HASH in each["metadata"].get("labels", ())]

    def _replica_set(self, item, template, number):
        current, template = hash_of(template), copy.deepcopy(template)
        labels = template["metadata"]["labels"] = template["metadata"]["labels"] | {POD_HASH: current}
        notes = {"rollout.argoproj.io/revision": str(number)}
        return {
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": child_of(item, f"{NAME}-{current}", labels=labels, annotations=notes),
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
        }

    async def _take_step(self, item, step, template, status):
        if "pause" in step and not status.get("controllerPause"):
            pause = {"reason": "CanaryPauseStep", "startTime": now()}
            status |= {"pauseConditions": [pause], "controllerPause": True}
        elif "analysis" in step and not await self._analyse(item, template):
            why = 'Metric "success-rate" assessed Failed due to failed (1) > failureLimit (0)'
            status |= {"abort": True, "message": f"RolloutAborted: Rollout aborted update: {why}"}
        elif not status.get("pauseConditions"):
            status |= {"currentStepIndex": status["currentStepIndex"] + 1, "controllerPause": None}

    async def _analyse(self, item, template):
        good, current = passes(template), hash_of(template)
        metadata = child_of(item, f"{NAME}-{current}-1", labels={POD_HASH: current})
        await self.cluster.apply({"apiVersion": ARGO, "kind": "AnalysisRun", "metadata": metadata})
        metric = {"name": "success-rate", "count": 1, "successful": int(good)}
        metric["measurements"] = [{"value": "0.99" if good else "0.7"}]
        status = {"phase": "Successful" if good else "Failed", "metricResults": [metric]}
        await set_status(self.cluster, f"analysisruns.argoproj.io/{metadata['name']}", **status)
        return good

    async def _restart(self, at, status):
        pods = [each["metadata"] for each in self._own("Pod")]
        if at and (old := [each for each in pods if each["creationTimestamp"] < at]):
            await self.cluster.kubectl("delete", "pod", old[0]["name"], "--ignore-not-found")
        elif at:
            status["restartedAt"] = at


def canary(cluster):
    """The objects that a team gives Flagger."""
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME}
    spec = {"targetRef": target, "analysis": {"threshold": 2, "stepWeight": 50}}
    item = {"apiVersion": FLAGGER, "kind": "Canary", "metadata": {"name": NAME}, "spec": spec}
    return [item, cluster.manifest(NAME, replicas=2)]


class Flagger(Controller):
    definitions = ((FLAGGER, "Canary"),)
    resource = "canaries.flagger.app"
    looks = True  # False stands for the minute between two of its looks
    concludes = True  # False stands for an analysis that has more steps to go

    async def reconcile(self, item, status):
        target, primary = self.items["Deployment", NAME], self.items.get(("Deployment", f"{NAME}-primary"))
        template, phase = target["spec"]["template"], status.get("phase")

        def enter(phase, **more):
            status.update(phase=phase, lastTransitionTime=now(), **more)

        # It hashes the whole template, and takes a return to the promoted one for no change.
        changed = hash_of(template) not in (status.get("lastAppliedSpec"), status.get("lastPromotedSpec"))
        if not self.looks:
            return
        if not primary:
            await self._copy(item, template, target["spec"]["replicas"])
        elif not phase:
            if is_ready(primary) and await self.scaled(target, 0):
                enter("Initialized", lastAppliedSpec=hash_of(template), lastPromotedSpec=hash_of(template))
        elif changed and phase not in ("Promoting", "Finalising"):
            enter("Progressing", lastAppliedSpec=hash_of(template), failedChecks=0, canaryWeight=50)
        elif phase == "Failed":
            status["lastAppliedSpec"] = hash_of(template)
        elif phase == "Progressing" and await self.scaled(target, 1) and self.concludes:
            if passes(template):
                await self._copy(item, template, primary["spec"]["replicas"])
                enter("Promoting")
                return
            await self.scaled(target, 0)
            why = {"type": "Promoted", "status": "False", "reason": "Failed"}
            why["message"] = "Canary analysis failed, Deployment scaled to zero."
            enter("Failed", canaryWeight=0, conditions=[why])
        elif phase == "Promoting" and is_ready(primary):
            enter("Finalising", canaryWeight=0)
        elif phase == "Finalising" and await self.scaled(target, 0):
            enter("Succeeded", lastPromotedSpec=status["lastAppliedSpec"])

    async def _copy(self, item, template, count):
        labels = {self.cluster.label: f"{NAME}-primary"}
        notes = template["metadata"].get("annotations", {}) | {"flagger-id": secrets.token_hex(8)}
        template = template | {"metadata": {"labels": labels, "annotations": notes}}
        spec = {"replicas": count, "selector": {"matchLabels": labels}, "template": template}
        metadata = child_of(item, f"{NAME}-primary")
        await self.cluster.apply(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
        )
