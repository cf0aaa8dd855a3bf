"""Finds the controller that runs a workload's releases. Most clusters have none, which is remembered."""

import time

from backends.cancellation import gather
from backends.contract import Json
from backends.kubernetes.api import Api, Forbidden, NotFound
from backends.kubernetes.objects import Ref, name_of
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.releasers.base import Released, Releaser
from backends.kubernetes.releasers.flagger import Flagger, canary_behind, primary_of

KEPT_SECONDS = 60


class ReleaserLists:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._names: dict[Ref, tuple[float, dict[tuple[str, str] | None, str]]] = {}

    async def of(self, workload: Ref, *, resting: bool = False) -> Released | None:
        """A workload that is `resting` at no pods very likely has one, so nothing remembered will do."""
        able = [each for each in RELEASERS.values() if workload.kind in each.targets]
        if found := next(filter(None, await gather(*(self._by(e, workload, resting) for e in able))), None):
            return found
        if resting and able and (item := canary_behind(await self._api.find(primary_of(workload)))):
            return Released(RELEASERS[Flagger.kind], workload.beside(Flagger.kind, name_of(item)), item)
        return None

    async def _by(self, releaser: Releaser, workload: Ref, fresh: bool) -> Released | None:
        collection = workload.beside(releaser.kind)
        until, names = self._names.get(collection, (0.0, {}))
        if fresh or time.monotonic() >= until:
            items: list[Json]
            try:
                items = await self._api.items(collection)
            except (NotFound, Forbidden):
                items = []
            names = {releaser.target_of(item): name_of(item) for item in items}
            self._names[collection] = time.monotonic() + KEPT_SECONDS, names
        if not (name := names.get((workload.kind, workload.name))):
            return None
        ref = collection._replace(name=name)
        return Released(releaser, ref, item) if (item := await self._api.find(ref)) else None
