"""The release record, moved forward by made-up observations."""

from dataclasses import replace

import pytest

from backends.contract import Trouble
from bot.config.settings import ErrorRate, Verify
from bot.domain.history import History
from bot.domain.readings import Reading, Readings
from bot.releases import tracking
from tests.releases.test_health import CRASH, NO_NODE, PROBE, STUMBLE, at, cohort, down, observed, up

DAY = 86400
PASSED, FAILED, NO_DATA = (
    Readings([Reading(state, f"It {state}.", rate)])
    for state, rate in (("passed", 0.001), ("failed", 0.3), ("inconclusive", None))
)


class Looker:
    """With the default durations: hold 30 s, timeout 10 min, stable after 15 min."""

    def __init__(self, *, gated=False):
        self.verify, self.record, self.news = Verify(error_rate=ErrorRate() if gated else None), None, []

    def look(self, second, live, *previous, readings=None, **more):
        self.seen, self.now = observed(live, *previous, **more), at(second)
        measured = {each.version.rollout: readings for each in (live, *previous)} if readings else {}
        record = tracking.note_version(self.record, self.seen, None, lambda *_: (), self.now)
        record = tracking.note_health(record, self.seen, self.verify, measured, self.now)
        self.news += [record.failure.cause] if record.failure else []
        self.record = replace(record, failure=None)
        return record.live.health

    @property
    def history(self):
        return History(self.record.periods, self.now)

    def pause(self):
        later = tracking.next_look(self.record, self.seen, self.verify, self.now)
        return later and later.total_seconds()


@pytest.fixture
def looker():
    """v1 has been stable for a day."""
    made = Looker()
    assert made.look(0, cohort(up("old", -DAY), revision="v1")) == "stable"
    return made


@pytest.mark.parametrize(
    ("ages", "health"),
    [
        ([DAY], "stable"),
        ([DAY, DAY - 20, DAY - 40], "stable"),  # as a rolling update leaves them
        ([DAY, DAY, 5], "stable"),  # an autoscaler has just added one
        ([60], "healthy"),
        ([5], "unproven"),
        ([DAY, 5, 5], "unproven"),
    ],
    ids=str,
)
def test_at_first_start_the_time_already_served_counts(ages, health):
    assert Looker().look(0, cohort(*(up(str(n), -age) for n, age in enumerate(ages)))) == health


def test_it_also_counts_when_the_first_start_falls_in_a_scale_up():
    looker, old = Looker(), (up("a", -DAY), up("b", -DAY))
    assert looker.look(0, cohort(*old, down("c"))) == "unproven"
    assert looker.look(5, cohort(*old, up("c", 4))) == "stable"


def test_and_for_the_release_that_serves_behind_a_stuck_rollout():
    looker = Looker()
    assert looker.look(0, cohort(down(trouble=CRASH)), cohort(up("old", -DAY), revision="v1")) == "failed"
    assert (looker.history.last_stable.revision, looker.history.last_stable.health) == ("v1", "stable")


def test_health_is_earned_in_steps_and_then_costs_no_more_looks(looker):
    pods = cohort(up(since=10))
    assert [looker.look(s, pods) for s in (10, 39, 40, 909, 910)] == [
        *("unproven", "unproven", "healthy", "healthy", "stable")
    ]
    assert looker.pause() is None and not looker.news


def test_the_next_look_is_never_after_the_hold(looker):
    looker.look(10, cohort(up(since=10)))
    looker.look(39.5, cohort(up(since=10)))
    assert looker.pause() == 0.5


def test_zero_pods_prove_nothing_and_never_time_out(looker):
    assert [looker.look(s, cohort()) for s in (10, 500, DAY)] == ["unproven"] * 3
    assert looker.look(DAY + 1, cohort(down())) == "unproven"


@pytest.mark.parametrize(
    ("readings", "health"), [(PASSED, "stable"), (FAILED, "failed"), (NO_DATA, "unproven")]
)
def test_everyones_release_faces_the_gates(readings, health):
    assert Looker(gated=True).look(0, cohort(up(since=-DAY)), readings=readings) == health


def test_a_slow_rollout_fails_only_at_the_timeout(looker):
    waiting = cohort(up(since=10), down("b", NO_NODE))
    assert [looker.look(s, waiting) for s in (10, 609, 610)] == ["unproven", "unproven", "failed"]
    assert looker.news == [
        "Not ready after 10 min: 1 of 2 pods ready. 1 of 2 pods could not be scheduled yet."
    ]


def test_a_paused_rollout_is_waiting_for_a_person_and_a_full_quota_is_not(looker):
    paused, quota = (Trouble(kind=kind, message="No pods", hopeless=True) for kind in ("paused", "quota"))
    assert [looker.look(s, cohort(desired=1), trouble=paused) for s in (10, DAY)] == ["unproven"] * 2
    assert looker.look(DAY + 1, cohort(desired=1, revision="v3"), trouble=quota) == "failed"


def test_one_restart_fails_a_young_release_but_not_one_that_has_served_for_days(looker):
    assert looker.look(10, cohort(up("old", 9, restarts=1, last_exit=STUMBLE), revision="v1")) == "stable"
    looker.look(20, cohort(up(since=20)))
    assert looker.look(60, cohort(up(since=20))) == "healthy"
    assert looker.look(70, cohort(up(since=69, restarts=1, last_exit=STUMBLE))) == "failed"


def test_most_pods_failing_their_probes_for_a_hold_is_a_failure(looker):
    shaky = cohort(down("old", PROBE), revision="v1")
    assert [looker.look(s, shaky) for s in (10, 39, 40)] == ["stable", "stable", "failed"]


def test_health_is_earned_again_from_nothing_and_a_rollout_is_news_once(looker):
    looker.look(10, cohort(down(trouble=CRASH)))
    well = cohort(up(since=20, restarts=3))
    assert [looker.look(s, well) for s in (20, 49, 50, 920)] == ["failed", "failed", "healthy", "stable"]
    assert looker.look(930, cohort(down(trouble=CRASH, restarts=5))) == "failed"
    assert len(looker.news) == 1


def test_a_restart_of_a_release_that_once_failed_can_be_news_again(looker):
    looker.look(10, cohort(down(trouble=CRASH)))
    for second in (20, DAY):
        looker.look(second, cohort(up(since=20)))
    again = cohort(down("b", CRASH))
    again = again.model_copy(update={"version": again.version.model_copy(update={"rollout": "restarted"})})
    assert looker.look(DAY + 1, again) == "failed"
    assert (len(looker.news), len(looker.record.periods)) == (2, 2)


def test_an_outside_return_is_a_rollback_and_going_forward_again_is_on_purpose(looker):
    for second, revision in ((10, "v2"), (20, "v1")):
        looker.look(second, cohort(up(since=-DAY), revision=revision))
    assert looker.record.live.revert and looker.history.last_stable is None
    for second, revision in ((30, "v2"), (40, "v3")):
        looker.look(second, cohort(up(since=-DAY), revision=revision))
    assert looker.history.last_stable.revision == "v2"


def test_a_template_change_that_keeps_the_image_is_an_edit(looker):
    looker.look(10, cohort(down(trouble=CRASH), revision="v1", config="pool"))
    assert (looker.record.live.kind, looker.history.releases[0].health) == ("edit", "stable")


def test_an_observation_from_before_the_record_is_late_unless_the_workload_is_new(looker):
    looker.look(10, cohort(up()), generation=5)
    old = observed(cohort(up()), generation=4)
    assert tracking.is_late(looker.record, old)
    assert not tracking.is_late(looker.record, old.model_copy(update={"identity": "again"}))
