"""The short form of `make chaos`, and proof that its checker notices each kind of fault."""

import asyncio
import copy

import pytest

from benchmarks.chaos.__main__ import FAULTS, FaultRun
from benchmarks.chaos.checker import KINDS, check, verdict_in


def first_success(evidence):
    lasting = {each.operation for each in evidence.asked if not (each.lasts or each.members)}
    verdicts = ((each, verdict_in(each.text)) for each in evidence.said)
    said, name = next(
        (each, verdict[0])
        for each, verdict in verdicts
        if verdict and verdict[1] == "succeeded" and verdict[0] in lasting
    )
    card = next(each for each in evidence.said if each.card == name)
    return name, card, said, next(each for each in evidence.writes if each.operation == name)


def spoil(evidence, how):
    name, card, verdict, write = first_success(evidence)
    match how:
        case "approved only by people with no say":
            evidence.clicks = [
                each._replace(user="dave") if each.operation == name else each for each in evidence.clicks
            ]
        case "written before the click":
            evidence.writes[evidence.writes.index(write)] = write._replace(at=0)
        case "written to another service":
            evidence.writes[evidence.writes.index(write)] = write._replace(service="another")
        case "written twice":
            evidence.writes.append(write)
        case "never written":
            evidence.writes.clear()
        case "no answer":
            evidence.said = [each for each in evidence.said if each.thread != card.thread]
        case "no verdict":
            evidence.said.remove(verdict)
        case "a second card":
            evidence.said.append(card)
        case "live buttons":
            evidence.said[evidence.said.index(card)] = card._replace(has_buttons=True)
        case "an edited entry":
            evidence.audit[5][7] = "someone else"
        case "a cut tail":
            del evidence.audit[len(evidence.audit) // 2 :]
        case "pods that were not healthy":
            evidence.pods = [each._replace(healthy=False) for each in evidence.pods]
        case "metrics that had stopped":
            evidence.pods = [each._replace(sampled=False) for each in evidence.pods]
        case "never put back":
            next(each for each in evidence.asked if each.operation == name).lasts = 8
        case "written long after its time":
            next(each for each in evidence.asked if each.operation == name).run_at = write.at - 61
        case "a group's members at once":
            for request in (each for each in evidence.asked if each.members):
                request.members = request.members[::-1]
        case "a slow takeover":
            evidence.takeovers.append(15.1)
    return evidence


NOTICED_AS = [
    ("approved only by people with no say", "unapproved changes"),
    ("written before the click", "unapproved changes"),
    ("written to another service", "unapproved changes"),
    ("written twice", "repeated changes"),
    ("never written", "lost changes"),
    ("never written", "untrue verdicts"),
    ("pods that were not healthy", "untrue verdicts"),
    ("metrics that had stopped", "untrue verdicts"),
    ("never put back", "lost changes"),
    ("written long after its time", "late changes or verdicts"),
    ("no answer", "requests without an answer"),
    ("no verdict", "operations without a verdict"),
    ("a second card", "duplicate cards or verdicts"),
    ("live buttons", "decided cards with buttons"),
    ("an edited entry", "audit faults"),
    ("a cut tail", "audit faults"),
    ("a group's members at once", "groups out of order"),
    ("a slow takeover", "slow takeovers"),
]


@pytest.mark.timeout(400)
def test_a_short_fault_run_is_clean_and_the_checker_would_have_noticed(postgres, tmp_path):
    run = asyncio.run(
        FaultRun(postgres.new_database(), tmp_path, operations=24, seed=1, faults=FAULTS[:2], spacing=2).run()
    )
    violations = check(run.evidence)
    assert not any(violations.values()), run.report(violations)
    assert all(run.counts[fault] for fault in FAULTS[:2]) and run.evidence.takeovers
    assert run.counts["late writes refused by the fence"]

    assert {kind for _, kind in NOTICED_AS} == set(KINDS) - {"other faults"}
    for how, kind in NOTICED_AS:
        assert check(spoil(copy.deepcopy(run.evidence), how))[kind], how
