"""Tables of observations for the pure judgements."""

from datetime import UTC, datetime, timedelta

import pytest

from backends.contract import Cohort, Instance, Observation, Trouble, Version
from bot.domain.progress import Watch
from bot.domain.summaries import still_serving, summarize
from bot.releases import health

START = datetime(2026, 1, 1, tzinfo=UTC)
CRASH = Trouble(kind="crash", message="exited with code 1", hopeless=True)
STUMBLE = CRASH.model_copy(update={"hopeless": False})
EVICTED = Trouble(kind="evicted", message="got evicted", hopeless=False)
PROBE = Trouble(kind="probe", message="failed the probe", hopeless=False)
NO_NODE = Trouble(kind="unschedulable", message="could not be scheduled yet", hopeless=False)


def at(seconds):
    return START + timedelta(seconds=seconds)


def up(name="a", since=0, **more):
    return Instance(name=name, ready=True, ready_since=at(since), **more)


def down(name="a", trouble=None, **more):
    return Instance(name=name, ready=False, trouble=trouble, **more)


def cohort(*instances, revision="v2", desired=None, config=""):
    version = Version(
        revision=revision,
        artifact=f"shop:{revision}",
        release=f"sha256:{revision}",
        config=config,
        rollout=revision + config,
    )
    return Cohort(
        version=version, desired=len(instances) if desired is None else desired, instances=instances
    )


def observed(live, *previous, generation=1, **more):
    settled = not previous and len(live.ready) == live.desired
    return Observation(
        identity="uid", generation=generation, live=live, settled=settled, previous=previous, **more
    )


def after(*looks):
    """The watch after looks that are 10 s apart."""
    watch = Watch(began=START)
    for number, instances in enumerate(looks):
        watch = health.remember(watch, cohort(*instances), True, at(10 * number))
    return watch


@pytest.mark.parametrize(
    ("looks", "since"),
    [
        pytest.param([[up()], [up()]], 0, id="steady"),
        pytest.param([[down()], [up(since=9)], [up(since=9)]], 10, id="slow"),
        pytest.param([[up()], [down()]], None, id="dropped out"),
        pytest.param([[up()], [down()], [up(since=19)]], 20, id="came back"),
        pytest.param([[up()], [up(since=8)]], 10, id="flapped between looks"),
        pytest.param([[up(since=60)], [up(since=60)]], 0, id="the node's clock is ahead"),
        pytest.param([[up(), down("b")]], None, id="one of two"),
        pytest.param([[]], None, id="no pods"),
    ],
)
def test_the_hold_counts_from_when_all_were_last_seen_to_become_ready(looks, since):
    assert after(*looks).steady_since == (None if since is None else at(since))


def test_the_hold_does_not_begin_while_old_pods_remain():
    assert health.remember(Watch(began=START), cohort(up()), False, START).steady_since is None


@pytest.mark.parametrize(
    ("first", "then", "words"),
    [
        (up(), up(), None),
        (down(trouble=STUMBLE), up(restarts=1, last_exit=STUMBLE), None),
        (up(restarts=4), up(restarts=4), None),
        (up(), down(trouble=PROBE), None),
        (up(), down(trouble=EVICTED, restarts=1), None),
        (up(), down(trouble=STUMBLE), "1 of 1 pods became ready, then exited with code 1."),
        (up(), up(restarts=1, last_exit=STUMBLE), "1 of 1 pods became ready, then exited with code 1."),
        (up(), up(restarts=1), "1 of 1 pods became ready, then restarted."),
    ],
)
def test_only_dying_after_readiness_is_a_relapse(first, then, words):
    failure = health.relapse(after([first]), cohort(then), "pod")
    assert (failure and failure.cause) == words


def test_the_hopeless_trouble_is_named_before_a_commoner_one():
    pods = cohort(down("a", NO_NODE), down("b", NO_NODE), down("c", CRASH))
    failure = health.hopeless(pods, "new pod")
    assert (failure.cause, failure.culprit.name) == ("1 of 3 new pods exited with code 1.", "c")
    assert health.hopeless(cohort(down("a", NO_NODE), down("b", STUMBLE)), "pod") is None


def test_waiting_says_how_far_and_for_what():
    pods = cohort(*(up(str(n)) for n in range(14)), *(down(f"p{n}", NO_NODE) for n in range(6)))
    said = health.not_ready(pods, observed(pods), "pod").cause
    assert said == "14 of 20 pods ready. 6 of 20 pods could not be scheduled yet."
    seen = observed(cohort(up()), cohort(up("old"), revision="v1"))
    assert health.not_ready(seen.live, seen, "new pod").cause.endswith("Old pods are still stopping.")
    assert still_serving(seen) == "1 pod of v1 is still serving."


@pytest.mark.parametrize(
    ("seen", "state"),
    [
        (observed(cohort(up())), "healthy"),
        (observed(cohort(up(), down("b", PROBE))), "degraded"),
        (observed(cohort(down()), cohort(up("old"), revision="v1")), "rolling out"),
        (observed(cohort(down(trouble=CRASH)), cohort(up("old"), revision="v1")), "failing"),
        (observed(cohort()), "stopped"),
    ],
)
def test_a_glance(seen, state):
    assert summarize("shop", "production", seen, None).state == state
