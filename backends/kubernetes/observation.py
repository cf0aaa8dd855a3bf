"""From a workload's raw objects to an Observation. No I/O, so a fresh read and the watch share it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from backends.contract import Cohort, Json, Observation, Trouble
from backends.kubernetes.diagnosis import Diagnosis, diagnose, has_ended, instance_of, is_ready, refused_pods
from backends.kubernetes.objects import (
    Location,
    Ref,
    annotations_of,
    condition,
    controller_of,
    created,
    dig,
    fingerprint,
    is_leaving,
    labels_of,
    last_seen,
    moment,
    name_of,
    uid_of,
)
from backends.kubernetes.owners import describe_autoscaler, owner_of
from backends.kubernetes.templates import app_container, template_of
from backends.kubernetes.versions import tool_of, version_of
from backends.oci import Image

REVISION_LABEL = "controller-revision-hash"
_TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"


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
        self.pods = [pod for pod in self.pods if controller_of(pod).get("uid") in parents]

    @cached_property
    def template(self) -> Json:
        return template_of(self.workload)

    @cached_property
    def active(self) -> list[Json]:
        return [pod for pod in self.pods if not is_leaving(pod) and not has_ended(pod)]

    @property
    def replicas(self) -> int:
        path = ("status", "desiredNumberScheduled") if self.ref.kind == "DaemonSet" else ("spec", "replicas")
        return int(dig(self.workload, *path) or 0)

    @property
    def observed(self) -> bool:
        seen = dig(self.workload, "status", "observedGeneration") or 0
        return bool(seen >= self.workload["metadata"]["generation"])

    @property
    def on_delete(self) -> bool:
        return bool(dig(self.workload, "spec", "updateStrategy", "type") == "OnDelete")

    @property
    def partition(self) -> int:
        return int(dig(self.workload, "spec", "updateStrategy", "rollingUpdate", "partition") or 0)

    def is_held(self, pod: Json) -> bool:
        """Below a StatefulSet's partition, where updates do not reach."""
        if not self.partition:
            return False
        start = int(dig(self.workload, "spec", "ordinals", "start") or 0)
        return int(name_of(pod).rpartition("-")[2]) - start < self.partition

    def pods_of(self, revision: Json) -> list[Json]:
        if self.ref.kind == "Deployment":
            mine = [pod for pod in self.pods if controller_of(pod)["uid"] == uid_of(revision)]
        else:
            names = {name_of(revision), labels_of(revision).get(REVISION_LABEL, "")}
            mine = [pod for pod in self.pods if labels_of(pod).get(REVISION_LABEL) in names]
        return [pod for pod in mine if not is_leaving(pod)]

    def running(self, template: Json) -> list[Json]:
        """The pods that were made from this very template."""
        found = ((each, self.pods_of(each)) for each in self.revisions)
        return [pod for each, pods in found if pods and template_of(each) == template for pod in pods]

    def is_current(self, revision: Json) -> bool:
        # Revision numbers lag behind the spec and stand still while paused, so the template decides.
        if template_of(revision) == self.template:
            return True
        # A ControllerRevision stored by an older Kubernetes lacks the defaults that were added since.
        if self.ref.kind == "StatefulSet":
            return self.observed and name_of(revision) == dig(self.workload, "status", "updateRevision")
        generation = annotations_of(self.workload).get(_TEMPLATE_GENERATION)
        return generation is not None and annotations_of(revision).get(_TEMPLATE_GENERATION) == generation


@dataclass
class ServiceState:
    """All that was read of one service."""

    location: Location
    main: WorkloadObjects
    canary: WorkloadObjects | None = None
    hpa: Json | None = None
    deadlines: list[datetime] = field(default_factory=list)  # when `observe` would answer differently

    @property
    def container(self) -> str:
        return app_container(self.main.template, self.location)

    def observe(self, now: datetime) -> Observation:
        self.deadlines.clear()
        main = self.main
        live, previous, trouble = self._cohorts(main, self.container, now)
        held = sum(cohort.desired for cohort in previous) if main.partition else 0
        status = main.workload.get("status", {})
        settled = (
            main.observed
            and len(live.ready) == len(live.instances) == live.desired
            and len(main.active) == live.desired + held
            # Available is ready for minReadySeconds.
            and status.get("availableReplicas", status.get("numberAvailable", 0)) >= live.desired
        )
        canary, canary_trouble = self._canary(live, now)
        owner = owner_of(main.ref, main.workload)
        return Observation(
            identity=uid_of(main.workload),
            generation=main.workload["metadata"]["generation"],
            live=live,
            settled=settled,
            previous=previous,
            canary=canary,
            trouble=(None if settled else trouble) or canary_trouble,
            autoscaler=describe_autoscaler(self.hpa) if self.hpa else None,
            owner=str(owner) if owner else None,
        )

    def _canary(self, live: Cohort, now: datetime) -> tuple[Cohort | None, Trouble | None]:
        objects = self.canary
        if objects is None or not objects.replicas or is_leaving(objects.workload):
            return None, None
        canary, _, trouble = self._cohorts(
            objects, app_container(objects.template, self.location, strict=False), now
        )
        if self.location.placement.canary:  # a standing canary that runs the main release is trying nothing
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
        for revision in sorted(objects.revisions, key=_age):
            pods = objects.pods_of(revision)
            if not (pods and _has_template(revision)) and not dig(revision, "spec", "replicas"):
                continue
            if objects.is_current(revision):
                current = revision
                live_pods += pods
            elif pods := [pod for pod in pods if not has_ended(pod)]:
                template = template_of(revision)
                app = app_container(template, self.location, strict=False)
                version = version_of(template, app, revision, pods, since=_since(revision, pods))
                wanted = sum(map(objects.is_held, pods)) if objects.partition else len(pods)
                previous.append(self._cohort(objects, Cohort(version=version, desired=wanted), pods, now))

        desired = objects.replicas - (sum(each.desired for each in previous) if objects.partition else 0)
        running = [pod for pod in live_pods if not has_ended(pod)]
        # An evicted pod lingers after it has been replaced, and matters only until then.
        ended = sorted(filter(has_ended, live_pods), key=created, reverse=True)
        shown = running + ended[: max(0, desired - len(running))]
        tool = tool_of(objects.workload, fingerprint(objects.template))
        since = _since(current, running) if current else None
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


def _has_template(revision: Json) -> bool:
    """The watch drops an emptied ReplicaSet's, and may hear of that before it hears of the pods."""
    return "spec" in revision or "data" in revision


def _age(revision: Json) -> int:
    return int(
        revision.get("revision") or annotations_of(revision).get("deployment.kubernetes.io/revision", 0)
    )


def _since(revision: Json, pods: Sequence[Json]) -> datetime | None:
    """A rollback reuses a revision, whose own age then says nothing."""
    if "data" in revision or "deployment.kubernetes.io/revision-history" in annotations_of(revision):
        return min(map(created, pods), default=None)
    return created(revision)


def _blocked(
    objects: WorkloadObjects, current: Json | None, running: Sequence[Json], has_old: bool, now: datetime
) -> Diagnosis:
    """What stops the workload as a whole."""
    ref = objects.ref
    if objects.workload["spec"].get("paused") and has_old:
        text = f"{ref} is paused, so its rollout cannot finish. Resume it with `kubectl rollout resume`."
        return Diagnosis(Trouble(kind="paused", message=text, hopeless=True))
    newest = max(map(created, objects.active), default=created(objects.workload))
    starting = has_old and not all(map(is_ready, running))  # once ready, these free the old pods' quota
    moving = starting or any(map(is_leaving, objects.pods))
    failure = condition(current or {}, "ReplicaFailure")  # the Deployment's copy may be an older template's
    if failure.get("status") == "True" and len(running) < objects.replicas:
        since = max(newest, moment(failure.get("lastTransitionTime")) or now)
        return refused_pods(failure.get("message", ""), since, now, moving=moving)
    if ref.kind != "Deployment" and objects.observed and len(objects.active) < objects.replicas:
        uid = uid_of(objects.workload)
        events = [each for each in objects.events if each["involvedObject"].get("uid") == uid]
        last = max((each for each in events if each["reason"] == "FailedCreate"), key=last_seen, default=None)
        if last and last_seen(last) >= newest:
            since = max(newest, moment(last.get("firstTimestamp")) or created(last))
            ordered = objects.workload["spec"].get("podManagementPolicy") == "OrderedReady"
            waits = ordered and not all(map(is_ready, objects.active))  # it is not even trying yet
            return refused_pods(last.get("message", ""), since, now, moving=moving or waits)
    if objects.on_delete and has_old:
        text = f"{ref} updates on delete: each old pod stays until someone deletes it."
        return Diagnosis(Trouble(kind="paused", message=text, hopeless=False))
    return Diagnosis()
