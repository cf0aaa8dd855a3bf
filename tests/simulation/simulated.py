"""The estate on the simulated platform, and the event loop on which it costs least."""

import asyncio
import selectors
from contextlib import asynccontextmanager
from datetime import timedelta

from tests.event_loop import MOMENT, Loop
from tests.simulation.estate import APPS, CONFIG_MAP, GROUP, HASH, JOB, SERVICES, START, Field
from tests.world import CONFIG, World

_STRETCH = 2.0  # virtual seconds for each real moment in which a late loopback packet can arrive


class QuickLoop(Loop):
    """Virtual time that jumps straight to the next timer, with no threads, so that a seed repeats."""

    def __init__(self):
        super().__init__()
        self.use_virtual_time()
        self.timekeeper.select, self._skipped = self._select, 0

    def _select(self, timeout):
        stretches, self._skipped = divmod(self._skipped + timeout, _STRETCH)
        if not (events := selectors.DefaultSelector.select(self.timekeeper, stretches * MOMENT)):
            self.timekeeper.now += timeout
        return events

    def run_in_executor(self, executor, work, *arguments):
        future = asyncio.Future(loop=self)
        try:
            future.set_result(work(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class Simulated:
    quiet, patience = 0.5, 60  # seconds

    def __init__(self, world, pace):
        self.world, self.pace, self._platform = world, pace, world.platform

    async def read(self):
        job = self._platform.workload(JOB)
        found = {
            Field(JOB, "image"): job.live.template.revision,
            Field(JOB, "suspended"): job.schedule.suspended,
        }
        for service in APPS:
            workload = self._platform.workload(service)
            template, config = workload.live.template, workload.reads[f"ConfigMap {CONFIG_MAP}"].values
            values = {
                "image": template.revision,
                "memory": template.sizes["memory"],
                "replicas": workload.replicas,
            }
            found |= {
                Field.of(service, name): each for name, each in {**values, **template.env, **config}.items()
            }
        return found

    async def write(self, tool, owner, values):
        """One write to one object, from outside the bot."""
        platform = self._platform
        if owner == CONFIG_MAP:
            return platform.edit_config(owner, values=values, tool=tool)
        workload = platform.workload(owner)
        template = (live := workload.live.template).model_dump()
        template["env"] |= {name: values[name] for name in ("MODE", HASH) if name in values}
        if image := values.get("image"):
            template |= {"revision": image, "digest": platform.digest(owner, image)}
        if memory := values.get("memory"):
            template["resized"] = {} if memory == START[Field(owner, "memory")] else {"memory": memory}
        if template != live.model_dump():
            platform.enact(workload, {"kind": "edit", "template": template}, tool)
        if "replicas" in values:
            platform.enact(
                workload, {"kind": "scale", "replicas": values["replicas"], "autoscaler": None}, tool
            )
        if "suspended" in values:
            platform.enact(workload, {"kind": "suspend", "suspended": values["suspended"]}, tool)
        return None

    async def pod(self, service):
        return self._platform.workload(service).live.pods[0].name

    async def settle(self):
        """Pods start within the quiet time that follows each step."""

    async def pause(self, seconds):
        """No timer is due in it, so the bot need not be woken."""
        self.world.clock.ahead += timedelta(seconds=seconds)

    async def skip(self, seconds):
        self.world.skip(seconds=seconds)


@asynccontextmanager
async def simulated(folder, pace):
    world = World(folder, migrated=True)
    for service in SERVICES:
        env = {name: START[Field(service, name)] for name in ("MODE", HASH) if service in APPS}
        world.platform.seed(service, replicas=START.get(Field(service, "replicas"), 0), env=env)
        world.platform.workload(service).bundle = f"Helm release {GROUP}"
    world.platform.schedule(JOB)
    world.platform.add_config(*APPS, name=CONFIG_MAP, values={"POOL": START[Field(CONFIG_MAP, "POOL")]})
    world.settings = CONFIG | {
        "environments": {"production": CONFIG["environments"]["production"]},
        "defaults": {"charts": False, "verify": {"hold": "100ms", "timeout": "20s"}},
    }
    yield Simulated(world, pace)
