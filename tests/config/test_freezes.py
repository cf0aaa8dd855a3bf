from datetime import datetime

import pytest
from pydantic import ValidationError

from bot.config.freezes import Freeze


def freeze(start, end, zone="Europe/Berlin"):
    return Freeze.model_validate({"from": start, "to": end, "timezone": zone})


@pytest.mark.parametrize(
    ("start", "end", "now", "lifts"),
    [
        ("2026-12-24 18:00", "2026-12-27 08:00", "2026-12-24 16:59Z", None),
        ("2026-12-24 18:00", "2026-12-27 08:00", "2026-12-24 17:00Z", "2026-12-27 07:00Z"),
        ("2026-12-24 18:00", "2026-12-27 08:00", "2026-12-27 07:00Z", None),
        ("2026-12-24T18:00Z", "2026-12-25T00:00Z", "2026-12-24 23:30Z", "2026-12-25 00:00Z"),
        ("Fri 16:00", "Mon 08:00", "2026-12-25 14:59Z", None),
        ("Fri 16:00", "Mon 08:00", "2026-12-25 15:00Z", "2026-12-28 07:00Z"),
        ("friday 16:00", "MONDAY 8:00", "2026-12-28 06:59Z", "2026-12-28 07:00Z"),
        ("Fri 16:00", "Mon 08:00", "2026-12-28 07:00Z", None),
        ("Fri 16:00", "Mon 08:00", "2026-03-28 12:00Z", "2026-03-30 06:00Z"),  # into summer time
        ("Fri 16:00", "Mon 08:00", "2026-10-24 12:00Z", "2026-10-26 07:00Z"),  # and out of it
        ("Sat 00:00", "Sun 24:00", "2026-12-27 22:59Z", "2026-12-27 23:00Z"),
        ("22:00", "06:00", "2026-12-25 02:00Z", "2026-12-25 05:00Z"),
        ("22:00", "06:00", "2026-12-25 12:00Z", None),
    ],
)
def test_when_a_freeze_lifts(start, end, now, lifts):
    assert freeze(start, end).lifts_at(datetime.fromisoformat(now)) == (
        lifts and datetime.fromisoformat(lifts)
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("2026-12-27 08:00", "2026-12-24 18:00"), "ends before it starts"),
        (("Fri 16:00", "2026-12-24 18:00"), "mixes forms"),
        (("Fri 16:00", "18:00"), "mixes forms"),
        (("Fry 16:00", "Mon 08:00"), "is not a time"),
        (("24/12/2026", "27/12/2026"), "is not a time"),
        (("Fri 16:00", "Mon 08:00", "Berlin"), "is not a time zone"),
    ],
)
def test_a_freeze_that_cannot_be_meant_is_refused(arguments, words):
    with pytest.raises(ValidationError, match=words):
        freeze(*arguments)
