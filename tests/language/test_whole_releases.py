"""Groups, waves, undoing and periods, as sentences with no LLM and through a model's plain calls."""

import json

import pytest

from backends.contract import SystemClock
from benchmarks.evals import scripted
from bot.config.loading import parse
from bot.language import Context, Interpreter
from bot.language.checking import check
from bot.language.conclusion import concluded
from bot.language.meaning import Draft, Proposal
from tests.world import CONFIG, merged

SETTINGS = {
    "models": {"embedded": {"enabled": True}},
    "environments": {"eu": {}, "us": {}},
    "services": {"auth": {}},
    "groups": {"orders": {"services": ["checkout", "auth"]}},
    "pipelines": {"everywhere": {"waves": ["staging", ["eu", "us"]]}},
}


@pytest.fixture(scope="module")
def config():
    return parse(json.dumps(merged(CONFIG, SETTINGS)), scripted.built_in())


def brief(result):
    said = [
        scripted.ACTIONS[call.action].described(call.arguments).removesuffix(" in production")
        + "'" * call.wave
        for call in result.calls
    ]
    return "; ".join([*said, *([result.question.text.partition("?")[0] + "?"] if result.question else [])])


WAVES = "deploy {0} v2 to staging; deploy {0} v2 to eu'; deploy {0} v2 to us'"  # a stroke for each wave
SENTENCES = {
    "deploy orders v2 to staging then eu and us": WAVES.format("orders"),
    "ship v2 of auth to staging first, then eu and us": WAVES.format("auth"),
    "ship auth v2 to eu, then us": "deploy auth v2 to eu; deploy auth v2 to us'",
    "ship auth v2 everywhere": "deploy auth v2 to everywhere",
    "rollback checkout, auth and payments": "rollback checkout; rollback auth; rollback payments-api",
    "roll back the whole orders release": "rollback orders",
    "undo": "rollback checkout to last-change",
    "please undo the last change to auth": "rollback auth to last-change",
    "undo the last auth deploy": "rollback auth",
    "revert the env change": "rollback checkout to last-env-change",
    "the config change broke it, revert that": "rollback checkout to last-config-change",
    "undo the memory change": "rollback checkout to last-resources-change",
    "roll back auth in the staging env": "rollback auth in staging",
    "rollback since 14:00": "rollback since 14:00",
    "undo everything that changed since 2pm": "rollback since 14:00",
    "undo all changes in the last hour": "rollback since 1h",
    "rollback since lunch": "Since when?",
    "errors since 14:00, roll it back": "rollback checkout",
    "what changed in auth since 14:00?": "history auth since 14:00",
    "which version of auth is running where?": "versions auth",
}


@pytest.mark.real_time
async def test_with_no_llm_in_a_thread_about_checkout(config):
    interpreter, context = (
        Interpreter(config, scripted.ACTIONS, {}, SystemClock()),
        Context(service="checkout"),
    )
    await interpreter.warm()
    assert {
        text: brief(await interpreter.understand(text, context, "alice")) for text in SENTENCES
    } == SENTENCES


@pytest.mark.parametrize(
    ("text", "arguments", "expected"),
    [
        ("revert the env change", {"target": "last-change"}, "rollback checkout to last-env-change"),
        ("revert the env change", {}, "rollback checkout to last-env-change"),
        (
            "mach die letzte Änderung rückgängig",
            {"target": "last-change"},
            "rollback checkout to last-change",
        ),
        ("roll it back", {"target": "last-change"}, "Back to which revision?"),
        ("alles seit 14:00 zurückrollen", {"since": "14:00"}, "rollback since 14:00"),
        ("roll back everything since 14:00", {"since": "12:00"}, "Since when?"),
        ("roll back everything since 14:00", {}, "Since when?"),
        ("roll it back", {"since": "2h"}, "Since when?"),
        ("auth is down since 14:00, roll it back", {"service": "auth", "since": "14:00"}, "rollback auth"),
        ("roll back auth", {"service": "orders"}, "Which service do you mean?"),
        ("roll back auth", {"service": "auth and payments-api"}, "rollback auth; Which service do you mean?"),
    ],
)
def test_a_models_rollback_is_held_to_the_words(config, text, arguments, expected):
    clock, context = SystemClock(), Context(service="checkout")
    message = Interpreter(config, scripted.ACTIONS, {}, clock).read(text)
    proposal = Proposal(drafts=(Draft(action="rollback", arguments=arguments),))
    checked = check(proposal, message, context, scripted.ACTIONS, clock.now())
    assert brief(concluded(checked, message, context, scripted.ACTIONS)) == expected
