"""From a workload's raw objects to an Observation. No I/O, so a fresh read and the watch share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from backends.contract import Cohort, Json, Observation, Run, Stage, Trouble
from backends.kubernetes.autoscalers import describe_autoscaler
from backends.kubernetes.diagnosis import (
    Diagnosis,
    diagnose,
    has_ended,
    instance_of,
    is_ready,
    never_starts,
    refused_pods,
    why_stuck,
)
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.kinds.base import WorkloadKind
from backends.kubernetes.kinds.cronjob import is_going
from backends.kubernetes.location import Location, pattern_of
from backends.kubernetes.objects import (
    Ref,
    condition,
    controller_of,
    counted,
    created,
    dig,
    fingerprint,
    is_leaving,
    is_observed,
    last_seen,
    moment,
    name_of,
    uid_of,
)
from backends.kubernetes.ownership import owner_of, sync_owner_of
from backends.kubernetes.releasers.base import Released
from backends.kubernetes.templates import app_container, image_of
from backends.kubernetes.versions import scale_tool_of, tool_of, version_of
from backends.oci import Image


@dataclass
class WorkloadObjects:
    """A workload with its revisions and pods. Selectors can overlap, so owner references decide."""

    ref: Ref
    workload: Json
    revisions: Sequence[Json] = ()
    pods: Sequence[Json] = ()
    events: Sequence[Json] = ()

    def __post_init__(self) -> None:
        uid = uid_of(self.workload)
        self.revisions = [each for each in self.revisions if controller_of(each).get("uid") == uid]
        parents = {uid, *map(uid_of, self.revisions)}
        self.selected = self.pods
        self.pods = [pod for pod in self.pods if controller_of(pod).get("uid") in parents]

    @property
    def kind(self) -> WorkloadKind:
        return WORKLOAD_KINDS[self.ref.kind]

    @cached_property
    def template(self) -> Json:
        return self.kind.template(self.workload)

    @cached_property
    def active(self) -> list[Json]:
        idle = set(map(uid_of, self.standby))
        return [pod for pod in self.pods if not (is_leaving(pod) or has_ended(pod) or uid_of(pod) in idle)]

    @cached_property
    def standby(self) -> list[Json]:
        """The pods that its controller keeps without traffic. They neither serve nor hold up a rollout."""
        kept = (each for each in self.revisions if self.kind.is_standby(self.workload, each))
        return [pod for each in kept for pod in self.pods_of(each)]

    @property
    def replicas(self) -> int:
        return self.kind.replicas(self.workload)

    @property
    def observed(self) -> bool:
        return is_observed(self.workload)

    @property
    def on_delete(self) -> bool:
        return self.kind.updates_on_delete(self.workload)

    @property
    def partition(self) -> int:
        return self.kind.partition(self.workload)

    def is_below_partition(self, pod: Json) -> bool:
        return self.kind.is_below_partition(self.workload, pod)

    def pods_of(self, revision: Json) -> list[Json]:
        return [pod for pod in self.kind.revisions.pods_of(revision, self.pods) if not is_leaving(pod)]

    def has_template(self, revision: Json) -> bool:
        """The watch drops an emptied revision's, and may hear of that before it hears of the pods."""
        return dig(revision, *self.kind.revisions.template_path) is not None

    def running(self, template: Json, same: Callable[[Json, Json], bool] | None = None) -> list[Json]:
        """The pods that were made from this very template."""
        same, found = same or self.kind.is_made_from, ((each, self.pods_of(each)) for each in self.revisions)
        return [
            pod
            for each, pods in found
            if pods and same(self.kind.revision_template(each), template)
            for pod in pods
        ]

    def is_current(self, revision: Json) -> bool:
        # Revision numbers lag behind the spec and stand still while paused, so the template decides.
        named = [each for each in self.revisions if self.kind.is_current(self.workload, each)]
        stored = self.kind.revision_template(revision)
        if stored == self.template or revision in named:
            return True
        return not named and self.kind.is_made_from(stored, self.template)


@dataclass
class ServiceState:
    """All that was read of one service."""

    location: Location
    main: WorkloadObjects
    canary: WorkloadObjects | None = None
    hpa: Json | None = None
    released: Released | None = None  # by a controller that serves the template from pods of its own
    served: WorkloadObjects | None = None  # those pods
    deadlines: list[datetime] = field(default_factory=list)  # when `observe` would answer differently

    @property
    def container(self) -> str:
        return app_container(self.main.template, self.location)

    @property
    def serving(self) -> WorkloadObjects:
        """The workload whose count decides how many pods serve."""
        return self.served or self.main

    @property
    def pods(self) -> list[Json]:
        return [pod for each in (self.canary, self.main, self.served) if each for pod in each.pods]

    @property
    def stage(self) -> Stage | None:
        main, serving, released = self.main, self.serving, self.released
        if released:
            arrived = self.is_served(main.template)
            stage: Stage | None = released.releaser.stage(
                released.item, main.workload, main.revisions, arrived=arrived
            )
        else:
            stage = main.kind.stage(main.workload)
        if not stage:
            return None
        kept = f"It keeps {counted(len(serving.standby), 'pod')} running without traffic, as it is set to."
        pods = pattern_of(serving.ref) if serving.ref != self.location.workload else ""
        return stage.model_copy(update={"standby": kept if serving.standby else "", "pods": pods})

    def is_served(self, template: Json) -> bool:
        """Whether the serving workload is set to this template of the main one."""
        return not self.released or self.released.releaser.same(self.serving.template, template)

    def running(self, template: Json) -> list[Json]:
        pods = self.main.running(template)
        if self.served and self.released:
            pods += self.served.running(template, self.released.releaser.same)
        return pods

    def observe(self, now: datetime) -> Observation:
        self.deadlines.clear()
        main, serving, stage = self.main, self.serving, self.stage
        if main.kind.scheduled:
            return self._between_runs(now)
        live, previous, trouble = self._cohorts(serving, self.container, now)
        held = sum(cohort.desired for cohort in previous) if serving.partition else 0
        settled = (
            serving.observed
            and len(live.ready) == len(live.instances) == live.desired
            and len(serving.active) == live.desired + held
            and serving.kind.available(serving.workload) >= live.desired
        )
        if self.served:
            live, previous = self._with_own_pods(live, previous, now)
        if stage and stage.state != "idle":
            stopped = stage.state == "aborted"
            staged = Trouble(kind="other" if stopped else "paused", message=stage.detail, hopeless=stopped)
            settled, trouble = False, staged if stopped else trouble or staged
        canary, canary_trouble = self._canary(live, now)
        owner = sync_owner_of(main.ref, main.workload)
        return Observation(
            identity=uid_of(main.workload),
            generation=main.workload["metadata"]["generation"],
            live=live,
            settled=settled,
            previous=previous,
            canary=canary,
            trouble=(None if settled else trouble) or canary_trouble,
            paused=main.kind.is_paused(main.workload),
            autoscaler=describe_autoscaler(self.hpa) if self.hpa else None,
            autoscaler_tool=dig(self.hpa, "tool"),
            owner=str(owner) if owner else None,
            bundle=self._bundle,
            scale_tool=scale_tool_of(main.workload),
            stage=stage,
            overlaps=_overlaps(main.workload, live.desired),
            stopping=sum(is_leaving(pod) and not has_ended(pod) for pod in self.pods)
            + self._of_removed_canary(),
        )

    def _between_runs(self, now: datetime) -> Observation:
        def revision_of(template: Json) -> str:
            return image_of(template, app_container(template, self.location, strict=False)).revision

        def with_cause(run: Run) -> Run:
            return run.model_copy(update={"stuck": stuck.get(run.name, "")})

        main, container, stuck = self.main, self.container, self.stuck_runs(now)
        schedule = main.kind.schedule(main.workload, main.revisions, revision_of)
        tool = tool_of(main.kind, main.workload, fingerprint(main.template))
        version = version_of(main.template, container, main.workload, main.running(main.template), tool=tool)
        owner = sync_owner_of(main.ref, main.workload)
        return Observation(
            identity=uid_of(main.workload),
            generation=main.workload["metadata"].get("generation", 0),
            live=Cohort(version=version, desired=0),
            settled=True,
            owner=str(owner) if owner else None,
            bundle=self._bundle,
            scale_tool=scale_tool_of(main.workload),
            schedule=schedule and schedule.model_copy(update={"runs": tuple(map(with_cause, schedule.runs))}),
        )

    def stuck_runs(self, now: datetime) -> dict[str, str]:
        """The Jobs that cannot start, by name, each with why."""
        going = filter(is_going, self.main.revisions if self.main.kind.scheduled else ())
        found = {name_of(job): never_starts(job, self.main.pods_of(job), now) for job in going}
        return {name: why for name, each in found.items() if self._note(each) and (why := why_stuck(each))}

    @property
    def _bundle(self) -> str | None:
        owner = owner_of(self.main.ref, self.main.workload)
        return str(owner) if owner else None

    def _of_removed_canary(self) -> int:
        """Its pods outlive it for a moment, and only their names still say whose they were."""
        if self.canary or not (ref := self.location.canary):
            return 0
        owners = (controller_of(pod).get("name", "") for pod in self.main.selected if not has_ended(pod))
        return sum(owner.rpartition("-")[0] == ref.name for owner in owners)

    def _with_own_pods(
        self, served: Cohort, previous: tuple[Cohort, ...], now: datetime
    ) -> tuple[Cohort, tuple[Cohort, ...]]:
        """The version is always the main workload's, since that is what a change is written to."""
        main = self.main
        own, older, _ = self._cohorts(main, self.container, now)
        if not self.is_served(main.template):
            return own.model_copy(update={"desired": served.desired}), (*previous, *older, served)
        version = version_of(
            main.template,
            self.container,
            main.workload,
            self.running(main.template),
            tool=own.version.tool,
            since=served.version.since,
        )
        both = (*served.instances, *own.instances)
        return Cohort(version=version, desired=served.desired, instances=both), (*previous, *older)

    def _canary(self, live: Cohort, now: datetime) -> tuple[Cohort | None, Trouble | None]:
        objects = self.canary
        if objects is None or not objects.replicas or is_leaving(objects.workload):
            return None, None
        canary, _, trouble = self._cohorts(
            objects, app_container(objects.template, self.location, strict=False), now
        )
        if self.location.placement.canary:  # a permanent canary that runs the main release is trying nothing
            ours, theirs = live.version, canary.version
            if ours.release and theirs.release:
                same = ours.release == theirs.release
            else:
                a, b = Image.parse(ours.artifact), Image.parse(theirs.artifact)
                same = (a.name, a.revision) == (b.name, b.revision)
            if same or ours.artifact == theirs.artifact:
                return None, None
        return canary, trouble and trouble.model_copy(update={"message": f"Canary: {trouble.message}"})

    def _cohorts(
        self, objects: WorkloadObjects, container: str, now: datetime
    ) -> tuple[Cohort, tuple[Cohort, ...], Trouble | None]:
        current: Json | None = None
        live_pods: list[Json] = []
        previous = []
        kind = objects.kind
        for revision in sorted(objects.revisions, key=kind.revisions.number):
            pods = [] if kind.is_standby(objects.workload, revision) else objects.pods_of(revision)
            if not (pods and objects.has_template(revision)) and not kind.revisions.wants_pods(revision):
                continue
            if objects.is_current(revision):
                current = revision
                live_pods += pods
            elif pods := [pod for pod in pods if not has_ended(pod)]:
                template = kind.revision_template(revision)
                app = app_container(template, self.location, strict=False)
                version = version_of(template, app, revision, pods, since=_since(kind, revision, pods))
                wanted = sum(map(objects.is_below_partition, pods)) if objects.partition else len(pods)
                previous.append(self._cohort(objects, Cohort(version=version, desired=wanted), pods, now))

        desired = objects.replicas - (sum(each.desired for each in previous) if objects.partition else 0)
        running = [pod for pod in live_pods if not has_ended(pod)]
        # An evicted pod lingers after it has been replaced, and matters only until then.
        ended = sorted(filter(has_ended, live_pods), key=created, reverse=True)
        shown = running + ended[: max(0, desired - len(running))]
        tool = tool_of(kind, objects.workload, fingerprint(objects.template))
        since = _since(kind, current, running) if current else None
        version = version_of(objects.template, container, objects.workload, running, tool=tool, since=since)
        live = self._cohort(objects, Cohort(version=version, desired=max(0, desired)), shown, now)
        trouble = self._note(_blocked(objects, current, running, bool(previous), now))
        return live, tuple(previous), trouble

    def _cohort(self, objects: WorkloadObjects, empty: Cohort, pods: Sequence[Json], now: datetime) -> Cohort:
        instances = []
        for pod in sorted(pods, key=name_of):
            events = [each for each in objects.events if each["involvedObject"].get("uid") == uid_of(pod)]
            instances.append(instance_of(pod, self._note(diagnose(pod, events, now))))
        return empty.model_copy(update={"instances": tuple(instances)})

    def _note(self, found: Diagnosis) -> Trouble | None:
        if found.hopeless_at:
            self.deadlines.append(found.hopeless_at)
        return found.trouble


def _since(kind: WorkloadKind, revision: Json, pods: Sequence[Json]) -> datetime | None:
    if kind.revisions.may_be_reused(revision):
        return min(map(created, pods), default=None)
    return created(revision)


def _blocked(
    objects: WorkloadObjects, current: Json | None, running: Sequence[Json], has_old: bool, now: datetime
) -> Diagnosis:
    """What stops the workload as a whole."""
    ref, kind = objects.ref, objects.kind
    if kind.is_paused(objects.workload) and has_old:
        text = f"{ref} is paused, so its rollout cannot finish. Resume it with `kubectl rollout resume`."
        return Diagnosis(Trouble(kind="paused", message=text, hopeless=True))
    newest = max(map(created, objects.active), default=created(objects.workload))
    starting = has_old and not all(map(is_ready, running))  # once ready, these free the old pods' quota
    moving = starting or any(map(is_leaving, objects.pods))
    failure = condition(current or {}, "ReplicaFailure")  # the workload's copy may be an older template's
    if failure.get("status") == "True" and len(running) < objects.replicas:
        since = max(newest, moment(failure.get("lastTransitionTime")) or now)
        return refused_pods(failure.get("message", ""), since, now, moving=moving)
    if not kind.revisions.own_pods and objects.observed and len(objects.active) < objects.replicas:
        uid = uid_of(objects.workload)
        events = [each for each in objects.events if each["involvedObject"].get("uid") == uid]
        last = max((each for each in events if each["reason"] == "FailedCreate"), key=last_seen, default=None)
        if last and last_seen(last) >= newest:
            since = max(newest, moment(last.get("firstTimestamp")) or created(last))
            ordered = kind.starts_pods_in_order(objects.workload)
            waits = ordered and not all(map(is_ready, objects.active))  # it is not even trying yet
            return refused_pods(last.get("message", ""), since, now, moving=moving or waits)
    if objects.on_delete and has_old:
        text = f"{ref} updates on delete: each old pod stays until someone deletes it."
        return Diagnosis(Trouble(kind="paused", message=text, hopeless=False))
    return Diagnosis()


def _overlaps(workload: Json, desired: int) -> bool:
    spec = workload["spec"]
    replaces_in_place = "updateStrategy" in spec and desired < 2  # a StatefulSet or DaemonSet
    return not (replaces_in_place or spec.get("strategy", {}).get("type") == "Recreate")
