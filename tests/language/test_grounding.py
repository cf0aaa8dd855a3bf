from dataclasses import replace
from pathlib import Path

import pytest

from bot.actions.base import spoken
from bot.language import Context, commands, drafts, plain_text, words
from bot.language.clauses import Message
from bot.language.evaluation import Outcome, changes_among, read_cases, shapes
from bot.language.grounding import ground
from bot.language.meaning import Proposal
from tests.language import world
from tests.language.world import ACTIONS, shape

SUITE = Path(__file__).parents[2] / "benchmarks/evals/requests.jsonl"


def test_no_answer_from_a_model_makes_a_wrong_change():
    catalogue = world.config().catalogue
    names = words.Names(catalogue)
    wrong, changes = [], changes_among(ACTIONS)
    for case in read_cases(SUITE, ACTIONS):
        text = plain_text(case.text)
        if commands.parse(text, catalogue, ACTIONS):
            continue
        message = Message(text, words.read(text, names), spoken(ACTIONS))
        context = Context(**case.thread.model_dump()) if case.thread else Context()
        for action in (*spoken(ACTIONS), None):
            grounded = ground(
                message, Proposal(action=action, service="auth", filter="made up"), context, names
            )
            got, *also = shapes(drafts.settle(grounded.drafts, context, catalogue, ACTIONS), changes)
            outcome = Outcome(
                changes=changes, text=text, got=got, also=also, by="default", seconds=0, expect=case.expect
            )
            if outcome.wrong_change or got.get("filter") == "made up":
                wrong.append((text, got))
    assert wrong == []


def brief(result):
    return [drafts.described(ACTIONS[call.action], call.arguments) for call in result.calls]


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("restart auth and search in staging", ["restart auth in staging", "restart search in staging"]),
        (
            "scale auth to 3 and search to 5 in stg",
            ["scale auth to 3 in staging", "scale search to 5 in staging"],
        ),
        ("ship auth v2 to staging and prod", ["deploy auth v2 to staging", "deploy auth v2 to production"]),
        ("revert auth and show me its logs", ["rollback auth in production", "logs auth in production"]),
        ("is search up? also bounce auth", ["status search in production", "restart auth in production"]),
        ("how are auth and search?", ["status auth in production", "status search in production"]),
        (
            "restart auth in staging and revert search in prod",
            ["restart auth in staging", "rollback search in production"],
        ),
        ("revert auth, then scale it to 4", ["rollback auth in production", "scale auth to 4 in production"]),
        (
            "bounce auth and search, then scale checkout to 2",
            [
                "restart auth in production",
                "restart search in production",
                "scale checkout to 2 in production",
            ],
        ),
    ],
)
async def test_two_requests_are_both_answered(text, calls, reader):
    assert brief(await reader.understand(text, Context(), "U1")) == calls


async def test_what_is_left_out_is_named(reader):
    result = await reader.understand("restart auth and delete search", Context(), "U1")
    assert brief(result) == ["restart auth in production"]
    assert '"delete"' in result.message


@pytest.mark.parametrize(
    "text",
    ["ship auth v2 and search to staging", "restart auth and inventory", "restart auth and scale search"],
)
async def test_an_incomplete_second_request_is_asked_about(text, reader):
    result = await reader.understand(text, Context(), "U1")
    assert [call.arguments["service"] for call in result.calls] == ["auth"]
    assert result.question


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        ("bounce the cache", ["restart cache in live"]),
        ("please revert the api in eu prod", ["rollback api in eu-prod"]),
        ("give api gateway 4 pods on test", ["scale api-gateway to 4 in test"]),
        ("ship Orders_V2 1.2.0 to dev", ["deploy orders_v2 1.2.0 to dev"]),
        ("add 2 more worker pods", ["scale worker by +2 in live"]),
        ("is the worker ok?", ["status worker in live"]),
        ("please restart api in staging", []),
        ("please restart orders", []),
    ],
)
async def test_another_teams_names(text, calls, reader):
    other = world.interpreter(
        services={name: [] for name in ("api", "api-gateway", "cache", "worker", "orders_v2")},
        environments={"live": {"default": True}, "eu-prod": {}, "test": {}, "dev": {}},
    )
    assert brief(await other.understand(text, Context(), "U1")) == calls


async def test_a_new_action_needs_only_its_registry_entry(vendor, connect):
    snooze = replace(ACTIONS["restart"], name="snooze", summary="Quieten alerts", examples=("hush cart",))
    vendor.answer = {"action": "snooze"}
    reader = await connect({"default": vendor.model()}, actions={**ACTIONS, "snooze": snooze})
    for text in ("snooze auth in stg", "could you snooze auth on staging?"):
        result = await reader.understand(text, Context(), "U1")
        assert shape(result) == [{"action": "snooze", "service": "auth", "environment": "staging"}]
    assert "snooze auth" in (await reader.understand("hush auth", Context(), "U1")).question.text
    assert not (await reader.understand("don't snooze auth", Context(), "U1")).calls
    assert "Quieten alerts" in vendor.requests[0][2]["messages"][0]["content"]
