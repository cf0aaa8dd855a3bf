"""Carrying out a step exactly once.

A write names the resourceVersion that was recorded under the worker's lease, so any later change to
the object fences it off. It also sets a label that says which step made it: annotations would be
copied to ReplicaSets, and rewound by `kubectl rollout undo`.
"""

import asyncio
import contextlib
import secrets
from typing import Literal

from backends.cancellation import gather
from backends.contract import Attempt, BackendError, Json, Refused, Stale, Step, Unclear, Unreachable
from backends.kubernetes.api import JSON_PATCH, MANAGER, Api, Conflict, Forbidden, NotFound
from backends.kubernetes.diagnosis import has_had_pods, is_ready
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.kinds.cronjob import is_going
from backends.kubernetes.objects import (
    Ref,
    controller_of,
    dig,
    fingerprint,
    is_leaving,
    is_observed,
    labels_of,
    name_of,
    uid_of,
)
from backends.kubernetes.owners.argocd import running_sync
from backends.kubernetes.plans import OPERATION, REPLICAS, Guard, Write

SCALE_OPERATION = "handrail/scale-operation"  # its own label, since a scale may run beside a rollout
FENCE = "handrail/fence"
TRIES = 10
SYNC_ENDS_IN = 10  # seconds


async def apply(api: Api, step: Step, attempt: Attempt) -> Json:
    write = Write.model_validate(step.payload)
    own = Guard.model_validate(step.precondition["own"]) if step.precondition["own"] else None
    others = [Guard.model_validate(guard) for guard in step.precondition["others"]]
    refs = list(dict.fromkeys([write.ref, *(guard.ref for guard in others)]))
    for turn in range(TRIES):
        read = dict(zip(refs, await gather(*map(api.find, refs)), strict=True))
        for guard in (*others, *([own] if own else ())):
            guard.check(read[guard.ref])
        try:
            return await _write(api, write, read[write.ref], attempt)
        except (Conflict, NotFound):  # most likely a status update: look again
            await asyncio.sleep(0.01 * turn)
    raise Unreachable(f"{write.ref} kept changing while Handrail tried to write it. Try again.")


async def landed(api: Api, step: Step, operation: str, intent: Json) -> Json | Literal["no", "unknown"]:
    write = Write.model_validate(step.payload)
    label, mark = _mark(write, operation)
    if write.verb in ("end-sync", "enlist"):  # a repeat does no more
        return "no"
    if write.verb in (
        "unstick",
        "evict",
    ):  # bound to one pod's uid, so a late or repeated delete does no more
        pod = await api.find(write.ref)
        return "no" if pod and uid_of(pod) == intent.get("uid") and not is_leaving(pod) else _receipt(write)
    try:
        item = await api.write("PATCH", write.ref, {"metadata": {"labels": {FENCE: secrets.token_hex(6)}}})
    except NotFound:
        # A create cannot be fenced. One that lands late runs nothing, and the retry adopts it.
        return _receipt(write) if write.verb == "delete" else "no" if write.verb == "create" else "unknown"
    except Unclear as error:
        raise Unreachable(str(error)) from error
    except Refused:  # without a fence, only a write that has landed can be known
        found = await api.find(write.ref)
        if found is None or labels_of(found).get(label) != mark:
            return "unknown"
        item = found
    tidy = await release_fields(api, write.ref, item)
    same = uid_of(item) == intent.get("uid")
    if write.verb == "delete":
        return "no" if same and not is_leaving(item) else _receipt(write)
    if write.verb == "status":  # it carries no label
        if all(dig(item, "status", key) == value for key, value in write.body["status"].items()):
            return _receipt(write, tidy=tidy)
        return "unknown" if Guard.model_validate(step.precondition["own"]).moved(item) else "no"
    if labels_of(item).get(label) == mark:
        # The template may be someone else's by now, so the plan's own goal must speak for it.
        generation = intent.get("generation") or 0
        return _receipt(write, tidy=tidy) | {
            "generation": min(generation + 1, item["metadata"].get("generation", 0))
        }
    if write.verb == "create":
        return "no"
    # Someone may have replaced the whole object, label and all, after our write.
    unmoved = same and item["metadata"].get("generation") == intent.get("generation")
    return "no" if unmoved and not Guard.model_validate(step.precondition["own"]).moved(item) else "unknown"


async def release_fields(api: Api, ref: Ref, item: Json | None = None) -> bool:
    """Give up ownership of the fields that we wrote, or the team's next server-side apply conflicts."""
    for _ in range(TRIES):
        try:
            entries = (item or await api.get(ref))["metadata"].get("managedFields", [])
            ours = [index for index, entry in enumerate(entries) if entry.get("manager") == MANAGER]
            if not ours:
                return True
            patch: list[Json] = []
            for index in reversed(ours):  # `test`, since a status update reorders the entries
                at = f"/metadata/managedFields/{index}"
                patch += [
                    {"op": "test", "path": f"{at}/manager", "value": MANAGER},
                    {"op": "remove", "path": at},
                ]
            if len(ours) == len(entries):  # an empty list would mean "leave them as they are"
                patch.append({"op": "add", "path": "/metadata/managedFields", "value": [{}]})
            item = await api.write("PATCH", ref, patch, JSON_PATCH)
        except NotFound:
            return True
        except (Forbidden, Unreachable, Unclear):
            return False
        except BackendError:
            item = None
    return False


def _mark(write: Write, operation: str) -> tuple[str, str]:
    kind = WORKLOAD_KINDS.get(write.ref.kind)
    scales = kind and dig(write.body, *REPLICAS) is not None and dig(write.body, *kind.template_path) is None
    return SCALE_OPERATION if scales else OPERATION, f"{operation}.{fingerprint(write.body)[:8]}"


def _receipt(write: Write, item: Json | None = None, tidy: bool = True) -> Json:
    receipt: Json = {"ref": list(write.ref), "tidy": tidy}
    if item:
        receipt["generation"] = item["metadata"].get("generation", 0)
        if kind := WORKLOAD_KINDS.get(write.ref.kind):
            receipt["rollout"] = fingerprint(kind.template(item))
    return receipt


async def _write(api: Api, write: Write, item: Json | None, attempt: Attempt) -> Json:
    label, mark = _mark(write, attempt.operation)
    metadata = write.body.get("metadata", {})
    metadata = metadata | {"labels": metadata.get("labels", {}) | {label: mark}}
    if write.verb == "unstick" and write.ref.kind == "Job":
        return await _delete_stuck_job(api, write, item, attempt)
    if write.verb == "unstick":
        return await _delete_stuck_pod(api, write, attempt)
    if write.workload:
        await _check_alone(api, write, write.workload)
    if write.verb == "enlist":
        assert item and write.workload
        return await _enlist(api, write.workload, item, attempt)
    if write.verb == "end-sync":
        await attempt.record({"ref": list(write.ref)})
        await _end_sync(api, write)
        return _receipt(write)
    if write.verb == "evict":
        assert item
        await attempt.record({"ref": list(write.ref), "uid": uid_of(item)})
        await api.evict(write.ref, uid_of(item))
        return _receipt(write)
    if item is None:
        await attempt.record({"ref": list(write.ref)})
        item = await api.write("POST", write.ref._replace(name=""), write.body | {"metadata": metadata})
        return _receipt(write, item, await release_fields(api, write.ref, item))
    if write.verb == "create" and labels_of(item).get(label) != mark:
        raise Stale(f"{write.ref} has appeared since the preview.")
    read = {key: item["metadata"][key] for key in ("uid", "resourceVersion")}
    await attempt.record({"ref": list(write.ref), "generation": item["metadata"].get("generation"), **read})
    if write.verb == "delete":
        await api.write("DELETE", write.ref, {"preconditions": read, "propagationPolicy": "Background"})
        return _receipt(write)
    if write.verb == "status":
        await api.write_status(
            write.ref, write.body | {"metadata": {"resourceVersion": read["resourceVersion"]}}
        )
        return _receipt(write, tidy=await release_fields(api, write.ref))
    if write.verb == "patch":
        body = write.body | {"metadata": metadata | {"resourceVersion": read["resourceVersion"]}}
        if write.bound:
            counts = dig(item, *REPLICAS), dig(body, *REPLICAS)
            body["spec"] = {"replicas": max(counts) if write.bound == "at least" else min(counts)}
        item = await api.write("PATCH", write.ref, body)
    return _receipt(write, item, await release_fields(api, write.ref, item))


async def _check_alone(api: Api, write: Write, cron_job: Ref) -> None:
    for job in filter(is_going, await api.items(cron_job.beside("Job"))):
        parent, name = controller_of(job), name_of(job)
        ours = (parent.get("kind"), parent.get("name")) == (cron_job.kind, cron_job.name)
        if ours and name not in (write.ref.name, *write.besides):
            raise Stale(f"Job {name} has started since the preview, and {cron_job} runs one at a time.")


async def _enlist(api: Api, ref: Ref, job: Json, attempt: Attempt) -> Json:
    """A CronJob's policy counts only the Jobs in its `status.active`. Its controller takes them off again."""
    cron_job = await api.find(ref)
    if cron_job is None:
        raise Stale(f"{ref} was deleted since the preview.")
    await attempt.record({"ref": list(ref)})
    others = [each for each in dig(cron_job, "status", "active") or () if each.get("uid") != uid_of(job)]
    entry = {"apiVersion": "batch/v1", "kind": "Job", "namespace": ref.namespace}
    active = [*others, entry | {"name": name_of(job), "uid": uid_of(job)}]
    version = {"resourceVersion": cron_job["metadata"]["resourceVersion"]}
    await api.write("PATCH", ref, {"metadata": version, "status": {"active": active}}, part="/status")
    return {"ref": list(ref), "tidy": await release_fields(api, ref)}


async def _delete_stuck_job(api: Api, write: Write, job: Json | None, attempt: Attempt) -> Json:
    """Delete a Job if it is still going, and none of its pods has started after all."""
    pods = await api.items(write.ref.beside("Pod"), labels=f"job-name={write.ref.name}")
    await attempt.record({"ref": list(write.ref), "uid": job and uid_of(job)})
    phases = {dig(pod, "status", "phase") for pod in pods}
    if job and is_going(job) and ("Pending" in phases or not has_had_pods(job)) and "Running" not in phases:
        options = {"preconditions": {"uid": uid_of(job)}, "propagationPolicy": "Background"}
        await api.write("DELETE", write.ref, options)
    return _receipt(write)


async def _delete_stuck_pod(api: Api, write: Write, attempt: Attempt) -> Json:
    """Delete a pod if it is still broken on an old revision."""
    assert write.workload
    for _ in range(100):  # deleted too early, it would come back on the old revision
        workload = await api.get(write.workload)
        if is_observed(workload):
            break
        await asyncio.sleep(0.05)
    else:
        raise Unreachable(f"Kubernetes has not taken up the change of {write.workload} yet.")
    pod = await api.find(write.ref)
    await attempt.record({"ref": list(write.ref), "uid": pod and uid_of(pod)})
    if pod and WORKLOAD_KINDS[write.workload.kind].is_outdated(workload, pod) and not is_ready(pod):
        with contextlib.suppress(NotFound):
            await api.write("DELETE", write.ref, {"preconditions": {"uid": uid_of(pod)}})
    return _receipt(write)


async def _end_sync(api: Api, write: Write) -> None:
    """As `argocd app terminate-op` does. A retry of the sync can overwrite the mark, so it is watched."""
    for _ in range(SYNC_ENDS_IN * 10):
        application = await api.get(write.ref)
        sync = running_sync(application)
        if sync is None or write.began not in (None, sync.get("startedAt")):
            return
        if sync.get("phase") == "Running":
            version = {"resourceVersion": application["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "status": {"operationState": {"phase": "Terminating"}}}
            with contextlib.suppress(Conflict):
                await api.write("PATCH", write.ref, patch)
        await asyncio.sleep(0.1)
