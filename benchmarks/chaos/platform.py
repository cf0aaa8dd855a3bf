"""The simulated platform behind HTTP, so that it outlives the replicas and keeps its own ledger.

Like Kubernetes, it takes any write that names the current version, however often and from whomever.
"""

import asyncio
import json
import math
import random
import time
from collections import Counter
from contextlib import aclosing, suppress
from datetime import timedelta

from aiohttp import web

from backends import contract
from backends.contract import BackendError, Observation, Target
from backends.demo import DemoPlatform
from backends.demo.planner import state_of
from backends.demo.writer import DemoService
from benchmarks.chaos.checker import Pod, Write
from benchmarks.chaos.serving import Server

SETTING = "POOL_SIZE"


def written(workload, payload):
    """The one value that a write was about, as the platform now has it."""
    template = workload.live.template
    return {
        "scale": workload.replicas,
        "set": template.env.get(SETTING),
        "resize": template.sizes["memory"],
        "suspend": workload.schedule and workload.schedule.suspended,
        "evict": payload.get("pod"),
    }.get(payload["kind"], template.revision)


class ServedPlatform:
    def __init__(self, seed, *, fenced=True, lossy=True):
        self.simulation = DemoPlatform(startup=0.2)
        self.ledger, self.counts = [], Counter()
        self.ambush = None  # called with the replica's name at the next write; returns (before, after)
        self._silent_until, self._unanswered = 0, 0
        self._random, self._fenced, self._receipts = random.Random(seed), fenced, {}
        self._drops = {"write": 0.06, "read": 0.01, "landed": 0.05, "observe": 0.01} if lossy else {}

    async def __aenter__(self):
        self._server = Server([web.post("/watch", self._watch), web.post("/{call}", self._call)])
        self.url = await self._server.start()
        return self

    async def __aexit__(self, *_):
        await self._server.stop()

    def go_silent(self, seconds, calls):
        """Watches say nothing for that long, and that many readings are never answered."""
        self._silent_until, self._unanswered = time.time() + seconds, calls

    def pods(self, services):
        """Its own record of every pod that has run."""
        return [
            Pod(
                service,
                pod.revision,
                pod.started.timestamp(),
                pod.ended.timestamp() if pod.ended else math.inf,
                healthy=not pod.behaviour.fault and pod.behaviour.error_rate < 0.02,
                sampled=pod.behaviour.sampled_for is None,
                name=pod.name,
            )
            for service in services
            for pod in self.simulation.workload(service).pods
        ]

    async def _watch(self, request):
        targets = [Target(name, "production", None) for name in await request.json()]
        stream = web.StreamResponse()
        await stream.prepare(request)
        with suppress(ConnectionError):
            async with aclosing(self.simulation.watch(targets)) as events:
                async for each in events:
                    if (silence := self._silent_until - time.time()) > 0:
                        await asyncio.sleep(silence)
                        break
                    line = json.dumps([each.target.service, each.seen.model_dump(mode="json")])
                    await stream.write(f"{line}\n".encode())
        return stream

    async def _call(self, request):
        call, asked = request.match_info["call"], await request.json()
        service = DemoService(self.simulation, asked.pop("service"), "production")
        if self._unanswered and call in ("observe", "change_status", "traffic"):
            self._unanswered -= 1
            await asyncio.Event().wait()
        roll, share = self._random.random(), self._drops.get(call, 0)
        try:  # half of the dropped calls take effect first
            answer = None if roll < share / 2 else await getattr(self, f"_{call}")(service, **asked)
        except BackendError as error:
            return web.json_response({"error": str(error)}, status=422)
        if roll < share and request.transport:
            self.counts["platform connections dropped"] += 1
            request.transport.abort()
        return web.json_response(answer)

    async def _observe(self, service):
        return (await service.observe()).model_dump(mode="json")

    async def _traffic(self, service, instances, seconds):
        found = await self._metrics(service).traffic(instances, timedelta(seconds=seconds))
        return found and found.model_dump()

    async def _coverage(self, service, instances, seconds):
        found = await self._metrics(service).coverage(None, instances, timedelta(seconds=seconds))
        return found.model_dump(mode="json")

    def _metrics(self, service):
        return self.simulation.bind(Target(service.find().service, "production", None)).metrics

    async def _prepare(self, service, kind, change):
        asked = getattr(contract, kind)
        return (await service.changes[asked](asked(**change), False)).model_dump(mode="json")

    async def _change_status(self, service, goal, receipts, seen):
        return (await service.change_status(goal, receipts, Observation(**seen))).model_dump(mode="json")

    async def _read(self, service):
        return {"version": service.find().fence, "state": state_of(service.find())}

    async def _write(self, service, replica, operation, version, payload):
        ambush, self.ambush = self.ambush, None
        before, after = ambush(replica) if ambush else (None, None)
        await (before or asyncio.sleep(self._random.uniform(0, 0.1)))
        workload = service.find()
        if self._fenced and workload.fence != version:
            self.counts["late writes refused by the fence"] += 1
            answer = {"conflict": True}
        else:
            at = time.time()  # first, or a pause of this process could date it after the pods that it starts
            self.simulation.enact(workload, payload, "handrail")
            value = written(workload, payload)
            self.ledger.append(Write(operation, workload.service, payload["kind"], str(value), at))
            answer = self._receipts[operation] = {"generation": workload.generation}
        if after:
            after()
        return answer

    async def _landed(self, service, operation):
        service.find().fence += 1
        return self._receipts.get(operation, "no")
