"""Reads what lies around a workload, for the checks. What cannot be read is named, and stops nothing."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from backends.cancellation import gather
from backends.contract import BackendError, Inspection, Json, Observation
from backends.kubernetes import causes
from backends.kubernetes.api import Forbidden
from backends.kubernetes.autoscalers.base import scaler_of
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.cache import AROUND
from backends.kubernetes.causes import routing, volumes
from backends.kubernetes.causes.base import LACKS, SELECTED, WORKLOAD
from backends.kubernetes.diagnosis import is_ready
from backends.kubernetes.foresight import needs
from backends.kubernetes.objects import Ref, dig, is_leaving, name_of
from backends.kubernetes.ownership import sync_owner_of
from backends.kubernetes.pod_sizes import admitted, shared_sizes
from backends.kubernetes.reader import Reader
from backends.kubernetes.templates import sizes_of
from backends.kubernetes.versions import SIZES

MOST_NODES = 10  # of those with a pod in trouble


Around = Callable[[Ref], list[Json] | None]


async def inspect(
    reader: Reader, argocd_namespace: str, watched: Around, seen: Observation, thorough: bool
) -> Inspection:
    return await _Inspector(reader, argocd_namespace, None if thorough else watched, seen).run(thorough)


class _Inspector:
    def __init__(
        self, reader: Reader, argocd_namespace: str, watched: Around | None, seen: Observation
    ) -> None:
        self._reader, self._api, self._ref = reader, reader.api, reader.location.workload
        self._argocd_namespace, self._watched, self._seen = argocd_namespace, watched, seen
        self._template: Json = seen.live.version.snapshot["template"]
        self._objects: dict[str, Sequence[Json]] = {}
        self._unread: dict[str, str] = {}
        self._unknown: list[str] = []  # what the next pod needs, and could not be read
        self._ranges: list[Json] = []

    async def run(self, thorough: bool) -> Inspection:
        work = [self._sync()] if self._seen.owner else []
        if self._seen.live.desired:
            work += [self._services(), self._list("Ingress"), self._list("PodDisruptionBudget")]
        if self._seen.autoscaler:
            work.append(self._keep(HPA, self._autoscaler()))
        if thorough:
            work += [self._pods(), self._limit_ranges()]
        if thorough or self._seen.schedule:  # Between its runs, a CronJob has no pod that would show a lack.
            work.append(self._keep(LACKS, self._lacks()))
        await gather(*work)
        self._objects[WORKLOAD] = [{"kind": self._ref.kind, "metadata": {"name": self._ref.name}}]
        container = self._seen.live.version.snapshot["container"]
        sizes = shared_sizes(self._template) | sizes_of(admitted(self._template, self._ranges), container)
        return Inspection(
            objects=self._objects,
            unread=self._unread,
            sizes=sizes | self._seen.live.version.snapshot.get(SIZES, {}),
            container=container,
            checks=(*causes.CHECKS, *volumes.of_the_next_pod(self._unknown)),
        )

    async def _keep(self, kind: str, reading: Awaitable[Sequence[Json]]) -> None:
        try:
            self._objects[kind] = await reading
        except Forbidden:
            self._unread[kind] = f"Handrail may not read {Ref(kind, '')}"
        except BackendError as error:
            self._unread[kind] = str(error).partition(". ")[0].rstrip(".")

    async def _cached(self, kind: str, fields: str = "") -> list[Json]:
        if kind in AROUND and self._watched and (found := self._watched(self._ref.beside(kind))) is not None:
            return found
        return (await self._api.listing(self._ref.beside(kind), fields=fields, cached=not fields))[0]

    async def _list(self, kind: str, fields: str = "") -> None:
        await self._keep(kind, self._cached(kind, fields))

    async def _found(self, refs: Sequence[Ref]) -> list[Json]:
        return list(filter(None, await gather(*map(self._api.find, refs))))

    async def _autoscaler(self) -> list[Json]:
        named = (self._seen.autoscaler or "").split()
        hpas = await self._cached(HPA)
        own = scaler_of(self._ref, hpas)
        return [own] if own else [each for each in hpas if name_of(each) in named[1:2]]

    async def _lacks(self) -> list[Json]:
        """By the same check as before a preview."""
        has_claims = any(
            "persistentVolumeClaim" in each for each in self._template["spec"].get("volumes", ())
        )
        own = self._reader.location.kind.claim_names(await self._api.get(self._ref)) if has_claims else []
        found = await needs.faults(self._api, needs.needed(self._ref, self._template, own))
        for ref in (ref for ref, fault in found.items() if fault is None):
            self._unknown.append(str(ref))
            self._unread[str(ref)] = f"Handrail cannot read {ref.plural}"
        return [{"kind": ref.kind, "name": ref.name, "fault": fault} for ref, fault in found.items() if fault]

    async def _limit_ranges(self) -> None:
        with suppress(BackendError):  # The pods, if there are any, show the defaults too.
            self._ranges = await self._cached("LimitRange")

    async def _no_nodes(self) -> list[Json]:
        """No pod is in trouble, so no node is read. Without the right, nodes must not pass as checked."""
        if not await self._api.may({"resource": "nodes", "verb": "get"}):
            raise Forbidden("Handrail may not read Nodes.")
        return []

    async def _services(self) -> None:
        await self._list("Service")
        names = {self._ref.name, self._reader.location.service}
        astray = routing.astray(self._objects.get("Service", ()), self._template, names)
        selectors = (",".join(map("=".join, each["spec"]["selector"].items())) for each in astray)

        async def selected() -> list[Json]:
            found = await gather(
                *(self._api.items(self._ref.beside("Pod"), labels=each) for each in selectors)
            )
            return [pod for pods in found for pod in pods]

        await self._keep(SELECTED, selected())

    async def _sync(self) -> None:
        async def read() -> list[Json]:
            workload = await self._api.get(self._ref)
            owner = sync_owner_of(self._ref, workload)
            ref = owner.reporter(self._argocd_namespace) if owner else None
            return [workload, await self._api.get(ref)] if ref else []

        await self._keep(causes.SYNC, read())
        if causes.SYNC in self._unread:
            self._unread[causes.SYNC] = f"{self._seen.owner} could not be read"

    async def _pods(self) -> None:
        async def read() -> list[Json]:
            return [pod for pod in await self._reader.pods() if not is_leaving(pod)]

        await self._keep("Pod", read())
        sick = [pod for pod in self._objects.get("Pod", ()) if not is_ready(pod) and not self._seen.schedule]
        if not sick:
            self._objects |= dict.fromkeys(("Event", "PersistentVolumeClaim"), ())
            await self._keep("Node", self._no_nodes())
            return
        nodes = list(dict.fromkeys(filter(None, (dig(pod, "spec", "nodeName") for pod in sick))))
        claims = any(
            "persistentVolumeClaim" in each for pod in sick for each in pod["spec"].get("volumes", ())
        )
        await gather(
            self._list("Event", "type=Warning"),
            self._keep("Node", self._found([Ref("Node", "", each) for each in nodes[:MOST_NODES]])),
            self._list("PersistentVolumeClaim")
            if claims
            else self._keep("PersistentVolumeClaim", self._found([])),
        )
