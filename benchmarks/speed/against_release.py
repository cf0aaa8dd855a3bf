"""The CPU time of one `status`, taking turns with the released commit."""

import asyncio
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean

from benchmarks.speed.rig import on, ratio, running
from tests.end_to_end.rig import ERROR_RATE
from tests.lab.cluster import Cluster
from tests.released import LATEST

ROOT = Path(__file__).parents[2]
TURNS, EACH_TURN = 5, 30


def _check_out(folder):
    """With the libraries that only it needs. The others are the same for both."""
    archive = subprocess.run(["git", "archive", LATEST], cwd=ROOT, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "--no-deps"]
    now = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    pins = [line for line in Path(folder, "constraints.txt").read_text().splitlines() if "==" in line]
    if dropped := [pin for pin in pins if pin.partition("==")[0] not in now]:
        subprocess.run([*install, *dropped], check=True)


async def run():
    with tempfile.TemporaryDirectory() as released:
        await asyncio.to_thread(_check_out, released)
        async with Cluster() as cluster:
            await cluster.create("checkout", replicas=3)
            settings = on(cluster, {"defaults": {"verify": {"error_rate": ERROR_RATE}}})
            async with running(settings) as new, running(settings, environ={"PYTHONPATH": released}) as old:
                await asyncio.sleep(15)  # until Prometheus has the pods
                spent = {new: [], old: []}
                for _ in range(TURNS + 1):
                    for bot, turns in spent.items():
                        before = bot.cpu_seconds
                        for _ in range(EACH_TURN):
                            await bot.ask("status checkout", "3 of 3")
                            await asyncio.sleep(0.1)
                        turns.append((bot.cpu_seconds - before) / EACH_TURN)
    yield ratio("CPU for one `status`", 1.1, "the last release", *(mean(each[1:]) for each in spent.values()))
