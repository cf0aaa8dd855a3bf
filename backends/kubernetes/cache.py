"""A trimmed copy of one namespace's objects, kept by list and watch."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from backends.contract import BackendError, Json
from backends.kubernetes.api import Api
from backends.kubernetes.autoscalers.base import scaled_by
from backends.kubernetes.autoscalers.hpa import HPA, trim_hpa
from backends.kubernetes.following import Follower, keep_proving
from backends.kubernetes.kinds import WORKLOAD_KINDS
from backends.kubernetes.objects import Ref, controller_of, uid_of, writers_of
from backends.kubernetes.owners import OWNER_MARKS
from backends.kubernetes.owners.helm import RELEASE_NAME
from backends.kubernetes.releasers import RELEASERS
from backends.kubernetes.versions import SCALE_PATHS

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
        self.listed = False
        self.error: BackendError | None = None
        self.listeners: list[Callable[[Key | None], None]] = []  # None stands for every key
        fields = "type=Warning" if ref.kind == "Event" else ""
        self.follower = Follower(
            api, ref, self, fields=fields, metadata_only=ref.kind in MARKS_ONLY, polls=ref.kind not in AROUND
        )
        self._filed: dict[Key, dict[str, str]] = {}
        self._keys: dict[str, list[Key]] = {}

    def _changed(self, key: Key | None) -> None:
        for listener in self.listeners:
            listener(key)

    def under(self, key: Key) -> list[Json]:
        return [json.loads(text) for text in self._filed.get(key, {}).values()]

    def report(self, error: BackendError | None) -> None:
        if not self.listed or str(error) != str(self.error):
            self.listed, self.error = True, error
            self._changed(None)

    def replace(self, entries: list[Json]) -> None:
        filed: dict[Key, dict[str, str]] = defaultdict(dict)
        for entry in entries:
            for key in entry["keys"]:
                filed[key][entry["uid"]] = entry["text"]
        before, self._filed = self._filed, dict(filed)
        self._keys = {entry["uid"]: entry["keys"] for entry in entries}
        for key in before.keys() | filed.keys():
            if before.get(key) != filed.get(key):
                self._changed(key)

    def take(self, event: Json) -> None:
        uid = uid_of(event["object"])
        entry = None if event["type"] == "DELETED" else self.entry(event["object"])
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

    def entry(self, item: Json) -> Json | None:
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
        self._provers: dict[str, tuple[list[Follower], asyncio.Task[None]]] = {}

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
            await cache.follower.run()

        if ref not in self._running:
            cache = CollectionCache(self._api, ref)
            self._running[ref] = cache, asyncio.create_task(run(cache))
            if ref.namespace not in self._provers:
                followers: list[Follower] = []
                self._provers[ref.namespace] = followers, asyncio.create_task(keep_proving(followers))
            self._provers[ref.namespace][0].append(cache.follower)
        self._running[ref][0].listeners.append(listener)
        return self._running[ref][0]

    async def leave(self, listeners: Mapping[Ref, Callable[[Key | None], None]]) -> None:
        for ref, listener in listeners.items():
            self._running[ref][0].listeners.remove(listener)
        tasks = []
        for ref in [each for each in listeners if not self._running[each][0].listeners]:
            cache, task = self._running.pop(ref)
            tasks.append(task)
            self._provers[ref.namespace][0].remove(cache.follower)
            if not self._provers[ref.namespace][0]:
                tasks.append(self._provers.pop(ref.namespace)[1])
        # A cancellation that meets another outcome inside a library can be lost, so it is repeated.
        while running := [task for task in tasks if task.cancel()]:
            await asyncio.wait(running, timeout=0.5)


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
