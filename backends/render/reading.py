"""What a service's deploys, instances and events mean. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from backends.contract import Cohort, Difference, Instance, Observation, Trouble, TroubleKind, Version
from backends.render.shapes import FAILURES, UNDER_WAY, DeployRecord, Event, RunningInstance, Service

# The platform gives a failed deploy up and goes on serving the one before. For this long the failed one
# is still reported as what it was moving to, so that the failure is seen and announced.
FAILURE_SHOWN = timedelta(minutes=5)
CONFIG = "unseen"  # settings and variables are not read, so they never count as an edit


@dataclass(frozen=True)
class Reading:
    at: datetime
    service: Service
    deploys: Sequence[DeployRecord]  # newest first, reaching back to the one that serves
    instances: Sequence[RunningInstance] = ()
    events: Sequence[Event] = ()  # newest first

    @property
    def head(self) -> str | None:
        return self.deploys[0].id if self.deploys else None

    @property
    def serving(self) -> DeployRecord | None:
        return next((deploy for deploy in self.deploys if deploy.status == "live"), None)

    @property
    def under_way(self) -> list[DeployRecord]:
        return [deploy for deploy in self.deploys if deploy.status in UNDER_WAY]

    @property
    def current(self) -> DeployRecord | None:
        serving = self.serving
        for deploy in self.deploys:
            ended = deploy.finished_at or deploy.updated_at or deploy.created_at
            lately = not serving or (deploy.id == self.head and ended and self.at - ended < FAILURE_SHOWN)
            moving = deploy.status in UNDER_WAY or (deploy.status in FAILURES and lately)
            if deploy is serving or (moving and deploy.artifact):
                return deploy
        return self.deploys[0] if self.deploys else None  # a suspended service has none live

    def version(self, deploy: DeployRecord) -> Version:
        return Version(
            revision=deploy.revision,
            artifact=deploy.artifact,
            release=deploy.release,
            config=CONFIG,
            rollout=deploy.id,
            snapshot={"deploy": deploy.id, "replicas": self.service.service_details.num_instances},
            tool={"new_commit": "auto-deploy", "manual": "dashboard"}.get(
                deploy.trigger or "", deploy.trigger
            ),
            since=deploy.created_at,
        )


def compare(before: Version, after: Version) -> tuple[Difference, ...]:
    if (before.release or before.artifact) == (after.release or after.artifact):
        return ()
    name = "image" if any(mark in after.artifact for mark in "/:") else "commit"
    return (Difference(field=name, before=before.artifact or None, after=after.artifact),)


def observe(reading: Reading) -> Observation:
    service, current, serving = reading.service, reading.current, reading.serving
    scaling, suspended = service.service_details.autoscaling, service.suspended == "suspended"
    desired = 0 if suspended else service.service_details.num_instances
    if scaling.enabled and not suspended:
        desired = min(scaling.max, max(scaling.min, len(reading.instances)))

    def cohort(deploy: DeployRecord) -> Cohort:
        instances = _instances(reading, deploy, desired) if deploy is serving and not suspended else ()
        return Cohort(version=reading.version(deploy), desired=desired, instances=instances)

    live = cohort(current) if current else Cohort(version=Version(revision="nothing", artifact=""), desired=0)
    trouble = None
    if suspended:
        trouble = Trouble(
            kind="paused", message="The service is suspended. Resume it in its dashboard.", hopeless=True
        )
    elif current and current.status in FAILURES:
        kind: TroubleKind = "build" if current.status == "build_failed" else "other"
        trouble = Trouble(kind=kind, message=failure(current, serving), hopeless=True)
    moments = [service.updated_at, *(at for d in reading.deploys for at in (d.created_at, d.updated_at))]
    return Observation(
        taken_at=reading.at,
        identity=service.identity,
        generation=max((int(at.timestamp() * 1000) for at in moments if at), default=0),
        live=live,
        settled=current is serving
        and not reading.under_way
        and len(live.ready) == len(live.instances) == desired,
        previous=(cohort(serving),) if serving and serving is not current else (),
        trouble=trouble,
        autoscaler=f"autoscaling ({scaling.min} to {scaling.max})" if scaling.enabled else None,
        noun="instance",
    )


def failure(deploy: DeployRecord, serving: DeployRecord | None) -> str:
    still = f" {serving.revision} is still serving." if serving else ""
    return f"The deploy of {deploy.revision} {FAILURES[deploy.status]}.{still}"


def _instances(reading: Reading, deploy: DeployRecord, desired: int) -> tuple[Instance, ...]:
    """Instances carry neither readiness nor a deploy, so both are told from times and events."""
    began, live_at = deploy.created_at, deploy.finished_at or deploy.updated_at or deploy.created_at
    newer = [d.created_at for d in reading.under_way if d.created_at]
    own = [
        each
        for each in reading.instances
        if not (each.created_at and began) or began <= each.created_at <= min(newer, default=each.created_at)
    ]
    # A static site has none, and a free service that is asleep lists none.
    own = (
        own or list(reading.instances) or [RunningInstance(id=f"{deploy.id}-{n + 1}") for n in range(desired)]
    )
    # A later deploy that fails to start raises the same events, which are not this deploy's fault.
    later = [d for d in reading.deploys[: reading.deploys.index(deploy)] if d.created_at]
    events = [event for event in reading.events if not live_at or event.timestamp > live_at]
    instances = []
    for each in own:
        crashes = [event for event in events if _is_crash_of(event, each, own, later)]
        back = [
            e.timestamp
            for e in events
            if e.type == "server_available" and crashes and e.timestamp > crashes[0].timestamp
        ]
        down = bool(crashes) and not back
        cause = _cause(crashes[0], len(crashes)) if crashes else None
        since = max((at for at in (live_at, each.created_at, min(back, default=None)) if at), default=None)
        instances.append(
            Instance(
                name=each.id,
                ready=not down,
                ready_since=None if down else since,
                restarts=len(crashes),
                trouble=cause if down else None,
                last_exit=cause,
            )
        )
    return tuple(instances)


def _is_crash_of(
    event: Event, instance: RunningInstance, own: Sequence[RunningInstance], later: Sequence[DeployRecord]
) -> bool:
    if event.type != "server_failed" or (event.details.get("reason") or {}).get("evicted"):
        return False
    if name := event.details.get("instanceID"):
        return bool(name == instance.id)
    at = event.timestamp
    return instance is own[0] and not any(
        d.created_at and d.created_at <= at <= (d.finished_at or at) for d in later
    )


def _cause(event: Event, count: int) -> Trouble:
    reason, hopeless = event.details.get("reason") or {}, count > 1
    if oom := reason.get("oomKilled"):
        return Trouble(
            kind="oom", message=f"ran out of memory (limit {oom.get('memoryLimit')})", hopeless=hopeless
        )
    if reason.get("unhealthy"):
        return Trouble(
            kind="probe", message=f"failed the health check: {reason['unhealthy']}", hopeless=False
        )
    code = reason.get("nonZeroExit")
    return Trouble(kind="crash", message=f"exited with code {code}" if code else "exited", hopeless=hopeless)


def describe(event: Event) -> str:
    cause = f": {_cause(event, 1).message}" if event.type == "server_failed" else ""
    return f"{event.timestamp:%H:%M:%S} {event.type.replace('_', ' ')}{cause}"
