"""CI's sample of the simulation. The same seeds are played each time; `make simulate` plays many more."""

import pytest

from tests.simulation.checks import CHECKS
from tests.simulation.rules import RULES
from tests.simulation.search import search, shortest


@pytest.mark.parametrize("seed", range(8))
def test_the_checks_hold_after_every_step(seed):
    findings = search([seed], list(CHECKS), list(RULES))
    assert not findings.failures, "\n\n".join(str(shortest(each)) for each in findings.failures.values())
    assert findings.counts["change: carried out"]
