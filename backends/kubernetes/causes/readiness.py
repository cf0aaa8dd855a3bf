"""Pods that run, and are kept out of service or killed by a probe or a gate."""

from collections.abc import Iterator
from datetime import timedelta

from backends.contract import Cause, Facts, Json
from backends.kubernetes.causes.base import last_event, objects, share, unready
from backends.kubernetes.diagnosis import statuses_of
from backends.kubernetes.objects import condition, dig, moment, name_of

STARTING = timedelta(seconds=10)  # no pod is at fault for being unready sooner than this
LATELY = timedelta(minutes=5)


def probes(facts: Facts) -> Iterator[Cause]:
    failing: dict[tuple[str, str, str], list[Json]] = {}
    for pod in () if facts.seen.schedule else objects(facts, "Pod"):
        for status, spec, init in statuses_of(pod):
            if not init and (probe := _failing(facts, pod, status, spec)):
                failing.setdefault((probe, spec["name"], _described(spec[f"{probe}Probe"])), []).append(pod)
    for (probe, container, how), pods in failing.items():
        kills = probe != "readiness"
        yield Cause(
            kind="probe",
            summary=f"The {probe} probe of container {container} ({how}) fails on {share(facts, pods)}"
            + (", so Kubernetes keeps restarting it." if kills else "."),
            weight=82 if kills else 70,
            evidence=last_event(facts, pods, "Unhealthy", saying=probe),
            instances=tuple(map(name_of, pods)),
            advice="Check the probe's port and path, and whatever the app waits for.",
            fields={f"{probe}Probe": "any", "ports": "any"},
            from_code=True,
        )


def _failing(facts: Facts, pod: Json, status: Json, spec: Json) -> str | None:
    last = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
    if last and facts.now - (moment(last.get("finishedAt")) or facts.now) < LATELY:
        if status.get("ready") and status.get("restartCount", 0) < 2:
            return None
        # One that crashes by itself fails its probes too, so only these codes say that it was stopped.
        stopped = last.get("exitCode") in (0, 137, 143) and last.get("reason") != "OOMKilled"
        killers = [each for each in ("liveness", "startup") if f"{each}Probe" in spec and stopped]
        told = [each for each in killers if last_event(facts, [pod], "Unhealthy", saying=each)]
        if killers and (told or not objects(facts, "Event")):
            return (told or killers)[0]
    began = moment(dig(status, "state", "running", "startedAt"))
    if status.get("ready") or not began or status.get("started") is False or "readinessProbe" not in spec:
        return None
    probe = spec["readinessProbe"]
    tries = timedelta(seconds=probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3))
    patience = timedelta(seconds=probe.get("initialDelaySeconds", 0)) + max(tries, STARTING)
    was_ready = (moment(condition(pod, "ContainersReady").get("lastTransitionTime")) or began) > began
    return "readiness" if was_ready or facts.now - began >= patience else None


def _described(probe: Json) -> str:
    if http := probe.get("httpGet"):
        return f"GET {http.get('path', '/').partition('?')[0]} on port {http['port']}"
    port = dig(probe, "tcpSocket", "port") or dig(probe, "grpc", "port")
    return f"port {port}" if port else "a command"


def gates(facts: Facts) -> Iterator[Cause]:
    closed: dict[str, list[Json]] = {}
    for pod in unready(facts):
        ready = condition(pod, "ContainersReady")
        if (
            ready.get("status") != "True"
            or facts.now - (moment(ready.get("lastTransitionTime")) or facts.now) < STARTING
        ):
            continue
        for name in (gate["conditionType"] for gate in pod["spec"].get("readinessGates", ())):
            if condition(pod, name).get("status") != "True":
                closed.setdefault(name, []).append(pod)
    for name, pods in closed.items():
        yield Cause(
            kind="readiness-gate",
            summary=f"The readiness gate {name} keeps {share(facts, pods)} out of service, though their "
            f"containers are ready.",
            weight=78,
            evidence=(condition(pods[0], name).get("message") or "No controller has set that condition.",),
            advice="Check the controller that sets it, such as a load balancer's.",
            fields={"readinessGates": "any"},
        )
