"""Plays one seed on the real cluster and on the simulated platform, and compares the two."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tests.simulation.conversation import conversation_on
from tests.simulation.machine import draw
from tests.simulation.on_cluster import on_cluster
from tests.simulation.pace import REAL
from tests.simulation.referee import Referee
from tests.simulation.search import Findings, play_through

LENGTH = 12


@dataclass
class Replayed:
    seed: int
    findings: Findings  # on the cluster
    difference: str | None


def replay(seed, checks, names, length=LENGTH):
    steps = draw(seed, [name for name in names if name != "wait_long"], length)
    with tempfile.TemporaryDirectory() as folder:
        real = asyncio.run(_on_cluster(Path(folder), steps, checks))
    findings = Findings()
    findings.add_conversation(seed, real)
    return Replayed(seed, findings, _difference(real, play_through(steps, checks, REAL)))


async def _on_cluster(folder, steps, checks):
    async with on_cluster(folder) as stage, conversation_on(stage) as conversation:
        referee = Referee(conversation, checks)
        for step in steps:
            await referee.play(step)
    return referee


def _difference(real, simulated):
    """Every field must have the same value on both after every step."""
    for number, (ours, theirs) in enumerate(zip(real.outcomes, simulated.outcomes, strict=False), 1):
        if apart := [field for field, value in ours.values.items() if theirs.values.get(field) != value]:
            told = "; ".join(
                f"{field} is {ours.values[field]} there, and {theirs.values.get(field)} when simulated"
                for field in apart
            )
            return _report(f"After step {number} on the cluster, {told}.", real, simulated)
    if len(real.outcomes) != len(simulated.outcomes):
        told = f"The cluster played {len(real.outcomes)} steps, and the simulation {len(simulated.outcomes)}."
        return _report(told, real, simulated)
    if real.failures.keys() != simulated.failures.keys():
        told = f"The cluster fails {sorted(real.failures)}, and the simulation {sorted(simulated.failures)}."
        return _report(told, real, simulated)
    return None


def _report(told, real, simulated):
    if late := real.conversation.late_steps:
        told += f" On the cluster, {late} steps took over {REAL.step} s, which moves the later ones."
    transcripts = (each.conversation.people.transcript() for each in (real, simulated))
    return "--- On the cluster\n{}\n\n--- Simulated\n{}\n\nDIFFERENCE: {}".format(*transcripts, told)
