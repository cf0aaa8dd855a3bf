"""Why a pod is not ready, and whether waiting can still cure it. No I/O."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from backends.contract import Instance, Json, Trouble, TroubleKind
from backends.kubernetes.objects import condition, created, dig, last_seen, moment, name_of, one_line
from backends.kubernetes.templates import variables_of
from backends.redaction import built_in, with_variables

CONFIG_PATIENCE = timedelta(seconds=15)  # an operator may be about to create the Secret
LOGIN_PATIENCE = timedelta(seconds=60)  # a pull secret may be about to be renewed
CREATE_PATIENCE = timedelta(seconds=10)  # quota frees up as old pods leave
FIRST_POD_PATIENCE = timedelta(minutes=1)  # of a Job, which quota or admission may be refusing
LOOP = timedelta(minutes=10)  # after a run this long, the kubelet too forgets earlier crashes

_NO_SUCH_IMAGE = re.compile(
    r"code = NotFound|: not found\b|manifest unknown|name unknown"
    r"|manifest for \S+ not found|no match for platform"
)
_PULL_DENIED = re.compile(r"unauthorized|access denied|denied:|forbidden|authorization failed", re.IGNORECASE)
_MISSING_CONFIG = re.compile(r'(configmap|secret) "[^"]+" not found|non-existent (config|secret) key.*')


class Diagnosis(NamedTuple):
    trouble: Trouble | None = None
    hopeless_at: datetime | None = None  # when time alone will change the answer
    container: str | None = None


def instance_of(pod: Json, trouble: Trouble | None) -> Instance:
    ready = is_ready(pod)
    runs = [
        (run, spec, init) for status, spec, init in statuses_of(pod) if (run := _failed_run(status, init))
    ]
    latest = max(runs, key=lambda each: each[0].get("finishedAt") or "", default=None)
    return Instance(
        name=name_of(pod),
        ready=ready,
        ready_since=moment(condition(pod, "Ready").get("lastTransitionTime")) if ready else None,
        restarts=sum(status.get("restartCount", 0) for status, _, _ in statuses_of(pod)),
        trouble=trouble,
        last_exit=_exit(pod, *latest, hopeless=False) if latest else None,
    )


def is_ready(pod: Json) -> bool:
    return condition(pod, "Ready").get("status") == "True" and not has_ended(pod)


def has_ended(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Failed", "Succeeded")


def diagnose(pod: Json, events: Sequence[Json], now: datetime) -> Diagnosis:
    """`events` are the pod's own warnings."""
    if is_ready(pod):
        return Diagnosis()
    status, disruption = pod.get("status", {}), condition(pod, "DisruptionTarget")
    if has_ended(pod) or disruption.get("status") == "True":
        why = status.get("message") or disruption.get("message") or status.get("reason") or "no reason given"
        return _waiting("evicted", f"got evicted: {one_line(why)}")
    scheduled = condition(pod, "PodScheduled")
    if scheduled.get("status") == "False":
        why = (scheduled.get("message") or scheduled.get("reason", "")).partition(" preemption:")[0]
        why = why.replace("no new claims to deallocate", "").rstrip(" ,")
        return _waiting("unschedulable", f"could not be scheduled yet: {one_line(why)}")
    found = [
        _container(pod, status, spec, init, events, now)._replace(container=status["name"])
        for status, spec, init in statuses_of(pod)
    ]
    found.append(_mount(pod, events, now))
    worst = min((each for each in found if each.trouble), key=_urgency, default=Diagnosis())
    if not worst.trouble:
        return worst
    # The runtime may quote the pod's command or variables.
    message = with_variables(built_in, variables_of(pod))(worst.trouble.message)
    return worst._replace(trouble=worst.trouble.model_copy(update={"message": message}))


def has_had_pods(job: Json) -> bool:
    return any(dig(job, "status", count) for count in ("active", "failed", "succeeded"))


def never_starts(job: Json, pods: Sequence[Json], now: datetime) -> Diagnosis:
    """Why a Job gets no pod going. No retry limit ends that, so the Job counts as running for good."""
    if not (pods or has_had_pods(job) or job["spec"].get("suspend")):
        since = moment(dig(job, "status", "startTime")) or created(job)
        return _persisting("admission", "has not been created", since + FIRST_POD_PATIENCE, now)
    if any(dig(pod, "status", "phase") == "Running" for pod in pods):
        return Diagnosis()
    for pod in (each for each in pods if not has_ended(each)):
        found = diagnose(pod, (), now)
        if (trouble := found.trouble) and trouble.kind in ("image", "config", "unschedulable", "other"):
            deadline = found.hopeless_at or created(pod) + LOOP
            return found if trouble.hopeless else _persisting(trouble.kind, trouble.message, deadline, now)
    return Diagnosis()


def why_stuck(found: Diagnosis) -> str:
    return why_no_start(found.trouble) if found.trouble and found.trouble.hopeless else ""


def why_no_start(trouble: Trouble) -> str:
    """To follow "The run cannot start:", which must not be said twice."""
    cause = trouble.message.removeprefix("could not start: ")
    return f"its pod {cause}" if cause == trouble.message else cause


def refused_pods(message: str, since: datetime, now: datetime, *, moving: bool) -> Diagnosis:
    """The controller could not create a pod. `moving` says that other pods are still coming or going."""
    kind: TroubleKind = "quota" if "quota" in message else "admission"
    cause = one_line(message.rpartition("is forbidden: ")[2].removeprefix("Error creating: "))
    text = f"Kubernetes refuses to create the pods: {cause}."
    if moving or not re.search("forbidden|denied|invalid", message, re.IGNORECASE):
        return _waiting(kind, text)
    return _persisting(kind, text, since + CREATE_PATIENCE, now)


def _urgency(found: Diagnosis) -> tuple[bool, bool, bool]:
    assert found.trouble
    return not found.trouble.hopeless, found.hopeless_at is None, found.trouble.kind == "probe"


def statuses_of(pod: Json) -> Iterator[tuple[Json, Json, bool]]:
    """Each container's status and spec, and whether it is an init container that runs to its end."""
    for listed, field in (("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")):
        specs = {spec["name"]: spec for spec in pod["spec"].get(listed, ())}
        for status in dig(pod, "status", field) or ():
            spec = specs.get(status["name"], {"name": status["name"]})
            yield status, spec, listed == "initContainers" and spec.get("restartPolicy") != "Always"


def _failed_run(status: Json, init: bool) -> Json | None:
    runs = (dig(status, state, "terminated") for state in ("state", "lastState"))
    return next((run for run in runs if run and not (init and run.get("exitCode") == 0)), None)


def _container(
    pod: Json, status: Json, spec: Json, init: bool, events: Sequence[Json], now: datetime
) -> Diagnosis:
    state = status.get("state", {})
    if dig(state, "terminated", "exitCode") == 0 if init else status.get("ready"):
        return Diagnosis()
    reason, said = dig(state, "waiting", "reason") or "", dig(state, "waiting", "message") or ""
    if "Image" in reason or reason in ("RegistryUnavailable", "SignatureValidationFailed"):
        return _pull(pod, status.get("image", "its image"), reason, said, events, now)
    if reason == "CreateContainerConfigError":
        return _persisting("config", f"could not start: {one_line(said)}", _began(pod) + CONFIG_PATIENCE, now)
    if run := _failed_run(status, init):
        ended = moment(run.get("finishedAt")) or now
        began = moment(run.get("startedAt")) or ended
        running = "running" in state
        if not running or now - ended < LOOP:
            crashes = status.get("restartCount", 0) + (not running)
            # A container that never started has the epoch as its start.
            short = ended - began < LOOP or began.year == 1970 or reason == "CrashLoopBackOff"
            lost = "Unknown" in run.get("reason", "")  # its node restarted
            return Diagnosis(_exit(pod, run, spec, init, hopeless=crashes >= 2 and short and not lost))
    if reason.endswith("Error"):
        return _persisting("other", f"could not start: {one_line(said)}", _began(pod) + LOGIN_PATIENCE, now)
    if "running" in state and not init:
        probe = "startup" if status.get("started") is False and "startupProbe" in spec else "readiness"
        return _waiting("probe", f"started but did not pass the {probe} probe yet{_where(pod, spec)}")
    return Diagnosis()


def _exit(pod: Json, run: Json, spec: Json, init: bool, *, hopeless: bool) -> Trouble:
    code = run.get("exitCode")
    kind: TroubleKind = "crash"
    text = f"exited with code {code}"
    if run.get("reason") == "OOMKilled":
        limit = dig(spec, "resources", "limits", "memory")
        kind, text = "oom", "ran out of memory (OOMKilled" + (f", limit {limit})" if limit else ")")
    elif run.get("reason") in ("StartError", "ContainerCannotRun"):
        text = f"could not run the command: {one_line(run.get('message', '').rpartition('exec: ')[2])}"
    elif code in (0, 137, 143) and (probes := [p for p in ("liveness", "startup") if f"{p}Probe" in spec]):
        kind, text = "probe", f"{text}, probably stopped by a failing {' or '.join(probes)} probe"
    if init:
        return Trouble(kind="init", message=f"{text} in init container {spec['name']}", hopeless=hopeless)
    began, ended = moment(run.get("startedAt")), moment(run.get("finishedAt"))
    return Trouble(
        kind=kind,
        message=text + _where(pod, spec),
        hopeless=hopeless,
        container=spec["name"],
        lasted=ended - began if kind == "oom" and began and ended else None,
    )


def _pull(pod: Json, image: str, reason: str, said: str, events: Sequence[Json], now: datetime) -> Diagnosis:
    if reason == "ImagePullBackOff" and "ErrImagePull" not in said:  # older kubelets leave the cause out
        failures = [each for each in events if each.get("message", "").startswith("Failed to pull image")]
        said = max(failures, key=last_seen)["message"] if failures else said
    image = image.partition("@")[0]
    if reason in ("InvalidImageName", "ErrImageNeverPull"):
        return Diagnosis(
            Trouble(kind="image", message=f"could not use {image}: {one_line(said)}", hopeless=True)
        )
    if _NO_SUCH_IMAGE.search(said):
        text = f"could not pull {image}: the registry has no such image"
        return Diagnosis(Trouble(kind="image", message=text, hopeless=True))
    if _PULL_DENIED.search(said):
        text = f"could not pull {image}: the registry denied access, or has no such repository"
        return _persisting("image", text, _began(pod) + LOGIN_PATIENCE, now)
    cause = said.rpartition('": ')[2] or reason
    return _waiting("image", f"could not pull {image} yet: {one_line(cause)}")


def is_mounting(pod: Json) -> bool:
    """Volumes are mounted before the pod gets a sandbox or an address."""
    return (
        dig(pod, "status", "phase") == "Pending"
        and not dig(pod, "status", "podIP")
        and condition(pod, "PodReadyToStartContainers").get("status") != "True"
    )


def _mount(pod: Json, events: Sequence[Json], now: datetime) -> Diagnosis:
    """A volume that cannot be mounted shows only in events."""
    failures = [each for each in events if each.get("reason") == "FailedMount"] if is_mounting(pod) else []
    for event in failures:
        if missing := _MISSING_CONFIG.search(event.get("message", "")):
            text = f"could not mount a volume: {one_line(missing[0])}"
            return _persisting("config", text, _began(pod) + CONFIG_PATIENCE, now)
    if failures:
        return _waiting("other", f"could not mount a volume yet: {one_line(failures[-1].get('message', ''))}")
    return Diagnosis()


def _began(pod: Json) -> datetime:
    """Time spent waiting for a node or in init containers does not count against a pod."""
    steps = (condition(pod, kind) for kind in ("PodScheduled", "Initialized", "ContainersReady"))
    return max([created(pod), *filter(None, (moment(step.get("lastTransitionTime")) for step in steps))])


def _where(pod: Json, spec: Json) -> str:
    alone = [each["name"] for each in pod["spec"]["containers"]] == [spec["name"]]
    return "" if alone else f" in container {spec['name']}"


def _waiting(kind: TroubleKind, message: str) -> Diagnosis:
    return Diagnosis(Trouble(kind=kind, message=message, hopeless=False))


def _persisting(kind: TroubleKind, message: str, deadline: datetime, now: datetime) -> Diagnosis:
    over = now >= deadline
    return Diagnosis(Trouble(kind=kind, message=message, hopeless=over), None if over else deadline)
