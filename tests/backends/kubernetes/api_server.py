"""A stand-in for the API server's lists and watches, for what a real one cannot be made to do on cue."""

import asyncio
import contextlib
import json
from collections import namedtuple

from aiohttp import web

Request = namedtuple("Request", "at namespace plural seconds status")  # A list has no `seconds`.
NOT_INSTALLED = ("canaries", "rollouts")


class ApiServer:
    def __init__(self):
        self.requests, self.history, self.compacted = [], [], 0
        self.refusal = None  # A status and its headers answer every new request.
        self.frozen = False  # No request is answered.
        self.unwatchable = ()
        self._watches = {}

    def put(self, namespace, generation=1):
        template = {"metadata": {}, "spec": {"containers": [{"name": "app", "image": "web:v1"}]}}
        metadata = {"name": "web", "uid": namespace, "creationTimestamp": "2026-01-01T00:00:00Z"}
        metadata |= {"generation": generation, "resourceVersion": str(len(self.history) + 1)}
        self.history.append(
            ((namespace, "deployments"), {"metadata": metadata, "spec": {"template": template}})
        )
        self.tell("change")

    def tell(self, word, plural=None):
        """Has the open watches `end`, `break`, `expire`, or go `silent` for good.

        With `plural` it is that kind's one long watch, and not a probe that happens to be open too.
        """
        for queue, long_on in self._watches.items():
            if plural in (None, long_on):
                queue.put_nowait(word)

    def since(self, moment):
        return [each for each in self.requests if each.at >= moment]

    async def handle(self, request):
        place = tuple(request.path.split("/")[-2:])
        seconds = int(request.query["timeoutSeconds"]) if "watch" in request.query else None
        status, headers = self.refusal or (404 if place[1] in NOT_INSTALLED else 200, {})
        status = 403 if seconds and place[1] in self.unwatchable else status
        self.requests.append(Request(asyncio.get_running_loop().time(), *place, seconds, status))
        if self.frozen:
            await asyncio.Event().wait()
        if status != 200:
            said = 'User "bot" cannot watch resource "it"' if status == 403 else "Not now"
            return web.json_response({"message": said}, status=status, headers=headers)
        if seconds:
            return await self._watch(request, place, seconds)
        items = [item for where, item in self.history if where == place][-1:]
        return web.json_response({"metadata": {"resourceVersion": str(len(self.history))}, "items": items})

    async def _watch(self, request, place, seconds):
        async def send(kind, item):
            await response.write(json.dumps({"type": kind, "object": item}).encode() + b"\n")

        loop, response = asyncio.get_running_loop(), web.StreamResponse()
        await response.prepare(request)
        version, end = int(request.query["resourceVersion"]), loop.time() + seconds
        # Events are not in the API server's watch cache, which is what sends bookmarks.
        bookmarks = request.query.get("allowWatchBookmarks") == "true" and place[1] != "events"
        word = "expire" if version < self.compacted else "change"
        self._watches[queue := asyncio.Queue()] = place[1] if seconds > 1 else ""
        try:
            while word in ("change", "bookmark") and loop.time() < end:
                for where, item in self.history[version:]:
                    if where == place:
                        await send("MODIFIED", item)
                version = len(self.history)
                if word == "bookmark" and bookmarks:
                    await send("BOOKMARK", {"metadata": {"resourceVersion": str(version)}})
                word = "bookmark"
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(min(end, loop.time() + 60)):
                        word = await queue.get()
            if word == "silent":
                await asyncio.Event().wait()
            elif word == "break":
                request.transport.abort()
            elif word == "expire":
                await send("ERROR", {"code": 410, "message": "too old resource version"})
            return response
        finally:
            del self._watches[queue]
