"""What a list of periods says about each release."""

from datetime import UTC, datetime, timedelta

import pytest

from backends.contract import Difference, Version
from bot.domain.history import History, Period, describe, fields

START = datetime(2026, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


def past(*entries):
    """An hour each. "v2+a failed left": v2 with configuration `a`, its health, and what befell it."""
    periods = []
    for number, entry in enumerate(entries):
        name, health, *marks = entry.split()
        revision, _, config = name.partition("+")
        barrier = next((mark.removeprefix("barrier=") for mark in marks if "=" in mark), None)
        release = f"sha256:{revision * 8}"
        periods.append(
            Period(
                kind="edit" if periods and periods[-1].release == release else "release",
                release=release,
                version=Version(
                    revision=revision, artifact=f"shop:{revision}", config=config, barrier=barrier
                ),
                began=START + number * HOUR,
                ended=START + (number + 1) * HOUR if number + 1 < len(entries) else None,
                health=health,
                failure="It crashed." if health == "failed" or "relapsed" in marks else None,
                left="left" in marks,
                revert="revert" in marks,
                barrier=barrier,
            )
        )
    return History(periods, START + len(entries) * HOUR)


@pytest.mark.parametrize(
    ("entries", "target"),
    [
        (["v1 stable"], None),
        (["v1 stable", "v2 stable"], "v1"),
        (["v1 stable", "v2 stable", "v3 failed"], "v2"),
        (["v1 stable", "v2 failed", "v3 failed"], "v1"),
        (["v1 stable", "v2 healthy", "v3 failed"], "v1"),
        (["v1 healthy", "v2 healthy", "v3 failed"], "v2"),
        (["v1 unproven", "v2 failed"], None),
        (["v1 stable", "v2 stable", "v3 stable left", "v2 stable revert"], "v1"),
        (["v1 stable", "v2 stable left", "v1 stable revert"], None),
        (["v1 stable", "v2 stable left", "v1 stable revert", "v2 stable", "v3 failed"], "v2"),
        (["v1 stable", "v2 stable", "v1 stable", "v3 failed"], "v1"),
        (["v1 stable", "v2 stable", "v3 stable", "v2 failed", "v4 failed"], "v3"),
        (["v1 stable", "v2 stable", "v3 failed", "v2 unproven", "v4 failed"], "v2"),
        (["v1 stable", "v2 stable", "v2+a failed", "v3 failed"], "v2"),
        (["v1 stable", "v2 stable", "v3 failed", "v2 healthy relapsed", "v4 failed"], "v1"),
    ],
    ids=str,
)
def test_the_release_to_go_back_to(entries, target):
    found = past(*entries).last_stable
    assert (found and found.revision) == target


def test_a_release_keeps_its_last_healthy_snapshot_and_all_the_time_it_served():
    release = past("v1 stable", "v1+a stable", "v1+b failed", "v2 failed").last_stable
    assert (release.version.config, release.served) == ("a", 3 * HOUR)


@pytest.mark.parametrize(
    ("configs", "kept"),
    [("", ""), ("a b", "a b"), ("a -", ""), ("a b a", "a"), ("a - b", "b")],
)
def test_an_edit_that_was_undone_is_no_longer_one(configs, kept):
    history = past("v0+x stable", "v1+- stable", *(f"v1+{each} stable" for each in configs.split()))
    assert [edit.version.config for edit in history.edits] == kept.split()


@pytest.mark.parametrize(
    ("entries", "crossed"),
    [
        (["v1 stable", "v2 stable"], []),
        (["v1 stable", "v2 stable barrier=m1"], ["m1"]),
        (["v1 stable", "v2 stable barrier=m1", "v3 stable"], ["m1"]),
        (["v1 stable barrier=m1", "v2 stable barrier=m1"], []),
        (["v1 stable barrier=m1", "v2 stable barrier=m2", "v3 stable barrier=m2"], ["m2"]),
        (["v1 stable", "v2 stable barrier=m1 left", "v1 stable revert", "v3 failed"], []),
    ],
    ids=str,
)
def test_barriers_on_the_way_back_to_v1(entries, crossed):
    history = past(*entries)
    assert history.barriers_after(history.named("v1").id) == crossed


def test_a_release_is_named_by_tag_image_or_a_long_enough_digest():
    history = past("v1 stable", "v2 stable")
    for name in ("v1", "shop:v1", "v1v1v1v1", "sha256:v1v1v1v1"):
        assert history.named(name).revision == "v1"
    assert history.named("v1v1") is history.named("v9") is None


def test_differences_in_words():
    pairs = [(None, "1"), ("1", None), ("1", "2"), ("(hidden)", "(hidden)")]
    found = [Difference(field=f"f{n}", before=old, after=new) for n, (old, new) in enumerate(pairs)]
    assert list(map(describe, found)) == ["+ f0: 1", "- f1: 1", "~ f2: 1 → 2", "~ f3: changed (hidden)"]
    assert (fields(found, most=2), fields([])) == ("f0, f1 and 2 more", "its configuration")
