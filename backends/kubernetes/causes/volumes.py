"""Config and storage that the pods need, and cannot get."""

import re
from collections.abc import Iterator, Sequence

from backends.contract import Cause, Check, Facts, Json, troubles
from backends.kubernetes.causes.base import LACKS, last_event, objects, share, unready
from backends.kubernetes.diagnosis import is_mounting
from backends.kubernetes.objects import condition, counted, dig, name_of

_MISSING = re.compile(r'"(?P<name>[^"]+)" not found|find key (?P<key>\S+) in \w+ [^/\s]+/(?P<holder>[\w.-]+)')


def missing_config(facts: Facts) -> Iterator[Cause]:
    cohorts = filter(None, (facts.seen.live, facts.seen.canary))
    for cohort, trouble, names in troubles(cohorts, "config"):
        found = _MISSING.search(trouble.message)
        name, key = (found["name"] or found["holder"], found["key"]) if found else ("", None)
        uses = [
            f'"name": "{name}"',
            f'"secretName": "{name}"',
            f" {name}/{key or ''}",
            f"ConfigMap {name} {key or ''}",
        ]
        unnamed = re.search(r"non-existent \w+ key: (\S+)", trouble.message)
        yield Cause(
            kind="config",
            summary=f"{len(names)} of {counted(len(cohort.instances), 'pod')} {trouble.message}.",
            weight=92,
            advice="Create what is missing. The pods then start by themselves.",
            instances=names,
            fields=dict.fromkeys(uses if found else [unnamed[1]] if unnamed else ["securityContext"], "any"),
        )


def of_the_next_pod(unknown: Sequence[str]) -> list[Check]:
    """Each object that could not be read gets a check of its own, so that it is named as not checked."""
    name = "the rest of what the next pod needs" if unknown else "what the next pod needs"
    unread = (Check(name=each, find=lambda _: (), needs=(each,)) for each in unknown)
    return [Check(name=name, find=absent, needs=(LACKS,)), *unread]


def absent(facts: Facts) -> Iterator[Cause]:
    """Pods that run have what they read at their start, so this shows only at the next one."""
    seen = facts.seen
    config = any(each.trouble and each.trouble.kind == "config" for each in seen.live.instances)
    # Once a pod has run into the lack, another check names it, with that pod as its evidence.
    shown = {"ConfigMap": config, "Secret": config, "PersistentVolumeClaim": bool(unready(facts))}
    refused = bool(seen.trouble and seen.trouble.kind == "admission")
    what, due = ("run", "that run is due") if seen.schedule else ("pod", "anything restarts")
    for lack in (each for each in objects(facts, LACKS) if not shown.get(each["kind"], refused)):
        name = f"{lack['kind']} {lack['name']}"
        yield Cause(
            kind="config",
            summary=f"{name} {lack['fault']}, so the next {what} will not start.",
            weight=70 if seen.schedule and not seen.schedule.suspended else 38,
            advice=f"Create what is missing before {due}.",
            fields={f"{name} ": "any"},
        )


def claims(facts: Facts) -> Iterator[Cause]:
    found, waiting = (
        {name_of(each): each for each in objects(facts, "PersistentVolumeClaim")},
        dict[str, list[Json]](),
    )
    for pod in unready(facts):
        scheduled = condition(pod, "PodScheduled")
        # A claim that waits for its first consumer is unbound whenever the pod fits no node.
        if scheduled.get("status") == "False" and "volume" not in scheduled.get("message", "").lower():
            continue
        for name in filter(
            None, (dig(v, "persistentVolumeClaim", "claimName") for v in pod["spec"].get("volumes", ()))
        ):
            if dig(found.get(name), "status", "phase") != "Bound":
                waiting.setdefault(name, []).append(pod)
    for name, pods in list(waiting.items())[:1]:
        claim = found.get(name)
        kind = f" (storage class {dig(claim, 'spec', 'storageClassName') or 'unset'})"
        yield Cause(
            kind="volume",
            summary=f"PersistentVolumeClaim {name} "
            f"{f'is not bound{kind}' if claim else 'does not exist'}, so "
            f"{share(facts, pods)} cannot start.",
            weight=93,
            instances=tuple(map(name_of, pods)),
            evidence=last_event(facts, [claim], "ProvisioningFailed", "FailedBinding") if claim else (),
            advice="Check its storage class and that class's provisioner." if claim else "Create the claim.",
            fields={"volumes": "any"},
        )


def mounts(facts: Facts) -> Iterator[Cause]:
    config = {
        each.name for each in facts.seen.live.instances if each.trouble and each.trouble.kind == "config"
    }
    pods = [pod for pod in unready(facts) if is_mounting(pod) and name_of(pod) not in config]
    reasons = ("FailedAttachVolume", "FailedMount")
    if stuck := [pod for pod in pods if last_event(facts, [pod], *reasons)]:
        yield Cause(
            kind="volume",
            summary=f"A volume cannot be attached or mounted, so {share(facts, stuck)} cannot start.",
            weight=91,
            instances=tuple(map(name_of, stuck)),
            evidence=last_event(facts, stuck, reasons[0]) or last_event(facts, stuck, *reasons),
            fields={"volumes": "any", "volumeMounts": "any"},
        )
