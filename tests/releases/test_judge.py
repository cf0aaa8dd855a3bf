"""One table for every caller of the judge."""

from dataclasses import replace
from datetime import timedelta

import pytest

from backends.contract import Trouble
from bot.config.settings import Verify
from bot.domain.readings import Reading, Readings
from bot.releases.judge import Terms, judge
from tests.releases.test_health import CRASH, PROBE, after, at, cohort, down, observed, up

VERIFY = Verify(hold=timedelta(seconds=30), timeout=timedelta(seconds=100))
QUOTA = Trouble(kind="quota", message="The quota is used up", hopeless=True)
GOOD = Readings([Reading("passed", "Fine.", 0.0)])
BAD = Readings([Reading("failed", "Too many errors.", 0.3)])
UNLUCKY = Readings([Reading("failed", "Just over.", 0.03, by_chance=True)])
NO_DATA = Readings([Reading("inconclusive", "No data.")])
READY, STARTING, SHAKY = after([up()]), after([down()]), after([up()], [down(trouble=PROBE)])


def sampled(until, readings=GOOD):
    return Readings([replace(each, until=at(until)) for each in readings.each])


def outcome(watch, instance, seconds, readings=GOOD, trouble=None, asked=None, **terms):
    seen = observed(cohort(instance), trouble=trouble)
    seen = seen.model_copy(update={"taken_at": asked and at(asked)})
    terms = Terms(verify=VERIFY, noun="pod", **terms)
    judged = judge(seen, seen.live, watch, readings, terms, at(seconds))
    return judged.failure.cause if judged.failure else "passed" if judged.passed else "waiting"


@pytest.mark.parametrize(
    ("watch", "instance", "seconds", "options", "expected"),
    [
        (READY, up(), 29, {}, "waiting"),
        (READY, up(), 30, {}, "passed"),
        (READY, up(), 31, {"asked": 29}, "waiting"),
        (READY, up(), 75, {"asked": 30}, "passed"),
        (READY, up(), 76, {"asked": 30}, "waiting"),
        (READY, up(), 60, {"readings": sampled(29)}, "waiting"),
        (READY, up(), 60, {"readings": sampled(30)}, "passed"),
        (READY, up(), 151, {"readings": sampled(30)}, "waiting"),
        (READY, up(), 60, {"readings": sampled(3, UNLUCKY)}, "waiting"),
        (READY, up(), 60, {"readings": sampled(3, BAD)}, "Too many errors."),
        (READY, up(), 30, {"readings": None}, "waiting"),
        (READY, up(), 30, {"readings": NO_DATA}, "waiting"),
        (READY, up(), 5, {"readings": BAD}, "Too many errors."),
        (READY, up(), 5, {"readings": UNLUCKY}, "waiting"),
        (READY, up(), 30, {"readings": UNLUCKY}, "Just over."),
        (READY, up(), 60, {"readings": UNLUCKY, "passed_before": True}, "waiting"),
        (STARTING, down(trouble=CRASH), 5, {"readings": BAD}, "1 of 1 pods exited with code 1."),
        (READY, up(restarts=1), 30, {}, "1 of 1 pods became ready, then restarted."),
        (READY, up(restarts=1), 30, {"relapse": False}, "passed"),
        (STARTING, down(), 5, {"trouble": QUOTA}, "The quota is used up."),
        (STARTING, down(), 5, {"trouble": QUOTA, "blocked": False}, "waiting"),
        (SHAKY, down(trouble=PROBE), 39, {"shaky": True}, "waiting"),
        (SHAKY, down(trouble=PROBE), 40, {"shaky": True}, "0 of 1 pod ready. 1 of 1 pods failed the probe."),
        (SHAKY, down(trouble=PROBE), 40, {}, "waiting"),
        (STARTING, down(), 99, {"ready_by": at(100)}, "waiting"),
        (STARTING, down(), 100, {"ready_by": at(100)}, "Not ready after 1 min 40 s: 0 of 1 pod ready."),
        (STARTING, up(since=99), 100, {"ready_by": at(100), "held_by": at(131)}, "waiting"),
        (
            STARTING,
            up(since=130),
            131,
            {"ready_by": at(100), "held_by": at(131)},
            "Not ready after 1 min 40 s: They did not stay ready.",
        ),
        (READY, up(), 500, {"ready_by": at(100), "held_by": at(131)}, "passed"),
    ],
)
def test_a_judgement(watch, instance, seconds, options, expected):
    assert outcome(watch, instance, seconds, **options) == expected


def test_a_canary_can_pass_while_the_main_workload_is_unsettled():
    seen = observed(cohort(down("main"), revision="v1"), canary=cohort(up()))
    assert judge(seen, seen.canary, READY, GOOD, Terms(verify=VERIFY, noun="pod"), at(30)).passed
