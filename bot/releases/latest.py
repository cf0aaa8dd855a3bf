"""The latest that this process has seen of each service."""

from datetime import datetime, timedelta
from itertools import takewhile

from backends.contract import BackendError, Observation
from bot.config.resolved import Service
from bot.domain.history import Period
from bot.domain.readings import OLDEST_SAMPLE, ErrorsNow
from bot.domain.summaries import ERRORS_WINDOW, ServiceSummary, summarize
from bot.releases import gates
from bot.runtime import Runtime

Key = tuple[str, str]
Seen = Observation | BackendError
# A watch says nothing of a state that it skipped, so a direct reading overrules it only for a while.
READING_LASTS = timedelta(seconds=20)


def key_of(service: Service) -> Key:
    return service.name, service.environment


class Latest:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watched: dict[Key, Seen] = {}
        self._read: dict[Key, tuple[datetime, Seen]] = {}
        self._errors: dict[Key, tuple[datetime, ErrorsNow | None]] = {}
        self._periods: dict[Key, Period] = {}

    def heard(self, key: Key, seen: Seen) -> None:
        if isinstance(seen, Observation) and not seen.taken_at:
            seen = seen.model_copy(update={"taken_at": self._runtime.clock.now()})
        self._watched[key] = seen
        self._read.pop(key, None)

    def note_period(self, service: Service, period: Period, seen: Observation) -> None:
        """A version holds a whole pod template, so the observation's copy serves where it can."""
        kept, live = period.version, seen.live.version
        version = live if (kept.artifact, kept.revision) == (live.artifact, live.revision) else kept
        self._periods[key_of(service)] = period.model_copy(update={"version": version})

    def seen(self, service: Service) -> Seen | None:
        key = key_of(service)
        if (read := self._read.get(key)) and self._runtime.clock.now() - read[0] < READING_LASTS:
            return read[1]
        self._read.pop(key, None)
        return self._watched.get(key)

    def watched(self, service: Service) -> Observation | None:
        """What the watch last said, whatever has been read directly since."""
        seen = self._watched.get(key_of(service))
        return seen if isinstance(seen, Observation) else None

    def forget(self, key: Key) -> None:
        for known in (self._watched, self._read, self._errors, self._periods):
            known.pop(key, None)

    async def read(self, service: Service, *, for_display: bool = False) -> Observation:
        key, asked = key_of(service), self._runtime.clock.now()
        watched = self._watched.get(key)
        seen: Seen
        binding = self._runtime.fleet.binding(service)
        try:
            seen = await (binding.glance if for_display and binding.glance else binding.observer.observe)()
        except BackendError as error:
            seen = error
        if isinstance(seen, Observation) and isinstance(watched, Observation):
            # Mostly the two agree, and then one copy is enough.
            known = watched.model_copy(update={"taken_at": seen.taken_at})
            seen = seen.model_copy(update={"config_mark": watched.config_mark})
            seen = known if seen == known else seen
        if self._watched.get(key) is watched:  # or the watch has something newer
            self._keep_reading(key, asked, seen)
        if isinstance(seen, BackendError):
            raise seen
        return seen

    def _keep_reading(self, key: Key, asked: datetime, seen: Seen) -> None:
        self._read.pop(key, None)  # so that the oldest come first
        for old in list(takewhile(lambda each: asked - self._read[each][0] >= READING_LASTS, self._read)):
            del self._read[old]
        self._read[key] = asked, seen

    async def read_errors(self, service: Service, seen: Observation) -> ErrorsNow | None:
        if seen.schedule:  # a job serves no requests
            self._errors[key_of(service)] = self._runtime.clock.now(), None
            return None
        # Only what runs now, so that errors of a release that was just rolled back don't count against it.
        cohorts = filter(None, (seen.live, *seen.previous, seen.canary))
        names = [each.name for cohort in cohorts for each in cohort.instances]
        asked, metrics = self._runtime.clock.now(), self._runtime.fleet.binding(service).metrics
        errors = await gates.errors_now(service.rules.verify, metrics, names, ERRORS_WINDOW, now=asked)
        self._errors[key_of(service)] = asked, errors
        return errors

    def errors_age(self, service: Service) -> timedelta:
        known = self._errors.get(key_of(service))
        return self._runtime.clock.now() - known[0] if known else timedelta.max

    def summary(self, service: Service) -> ServiceSummary:
        key, seen, gate = key_of(service), self.seen(service), service.rules.verify.error_rate
        if not isinstance(seen, Observation):
            return ServiceSummary(
                service=key[0], environment=key[1], state="unknown", detail=str(seen or "Not seen yet.")
            )
        unread = ErrorsNow(gate.max, problem="it has not been read yet") if gate else None
        errors = self._errors[key][1] if self.errors_age(service) < OLDEST_SAMPLE else unread
        return summarize(*key, seen, self._periods.get(key), errors)
