"""Diagnosis and the fixes, as sentences with no LLM and through a model's plain calls."""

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

ACTIONS = scripted.ACTIONS
SETTINGS = {
    "models": {"embedded": {"enabled": True}},
    "alerts": {"channel": "C0OPS00000", "alertmanager": {"url": "http://127.0.0.1:1"}},
    "defaults": {
        "resources": {"memory": {"max": "4Gi"}},
        "settings": {"NEW_CART": ["true"], "POOL_SIZE": ["1"]},
    },
    "services": {"invoices": {}},
}
POD = "checkout-7f95b975b8-9qz74"


@pytest.fixture(scope="module")
def config():
    return parse(json.dumps(merged(CONFIG, SETTINGS)), scripted.built_in())


def brief(result):
    said = [
        ACTIONS[call.action].described(call.arguments).removesuffix(" in production")
        if call.action in ACTIONS
        else call.action
        for call in result.calls
    ]
    return "; ".join(
        [*said, *([result.question.text.split("?")[0].split(".")[0]] if result.question else [])]
    )


SENTENCES = {
    "why is checkout failing?": "diagnose checkout",
    "what's wrong with payments": "diagnose payments-api",
    "what's wrong?": "diagnose",
    "checkout keeps crashing, why?": "diagnose checkout",
    "can you figure out what is causing the 500s on checkout": "diagnose checkout",
    "is checkout ok?": "status checkout",
    "give checkout 512Mi of memory": "resize checkout memory 512Mi",
    "bump checkout's memory to 1GB for 4 hours": "resize checkout memory 1Gi for 4h",
    "checkout is OOMing, double its memory": "resize checkout memory x2",
    "raise the memory limit on checkout from 256Mi to 768Mi": "resize checkout memory 768Mi",
    "give checkout 2 cpus and 1 gig of ram": "resize checkout memory 1Gi cpu 2",
    "set checkout cpu to 500m": "resize checkout cpu 500m",
    "scale checkout cpu to 1.5": "resize checkout cpu 1.5",
    "checkout needs 2Gi": "resize checkout memory 2Gi",
    "checkout needs more memory": "To how much",
    "add 256Mi of memory to checkout": "To how much",
    "increase checkout memory to 512": "512 of what",
    "scale checkout to 8, cpu is at 95": "scale checkout to 8",
    "resize checkout to 3 pods": "scale checkout to 3",
    "turn off NEW_CART on checkout": "set checkout NEW_CART to false",
    "turn on the new cart flag for checkout": "set checkout NEW_CART to true",
    "disable NEW_CART in checkout for 2 hours": "set checkout NEW_CART to false for 2h",
    "please set POOL_SIZE to 20 on checkout": "set checkout POOL_SIZE to 20",
    "change checkout's pool size from 10 to 20": "set checkout POOL_SIZE to 20",
    "set NEW_CART=false on checkout in staging": "set checkout NEW_CART to false in staging",
    "don't turn off NEW_CART on checkout": "",
    "I disabled NEW_CART on checkout": "",
    f"kick {POD}, it's wedged": f"restart instance {POD}",
    f"{POD} is stuck, restart it": f"restart instance {POD}",
    f"delete pod {POD}": f"restart instance {POD}",
    f"{POD} is stuck, restart all of checkout": "restart checkout",
    "restart just one checkout pod": "restart checkout (one pod)",
    "restart half of the checkout pods": "I can't limit a restart like that",
    "rerun the invoices job": "run invoices",
    "run invoices now with REGION=eu": "run invoices REGION=eu",
    "kick off the invoices cron": "run invoices",
    "invoices failed last night, run it again": "run invoices",
    "run a shell in checkout": "",
    "pause the invoices job for 6 hours": "suspend invoices for 6h",
    "can you unpause invoices?": "resume invoices",
    "stop the invoices cronjob": "suspend invoices",
    "pause the checkout rollout": "",
    "mute the checkout alerts for an hour": "silence checkout for 1h",
    "snooze HighErrorRate on checkout for 30 min": "silence checkout for 30m alert HighErrorRate",
    "silence the checkout latency alerts for 1h": "I can't limit a silence like that",
    "silence checkout please": "For how long",
    "checkout keeps dying, bump its memory to 1Gi": "resize checkout memory 1Gi",
    "what's locked?": "locks",
    "give me the handover": "handover",
}


@pytest.mark.real_time
async def test_with_no_llm(config):
    interpreter = Interpreter(config, ACTIONS, {}, SystemClock())
    await interpreter.warm()
    read = {text: brief(await interpreter.understand(text, Context(), "alice")) for text in SENTENCES}
    assert {text: got for text, got in read.items() if got != SENTENCES[text]} == {}
    under = Context(service="checkout", alert="HighErrorRate")
    for text, got in (("silence this for 2h", " alert HighErrorRate"), ("silence all its alerts for 2h", "")):
        assert brief(await interpreter.understand(text, under, "alice")) == f"silence checkout for 2h{got}"


@pytest.mark.parametrize(
    ("text", "action", "arguments", "expected"),
    [
        ("gib ihm 1 GB Speicher", "resize", {"memory": "1024Mi"}, "resize checkout memory 1Gi"),
        ("give it more memory", "resize", {"memory": "1Gi"}, "To how much memory"),
        ("memory 512 please", "resize", {"memory": "512Mi"}, "To how much memory"),
        ("give it 1Gi and 2 cpus", "resize", {"memory": "1Gi"}, "To how much cpu"),
        ("give it 1Gi for the weekend", "resize", {"memory": "1Gi"}, "For how long"),
        (
            "kill the new cart flag, turn it off",
            "set",
            {"name": "new_cart", "value": False},
            "set checkout NEW_CART to false",
        ),
        ("pon POOL_SIZE a 20", "set", {"name": "POOL_SIZE", "value": 20}, "set checkout POOL_SIZE to 20"),
        ("raise POOL_SIZE", "set", {"name": "POOL_SIZE", "value": "50"}, "To which value"),
        ("turn off the cache", "set", {"name": "NEW_CART", "value": "false"}, "Which name"),
        (f"bounce {POD}", "restart", {"service": "checkout", "instance": POD}, f"restart instance {POD}"),
        (f"bounce {POD}", "restart", {"service": "checkout"}, "I can't limit a restart like that"),
        ("bounce checkout", "restart", {"service": "checkout", "instance": "checkout-0"}, "Which pod"),
        ("bounce checkout", "restart", {"service": "checkout", "instance": "checkout"}, "restart checkout"),
        ("redo it with REGION=eu", "run", {"parameters": {"REGION": "eu"}}, "run checkout REGION=eu"),
        ("redo it with REGION=eu", "run", {}, "Which parameters"),
        ("redo it", "run", {"parameters": "REGION=us"}, "Which parameters"),
        ("wieder aktivieren", "suspend", {"resume": True}, "resume checkout"),
        (
            "hush HighLatency for 1h",
            "silence",
            {"duration_seconds": 3600},
            "I can't limit a silence like that",
        ),
        ("hush it", "silence", {"duration_seconds": 3600}, "For how long"),
    ],
)
def test_a_models_fix_is_held_to_the_words(config, text, action, arguments, expected):
    clock, context = SystemClock(), Context(service="checkout")
    message = Interpreter(config, ACTIONS, {}, clock).read(text)
    checked = check(
        Proposal(drafts=(Draft(action=action, arguments=arguments),)), message, context, ACTIONS, clock.now()
    )
    assert brief(concluded(checked, message, context, ACTIONS)) == expected
