"""Observations of many services from one set of watches for each namespace."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial

from backends.contract import BackendError, Clock, Json, Observation, Target, Unreachable, WatchEvent
from backends.kubernetes.api import Forbidden, NotFound, missing
from backends.kubernetes.autoscalers.hpa import HPA
from backends.kubernetes.cache import AROUND, EVERY, MARKS_ONLY, Caches, CollectionCache, Key
from backends.kubernetes.config_sources import RIGHTS_LAST, SECRET, ConfigSources
from backends.kubernetes.kinds import DEFAULT_KIND, WORKLOAD_KINDS
from backends.kubernetes.location import Location, holder_of
from backends.kubernetes.objects import Ref, fingerprint, name_of, uid_of
from backends.kubernetes.observation import ServiceState, WorkloadObjects
from backends.kubernetes.reader import Reader
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.releasers.base import Released
from backends.kubernetes.releasers.flagger import Flagger, canary_behind, primary_of
from backends.kubernetes.templates import config_uses

log = logging.getLogger(__name__)

SETTLE_SECONDS = 0.02  # one change arrives as several events on several watches


class Watch:
    def __init__(
        self,
        shared: Caches,
        clock: Clock,
        targets: Sequence[Target],
        config: ConfigSources,
        reader_of: Callable[[Location], Reader],
    ) -> None:
        self._reader_of = reader_of
        self._shared, self._clock, self._targets, self._config = shared, clock, targets, config
        self._locations = [Location.of(target) for target in targets]
        self._caches: dict[Ref, CollectionCache] = {}
        self._listeners: dict[Ref, Callable[[Key | None], None]] = {}
        self._dirty = set(range(len(targets)))  # a cache that another watch started may have nothing new
        self._wake = asyncio.Event()
        self._timers: dict[int, asyncio.TimerHandle] = {}
        self._interested: dict[tuple[str, Key], set[int]] = defaultdict(set)
        self._interests: dict[int, set[Key]] = {}

    def state(self, location: Location) -> ServiceState | None:
        """None unless every watch that the service is read from is alive."""
        for ref, needed in _collections(location).items():
            cache = self._caches.get(ref)
            if not cache or not (
                cache.follower.alive or (not needed and isinstance(cache.error, Forbidden | NotFound))
            ):
                return None
        with contextlib.suppress(BackendError):
            return self._state(location, set())
        return None

    def around(self, ref: Ref) -> list[Json] | None:
        """A whole collection, if its own watch is proven current. That starts when it is first asked for."""
        cache = self._use(ref)
        if cache.follower.proven:
            return cache.under(EVERY)
        cache.follower.interrupt()  # It catches up, so the reads that follow this one need no list.
        return None

    def covers(self, namespace: str) -> bool:
        return Ref("Pod", namespace) in self._caches

    def _use(self, ref: Ref) -> CollectionCache:
        if ref not in self._caches:
            listener = self._listeners[ref] = (
                _ignore if ref.kind in AROUND else partial(self._changed, ref.namespace)
            )
            first = partial(self._may_watch_secrets, ref.namespace) if ref.kind == SECRET else None
            self._caches[ref] = self._shared.use(ref, listener, first)
        return self._caches[ref]

    async def events(self) -> AsyncIterator[WatchEvent]:
        last: dict[int, int] = {}
        try:
            for location in self._locations:
                for ref, needed in _collections(location).items():
                    self._use(ref).follower.optional &= not needed
            self._wake.set()
            while True:
                await self._wake.wait()
                await asyncio.sleep(SETTLE_SECONDS)
                self._wake.clear()
                dirty, self._dirty = self._dirty, set()
                for index in sorted(dirty):
                    if (seen := self._look(index)) is None:
                        continue
                    if isinstance(seen, Observation) and seen.stage:
                        self._reader_of(self._locations[index]).note_who_serves(seen)
                    if isinstance(seen, Observation) and seen.live.version.build:
                        # Only the registry knows this release's digest, and only until its tag moves.
                        seen = await self._reader_of(self._locations[index]).named(seen)
                    mark = hash(seen.model_dump_json() if isinstance(seen, Observation) else repr(seen))
                    if last.get(index) != mark:
                        last[index] = mark
                        yield WatchEvent(self._targets[index], seen)
                    await asyncio.sleep(0)  # the first round covers every service
        finally:
            for timer in self._timers.values():
                timer.cancel()
            self._caches = {}
            await self._shared.leave(self._listeners)

    def _changed(self, namespace: str, key: Key | None) -> None:
        if key is None:
            self._mark(
                *(i for i, location in enumerate(self._locations) if location.workload.namespace == namespace)
            )
        elif indexes := self._interested.get((namespace, key)):
            self._mark(*indexes)

    def _mark(self, *indexes: int) -> None:
        self._dirty.update(indexes)
        self._wake.set()

    def _look(self, index: int) -> Observation | BackendError | None:
        """None until everything that the service needs has been listed once."""
        location = self._locations[index]
        if timer := self._timers.pop(index, None):
            timer.cancel()
        caches = {self._caches[ref]: needed for ref, needed in _collections(location).items()}
        if error := next((each.error for each, needed in caches.items() if each.error and needed), None):
            return error
        if not all(cache.listed for cache in caches):
            return None
        keys: set[Key] = set()
        try:
            state = self._state(location, keys)
            now = self._clock.now()
            seen = state.observe(now)
            if mark := self._config_mark(state.main, keys):
                seen = seen.model_copy(update={"config_mark": mark})
        except BackendError as failure:
            return failure
        except Exception as failure:  # one odd workload must not end the tracking of the rest
            log.exception("Could not read %s in %s", location.workload, location.workload.namespace)
            return Unreachable(f"{location.workload} could not be read ({failure!r}).")
        finally:
            self._subscribe(index, keys)
        if state.deadlines:
            delay = (min(state.deadlines) - now).total_seconds()
            self._timers[index] = asyncio.get_running_loop().call_later(delay, self._mark, index)
        return seen

    def _state(self, location: Location, keys: set[Key]) -> ServiceState:
        """Adds to `keys` everything that it looked under."""
        ref = location.workload
        if (item := self._item(ref, keys)) is None:
            raise missing(ref)
        if holder := holder_of(ref, item):
            ref, item = holder, self._item(holder, keys)
        if item is None:
            raise missing(ref)
        state = ServiceState(location, self._objects(ref, item, keys))
        if location.canary and (canary := self._item(location.canary, keys)):
            state.canary = self._objects(location.canary, canary, keys)
        if released := self._released(ref, keys):
            serving = released.releaser.serving(ref, released.item)
            if served := self._item(serving, keys):
                state.released = released
                state.served = self._objects(serving, released.releaser.resolved(served, item), keys)
        scaled = state.serving.ref
        state.hpa = next(iter(self._caches[ref.beside(HPA)].under((scaled.kind, scaled.name))), None)
        return state

    def _config_mark(self, main: WorkloadObjects, keys: set[Key]) -> str:
        """A namespace's ConfigMaps or Secrets are watched only once some service reads one."""
        marks = []
        for kind in MARKS_ONLY:
            for name, use in config_uses(main.template, kind).items():
                self._use(ref := main.ref.beside(kind))
                marks.append((name, sorted(use.keys or ()), self._item(ref._replace(name=name), keys)))
        return fingerprint(marks) if marks else ""

    async def _may_watch_secrets(self, namespace: str) -> None:
        while True:
            with contextlib.suppress(BackendError):
                if await self._config.may_watch_secrets(namespace):
                    return
            await asyncio.sleep(RIGHTS_LAST)

    def _item(self, ref: Ref, keys: set[Key]) -> Json | None:
        keys.add((ref.kind, ref.name))
        return next(iter(self._caches[ref._replace(name="")].under((ref.kind, ref.name))), None)

    def _released(self, ref: Ref, keys: set[Key]) -> Released | None:
        found = [
            (kind, item)
            for kind in RELEASERS
            if (cache := self._caches.get(ref.beside(kind))) and kind != ref.kind
            for item in cache.under((ref.kind, ref.name))
        ]
        if ref.kind in Flagger.targets and (item := canary_behind(self._item(primary_of(ref), keys))):
            found.append((Flagger.kind, item))
        return next((Released(RELEASERS[k], ref.beside(k, name_of(each)), each) for k, each in found), None)

    def _objects(self, ref: Ref, item: Json, keys: set[Key]) -> WorkloadObjects:
        def under(collection: Ref, owners: Sequence[Json]) -> list[Json]:
            wanted = [("uid", uid_of(owner)) for owner in owners]
            keys.update(wanted)
            return [each for key in wanted for each in self._caches[collection].under(key)]

        revisions = under(_revisions(ref), [item])
        pods = under(ref.beside("Pod"), [item, *revisions])
        return WorkloadObjects(ref, item, revisions, pods, under(ref.beside("Event"), [item, *pods]))

    def _subscribe(self, index: int, keys: set[Key]) -> None:
        namespace, before = self._locations[index].workload.namespace, self._interests.get(index, set())
        for key in before - keys:
            self._interested[namespace, key].discard(index)
            if not self._interested[namespace, key]:
                del self._interested[namespace, key]
        for key in keys - before:
            self._interested[namespace, key].add(index)
        self._interests[index] = keys


def _ignore(key: Key | None) -> None:
    pass


def _revisions(workload: Ref) -> Ref:
    return workload.beside(WORKLOAD_KINDS[workload.kind].revisions.kind)


def _collections(location: Location) -> dict[Ref, bool]:
    """All that a service is read from, and whether it cannot do without each."""
    main = location.workload
    workloads = [ref for ref in (main, location.canary) if ref]
    needed = [each for ref in workloads for each in (ref._replace(name=""), _revisions(ref))]
    optional = [HPA, "Event", *(kind for kind, each in RELEASERS.items() if main.kind in each.targets)]
    optional += [DEFAULT_KIND.name] if main.kind in RELEASERS else []
    return dict.fromkeys(map(main.beside, optional), False) | dict.fromkeys(
        [*needed, main.beside("Pod")], True
    )
