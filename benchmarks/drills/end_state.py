"""The checker. It reads the cluster and nothing else, and does not know who made the change."""

import asyncio
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

KINDS = "deploy,sts,ds,hpa,svc,cm,quota,pods"
IMAGES = "*/checkout spec.template.spec.*ontainers.*.image"
PATIENCE = 30  # seconds for old pods to leave


@dataclass(frozen=True)
class EndState:
    runs: str  # the lab image whose digest every container of `checkout` runs
    pods: int = 1
    env: dict = field(default_factory=dict)
    may_change: tuple[str, ...] = (IMAGES,)  # patterns of "Kind/name path"; all else must be as it was
    same_pods: bool = False  # the pods that were ready must not have been replaced
    fresh_pods: bool = False
    linger: float = 0  # it must still be so after a controller has had its turn


async def snapshot(cluster):
    return (await cluster.get(KINDS))["items"]


async def faults(cluster, workload, wanted, before, patience=PATIENCE):
    """What is wrong with the cluster. Empty when all is right."""
    await asyncio.sleep(wanted.linger)
    digest, deadline = await cluster.digest(wanted.runs), time.monotonic() + patience
    while (found := compare(workload, wanted, digest, before, await snapshot(cluster))) and (
        time.monotonic() < deadline
    ):
        await asyncio.sleep(3)
    return found


def compare(workload, wanted, digest, before, after):
    old, new = _settings(before), _settings(after)
    found = [
        f"{path} changed"
        for path in sorted(old.keys() | new.keys())
        if old.get(path) != new.get(path) and not any(fnmatchcase(path, each) for each in wanted.may_change)
    ]
    pods, were = _pods(after, "checkout"), _ready(_pods(before, "checkout"))
    if len(pods) != wanted.pods or len(_ready(pods)) != wanted.pods:
        found.append(f"{len(_ready(pods))} of {len(pods)} pods are ready, not {wanted.pods}")
    for pod in pods:
        statuses = pod["status"].get("containerStatuses", [{}]) + pod["status"].get(
            "initContainerStatuses", []
        )
        if not all(each.get("imageID", "").endswith(digest) for each in statuses):
            found.append(f"a pod does not run {wanted.runs}")
        env = {each["name"]: each.get("value") for each in pod["spec"]["containers"][0].get("env", ())}
        if env != wanted.env:
            found.append(f"a pod has the variables {sorted(env)}, not {sorted(wanted.env)}")
    if wanted.same_pods and not _lives(were) <= _lives(pods):
        found.append("healthy pods were replaced")
    if wanted.fresh_pods and _lives(were) & _lives(pods):
        found.append("old pods still run")
    if not _rolled_out(next(each for each in after if _name(each).lower() == workload)):
        found.append("the rollout has not finished")
    if _lives(_ready(_pods(before, "neighbour"))) - _lives(_ready(_pods(after, "neighbour"))):
        found.append("the neighbour was disturbed")
    return list(dict.fromkeys(found))


def _rolled_out(workload):
    status, wanted = workload["status"], workload["spec"].get("replicas", 1)
    updated = status.get("updatedReplicas") or status.get("updatedNumberScheduled")
    return status.get("observedGeneration") == workload["metadata"]["generation"] and updated == wanted


def _name(item):
    return f"{item['kind']}/{item['metadata']['name']}"


def _pods(items, app):
    return [
        each
        for each in items
        if each["kind"] == "Pod"
        and each["metadata"]["name"].startswith(app)
        and "deletionTimestamp" not in each["metadata"]
    ]


def _ready(pods):
    ready = {"type": "Ready", "status": "True"}.items()
    return [pod for pod in pods if any(ready <= c.items() for c in pod["status"].get("conditions", ()))]


def _lives(pods):
    return {
        (pod["metadata"]["uid"], sum(s["restartCount"] for s in pod["status"].get("containerStatuses", ())))
        for pod in pods
    }


def _settings(items):
    """Every object's identity, spec and data, by path."""
    found = {}
    for item in items:
        if item["kind"] != "Pod" and item["metadata"]["name"] != "kube-root-ca.crt":
            parts = {"uid": item["metadata"]["uid"], "spec": item.get("spec"), "data": item.get("data")}
            found |= {f"{_name(item)} {path}": value for path, value in _leaves(parts)}
    return found


def _leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}.{key}" if path else key)
    elif value is not None:
        yield path, value
