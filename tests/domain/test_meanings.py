"""Buttons and forms outlive an upgrade, so the shapes that schema 0002 stored must still be read."""

import pytest
from pydantic import TypeAdapter

from bot.domain import meanings

READER = TypeAdapter(meanings.Meaning)
CALL = {"action": "status", "arguments": {"service": "auth"}}
PLACE = {"channel": "C0OPS00000", "thread": None}


@pytest.mark.parametrize(
    ("stored", "kind"),
    [
        ({"call": CALL}, meanings.MakeCall),
        ({"call": CALL, "replaces": "abc"}, meanings.MakeCall),
        ({"answer": "auth", "key": "question:1", "place": PLACE}, meanings.AnswerQuestion),
        ({"snapshot": "logs:1", "page": 2}, meanings.ShowLogPage),
        ({"snapshot": "logs:1"}, meanings.SendLogFile),
        ({"operation": "abc", "ends": "2026-01-01T08:00:00+00:00"}, meanings.Extend),
        ({"incident": "hold"}, meanings.RunIncidentCommand),
        ({"service": "auth", "environment": "production"}, meanings.ShowChart),
        ({"form": "request", "place": PLACE}, meanings.SubmitRequest),
        ({"form": "break_glass", "operation": "abc", "place": PLACE}, meanings.SubmitApproval),
    ],
)
def test_an_untagged_meaning_is_read_and_stored_with_its_tag(stored, kind):
    meaning = READER.validate_python(stored)
    assert type(meaning) is kind
    assert READER.validate_json(READER.dump_json(meaning)) == meaning
