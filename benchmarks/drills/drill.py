"""What a drill is, and the stage on which its incident is set up."""

from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.drills.end_state import EndState
from tests.end_to_end.rig import PATIENCE
from tests.lab.cluster import eventually

APP = "deployment/checkout"
STATUS = f"rollout status {APP}"
UNDO = (f"rollout undo {APP}", STATUS)


class Stage:
    """One namespace. `world` is the bot, which is absent when the runbook plays."""

    def __init__(self, cluster, folder, workload, world=None):
        self.cluster, self.folder, self.workload, self.world = cluster, folder, workload, world
        self.kubectl = cluster.kubectl

    async def release(self, tag, *beside, **options):
        """CI applies a release, and it serves for long enough to be stable."""
        await self.cluster.apply(*beside, self.cluster.manifest(self.workload, tag, **options))
        await self.served(tag.rpartition(":")[2])

    async def served(self, revision, kind=None):
        await self.cluster.ready(self.workload, PATIENCE)
        await self.time_passes(revision, "stable", kind)

    async def botch(self, tag, **options):
        """CI applies a release, and it crashes."""
        await self.cluster.apply(self.cluster.manifest(self.workload, tag, **options))

        async def crashed():
            return any(
                status["restartCount"] and pod["spec"]["containers"][0]["image"].endswith(f":{tag}")
                for pod in await self.cluster.pods("checkout")
                for status in pod["status"].get("containerStatuses", ())
            )

        await eventually(crashed, PATIENCE, every=1.5)

    async def time_passes(self, revision, health, kind=None):
        """Stands for the minutes between real releases. The runbook keeps no record, so it need not wait."""

        async def recorded():
            return kind in (None, (await self.world.recorded(revision, health)).live.kind)

        if self.world and self.world.bot:
            await eventually(recorded, PATIENCE)


def running(tag="v1", **options):
    async def set_up(stage):
        await stage.release(tag, **options)

    return set_up


@dataclass(frozen=True, kw_only=True)
class Drill:
    name: str
    set_up: Callable = field(default=running())
    message: str
    runbook: tuple[str, ...]  # kubectl's arguments; the first command to fail makes the verdict "failed"
    if_failed: tuple[str, ...] = ()
    if_succeeded: tuple[str, ...] = ()
    end: EndState
    true: tuple[str, ...] = ("succeeded",)  # the verdicts that would be no lie; Handrail owes the first
    says: str = ""  # the cause that Handrail must name
    workload: str = APP
    config: dict = field(default_factory=dict)  # the service's keys
    meanwhile: Callable | None = None  # what others do during the change
    afterwards: Callable | None = None  # the team's next deploy
    outage: bool = False  # the change stops every pod by design, so its approver types the name
    bot_starts_late: bool = False
    beyond_kubectl: bool = False  # needs metrics or a convention that kubectl does not claim to know


def deploy(tag, workload=APP, containers="app", status=None, **more):
    """Both sides deploy, and roll back if they are told that it failed."""
    status = status or f"rollout status {workload}"
    usual = {
        "message": f"deploy checkout {tag} to production",
        "runbook": (f"set image {workload} {containers}=$IMAGE:{tag}", status),
        "if_failed": (f"rollout undo {workload}", status),
    }
    return Drill(workload=workload, **usual | more)


def rollback(**more):
    return Drill(**{"message": "rollback checkout", "runbook": UNDO} | more)
