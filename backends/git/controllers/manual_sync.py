"""The step that syncs our commit on an Argo CD Application that would not by itself."""

import secrets
from typing import Literal

from backends.contract import Attempt, Json, Refused, Step, Unreachable
from backends.git.controllers.argocd_sources import sources_of
from backends.git.service import GitService
from backends.kubernetes.objects import Ref, dig
from backends.kubernetes.owners.argocd import running_sync
from backends.kubernetes.steps import FENCE


def _note(operation: str) -> Json:
    return {"name": "Handrail-Operation", "value": operation}


async def apply(service: GitService, step: Step, attempt: Attempt) -> Json:
    api, ref = service.access.api, Ref(*step.payload["application"])
    recent = await service.repository.recent(service.source.branch)
    commit = next((commit for commit, _, operation in recent if operation == attempt.operation), None)
    if commit is None:
        raise Refused(f"Our commit is no longer on {service.source.branch}, so it was not synced. Ask again.")
    application = await api.get(ref)
    if running_sync(application) is not None:
        raise Unreachable(f"{ref} has another sync under way.")
    pairs = zip(sources_of(application), step.payload["revisions"], strict=False)
    revisions = [commit if service.source.is_at(each.get("repoURL")) else seen for each, seen in pairs]
    sync: Json = {"revisions": revisions} if dig(application, "spec", "sources") else {"revision": commit}
    sync["syncOptions"] = dig(application, "spec", "syncPolicy", "syncOptions") or []
    version = {"resourceVersion": application["metadata"]["resourceVersion"]}
    await attempt.record(version)
    operation = {"initiatedBy": {"username": "handrail"}, "info": [_note(attempt.operation)], "sync": sync}
    await api.write("PATCH", ref, {"metadata": version, "operation": operation})
    return {}


async def landed(service: GitService, step: Step, operation: str) -> Json | Literal["no"]:
    fence = {"metadata": {"labels": {FENCE: secrets.token_hex(6)}}}
    application = await service.access.api.write("PATCH", Ref(*step.payload["application"]), fence)
    asked = (application.get("operation"), dig(application, "status", "operationState", "operation"))
    return {} if any(_note(operation) in (dig(each, "info") or ()) for each in asked) else "no"
