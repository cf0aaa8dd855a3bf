"""Schedules as robfig/cron reads them."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from backends.cron import Cron, Unreadable

THURSDAY = datetime(2027, 1, 7, 10, 0, tzinfo=UTC)


def coming(text, zone=None, start=THURSDAY, last=None):
    return [f"{each:%a %d %b %H:%M %Z}" for each in islice(Cron.read(text, zone).after(start, last), 2)]


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("* * */2 * 0", ["Thu 07 Jan 10:01 UTC", "Thu 07 Jan 10:02 UTC"]),
        ("0 0 */1 * 0", ["Sun 10 Jan 00:00 UTC", "Sun 17 Jan 00:00 UTC"]),
        ("0 0 5,* * 0", ["Sun 10 Jan 00:00 UTC", "Sun 17 Jan 00:00 UTC"]),
        ("0 0 1-31 * 0", ["Fri 08 Jan 00:00 UTC", "Sat 09 Jan 00:00 UTC"]),
        ("0 0 8 * */6", ["Fri 08 Jan 00:00 UTC", "Sat 09 Jan 00:00 UTC"]),
        ("0 0 ? Feb MON-tue", ["Mon 01 Feb 00:00 UTC", "Tue 02 Feb 00:00 UTC"]),
        ("50/5 10 * * ?", ["Thu 07 Jan 10:50 UTC", "Thu 07 Jan 10:55 UTC"]),
        ("0 3 29 2 *", ["Tue 29 Feb 03:00 UTC", "Sun 29 Feb 03:00 UTC"]),
        ("0 0 31 2 *", []),
        ("@weekly", ["Sun 10 Jan 00:00 UTC", "Sun 17 Jan 00:00 UTC"]),
        ("CRON_TZ=Asia/Tokyo @daily", ["Fri 08 Jan 00:00 JST", "Sat 09 Jan 00:00 JST"]),
    ],
)
def test_the_next_times(text, times):
    assert coming(text) == times


def test_every_counts_from_the_last_run():
    last = THURSDAY.replace(hour=9)
    assert coming("@every 1h30m", last=last) == ["Thu 07 Jan 10:30 UTC", "Thu 07 Jan 12:00 UTC"]
    assert Cron.read("@every 45m").latest(THURSDAY, last) == THURSDAY.replace(hour=9, minute=45)


def test_daylight_saving_skips_one_run_and_repeats_another():
    spring, autumn = datetime(2027, 3, 27, 12, tzinfo=UTC), datetime(2027, 10, 30, 12, tzinfo=UTC)
    assert coming("30 2 * * *", "Europe/Berlin", spring)[0] == "Mon 29 Mar 02:30 CEST"
    assert coming("30 2 * * *", "Europe/Berlin", autumn) == ["Sun 31 Oct 02:30 CEST", "Sun 31 Oct 02:30 CET"]


@pytest.mark.parametrize(
    "text",
    [
        "0 0 * * 7",
        "0 0 L * *",
        "0 0 * * 5#2",
        "* * * * * *",
        "5-1 * * * *",
        "*/0 * * * *",
        "@reboot",
        "@every 1d",
    ],
)
def test_what_kubernetes_refuses_is_unreadable(text):
    with pytest.raises(Unreadable):
        Cron.read(text)
