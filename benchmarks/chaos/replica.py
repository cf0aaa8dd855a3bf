"""The unchanged `handrail` command, with one more kind of backend: the fault run's platform."""

import json
from unittest.mock import patch

import aiohttp

from backends.contract import (
    BackendKind,
    Binding,
    ChangeStatus,
    Coverage,
    Deploy,
    Evidence,
    Observation,
    Prepared,
    Refused,
    Resize,
    Restart,
    RestartInstance,
    Restore,
    RunNow,
    Scale,
    Settings,
    SetValue,
    Stale,
    Suspend,
    Traffic,
    Unclear,
    Undo,
    Unreachable,
    WatchEvent,
)
from backends.demo import DemoPlacement
from backends.demo.workload import Template
from bot.app import registry
from bot.cli.main import app


class Address(Settings):
    url: str
    replica: str


class Remote:
    def __init__(self, address, host):
        self.address, self.clock = address, host.clock
        self.http = aiohttp.ClientSession(
            address.url, timeout=aiohttp.ClientTimeout()
        )  # the bot's own must do

    def bind(self, target):
        service = RemoteService(self, target.service)
        return Binding(service, service, metrics=service)

    async def watch(self, targets):
        named = {target.service: target for target in targets}
        async with self.http.post("/watch", json=list(named), timeout=aiohttp.ClientTimeout()) as answer:
            async for line in answer.content:
                name, seen = json.loads(line)
                yield WatchEvent(named[name], Observation(**seen))

    async def close(self):
        await self.http.close()


class RemoteService:
    def __init__(self, remote, name):
        self._remote, self._name = remote, name

    async def _ask(self, call, lost=Unreachable, **arguments):
        try:
            async with self._remote.http.post(
                f"/{call}", json={"service": self._name, **arguments}
            ) as answer:
                body = await answer.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise lost("The platform's answer was lost. Try again.") from error
        if answer.status == 422:
            raise Refused(body["error"])
        return body

    async def observe(self):
        return Observation(**await self._ask("observe"))

    async def traffic(self, instances, window):
        found = await self._ask("traffic", instances=instances, seconds=window.total_seconds())
        return found and Traffic(**found)

    async def coverage(self, query, instances, window):
        return Coverage(**await self._ask("coverage", instances=instances, seconds=window.total_seconds()))

    async def explain(self, instance):
        return Evidence()

    def compare(self, before, after):
        return Template(**before.snapshot).differences(Template(**after.snapshot))

    @property
    def changes(self):
        fixes = (SetValue, Resize, Suspend, RunNow, RestartInstance)
        return dict.fromkeys((Deploy, Restore, Scale, Restart, Undo, *fixes), self._prepare)

    async def _prepare(self, change, pause_sync):
        asked = {"kind": type(change).__name__, "change": change.model_dump(mode="json")}
        return Prepared(**await self._ask("prepare", **asked))

    async def apply(self, step, attempt):
        while True:
            read = await self._ask("read")
            if any(read["state"][name] != wanted for name, wanted in step.precondition.items()):
                raise Stale(f"{self._name} has changed since the preview. Ask again.")
            await attempt.record({"version": read["version"]})
            receipt = await self._ask(
                "write",
                Unclear,
                replica=self._remote.address.replica,
                operation=attempt.operation,
                version=read["version"],
                payload=step.payload,
            )
            if "conflict" not in receipt:
                return receipt

    async def landed(self, step, operation, intent):
        return await self._ask("landed", operation=operation)

    async def change_status(self, goal, receipts, seen):
        asked = {"goal": goal, "receipts": receipts, "seen": seen.model_dump(mode="json")}
        return ChangeStatus(**await self._ask("change_status", **asked))


if __name__ == "__main__":
    # Not as a plug-in, whose faults are handled differently from those of a built-in backend.
    extended = registry.built_in().with_backends(remote=BackendKind(Address, DemoPlacement, Remote))
    with patch.object(registry, "built_in", return_value=extended):
        app()
