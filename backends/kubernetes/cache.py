"""A trimmed copy of one namespace's objects, kept by list and watch."""

import asyncio
import json
import logging
import math
import random
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from backends.contract import BackendError, Json, Unreachable
from backends.kubernetes.api import METADATA_ONLY, Api, Expired, Forbidden, NotFound
from backends.kubernetes.autoscalers.base import scaled_by
from backends.kubernetes.autoscalers.hpa import HPA, trim_hpa
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref, controller_of, uid_of, writers_of
from backends.kubernetes.owners import OWNER_MARKS
from backends.kubernetes.owners.helm import RELEASE_NAME
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.versions import SCALE_PATHS

log = logging.getLogger(__name__)

RELIST_SECONDS = 300  # a watch only wakes us early; the list is the truth
WATCH_SECONDS = 10  # the server ends each watch after this, which proves that the line is alive
SILENCE_SECONDS = WATCH_SECONDS + 3
MAX_RETRY_SECONDS = 15
MARKS_ONLY = ("ConfigMap", "Secret")  # of these, only the version is kept
_EVENT_REASONS = ("FailedMount", "FailedCreate", "Failed")
_METADATA = (
    "name",
    "uid",
    "generation",
    "labels",
    "ownerReferences",
    "creationTimestamp",
    "deletionTimestamp",
)
_ANNOTATIONS = (
    "handrail/",
    RELEASE_NAME,
    *(path[-1] for path in OWNER_MARKS if path[1] == "annotations"),
    *(prefix for kind in WORKLOAD_KINDS.values() for prefix in kind.annotation_prefixes),
)
_REVISIONS = {kind.revisions.kind: kind.revisions for kind in WORKLOAD_KINDS.values()}

Key = tuple[str, str]  # a workload's kind and name, or "uid" and the uid of an owner
AROUND = ("Service", "Ingress", "PodDisruptionBudget")  # they belong to no workload
EVERY: Key = "", ""  # so they are filed under this


class CollectionCache:
    """Objects are filed under what they belong to, and kept as JSON text, a tenth of the size of dicts."""

    def __init__(self, api: Api, ref: Ref) -> None:
        self.ref = ref
        self.optional = True  # no service is lost without it, so a refusal is not asked about again soon
        self.listed = False
        self.error: BackendError | None = None
        self.listeners: list[Callable[[Key | None], None]] = []  # None stands for every key
        self._api, self._alive_until = api, 0.0
        self._filed: dict[Key, dict[str, str]] = {}
        self._keys: dict[str, list[Key]] = {}

    @property
    def alive(self) -> bool:
        """Whether its watch is open, and the server last answered on it no longer ago than it must."""
        return asyncio.get_running_loop().time() < self._alive_until

    def _changed(self, key: Key | None) -> None:
        for listener in self.listeners:
            listener(key)

    def under(self, key: Key) -> list[Json]:
        return [json.loads(text) for text in self._filed.get(key, {}).values()]

    async def run(self) -> None:
        pause = 0.5
        while True:
            began = asyncio.get_running_loop().time()
            try:
                version = await self._list()
                self._report(None)
                try:
                    await self._follow(version)
                finally:
                    self._alive_until = 0.0
            except BackendError as error:
                # After a watch breaks, the list that follows tells whether anything is wrong.
                if self.error or not self.listed or not isinstance(error, _Broken):
                    self._report(error)
                unwatchable = self.ref.kind in AROUND and isinstance(
                    error.__cause__, Forbidden
                )  # a poll is no use
                if unwatchable or (isinstance(error, Forbidden | NotFound) and self.optional):
                    await asyncio.sleep(RELIST_SECONDS)
            except Exception as error:  # one odd object must not end the tracking of a namespace
                log.exception("Could not follow %s in %s", self.ref, self.ref.namespace)
                self._report(
                    Unreachable(f"{self.ref} in {self.ref.namespace} could not be read ({error!r}).")
                )
            lasted = asyncio.get_running_loop().time() - began > WATCH_SECONDS
            pause = 0.25 if lasted else min(pause * 2, MAX_RETRY_SECONDS)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    def _report(self, error: BackendError | None) -> None:
        if not self.listed or str(error) != str(self.error):
            self.listed, self.error = True, error
            self._changed(None)

    @property
    def _fields(self) -> str:
        return "type=Warning" if self.ref.kind == "Event" else ""

    async def _list(self) -> str:
        entries, version = await self._api.listing(
            self.ref, fields=self._fields, trim=self._entry, metadata_only=self.ref.kind in MARKS_ONLY
        )
        filed: dict[Key, dict[str, str]] = defaultdict(dict)
        for entry in entries:
            for key in entry["keys"]:
                filed[key][entry["uid"]] = entry["text"]
        before, self._filed = self._filed, dict(filed)
        self._keys = {entry["uid"]: entry["keys"] for entry in entries}
        for key in before.keys() | filed.keys():
            if before.get(key) != filed.get(key):
                self._changed(key)
        return version

    async def _follow(self, version: str) -> None:
        loop = asyncio.get_running_loop()
        relist_at = loop.time() + RELIST_SECONDS * random.uniform(0.8, 1.2)
        try:
            while (began := loop.time()) < relist_at:
                seconds = min(WATCH_SECONDS, math.ceil(relist_at - began))
                version = await self._watch(version, seconds)
                if loop.time() - began < seconds / 2:  # something on the way ends watches early
                    return
        except BackendError as error:  # without the right to watch, this becomes a poll
            raise _Broken(str(error)) from error

    async def _watch(self, version: str, seconds: int) -> str:
        """Gives the version to go on from."""
        params = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "true"}
        params |= {"timeoutSeconds": str(seconds), "fieldSelector": self._fields}
        accept = METADATA_ONLY if self.ref.kind in MARKS_ONLY else "application/json"
        async with self._api.stream(self.ref, params, silence=SILENCE_SECONDS, accept=accept) as chunks:
            rest, self._alive_until = b"", asyncio.get_running_loop().time() + SILENCE_SECONDS
            async for chunk in chunks:  # not by text lines: U+2028 and U+0085 end those too
                *lines, rest = (rest + chunk).split(b"\n")
                for event in map(json.loads, lines):
                    self._take(event)
                    version = event["object"]["metadata"]["resourceVersion"]
        return version

    def _take(self, event: Json) -> None:
        if event["type"] == "ERROR":  # such as a 410, which can arrive inside the stream
            raise Expired(str(event["object"].get("message")))
        if event["type"] == "BOOKMARK":
            return
        uid = uid_of(event["object"])
        entry = None if event["type"] == "DELETED" else self._entry(event["object"])
        for key in self._keys.pop(uid, ()):
            del self._filed[key][uid]
            if not self._filed[key]:
                del self._filed[key]
            self._changed(key)
        if entry:
            self._keys[uid] = entry["keys"]
            for key in entry["keys"]:
                self._filed.setdefault(key, {})[uid] = entry["text"]
                self._changed(key)

    def _entry(self, item: Json) -> Json | None:
        key, kept = _trim(self.ref.kind, item)
        releaser = RELEASERS.get(self.ref.kind)
        keys = list(filter(None, (key, releaser and releaser.target_of(item))))
        text = json.dumps(kept, separators=(",", ":"))
        return {"keys": keys, "uid": uid_of(item), "text": text} if kept else None


class Caches:
    """A cluster's caches. Each runs while some watch uses it, so a new config lists nothing again."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._running: dict[Ref, tuple[CollectionCache, asyncio.Task[None]]] = {}

    def use(
        self,
        ref: Ref,
        listener: Callable[[Key | None], None],
        first: Callable[[], Awaitable[None]] | None = None,
    ) -> CollectionCache:
        """`first` is awaited before a new one starts."""

        async def run(cache: CollectionCache) -> None:
            if first:
                await first()
            await cache.run()

        if ref not in self._running:
            cache = CollectionCache(self._api, ref)
            self._running[ref] = cache, asyncio.create_task(run(cache))
        self._running[ref][0].listeners.append(listener)
        return self._running[ref][0]

    async def leave(self, listeners: Mapping[Ref, Callable[[Key | None], None]]) -> None:
        for ref, listener in listeners.items():
            self._running[ref][0].listeners.remove(listener)
        tasks = [self._running.pop(ref)[1] for ref in listeners if not self._running[ref][0].listeners]
        # A cancellation that meets another outcome inside a library can be lost, so it is repeated.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.5)


class _Broken(BackendError):
    """The watch ended badly."""


def _pick(source: Json, keys: tuple[str, ...]) -> Json:
    return {key: source[key] for key in keys if key in source}


def _trim(kind: str, item: Json) -> tuple[Key, Json | None]:
    """What the object is filed under, and the part of it that an observation needs, if any."""
    metadata = _pick(item["metadata"], _METADATA)
    if kind in MARKS_ONLY:
        return (kind, metadata["name"]), {"version": item["metadata"]["resourceVersion"]}
    if kind in AROUND:
        return EVERY, _pick(item, ("spec", "status")) | {"metadata": metadata}
    if kind == HPA:
        return scaled_by(item), trim_hpa(item)
    if kind == "Event":
        key = "uid", item["involvedObject"].get("uid", "")
        return key, item | {"metadata": metadata} if item.get("reason") in _EVENT_REASONS else None
    annotations = item["metadata"].get("annotations", {})
    metadata["annotations"] = {key: text for key, text in annotations.items() if key.startswith(_ANNOTATIONS)}
    kept: dict[str, Any] = item | {"metadata": metadata}
    if kind in WORKLOAD_KINDS:
        metadata |= _pick(item["metadata"], ("resourceVersion",))
        metadata["managedFields"] = writers_of(item, WORKLOAD_KINDS[kind].template_path, *SCALE_PATHS)
        return (kind, metadata["name"]), kept
    if kind in RELEASERS:
        return (kind, metadata["name"]), kept
    parent = controller_of(item)
    if kind == "Pod":
        wanted = ("name", "resources", "restartPolicy", "livenessProbe", "startupProbe")
        lists = _pick(item["spec"], ("containers", "initContainers"))
        kept["spec"] = {field: [_pick(each, wanted) for each in listed] for field, listed in lists.items()}
    elif _REVISIONS[kind].is_empty(item):
        # Most revisions are empty. Only its uid is of use, to find pods that are still leaving.
        kept = {"metadata": _pick(metadata, ("name", "uid", "ownerReferences", "creationTimestamp"))}
    return ("uid", parent.get("uid", "")), kept if parent else None
