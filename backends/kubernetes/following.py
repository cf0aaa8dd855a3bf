"""Follows collections as client-go does: one list, then long watches that each resume where the last ended.

A quiet watch looks the same as a dead one, so three things tell them apart. TCP keepalive checks every
connection. A watch that has had bookmarks must go on having them. And `keep_proving` asks the API server
whether a watch has missed anything.
"""

import asyncio
import contextlib
import itertools
import json
import logging
import math
import random
from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from backends.client import NoAnswer
from backends.contract import BackendError, Json, Unreachable
from backends.kubernetes.api import METADATA_ONLY, Api, Expired, Forbidden, NotFound, Throttled
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref, dig

log = logging.getLogger(__name__)

WATCH_SECONDS = 300  # Each watch lasts between this and twice this.
BOOKMARK_SECONDS = 75  # The API server sends a bookmark about once a minute.
PROBE_EVERY = 13.0  # Two turns and one answer fit into PROOF_LASTS.
PROBE_SECONDS = 1
PROBE_SILENCE = 10
PROOF_LASTS = 30
FIRST_RETRY, LAST_RETRY = 0.25, 30
# After so long an outage the cluster may have been restored, and a watch from a later version says nothing.
LIST_AFTER = 120


class Copy(Protocol):
    """What a follower keeps current."""

    def entry(self, item: Json) -> Json | None: ...
    def replace(self, entries: list[Json]) -> None: ...
    def take(self, event: Json) -> None: ...
    def report(self, error: BackendError | None) -> None: ...


class Follower:
    def __init__(
        self, api: Api, ref: Ref, copy: Copy, *, fields: str, metadata_only: bool, polls: bool
    ) -> None:
        """With `polls`, a collection that may be listed and not watched is listed again and again."""
        self.ref = ref
        self.optional = True  # No service is lost without it, so a refusal is not asked about again soon.
        self.vouched = -math.inf  # This is when its namespace last passed a probe.
        self._api, self._copy = api, copy
        self._fields, self._metadata_only, self._polls = fields, metadata_only, polls
        self._version = ""
        self._heard = self._lost = -math.inf
        self._overdue: asyncio.TimerHandle | None = None
        self._watching: asyncio.Timeout | None = None
        self.is_open = False

    @property
    def alive(self) -> bool:
        """Whether its watch is open, and it or another one of its namespace was lately shown to work."""
        return self.is_open and _now() - max(self._heard, self.vouched) < PROOF_LASTS

    @property
    def proven(self) -> bool:
        """Whether its watch is open, and this very one was lately shown to be current."""
        return self.is_open and _now() - self._heard < PROOF_LASTS

    def interrupt(self, error: BackendError | None = None) -> None:
        """Gives up the open watch. `error` stands until the copy has caught up on a new connection."""
        if self.is_open and self._watching and not self._watching.expired():
            self.is_open = False
            self._watching.reschedule(0)
            if error:
                self._copy.report(error)

    async def run(self) -> None:
        pause = FIRST_RETRY
        try:
            while True:
                began = _now()
                least = await self._follow()
                # Only a watch that lasted resets the back-off, or one that breaks at once would spin.
                pause = FIRST_RETRY if self._lost - began > PROOF_LASTS else min(pause * 2, LAST_RETRY)
                await asyncio.sleep(max(least * random.uniform(1, 1.25), pause * random.uniform(0.5, 1)))
        finally:
            self._forgive()

    async def probe(self) -> bool:
        """Whether the open watch has missed nothing, by a second, short one from the same version."""
        since, asked = self._version, _now()
        async with contextlib.aclosing(self._short_watch()) as events:
            news = [event["type"] async for event in events]
        if news and self._version == since:
            await asyncio.sleep(PROBE_SECONDS)  # The open watch may be only a moment behind.
            if self._version == since:
                return False
        self._heard = max(self._heard, asked)
        return True

    async def _follow(self) -> float:
        """Runs until something breaks. Gives the least time to wait before the next try."""
        current = False
        try:
            await (self._catch_up() if self._version else self._list())
            self._heard = self._lost = _now()
            current = True
            self._forgive()
            self._copy.report(None)
            while await self._watch():
                pass
        except Expired as error:
            if not self._version:
                self._copy.report(error)
            self._version = ""
        except (Forbidden, NotFound) as error:
            may_list, self._version = bool(self._version), ""
            if not may_list:
                self._copy.report(error)
            return WATCH_SECONDS if (not self._polls if may_list else self.optional) else 0
        except Throttled as error:
            if not self._overdue:  # A short overload hides no service, and a long one is reported in time.
                left = max(0, self._lost + PROOF_LASTS - _now())
                self._overdue = asyncio.get_running_loop().call_later(
                    left, self._copy.report, Throttled(None)
                )
            return error.seconds or 0
        except BackendError as error:
            if not current:  # After a watch breaks, catching up tells whether anything is wrong.
                self._copy.report(error)
            if _now() - self._lost > LIST_AFTER:
                self._version = ""
        except Exception as error:  # One odd object must not end the tracking of a namespace.
            log.exception("Could not follow %s in %s", self.ref, self.ref.namespace)
            self._version = ""
            self._copy.report(
                Unreachable(f"{self.ref} in {self.ref.namespace} could not be read ({error!r}).")
            )
        return 0

    def _forgive(self) -> None:
        if self._overdue:
            self._overdue.cancel()
            self._overdue = None

    async def _list(self) -> None:
        entries, version = await self._api.listing(
            self.ref, fields=self._fields, trim=self._copy.entry, metadata_only=self._metadata_only
        )
        self._copy.replace(entries)
        self._version = version

    async def _catch_up(self) -> None:
        """A watch that the server ends has given all that was missed, which an open one cannot show."""
        async with contextlib.aclosing(self._short_watch()) as events:
            async for event in events:
                self._take(event)

    async def _watch(self) -> bool:
        """Whether the server ended it in good order, so that the next one can follow at once."""
        began, seconds = _now(), random.randint(WATCH_SECONDS, 2 * WATCH_SECONDS)
        bookmarked = False
        try:
            async with (
                asyncio.timeout(None) as self._watching,
                contextlib.aclosing(self._events(seconds, seconds + PROBE_SILENCE, long=True)) as events,
            ):
                async for event in events:
                    self._take(event)
                    self._heard = _now()
                    bookmarked |= event["type"] == "BOOKMARK"
                    if bookmarked and self.is_open:
                        self._watching.reschedule(_now() + BOOKMARK_SECONDS)
            self._heard = _now()
            return _now() - began > PROBE_EVERY  # Something on the way may end every watch early.
        except TimeoutError:
            return False
        finally:
            self.is_open, self._watching, self._lost = False, None, _now()

    def _short_watch(self) -> AsyncGenerator[Json, None]:
        return self._events(PROBE_SECONDS, PROBE_SILENCE, long=False)

    async def _events(self, seconds: int, silence: float, *, long: bool) -> AsyncGenerator[Json, None]:
        params = {"watch": "1", "resourceVersion": self._version, "timeoutSeconds": str(seconds)}
        params |= {"fieldSelector": self._fields, "allowWatchBookmarks": str(long).lower()}
        accept = METADATA_ONLY if self._metadata_only else "application/json"
        async with self._api.stream(self.ref, params, silence=silence, accept=accept) as chunks:
            self.is_open |= long
            rest = b""
            async for chunk in chunks:  # Not by text lines: U+2028 and U+0085 end those too.
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, filter(None, lines)):
                    if event["type"] == "ERROR":
                        raise _failure(event["object"])
                    if long or event["type"] != "BOOKMARK":
                        yield event

    def _take(self, event: Json) -> None:
        if event["type"] != "BOOKMARK":
            self._copy.take(event)
        self._version = event["object"]["metadata"]["resourceVersion"]


async def keep_proving(followers: Sequence[Follower]) -> None:
    """Probes one namespace's pods and its workloads in turn. The sequence changes as watches come and go."""
    await asyncio.sleep(PROBE_EVERY * random.uniform(0.3, 1))
    for turn in itertools.count():
        began = _now()
        running = [each for each in followers if each.is_open and not each.optional]
        pods = [each for each in running if each.ref.kind == "Pod"]
        workloads = [each for each in running if each.ref.kind in WORKLOAD_KINDS]
        if among := (pods if turn % 2 else workloads) or running:
            await _prove(among[turn // 2 % len(among)], followers)
        await asyncio.sleep(began + PROBE_EVERY - _now())


async def _prove(probed: Follower, followers: Sequence[Follower]) -> None:
    """What silences one connection has mostly silenced those beside it, so they are all replaced."""
    asked, failure = _now(), None
    try:
        if await probed.probe():
            for each in followers:
                each.vouched = asked
            return
    except Throttled:
        return  # The server is there, and new watches would only add to its load.
    except Expired:
        followers = [probed]
    except BackendError as error:
        failure = error if isinstance(error.__cause__, NoAnswer) else None
    except Exception:
        log.exception("Could not probe %s in %s", probed.ref, probed.ref.namespace)
    for each in followers:
        each.interrupt(failure)


def _failure(status: Json) -> BackendError:
    """An error can also arrive inside the stream, after a 200."""
    said = str(status.get("message"))
    if status.get("code") == 429:
        return Throttled(dig(status, "details", "retryAfterSeconds"))
    if status.get("code") == 410 or "too large resource version" in said.lower():
        return Expired(said)
    return Unreachable(f"The Kubernetes API ended a watch with an error ({said}). Try again shortly.")


def _now() -> float:
    return asyncio.get_running_loop().time()
