"""Flagger tries a new template on the workload's own pods, then copies it to NAME-primary."""

from collections.abc import Sequence
from typing import Any

from backends.contract import Json, Stage
from backends.kubernetes.objects import (
    Path,
    Ref,
    annotations_of,
    condition,
    controller_of,
    created,
    dig,
    is_observed,
    labels_of,
    moment,
    one_line,
)
from backends.kubernetes.rbac import READ, Rule
from backends.kubernetes.releasers.base import Releaser

SUFFIX = "-primary"
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
_SUFFIXED = frozenset(
    ("labels", "labelSelector", "configMap", "secret", "envFrom", "configMapKeyRef", "secretKeyRef")
)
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
        """Flagger hashes the whole template, so a change to any field of it is a release."""
        ours, theirs = _copied(template), _copied(served)
        # Someone may have restarted the primary itself since, and that is no other release.
        restarted = theirs["annotations"].pop(_RESTARTED_AT, "") >= ours["annotations"].pop(_RESTARTED_AT, "")
        return restarted and _is_copy(theirs, ours)

    def on_return(self, stage: Stage) -> str:
        if stage.state != "running":
            return "Flagger has promoted this pod template already, so it starts no analysis."
        return (
            "This does not stop Flagger's analysis. It goes on to its end, and the traffic that it sends to "
            "the new pods goes to pods of this release, once those have replaced them."
        )

    def stage(self, item: Json, workload: Json, revisions: Sequence[Json], *, arrived: bool) -> Stage:
        status = item.get("status") or {}
        if dig(item, "spec", "suspend") and not (arrived and status.get("phase") not in _DOING):
            return _stage(
                "waiting", "has this Canary suspended, so the release waits until someone resumes it."
            )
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


def _copied(template: Json) -> Json:
    """What Flagger copies. It adds an id of its own to the annotations, and leaves out Flux's."""
    annotations = {
        key: value
        for key, value in annotations_of(template).items()
        if key != "flagger-id" and "toolkit.fluxcd.io" not in key
    }
    return {"annotations": annotations, "labels": labels_of(template), "spec": template["spec"]}


def _is_copy(served: Any, own: Any, path: Path = ()) -> bool:
    """The copy has a suffix on its label, wherever that is selected, and on its ConfigMaps and Secrets."""
    if isinstance(served, dict) and isinstance(own, dict):
        return served.keys() == own.keys() and all(_is_copy(served[k], own[k], (*path, k)) for k in own)
    if isinstance(served, list) and isinstance(own, list):
        return len(served) == len(own) and all(_is_copy(a, b, path) for a, b in zip(served, own, strict=True))
    return served == own or (served == f"{own}{SUFFIX}" and not _SUFFIXED.isdisjoint(path))
