"""Runs the checks after each step of one conversation, and keeps the first failure of each."""

from dataclasses import dataclass

from tests.simulation import rules
from tests.simulation.checks import CHECKS, EVIDENCE
from tests.simulation.people import Unanswered


@dataclass(frozen=True)
class Failure:
    check: str
    steps: tuple
    faults: tuple
    transcript: str
    seed: int | None = None

    def __str__(self):
        heading = f"=== {self.check}: {CHECKS[self.check].__doc__}"
        heading += f"\n=== It fails after {len(self.steps)} of the steps of seed {self.seed}."
        return "\n".join([heading, "", self.transcript, "", *(f"FAULT: {each}" for each in self.faults)])


class Referee:
    def __init__(self, conversation, checks):
        self.conversation, self._checks = conversation, checks
        self.steps, self.failures, self.outcomes = [], {}, []
        self.is_over = False  # once the platform has left the model, no later fault would mean anything

    async def play(self, step):
        if self.is_over:
            return
        self.steps.append(step)
        while self.conversation.timer_is_near() and not self.is_over:
            await self._play(rules.Wait(0))
        if not self.is_over:
            await self._play(step)

    async def _play(self, step):
        conversation = self.conversation
        try:
            outcome = await conversation.play(step)
        except Unanswered as error:
            self.is_over = True
            return self.fail("answers", [str(error)])
        if not outcome:
            return None
        conversation.counts["steps"] += 1
        self.outcomes.append(outcome)
        for name, check in CHECKS.items():
            if faults := list(check(conversation.model, outcome)):
                self.fail(
                    name,
                    faults,
                    [each for command in EVIDENCE.get(name, ()) for each in outcome.shown[command]],
                )
                if name == "fields":
                    self.is_over = True
                    break
        return None

    def fail(self, check, faults, evidence=()):
        if check in self._checks and check not in self.failures:
            transcript = self.conversation.people.transcript(evidence)
            self.failures[check] = Failure(check, tuple(self.steps), tuple(faults), transcript)
