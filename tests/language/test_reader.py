"""The embedded reader, alone and as a guard."""

from dataclasses import replace

import pytest

from bot.language import Context, controls
from tests.language import world
from tests.language.world import ACTIONS, shape


def brief(result):
    return [ACTIONS[call.action].described(call.arguments) for call in result.calls]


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
    snooze = replace(ACTIONS["restart"], name="snooze", summary="Quieten alerts", examples=("dampen cart",))
    vendor.calls = [{"action": "snooze"}]
    reader = await connect({"default": vendor.model()}, actions={**ACTIONS, "snooze": snooze})
    for text in ("snooze auth in stg", "could you snooze auth on staging?"):
        result = await reader.understand(text, Context(), "U1")
        assert shape(result) == [{"action": "snooze", "service": "auth", "environment": "staging"}]
    assert "snooze auth" in (await reader.understand("dampen auth", Context(), "U1")).question.text
    assert not (await reader.understand("don't snooze auth", Context(), "U1")).calls
    assert "Quieten alerts" in vendor.requests[0][2]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("text", "call"),
    [
        ("kill the new checkout release", "rollback checkout in production"),
        ("revert the checkout migration release", "rollback checkout in production"),
        ("undo the flag change on checkout", "rollback checkout to last-config-change in production"),
        ("we need checkout at 10 before the newsletter goes out", "scale checkout to 10 in production"),
        ("scale search to 10 at 18:00 UTC please", "scale search to 10 at 18:00 UTC in production"),
        ("scale search to 10 from 18:00 to 20:30", "scale search to 10 at 18:00 for 150m in production"),
        ("scale search to 10 at 6pm PST", "scale search to 10 at 18:00 America/Los_Angeles in production"),
    ],
)
async def test_loose_wordings(text, call, reader):
    assert brief(await reader.understand(text, Context(), "U1")) == [call]


@pytest.mark.parametrize(("guarded", "cards"), [(None, 0), (True, 0), (False, 1)])
async def test_a_guard_asks_about_what_only_the_model_read(guarded, cards, vendor, connect):
    vendor.calls = [{"action": "rollback", "service": "checkout"}]
    reader = await connect({"default": vendor.model(guarded=guarded)})
    result = await reader.understand("checkout ist kaputt, bitte zurückrollen", Context(), "U1")
    assert (len(result.calls), bool(result.question)) == (cards, not cards)


async def test_a_guard_asks_about_what_only_the_reader_read(vendor, connect):
    vendor.calls = [{"action": "status", "service": "auth"}]
    reader = await connect({"default": vendor.model("anthropic", guarded=True)})
    result = await reader.understand("please bounce auth", Context(), "U1")
    assert not result.calls and result.question.text == "Do you want me to restart auth in production?"


async def test_a_guard_asks_about_the_service_that_the_model_passed_over(vendor, connect):
    vendor.calls = [{"action": "rollback", "service": "checkout"}]
    reader = await connect({"default": vendor.model()})
    result = await reader.understand("roll back checkout and auth together", Context(), "U1")
    assert brief(result) == ["rollback checkout in production"]
    assert result.question.text == "Do you want me to rollback auth in production?"


async def test_too_many_requests_are_refused_whole(reader):
    result = await reader.understand(
        "deploy auth " + " and ".join(f"v{n}" for n in range(190)), Context(), "U1"
    )
    assert not (result.calls or result.question) and "more than 10 requests" in result.message


async def test_a_lock_covers_an_environment_only_if_that_is_named(reader):
    assert (
        "Which service" in (await reader.understand("can you lock it for 1h", Context(), "U1")).question.text
    )
    [call] = (await reader.understand("can you lock staging for 1h", Context(), "U1")).calls
    assert controls.command(call) == "lock staging for 1h"
