"""Which edits a plain rollback undoes in place of a release."""

from itertools import pairwise

import pytest

from backends.contract import Difference
from bot.domain.going_back import suspects
from bot.domain.ledger import Write
from tests.domain.test_history import HOUR, past


def writes(history):
    return [
        Write(
            id=number,
            change_set=str(number),
            service="shop",
            environment="production",
            at=new.began,
            kind="edit" if new.kind == "edit" else "image",
            differences=(Difference(field="env A", before=old.version.config, after=new.version.config),),
            revert=new.revert,
            left=old.key,
        )
        for number, (old, new) in enumerate(pairwise(history.periods), 1)
    ][::-1]


@pytest.mark.parametrize(
    ("entries", "stable_after", "undone"),
    [
        (["v1 stable", "v1+a healthy"], 2, "a"),
        (["v1 stable", "v1+a stable"], 1, ""),
        (["v1 stable", "v1+a failed"], 1, "a"),
        (["v1 stable", "v1+a unproven"], 1, "a"),
        (["v1 stable", "v1+a stable", "v1+b failed"], 1, "b"),
        (["v1 stable", "v1+a failed", "v1+b failed"], 1, "b a"),
        (["v1 stable", "v1+a healthy left", "v1 healthy revert"], 2, ""),
        (["v1 stable", "v2 failed", "v2+a failed"], 2, ""),
    ],
    ids=str,
)
def test_an_edit_is_suspect_while_it_is_young_or_unhealthy(entries, stable_after, undone):
    history = past(*entries)
    found = suspects(writes(history), history, "healthy", stable_after * HOUR)
    assert [each.differences[0].after for each in found] == undone.split()
