"""One bounded snapshot of the newest log lines."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from backends.cancellation import gather
from backends.contract import BackendError, Clock, Evidence, Json, LogSnapshot, LogStream, Refused
from backends.kubernetes.api import Api, Forbidden
from backends.kubernetes.config_sources import known_to
from backends.kubernetes.diagnosis import diagnose, is_ready
from backends.kubernetes.location import Location
from backends.kubernetes.objects import Ref, annotations_of, dig, is_leaving, name_of
from backends.kubernetes.templates import DEFAULT_CONTAINER, app_container

MAX_PODS = 50
READS_AT_ONCE = 8
TAIL_LINES, TAIL_BYTES = 40, 16_000
_STAMP = len("2026-01-01T00:00:00.000000000Z")
_NOT_YET = b"unable to retrieve container logs"  # sent with a 200 while a dead container is being replaced


@dataclass(frozen=True)
class _Run:
    """One run of one container."""

    pod: Ref
    container: str
    previous: bool = False  # ask for the run before the current one
    down: bool = False  # it has crashed and is not running again
    ended: str | None = None  # when it crashed, to the second


@dataclass(frozen=True)
class PodLogs:
    api: Api
    location: Location
    clock: Clock
    pods: Callable[[], Awaitable[list[Json]]]

    async def read(self, since: timedelta, limit_bytes: int) -> LogSnapshot:
        pods = sorted(await self.pods(), key=lambda pod: (is_leaving(pod), is_ready(pod)))
        notes = [f"Only {MAX_PODS} of {len(pods)} pods were read, unready ones first."] * (
            len(pods) > MAX_PODS
        )
        runs: list[_Run] = []
        for pod in pods[:MAX_PODS]:
            found = _runs(self.location, pod, self.clock.now())
            runs += found
            if not found:
                notes.append(f"{name_of(pod)} has not started, so it has no log.")
        turns = asyncio.Semaphore(READS_AT_ONCE)
        streams: dict[_Run, LogStream] = {}

        async def read_one(run: _Run, share: int) -> None:
            try:
                async with turns:  # why a container is down matters however long ago it fell
                    stream = await _newest(self.api, run, None if run.down else since, share)
                    if (
                        not stream.cut
                        and (first := await self._first_line_at(run)) > self.clock.now() - since
                    ):
                        stream = replace(stream, begins=first)
                    streams[run] = stream
            except Forbidden:
                raise
            except BackendError as error:
                notes.append(f"The log of {run.pod.name} could not be read. {error}")

        async def read_all(some: Sequence[_Run], share: int) -> None:
            await gather(*(read_one(run, share) for run in some))

        share = limit_bytes // max(1, len(runs))
        known, _ = await gather(
            known_to(self.api, self.location.workload.namespace, pods[:MAX_PODS]),
            read_all(runs, share),
        )
        variables = dict(zip(map(name_of, pods), known, strict=False))
        # What the quiet pods left of their shares goes to the busy ones.
        busy = [run for run, stream in streams.items() if stream.cut]
        spare = limit_bytes - sum(_size(stream) for stream in streams.values() if not stream.cut)
        if busy and spare // len(busy) > share * 1.25:
            await read_all(busy, spare // len(busy))
        read = [replace(streams[run], variables=variables[run.pod.name]) for run in runs if run in streams]
        return LogSnapshot(read, notes)

    async def _first_line_at(self, run: _Run) -> datetime:
        """The kubelet serves only the file that it has not rotated yet."""
        _, times = _parse(await _fetch(self.api, run, {"limitBytes": "64"}, 64))
        return datetime.fromisoformat(times[0]) if times else self.clock.now()


async def log_tail(api: Api, location: Location, pod: Json, now: datetime) -> Evidence:
    """A log never comes without the values that must be hidden in it."""
    tail, [known] = await gather(
        _tail(api, location, pod, now), known_to(api, location.workload.namespace, [pod])
    )
    return Evidence(log_tail=tail, variables=known)


async def _tail(api: Api, location: Location, pod: Json, now: datetime) -> str:
    """The end of the run that explains the pod's state: the crashed one, if there was a crash."""
    for run in _runs(location, pod, now, troubled=True):
        # The container can be replaced between our look at it and this read. Lines from before the crash
        # prove that this is the crashed run; without them, the run that got further says more.
        tails: list[list[str]] = []
        for each in (run, replace(run, previous=not run.previous)):
            try:
                lines, times = _parse(await _fetch(api, each, {"tailLines": str(TAIL_LINES)}, TAIL_BYTES))
            except Refused:
                continue
            if lines and (not run.ended or times[0][:19] < run.ended[:19]):
                return "\n".join(lines)
            tails.append(lines)
        if longest := max(tails, key=len, default=[]):
            return "\n".join(longest)
    return ""


def _runs(location: Location, pod: Json, now: datetime, *, troubled: bool = False) -> list[_Run]:
    """The app's last crashed run and its current one. An init container that blocks the app stands in."""
    ref = location.workload.beside("Pod", name_of(pod))
    inits = dig(pod, "status", "initContainerStatuses") or []
    statuses = {each["name"]: each for each in (*inits, *(dig(pod, "status", "containerStatuses") or ()))}
    default = annotations_of(pod).get(DEFAULT_CONTAINER)
    name = default if default in statuses and not location.placement.container else None
    name = name or app_container(pod, location, strict=False)
    culprit = diagnose(pod, (), now).container
    if troubled and not culprit:
        restarted = [each for each in statuses.values() if dig(each, "lastState", "terminated", "finishedAt")]
        latest = max(restarted, key=lambda each: each["lastState"]["terminated"]["finishedAt"], default=None)
        culprit = latest["name"] if latest else None
    if dig(statuses.get(name), "state", "waiting", "reason") == "PodInitializing":
        name = culprit or next((each["name"] for each in inits if "running" in each.get("state", {})), name)
    elif troubled:
        name = culprit or name
    status = statuses.get(name, {})
    state, crashed = status.get("state", {}), dig(status, "lastState", "terminated")
    ended = dig(state, "terminated", "finishedAt") or dig(crashed, "finishedAt")
    if "running" in state:
        return [_Run(ref, name, previous=True, ended=ended)] * bool(crashed) + [_Run(ref, name)]
    return [_Run(ref, name, down=True, ended=ended)] if crashed or "terminated" in state else []


def _size(stream: LogStream) -> int:
    return sum(len(line.encode()) + 1 for line in stream.lines)


async def _newest(api: Api, run: _Run, since: timedelta | None, share: int) -> LogStream:
    """`limitBytes` keeps the oldest bytes and cuts a line, so guess a line count and correct it."""
    params = {"sinceSeconds": str(max(1, math.ceil(since.total_seconds())))} if since is not None else {}
    count = max(20, share // 60)
    while True:
        raw = await _fetch(api, run, params | {"tailLines": str(count)}, share + (count + 1) * (_STAMP + 8))
        stream, size = await asyncio.to_thread(_fit, run, raw, share)
        if stream.cut or len(stream.lines) < count:
            return stream
        count = max(count * 2, math.ceil(count * 1.1 * share / max(1, size)))


@dataclass(frozen=True)
class _Raw:
    data: bytes
    cut: bool  # so its first line is only the end of one


async def _fetch(api: Api, run: _Run, params: dict[str, str], keep: int) -> _Raw:
    params = params | {
        "container": run.container,
        "timestamps": "true",
        "previous": str(run.previous).lower(),
    }
    for pause in (0.1, 0.3, 0.6, 0):
        chunks: deque[bytes] = deque()
        size, cut = 0, False
        async with api.stream(run.pod, params, part="/log") as received:
            async for chunk in received:
                chunks.append(chunk)
                size += len(chunk)
                while size - len(chunks[0]) >= keep:
                    size, cut = size - len(chunks.popleft()), True
        data = b"".join(chunks)
        if cut or not data.startswith(_NOT_YET):
            return _Raw(data[-keep:], cut or size > keep)
        await asyncio.sleep(pause)
    raise Refused("The node no longer has that run's log.")


def _fit(run: _Run, raw: _Raw, share: int) -> tuple[LogStream, int]:
    lines, times = _parse(raw)
    first, size = len(lines), 0
    while first and size + (length := len(lines[first - 1].encode()) + 1) <= share:
        first, size = first - 1, size + length
    crashed, cut = run.previous or run.down, raw.cut or first > 0
    return LogStream(run.pod.name, lines[first:], times[first:], crashed, cut), size


def _parse(raw: _Raw) -> tuple[list[str], list[str]]:
    rows = raw.data.decode(errors="replace").split("\n")
    lines: list[str] = []
    times: list[str] = []
    for row in rows[raw.cut : len(rows) - (rows[-1] == "")]:  # half a line could be half a secret
        stamp, _, text = row.partition(" ")
        if len(stamp) != _STAMP or stamp[-1] != "Z":
            try:  # a node in another time zone, or a runtime that trims zeros
                stamp = datetime.fromisoformat(stamp).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")
            except ValueError:
                stamp, text = times[-1] if times else "1970-01-01T00:00:00.000000000Z", row
        lines.append(text.removesuffix("\r"))
        times.append(stamp)
    return lines, times
