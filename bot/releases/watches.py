"""Keeps every backend watching its services, and starts as few watches again as a new config allows."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from backends.contract import Backend, BackendError, Target, Unreachable
from bot.releases.latest import Key, Seen
from bot.runtime import Runtime

log = logging.getLogger(__name__)
RETRY = 5.0
# Starting a watch again looks at all of its services. So one with more than this many is kept, while nine
# in ten of them are unchanged, and what is new gets a second one.
FEW = 100


@dataclass(frozen=True)
class _Watch:
    backend: Backend
    targets: Sequence[Target]
    task: asyncio.Task[None]


class Watches:
    def __init__(self, runtime: Runtime, heard: Callable[[Key, Seen], None]) -> None:
        self._runtime, self._heard = runtime, heard
        self._watches: list[_Watch] = []
        self._ending: set[asyncio.Task[None]] = set()
        self._current: dict[Key, tuple[Backend, Target]] = {}
        self._problems: dict[Key, str] = {}

    def update(self) -> list[Key]:
        """Gives the services that have left, or now name something else."""
        fleet, before = self._runtime.fleet, self._current
        self._current = {}
        for key, service in fleet.config.services.items():
            now = fleet.backends[service.backend], service.target
            self._current[key] = before[key] if before.get(key) == now else now
        gone = [key for key, each in before.items() if self._current.get(key) is not each]
        new = [each for key, each in self._current.items() if before.get(key) is not each]
        for backend in {id(each): each for each, _ in (*new, *map(before.__getitem__, gone))}.values():
            self._rewatch(backend, [target for owner, target in new if owner is backend])
        for key in gone:
            self._problems.pop(key, None)
        return gone

    async def stop(self) -> None:
        tasks = [*self._ending, *(each.task for each in self._watches)]
        self._watches, self._current = [], {}
        await self._runtime.store.interrupts.stop(tasks)

    def _rewatch(self, backend: Backend, targets: list[Target]) -> None:
        ended = []
        for watch in [each for each in self._watches if each.backend is backend]:
            still = [each for each in watch.targets if self._is_current(backend, each)]
            if len(still) <= max(FEW, 0.9 * len(watch.targets)):
                ended.append(watch)
                targets += still
        self._watches = [each for each in self._watches if not any(each is other for other in ended)]
        if targets:  # before the old ones end, so that a backend can hand over what they share
            self._watches.append(
                _Watch(backend, targets, asyncio.create_task(self._listen(backend, targets)))
            )
        for watch in ended:
            watch.task.cancel()
            self._ending.add(watch.task)
            watch.task.add_done_callback(self._ending.discard)

    def _is_current(self, backend: Backend, target: Target) -> bool:
        known = self._current.get((target.service, target.environment))
        return known is not None and known[0] is backend and known[1] is target

    async def _listen(self, backend: Backend, targets: Sequence[Target]) -> None:
        ours = {(each.service, each.environment): each for each in targets}

        def take(key: Key, seen: Seen) -> None:
            if key in ours and self._is_current(backend, ours[key]):
                self._log(key, seen)
                self._heard(key, seen)

        while True:
            try:
                async for event in backend.watch(targets):
                    take((event.target.service, event.target.environment), event.seen)
            except Exception:
                log.exception("A backend's watch broke; starting it again")
                for key in ours:
                    take(key, Unreachable("Its watch broke."))
            await asyncio.sleep(RETRY)

    def _log(self, key: Key, seen: Seen) -> None:
        """One line for one cause, however many services it hides."""
        if not isinstance(seen, BackendError):
            self._problems.pop(key, None)
            return
        if str(seen) not in self._problems.values():
            log.warning("Cannot watch %s in %s. %s", *key, seen)
        self._problems[key] = str(seen)
