"""Binds services to the API, watches them within its rate limit, and checks them for `doctor`."""

from collections.abc import AsyncIterator, Sequence
from datetime import timedelta
from functools import partial

from backends.contract import (
    BackendError,
    Binding,
    Change,
    Finding,
    Host,
    Observation,
    PromoteCanary,
    RemoveCanary,
    StartCanary,
    Target,
    WatchEvent,
)
from backends.oci import Registries
from backends.render.api import Api
from backends.render.observer import ServiceObserver
from backends.render.settings import ApiSettings, RenderPlacement
from backends.render.writer import ServiceWriter

_WATCH_SHARE = 0.2  # of the reads; the rest are for people and for verification
_READS_A_LOOK = 4
_IDLE_POLLS = 10  # a settled service is looked at this many times less often


def _placement(target: Target) -> RenderPlacement:
    assert isinstance(target.placement, RenderPlacement)
    return target.placement


class RenderBackend:
    def __init__(self, settings: ApiSettings, host: Host) -> None:
        self._api = Api(settings, host)
        self._registries = Registries(host, docker_config=settings.docker_config)
        self._observers: dict[str, ServiceObserver] = {}

    def _observer(self, target: Target) -> ServiceObserver:
        service_id = _placement(target).service_id
        if service_id not in self._observers:
            self._observers[service_id] = ServiceObserver(self._api, service_id)
        return self._observers[service_id]

    def bind(self, target: Target) -> Binding:
        observer = self._observer(target)
        writer = ServiceWriter(
            observer, partial(self._registries.pin, immutable_tags=_placement(target).immutable_tags)
        )
        no_canary = f"{self._api.name} has no canaries. Deploy to a staging service first."
        refusals: dict[type[Change], str] = {
            StartCanary: no_canary,
            RemoveCanary: no_canary,
            PromoteCanary: no_canary,
        }
        return Binding(writer, observer, logs=observer, metrics=observer, refusals=refusals)

    async def watch(self, targets: Sequence[Target]) -> AsyncIterator[WatchEvent]:
        """Polls whichever service is due soonest. More services mean a slower round, not more calls."""
        clock, settings = self._api.clock, self._api.settings
        gap = 60 * _READS_A_LOOK / (settings.reads_per_minute * _WATCH_SHARE)
        due = dict.fromkeys(range(len(targets)), clock.now())
        last: dict[int, Observation | str] = {}
        while not due:
            await clock.sleep(3600)
        while True:
            index = min(due, key=due.__getitem__)
            await clock.sleep(max(0, (due[index] - clock.now()).total_seconds()))
            seen: Observation | BackendError
            try:
                seen = await self._observer(targets[index]).observe()
            except BackendError as error:
                seen = error
            moving = isinstance(seen, Observation) and not seen.settled and not seen.trouble
            due[index] = clock.now() + timedelta(
                seconds=settings.poll_seconds * (1 if moving else _IDLE_POLLS)
            )
            mark = seen.model_copy(update={"taken_at": None}) if isinstance(seen, Observation) else str(seen)
            if last.get(index) != mark:
                last[index] = mark
                yield WatchEvent(targets[index], seen)
            await clock.sleep(gap)

    async def check(self, targets: Sequence[Target]) -> Sequence[Finding]:
        findings = []
        for target in targets:
            observer, subject = self._observer(target), f"{target.service} in {target.environment}"
            try:
                state = await observer.state()
            except BackendError as error:
                findings.append(_failed(subject, error))
                continue
            service, serving = state.service, state.serving
            if service.suspended == "suspended" or not serving:
                detail = f"{service.name} is suspended or has no live deploy."
                findings.append(
                    Finding(subject=subject, ok=False, detail=detail, fix="Start it in the dashboard.")
                )
                continue
            detail = f"{service.name} on {self._api.name} runs {serving.revision}"
            detail += "; auto-deploy is on" if service.deploys_on_push else ""
            detail += (
                "; it autoscales, so `scale` is refused"
                if service.service_details.autoscaling.enabled
                else ""
            )
            findings.append(Finding(subject=subject, ok=True, detail=detail))
            if service.type == "web_service":
                try:
                    traffic = await observer.traffic(None, timedelta(minutes=15))
                    detail = f"{traffic.requests:.0f} requests" if traffic else "no requests"
                    findings.append(
                        Finding(subject=f"{subject}: metrics", ok=True, detail=f"{detail} in 15 min")
                    )
                except BackendError as error:
                    findings.append(_failed(f"{subject}: metrics", error))
        return findings

    async def close(self) -> None:
        await self._api.close()
        await self._registries.close()


def _failed(subject: str, error: BackendError) -> Finding:
    cause, _, fix = str(error).rpartition(". ")
    return Finding(subject=subject, ok=False, detail=f"{cause}." if cause else fix, fix=fix)
