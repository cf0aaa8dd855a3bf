"""Plays seeds on the simulated platform, and shortens the conversations that fail."""

import asyncio
import dataclasses
import inspect
import logging
import os
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path

import pytest

from tests.simulation.conversation import conversation_on
from tests.simulation.machine import draw
from tests.simulation.pace import VIRTUAL
from tests.simulation.referee import Referee
from tests.simulation.rules import Outside
from tests.simulation.simulated import QuickLoop, simulated
from tests.world import quick_sqlite

LEAST_CARRIED_OUT = {"change": 0.9, "rollback or undo": 0.5}  # of those that the model has no excuse for
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # or each commit waits for the disk


@dataclasses.dataclass
class Findings:
    counts: Counter = dataclasses.field(default_factory=Counter)
    failures: dict = dataclasses.field(default_factory=dict)  # the shortest for each check

    def add(self, counts, failures):
        self.counts += counts
        for check, failure in failures.items():
            if check not in self.failures or len(failure.steps) < len(self.failures[check].steps):
                self.failures[check] = failure

    def add_conversation(self, seed, referee):
        failed = Counter(f"conversations that fail `{check}`" for check in referee.failures)
        failures = {check: dataclasses.replace(each, seed=seed) for check, each in referee.failures.items()}
        self.add(referee.conversation.counts + failed + Counter(conversations=1), failures)

    def too_many_refusals(self):
        """A bot that refuses everything breaks no check, so a share of each kind must be carried out."""
        for kind, least in LEAST_CARRIED_OUT.items():
            asked = sum(
                n for name, n in self.counts.items() if name.startswith(f"{kind}: ") and ", as " not in name
            )
            if (done := self.counts[f"{kind}: carried out"]) < least * asked:
                yield f"Of {asked} requests for a {kind}, only {done} were carried out."


class _Raised(logging.Handler):
    """The bot turns an unexpected exception into a reply and a line in its log. Only the line is sure."""

    def __init__(self):
        super().__init__(logging.WARNING)
        self.errors = []

    def emit(self, record):
        # A socket that closes before an ack is Slack's to resend.
        if record.exc_info and "closing transport" not in str(record.exc_info[1]):
            self.errors.append(self.format(record))


@contextmanager
def playing(checks, pace=VIRTUAL):
    """Yields the referee of a fresh conversation on the simulated platform, and a function to play a step."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=_IN_MEMORY)))
        inspect.unwrap(quick_sqlite)(stack.enter_context(pytest.MonkeyPatch.context()))
        logging.root.addHandler(raised := _Raised())
        stack.callback(logging.root.removeHandler, raised)
        runner, servers = stack.enter_context(asyncio.Runner(loop_factory=QuickLoop)), AsyncExitStack()
        stack.callback(lambda: runner.run(servers.aclose()))
        stage = runner.run(servers.enter_async_context(simulated(folder, pace)))
        referee = Referee(runner.run(servers.enter_async_context(conversation_on(stage))), checks)

        def play(step):
            runner.run(referee.play(step))
            if faults := [*raised.errors, *stage.world.slack.violations]:
                referee.fail("answers", faults)

        yield referee, play


def search(seeds, checks, names):
    """A failure does not stop the search, so that one run finds the failures of every check."""
    findings = Findings()
    for seed in seeds:
        findings.add_conversation(seed, play_through(draw(seed, names), checks))
    return findings


def play_through(steps, checks, pace=VIRTUAL):
    with playing(checks, pace) as (referee, play):
        for step in steps:
            play(step)
    return referee


def shortest(failure):
    """Leaves out steps, and fields of an outside write, for as long as the same check still fails."""
    while True:
        for steps in _simpler(failure.steps):
            if found := play_through(steps, [failure.check]).failures.get(failure.check):
                failure = dataclasses.replace(found, seed=failure.seed)
                break
        else:
            return failure


def _simpler(steps):
    for size in (8, 4, 2, 1):
        for at in range(0, len(steps) - size, size):
            yield steps[:at] + steps[at + size :]
    for at, step in enumerate(steps):
        for pick in step.picks if isinstance(step, Outside) else ():
            fewer = dataclasses.replace(step, picks=tuple(each for each in step.picks if each != pick))
            yield (*steps[:at], fewer, *steps[at + 1 :])
