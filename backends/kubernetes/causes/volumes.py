"""Config and storage that the pods need, and cannot get."""

import re
from collections.abc import Iterator

from backends.contract import Cause, Facts, Json, troubles
from backends.kubernetes.causes.base import last_event, objects, share, template, unready
from backends.kubernetes.diagnosis import is_mounting
from backends.kubernetes.objects import condition, counted, dig, name_of
from backends.kubernetes.templates import config_uses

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


def absent_config(facts: Facts) -> Iterator[Cause]:
    """Pods that run have what they read at their start, so this shows only at the next one."""
    if any(each.trouble and each.trouble.kind == "config" for each in facts.seen.live.instances):
        return
    found = {name_of(each): each for each in objects(facts, "ConfigMap")}
    for name, use in config_uses(template(facts), "ConfigMap").items():
        has = {*(dig(found.get(name), "data") or ()), *(dig(found.get(name), "binaryData") or ())}
        lacks = sorted(use.needed_keys - has)
        if use.needed and (name not in found or lacks):
            what = f"has no key {', '.join(lacks)}" if name in found else "does not exist"
            yield Cause(
                kind="config",
                summary=f"ConfigMap {name} {what}, so the next pod will not start.",
                weight=38,
                advice="Put it back before anything restarts.",
                fields={f"ConfigMap {name} ": "any"},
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
