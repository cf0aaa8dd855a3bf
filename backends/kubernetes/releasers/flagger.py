"""Flagger tries a new template on the workload's own pods, then copies it to NAME-primary."""

import json
from collections.abc import Sequence
from typing import Any

from backends.contract import Json, Stage
from backends.kubernetes.objects import (
    Ref,
    annotations_of,
    condition,
    controller_of,
    created,
    dig,
    is_observed,
    moment,
    one_line,
)
from backends.kubernetes.rbac import READ, Rule
from backends.kubernetes.releasers.base import Releaser

SUFFIX = "-primary"
_DOING = {
    "Progressing": "is analysing the release",
    "Waiting": "waits for a gate before it starts the analysis",
    "WaitingPromotion": "waits for a gate before it promotes the release",
    "Promoting": "is promoting the release",
    "Finalising": "is finishing the release",
}


class Flagger(Releaser):
    controller = "Flagger"
    kind = "Canary"
    api_version = "flagger.app/v1beta1"
    targets = ("Deployment", "DaemonSet")
    rules = (Rule("flagger.app", "canaries", READ, "follow Flagger's releases"),)
    seen_path = ("status", "lastAppliedSpec")
    resets_count = True

    def target_of(self, item: Json) -> tuple[str, str] | None:
        target = dig(item, "spec", "targetRef")
        return (target.get("kind", "Deployment"), target.get("name", "")) if target else None

    def serving(self, workload: Ref, item: Json) -> Ref:
        return primary_of(workload)

    def same(self, served: Json, template: Json) -> bool:
        return _essence(served) == _essence(template)

    def stage(self, item: Json, workload: Json, revisions: Sequence[Json], *, arrived: bool) -> Stage:
        status = item.get("status") or {}
        if doing := _DOING.get(status.get("phase", "")):
            most = dig(item, "spec", "analysis", "threshold")
            checks = f"failed checks: {status.get('failedChecks', 0)}" + (f" of {most}" if most else "")
            return _stage("running", f"{doing} (weight {status.get('canaryWeight', 0)}%, {checks}).")
        if arrived:
            return _stage("idle", "has promoted this release.")
        if not status:
            return _stage("running", "has not promoted the release, and its Canary tells me nothing.")
        ended = moment(status.get("lastTransitionTime"))
        newer = ended and any(created(each) > ended for each in revisions)
        if status.get("phase") == "Failed" and is_observed(workload) and not newer:
            why = one_line(condition(item, "Promoted").get("message"))
            return _stage("aborted", f"stopped the release{f': {why}' if why else ''}.")
        return _stage("running", "has not started the release yet.")


def primary_of(workload: Ref) -> Ref:
    return workload._replace(name=workload.name + SUFFIX)


def canary_behind(primary: Json | None) -> Json | None:
    """All that is known of a Canary that cannot be read."""
    parent = controller_of(primary) if primary else {}
    return {"metadata": parent} if parent.get("kind") == Flagger.kind else None


def _stage(state: Any, words: str) -> Stage:
    return Stage(controller=Flagger.controller, state=state, detail=f"{Flagger.controller} {words}")


def _essence(template: Json) -> str:
    """Its copy has other labels, one more annotation, and reads copies of the ConfigMaps and Secrets."""
    annotations = {key: value for key, value in annotations_of(template).items() if "restartedAt" in key}
    containers = [template["spec"].get(key) for key in ("containers", "initContainers")]
    return json.dumps([annotations, containers], sort_keys=True).replace(SUFFIX, "")
