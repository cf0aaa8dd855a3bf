"""The Hypothesis state machine that turns a seed into a conversation."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.simulation.rules import RULES

LENGTH = 40  # steps in a conversation


def draw(number, names, length=LENGTH):
    """Hypothesis switches a random share of the named rules off, so each seed has a character of its own.

    Within one run it starts with trivial examples, and later mostly varies the ones that it has. Those cost
    as much to play as any other. So each seed is a short run, and only its most varied example is played.
    """
    drawn = []

    class Night(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            drawn.append([])

    def rule_for(name):
        def take(self, step):
            drawn[-1].append(step)

        take.__name__ = name
        return rule(step=RULES[name])(take)

    machine = type("Night", (Night,), {name: rule_for(name) for name in names})
    few = settings(
        max_examples=4,
        stateful_step_count=length,
        phases=[Phase.generate],
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(number)(machine), settings=few)
    return tuple(max(drawn, key=lambda steps: len(set(steps))))
