"""CI's sample of the simulation. The same seeds are played each time; `make simulate` plays many more."""

import pytest

from tests.simulation.enforced import ENFORCED
from tests.simulation.rules import RULES
from tests.simulation.search import search, shortest


@pytest.mark.parametrize(
    ("checks", "rules", "seeds"), [pytest.param(*row[1:], id=row[0]) for row in ENFORCED]
)
def test_the_checks_hold_after_every_step(checks, rules, seeds):
    findings = search(range(seeds), [*checks, "answers"], [name for name in RULES if name in rules])
    assert not findings.failures, "\n\n".join(str(shortest(each)) for each in findings.failures.values())
    assert findings.counts["change: carried out"] and not list(findings.too_many_refusals())
