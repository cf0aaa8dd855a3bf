import pytest

from backends.contract import Scale, SetFields
from backends.demo import fixes
from backends.demo.planner import PLANS
from backends.testing import BackendContract
from tests.backends.contract.worlds import BexWorld, DemoWorld, GitWorld, KubernetesWorld, RenderWorld


class TestDemo(BackendContract):
    world_class = DemoWorld


class TestRender(BackendContract):
    world_class = RenderWorld


class TestBex(BackendContract):
    world_class = BexWorld


@pytest.mark.cluster
class TestKubernetes(BackendContract):
    world_class = KubernetesWorld


@pytest.mark.cluster
class TestGit(BackendContract):
    world_class = GitWorld


def demo_with_only(*changes):
    """As a plug-in's backend may be: a short table, and no logs."""

    class SmallWorld(DemoWorld):
        async def start(self):
            await super().start()
            self.platform.unhandled, self.platform.has_logs = {*PLANS, *fixes.PLANS} - {*changes}, False

    return SmallWorld


class TestOnlyScale(BackendContract):
    world_class = demo_with_only(Scale)


class TestOnlySetFields(BackendContract):
    world_class = demo_with_only(SetFields)


class TestReadOnly(BackendContract):
    world_class = demo_with_only()
