"""Fresh readings of one service."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from backends.cancellation import gather
from backends.contract import (
    BackendError,
    Clock,
    Difference,
    Evidence,
    Instance,
    Json,
    Observation,
    Refused,
    Version,
)
from backends.kubernetes.api import Api
from backends.kubernetes.autoscalers.base import scaler_of
from backends.kubernetes.autoscalers.hpa import HPA, trim_hpa
from backends.kubernetes.diagnosis import is_mounting
from backends.kubernetes.differences import differences
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.location import Location, holder_of
from backends.kubernetes.logs import log_tail
from backends.kubernetes.objects import Ref, controller_of, created, dig, last_seen, uid_of
from backends.kubernetes.observation import ServiceState, WorkloadObjects
from backends.kubernetes.releaser_lists import ReleaserLists
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.releasers.base import Released
from backends.kubernetes.tag_names import TagNames
from backends.kubernetes.templates import variables_of
from backends.oci import Registries

MANY_AUTOSCALERS = 25
AUTOSCALERS_KEPT_SECONDS = 15
EVENTS_SHOWN = 8


class HpaLists:
    """HPAs cannot be selected by their target, so a long list is shared for a moment. Only for display."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._kept: dict[str, tuple[float, list[Json]]] = {}

    async def of(self, workload: Ref) -> Json | None:
        if WORKLOAD_KINDS[workload.kind].why_unscalable:
            return None
        until, hpas = self._kept.get(workload.namespace, (0.0, []))
        if time.monotonic() >= until:
            try:
                ref = workload.beside(HPA)
                hpas, _ = await self._api.listing(ref, trim=trim_hpa, cached=True)
            except BackendError:
                return None  # a scale reads them itself, and fails if it cannot
            if len(hpas) > MANY_AUTOSCALERS:
                self._kept[workload.namespace] = time.monotonic() + AUTOSCALERS_KEPT_SECONDS, hpas
        return scaler_of(workload, hpas)


@dataclass(frozen=True)
class Remembered:
    """What all readers of a cluster share."""

    hpas: HpaLists
    releasers: ReleaserLists
    names: TagNames
    served_by: dict[Ref, str] = field(default_factory=dict)  # by workload, its `Stage.pods` when last seen


@dataclass(frozen=True)
class Labels(Mapping[str, str]):
    """A binding's labels. Which pods serve for a workload is known only once it has been read."""

    location: Location
    remembered: Remembered

    def __getitem__(self, name: str) -> str:
        workload = self.location.workload
        patterns = filter(None, (self.location.pod_pattern, self.remembered.served_by.get(workload)))
        return {"namespace": workload.namespace, "pods": "|".join(patterns)}[name]

    def __iter__(self) -> Iterator[str]:
        return iter(("namespace", "pods"))

    def __len__(self) -> int:
        return 2


class Reader:
    def __init__(
        self, api: Api, location: Location, clock: Clock, remembered: Remembered, registries: Registries
    ) -> None:
        self.api, self.location, self.clock, self.registries = api, location, clock, registries
        self._remembered = remembered
        self._selectors: dict[Ref, str] = {}

    async def observe(self) -> Observation:
        return await self.named((await self.state()).observe(self.clock.now()))

    def note_who_serves(self, seen: Observation) -> None:
        self._remembered.served_by[self.location.workload] = seen.stage.pods if seen.stage else ""

    async def named(self, seen: Observation) -> Observation:
        """With its tag checked against its digest."""
        self.note_who_serves(seen)
        version = await self._remembered.names.confirmed(self.registries, seen.live.version)
        return seen.model_copy(update={"live": seen.live.model_copy(update={"version": version})})

    async def state(self) -> ServiceState:
        hpas = self._remembered.hpas
        (main, released), canary, hpa = await gather(
            self._main(), self._canary(), hpas.of(self.location.workload)
        )
        if not released:
            return ServiceState(self.location, main, canary, hpa)
        ref = released.releaser.serving(main.ref, released.item)
        if (item := released.item if ref == released.ref else await self.api.find(ref)) is None:
            return ServiceState(self.location, main, canary, hpa)  # the controller is still setting up
        resolved = released.releaser.resolved(item, main.workload)
        served, hpa = await gather(self._gather(ref, resolved), hpas.of(ref))
        return ServiceState(self.location, main, canary, hpa, released, served)

    async def pods(self) -> list[Json]:
        return (await self.state()).pods

    async def _main(self) -> tuple[WorkloadObjects, Released | None]:
        """The workload that holds the template, and whatever releases it."""
        ref, releasers = self.location.workload, self._remembered.releasers
        if ref.kind in RELEASERS:
            item = await self.api.get(ref)
            if holder := holder_of(ref, item):
                return await self.objects(holder), Released(RELEASERS[ref.kind], ref, item)
            return await self._gather(ref, item), None
        main, released = await gather(self.objects(ref), releasers.of(ref))
        return main, released or (None if main.replicas else await releasers.of(ref, resting=True))

    async def objects(self, ref: Ref) -> WorkloadObjects:
        """A selector never changes, so after the first time all three reads go out together."""
        if known := self._selectors.get(ref):
            workload, members = await gather(self.api.get(ref), self._members(ref, known))
            if WORKLOAD_KINDS[ref.kind].selector(workload) == known:
                return await self._with_events(WorkloadObjects(ref, workload, *members))
        return await self._gather(ref, await self.api.get(ref))

    async def _canary(self) -> WorkloadObjects | None:
        ref = self.location.canary
        if ref is None or (workload := await self.api.find(ref)) is None:
            return None
        return await self._gather(ref, workload)

    async def _gather(self, ref: Ref, workload: Json) -> WorkloadObjects:
        selector = self._selectors[ref] = WORKLOAD_KINDS[ref.kind].selector(workload)
        return await self._with_events(WorkloadObjects(ref, workload, *await self._members(ref, selector)))

    async def _members(self, ref: Ref, selector: str) -> tuple[list[Json], list[Json]]:
        # Revisions outnumber pods, and their templates never change: the cache will do if it has them all.
        # Only pods that a revision owns can show that one is missing.
        store = WORKLOAD_KINDS[ref.kind].revisions
        history, cached = ref.beside(store.kind), store.own_pods
        (revisions, _), pods = await gather(
            self.api.listing(history, labels=selector, cached=cached),
            self.api.items(ref.beside("Pod"), labels=selector),
        )
        parents = {owner["uid"] for owner in map(controller_of, pods) if owner.get("kind") == store.kind}
        if cached and not parents <= set(map(uid_of, revisions)):
            revisions = await self.api.items(history, labels=selector)
        return revisions, pods

    async def _with_events(self, objects: WorkloadObjects) -> WorkloadObjects:
        """Three causes show only in events, which are read only when one of them is possible."""
        selectors = []
        if any(map(is_mounting, objects.active)):
            selectors.append("reason=FailedMount")
        if any("ImagePullBackOff" in str(pod.get("status")) for pod in objects.active):
            selectors.append("reason=Failed")
        if not objects.kind.revisions.own_pods and len(objects.active) < objects.replicas:
            selectors.append(f"reason=FailedCreate,involvedObject.uid={uid_of(objects.workload)}")
        with contextlib.suppress(Refused):
            objects.events = await self._events(selectors)
        return objects

    async def _events(self, selectors: Sequence[str]) -> list[Json]:
        ref = self.location.workload.beside("Event")
        found = await gather(*(self.api.items(ref, fields=fields) for fields in selectors))
        return [event for events in found for event in events]

    async def explain(self, instance: Instance | None) -> Evidence:
        events: list[Json] = []
        pod = None
        with contextlib.suppress(BackendError):
            if instance is None:
                state = await self.state()
                workloads = [each for each in (state.main, state.canary, state.served) if each]
                subjects = [each.workload for each in workloads]
                subjects += [state.released.item] if state.released else []
                subjects += [
                    r for each in workloads for r in each.revisions if each.kind.revisions.wants_pods(r)
                ]
                events = await self._events([f"involvedObject.uid={uid_of(each)}" for each in subjects])
            else:
                pod = await self._pod(instance.name)
                # Some kinds reuse their pods' names, and an earlier pod's events would mislead.
                subject = f"uid={uid_of(pod)}" if pod else f"name={instance.name}"
                events = await self._events([f"involvedObject.{subject}"])
        found = Evidence(variables=variables_of(pod) if pod else ())
        if pod:
            with contextlib.suppress(BackendError):
                found = await log_tail(self.api, self.location, pod, self.clock.now())
        return found.model_copy(update={"events": _describe(events)})

    async def _pod(self, name: str) -> Json | None:
        """Of a run, the last that failed."""
        ref = self.location.workload.beside("Pod")
        if self.location.kind.scheduled and (pods := await self.api.items(ref, labels=f"job-name={name}")):
            return max(pods, key=lambda each: (dig(each, "status", "phase") == "Failed", created(each)))
        return await self.api.find(ref._replace(name=name))

    def compare(self, before: Version, after: Version) -> tuple[Difference, ...]:
        if "template" in before.snapshot and "template" in after.snapshot:
            return differences(
                before.snapshot["template"], after.snapshot["template"], after.snapshot["container"]
            )
        changed = before.artifact != after.artifact
        return (Difference(field="image", before=before.artifact, after=after.artifact),) if changed else ()


def _describe(events: Sequence[Json]) -> tuple[str, ...]:
    """The newest warnings, or with none the newest of the rest."""
    telling = [each for each in events if each.get("type") == "Warning" or each.get("reason") == "Killing"]
    lines = []
    for event in sorted(telling or events, key=last_seen):
        count = event.get("count") or dig(event, "series", "count") or 1
        message = " ".join(event.get("message", "").split())
        lines.append(f"{event.get('reason')}: {message}" + (f" (×{count})" if count > 1 else ""))
    return tuple(dict.fromkeys(lines))[-EVENTS_SHOWN:]
