"""The simulated platform, with what the Git backend asks of a cluster beyond the contract."""

from dataclasses import replace

from backends.contract import Prepared
from backends.kubernetes.access import Live
from backends.kubernetes.objects import Ref


class SimulatedCluster:
    def registries(self, location):
        return None  # only scales are tried on it

    def __init__(self, platform):
        self.watch, self.check, self.close = platform.watch, platform.check, platform.close
        self._platform = platform

    def bind(self, target):
        return replace(self._platform.bind(target), addresses=frozenset({target.service}))

    def access(self, target):
        return Access(Ref("Deployment", "default", target.service))


class Access:
    cluster = "simulated"

    def __init__(self, ref):
        self._ref = ref

    async def live(self):
        template = {"spec": {"containers": [{"name": "app", "image": "shop:v1"}]}}
        return Live(self._ref, {"metadata": {}, "spec": {"template": template}}, "app", self._ref)

    async def rehearse(self, change, seen):
        return Prepared(steps=(), before="", after="", verify="count")

    async def siblings(self, live):
        return []

    async def validate(self, ref, rendered):
        return []
