"""Answers reads from the running watches, where that is provably what the API server would say."""

from weakref import WeakSet

from backends.contract import Json, Observation
from backends.kubernetes.api import METADATA_ONLY
from backends.kubernetes.objects import Ref
from backends.kubernetes.reader import Reader
from backends.kubernetes.watch import Watch


class Watched:
    def __init__(self) -> None:
        self.watches: WeakSet[Watch] = WeakSet()

    async def glance(self, reader: Reader) -> Observation:
        """Only a workload at rest is answered so, and one small live read must show the same version.

        Its status counts its ready pods, so any of them failing gives it a new version.
        """
        location = reader.location
        state = next(filter(None, (watch.state(location) for watch in self.watches)), None)
        if state and not (state.released or state.canary or location.kind.scheduled):
            seen = state.observe(reader.clock.now())
            if _at_rest(seen):
                live = await reader.api.get(location.workload, accept=METADATA_ONLY)
                if live["metadata"]["resourceVersion"] == state.main.workload["metadata"]["resourceVersion"]:
                    return await reader.named(seen)
        return await reader.observe()

    def around(self, ref: Ref) -> list[Json] | None:
        watch = next((each for each in self.watches if each.covers(ref.namespace)), None)
        return watch.around(ref) if watch else None


def _at_rest(seen: Observation) -> bool:
    live = seen.live
    calm = seen.settled and not seen.trouble and not any(each.trouble for each in live.instances)
    return calm and 0 < live.desired == len(live.ready) == len(live.instances)
