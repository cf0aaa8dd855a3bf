"""Whole conversations against the files in golden/, so that a change of wording is seen in review.

Each public coroutine in plays/ is one conversation. HANDRAIL_TEST_REWRITE=1 writes the files again.
In a file, replies are indented under their thread, and `*` marks what leaves no message, such as a press.
"""

import inspect
import os
from pathlib import Path

import pytest

from tests.conversations.chat import Chat
from tests.conversations.plays import approvals, asking, incidents, reading, rollbacks, rollouts, scaling

GOLDEN = Path(__file__).with_name("golden")
PLAYS = [
    play
    for topic in (approvals, asking, incidents, reading, rollbacks, rollouts, scaling)
    for name, play in inspect.getmembers(topic, inspect.iscoroutinefunction)
    if play.__module__ == topic.__name__ and not name.startswith("_")
]


@pytest.mark.parametrize("play", PLAYS)
async def test_the_conversation_reads_as_recorded(world, play):
    chat = Chat(world)
    await play(chat)
    said = await chat.transcript()
    golden = GOLDEN / f"{play.__name__}.txt"
    if os.environ.get("HANDRAIL_TEST_REWRITE"):
        golden.write_text(said, encoding="utf-8")
    assert said == golden.read_text(encoding="utf-8")


def test_each_golden_file_has_exactly_one_play():
    files = sorted(path.name for path in GOLDEN.iterdir())
    assert files == sorted(f"{play.__name__}.txt" for play in PLAYS)
