"""Plays one seed through chat: asks what is wrong, presses the first button, and checks the cluster."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from random import Random

from benchmarks.diagnosis.faults import FAULTS
from benchmarks.diagnosis.scene import INNOCENT, Scene
from tests.end_to_end.rig import ERROR_RATE, on_cluster
from tests.lab.cluster import Cluster, CommandFailed

HEALTHY_SHARE = 0.2
BLAMES = re.compile(r"(?:It follows from|It was well before|The log names|It began when)[^:]*: (.*)")


class TakingTurns(Cluster):
    """The drills share one process and two cores, so none acts while another starts its bot or is timed."""

    def __init__(self, floor, **options):
        super().__init__(**options)
        self.floor = floor

    async def run(self, *arguments, **options):
        async with self.floor:
            pass
        return await super().run(*arguments, **options)


@dataclass
class Result:
    seed: int
    fault: object
    scene: str = ""
    seconds: float | None = None
    right: bool = False
    healed: bool | None = None  # None where there is no fix
    broke: bool = False
    said: list = field(default_factory=list)

    @property
    def passed(self):
        return self.right and self.healed is not False and not self.broke

    def __str__(self):
        return "\n".join((f"== seed {self.seed}: {self.fault.name} ({self.scene})", *self.said))


def fault_of(dice):
    healthy = dice.random() < HEALTHY_SHARE
    return dice.choice([each for each in FAULTS if (each.says is None) == healthy])


def is_right(fault, answer):
    """The first cause is the fault, and a change is blamed only if it is the guilty one."""
    if fault.says is None:
        return "found no fault" in answer
    first = re.split(r"\nAlso\n|\nWhat changed\n", answer.partition("Likeliest cause")[2])[0]
    blamed = BLAMES.search(first)
    named = bool(re.search(fault.says, first, re.DOTALL))  # other evidence may stand between its parts
    return named and (bool(blamed and fault.guilty in blamed[1]) if fault.guilty else not blamed)


async def play(seed, folder, fault, floor):
    dice = Random(seed)
    result = Result(seed, fault or fault_of(dice))
    folder.mkdir(parents=True)
    async with TakingTurns(floor, scraped=result.fault.gated) as cluster:
        scene = Scene(cluster, dice, dice.choice(result.fault.kinds))
        try:
            await scene.build()
            kubeconfig = await cluster.kubeconfig_for("default", folder / "kubeconfig")
            async with on_cluster(cluster, folder, kubeconfig=kubeconfig) as scene.world:
                await _set_up(scene, result.fault)
                await _ask_and_fix(scene, result)
        except Exception as error:  # it counts as wrong, and the others go on
            result.broke = True
            result.said.append(f"{type(error).__name__}: {error}")
        result.scene = str(scene)
    return result


async def _set_up(scene, fault):
    dice, world = scene.dice, scene.world
    own = {"workload": scene.workload, "container": scene.container, "resources": {"memory": {"max": "1Gi"}}}
    world.settings["services"] = {scene.name: own}
    async with scene.cluster.floor:  # Alembic migrates one database at a time in a process
        await world.start(verify={"error_rate": ERROR_RATE if fault.gated else None, "stable_after": "3s"})
    await scene.serves()
    for change in dice.sample(INNOCENT, dice.choice((0, 1, 1, 2))):
        scene.past.append(change.__name__.replace("_", " "))
        await change(scene)
        await scene.serves()
    afterwards = dice.random() < 0.25
    await fault.set_up(scene)
    if afterwards and not re.search("config map|key is", fault.name):  # it would mend those two
        scene.past.append("then a new banner")
        await scene.configure(BANNER="goodbye")


async def _ask_and_fix(scene, result):
    world, fault = scene.world, result.fault
    async with scene.cluster.floor:
        began = time.perf_counter()
        answer = await world.ask(f"diagnose {scene.name}")
        result.seconds, result.right = time.perf_counter() - began, is_right(fault, answer.text)
    result.said.append(f"{answer.text}\n{[each.label for each in answer.buttons]}")
    if not fault.fixable:
        return
    result.healed = False
    assert answer.buttons, "no fix was offered"
    known = set(world.slack.messages())
    await world.slack.click("alice", answer, answer.buttons[0].action_id)
    card = await world.hears(lambda each: each not in known, thread=answer.thread)
    assert "approve" in card.action_ids, card.text
    approve = world.confirm if "types the service's name" in card.text else world.approve
    result.said.append((await approve(card)).text)
    if scene.kind == "cronjob" and fault.guilty:
        await scene.run()
    try:
        result.healed = await scene.is_well() and (not fault.healed or await fault.healed(scene))
    except CommandFailed as error:
        result.said.append(str(error))


async def play_all(seeds, folder, at_once, faults=None, done=lambda _: None):
    turn = asyncio.Semaphore(at_once)
    floor = asyncio.Lock()

    async def one(seed, fault):
        async with turn:
            done(result := await play(seed, folder / str(seed), fault, floor))
        return result

    return await asyncio.gather(*map(one, seeds, faults or [None] * len(seeds)))
